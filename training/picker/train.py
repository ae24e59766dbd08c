"""Train the picker for so many minutes of CPU: python train.py WORK MINUTES. A stopped run resumes."""

import sys
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from episodes import Episodes
from network import PickerNetwork
from torch import Tensor
from torch.nn import functional as F

from napari_ucm.detectors.clicks.builtin import DOTS, NEWEST

BATCH = 20
NEW_RATE, BACKBONE_RATE, ADAM_RATE = 0.015, 0.0025, 2e-3
WARM_STEPS, SAVE_EVERY = 60, 150


class Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal (Jordan et al. 2024), in steps relative to each kernel's first norm."""

    def __init__(self, groups: list[dict]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for kernel in group["params"]:
                if not (state := self.state[kernel]):
                    state.update(momentum=torch.zeros_like(kernel), norm=kernel.norm())
                ahead = kernel.grad.lerp(state["momentum"].lerp_(kernel.grad, 0.07), 0.93)
                x = ahead.permute(0, 2, 3, 1).flatten(1).bfloat16()
                tall = x.shape[0] > x.shape[1]
                x = (x.T if tall else x) / (x.norm() + 1e-12)
                for _ in range(4):
                    gram = x @ x.T
                    x = torch.addmm(
                        x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
                    )
                x = (x.T if tall else x).float()
                x *= group["lr"] * state["norm"] / (x.norm() + 1e-12)
                kernel.mul_(1 - group["lr"] * group["decay"])
                kernel.permute(0, 2, 3, 1).sub_(x.reshape(len(x), *kernel.shape[2:], -1))


def optimisers_of(network: PickerNetwork) -> list[torch.optim.Optimizer]:
    new, backbone, rest = [], [], []
    for name, weights in network.named_parameters():
        if weights.requires_grad:
            hidden = weights.ndim == 4 and min(weights.shape[:2]) > 4
            (rest if not hidden else backbone if name.startswith("backbone") else new).append(weights)
    groups = [
        {"params": new, "peak": NEW_RATE, "decay": 0.04},
        {"params": backbone, "peak": BACKBONE_RATE, "decay": 0.02},
    ]
    adam = torch.optim.AdamW([{"params": rest, "peak": ADAM_RATE}], weight_decay=0, fused=True)
    return [Muon(groups), adam]


def loss_of(logits: Tensor, coarse: Tensor, truth: Tensor, planes: Tensor) -> Tensor:
    weight = 1 + 2 * planes[:, NEWEST, None].abs() + 10 * (planes[:, DOTS, None] + planes[:, DOTS + 1, None])
    chances = logits.sigmoid()
    shared = (chances * truth).sum((1, 2, 3))
    iou = (shared + 1) / ((chances + truth).sum((1, 2, 3)) - shared + 1)
    return (
        1.5 * F.binary_cross_entropy_with_logits(logits, truth, weight)
        + 0.5 * F.binary_cross_entropy_with_logits(coarse, F.avg_pool2d(truth, 8))
        + (1 - iou).mean()
    )


def rate_share(step: int, done: float) -> float:
    """A short spell at the peak, and then a straight fall from about half of it."""
    return min(step / WARM_STEPS, 1) if done < 0.14 else 0.6 * max(1 - done, 0)


def turned(x: Tensor, mirror: bool, transpose: bool, back: bool = False) -> Tensor:
    if back:
        return turned(turned(x, False, transpose), mirror, False)
    x = x.flip(-1) if mirror else x
    return x.transpose(-1, -2) if transpose else x


def train_step(network: PickerNetwork, episodes: Episodes, scores: dict[str, list[float]]) -> None:
    rng = episodes.rng
    chosen = rng.choice(len(episodes.running), BATCH, replace=False)
    turns = [(rng.random() < 0.5, rng.random() < 0.15) for _ in chosen]
    samples = [episodes.running[index].sample() for index in chosen]
    planes, truth = (
        torch.stack([turned(torch.from_numpy(each), *turn) for each, turn in zip(column, turns, strict=True)])
        for column in zip(*samples, strict=True)
    )
    with torch.autocast("cpu", torch.bfloat16):
        logits, coarse = network(planes.to(torch.bfloat16, memory_format=torch.channels_last))
    logits = logits.float().contiguous()
    loss_of(logits, coarse.float(), truth[:, None], planes).backward()
    chances = logits.detach()[:, 0].sigmoid()
    found, truth = chances > 0.5, truth > 0.5
    ious = ((found & truth).sum((1, 2)) / (found | truth).sum((1, 2)).clamp(min=1)).tolist()
    for index, answer, turn, iou in zip(chosen, chances, turns, ious, strict=True):
        episode = episodes.running[index]
        scores[f"{episode.kind}{min(len(episode.prompts.clicks), 3)}"].append(iou)
        if not episode.advance(turned(answer, *turn, back=True).contiguous().numpy(), iou):
            episodes.running[index] = episodes.start()


def main(work: Path, minutes: float) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    cv2.setNumThreads(1)
    network = PickerNetwork().to(memory_format=torch.channels_last).train()
    optimisers, step, done = optimisers_of(network), 0, 0.0
    if (checkpoint := work / "checkpoint.pt").exists():
        saved = torch.load(checkpoint)
        step, done = saved["step"], saved["done"]
        for part, state in zip([network, *optimisers], saved["states"], strict=True):
            part.load_state_dict(state)
    episodes, scores = Episodes(work, np.random.default_rng(step)), defaultdict(list)
    print({kind: len(found) for kind, found in episodes.targets.items()}, flush=True)
    began = time.process_time() - 60 * minutes * done
    while done < 1:
        step, done = step + 1, (time.process_time() - began) / 60 / minutes
        train_step(network, episodes, scores)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * rate_share(step, done)
            optimiser.step()
            optimiser.zero_grad()
        if step % SAVE_EVERY == 0 or done >= 1:
            states = [part.state_dict() for part in (network, *optimisers)]
            torch.save({"step": step, "done": done, "states": states}, work / "next.pt")
            (work / "next.pt").replace(checkpoint)
            means = " ".join(f"{name} {np.mean(ious):.2f}" for name, ious in sorted(scores.items()))
            print(f"step {step}, {done:.0%}, {time.process_time():.0f} s: {means}", flush=True)
            scores.clear()


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
