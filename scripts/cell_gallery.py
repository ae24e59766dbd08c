"""Draw the gallery of docs/models.md, from held-out images of sets whose terms allow it.

NAPARI_UCM_DATA=... PYTHONPATH=benchmarks python scripts/cell_gallery.py
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from microscopy_sets import Case, cases
from skimage.segmentation import find_boundaries

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/cell-gallery.jpg"
SIDE = 256
SHOWN = [  # the title, the set, and which of its held-out images
    ("Fluorescent nuclei", "dsb2018_nuclei", 0),
    ("Nuclei in tissue", "cells/bitdepth_dapi_tissue", 2),
    ("Stained nuclei", "cells/dsb2018_more", None),
    ("Fibroblasts, phase contrast", "cells/usiigaci_phase", 0),
    ("Axons, scanning EM", "cells/axons_sem", 0),
    ("Corneal endothelium", "cells_unseen/cornea_specular", 0),
    ("Yeast in a trap", "cells/yeast_traps", 0),
    ("Multiplexed tissue: a failure", "cells/codex_tissue", 0),
]


def outlined(case: Case, labels: np.ndarray) -> np.ndarray:
    image = np.dstack([*case.image, case.image[0]]) if len(case.image) == 2 else np.atleast_3d(case.image)
    low, high = np.percentile(image, (0.5, 99.8), axis=(0, 1))
    picture = np.clip((image - low) / (high - low), 0, 1) * np.ones(3)
    picture[find_boundaries(labels, mode="inner")] = 1, 0.75, 0
    return picture[:SIDE, :SIDE]


if __name__ == "__main__":
    figure = Figure((12, 6.4), layout="constrained")
    for axes, (title, name, number) in zip(figure.subplots(2, 4).flat, SHOWN, strict=True):
        held_out = cases(name, held_out=True)
        case = next(each for each in held_out if each.image.ndim == 3) if number is None else held_out[number]
        labels = case.segment("cells")
        axes.imshow(outlined(case, labels))
        axes.set_title(f"{title} (F1 {case.f1(labels):.2f})", fontsize=10)
        axes.set_axis_off()
    figure.savefig(PICTURE, dpi=100, pil_kwargs={"quality": 85})
