"""The labelled microscopy sets, and how results on them are scored."""

from typing import NamedTuple

import imageio.v3 as iio
import numpy as np
from timing import data_folder

import napari_ucm as ucm

FLAT_SETS = [
    f"cells/{name}"
    for name in [
        "adipocytes",
        "axons_sem",
        "bitdepth_dapi_tissue",
        "cellpose_cyto",
        "codex_tissue",
        "deepcell_ecoli",
        "deepcell_phase_nuclei",
        "dsb2018_more",
        "emps_particles",
        "metal_grains",
        "monuseg_he",
        "sartorius_phase",
        "usiigaci_phase",
        "yeast_traps",
    ]
]
SPACINGS = {
    "cells/embryo_nuclei_3d": (2.18, 1, 1),
    "gala_fibsem": (1, 1, 1),
    "gonuclear_3d": (0.284, 0.127, 0.127),
    "plant_patch_3d": (0.25, 0.1625, 0.1625),
    "plantseg_ovule_3d": (0.235, 0.15, 0.15),
}
WALLS = {  # label 0 is a wall or unlabelled here, and is left out of the scores
    "cells/adipocytes": "dark-walls",
    "cells/metal_grains": "dark-walls",
    "cells_unseen/cornea_specular": "dark-walls",
    "cornea_alizarine_2d": "dark-walls",
    "epicure_epithelium_2d": "bright-walls",
    "gala_fibsem": "dark-walls",
    "isbi2012": "dark-walls",
    "plant_patch_3d": "bright-walls",
    "plantseg_ovule_3d": "bright-walls",
}


class Case(NamedTuple):
    name: str  # of its set
    image: np.ndarray
    truth: np.ndarray

    @property
    def layout(self) -> dict:
        """Keywords for `segment` and `learn`."""
        if self.name in SPACINGS:
            return {"spacing": SPACINGS[self.name], "axes": "ZYX"}
        return {"axes": "CYX"} if len(self.image) == 2 else {}

    def segment(self, detector: object, **options: object) -> np.ndarray:
        return ucm.segment(self.image, detector, **self.layout, **options).cut()

    def f1(self, labels: np.ndarray) -> float:
        """Of objects that match at an IoU above 0.5."""
        scored = self.truth > 0 if self.name in WALLS else np.ones(labels.shape, bool)
        found, true = (np.asarray(each, np.int64)[scored] for each in (labels, self.truth))
        base = true.max() + 1
        pairs, shared = np.unique((found * base + true)[(found > 0) & (true > 0)], return_counts=True)
        sizes = np.bincount(found), np.bincount(true)
        matches = np.count_nonzero(3 * shared > sizes[0][pairs // base] + sizes[1][pairs % base])
        return 2 * matches / max(sum(np.count_nonzero(each[1:]) for each in sizes), 1)

    def vi(self, labels: np.ndarray) -> float:
        return ucm.compare(labels, self.truth, ignore=0).vi


def cases(name: str, held_out: bool = False) -> list[Case]:
    """All of a set's images, or those that training/cells never sees."""
    files = (sorted((data_folder() / name).glob(f"{kind}_*")) for kind in ("image", "labels"))
    found = [Case(name, iio.imread(image), iio.imread(truth)) for image, truth in zip(*files, strict=True)]
    if name == "isbi2012":
        return [Case(name, *pair) for pair in zip(*found[0][1:], strict=True)][12 if held_out else 0 :]
    return found[3::6] if held_out else found
