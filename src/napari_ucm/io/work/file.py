"""The `.ucm` file: a zip of one JSON document and plain `.npy` arrays. docs/saved-work.md has the layout."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, as_spacing, frozen
from ...core.atomic import PathLike, replacing
from ...core.progress import Progress, portion, silent
from ...core.runs import Runs
from ...core.threads import parallel_map
from ...editing.annotations import KINDS, Annotations, Frame
from ...editing.series import Series
from ...editing.settings import Settings
from ...editing.source import Source
from ...hierarchy.graph import BASIN, BOUNDARY, RegionGraph
from ...hierarchy.merging.dendrogram import Dendrogram
from ...hierarchy.tree import Hierarchy

FORMAT, VERSION, DOCUMENT = "napari-ucm", 1, "work.json"
CHOICES = ("threshold", "regions", "background", "limit", "appearance")


def save(tree: Hierarchy | Series, path: PathLike, progress: Progress = silent) -> None:
    """Write a hierarchy with its annotations, building any frames that are not built yet.

    An earlier file at `path` is replaced only once the new one is whole.
    """
    series = Series.of(tree)
    annotations, source = series.annotations, series.source
    snapshot = marks, names, _ = annotations.snapshot()
    document = {
        "format": FORMAT,
        "version": VERSION,
        "shape": series.shape,
        "frame_axes": series.frame_axes,
        "name": source.name,
        "file_name": source.file_name,
        "settings": asdict(source.settings),
        "geometry": source.geometry,
        "names": {str(label): name for label, name in names.items()},
        **{choice: getattr(annotations, choice) for choice in CHOICES},
        "frames": (frames := list[dict[str, Any]]()),
    }
    with (
        replacing(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        if isinstance(source.image, np.ndarray):
            _write(archive, "image", np.asarray(source.image))
        for index, frame in enumerate(series.frames):
            progress("Saving", index / len(series))
            one = series.get(frame, portion(progress, index / len(series), (index + 1) / len(series)))
            frames.append(_write_frame(archive, index, one, path))
            for kind in KINDS:
                if (frame, kind) in marks:
                    _write(archive, f"{index}/{kind}", np.stack(marks[frame, kind]))
        archive.writestr(DOCUMENT, json.dumps(document, indent=1, default=lambda number: number.tolist()))
    annotations.saved = snapshot


def _write(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    # Floats hardly shrink, and would take most of the time.
    archive.compression = zipfile.ZIP_STORED if array.dtype.kind == "f" else zipfile.ZIP_DEFLATED
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def _write_frame(archive: zipfile.ZipFile, index: int, tree: Hierarchy, path: PathLike) -> dict[str, Any]:
    arrays = {
        "merges": tree.dendrogram.boundaries,
        "heights": tree.heights,
        "relief": tree.relief,
        "features": tree.features,
    }
    arrays["leaves"] = tree.leaves if tree.store is None else None
    for table, records in (("basins", tree.graph.basins), ("boundaries", tree.graph.boundaries)):
        arrays |= {f"{table}/{column}": records[column] for column in records.dtype.names or ()}
    for name, array in arrays.items():
        if array is not None:
            _write(archive, f"{index}/{name}", array)
    store = None if tree.store is None else tree.store.reference(path)
    return {
        "merge": tree.merge,
        "suggested": tree.suggested,
        "spacing": tree.spacing,
        "scale": tree.graph.scale,
        "store": store,
    }


def load(path: PathLike) -> Any:
    """Read a `.ucm` file: a `Hierarchy`, or a `Series` if it has frames, with its `annotations`."""
    path = Path(path)
    with _reading(path):
        archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))  # frames stay packed until they are needed
        document = json.loads(archive.read(DOCUMENT))
        if document["format"] != FORMAT:
            raise ValueError("it is another program's file")
        newer = document["version"] > VERSION
    if newer:
        raise ValueError(
            f"{path} has format version {document['version']}, from a newer napari-ucm. "
            f"This one reads up to version {VERSION}: upgrade to open it."
        )

    def read_frame(frame: Frame, _: Progress) -> Hierarchy:
        index = series.frames.index(frame)
        with _reading(path):
            details = document["frames"][index]
            reference = details["store"]
            if reference is not None:
                reference = {key: str(reference[key]) for key in ("path", "identity")}
        store = None
        if reference is not None:
            from ...blockwise.store import LeafStore

            store = LeafStore.from_reference(reference, path)
        with _reading(path):
            return _read_frame(archive, index, details, series.space_shape, store)

    with _reading(path):
        series = Series(
            tuple(map(int, document["shape"])), tuple(map(int, document["frame_axes"])), read_frame
        )
        if len(series) != len(document["frames"]):
            raise ValueError("it has the wrong number of frames")
        annotations, source = _read_annotations(archive, document, series), _read_source(archive, document)
    tree = series if series.frame_axes else series.get(())
    tree.annotations, tree.source = annotations, source
    return tree


def kinds_of_mark(path: Path) -> set[str]:
    """Those that a file holds, without reading any array."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        return {Path(name).stem for name in archive.namelist()} & set(KINDS)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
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


