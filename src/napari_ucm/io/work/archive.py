"""Arrays in a zip, as `.npy` members with no pickle. Large ones are compressed with Zstandard."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, frozen
from ...core.runs import NO_RUNS, Runs
from ...core.threads import parallel_map

LARGE = 1 << 20  # bytes; zip's own compression takes five times as long as Zstandard


def write_arrays(archive: zipfile.ZipFile, arrays: Mapping[str, Array | None]) -> None:
    given = {name: array for name, array in arrays.items() if array is not None}
    # Floats hardly shrink, and would take most of the time.
    large = [name for name, array in given.items() if array.nbytes > LARGE and array.dtype.kind != "f"]
    for name, packed in zip(large, parallel_map(lambda name: _packed(given[name]), large), strict=True):
        archive.writestr(f"{name}.npy.zst", packed, zipfile.ZIP_STORED)
    for name, array in given.items():
        if name not in large:
            archive.compression = zipfile.ZIP_STORED if array.dtype.kind == "f" else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def _packed(array: Array) -> Any:
    from imagecodecs import zstd_encode

    np.save(buffer := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    return zstd_encode(buffer.getvalue(), level=1)


def holds(archive: zipfile.ZipFile, name: str) -> bool:
    return f"{name}.npy" in archive.NameToInfo or f"{name}.npy.zst" in archive.NameToInfo


def read_array(archive: zipfile.ZipFile, name: str, dtype: Any = None) -> Array:
    if f"{name}.npy.zst" in archive.NameToInfo:
        from imagecodecs import zstd_decode

        member: Any = io.BytesIO(zstd_decode(archive.read(f"{name}.npy.zst")))
    else:
        member = archive.open(f"{name}.npy")
    with member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    if dtype is not None:
        array = np.ascontiguousarray(array.astype(dtype, casting="equiv", copy=False))
    return frozen(array)


def read_arrays(archive: zipfile.ZipFile, wanted: Sequence[tuple[str, Any]]) -> list[Array]:
    """By name and dtype, on all cores."""
    return parallel_map(lambda one: read_array(archive, *one), wanted)


def read_optional(archive: zipfile.ZipFile, name: str, dtype: Any = None) -> Array | None:
    return read_array(archive, name, dtype) if holds(archive, name) else None


def as_array(runs: Runs) -> Array | None:
    return None if runs.empty else np.stack(runs)


def read_runs(
    archive: zipfile.ZipFile, name: str, pixels: int, least: int = 1, overlapping: bool = False
) -> Runs:
    """If `overlapping`, only the runs of each value are sorted and disjoint."""
    if not holds(archive, name):
        return NO_RUNS
    runs = Runs(*read_array(archive, name, np.int64))
    if overlapping:
        runs = runs.select(np.argsort(runs.values, kind="stable"))
    is_next = (runs.starts[1:] >= runs.stops[:-1]) | (overlapping & (runs.values[1:] != runs.values[:-1]))
    is_inside = (runs.starts >= 0) & (runs.starts <= runs.stops) & (runs.stops <= pixels)
    check(is_next.all() and is_inside.all() and (runs.values >= least).all(), f"runs {name}")
    return runs.select(runs.lengths > 0)


def check(condition: Any, what: str) -> None:
    """Kernels do not check their indices, so all that a file says is checked."""
    if not np.all(condition):
        raise ValueError(f"its {what} make no sense")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever a damaged file makes go wrong becomes one message."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        RuntimeError,
    ) as error:
        raise ValueError(f"{path} is not a .ucm file, or is damaged or cut short: {error}") from error
