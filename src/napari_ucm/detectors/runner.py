"""Running a shipped ONNX network: its session, its threads, and tiles that bound its memory."""

import math
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

from ..core.arrays import Array
from ..core.grid import Box, grown
from ..core.progress import checkpoint
from ..core.threads import thread_count

_loading = threading.Lock()


class Tile(NamedTuple):
    inner: Box  # the part of the result that this tile gives
    outer: Box  # what the network sees for it


def run(model: Path, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
    """One pass, on as many threads as the caller may use. A cancelled job stops before it."""
    checkpoint()
    with _loading:  # or each thread's first pass would load a session of its own
        session = _session(model, thread_count(), os.getpid())
    results: list[Array] = session.run(list(outputs), dict(inputs))
    return results


def tiles(shape: Sequence[int], longest: int, halo: int, stride: int) -> list[Tile]:
    """Tiles of about equal size, no side of which is over `longest` with its halos.

    `longest` and `halo` are multiples of the network's `stride`. So is every tile's corner, and the
    network then treats a pixel alike whichever tile holds it.
    """
    sides = []
    for length in shape:
        count = 1
        while (cuts := _cuts(length, count, stride)) and any(
            min(stop + halo, length) - max(start - halo, 0) > longest for start, stop in cuts
        ):
            count += 1
        sides.append([slice(*cut) for cut in cuts])
    return [Tile(inner, grown(inner, halo, shape)) for inner in product(*sides)]


def _cuts(length: int, count: int, stride: int) -> list[tuple[int, int]]:
    strides = math.ceil(length / stride)
    return list(pairwise(min(strides * index // count * stride, length) for index in range(count + 1)))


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