def _read(archive: zipfile.ZipFile, name: str, dtype: Any = None) -> Array:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    return frozen(
        array if dtype is None else np.ascontiguousarray(array.astype(dtype, casting="equiv", copy=False))
    )


def _holds(archive: zipfile.ZipFile, name: str) -> bool:
    return f"{name}.npy" in archive.NameToInfo


def _check(condition: Any, what: str) -> None:
    """Kernels do not check their indices, so all that a file says is checked here."""
    if not np.all(condition):
        raise ValueError(f"its {what} make no sense")


def _read_records(archive: zipfile.ZipFile, name: str, dtype: np.dtype[Any]) -> Array:
    columns = {column: _read(archive, f"{name}/{column}", dtype[column]) for column in dtype.names or ()}
    records = np.zeros(min(map(len, columns.values())), dtype)
    for column, values in columns.items():
        records[column] = values
    return records


def _read_frame(
    archive: zipfile.ZipFile, index: int, details: dict[str, Any], shape: tuple[int, ...], store: Any
) -> Hierarchy:
    def read_leaves() -> tuple[Any, Array | None]:
        if store is not None:
            return store.leaves, None
        leaves = _read(archive, f"{index}/leaves", np.int32)
        _check(leaves.min() >= 0 and leaves.max() <= leaves.size, "leaves")
        sizes = np.zeros(leaves.max() + 1, np.int64)
        np.add.at(sizes, leaves.reshape(-1), 1)  # `bincount` would first copy them as int64
        return leaves, sizes

    def read_graph() -> tuple[Array, Array]:
        return (
            _read_records(archive, f"{index}/basins", BASIN),
            _read_records(archive, f"{index}/boundaries", BOUNDARY),
        )

    parts: list[Any] = parallel_map(lambda read: read(), [read_leaves, read_graph])
    (leaves, sizes), (basins, boundaries) = parts
    merges, heights = (
        _read(archive, f"{index}/merges", np.int64),
        _read(archive, f"{index}/heights", np.float64),
    )
    relief = _read(archive, f"{index}/relief", np.float32) if _holds(archive, f"{index}/relief") else None
    features = (
        _read(archive, f"{index}/features", np.float32) if _holds(archive, f"{index}/features") else None
    )
    _check(
        features is None
        or (features.ndim == len(shape) + 1 and features.size and np.isfinite(features).all()),
        "features",
    )
    _check(
        len(shape) in (2, 3) and leaves.shape == shape and (relief is None or relief.shape == shape), "shapes"
    )
    _check(sizes is None or np.array_equal(sizes[1:], basins["size"][1:]), "leaf sizes")
    _check(
        (boundaries["low"] > 0)
        & (boundaries["low"] < boundaries["high"])
        & (boundaries["high"] < len(basins))
        & (boundaries["area"] > 0),
        "boundaries",
    )
    _check(
        merges.ndim == 1
        and merges.shape == heights.shape
        and (merges >= 0).all()
        and (np.diff(heights) >= 0).all(),
        "merges",
    )
    _check(0 < details["scale"] < np.inf and not np.isnan(details["suggested"]), "levels")
    graph = RegionGraph(basins, boundaries, float(details["scale"]))
    dendrogram, spacing = (
        Dendrogram.from_order(graph, merges, heights),
        as_spacing(details["spacing"], len(shape)),
    )
    return Hierarchy(
        leaves,
        graph,
        dendrogram,
        float(details["suggested"]),
        str(details["merge"]),
        spacing,
        relief,
        store,
        features,
    )


def _read_annotations(archive: zipfile.ZipFile, document: dict[str, Any], series: Series) -> Annotations:
    marks = {}
    for index, frame in enumerate(series.frames):
        for kind in KINDS:
            if _holds(archive, f"{index}/{kind}"):
                runs = marks[frame, kind] = Runs(*_read(archive, f"{index}/{kind}", np.int64))
                edges = np.concatenate(
                    [[0], np.stack([runs.starts, runs.stops], 1).ravel(), [np.prod(series.space_shape)]]
                )
                _check((np.diff(edges) >= 0).all() and (runs.values > 0).all(), kind)
    _check(
        [document[choice] is None or not np.isnan(float(document[choice] + 0)) for choice in CHOICES],
        "choices",
    )
    names = {int(label): str(name) for label, name in document["names"].items()}
    return Annotations(marks, names=names, **{choice: document[choice] for choice in CHOICES})


def _read_source(archive: zipfile.ZipFile, document: dict[str, Any]) -> Source:
    spacing = document["settings"]["spacing"]
    settings = Settings(**document["settings"] | {"spacing": spacing and tuple(spacing)})
    image = _read(archive, "image") if _holds(archive, "image") else None
    return Source(str(document["name"]), settings, dict(document["geometry"]), image, document["file_name"])
