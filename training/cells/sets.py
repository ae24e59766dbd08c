"""The public sets: how often each is drawn, and which of their images are never trained on."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import imageio.v3 as iio
import numpy as np
from scipy import ndimage as ndi
from targets import Example, example, grown, without_thin_gaps

CELLS, NUCLEI, WALLS = (0,), (0, 1), (0, 2)
SETS = {  # folder: (share of the crops, targets)
    "cells/adipocytes": (4, WALLS),
    "cells/axons_sem": (4, CELLS),
    "cells/bitdepth_dapi_tissue": (9, NUCLEI),
    "cells/cellpose_cyto": (15, CELLS),
    "cells/codex_tissue": (6, CELLS),
    "cells/deepcell_ecoli": (4, CELLS),
    "cells/deepcell_phase_nuclei": (5, CELLS),
    "cells/dsb2018_more": (11, NUCLEI),
    "cells/embryo_nuclei_3d": (0.5, NUCLEI),
    "cells/emps_particles": (5, CELLS),
    "cells/metal_grains": (6, CELLS),
    "cells/monuseg_he": (5, NUCLEI),
    "cells/sartorius_phase": (11, CELLS),
    "cells/usiigaci_phase": (8, CELLS),
    "cells/yeast_traps": (3, CELLS),
    "cornea_alizarine_2d": (1.5, WALLS),
    "gala_fibsem": (2, WALLS),
    "gonuclear_3d": (3.5, NUCLEI),
    "isbi2012": (5, WALLS),
    "plantseg_ovule_3d": (1.5, WALLS),
    "cells_more/axons_tem": (0.4, CELLS),
    "cells_more/bacteria_fluo": (2.5, CELLS),
    "cells_more/blood_giemsa": (2.5, CELLS),
    "cells_more/c2c12_phase": (0.5, CELLS),
    "cells_more/cellpose_more": (5, CELLS),
    "cells_more/cervical_isbi": (3.5, CELLS),
    "cells_more/cfos_nuclei": (2, NUCLEI),
    "cells_more/coelho_nuclei": (5, NUCLEI),
    "cells_more/consep_he": (5, NUCLEI),
    "cells_more/cornea_transmitted": (3, CELLS),
    "cells_more/deepliif_ihc": (3.5, NUCLEI),
    "cells_more/epithelia_junctions": (2, CELLS),
    "cells_more/hpa_cells": (5, CELLS),
    "cells_more/mef_actin": (5, CELLS),
    "cells_more/monuseg_train_he": (3.5, NUCLEI),
    "cells_more/neurons_brightfield": (1.5, CELLS),
    "cells_more/omnipose_bacteria": (3, CELLS),
    "cells_more/ovule_cells": (3, CELLS),
    "cells_more/ovule_nuclei": (1.5, NUCLEI),
    "cells_more/pebbles": (3, CELLS),
    "cells_more/polyp_dapi": (5, NUCLEI),
    "cells_more/sorghum_seeds": (1.5, CELLS),
    "cells_more/sparse_fluo_cells": (1.5, CELLS),
    "cells_more/spheroidite_sem": (2, CELLS),
    "cells_more/superalloy_sem": (2, CELLS),
    "cells_more/tcells_membrane": (5, CELLS),
    "cells_more/yeast_eyepiece": (2, CELLS),
    "cells_more/yeast_mating": (2, CELLS),
}
# Never drawn, so that the constants after the network can be chosen on kinds that it has not seen.
HELD_OUT = (
    "cell_painting",
    "cellsam_samples",
    "embryo_ecadherin",
    "sediment_grains",
    "tnbc_he",
    "yeast_phase",
)
WALL_REACH = {"cells/metal_grains": 5, "cornea_alizarine_2d": 2, "gala_fibsem": 3, "isbi2012": 5}
Z_STEP = {"cells/embryo_nuclei_3d": 2.18, "gala_fibsem": 1.0, "gonuclear_3d": 2.24, "plantseg_ovule_3d": 1.57}


def _slices(name: str, image: np.ndarray, labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if name == "isbi2012":
        yield from zip(image[:12], labels[:12], strict=True)
        return
    image = ndi.zoom(image, (Z_STEP[name], 1, 1), order=1)
    labels = ndi.zoom(labels, (Z_STEP[name], 1, 1), order=0)
    for axis in range(3):
        for index in range(2, image.shape[axis], 5):
            if labels.take(index, axis).any():
                yield image.take(index, axis), labels.take(index, axis)


def _pairs(data: Path, name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for number, path in enumerate(sorted((data / name).glob("image_*"))):
        if number % 6 == 3:  # held out, as are slices 12 to 14 of ISBI
            continue
        image = iio.imread(path)
        labels = iio.imread(next(path.parent.glob(path.stem.replace("image", "labels") + ".*")))
        if labels.ndim == 3:
            yield from _slices(name, image, labels)
        else:
            yield (np.moveaxis(image, 0, -1) if len(image) == 2 else image), labels


def _nuclei_of(stain: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The bright part of each cell, in a channel that shows only nuclei."""
    stain = cv2.GaussianBlur(stain.astype(np.float32), (0, 0), 1.5)
    stain -= np.median(stain[cells == 0])
    peak = ndi.maximum(stain, cells, np.arange(cells.max() + 1))
    return np.where(ndi.binary_fill_holes(stain > 0.45 * peak[cells]), cells, 0)


def read(data: Path, name: str) -> list[Example]:
    examples = []
    for image, drawn in _pairs(data, name):
        labels = np.unique(np.append(0, drawn), return_inverse=True)[1][1:].reshape(drawn.shape)
        labels = grown(labels, WALL_REACH[name]) if name in WALL_REACH else without_thin_gaps(labels)
        if name == "cornea_alizarine_2d":
            labels[labels == 0] = -1
        if name == "cells_more/bacteria_fluo":  # some number their background
            labels[labels == np.bincount(labels.ravel()).argmax()] = 0
        if name == "plantseg_ovule_3d":
            image = 255 - image  # the target "walls" means dark ones
        examples.append(example(image, labels, SETS[name][1]))
        examples[-1].section = name in Z_STEP or name == "cells_more/ovule_nuclei"
        if name == "cells/dsb2018_more" and np.median(image) > 200 and np.mean(labels > 0) < 0.05:
            examples[-1].targets = (1,)  # a smear, whose cells show around the labelled nuclei
            examples += [examples[-1]] * 12
        if name == "cells/deepcell_phase_nuclei":
            examples += [examples[-1]] * 5 + [example(image, _nuclei_of(image[..., 1], labels), (1,))]
    return examples
