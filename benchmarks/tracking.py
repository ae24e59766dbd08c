"""Tracking beside laptrack, btrack, motile and ultrack."""

import sys
from pathlib import Path

import numpy as np
from movies import Movie, load
from scipy import ndimage

import napari_ucm as ucm

REAL = ("ecoli_supersegger", "epithelium_epicure", "yeast_yeastvision", "nuclei_mcf10", "spots_faketracks")
MOVIES = (*REAL, "rods_cellsium", "nuclei3d_simulated", "nuclei-1", "phase-1", "fast-1", "drift-1")
SEGMENTED = (*REAL[:4], "rods_cellsium", "nuclei3d_simulated", "nuclei-1", "phase-1")


def segmented(movie: Movie) -> "ucm.Series":
    return ucm.segment(movie.image, "cells", axes="T" + "ZYX"[-len(movie.spacing) :], spacing=movie.spacing)


def prepare(folder: Path) -> None:
    """What the peers are given: the true masks under shuffled ids, and the cells that are found."""
    (folder / "inputs").mkdir(parents=True, exist_ok=True)
    for name in MOVIES:
        movie, steps, before = load(name), [], {}
        parents = dict(movie.lineage[:, [0, 3]].tolist())
        for frame in movie.labels:
            ids = np.unique(frame[frame > 0]).tolist()
            places = (
                np.reshape(ndimage.center_of_mass(frame > 0, frame, ids), (-1, frame.ndim)) * movie.spacing
            )
            now = dict(zip(ids, places, strict=True))
            steps += [
                now[i] - before[j] for i in ids if (j := i if i in before else parents.get(i)) in before
            ]
            before = now
        sizes = np.concatenate([np.unique(frame[frame > 0], return_counts=True)[1] for frame in movie.labels])
        facts = {
            "spacing": np.array(movie.spacing, float),
            "reach": np.percentile(np.linalg.norm(steps, axis=1), 99),
            "diameter": 1.2 * (np.median(sizes) * np.prod(movie.spacing)) ** (1 / len(movie.spacing)),
        }
        np.savez_compressed(folder / "inputs" / f"{name}.true.npz", labels=shuffled(movie.labels), **facts)
        if name in SEGMENTED:
            np.savez_compressed(
                folder / "inputs" / f"{name}.cells.npz", labels=segmented(movie).cut(), **facts
            )


def shuffled(labels: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    return np.stack(
        [np.append(0, random.permutation(labels.max()) + 1).astype("u2")[each] for each in labels]
    )


if __name__ == "__main__":
    prepare(Path(sys.argv[2]))
