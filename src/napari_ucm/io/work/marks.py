"""What `work.json` in a `.ucm` file says, and the annotations that it describes."""

import json
import math
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from zipfile import ZipFile

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter
from pydantic.dataclasses import dataclass

from ...core.files import PathLike, replacing
from ...core.progress import Progress, silent
from ...core.runs import NO_RUNS, Runs
from ...editing.annotations import (
    CHOICES,
    NO_LABEL,
    NOTES,
    OWN_KINDS,
    Annotations,
    Change,
    Edits,
    Fill,
    Kind,
    Marks,
)
from ...editing.document import ANY_LEAVES, Document, stamp_of
from ...editing.objects import ERASER, MOST_ID, Object, Origin
from ...hierarchy.best import Best
from ...image.axes import Frame, FrameLayout
from ...measure.filters import Keep
from ...measure.formulas import check_columns
from ...tracking.linking import TrackSettings
from ...tracking.tracks import Link
from .archive import check, read_array, read_optional, read_runs, reading_work, runs_array, write_arrays

FORMAT, VERSION, DOCUMENT = "napari-ucm", 3, "work.json"
Label = Annotated[int, Field(ge=0, le=MOST_ID)]

PLAIN_KINDS: tuple[Kind, ...] = (
    "seeds",
    "inherited",
    "unassigned",
    "answered",
    "nuclear",
    "shelved",
)  # stored as they are


class ObjectRow(NamedTuple):
    """An object in `work.json`. Id 0 is for pixels that are 0."""

    id: Label
    origin: Origin
    locked: bool = False
    hidden: bool = False
    name: str = ""
    imported: str = ""
    intact: bool = False

    def with_pixels(self, label: int, pixels: Runs, place: int) -> Object:
        fields: dict[str, Any] = self._asdict()
        fields |= {"id": label, "origin": self.origin if label > 0 else Origin.DELETED}
        return Object(pixels=pixels.with_value(label), place=place, **fields)


@dataclass
class _Stated:
    """What `work.json` says of the annotations. Frames go by their numbers."""

    threshold: float | None
    regions: int | None
    names: dict[Label, str]
    limit: float | None
    appearance: bool
    backgrounds: frozenset[Label] = frozenset()
    best: Best | None = None
    fill: Fill | None = None
    keep: tuple[Keep, ...] = ()
    fill_holes: bool = False
    columns: Annotated[tuple[str, ...], AfterValidator(check_columns)] = ()
    properties: tuple[str, ...] | None = None
    unseeded: Fill = "cut"
    imported: str = ""
    tracking: TrackSettings | None = None
    links: tuple[Link, ...] = ()
    made_on: dict[int, int] = Field(default_factory=dict)
    retired: dict[int, list[Label]] = Field(default_factory=dict)
    objects: tuple[ObjectRow, ...] = ()


@cache
def _adapter() -> TypeAdapter[_Stated]:
    return TypeAdapter(_Stated)


def write_marks(archive: ZipFile, document: Document) -> dict[str, Any]:
    """Returns the keys of `work.json`."""
    work, rows, retired = document.annotations, list[ObjectRow](), {}
    for frame in sorted({*work.objects, *(frame for frame, _ in work.marks)}):
        number, objects, masks = number_of(frame, document), work.objects_of(frame), []
        for each in objects.in_order():
            origin = Origin.DRAWN if each.id == ERASER else each.origin
            rows.append(
                ObjectRow(max(each.id, 0), origin, *(getattr(each, name) for name in ObjectRow._fields[2:]))
            )
            masks.append(each.pixels._replace(values=np.full_like(each.pixels.values, len(rows))))
        for label, pixels in work.get(frame, "assigned").by_value().items():
            rows.append(ObjectRow(max(label, 0), Origin.ASSIGNED))
            masks.append(pixels.with_value(len(rows)))
        retired[number] = [label for label, each in objects.by_id.items() if label > 0 and each.pixels.empty]
        runs = {kind: work.get(frame, kind) for kind in PLAIN_KINDS} | {"objects": Runs.chained(masks)}
        write_arrays(archive, {f"{number}/{kind}": runs_array(each) for kind, each in runs.items()})
    choices = {name: getattr(work, name) for name in CHOICES}
    choices["names"] = {int(label): str(name) for label, name in work.names.items() if name and label >= 0}
    frames = [frame for frame in work.made_on if frame in work.objects or (frame, "assigned") in work.marks]
    choices["made_on"] = {number_of(frame, document): work.made_on[frame] for frame in frames}
    return _adapter().dump_python(_Stated(**choices, retired=retired)) | {"objects": rows}


