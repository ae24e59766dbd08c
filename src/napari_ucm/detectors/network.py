"""A small fully connected network in numpy, which scores pixels or boundaries from their features."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, frozen
from ..core.jit import inlined, kernel
from ..core.threads import map_spans

BATCH = 256


class Network(NamedTuple):
    """Each layer is a float32 (outputs, inputs + 1) matrix whose last column is the bias; ReLU between."""

    layers: tuple[Array, ...]

    @property
    def inputs(self) -> int:
        return self.layers[0].shape[1] - 1

    def __call__(self, features: Array) -> Array:
        """From (inputs, n) features, (outputs, n) log-odds."""
        features, count = frozen(np.ascontiguousarray(features, np.float32)), features.shape[1]
        out = np.empty((len(self.layers[-1]), count), np.float32)

        layers = tuple(_padded(layer) for layer in self.layers)
        map_spans(lambda start, stop: _score(layers, features, start, stop, out), count, pixels_each=32)
        return out

    def arrays(self, name: str) -> dict[str, Array]:
        return {f"{name}.{index}": layer for index, layer in enumerate(self.layers)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], name: str) -> "Network":
        depth = sum(key.startswith(f"{name}.") for key in arrays)
        layers = tuple(arrays[f"{name}.{index}"].astype(np.float32) for index in range(max(depth, 1)))
        if not all(layer.ndim == 2 and np.isfinite(layer).all() for layer in layers) or any(
            len(one) + 1 != other.shape[1] for one, other in pairwise(layers)
        ):
            raise ValueError(f"the layers of {name} do not fit together")
        return cls(layers)


def _padded(layer: Array) -> Array:
    """With zeros, up to multiples of 4 outputs and inputs. The bias stays last."""
    weights = np.pad(layer[:, :-1], [(0, -len(layer) % 4), (0, -(layer.shape[1] - 1) % 4)])
    return np.column_stack([weights, np.pad(layer[:, -1], (0, -len(layer) % 4))]).astype(
        np.float32, order="C"
    )


@kernel
def _score(layers: tuple[Array, ...], features: Array, start: int, stop: int, out: Array) -> None:
    """Not by BLAS, whose rounding depends on where a pixel lies, and so on blocks and threads."""
    rows = layers[0].shape[1]
    for layer in layers:
        rows = max(rows, len(layer))
    values, sums = np.zeros((rows, BATCH), np.float32), np.zeros((rows, BATCH), np.float32)
    for first in range(start, stop, BATCH):
        width = min(BATCH, stop - first)
        values[len(features) : layers[0].shape[1]] = 0
        for row in range(len(features)):
            source, target = features[row, first:], values[row]
            for column in range(width):
                target[column] = source[column]
        for layer in layers:
            _multiply(layer, values, sums)
            for row in range(len(layer)):
                for column in range(BATCH):
                    values[row, column] = max(sums[row, column], np.float32(0))
        for row in range(len(out)):
            out[row, first : first + width] = sums[row, :width]


@inlined
def _multiply(layer: Array, values: Array, sums: Array) -> None:
    """Four outputs by four inputs at a time, so that the weights stay in registers."""
    for row in range(0, len(layer), 4):
        for output in range(row, row + 4):
            sums[output] = layer[output, -1]
        s0, s1, s2, s3 = sums[row], sums[row + 1], sums[row + 2], sums[row + 3]
        for at in range(0, layer.shape[1] - 1, 4):
            w0, w1 = _four(layer[row, at:]), _four(layer[row + 1, at:])
            w2, w3 = _four(layer[row + 2, at:]), _four(layer[row + 3, at:])
            v0, v1, v2, v3 = values[at], values[at + 1], values[at + 2], values[at + 3]
            for column in range(BATCH):
                inputs = v0[column], v1[column], v2[column], v3[column]
                s0[column] += _dot(w0, inputs)
                s1[column] += _dot(w1, inputs)
                s2[column] += _dot(w2, inputs)
                s3[column] += _dot(w3, inputs)


@inlined
def _four(values: Array) -> tuple[float, ...]:
    return values[0], values[1], values[2], values[3]


@inlined
def _dot(one: tuple[float, ...], other: tuple[float, ...]) -> float:
    return (one[0] * other[0] + one[1] * other[1]) + (one[2] * other[2] + one[3] * other[3])


def sigmoid(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)
