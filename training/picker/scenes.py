"""Gather each training image with its hierarchy and its objects: python scenes.py DATA WORK."""

import pickle
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat
from sets import bsds_photos, coco_masks, coco_photos
from skimage.measure import label

import napari_ucm as ucm

CELL_SETS = ("adipocytes", "bitdepth_dapi_tissue", "cellpose_cyto", "deepcell_ecoli", "dsb2018_more")
CELL_SETS += ("emps_particles", "monuseg_he", "sartorius_phase", "yeast_traps")
IMAGES_PER_SET, CELL_SIDE = 14, 320


def split(labels: np.ndarray, least: int) -> list[np.ndarray]:
    return [labels == value for value in np.flatnonzero(np.bincount(labels.ravel()) >= least) if value]


def sources(data: Path) -> Iterator[tuple[str, str, np.ndarray, list[np.ndarray]]]:
    """Name, kind, RGB pixels, and the masks that people drew."""
    for path in coco_photos(data, "train"):
        masks = [np.asarray(Image.open(mask).convert("L")) > 0 for mask in coco_masks(path)]
        yield path.stem, "coco", np.asarray(Image.open(path).convert("RGB")), masks
    for path in bsds_photos(data):
        people = loadmat(data / "bsds500/groundTruth" / path.parent.name / f"{path.stem}.mat")["groundTruth"][
            0
        ]
        coarsest = sorted((person["Segmentation"][0, 0] for person in people), key=np.max)[:2]
        masks = [mask for regions in coarsest for mask in split(label(regions), 800)]
        yield path.stem, "bsds", np.asarray(Image.open(path).convert("RGB")), masks
    for name in CELL_SETS:
        paths = sorted((data / "cells" / name).glob("image_*.png"))
        for path in paths[:: max(1, len(paths) // IMAGES_PER_SET)][:IMAGES_PER_SET]:
            pixels = np.asarray(Image.open(path))[:CELL_SIDE, :CELL_SIDE].astype(np.float32)
            labels = np.asarray(Image.open(path.with_name(path.name.replace("image", "labels"))))
            low, high = np.percentile(pixels, (0.2, 99.8))
            pixels = np.atleast_3d(((pixels - low) / (high - low)).clip(0, 1) * 255).astype(np.uint8)
            rgb = pixels[..., np.arange(3) % pixels.shape[2]]
            yield f"{name}_{path.stem}", "cells", rgb, split(labels[:CELL_SIDE, :CELL_SIDE], 40)[:40]


def main(data: Path, work: Path) -> None:
    (work / "scenes").mkdir(parents=True, exist_ok=True)
    for name, kind, rgb, masks in sources(data):
        tree = ucm.segment(rgb, "photo")
        packed = [np.packbits(mask, axis=-1) for mask in masks]
        scene = kind, np.ascontiguousarray(rgb), tree.leaves.astype(np.uint16), tree.dendrogram, packed
        (work / "scenes" / f"{name}.pickle").write_bytes(pickle.dumps(scene))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
