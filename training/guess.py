"""Fit the network that guesses what an image shows, and score it on sets that it was not fitted on.

python training/guess.py DATA_FOLDER        (about four minutes on one core)
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import io, ndimage
from skimage import feature, filters, segmentation

import napari_ucm as ucm
from napari_ucm.detectors import guess
from napari_ucm.detectors.guess import features
from napari_ucm.detectors.network import fit_network, sigmoid
from napari_ucm.image.image import is_grey

PHOTOS = {"bsds500": "images/*/*.jpg", "coco_objects": "image_*.jpg", "grabcut50": "image_*.jpg"}
MICROSCOPY = ["cornea*", "dsb2018*", "epicure*", "gala*", "gonuclear*", "isbi*", "plant*", "cells/*"]
EACH_SET, EACH_PHOTO_SET, FOLDS = 20, 150, 6
CELLS_PRIOR = 2  # log-odds; a new kind of microscopy is further from what was seen than a new photo is
RANDOM = np.random.default_rng(0)


class Example(NamedTuple):
    source: str
    kind: str
    variant: str  # "image" as it is in the folder, "contours", or "altered"
    values: np.ndarray
    is_grey: bool


def planes(path: Path, count: int) -> list[np.ndarray]:
    """(C, H, W) planes of a file, spread through it if it is a volume."""
    array = np.asarray(ucm.read_image(path).data).astype(np.float32)
    if array.ndim == 2:
        return [array[None]]
    if array.shape[-1] in (3, 4):
        return [np.moveaxis(array[..., :3], -1, 0)]
    return [array[z][None] for z in np.linspace(0, len(array) - 1, min(count, len(array))).astype(int)]


def spread(paths: list[Path], count: int) -> list[Path]:
    return sorted(paths)[:: max(1, len(paths) // count)][:count]


def coloured(grey: np.ndarray) -> np.ndarray:
    """As with a colour map, or as if stained with two dyes."""
    if RANDOM.random() < 0.25:
        return grey * RANDOM.permutation([1, RANDOM.random(), 0])[:, None, None]
    dense = grey if np.median(grey) < 0.5 else 1 - grey
    other = ndimage.gaussian_filter(RANDOM.normal(size=grey.shape), RANDOM.uniform(1, 12))
    dyes = np.stack(
        [dense / dense.std(), (1 + other / other.std()).clip(0) * dense ** RANDOM.random()], axis=-1
    )
    return np.moveaxis(
        np.exp(-dyes @ (RANDOM.uniform(0.1, 1, (2, 3)) * RANDOM.uniform(0.05, 0.4, (2, 1)))), -1, 0
    )


def drawn(truth: np.ndarray) -> np.ndarray:
    """A specimen made up from labels: each region has its own shade, with walls, blur and noise."""
    ranks = np.unique(truth, return_inverse=True)[1].reshape(truth.shape)[:400, :400]
    grey = (0.5 + RANDOM.uniform(0, 0.2) * RANDOM.normal(size=ranks.max() + 1))[ranks]
    grey += (
        RANDOM.uniform(-0.6, 0.6)
        * segmentation.find_boundaries(ranks)
        * RANDOM.random(ranks.max() + 1)[ranks]
    )
    grain = ndimage.gaussian_filter(RANDOM.normal(size=grey.shape), RANDOM.uniform(0.5, 2))
    return (
        ndimage.gaussian_filter(grey, RANDOM.uniform(0.5, 2))
        + RANDOM.uniform(0.02, 0.08) * grain / grain.std()
    )[None]


def altered(plane: np.ndarray, kind: str) -> np.ndarray:
    """Another grey scale, magnification, crop and noise."""
    plane = (plane - plane.min()) / np.ptp(plane)
    if len(plane) == 3 and RANDOM.random() < 0.6:
        plane = plane.mean(axis=0, keepdims=True)
    if kind == "cells" and RANDOM.random() < 0.25:
        plane = 1 - plane
    if kind == "cells" and len(plane) == 3 and RANDOM.random() < 0.5:
        plane = plane[RANDOM.permutation(3)]
    if kind == "cells" and len(plane) == 1 and RANDOM.random() < 0.45:
        plane = coloured(plane[0])
    y, x = (RANDOM.integers(side // 4 + 1) for side in plane.shape[1:])
    zoom = RANDOM.choice([0.6, 1, 1, 1.5, 2.2])
    plane = plane[:, y : y + int(600 / zoom), x : x + int(600 / zoom)]
    plane = plane if zoom == 1 else ndimage.zoom(plane, (1, zoom, zoom), order=1)
    return plane ** RANDOM.uniform(0.8, 1.25) + RANDOM.normal(0, RANDOM.choice([0, 0, 0.01]), plane.shape)


def contour_map(plane: np.ndarray, truth: np.ndarray | None, is_photo: bool) -> np.ndarray:
    """One of the kinds that people make: from a filter, from a detector, or like a network's, from truth."""
    grey, way = plane.mean(axis=0)[:512, :512], RANDOM.integers(6 if truth is None else 11)
    grey = (grey - grey.min()) / (np.ptp(grey) or 1)
    if way == 0:
        return filters.sobel(grey)
    if way == 1:
        return ndimage.gaussian_gradient_magnitude(grey, RANDOM.uniform(1, 3))
    if way == 2:
        return feature.canny(grey, RANDOM.uniform(1, 3)) * 1.0
    if way < 6:
        found = ucm.detect(grey, RANDOM.choice(["photo", "photo", "gradient" if is_photo else "dark-walls"]))
        return ucm.build(found).ucm() if way == 3 else found.strength
    lines = segmentation.find_boundaries(truth[:512, :512], mode=RANDOM.choice(["thick", "inner"])) * 1.0
    if way == 6:
        return lines
    soft = ndimage.gaussian_filter(lines, RANDOM.uniform(0.5, 2.5))
    noise = ndimage.gaussian_filter(RANDOM.normal(size=soft.shape), RANDOM.uniform(0.7, 5))
    log_odds = (
        RANDOM.uniform(6, 14) * (soft / (soft.max() or 1) - 0.4)
        + RANDOM.uniform(0, 1.5) * noise / noise.std()
    )
    return soft if way == 7 else 1 / (1 + np.exp(-log_odds))


