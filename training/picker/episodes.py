"""A simulated annotator: each episode is one object, clicked step by step on the network's own masks."""

import pickle
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from napari_ucm.detectors.clicks.builtin import RGB, SIDE, Guide, planes
from napari_ucm.detectors.clicks.prompts import Click, Patch, Prompts, Rect

SHARES = {"coco": 0.27, "teacher": 0.52, "bsds": 0.13, "cells": 0.08}
LEVEL = 0.47


class Target(NamedTuple):
    photo: Image.Image
    guide: Guide
    mask: Patch
    weight: float


def rim_share(masks: np.ndarray) -> np.ndarray:
    """How much of the image's frame each mask covers."""
    return np.concatenate([masks[..., 0, :], masks[..., -1, :], masks[..., 0], masks[..., -1]], -1).mean(-1)


def targets_of(photo: Image.Image, guide: Guide, masks: np.ndarray, known: np.ndarray) -> list[Target]:
    """People mean whole things, so a part of a `known` mask or a backdrop is drawn less often."""
    things = known[rim_share(known) < 0.2, ::3, ::3]
    found = []
    for mask in masks:
        small = mask[::3, ::3]
        part = (
            ((things & small).sum((1, 2)) > 0.8 * small.sum()) & (things.sum((1, 2)) > 1.25 * small.sum())
        ).any()
        weight = (
            min(mask.sum(), 15_000) ** 0.35 * (0.12 if part else 1) * (0.25 if rim_share(mask) > 0.15 else 1)
        )
        if window := Patch(Rect(0, 0, *mask.shape), mask).extent():
            found.append(Target(photo, guide, Patch(window, mask[window.slices].copy()), weight))
    return found


def load_targets(work: Path) -> dict[str, list[Target]]:
    targets = {kind: [] for kind in SHARES}
    for path in sorted((work / "scenes").glob("*.pickle")):
        kind, rgb, leaves, dendrogram, packed = pickle.loads(path.read_bytes())
        photo, guide = Image.fromarray(rgb), Guide(leaves, dendrogram)
        if not packed:
            continue
        drawn = np.unpackbits(packed, axis=-1, count=photo.width).view(bool)
        if kind in ("coco", "cells"):
            targets[kind] += [each._replace(weight=1) for each in targets_of(photo, guide, drawn, drawn[:0])]
        else:
            targets[kind] += targets_of(photo, guide, drawn, drawn)
        if (taught := work / "teacher" / f"{path.stem}.npy").exists():
            masks = np.unpackbits(np.load(taught), axis=-1, count=photo.width).view(bool)
            targets["teacher"] += targets_of(photo, guide, masks, np.concatenate([masks, drawn]))
    return targets


