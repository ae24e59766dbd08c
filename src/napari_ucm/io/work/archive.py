"""The arrays of a `.ucm` file, trees among them: `.npy` members of a zip, with no pickle."""

import io
import math
import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np

from ...core.arrays import Array, as_spacing, frozen
from ...core.files import PathLike
from ...core.runs import NO_RUNS, Runs
from ...core.threads import parallel_map
from ...hierarchy.graph import BASIN, BOUNDARY, RegionGraph
from ...hierarchy.leaves import Leaves, sizes_under
from ...hierarchy.merging.dendrogram import Dendrogram
from ...hierarchy.tree import Tree
from ..read.checked import explained

LARGE = 1 << 20  # bytes; zip's own compression takes five times as long as Zstandard


def write_arrays(archive: ZipFile, arrays: Mapping[str, Array | None]) -> None:
    given = {name: array for name, array in arrays.items() if array is not None}
    # Floats hardly shrink, and would take most of the time.
    large = [name for name, array in given.items() if array.nbytes > LARGE and array.dtype.kind != "f"]
    for name, packed in zip(large, parallel_map(lambda name: _packed(given[name]), large), strict=True):
        archive.writestr(f"{name}.npy.zst", packed, ZIP_STORED)
    for name, array in given.items():
        if name not in large:
            archive.compression = ZIP_STORED if array.dtype.kind == "f" else ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def _packed(array: Array) -> Any:
    from imagecodecs import zstd_encode

    np.save(buffer := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
    return zstd_encode(buffer.getvalue(), level=1)


def holds(archive: ZipFile, name: str) -> bool:
    return f"{name}.npy" in archive.NameToInfo or f"{name}.npy.zst" in archive.NameToInfo


def read_array(archive: ZipFile, name: str, dtype: Any = None) -> Array:
    if f"{name}.npy.zst" in archive.NameToInfo:
        from imagecodecs import zstd_decode

        content = bytes(zstd_decode(archive.read(f"{name}.npy.zst")))
    else:
        content = archive.read(f"{name}.npy")
    array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if dtype is not None:
        array = np.ascontiguousarray(array.astype(dtype, casting="equiv", copy=False))
    return frozen(array)


def read_arrays(archive: ZipFile, wanted: Mapping[str, Any]) -> list[Array]:
    """By name and dtype, on all cores."""
    return parallel_map(lambda one: read_array(archive, *one), list(wanted.items()))


def read_optional(archive: ZipFile, name: str, dtype: Any = None) -> Array | None:
    return read_array(archive, name, dtype) if holds(archive, name) else None


def runs_array(runs: Runs) -> Array | None:
    return None if runs.empty else np.stack(runs)


def read_runs(archive: ZipFile, name: str, pixels: int, least: int = 1, overlapping: bool = False) -> Runs:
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


def reading_work(path: Path) -> AbstractContextManager[None]:
    """Whatever a damaged file makes go wrong becomes one message."""
    kinds = BadZipFile, zlib.error, EOFError, LookupError, TypeError, AttributeError, OverflowError
    return explained(f"{path} is not a .ucm file, or is damaged or cut short:", RuntimeError, *kinds)


def write_tree(archive: ZipFile, index: int, tree: Tree, path: PathLike) -> dict[str, Any]:
    """Returns what `work.json` says of it."""
    arrays = {
        "leaves": tree.leaves if tree.finest.in_memory else None,
        "merges": tree.dendrogram.boundaries,
        "heights": tree.heights,
        "relief": tree.relief,
        "features": tree.features,
        "ids": tree.ids,
        "nuclei": runs_array(tree.nuclei),
    }
    for table, records in (("basins", tree.graph.basins), ("boundaries", tree.graph.boundaries)):
        arrays |= {f"{table}/{column}": records[column] for column in records.dtype.names or ()}
    write_arrays(archive, {f"{index}/{name}": array for name, array in arrays.items()})
    return {
        "merge": tree.merge,
        "suggested": tree.suggested,
        "spacing": tree.spacing,
        "scale": tree.graph.scale,
        "store": None if tree.finest.in_memory else tree.store.reference(path),
    }


def read_tree(archive: ZipFile, index: int, details: Any, shape: tuple[int, ...], path: Path) -> Tree:
    with reading_work(path):
        reference = details["store"]
        reference = None if reference is None else {key: str(reference[key]) for key in ("path", "identity")}
    store = None
    if reference is not None:
        from ...blockwise.store import LeafStore

        store = LeafStore.from_reference(reference, path)
    with reading_work(path):
        check(0 < details["scale"] < np.inf and not np.isnan(details["suggested"]), "levels")
        graph = _read_graph(archive, index, float(details["scale"]))
        finest = store or _read_leaves(archive, index, graph)
        check(len(shape) in (2, 3) and finest.shape == shape, "shapes")
        merges, heights = read_arrays(archive, {f"{index}/merges": np.int64, f"{index}/heights": np.float64})
        check(merges.ndim == 1 and merges.shape == heights.shape, "merges")
        check((merges >= 0).all() and (np.diff(heights) >= 0).all(), "merges")
        if (features := read_optional(archive, f"{index}/features", np.float32)) is not None:
            check(features.ndim == len(shape) + 1 and features.size and np.isfinite(features), "features")
        if (ids := read_optional(archive, f"{index}/ids")) is not None:
            check_table(ids, graph.n_leaves)
        dendrogram, spacing = Dendrogram.from_order(graph, merges, heights), details["spacing"]
        stated = float(details["suggested"]), str(details["merge"]), as_spacing(spacing, len(shape))
        nuclei = read_runs(archive, f"{index}/nuclei", math.prod(shape))
        return Tree(finest, graph, dendrogram, *stated, features, ids, nuclei)


def check_table(table: Array, n_leaves: int) -> None:
    check(table.shape == (n_leaves + 1,) and table.dtype.kind in "iu" and table.dtype.isnative, "labels")
    check(table >= 0, "labels")


def _read_leaves(archive: ZipFile, index: int, graph: RegionGraph) -> Leaves:
    leaves = read_array(archive, f"{index}/leaves", np.int32)
    relief = read_optional(archive, f"{index}/relief", np.float32)
    check(leaves.min() >= 0 and leaves.max() == graph.n_leaves, "leaves")
    finest = Leaves(leaves, relief)
    sizes = sizes_under(finest, Runs(*np.array([[0], [leaves.size], [1]])), graph.n_leaves + 1)
    check(np.array_equal(sizes[1:], graph.basins["size"][1:]), "leaf sizes")
    check(relief is None or relief.shape == leaves.shape, "shapes")
    return finest


def _read_graph(archive: ZipFile, index: int, scale: float) -> RegionGraph:
    basins = _read_records(archive, f"{index}/basins", BASIN)
    boundaries = _read_records(archive, f"{index}/boundaries", BOUNDARY)
    low, high = boundaries["low"], boundaries["high"]
    check(len(basins) and (low > 0) & (low < high) & (high < len(basins)), "boundaries")
    check(boundaries["area"] > 0, "boundaries")
    return RegionGraph(basins, boundaries, scale)


def _read_records(archive: ZipFile, name: str, dtype: np.dtype[Any]) -> Array:
    names = dtype.names or ()
    columns = read_arrays(archive, {f"{name}/{column}": dtype[column] for column in names})
    records = np.zeros(min(map(len, columns)), dtype)
    for column, values in zip(names, columns, strict=True):
        records[column] = values
    return records