def read_marks(archive: ZipFile, stated: dict[str, Any], layout: FrameLayout) -> Annotations:
    choices = vars(_adapter().validate_python(stated))
    check(not any(math.isnan(choices[name] or 0) for name in ("threshold", "limit")), "levels")
    choices["threshold"] = choices["threshold"] if choices["regions"] is None else None
    choices["made_on"] = {frame_numbered(at, layout): stamp for at, stamp in choices["made_on"].items()}
    rows, retired, size = choices.pop("objects"), choices.pop("retired"), math.prod(layout.space_shape)
    work, marks = Annotations(**choices), Marks()
    edits = {(frame_numbered(at, layout), id_): Object(id_) for at in retired for id_ in retired[at] if id_}
    for number, frame in _marked_frames(archive, layout):
        marks |= {(frame, kind): read_runs(archive, f"{number}/{kind}", size) for kind in PLAIN_KINDS}
        masks = read_runs(archive, f"{number}/objects", size, overlapping=True).by_value()
        listed = [(rows[key - 1], pixels) for key, pixels in masks.items()]
        if stated["version"] == 1:
            listed = _rows_of_version_1(archive, number, size, marks, frame)
        elif stated["version"] == 2:
            shelved = marks[frame, "shelved"]
            ids = np.array([0, *(row.id for row in rows)])
            marks[frame, "shelved"] = shelved._replace(values=ids[shelved.values])
            seeds = set(marks[frame, "seeds"].values.tolist())
            listed = [(_row_of_version_2(row, work, seeds), pixels) for row, pixels in listed]
        if stated["version"] < 3:
            sizes = read_optional(archive, f"{number}/basins/size")
            work.made_on[frame] = ANY_LEAVES if sizes is None else stamp_of(sizes)
        _add_rows(frame, listed, marks, edits)
    work.apply(Change(marks, edits, {}))
    if stated["version"] < 3:
        _keep_earlier_fill(work, rows)
    work.mark_saved()
    return work


def _add_rows(frame: Frame, listed: list[tuple[ObjectRow, Runs]], marks: Marks, edits: Edits) -> None:
    assigned = []
    for place, (row, pixels) in enumerate(listed, 1):
        check(row.origin != Origin.NONE, "objects")
        if row.origin == Origin.ASSIGNED:
            assigned.append(pixels.with_value(row.id or NO_LABEL))
            continue
        label = row.id or (ERASER - place if row.origin == Origin.DELETED else ERASER)
        earlier = edits[frame, label].pixels if (frame, label) in edits else NO_RUNS
        edits[frame, label] = row.with_pixels(label, earlier.covered(pixels), place)
    marks[frame, "assigned"] = Runs.stacked(assigned)


def number_of(frame: Frame, layout: FrameLayout) -> int:
    return int(np.ravel_multi_index(frame, layout.frame_shape)) if frame else 0


def frame_numbered(number: int, layout: FrameLayout) -> Frame:
    check(0 <= number < len(layout), "frames")
    return tuple(map(int, np.unravel_index(number, layout.frame_shape))) if layout.frame_axes else ()


def _marked_frames(archive: ZipFile, layout: FrameLayout) -> list[tuple[int, Frame]]:
    """Those that the file has any array of."""
    numbers = {int(name.partition("/")[0]) for name in archive.namelist() if name.partition("/")[0].isdigit()}
    return [(number, frame_numbered(number, layout)) for number in sorted(numbers)]


def _upgraded_from_version_1(stated: dict[str, Any]) -> dict[str, Any]:
    """`work.json` as it is written now."""
    backgrounds = [] if stated["background"] is None else [stated["background"]]
    settings, spacing = stated["settings"], stated["frames"][0]["spacing"]
    if settings["spacing"] is None and set(spacing) != {1}:  # `build` recorded it with the tree alone
        settings = settings | {"spacing": spacing}
    frames = dict(enumerate(stated["frames"]))
    return stated | {"backgrounds": backgrounds, "settings": settings, "frames": frames}


def _rows_of_version_1(
    archive: ZipFile, number: int, size: int, marks: Marks, frame: Frame
) -> list[tuple[ObjectRow, Runs]]:
    """Work with seed labels showed the seeded labelling, without corrections: so those are shelved."""
    assigned = read_runs(archive, f"{number}/assigned", size)
    assigned = assigned.covered(marks[frame, "seeds"]).inside(assigned)  # strokes lay on top
    corrected = read_runs(archive, f"{number}/corrected", size)
    if not corrected.empty:
        above_cut = len(read_array(archive, f"{number}/basins/floor"))
        corrected = corrected._replace(values=np.unique(corrected.values, return_inverse=True)[1] + above_cut)
    if any(name.endswith(("/seeds.npy", "/assigned.npy")) for name in archive.namelist()):
        marks[frame, "shelved"], corrected = corrected, NO_RUNS
    return [
        (ObjectRow(label, origin), pixels)
        for origin, runs in ((Origin.CORRECTED, corrected), (Origin.ASSIGNED, assigned))
        for label, pixels in runs.by_value().items()
    ]


