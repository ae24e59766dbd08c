"""From true boxes to masks, on the COCO photos that the built-in model never saw.

    python benchmarks/boxes.py [builtin] [sam2] [grabcut] [box] [--every N] [--part choose]

`sam2` is SAM 2.1 tiny as it comes, `grabcut` is OpenCV's, and `box` fills the whole box.
"""

import argparse
from collections.abc import Callable

import numpy as np
from clicks import coco
from PIL import Image
from timing import print_table

import napari_ucm as ucm
from napari_ucm.detectors.clicks.models import Sam2
from napari_ucm.detectors.clicks.prompts import Prompts, Rect

Method = Callable[[Rect], np.ndarray]


def builtin(image: np.ndarray) -> Method:
    picker = ucm.Picker(image)
    return lambda box: picker.box((box.top, box.left), (box.bottom - 1, box.right - 1))


def sam2(image: np.ndarray) -> Method:
    model = Sam2(Image.fromarray(image))
    return lambda box: (
        model.answer(Prompts(box=box), None, None).seen_through(model.whole, image.shape[:2]) > 0.5
    )


def grabcut(image: np.ndarray) -> Method:
    import cv2

    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], "edge")  # it needs some background, whatever the box

    def cut(box: Rect) -> np.ndarray:
        mask, corners = np.zeros(padded.shape[:2], np.uint8), (box.left + 1, box.top + 1, *box.shape[::-1])
        cv2.setRNGSeed(0)
        cv2.grabCut(padded, mask, corners, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_RECT)
        return mask[1:-1, 1:-1] % 2 == 1

    return cut


def box(image: np.ndarray) -> Method:
    def fill(box: Rect) -> np.ndarray:
        mask = np.zeros(image.shape[:2], bool)
        mask[box.slices] = True
        return mask

    return fill


def main() -> None:
    methods = {method.__name__: method for method in (builtin, sam2, grabcut, box)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["builtin", "box"])
    parser.add_argument("--every", type=int, default=1, help="take only every Nth photo")
    parser.add_argument("--part", default="test", choices=["test", "choose"])
    arguments = parser.parse_args()
    scenes, rows = list(coco(arguments.part, least_pixels=1))[:: arguments.every], []
    for name in arguments.methods:
        ious = []
        for image, truths in scenes:
            method = methods[name](image)
            for truth in (truth > 0 for truth in truths):
                mask = method(Rect.holding(np.argwhere(truth)))
                ious.append((mask & truth).sum() / (mask | truth).sum())
        error = np.std(ious) / np.sqrt(len(ious))
        rows.append(
            [name, len(ious), f"{np.mean(ious):.3f} ± {error:.3f}", float(np.mean(np.less(ious, 0.5)))]
        )
    print_table(["Method", "Objects", "Mean IoU", "Share under 0.5"], rows)


if __name__ == "__main__":
    main()
