"""Fitting a small network by gradient descent, in numpy."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ..core.arrays import Array
from ..core.progress import checkpoint
from .network import Network

BATCH = 256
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
    kept = (random.random((4 * BATCH, len(centre))) > dropout) * gain / np.float32(1 - dropout)

    for step in range(steps):
        batch = rows[random.integers(len(rows), size=BATCH)]
        inputs = (features.take(batch, 0) - centre) * kept[random.integers(3 * BATCH) :][:BATCH]
        _backpropagate(layers, inputs, batch, error, layer_slopes)
        mean += 0.1 * (slopes - mean)
        power += max(0.01, 1 / (step + 1)) * (slopes * slopes - power)
        values -= (
            RATE * min((step + 1) / 30, 1 - step / steps) * (mean / (np.sqrt(power) + 1e-3) + DECAY * values)
        )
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
