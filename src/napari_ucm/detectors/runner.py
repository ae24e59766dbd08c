"""Running a shipped ONNX network: its session and its threads."""

import os
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ..core.arrays import Array
from ..core.progress import checkpoint
from ..core.threads import thread_count

_loading = threading.Lock()


def run(model: Path, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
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