def depth(area: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(np.pad(area, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]


class Episode:
    def __init__(self, kind: str, target: Target, rng: np.random.Generator) -> None:
        self.kind, self.target, self.rng = kind, target, rng
        self.shape = target.photo.height, target.photo.width
        self.guide = target.guide if rng.random() > (0.6 if kind == "cells" else 0.08) else None
        self.prompts, self.before, self.looks, self.close_up = Prompts(), None, 0, False
        if rng.random() < 0.1:
            box = np.add(
                target.mask.window,
                rng.normal([-1, -1, 1, 1], 1.2) * 0.03 * np.tile(target.mask.window.shape, 2),
            )
            self.prompts = Prompts(box=Rect(*box.round().astype(int).tolist()))
            self.window = self.around(self.prompts.box, 1.4)
        else:
            self.click()
            self.window = self.first_window()

    def around(self, window: Rect, factor: float) -> Rect:
        shift = self.rng.normal(0, 0.03, 2) * window.shape
        moved = Rect(*np.add(window, np.tile(shift, 2)).round().astype(int).tolist())
        factor = max(1, factor * self.rng.uniform(0.87, 1.2))
        return Rect.around([window, moved]).grown(factor, 40 if self.kind != "cells" else 24, self.shape)

    def first_window(self) -> Rect:
        click, guide = self.prompts.clicks[0], self.target.guide
        if self.kind == "cells" or self.rng.random() < 0.25:
            side = max(self.target.mask.window.shape) * np.exp(self.rng.uniform(0.2, 1.8))
            return click.window.grown(1, max(side, 24), self.shape)
        region = (guide.distances_from(*click[:2]) <= LEVEL)[guide.leaves[::4, ::4]]
        extent = Patch(Rect(0, 0, *self.shape), region).extent() or click.window
        least = max(self.shape) * self.rng.uniform(0.3, 0.7)
        return Rect.around([extent, click.window]).grown(self.rng.uniform(1.5, 2.5), least, self.shape)

    def click(self) -> None:
        """In the deepest error: at its very middle, as the benchmark does, or near it, as people do."""
        seen = Rect.around([self.target.mask.window, *([self.before.window] if self.before else [])])
        shape = tuple(max(1, round(side * min(1, SIDE / max(seen.shape)))) for side in seen.shape)
        truth = self.target.mask.seen_through(seen, shape) > 0.5
        mask = self.before.seen_through(seen, shape) > 0.5 if self.before else np.zeros_like(truth)
        depths = np.maximum(depth(truth & ~mask), depth(mask & ~truth))
        choices = np.argwhere(depths >= depths.max() * self.rng.choice([1, 1, 0.7, 0.35]))
        place = choices[self.rng.integers(len(choices))]
        row, column = ((place + 0.5) * seen.shape / shape).astype(int) + seen[:2]
        click = Click(int(row), int(column), bool(truth[*place]) or not self.before)
        self.prompts = self.prompts._replace(clicks=(*self.prompts.clicks, click))

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        seen = planes(self.target.photo, self.guide, self.prompts, self.before, self.window)
        rgb, rng = seen[RGB], self.rng
        if rng.random() < 0.1:
            rgb[:] = rgb.mean(0)
        if rng.random() < (0.5 if self.kind == "cells" else 0.15):
            rgb[:] = rgb[rng.permutation(3)]
        if self.kind == "cells" and rng.random() < 0.3:
            rgb[:] = 1 - rgb
        gain = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.06, (3, 1, 1))).astype(np.float32)
        rgb[:] = ((rgb - 0.45) * gain + 0.45 + float(rng.normal(0, 0.07))).clip(0, 1)
        return seen, self.target.mask.seen_through(self.window, (SIDE, SIDE))

    def advance(self, chances: np.ndarray, iou: float) -> bool:
        """Take the network's answer, and look again or click. False when the episode is over."""
        if self.close_up:
            return False
        self.before, self.looks = Patch(self.window, chances), self.looks + 1
        clicks = len(self.prompts.clicks)
        if self.looks > 1 or self.rng.random() > (0.6 if clicks == 1 else 0.2):
            if clicks >= 10 or self.rng.random() < (0.7 if iou > 0.93 else 0.2):
                return False
            self.click()
            self.looks = 0
            if self.rng.random() < 0.5:
                self.before = Patch(self.window, chances > 0.5)
        windows = [click.window for click in self.prompts.clicks if click.positive]
        windows += [click.window for click in self.prompts.clicks[-1:]]
        self.window = self.around(
            Rect.around(filter(None, [self.before.extent(), self.prompts.box, *windows])), 1.4
        )
        if not self.looks and iou > 0.75 and self.rng.random() < 0.15:
            side = max(40, max(self.window.shape) * self.rng.uniform(0.25, 0.6))
            self.window, self.close_up = self.around(windows[-1].grown(1, side, self.shape), 1), True
        return True


class Episodes:
    """Many at once, so that one batch seldom follows from the last."""

    def __init__(self, work: Path, rng: np.random.Generator, count: int = 600) -> None:
        self.targets, self.rng = load_targets(work), rng
        self.sums = {kind: np.cumsum([each.weight for each in found]) for kind, found in self.targets.items()}
        self.running = [self.start() for _ in range(count)]

    def start(self) -> Episode:
        kind = str(self.rng.choice(list(SHARES), p=list(SHARES.values())))
        index = np.searchsorted(self.sums[kind], self.rng.random() * self.sums[kind][-1])
        return Episode(kind, self.targets[kind][index], self.rng)
