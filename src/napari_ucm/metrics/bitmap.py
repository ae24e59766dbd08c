"""Boundary maps at one bit a pixel, so that thinning and matching take 64 pixels at a time."""

import math

import numpy as np

from ..core.arrays import MOST_PIXELS, Array, volume_spacing
from ..core.jit import inlined, kernel

ONE = np.uint64(1)


class Grid:
    """Where pixels lie among the bits, with a margin that keeps every neighbour in range.

    `offsets` leads to each pixel within the tolerance, nearest first. `run_starts` and `run_masks`
    cover the same pixels as stretches of a row.
    """

    def __init__(self, shape: tuple[int, ...], spacing: tuple[float, ...], tolerance: float) -> None:
        if not 0 <= tolerance <= 0.25:
            raise ValueError(f"The tolerance is a share of the diagonal, from 0 to 0.25, not {tolerance}.")
        self.shape = shape
        flat_first = np.argsort(np.array((1,) * (3 - len(shape)) + shape) > 1, kind="stable")
        self._sides = sides = np.array((1,) * (3 - len(shape)) + shape)[flat_first]
        sizes = volume_spacing(spacing)[flat_first]
        self.radius = tolerance * math.hypot(*(sides * sizes)[sides > 1])  # in the finest pixel size
        reach = np.minimum(self.radius // sizes, sides - 1).astype(int)
        self._margins = (reach[0], reach[1] + 2)
        self.row_words = int(sides[2] + reach[2]) // 64 + 1
        self._padded = (sides[0] + 2 * reach[0], sides[1] + 2 * self._margins[1], self.row_words)
        if 64 * math.prod(self._padded) > MOST_PIXELS:
            raise ValueError(f"Shape {shape} is too large for the boundary measure; score a crop of it.")

        steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
        distances = np.square(steps * sizes).sum(axis=1)
        near = distances <= self.radius**2
        offsets = steps[near] @ (64 * self.row_words * self._padded[1], 64 * self.row_words, 1)
        self.offsets = offsets[np.argsort(distances[near], kind="stable")]
        runs = [
            (stretch[start], min(64, len(stretch) - start))
            for stretch in np.split(offsets, np.flatnonzero(np.diff(offsets) != 1) + 1)
            for start in range(0, len(stretch), 64)
        ]
        runs.sort(key=lambda run: abs(run[0] + run[1] // 2))
        self.run_starts = np.array([start for start, _ in runs], np.int64)
        self.run_masks = np.array([(1 << length) - 1 for _, length in runs], np.uint64)

    def _bytes(self, bits: Array) -> Array:
        (planes, rows), (depth, height, width) = self._margins, self._sides
        padded = bits.reshape(self._padded).view(np.uint8)
        return padded[planes : planes + depth, rows : rows + height, : -(-width // 8)]

    def pack(self, mask: Array) -> Array:
        bits = np.zeros(math.prod(self._padded), np.uint64)
        self._bytes(bits)[...] = np.packbits(mask.reshape(self._sides), axis=-1, bitorder="little")
        return bits

    def unpack(self, bits: Array) -> Array:
        mask = np.unpackbits(self._bytes(bits), axis=-1, count=self._sides[2], bitorder="little")
        return mask.view(bool).reshape(self.shape)

    def thinned(self, mask: Array) -> Array:
        """Packed, and in 2D thinned to convergence as by `skimage.morphology.thin`."""
        bits = self.pack(mask)
        if self._sides[0] == 1:
            _thin(bits, self.row_words)
        return bits


@kernel
def count_bits(bits: Array) -> int:
    count = 0
    for word in bits:
        while word:  # the compiler knows this loop as one instruction
            count, word = count + 1, word & (word - ONE)
    return count


@inlined
def window(bits: Array, position: int) -> np.uint64:
    """The 64 bits from this position on."""
    word, shift = np.uint64(position >> 6), np.uint64(position & 63)
    return bits[word] >> shift | bits[word + ONE] << ONE << (np.uint64(63) - shift)


@inlined
def flip(bits: Array, position: int) -> None:
    bits[np.uint64(position >> 6)] ^= ONE << np.uint64(position & 63)


@inlined
def _two_or_more(a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64) -> np.uint64:
    return a & b | c & d | (a | b) & (c | d)


@inlined
def _removable(bits: Array, at: int, right: int, down: int) -> np.uint64:
    """Guo and Hall's (1989) first sub-iteration. Their second is the same, turned half round."""
    e, w, n, s = (
        window(bits, at + right),
        window(bits, at - right),
        window(bits, at - down),
        window(bits, at + down),
    )
    ne, nw = window(bits, at - down + right), window(bits, at - down - right)
    se, sw = window(bits, at + down + right), window(bits, at + down - right)
    arms = ~e & (ne | n), ~n & (nw | w), ~w & (sw | s), ~s & (se | e)
    one_arm = (arms[0] | arms[1] | arms[2] | arms[3]) & ~_two_or_more(*arms)
    no_end = _two_or_more(e | ne, n | nw, w | sw, s | se) & _two_or_more(ne | n, nw | w, sw | s, se | e)
    enclosed = (e | ne) & (n | nw) & (w | sw) & (s | se) & (ne | n) & (nw | w) & (sw | s) & (se | e)
    return one_arm & no_end & ~enclosed & ~((ne | n | ~se) & e)


@kernel
def _thin(bits: Array, row_words: int) -> None:
    """Only words near a recent change are looked at again."""
    words: Array = np.flatnonzero(bits)
    removed, changed_at = np.empty(len(words), np.uint64), np.zeros(len(bits), np.int32)
    turn, sweep, last_change = 1, 0, 0
    while sweep < last_change + 2:
        sweep += 1
        for index, word in enumerate(words):
            removed[index] = 0
            if changed_at[word] >= sweep - 2:
                removed[index] = bits[word] & _removable(bits, 64 * word, turn, 64 * row_words * turn)
        for index, word in enumerate(words):
            if removed[index]:
                bits[word] ^= removed[index]
                last_change = sweep
                for row in (word - row_words, word, word + row_words):
                    changed_at[row - 1] = changed_at[row] = changed_at[row + 1] = sweep
        turn = -turn