def examples(data: Path) -> Iterator[Example]:
    def described(source: str, kind: str, variant: str, plane: np.ndarray) -> Iterator[Example]:
        plane = (plane[:1] if is_grey(plane) else plane).astype(np.float32)
        if np.ptp(plane):
            yield Example(source, kind, variant, features(plane), len(plane) == 1)

    def both_ways(source: str, variant: str, strength: np.ndarray) -> Iterator[Example]:
        yield from described(source, "contours", variant, strength[None])
        yield from described(source, "dark contours", variant, strength.max() - strength[None])

    sets = {
        name: spread(list((data / name).glob(pattern)), EACH_PHOTO_SET) for name, pattern in PHOTOS.items()
    }
    for folder in sorted(folder for pattern in MICROSCOPY for folder in data.glob(pattern)):
        sets[folder.name] = spread(list(folder.glob("image_*")), EACH_SET)
    for name, paths in sets.items():
        print(name, flush=True)
        kind, source, count = (
            "photo" if name in PHOTOS else "cells",
            name.removesuffix("_more"),
            EACH_SET // len(paths),
        )
        source = source.removesuffix("_nuclei")  # both samples of the Data Science Bowl are one set
        for path in paths:
            labels = next(path.parent.glob(path.stem.replace("image", "labels") + ".*"), path)
            truths = [] if labels == path else planes(labels, max(count, 1))
            for index, plane in enumerate(planes(path, max(count, 1))):
                if not np.ptp(plane):
                    continue
                yield from described(source, kind, "image", plane)
                for _ in range(2 if kind == "photo" else 3):
                    yield from described(source, kind, "altered", altered(plane, kind))
                truth = truths[min(index, len(truths) - 1)][0].astype(int) if truths else None
                if truth is not None:
                    yield from described(source, kind, "altered", altered(drawn(truth), kind))
                yield from both_ways(source, "contours", contour_map(plane, truth, kind == "photo"))
    for path in data.glob("*/boundaries_*"):
        for plane in planes(path, 10):
            yield from both_ways(path.parent.name, "contours", plane[0])
            yield from both_ways(path.parent.name, "altered", altered(plane, "contours")[0])
    for path in spread(list(data.glob("bsds500/ucm2/**/*.mat")), 20):
        yield from both_ways("bsds500", "contours", io.loadmat(path)["ucm2"][2::2, 2::2])


def fitted(chosen: list[Example]) -> list[np.ndarray]:
    values, kinds = np.array([one.values for one in chosen]), np.array([one.kind for one in chosen])
    copies = 8  # with noise, so that no single feature is trusted too far
    noisy = np.tile(values, (copies, 1))
    noisy += 0.25 * values.std(axis=0) * RANDOM.normal(size=noisy.shape).astype(np.float32)
    targets = np.tile(kinds[:, None] == np.array(guess.KINDS), (copies, 1)).astype(np.float32)
    widths = 64, len(guess.KINDS)
    network = fit_network(
        noisy, np.arange(len(noisy)), widths, lambda said, rows: sigmoid(said) - targets[rows], 2500
    )
    network.layers[-1][guess.KINDS.index("cells"), -1] += CELLS_PRIOR
    return list(network.layers)


def report(found: list[Example]) -> None:
    sources, right, wrong = sorted({one.source for one in found}), Counter(), Counter()
    for fold in range(FOLDS):
        held = set(sources[fold::FOLDS])
        layers = fitted([one for one in found if one.source not in held])
        for one in found:
            if one.source in held and one.variant != "altered":
                answer = guess.choose(one.values, one.is_grey, True, layers)
                (right if answer == one.kind else wrong)[one.kind, one.source, answer] += 1
    for kind in (*guess.KINDS, ""):
        good, bad = (sum(n for key, n in each.items() if kind in (key[0], "")) for each in (right, wrong))
        print(f"{kind or 'all'}: {good} of {good + bad}, {good / (good + bad):.1%}")
    print(
        *(
            f"{kind} of {source} taken for {answer}: {n}"
            for (kind, source, answer), n in wrong.most_common(25)
        ),
        sep="\n",
    )


if __name__ == "__main__":
    everything = list(examples(Path(sys.argv[1])))
    report(everything)
    np.savez(Path(guess.__file__).with_suffix(".npz"), *fitted(everything))
