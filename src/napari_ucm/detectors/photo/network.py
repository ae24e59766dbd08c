"""Running the shipped network. docs/photo-model.md describes it."""

import os
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from PIL import Image as Pillow

from ...core.arrays import Array
from ...core.threads import parallel_map, thread_count

STRIDE = 32  # the network's input sides divide by this


class Prediction(NamedTuple):
    """Each is (channels, H, W), at its own resolution, over the padded input."""

    contours: Array  # how likely a person is to draw a boundary at each pixel, and near it
    tangent: Array  # (cos 2a, sin 2a), shorter where the angle is unsure
    embedding: Array  # near for places that people would put in one region


@cache
def _session(threads: int, process: int) -> Any:
    """Keyed by process, because a forked child inherits a session but not its threads."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # our own threads run next
    model = files(__package__).joinpath("network.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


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
    outputs = _session(thread_count(), os.getpid()).run(
        Prediction._fields, {"rgb": np.pad(rgb, padding, "symmetric")[None]}
    )
    return Prediction(*(output[0] for output in outputs))
