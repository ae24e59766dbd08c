"""Seeds on the GrabCut photos, beside grabCut, the random walker and the seeded watershed.

python benchmarks/seeds.py [scribbles] [strokes] [large]
"""

import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import color, morphology, segmentation
from timing import data_folder, mosaic, photos, print_table, seconds

import napari_ucm as ucm

Labeller = Callable[[np.ndarray], np.ndarray]
MOST_STROKES = 6


def ours(detector: str, appearance: bool) -> Callable[[np.ndarray], Labeller]:
    def prepare(image: np.ndarray) -> Labeller:
        tree = ucm.segment(image, detector)
        return lambda seeds: tree.propagate(seeds, image=image if appearance else None)

    return prepare


def watershed(image: np.ndarray) -> Labeller:
    relief = ucm.detect(image, "gradient").strength
    return lambda seeds: segmentation.watershed(relief, seeds)


def grabcut(image: np.ndarray) -> Labeller:
    """At its best: started from the watershed, and cleared of parts without a seed."""
    import cv2

    flood = watershed(image)

    def label(seeds: np.ndarray) -> np.ndarray:
        mask = np.where(flood(seeds) == 1, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
        mask[seeds == 1], mask[seeds == 2] = cv2.GC_FGD, cv2.GC_BGD
        cv2.setRNGSeed(0)
        cv2.grabCut(image, mask, None, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_MASK)
        return 2 - ndimage.binary_propagation(seeds == 1, mask=mask % 2 == 1)

    return label


def random_walker(image: np.ndarray) -> Labeller:
    lab = color.rgb2lab(image) / 100

    def label(seeds: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # about rounding in its probabilities
            return segmentation.random_walker(lab, seeds, beta=500, mode="bf", channel_axis=-1)

    return label


METHODS = {
    "Appearance, `photo`": ours("photo", True),
    "Appearance, `gradient`": ours("gradient", True),
    "Nearest seed, `photo`": ours("photo", False),
    "Nearest seed, `gradient`": ours("gradient", False),
    "grabCut (OpenCV)": grabcut,
    "Random walker (scikit-image)": random_walker,
    "Seeded watershed (scikit-image)": watershed,
}


def cases(scribbles: int = 1) -> dict[str, tuple[np.ndarray, ...]]:
    found = {}
    for path in sorted((data_folder() / "grabcut50").glob("image_*")):
        name = path.stem.removeprefix("image_")
        files = path, path.with_name(f"scribbles{scribbles}_{name}.png"), path.with_name(f"mask_{name}.png")
        found[name] = tuple(np.array(Image.open(file)) for file in files)
    return found


def iou_and_error(labels: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    found, truth = labels[mask != 128] == 1, mask[mask != 128] == 255
    return (found & truth).sum() / (found | truth).sum(), (found != truth).mean()


def scribbles() -> None:
    trained_on, rows = {path.stem for path in photos("train")}, []
    for method, prepare in METHODS.items():
        scores, unseen = [], []
        for name, (image, seeds, mask) in cases().items():
            label = prepare(image)
            if not scores:
                label(seeds)
            start = time.perf_counter()
            labels = label(seeds)
            scores.append([time.perf_counter() - start, *iou_and_error(labels, mask)])
            unseen.append(name not in trained_on)
        (took, iou, wrong), (_, unseen_iou, unseen_wrong) = (
            np.mean(scores, axis=0),
            np.array(scores)[unseen].mean(axis=0),
        )
        rows.append([method, iou, f"{wrong:.1%}", f"{unseen_iou:.3f}, {unseen_wrong:.1%}", took])
    print_table(["Method", "IoU", "Wrong", f"The {sum(unseen)} outside BSDS `train`", "Seconds"], rows)


def corrective_stroke(labels: np.ndarray, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Paint along the middle of the largest error, as a person would."""
    truth = np.where(mask == 255, 1, 2)
    errors = morphology.label(truth * ((labels != truth) & (mask != 128)))
    largest = errors == np.bincount(errors.ravel())[1:].argmax() + 1
    depth = ndimage.distance_transform_edt(largest)
    stroke = ndimage.binary_dilation(morphology.skeletonize(depth >= depth.max() / 2), iterations=2) & largest
    return np.where(stroke, truth, seeds)


def strokes_needed(method: str) -> list[int]:
    counts = []
    for image, seeds, mask in cases().values():
        label, count = METHODS[method](image), 0
        while count < MOST_STROKES and iou_and_error(labels := label(seeds), mask)[0] < 0.9:
            seeds, count = corrective_stroke(labels, seeds, mask), count + 1
        counts.append(count)
    return counts


def strokes() -> None:
    with ProcessPoolExecutor() as pool:
        counts = dict(zip(METHODS, map(np.array, pool.map(strokes_needed, METHODS)), strict=True))
    rows = [
        [method, needed.mean(), (needed == 0).sum(), (needed == MOST_STROKES).sum()]
        for method, needed in counts.items()
    ]
    print_table(
        [
            "Method",
            "Mean strokes to IoU 0.9",
            "Photos that need none",
            f"Photos that need {MOST_STROKES} or more",
        ],
        rows,
    )


def large() -> None:
    image, seeds, random = mosaic(2048), np.zeros((2048, 2048), np.int32), np.random.default_rng(0)
    for label, (y, x) in enumerate(random.integers(0, 1900, (20, 2))):
        seeds[y : y + 5, x : x + 140] = label % 4 + 1
    tree = ucm.segment(image, "gradient")
    nearest, peer = (
        seconds(lambda: tree.propagate(seeds)),
        seconds(lambda: segmentation.watershed(tree.relief, seeds), 1, warm=False),
    )
    appearance = seconds(lambda: tree.propagate(seeds, image=image), 1)
    print_table(
        ["2048², 4 labels", "Nearest seed (s)", "Seeded watershed (s)", "Ratio", "Appearance (s)"],
        [[f"{tree.n_leaves:,} leaves", nearest, peer, peer / nearest, appearance]],
    )


if __name__ == "__main__":
    for part in (scribbles, strokes, large):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
