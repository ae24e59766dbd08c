"""Networks: running a shipped ONNX one, and scoring with and fitting a small fully connected one."""

import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, frozen
from ..core.jit import inlined, kernel
from ..core.progress import checkpoint
from ..core.threads import map_spans, thread_count

_loading = threading.Lock()


def run_onnx(model: Path, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
    """One pass, on as many threads as the caller may use. A cancelled job stops before it."""
    checkpoint()
    with _loading:  # or each thread's first pass would load a session of its own
        session = _session(model, thread_count(), os.getpid())
    results: list[Array] = session.run(list(outputs), dict(inputs))
    return results


@cache
def _session(model: Path, threads: int, process: int) -> Any:
    """Keyed by process, because a forked child inherits a session but not its threads."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.enable_mem_pattern = False  # it would keep a block of memory for each shape of input
    options.add_session_config_entry("session.force_spinning_stop", "1")  # our own threads run next
    return onnxruntime.InferenceSession(model.read_bytes(), options, providers=["CPUExecutionProvider"])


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
    def from_arrays(cls, arrays: Mapping[str, Array], name: str) -> Network:
        depth = sum(key.startswith(f"{name}.") for key in arrays)
        layers = tuple(arrays[f"{name}.{index}"].astype(np.float32) for index in range(max(depth, 1)))
        are_matrices = all(layer.ndim == 2 and np.isfinite(layer).all() for layer in layers)
        if not are_matrices or any(len(one) + 1 != other.shape[1] for one, other in pairwise(layers)):
            raise ValueError(f"the layers of {name} do not fit together")
        return cls(layers)


def _padded(layer: Array) -> Array:
    """With zeros, up to multiples of 4 outputs and inputs. The bias stays last."""
    weights = np.pad(layer[:, :-1], [(0, -len(layer) % 4), (0, -(layer.shape[1] - 1) % 4)])
    biases = np.pad(layer[:, -1], (0, -len(layer) % 4))
    return np.column_stack([weights, biases]).astype(np.float32, order="C")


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


MINIBATCH = 256
RATE, DECAY = 5e-3, 0.1

# From the network's answers for some rows, and those rows, to the slope of the loss at each answer.
Error = Callable[[Array, Array], Array]


def fit_network(
    features: Array, rows: Array, widths: Sequence[int], error: Error, steps: int, dropout: float = 0
) -> Network:
    """By AdamW on these rows, from a network that answers 0. The last of `widths` counts the outputs."""
    random, sample = np.random.default_rng(0), features[rows[:: 1 + len(rows) // 4000]]
    centre, spread = sample.mean(axis=0), sample.std(axis=0)
    gain = 1 / (spread + 0.3 * np.median(spread) + np.float32(1e-3))  # a rare feature is not blown up
    shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise((len(centre), *widths))]
    values, slopes, mean, power = np.zeros((4, sum(map(math.prod, shapes))), np.float32)
    layers, layer_slopes = _matrices(values, shapes), _matrices(slopes, shapes)
    for layer in layers[:-1]:
        layer[:, :-1] = random.normal(0, layer.shape[1] ** -0.5, layer[:, :-1].shape)
    kept = (random.random((4 * MINIBATCH, len(centre))) > dropout) * gain / np.float32(1 - dropout)

    for step in range(steps):
        batch = rows[random.integers(len(rows), size=MINIBATCH)]
        inputs = (features.take(batch, 0) - centre) * kept[random.integers(3 * MINIBATCH) :][:MINIBATCH]
        _backpropagate(layers, inputs, batch, error, layer_slopes)
        mean += 0.1 * (slopes - mean)
        power += max(0.01, 1 / (step + 1)) * (slopes * slopes - power)
        rate = RATE * min((step + 1) / 30, 1 - step / steps)  # it warms up, and then falls to 0
        values -= rate * (mean / (np.sqrt(power) + 1e-3) + DECAY * values)
        if step % 100 == 0:
            checkpoint()
            for state in (values, mean, power):  # arithmetic on subnormal numbers is very slow
                state[np.abs(state) < 1e-15] = 0

    layers[0][:, :-1] *= gain
    layers[0][:, -1] -= layers[0][:, :-1] @ centre
    return Network(tuple(layer.copy() for layer in layers))


def _matrices(flat: Array, shapes: list[tuple[int, int]]) -> list[Array]:
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _backpropagate(
    layers: list[Array], features: Array, rows: Array, error: Error, slopes: list[Array]
) -> None:
    inputs = [features]
    for layer in layers[:-1]:
        inputs.append(np.maximum(inputs[-1] @ layer[:, :-1].T + layer[:, -1], 0))
    blame = error(inputs[-1] @ layers[-1][:, :-1].T + layers[-1][:, -1], rows)
    for layer, slope in zip(layers[::-1], slopes[::-1], strict=True):
        values = inputs.pop()
        slope[:, :-1], slope[:, -1] = blame.T @ values, blame.sum(axis=0)
        if inputs:
            blame = (blame @ layer[:, :-1]) * (values > 0)
