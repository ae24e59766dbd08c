"""Fit the weights and calibrations of mPb and gPb on the BSDS `train` photos.

    python training/gpb/fit.py BSDS_FOLDER CACHE_FOLDER

The cues of each photo are kept in the cache, at 30 MB each. Empty it after changing them.
"""

import argparse
import json
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy import ndimage, optimize, special

from napari_ucm import Hierarchy
from napari_ucm.api.building import build
from napari_ucm.detectors.pb import Mpb
from napari_ucm.detectors.pb.cues import CUES
from napari_ucm.detectors.pb.detectors import Calibration, affinity_graph, as_contours, spb, thinned
from napari_ucm.image.axes import Axes
from napari_ucm.io.read.images import read_image
from napari_ucm.io.read.kinds import list_images
from napari_ucm.io.read.labels import read_truth
from napari_ucm.metrics.boundary import corners
from napari_ucm.metrics.dataset import score_hierarchy
from napari_ucm.metrics.summary import summarise

STEPS = 2**14  # to a unit of a cached cue, which stays between -1 and 2
NEAR = np.hypot(*np.mgrid[-2:3, -2:3]) <= 2.5
PIXELS = 3000  # sampled from each photo for mPb
REGIONS = 200  # gPb is fitted on the boundaries between this many
RIDGE = 0.003  # spreads the weight over cues that say much the same
EVEN_ODDS = 0.5  # weights are scaled so that half of the people draw a contour of this strength


@dataclass
class Photo:
    cues: np.ndarray  # (12, H, W, 8), in STEPS
    people: list[np.ndarray]
    drawn: np.ndarray  # by pixel: the share of people who drew a boundary near it

    @classmethod
    def load(cls, path: Path, truth: Path, cache: Path) -> Photo:
        if not cache.exists():
            pixels = read_image(path).data
            image = Axes.of(pixels.shape).image(pixels)
            cues = Mpb().adapted(image).weighted_cues(image, np.eye(len(CUES)))
            np.save(cache, np.rint(cues * STEPS).astype(np.int16))
        people = read_truth(truth)
        drawn = np.mean([ndimage.binary_dilation(corners(labels), NEAR) for labels in people], axis=0)
        return cls(np.load(cache, mmap_mode="r"), people, drawn)

    def mix(self, weights: np.ndarray) -> np.ndarray:
        return sum(cue * np.float32(w / STEPS) for cue, w in zip(self.cues, weights, strict=True) if w)


