"""Running the shipped network. docs/photo-model.md describes it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image as Pillow

from ...core.arrays import Array
from ...core.threads import parallel_map
from ..runner import run

MODEL = Path(__file__).with_name("network.onnx")
STRIDE = 32  # the network's input sides divide by this


class Prediction(NamedTuple):
    """Each is (channels, H, W), at its own resolution, over the padded input."""

    contours: Array  # how likely a person is to draw a boundary at each pixel, and near it
    tangent: Array  # (cos 2a, sin 2a), shorter where the angle is unsure
    embedding: Array  # near for places that people would put in one region


def resized(
    planes: Array, shape: tuple[int, ...], extent: tuple[float, float] | None = None, smooth: bool = False
) -> Array:
    """Resample each plane, or its top left `extent`, with antialiasing; bicubic if `smooth`."""
    out = np.empty((len(planes), *shape), np.float32)
    method = Pillow.Resampling.BICUBIC if smooth else Pillow.Resampling.BILINEAR
    box = None if extent is None else (0, 0, extent[1], extent[0])

    def resize(index: int) -> None:
        out[index] = np.asarray(Pillow.fromarray(planes[index]).resize((shape[1], shape[0]), method, box))

    parallel_map(resize, range(len(planes)))
    return out


def predict(rgb: Array) -> Prediction:
    """For (3, H, W) from 0 to 1."""
    padding = [(0, 0), *((0, -side % STRIDE) for side in rgb.shape[1:])]
    outputs = run(MODEL, {"rgb": np.pad(rgb, padding, "symmetric")[None]}, Prediction._fields)
    return Prediction(*(output[0] for output in outputs))
