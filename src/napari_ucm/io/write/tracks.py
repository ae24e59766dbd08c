"""Tracks as GEFF, as TrackMate's XML, and as a folder of the Cell Tracking Challenge."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from ...core.arrays import Array
from ...core.files import PathLike, is_litter, replacing
from ...core.progress import Progress
from ...image.geometry import LENGTHS
from ...measure.result import Result
from ...tracking.lineage import numbered_chains
from ...tracking.tracks import Tracks
from .labels import write_tiff
from .tables import write_csv


class Graph:
    """The objects that are not filtered out, with places and times in the units of `result`."""

    def __init__(self, tracks: Tracks, result: Result) -> None:
        lineage, kept = tracks.graph, tracks.numbers > 0
        self.parents, self.frames, self.tracks = tracks.parents, lineage.times[kept], tracks.numbers[kept]
        self.families = numbered_chains(self.parents, self.parents < 0)
        self.ids, self.times = lineage.column("ids")[kept], self.frames * float(result.time_step or 1)
        self.places = dict(zip(result.axes.space.lower(), tracks.places(result)[kept].T, strict=True))
        self.radii = lineage.column("radii")[kept] * min(result.geometry.spacing(result.axes.space) or [1])
        self.unit, self.time_unit = result[0,].unit, result.time_unit if result.time_step else "frame"
        targets = np.flatnonzero(self.parents >= 0)
        self.edges = np.column_stack([self.parents[targets], targets])


def write_tracks(path: PathLike, format: str, tracks: Tracks, result: Result, progress: Progress) -> None:
    if format == "ctc":
        write_ctc(path, tracks, result, progress)
    elif format == "lineage":
        write_csv(path, tracks.table_in(result))
    elif format == ".geff":
        write_geff(path, Graph(tracks, result))
    else:
        write_trackmate(path, Graph(tracks, result), result)


def _require_own(path: PathLike, names: str, kind: str) -> None:
    """A folder is replaced as a whole, so it may hold nothing but an earlier export."""
    for each in Path(path).iterdir() if Path(path).is_dir() else ():
        if not (is_litter(each) or re.fullmatch(names, each.name)):
            raise FileExistsError(f"{path} holds {each.name}, which is no part of {kind}. Choose another.")


def write_geff(path: PathLike, graph: Graph) -> None:
    try:
        from geff import GeffMetadata
        from geff.core_io import write_arrays
        from geff_spec import Axis
    except ImportError:
        raise ValueError('Writing GEFF needs its library: pip install "napari-ucm[geff]".') from None

    _require_own(path, r"nodes|edges|\.zattrs|\.zgroup|zarr\.json", "a GEFF graph")
    unit = LENGTHS[graph.unit].name if graph.unit in LENGTHS else "pixel" if graph.unit == "pixel" else None
    step = graph.times.max() / graph.frames.max() if graph.time_unit == "s" and graph.frames.any() else None
    axes = [Axis(name="t", type="time", unit="frame", scale=step, scaled_unit=step and "second")]
    axes += [Axis(name=letter, type="space", unit=unit) for letter in graph.places]
    roles: Any = {"sphere": "radius", "track_node_props": {"tracklet": "track", "lineage": "family"}}
    metadata = GeffMetadata(directed=True, axes=axes, node_props_metadata={}, edge_props_metadata={}, **roles)
    columns = {"t": graph.frames, **graph.places, "radius": graph.radii, "index": graph.ids}
    columns |= {"track": graph.tracks, "family": graph.families}
    values: Any = {name: {"values": column, "missing": None} for name, column in columns.items()}
    with replacing(path) as partial:
        write_arrays(partial, np.arange(len(graph.ids), dtype=np.int64), values, graph.edges, {}, metadata)


def write_ctc(path: PathLike, tracks: Tracks, result: Result, progress: Progress) -> None:
    """There, a track has no gaps: after one it goes on as its own only daughter."""
    _require_own(path, r"mask\d+\.tif|res_track\.txt", "the challenge's results")
    graph = Graph(tracks, result)
    is_new = (graph.parents < 0) | (graph.tracks != graph.tracks[graph.parents])
    starts = is_new | (graph.frames != graph.frames[graph.parents] + 1)
    numbers, values = numbered_chains(graph.parents, starts), np.zeros_like(tracks.numbers)
    if starts.sum() >= 2**16:
        raise ValueError(f"This format holds 65,535 tracks, not {starts.sum():,}. Use .geff or .csv.")
    values[tracks.numbers > 0], lasts = numbers, np.zeros(starts.sum(), int)
    lasts[numbers - 1] = graph.frames
    rows = [numbers[starts], graph.frames[starts], lasts, np.append(numbers, 0)[graph.parents[starts]]]
    digits = max(3, len(str(len(result.frames) - 1)))
    with replacing(path) as partial:
        partial.mkdir()
        np.savetxt(partial / "res_track.txt", np.column_stack(rows), "%d")
        for frame in tracks.result.each(progress):
            name = f"mask{frame.frame[0]:0{digits}}.tif"
            write_tiff(partial / name, tracks.painted(frame, values), result.axes.space, result.geometry)


_FEATURES = {
    "Spot": {"QUALITY": "QUALITY", **{f"POSITION_{axis}": "POSITION" for axis in "XYZ"}, "POSITION_T": "TIME"}
    | {"FRAME": "", "RADIUS": "LENGTH", "VISIBILITY": ""},
    "Edge": {"SPOT_SOURCE_ID": "", "SPOT_TARGET_ID": ""},
    "Track": {"TRACK_ID": "", "TRACK_INDEX": "", "NUMBER_SPOTS": ""},
}  # with their dimensions; one that has none is a whole number
_EXTENTS = {"X": ("width", "pixelwidth"), "Y": ("height", "pixelheight"), "Z": ("nslices", "voxeldepth")}


def write_trackmate(path: PathLike, graph: Graph, result: Result) -> None:
    """There, a track is a whole family. Each spot is named after our track."""

    def add(parent: Element, tag: str, **values: object) -> Element:
        return SubElement(parent, tag, {name: str(value) for name, value in values.items()})

    def groups(keys: Array) -> list[Array]:
        order = np.argsort(keys, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []

    root = Element("TrackMate", version="7.0.0")
    model = add(root, "Model", spatialunits=graph.unit, timeunits=graph.time_unit)
    declarations = add(model, "FeatureDeclarations")
    for kind, features in _FEATURES.items():
        group = add(declarations, f"{kind}Features")
        for feature, dimension in features.items():
            names = dict.fromkeys(("name", "shortname"), feature.replace("_", " ").capitalize())
            is_whole = "false" if dimension else "true"
            add(group, "Feature", feature=feature, **names, dimension=dimension or "NONE", isint=is_whole)
    spots = add(model, "AllSpots", nspots=len(graph.ids))
    columns = {f"POSITION_{axis}": graph.places.get(axis.lower(), 0 * graph.radii) for axis in "XYZ"}
    columns |= {"POSITION_T": graph.times, "FRAME": graph.frames, "RADIUS": graph.radii}
    for rows in groups(graph.frames):
        frame = add(spots, "SpotsInFrame", frame=graph.frames[rows[0]])
        for row in rows:
            values = {name: column[row] for name, column in columns.items()}
            add(frame, "Spot", ID=row, name=f"Track {graph.tracks[row]}", QUALITY=1.0, VISIBILITY=1, **values)
    families, shown = add(model, "AllTracks"), add(model, "FilteredTracks")
    for index, rows in enumerate(groups(graph.families[graph.edges[:, 0]])):
        counts = {"TRACK_ID": index, "TRACK_INDEX": index, "NUMBER_SPOTS": len(rows) + 1}
        family = add(families, "Track", name=f"Track_{index}", **counts)
        add(shown, "TrackID", TRACK_ID=index)
        for source, target in graph.edges[rows].tolist():
            add(family, "Edge", SPOT_SOURCE_ID=source, SPOT_TARGET_ID=target)
    sides, sizes = dict(zip(result.axes.letters, result.axes.shape, strict=True)), result.geometry.sizes
    image: dict[str, object] = {"filename": result.file_name or "", "nframes": len(result.frames)}
    image["folder"] = Path(result.path).parent if result.path else ""
    for axis, (side, size) in _EXTENTS.items():
        image |= {side: sides.get(axis, 1), size: sizes.get(axis, 1)}
    add(add(root, "Settings"), "ImageData", **image, timeinterval=result.time_step or 1)
    indent(root)
    with replacing(path) as partial:
        ElementTree(root).write(partial, "UTF-8", xml_declaration=True)
