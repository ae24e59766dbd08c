"""Trains the cell network for so many minutes of one core, and writes it into the package.

    PYTHONPATH=training python training/cells/train.py DATA WORK

A stopped run goes on from its checkpoint in WORK. docs/cell-model.md describes the recipe.
"""

import argparse
import copy
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from crops import Crops
from export import SHIPPED, export, load
from network import CellNetwork
from torch import Tensor
from torch.nn import functional as F

BATCH = 10
LATE_FROM = 0.42  # the share of the time after which every set is drawn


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
            pretrained = name.startswith("layer")
            size = rate * (0.0025 if pretrained else 0.008) * float(kernel.norm()) / min(x.shape) ** 0.5
            kernel.permute(0, 2, 3, 1).sub_(x.view(len(kernel), *kernel.shape[2:], -1), alpha=size)


def losses(fine: Tensor, coarse: Tensor, fine_truth: Tensor, coarse_truth: Tensor) -> Tensor:
    fine, coarse = fine.contiguous(), coarse.contiguous()
    truth, known = fine_truth[:, :2].float(), fine_truth[:, 2:].float()
    entropy = F.binary_cross_entropy_with_logits(fine, truth, known, reduction="none").mean((0, 2, 3))
    found, rim = fine[:, 1].sigmoid() * known[:, 0], truth[:, 1] * known[:, 0]
    dice = 1 - ((2 * (found * rim).sum((1, 2)) + 50) / ((found + rim).sum((1, 2)) + 50)).mean()
    size, centred, inside = coarse_truth[:, 3], coarse_truth[:, 4], coarse_truth[:, 5]
    weight = centred * (
        1 + inside * ((-size).exp().clamp(0.5, 2.5) - 1)
    )  # small cells count as much as large
    direction = ((coarse[:, :2] - coarse_truth[:, :2]).square().sum(1) * weight).mean()
    depth = ((coarse[:, 2].sigmoid() - coarse_truth[:, 2]).square() * weight).mean()
    sizing = (F.smooth_l1_loss(coarse[:, 3], size, reduction="none", beta=0.2) * inside * centred).mean()
    return torch.stack([entropy[0], entropy[1], 0.7 * dice, 2.5 * direction, 4 * depth, 0.6 * sizing])


def train(data: Path, folder: Path, minutes: float) -> CellNetwork:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(0)
    torch.manual_seed(0)
    network = CellNetwork()
    network.load_backbone()
    network.to(memory_format=torch.channels_last)
    average = copy.deepcopy(network)
    for generic in network.conv1, network.bn1:  # their gradients would cost a fifth of a step
        generic.requires_grad_(False)
    kernels = {name: p for name, p in network.named_parameters() if p.ndim == 4 and name != "head.weight"}
    muon = Muon({name: kernel for name, kernel in kernels.items() if kernel.requires_grad})
    adam = torch.optim.AdamW(
        [p for name, p in network.named_parameters() if name not in kernels], weight_decay=0, fused=True
    )
    step, seconds, checkpoint = 0, 0, folder / "last.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step, seconds = saved["step"], saved["seconds"]
        for name, part in ("network", network), ("average", average), ("adam", adam):
            part.load_state_dict(saved[name])
    crops = Crops(data, seed=step)
    began, saved_at, history = time.process_time() - seconds, time.process_time(), []
    while True:
        done = (time.process_time() - began) / 60 / minutes
        rate = min(1, (step + 1) / 100) * min(1, max(1 - done, 0) / 0.65)
        late_weight = 0 if done < LATE_FROM else 1.3
        start = time.process_time()
        image, target, *truth = map(torch.from_numpy, crops.batch(BATCH, late_weight))
        loaded = time.process_time()
        with torch.autocast("cpu", torch.bfloat16):
            fine, coarse, *_ = network(image.permute(0, 3, 1, 2), target)
        parts = losses(fine, coarse, *truth)
        network.zero_grad()
        parts.sum().backward()
        adam.param_groups[0]["lr"] = 2e-3 * rate
        adam.step()
        muon.step(rate)
        step += 1
        if step % 4 == 0:
            for mean, now in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
                if mean.is_floating_point():
                    mean.lerp_(now, max(0.02, min(1, 30 / step)))
        history.append([*parts.tolist(), loaded - start, time.process_time() - loaded])
        if time.process_time() - saved_at > 60 or done >= 1:
            print(time.strftime("%X"), step, f"{done:.2f}", np.mean(history, 0).round(3), flush=True)
            state = {
                "network": network.state_dict(),
                "average": average.state_dict(),
                "adam": adam.state_dict(),
            }
            torch.save({**state, "step": step, "seconds": time.process_time() - began}, folder / "next.pt")
            (folder / "next.pt").replace(checkpoint)
            if not late_weight:
                torch.save({"average": state["average"]}, folder / "first_part.pt")
            saved_at, history = time.process_time(), []
        if done >= 1:
            return average


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("folder", type=Path, help="for checkpoints")
    parser.add_argument("--minutes", type=float, default=60)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    export(train(arguments.data, arguments.folder, arguments.minutes), SHIPPED)
    export(load(arguments.folder / "first_part.pt"), arguments.folder / "first_part.onnx")