def logistic(inputs: np.ndarray, shares: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights of at least 0 and a bias, for which a sigmoid predicts `shares`."""
    spread, counts = inputs.std(axis=0) + 1e-12, counts / counts.sum()
    inputs = inputs / spread

    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        weights, odds = numbers[:-1], inputs @ numbers[:-1] + numbers[-1]
        errors = (special.expit(odds) - shares) * counts
        value = counts @ (np.logaddexp(0, odds) - shares * odds) + RIDGE * weights @ weights
        return value, np.append(errors @ inputs + 2 * RIDGE * weights, errors.sum())

    bounds = [(0, None)] * len(spread) + [(None, None)]
    best = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[:-1] / spread, best[-1]


def fit_weights(samples: list[tuple[np.ndarray, ...]], used: np.ndarray) -> np.ndarray:
    inputs, shares, counts = map(np.concatenate, zip(*samples, strict=True))
    weights, bias = logistic(inputs * used, shares, counts)
    return weights * used * EVEN_ODDS / -bias


def crest_samples(photo: Photo, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The cues at pixels that survive thinning."""
    stack = photo.mix(weights)
    y, x = np.random.default_rng(0).choice(np.argwhere(thinned(stack)), PIXELS).T
    return photo.cues[:, y, x, stack[y, x].argmax(axis=-1)].T / STEPS, photo.drawn[y, x], np.ones(PIXELS)


def boundary_samples(photo: Photo, weights: np.ndarray, spectral: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean of each cue and of sPb along each boundary, since means are what decide the merges."""
    stack = gpb_stack(photo, weights, spectral)
    strength, labels = stack.max(axis=-1).ravel(), hierarchy(stack).cut(regions=REGIONS).ravel().astype(int)
    grid = np.arange(labels.size).reshape(stack.shape[:2])
    pairs = np.hstack([[grid[:-1].ravel(), grid[1:].ravel()], [grid[:, :-1].ravel(), grid[:, 1:].ravel()]])
    one, other = pairs[:, labels[pairs[0]] != labels[pairs[1]]]
    low, high = np.sort([labels[one], labels[other]], axis=0)
    _, boundary, lengths = np.unique(low * (REGIONS + 1) + high, return_inverse=True, return_counts=True)
    y, x = np.divmod(np.where(strength[one] > strength[other], one, other), grid.shape[1])
    angle = stack[y, x].argmax(axis=-1)
    values = [*photo.cues[:, y, x, angle] / STEPS, spectral[y, x, angle], photo.drawn[y, x]]
    means = np.stack([np.bincount(boundary, value) / lengths for value in values], axis=1)
    return means[:, :-1], means[:, -1], lengths


def gpb_stack(photo: Photo, weights: np.ndarray, spectral: np.ndarray) -> np.ndarray:
    return photo.mix(weights[:-1]) + np.float32(weights[-1]) * spectral


def hierarchy(stack: np.ndarray) -> Hierarchy:
    """With heights before any calibration."""
    return build(as_contours(stack, "mean"))


def calibrate(name: str, photos: list[Photo], trees: list[Hierarchy]) -> dict[str, float]:
    """The sigmoid that predicts `drawn` from the UCM, and the level with the best covering."""
    heights, shares = [], []
    for photo, tree in zip(photos, trees, strict=True):
        ucm = tree.ucm()
        heights.append(ucm[ucm > 0][::8])
        shares.append(photo.drawn[ucm > 0][::8])
    heights, shares = np.concatenate(heights), np.concatenate(shares)
    (slope,), bias = logistic(heights[:, None], shares, np.ones(len(shares)))
    summary = summarise(
        [score_hierarchy(tree, photo.people) for photo, tree in zip(photos, trees, strict=True)]
    )
    print(f"{name}, before calibration\n{summary}\n", flush=True)
    curve = Calibration(slope, -bias / slope, 0)
    level = curve(np.array(summary["covering"]["threshold"]))
    return {"slope": round(curve.slope, 4), "middle": round(curve.middle, 4), "level": round(float(level), 2)}


def fit(name: str, photos: list[Photo], used: np.ndarray) -> dict[str, object]:
    """Each fit runs twice, since the weights decide where the samples lie."""
    mpb = used / used.sum()
    for some in (photos[::4], photos):
        mpb = fit_weights([crest_samples(photo, mpb) for photo in some], used)
    spectral, mpb_trees = [], []
    for photo in photos:
        stack = photo.mix(mpb)
        spectral.append(spb(affinity_graph(stack)))
        mpb_trees.append(hierarchy(stack))
    gpb, pairs = np.append(mpb / 2, 0.06), list(zip(photos, spectral, strict=True))
    for some in (pairs[::4], pairs):
        gpb = fit_weights(
            [boundary_samples(photo, gpb, signal) for photo, signal in some], np.append(used, True)
        )
    gpb_trees = [hierarchy(gpb_stack(photo, gpb, signal)) for photo, signal in pairs]
    return {
        "mpb": mpb.round(4).tolist(),
        "gpb": gpb.round(4).tolist(),
        "mpb_calibration": calibrate(f"mPb, {name}", photos, mpb_trees),
        "gpb_calibration": calibrate(f"gPb, {name}", photos, gpb_trees),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--every", type=int, default=2, help="use every nth photo")
    parser.add_argument("--out", type=Path, default=files("napari_ucm.detectors.pb") / "fitted.json")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    photos = [
        Photo.load(
            path, arguments.bsds / f"groundTruth/train/{path.stem}.mat", arguments.cache / f"{path.stem}.npy"
        )
        for path in list_images(arguments.bsds / "images/train")[:: arguments.every]
    ]
    # A grey copy of a photo has the same brightness and textons, and no colour.
    grey = np.array([channel not in ("a", "b") for channel, _ in CUES])
    numbers = {
        "colour": fit("colour", photos, np.ones(len(CUES), bool)),
        "grey": fit("grey", photos[::2], grey),
    }
    arguments.out.write_text(json.dumps(numbers, indent=1) + "\n")


if __name__ == "__main__":
    main()