def _row_of_version_2(row: ObjectRow, work: Annotations, seeds: set[int]) -> ObjectRow:
    """There, an object with the number of a seed label was one region with it, and had its meaning."""
    if row.id == 0 or (row.origin == Origin.CORRECTED and (row.id not in seeds or work.fill == "cut")):
        return row
    if row.origin == Origin.CORRECTED:
        return row._replace(origin=Origin.SEEDED)
    if row.id in work.backgrounds or row == ObjectRow(row.id, Origin.ASSIGNED):
        return ObjectRow(row.id, Origin.ASSIGNED)
    origin = Origin.SEEDED if row.id in seeds else Origin.DRAWN
    return row._replace(origin=origin, name=row.name or work.names.get(row.id, ""))


def _keep_earlier_fill(work: Annotations, rows: tuple[ObjectRow, ...]) -> None:
    """A seed label in any frame made the seeds fill all frames."""
    labels = {row.id for row in rows if row.origin == Origin.ASSIGNED} - {0, *work.backgrounds}
    if work.fill is None and (labels or work.has("seeds") or (not rows and work.has("assigned"))):
        work.unseeded = "nothing"


def read_stated(archive: ZipFile, path: Path) -> dict[str, Any]:
    with reading_work(path):
        stated = json.loads(archive.read(DOCUMENT))
        if stated["format"] != FORMAT:
            raise ValueError("it is another program's file")
        if stated["version"] <= VERSION:
            return _upgraded_from_version_1(stated) if stated["version"] == 1 else stated
    raise ValueError(
        f"{path} has format version {stated['version']}, from a newer napari-ucm. "
        f"This one reads up to version {VERSION}: upgrade to open it."
    )


class WorkSummary(NamedTuple):
    """`objects` counts them by class, with "" for none, and `classes` also counts the seed labels of each.

    Version 1 lists no objects, and has no `digest`.
    """

    objects: Counter[str]
    classes: Counter[str]
    has_seeds: bool
    has_marks: bool
    digest: int | None
    scene: int | None
    is_objects_only: bool  # no region lies between them
    is_filtered: bool


def summary_of(path: PathLike) -> WorkSummary:
    """Without reading any array."""
    with reading_work(path := Path(path)):
        archive = ZipFile(path)
    with archive:
        stated = read_stated(archive, path)
    with reading_work(path):
        kinds = {Path(name).name.split(".")[0] for name in archive.namelist()}
        has_seeds, objects = bool(kinds & {"seeds", "assigned"}), Counter[str]()
        rows, backgrounds = [ObjectRow(*row) for row in stated.get("objects", ())], stated["backgrounds"]
        for row in rows:
            is_drawn_seed = stated["version"] == 2 and row.origin != Origin.CORRECTED
            is_seeded = row.origin == Origin.ASSIGNED or is_drawn_seed
            if row.id and not (is_seeded and row.id in backgrounds):
                objects[row.name or (stated["names"].get(str(row.id), "") if is_seeded else "")] += 1
                has_seeds |= row.origin == Origin.ASSIGNED
        seeds = [name for label, name in stated["names"].items() if int(label) not in backgrounds]
        classes = Counter(filter(None, [*(row.name for row in rows), *seeds]))
        has_marks = bool(kinds & {*OWN_KINDS, "corrected"}) or any(map(stated.get, NOTES))
        is_objects_only = (
            stated.get("fill") or ("seeds" if has_seeds else stated.get("unseeded"))
        ) == "nothing"
        digest, scene = stated.get("digest"), stated.get("scene")
        is_filtered = any(map(stated.get, ("keep", "fill_holes", "tracking")))
        return WorkSummary(
            objects, classes, has_seeds, has_marks, digest, scene, is_objects_only, is_filtered
        )


def rename_in_files(files: list[Path], old: str, new: str, progress: Progress = silent) -> int:
    """Returns how many of them had the class."""
    changed = 0
    for done, path in enumerate(files):
        progress("Renaming", done / len(files))
        if not path.exists():
            continue
        with reading_work(path), ZipFile(path) as archive:
            stated = json.loads(archive.read(DOCUMENT))
            rows = [ObjectRow(*row) for row in stated.get("objects", ())]
            if old not in (*stated["names"].values(), *(row.name for row in rows)):
                continue
            stated["names"] = {key: new if name == old else name for key, name in stated["names"].items()}
            if rows:
                stated["objects"] = [row._replace(name=new) if row.name == old else row for row in rows]
            members = [(member, archive.read(member)) for member in archive.infolist()]
        with replacing(path) as partial, ZipFile(partial, "w") as copy:
            for member, content in members:
                copy.writestr(member, json.dumps(stated) if member.filename == DOCUMENT else content)
        changed += 1
    return changed
