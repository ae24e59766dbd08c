"""Trains the cell network on from an ONNX file, for so many minutes by the clock.

    PYTHONPATH=training python training/cells/train.py DATA WORK --start NETWORK.onnx

A stopped run goes on from its checkpoint in WORK. docs/models.md describes the recipe.
"""

import argparse
import copy
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from crops import Crops
from export import SHIPPED, export, recover
from network import CellNetwork
from targets import matches
from torch import Tensor
from torch.nn import functional as F

BATCH = 12
# Batches take turns to be cut up, or the network would misjudge small images and thin stacks.
PIECES = [(1, 1), (2, 2), (1, 1), (3, 1), (1, 1), (1, 2), (1, 1)]
# By the start of a kernel's name; the others have 0.005.
RATES = {"conv1": 0.001, "layer": 0.002, "judge": 0.015}


class Muon:
    """Momentum made orthogonal (Jordan et al. 2024), with steps in proportion to each kernel's size."""

    def __init__(self, kernels: dict[str, Tensor]) -> None:
        self.kernels = kernels
        self.momenta = {name: torch.zeros_like(kernel) for name, kernel in kernels.items()}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for name, kernel in self.kernels.items():
            momentum = self.momenta[name].lerp_(kernel.grad, 0.08)
            x = kernel.grad.lerp_(momentum, 0.92).permute(0, 2, 3, 1).reshape(len(kernel), -1)
            x = (x / (x.norm() + 1e-12)).bfloat16()
            for _ in range(4):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            size = rate * RATES.get(name[:5], 0.005) * float(kernel.norm()) / min(x.shape) ** 0.5
            kernel.permute(0, 2, 3, 1).sub_(x.view(len(kernel), *kernel.shape[2:], -1), alpha=size)


def losses(fine: Tensor, coarse: Tensor, fine_truth: Tensor, coarse_truth: Tensor) -> Tensor:
    fine, coarse = fine.contiguous(), coarse.contiguous()
    truth, known = fine_truth[:, :2].float(), fine_truth[:, 2:].float()
    entropy = F.binary_cross_entropy_with_logits(fine, truth, known, reduction="none").mean((0, 2, 3))
    found, rim = fine[:, 1].sigmoid() * known[:, 0], truth[:, 1] * known[:, 0]
    dice = 1 - ((2 * (found * rim).sum((1, 2)) + 50) / ((found + rim).sum((1, 2)) + 50)).mean()
    size, centred, inside = coarse_truth[:, 3], coarse_truth[:, 4], coarse_truth[:, 5] > 0
    weight = centred * (
        1 + inside * ((-size).exp().clamp(0.5, 2.5) - 1)
    )  # small cells count as much as large
    direction = ((coarse[:, :2] - coarse_truth[:, :2]).square().sum(1) * weight).mean()
    depth = ((coarse[:, 2].sigmoid() - coarse_truth[:, 2]).square() * weight).mean()
    sizing = (F.smooth_l1_loss(coarse[:, 3], size, reduction="none", beta=0.2) * inside * centred).mean()
    drawn = F.avg_pool2d(fine[:, 0].detach(), 2) > 0
    maps = coarse[:, :2].detach().numpy(), drawn.numpy(), coarse_truth[:, 5].numpy()
    true = ((torch.from_numpy(np.stack(list(map(matches, *maps, strict=True)))) - 0.55) * 12).sigmoid()
    judged = drawn * centred * (-coarse[:, 3].detach()).exp().clamp(0.4, 2.5)
    judging = F.binary_cross_entropy_with_logits(coarse[:, 4], true, judged)
    return torch.stack([*entropy, 0.7 * dice, 2.5 * direction, 4 * depth, 0.9 * sizing, 0.5 * judging])


def in_pieces(batch: Tensor, rows: int, columns: int) -> Tensor:
    parted = batch.unflatten(3, (columns, -1)).unflatten(2, (rows, -1))
    return parted.permute(0, 2, 4, 1, 3, 5).flatten(0, 2)


def train(data: Path, folder: Path, start: Path, minutes: float) -> CellNetwork:
    began = time.time()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(0)
    torch.manual_seed(0)
    crops = Crops(data, seed=int(began))
    image, target, *_ = map(torch.from_numpy, crops.batch(4 * BATCH))
    network = recover(start, image.permute(0, 3, 1, 2), target).to(memory_format=torch.channels_last).train()
    average = copy.deepcopy(network)
    kernels = {name: p for name, p in network.named_parameters() if p.ndim == 4 and "head" not in name}
    muon = Muon(kernels)
    adam = torch.optim.AdamW(
        [p for name, p in network.named_parameters() if name not in kernels], weight_decay=0, fused=True
    )
    step, seconds, checkpoint = 0, 0, folder / "last.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step, seconds = saved["step"], saved["seconds"]
        for name, part in ("network", network), ("average", average), ("adam", adam):
            part.load_state_dict(saved[name])
    began, saved_at, history = began - seconds, time.time(), []
    while True:
        done = (time.time() - began) / 60 / minutes
        rate = min(1, (step + 1) / 60) * min(1, max(1 - done, 0) / 0.75)
        image, target, *truth = map(torch.from_numpy, crops.batch(BATCH))
        rows, columns = PIECES[step % len(PIECES)]
        image, *truth = (in_pieces(each, rows, columns) for each in (image.permute(0, 3, 1, 2), *truth))
        image = image.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16):  # twice as fast on a processor that has it
            fine, coarse, *_ = network(image, target.repeat_interleave(rows * columns, 0))
        parts = losses(fine.float(), coarse.float(), *truth)
        network.zero_grad()
        parts.sum().backward()
        adam.param_groups[0]["lr"] = 1e-3 * rate
        adam.step()
        muon.step(rate)
        step += 1
        if step % 4 == 0:
            for mean, now in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
                if mean.is_floating_point():
                    mean.lerp_(now, max(0.04, min(1, 30 / step)))
        history.append(parts.tolist())
        if time.time() - saved_at > 60 or done >= 1:
            print(time.strftime("%X"), step, f"{done:.2f}", np.mean(history, 0).round(3), flush=True)
            state = {
                "network": network.state_dict(),
                "average": average.state_dict(),
                "adam": adam.state_dict(),
            }
            torch.save({**state, "step": step, "seconds": time.time() - began}, folder / "next.pt")
            (folder / "next.pt").replace(checkpoint)
            saved_at, history = time.time(), []
        if done >= 1:
            return average


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("folder", type=Path, help="for checkpoints")
    parser.add_argument("--start", type=Path, default=SHIPPED, help="the network to train on from")
    parser.add_argument("--minutes", type=float, default=60)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    trained = train(arguments.data, arguments.folder, arguments.start, arguments.minutes)
    export(trained, arguments.folder / "network.onnx")
