"""Clicks to IoU 0.9, and the time of a click on one core. docs/models.md has the protocol and the figures.

    python benchmarks/clicks.py [builtin] [sam2] [--sets grabcut coco cells] [--every N]

`sam2` also scores the peer: SAM 2.1 as it comes, with none of our handling around it.
"""

import argparse
import runpy
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from timing import data_folder, print_table

import napari_ucm as ucm
from napari_ucm.detectors.clicks.models import Sam2
from napari_ucm.detectors.clicks.prompts import Click, Prompts

TRAINING = runpy.run_path(str(Path(__file__).parents[1] / "training/picker/sets.py"))
GOAL, MOST_CLICKS, LEAST_PIXELS = 0.9, 10, 1000
UNSEEN_CELLS = ("dsb2018_nuclei", "cells/usiigaci_phase", "cells/metal_grains", "cells/axons_sem")

Scene = tuple[np.ndarray, list[np.ndarray]]  # an image, and truths: 255 on the object, 128 where unsure


def read(path: Path, mode: str) -> np.ndarray:
    return np.asarray(Image.open(path).convert(mode))


def grabcut() -> Iterator[Scene]:
    for path in sorted((data_folder() / "grabcut50").glob("image_*")):
        yield read(path, "RGB"), [read(path.with_name(f"mask_{path.stem.removeprefix('image_')}.png"), "L")]


def coco(part: str = "test", least_pixels: int = LEAST_PIXELS) -> Iterator[Scene]:
    for path in TRAINING["coco_photos"](data_folder(), part):
        masks = [read(mask, "L") > 0 for mask in TRAINING["coco_masks"](path)]
        if truths := [mask * np.uint8(255) for mask in masks if mask.sum() >= least_pixels]:
            yield read(path, "RGB"), truths


def cells() -> Iterator[Scene]:
    """Four objects of at least 200 pixels in each of four images, from sets that the picker never saw."""
    for name in UNSEEN_CELLS:
        for path in sorted((data_folder() / name).glob("image_*"))[:4]:
            labels = ucm.read_labels(next(path.parent.glob(f"labels_{path.stem.removeprefix('image_')}.*")))
            large = np.flatnonzero(np.bincount(labels.ravel())[1:] >= 200) + 1
            chosen = np.random.default_rng(0).permutation(large)[:4]
            yield ucm.read_image(path).data, [(labels == label) * np.uint8(255) for label in chosen]


class Peer:
    """The model's own answer to all clicks and its last logits, enlarged to the image."""

    def __init__(self, model: Sam2) -> None:
        self.model = model

    def reset(self) -> None:
        self.clicks, self.answer = (), None

    def click(self, pixel: tuple[int, int], positive: bool) -> np.ndarray:
        self.clicks += (Click(*pixel, positive),)
        self.answer = self.model.answer(Prompts(self.clicks), None, self.answer)
        return self.answer.seen_through(self.model.whole, self.model.whole.shape) > 0.5


def next_click(mask: np.ndarray, truth: np.ndarray) -> tuple[tuple[int, int], bool]:
    """The pixel deepest inside the missed area or the false area, whichever is deeper."""
    best = []
    for positive, wrong in ((True, (truth == 255) & ~mask), (False, (truth == 0) & mask)):
        for box in ndimage.find_objects(wrong.view(np.uint8)):
            depth = ndimage.distance_transform_edt(np.pad(wrong[box], 1))[1:-1, 1:-1]
            row, column = np.unravel_index(depth.argmax(), depth.shape)
            best.append((depth.max(), (int(row + box[0].start), int(column + box[1].start)), positive))
    return max(best, key=lambda each: each[0])[1:]


def session(picker: ucm.Picker | Peer, truth: np.ndarray) -> tuple[list[float], list[float]]:
    """The IoU after each click until the goal, and each click's seconds."""
    picker.reset()
    mask, ious, times = np.zeros(truth.shape, bool), [], []
    while len(ious) < MOST_CLICKS and max(ious, default=0) < GOAL:
        click, start = next_click(mask, truth), time.perf_counter()
        mask = picker.click(*click)
        times.append(time.perf_counter() - start)
        ious.append((mask & (truth == 255)).sum() / ((truth == 255) | (mask & (truth == 0))).sum())
    return ious, times


def measure(model: str, scenes: list[Scene]) -> dict[str, list[object]]:
    sessions, preparing = defaultdict(list), []
    for image, truths in scenes:
        start = time.perf_counter()
        picker = ucm.Picker(image, model)
        picker.click((0, 0))  # waits for what is prepared in the background
        preparing.append(time.perf_counter() - start)
        sessions[model] += [session(picker, truth) for truth in truths]
        if model == "sam2":
            sessions["peer"] += [session(Peer(picker._model), truth) for truth in truths]
    return {name: [*summary(each), float(np.median(preparing))] for name, each in sessions.items()}


def summary(sessions: list[tuple[list[float], list[float]]]) -> list[object]:
    clicks = [len(ious) for ious, _ in sessions]
    return [
        len(sessions),
        f"{np.mean(clicks):.2f} ± {np.std(clicks) / np.sqrt(len(clicks)):.2f}",
        sum(ious[-1] < GOAL for ious, _ in sessions),
        float(np.mean([ious[0] for ious, _ in sessions])),
        1000 * float(np.median(np.concatenate([times for _, times in sessions]))),
    ]


def main() -> None:
    sets = {"grabcut": grabcut, "coco": coco, "cells": cells, "choose": lambda: coco("choose")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["builtin"])
    parser.add_argument("--sets", nargs="+", choices=sets, default=["grabcut", "coco"])
    parser.add_argument("--every", type=int, default=1, help="take only every Nth image")
    arguments = parser.parse_args()
    if "sam2" in arguments.models:
        import torch

        torch.set_num_threads(1)
    rows = []
    with ucm.limit_threads(1):
        for model in arguments.models:
            for name in arguments.sets:
                scores = measure(model, list(sets[name]())[:: arguments.every])
                rows += [[method, name, *row] for method, row in scores.items()]
    print_table(["Model", "Set", "Objects", "Clicks", "Never", "First IoU", "ms a click", "s an image"], rows)


if __name__ == "__main__":
    main()
