"""Fit the merge rule of `bright-walls`, and write it into the package.

    NAPARI_UCM_DATA=... python training/walls/cell_merging.py [--out FILE]

It learns from generated tissues and from altered copies of a few real images. Takes about two minutes
on one core. Small changes to the detector or the seed move a set's VI by about a tenth either way.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from merges import Lesson, fit_merging
from scipy import ndimage
from skimage.measure import label
from tissues import Tissue

import napari_ucm as ucm
from napari_ucm.detectors import walls
from napari_ucm.detectors.network import Network
from napari_ucm.detectors.walls.scale_space import noise_level
from napari_ucm.image.image import Image

Sample = tuple[np.ndarray, np.ndarray, tuple[float, ...] | None]  # with bright walls; truth; spacing
SETS = {  # the sign that makes walls bright, and the spacing of a volume
    "isbi2012": (-1, None),
    "cornea_alizarine_2d": (-1, None),
    "epicure_epithelium_2d": (1, None),
    "gala_fibsem": (-1, (1.0, 1.0, 1.0)),
    "plantseg_ovule_3d": (1, (0.235, 0.15, 0.15)),
    "plant_patch_3d": (1, (0.25, 0.1625, 0.1625)),
}
TRAINING = 3  # the first images of a 2D set; the benchmark scores the others


def originals(name: str) -> list[Sample]:
    folder, (sign, spacing) = Path(os.environ["NAPARI_UCM_DATA"]) / name, SETS[name]
    images, truths = (
        [tifffile.imread(path) for path in sorted(folder.glob(f"{kind}_*.tif"))[:TRAINING]]
        for kind in ("image", "labels")
    )
    if name == "isbi2012":
        images, truths = images[0][:TRAINING], truths[0][:TRAINING]
    return [
        (sign * image.astype(np.float32), truth, spacing) for image, truth in zip(images, truths, strict=True)
    ]


def altered(samples: list[Sample], count: int, random: np.random.Generator) -> Iterator[Sample]:
    """Crops at other sizes, contrasts and noise levels. Half of those from a volume are slices."""
    for index in range(count):
        image, truth, spacing = samples[index % len(samples)]
        if image.ndim == 3 and index % 2:
            plane = random.integers(len(image))
            image, truth, spacing = image[plane], truth[plane], None
        zoom = np.exp(random.uniform(-0.6, 0.6 if image.ndim == 2 else 0.1)) if random.random() < 0.6 else 1
        sides = np.minimum(
            image.shape, np.divide((400, 400) if image.ndim == 2 else (32, 110, 110), zoom)
        ).astype(int)
        starts = random.integers(image.shape - sides + 1)
        window = tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))
        image = ndimage.zoom(ndimage.gaussian_filter(image[window], max(0.5 / zoom - 0.5, 0)), zoom, order=1)
        image = ((image - image.min()) / np.ptp(image)) ** np.exp(random.normal(0, 0.2))
        image += max(random.uniform(-0.6, 0.6), 0) * image.std() * random.standard_normal(image.shape)
        yield image, label(ndimage.zoom(truth[window], zoom, order=0), connectivity=1), spacing


def in_empty_field(seed: int) -> Sample:
    """A small piece of tissue, amid noise that has far more basins than it has."""
    tissue, random = Tissue(1000 + seed, 2), np.random.default_rng(seed)
    side, field = min(max(int(4 * tissue.cell), 130), 200), int(random.uniform(700, 1400))
    piece = tissue.image[:side, :side]
    noise = max(noise_level(piece[None]) * random.uniform(0.3, 1), 0.03 * piece.std())
    image = random.normal(np.percentile(ndimage.gaussian_filter(piece, 2), 3), noise, (field, field))
    truth = np.full(image.shape, tissue.labels.max() + 1)
    image[:side, :side], truth[:side, :side] = piece, tissue.labels[:side, :side]
    truth[side - 4 : side + 4, : side + 4] = truth[: side + 4, side - 4 : side + 4] = 0  # no wall closes it
    return image, label(truth, connectivity=1), None


def lesson(image: np.ndarray, truth: np.ndarray, spacing: tuple[float, ...] | None, weight: float) -> Lesson:
    frame = Image.from_channels(image[None], spacing)
    detector = walls.BrightWalls().adapted(frame)
    tree = ucm.build(detector(frame), merge="depth")
    return Lesson.of(tree.graph, detector.units(frame.spacing), tree.leaves, truth)._replace(weight=weight)


def gather() -> dict[str, list[Lesson]]:
    """The generated lessons, and those of each real set."""
    lessons: dict[str, list[Lesson]] = {"generated": []}
    for ndim, count, weight in ((2, 240, 0.5), (3, 60, 1)):
        tissues = (Tissue(seed, ndim) for seed in range(count))
        lessons["generated"] += [lesson(each.image, each.labels, each.spacing, weight) for each in tissues]
    lessons["generated"] += [lesson(*in_empty_field(seed), weight=0.5) for seed in range(24)]
    for seed, name in enumerate(SETS):
        samples = altered(originals(name), 16, np.random.default_rng(seed))
        # Many of that patch's labels follow no wall.
        lessons[name] = [lesson(*sample, weight=0.3 if name == "plant_patch_3d" else 1) for sample in samples]
    return lessons


def fit(lessons: dict[str, list[Lesson]], without: str | None = None) -> Network:
    chosen = [each for name, group in lessons.items() if name != without for each in group]
    return fit_merging(chosen, (32, 16), steps=30_000, passes=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default=Path(walls.__file__).with_name("cell_merging.npz"))
    np.savez(parser.parse_args().out, **fit(gather()).arrays("cell_merging"))


if __name__ == "__main__":
    main()
