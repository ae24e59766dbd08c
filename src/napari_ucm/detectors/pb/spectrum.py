"""sPb: intervening-contour affinities W, the smallest solutions of (D − W) v = λ D v, and their contours.

The problem is solved exactly among the functions that are constant on small cells, which follow the
contours. A few steps of the random walk on the whole pixel graph then take the steps between cells out.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.arrays import Array, frozen, stable_order
from ...core.jit import kernel
from ...core.threads import map_spans, parallel_map
from ...hierarchy.watershed import watershed
from ...image.filters import correlate, gaussian_weights
from .taps import ANGLES

RADIUS = 5
FALLOFF = 0.1  # a contour this strong divides the affinity across it by e
CELL = 5  # pixels along a cell's side, where no contour cuts it
FAINT = 0.05  # weaker contours do not cut a cell
WALK_STEPS = 3
# Half of the neighbours; the others are their mirror images.
OFFSETS = frozen(
    np.array(
        [
            (y, x)
            for y in range(RADIUS + 1)
            for x in range(-RADIUS, RADIUS + 1)
            if (y, x) > (0, 0) and y * y + x * x <= RADIUS**2
        ]
    )
)


def line_pixels(y: int, x: int) -> Iterator[tuple[int, int]]:
    """Every pixel that the line from (0, 0) to (y, x) touches, so that it cannot slip through a diagonal."""
    for row in range(y + 1):
        for column in range(min(x, 0), max(x, 0) + 1):
            if 2 * abs(row * x - column * y) <= y + abs(x):
                yield row, column


class PixelGraph:
    """The affinities of a map of thin contours from 0 to 1.

    Pixels are numbered along rows of `stride`, with a margin that has no affinity to anything.
    `affinities[k, p]` joins pixel p to the one at `OFFSETS[k]` from it.
    """

    def __init__(self, thin: Array) -> None:
        self.shape, self.stride = thin.shape, thin.shape[1] + RADIUS
        self.blank = not thin.any()
        self._steps = OFFSETS @ (self.stride, 1)
        passes = self._flat(np.exp(thin / np.float32(-FALLOFF)))
        self._first, self._last = (RADIUS + 1) * self.stride, len(passes) - (RADIUS + 1) * self.stride
        self.affinities = np.zeros((len(OFFSETS), len(passes)), np.float32)

        def weakest_pass(index: int) -> None:
            out = self.affinities[index, self._first : self._last]
            out[:] = 1
            for y, x in line_pixels(*OFFSETS[index]):
                np.minimum(out, passes[self._first + y * self.stride + x :][: len(out)], out=out)

        parallel_map(weakest_pass, range(len(OFFSETS)))
        self._degrees = self._spread(np.ones((1, len(passes)), np.float32))[0]
        self.cells, self.n_cells = _cells(thin)  # numbered from 0
        self._between = self._cell_affinities()

    def _flat(self, planes: Array) -> Array:
        margins = [(0, 0)] * (planes.ndim - 2) + [(RADIUS + 1, RADIUS + 1), (0, RADIUS)]
        return np.pad(planes, margins).reshape(*planes.shape[:-2], -1)

    def _spread(self, vectors: Array) -> Array:
        """W v for each row."""
        out, first = np.zeros_like(vectors), self._first
        map_spans(
            lambda a, b: _spread(self.affinities, self._steps, vectors, first + a, first + b, out),
            self._last - first,
        )
        return out

    def _cell_affinities(self) -> Any:
        from scipy import sparse

        rows, columns = np.divmod(stable_order(self.cells.reshape(-1)), self.shape[1])
        pixels = self._first + rows * self.stride + columns
        *ends, sums = _sum_by_cell(self.affinities, self._steps, self._flat(self.cells), pixels, self.n_cells)
        half = sparse.csc_array((sums, tuple(ends)), shape=(self.n_cells, self.n_cells))
        return half + half.T

    def cell_eigenvectors(self, count: int) -> tuple[Array, Array]:
        """Up to `count` of the smallest λ, from the trivial 0 on, and their (count, cells) vectors."""
        from scipy import linalg, sparse
        from scipy.sparse.linalg import LinearOperator, eigsh, splu

        degrees = np.maximum(self._between.sum(axis=0), 1e-30)
        scaling = sparse.diags_array(degrees**-0.5)
        laplacian = (sparse.eye_array(self.n_cells) - scaling @ self._between @ scaling).tocsc()
        if self.n_cells <= 8 * count:
            values, vectors = linalg.eigh(laplacian.toarray())
        else:
            shift = 1e-4
            factors = splu(
                (laplacian + shift * sparse.eye_array(self.n_cells)).tocsc(),
                permc_spec="MMD_AT_PLUS_A",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            )
            inverse = LinearOperator(laplacian.shape, factors.solve, dtype=np.float64)
            start = np.random.default_rng(0).standard_normal(self.n_cells)
            values, vectors = eigsh(laplacian, count, sigma=-shift, OPinv=inverse, v0=start, tol=1e-4)
        order = np.argsort(values)[:count]
        return values[order], (scaling @ vectors[:, order]).T

    def at_pixels(self, cell_vectors: Array) -> Array:
        """(count, H, W): vectors over the cells, carried to the pixels."""
        vectors = self._flat(cell_vectors.astype(np.float32).take(self.cells, axis=1))
        inverse = 1 / np.maximum(self._degrees, np.float32(1e-30))
        for _ in range(WALK_STEPS):
            vectors = self._spread(vectors)
            vectors *= inverse
        planes = vectors[:, self._first : self._last].reshape(len(vectors), self.shape[0], self.stride)
        return planes[..., : self.shape[1]]


def _cells(thin: Array) -> tuple[Array, int]:
    """The basins of the contours, laid over a shallow egg crate."""
    y, x = ((np.arange(side) % CELL / CELL - 0.45).astype(np.float32) ** 2 for side in thin.shape)
    relief = np.where(thin > FAINT, thin, np.float32(0)) + np.float32(FAINT) * (y[:, None] + x)
    cells, count = watershed(frozen(relief))
    return cells - 1, count


@kernel
def _spread(affinities: Array, steps: Array, vectors: Array, first: int, last: int, out: Array) -> None:
    for start in range(first, last, 512):
        count = np.uint64(min(512, last - start))
        for row in range(len(vectors)):
            vector, target = vectors[row], out[row, start:]
            for index in range(len(steps)):
                weights, here = affinities[index], np.uint64(start)
                ahead, behind = np.uint64(start + steps[index]), np.uint64(start - steps[index])
                for i in range(count):
                    target[i] += (
                        weights[here + i] * vector[ahead + i] + weights[behind + i] * vector[behind + i]
                    )


@kernel
def _sum_by_cell(
    affinities: Array, steps: Array, cells: Array, pixels: Array, n_cells: int
) -> tuple[Array, Array, Array]:
    """Sum the affinities that lead from each cell to each other one. `pixels` is ordered by cell."""
    room = min(len(pixels) * len(steps), n_cells * n_cells) + 1  # pages that stay unused cost nothing
    ones, others, sums = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    entry, count, first, current = np.full(n_cells, -1), 0, 0, -1
    for pixel in pixels:
        if cells[pixel] != current:
            current, first = cells[pixel], count
        for index in range(len(steps)):
            affinity = affinities[index, np.uint64(pixel)]
            other = np.uint32(cells[np.uint64(pixel + steps[index])])
            if affinity > 0:
                if entry[other] < first:
                    entry[other], ones[count], others[count], sums[count] = count, current, other, 0
                    count += 1
                sums[np.uint64(entry[other])] += affinity
    return ones[:count], others[:count], sums[:count]


VECTORS = 16
LEAST_EIGENVALUE = 1e-5  # a closed, sharp outline has λ near 0, and would drown everything else


def spectral_signal(values: Array, vectors: Array) -> Array:
    """(H, W, 8): the sum of each vector's absolute slope across each angle, scaled to 0..1 and by 1/√λ."""
    smooth = gaussian_weights(1.0)
    slope = smooth * np.linspace(-(len(smooth) // 2), len(smooth) // 2, len(smooth), dtype=np.float32)
    down, right = (
        correlate(correlate(vectors, along_y, 1), along_x, 2).reshape(len(vectors), -1)
        for along_y, along_x in ((slope, smooth), (smooth, slope))
    )
    spans = np.maximum(np.ptp(vectors, axis=(1, 2)), 1e-30)
    gains = (1 / (spans * np.sqrt(np.maximum(values, LEAST_EIGENVALUE)))).astype(np.float32)
    normals = np.stack([np.cos(ANGLES), -np.sin(ANGLES)], axis=1).astype(np.float32)
    out = np.zeros((len(ANGLES), down.shape[1]), np.float32)
    map_spans(lambda a, b: _add_slopes(down, right, gains, normals, a, b, out), down.shape[1], span=1 << 13)
    return out.T.reshape(*vectors.shape[1:], len(ANGLES))


@kernel
def _add_slopes(
    down: Array, right: Array, gains: Array, normals: Array, start: int, stop: int, out: Array
) -> None:
    for vector in range(len(gains)):
        for angle in range(len(normals)):
            y, x = normals[angle, 0] * gains[vector], normals[angle, 1] * gains[vector]
            for i in range(np.uint64(start), np.uint64(stop)):
                out[angle, i] += abs(y * down[vector, i] + x * right[vector, i])
