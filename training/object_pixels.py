"""Fit the pixel network of `objects`, and write it into the package.

    NAPARI_UCM_DATA=... python training/object_pixels.py [--fold K --out FILE]

It learns from altered copies of `dsb2018_nuclei` (CC0) and from generated particles. `--fold K` leaves out
every third image from K on, so that those can be scored. Takes under a minute on one core.
"""

import argparse
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage
from skimage.draw import ellipse
from skimage.segmentation import find_boundaries

from napari_ucm.detectors import objects
from napari_ucm.detectors.network import Network, fit_network
from napari_ucm.image.image import Image

Examples = tuple[np.ndarray, np.ndarray, np.ndarray]  # features, targets, weights
FOLDS, SIDE, KEPT = 3, 384, 5000


def examples(grey: np.ndarray, truth: np.ndarray, jitter: float, random: np.random.Generator) -> Examples:
    """Each object weighs about the same, whatever its size. `grey` has bright objects."""
    image = Image.from_channels(grey[None])
    diameter = objects.Objects(bright=True).adapted(image).scale * np.exp(random.normal(0, jitter))
    candidates, features = objects.Objects(diameter, True).adapted(image).features(image)
    depth = ndimage.distance_transform_edt((truth > 0) & ~find_boundaries(truth, mode="inner")) + 0.5
    deepest = np.zeros(int(truth.max()) + 1)
    np.maximum.at(deepest, truth, depth)
    targets = np.stack([truth > 0, (truth > 0) * depth / np.maximum(deepest[truth], 1)], axis=-1)[candidates]
    sizes = np.bincount(truth.ravel()).astype(float)
    sizes[0] = np.median(sizes[1:][sizes[1:] > 0])
    weights = np.clip(sizes[0] / sizes[truth[candidates]], 0.5, 2) ** 0.5
    kept = random.permutation(len(weights))[:KEPT]
    features = features.T[kept]
    # These hardly vary within an image, so the network would use them to recall which image it is.
    features[:, -5:] += random.normal(0, (0.15, 0.15, 0.3, 0.5, 0.3), (len(kept), 5))
    return features, targets[kept].astype(np.float32), weights[kept] / weights[kept].sum()


def altered(image: np.ndarray, truth: np.ndarray, random: np.random.Generator) -> Iterator[Examples]:
    grey = image.mean(axis=-1) if image.ndim == 3 else image.astype(float)
    grey = grey if grey[truth > 0].mean() > grey[truth == 0].mean() else -grey
    for copy in range(5):
        centre = random.choice(np.argwhere(truth))
        starts = np.clip(centre - SIDE // 2, 0, np.maximum(np.subtract(truth.shape, SIDE), 0))
        window = tuple(slice(start, start + SIDE) for start in starts)
        crop = (grey[window] - grey[window].min()) / np.ptp(grey[window])
        if copy > 1:
            crop **= np.exp(random.normal(0, 0.15))
            contrast = np.median(crop[truth[window] > 0]) - np.median(crop[truth[window] == 0])
            crop += max(random.uniform(-0.3, 0.4), 0) * abs(contrast) * random.standard_normal(crop.shape)
        yield examples(crop, truth[window], 0.25 * (copy > 0), random)


def particles(random: np.random.Generator, side: int = 192) -> tuple[np.ndarray, np.ndarray]:
    """Ellipses, many of them touching, flat or domed, under uneven light."""

    def drift(sigma: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(random.standard_normal((side, side)), sigma)
        return (smooth - smooth.mean()) / smooth.std()

    truth, scene = np.zeros((side, side), np.int32), np.zeros((side, side))
    radius, variety, dome = (
        np.exp(random.uniform(1.3, 2.9)),
        random.uniform(0, 0.3),
        random.uniform(-0.4, 0.5),
    )
    for label in range(1, 4 + int(np.exp(random.uniform(-2.5, 0.3)) * side**2 / (4 * radius**2))):
        radii = radius * np.exp(random.normal(0, variety) + random.normal(0, variety / 2, 2))
        inside = ellipse(*random.uniform(0, side, 2), *radii, truth.shape, random.uniform(0, np.pi))
        if len(inside[0]) > 4 and (truth[inside] > 0).mean() < 0.12:
            reach = np.hypot(*(axis - axis.mean() for axis in inside)) / radii.max()
            truth[inside] = label
            scene[inside] = np.exp(random.normal(0, variety)) * (1 - max(dome, 0) * reach**2)
    scene *= 1 + random.uniform(0, 0.15) * drift(max(radius / 8, 1))
    if random.random() < 0.35:  # cytoplasm, or other tissue around the objects
        near = ndimage.gaussian_filter((truth > 0).astype(float), 1.5 * radius)
        around = near * (1 + 0.4 * drift(radius)) > random.uniform(0.2, 0.7) * near[truth > 0].mean()
        grain = 1 + random.uniform(0, 0.25) * drift(random.uniform(0.15, 0.6) * radius)
        scene = np.maximum(scene, random.uniform(0.1, 0.5) * (around | (truth > 0)) * grain)
    scene = ndimage.gaussian_filter(scene, random.uniform(0, 0.15) * radius)
    scene = (scene + random.uniform(0, 1)) * np.exp(random.uniform(0, 0.3) * drift(side / 4))
    return scene + np.exp(random.uniform(-4.5, -0.7)) * random.standard_normal(scene.shape), truth


def gather() -> list[list[Examples]]:
    """Those of each real image, and then the generated ones."""
    random, folder = np.random.default_rng(0), Path(os.environ["NAPARI_UCM_DATA"]) / "dsb2018_nuclei"
    pairs = zip(sorted(folder.glob("image_*.tif")), sorted(folder.glob("labels_*.tif")), strict=True)
    real = [list(altered(*map(tifffile.imread, pair), random)) for pair in pairs]
    return [*real, [examples(*particles(random), 0.2, random) for _ in range(80)]]


def fit(groups: Sequence[list[Examples]], fold: int | None, steps: int = 16_000) -> Network:
    real = [group for index, group in enumerate(groups[:-1]) if index % FOLDS != fold]
    chosen = [each for group in (*real, *[groups[-1]] * 3) for each in group]
    return fit_network(*map(np.concatenate, zip(*chosen, strict=True)), (32, 16), steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fold", type=int, choices=range(FOLDS))
    parser.add_argument("--out", default=Path(objects.__file__).with_name("object_pixels.npz"))
    arguments = parser.parse_args()
    np.savez(arguments.out, **fit(gather(), arguments.fold).arrays("object_pixels"))


if __name__ == "__main__":
    main()
