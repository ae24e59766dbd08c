"""One frame's tree in a `.ucm` file."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, as_spacing
from ...core.files import PathLike
from ...hierarchy.graph import BASIN, BOUNDARY, RegionGraph
from ...hierarchy.leaves import Leaves, MemoryLeaves
from ...hierarchy.merging.dendrogram import Dendrogram
from ...hierarchy.tree import Tree
from .archive import as_array, check, read_array, read_arrays, read_optional, read_runs, reading, write_arrays


def write_tree(archive: zipfile.ZipFile, index: int, tree: Tree, path: PathLike) -> dict[str, Any]:
    """Returns what `work.json` says of it."""
    arrays = {
        "leaves": tree.leaves if tree.finest.in_memory else None,
        "merges": tree.dendrogram.boundaries,
        "heights": tree.heights,
        "relief": tree.relief,
        "features": tree.features,
        "ids": tree.ids,
        "nuclei": as_array(tree.nuclei),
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


def read_tree(archive: zipfile.ZipFile, index: int, details: Any, shape: tuple[int, ...], path: Path) -> Tree:
    with reading(path):
        reference = details["store"]
        reference = None if reference is None else {key: str(reference[key]) for key in ("path", "identity")}
    store = None
    if reference is not None:
        from ...blockwise.store import LeafStore

        store = LeafStore.from_reference(reference, path)
    with reading(path):
        check(0 < details["scale"] < np.inf and not np.isnan(details["suggested"]), "levels")
        graph = _read_graph(archive, index, float(details["scale"]))
        finest = store or _read_leaves(archive, index, graph)
        check(len(shape) in (2, 3) and finest.shape == shape, "shapes")
        merges, heights = read_arrays(
            archive, [(f"{index}/merges", np.int64), (f"{index}/heights", np.float64)]
        )
        check(merges.ndim == 1 and merges.shape == heights.shape, "merges")
        check((merges >= 0).all() and (np.diff(heights) >= 0).all(), "merges")
        features, ids = (
            read_optional(archive, f"{index}/features", np.float32),
            read_optional(archive, f"{index}/ids"),
        )
        if features is not None:
            check(
                features.ndim == len(shape) + 1 and features.size and np.isfinite(features).all(), "features"
            )
        if ids is not None:
            check_table(ids, graph.n_leaves)
        return Tree(
            finest,
            graph,
            Dendrogram.from_order(graph, merges, heights),
            float(details["suggested"]),
            str(details["merge"]),
            as_spacing(details["spacing"], len(shape)),
            features,
            ids,
            read_runs(archive, f"{index}/nuclei", math.prod(shape)),
        )


def check_table(table: Array, n_leaves: int) -> None:
    check(table.shape == (n_leaves + 1,) and table.dtype.kind in "iu" and table.dtype.isnative, "labels")
    check(table >= 0, "labels")


def _read_leaves(archive: zipfile.ZipFile, index: int, graph: RegionGraph) -> Leaves:
    leaves, relief = (
        read_array(archive, f"{index}/leaves", np.int32),
        read_optional(archive, f"{index}/relief", np.float32),
    )
    check(leaves.min() >= 0 and leaves.max() == graph.n_leaves, "leaves")
    sizes = np.zeros(graph.n_leaves + 1, np.int64)
    np.add.at(sizes, leaves.reshape(-1), 1)  # `bincount` would first copy them as int64
    check(np.array_equal(sizes[1:], graph.basins["size"][1:]), "leaf sizes")
    check(relief is None or relief.shape == leaves.shape, "shapes")
    return MemoryLeaves(leaves, relief)


def _read_graph(archive: zipfile.ZipFile, index: int, scale: float) -> RegionGraph:
    basins = _read_records(archive, f"{index}/basins", BASIN)
    boundaries = _read_records(archive, f"{index}/boundaries", BOUNDARY)
    low, high = boundaries["low"], boundaries["high"]
    check(
        len(basins) and (low > 0) & (low < high) & (high < len(basins)) & (boundaries["area"] > 0),
        "boundaries",
    )
    return RegionGraph(basins, boundaries, scale)


def _read_records(archive: zipfile.ZipFile, name: str, dtype: np.dtype[Any]) -> Array:
    names = dtype.names or ()
    columns = read_arrays(archive, [(f"{name}/{column}", dtype[column]) for column in names])
    records = np.zeros(min(map(len, columns)), dtype)
    for column, values in zip(names, columns, strict=True):
        records[column] = values
    return records
