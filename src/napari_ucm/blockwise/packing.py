"""Compress the pieces of working arrays: labels as runs, which is twice as fast as Blosc on them."""

from typing import Any

import imagecodecs
import numpy as np

from ..core.arrays import Array, frozen
from ..core.jit import kernel

RUN = np.dtype([("label", np.int32), ("more", np.uint8)])  # 1 + `more` pixels
STRIDE = 16  # pixels that are written at once


def raw_bytes(values: Array) -> Any:
    """A contiguous array's own memory."""
    return values.reshape(-1).view(np.uint8)


def pack_values(values: Array) -> bytes:
    options: dict[str, Any] = {"level": 5, "shuffle": "shuffle", "typesize": values.itemsize, "numthreads": 1}
    return bytes(imagecodecs.blosc_encode(raw_bytes(values), compressor="lz4", **options))


def unpack_values(packed: bytes, count: int, dtype: np.dtype[Any]) -> Array:
    values = np.empty(count, dtype)
    imagecodecs.blosc_decode(packed, numthreads=1, out=raw_bytes(values))
    return values


def pack_labels(labels: Array) -> bytes:
    runs = np.empty(labels.size, RUN)
    return runs[: _find_runs(frozen(labels.reshape(-1)), runs)].view(np.uint8).tobytes()


def unpack_labels(packed: bytes, count: int, table: Array | None) -> Array:
    """`table[labels]`, if there is a table."""
    runs, labels = np.frombuffer(packed, RUN), np.empty(count + STRIDE, np.int32)
    if len(runs) + runs["more"].sum(dtype=np.int64) != count:
        raise OSError("A working file of the store is damaged. Delete its .work folder, and run again.")
    _fill_runs(runs["label"].copy() if table is None else table[runs["label"]], runs, labels)
    return labels[:count]


@kernel
def _find_runs(labels: Array, runs: Array) -> int:
    starts, count = np.empty(257, np.uint32), 0
    for first in range(0, len(labels), 256):  # so that a length fits a byte
        part, found = labels[first : first + 256], np.uint32(1)
        starts[0] = 0
        for x in range(1, len(part)):  # without a branch to mispredict
            starts[found] = x
            found = np.uint32(found + (part[np.uint32(x)] != part[np.uint32(x - 1)]))
        starts[found] = len(part)
        for i in range(found):
            run = runs[np.uint64(count + i)]
            run.label, run.more = part[starts[i]], starts[i + 1] - starts[i] - 1
        count += int(found)
    return count


@kernel
def _fill_runs(labels: Array, runs: Array, out: Array) -> None:
    """Each run spills over its end, and the next one writes over that."""
    at = 0
    for index in range(len(runs)):
        label, stop = labels[index], at + 1 + int(runs[index].more)
        while at < stop:
            for i in range(STRIDE):
                out[np.uint64(at + i)] = label
            at += STRIDE
        at = stop
