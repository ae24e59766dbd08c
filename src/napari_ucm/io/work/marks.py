"""The annotations in a `.ucm` file, and the result that they gave."""

import math
import zipfile
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter
from pydantic.dataclasses import dataclass

from ...core.arrays import frozen
from ...core.runs import Runs
from ...editing.annotations import CHOICES, KINDS, Annotations, Fill, Kind
from ...editing.document import Document
from ...editing.records import MOST_ID, NO_RECORDS, RECORD, Origin, new_records
from ...hierarchy.best import Best
from ...hierarchy.labelling import Labelling
from ...image.axes import Frame, FrameLayout
from ...measure.filters import Keep
from .archive import as_array, check, holds, read_array, read_runs, write_arrays
from .trees import check_table

Label = Annotated[int, Field(ge=0, le=MOST_ID)]


@dataclass
class _Stated:
    """What `work.json` says of the annotations. The keys of `objects` count from 1."""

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
    objects: tuple[tuple[Label, Origin, bool, bool, str], ...] = ()


@cache
def _adapter() -> TypeAdapter[_Stated]:
    return TypeAdapter(_Stated)


def write_marks(archive: zipfile.ZipFile, document: Document) -> dict[str, Any]:
    """Returns the keys of `work.json`. Records that no pixel refers to are left out."""
    work = document.annotations
    used = np.union1d(work.values("objects"), work.values("shelved"))
    for (frame, kind), runs in work.marks.items():
        runs = runs if kind == "seeds" else runs._replace(values=np.searchsorted(used, runs.values) + 1)
        write_arrays(archive, {f"{number_of(frame, document)}/{kind}": as_array(runs)})
    choices = {name: getattr(work, name) for name in CHOICES}
    choices["names"] = {int(label): str(name) for label, name in work.names.items() if name and label >= 0}
    return _adapter().dump_python(_Stated(**choices, objects=work.records[used].tolist()))


def read_marks(archive: zipfile.ZipFile, stated: dict[str, Any], layout: FrameLayout) -> Annotations:
    choices = vars(_adapter().validate_python(stated))
    check(not any(math.isnan(choices[name] or 0) for name in ("threshold", "limit")), "levels")
    choices["threshold"] = choices["threshold"] if choices["regions"] is None else None
    records = frozen(np.concatenate([NO_RECORDS, np.array(list(choices.pop("objects")), RECORD)]))
    work = Annotations(records=records, **choices)
    for number, frame in marked_frames(archive, layout):
        for kind in KINDS:
            if not (runs := read_runs(archive, f"{number}/{kind}", math.prod(layout.space_shape))).empty:
                check(kind == "seeds" or runs.values < len(records), "objects")
                work.marks[frame, kind] = runs
    work.mark_saved()
    return work


def number_of(frame: Frame, layout: FrameLayout) -> int:
    return int(np.ravel_multi_index(frame, layout.frame_shape)) if frame else 0


def frame_numbered(number: int, layout: FrameLayout) -> Frame:
    check(0 <= number < len(layout), "frames")
    return tuple(map(int, np.unravel_index(number, layout.frame_shape))) if layout.frame_axes else ()


def marked_frames(archive: zipfile.ZipFile, layout: FrameLayout) -> list[tuple[int, Frame]]:
    """Those that the file has any array of."""
    numbers = {int(name.partition("/")[0]) for name in archive.namelist() if name.partition("/")[0].isdigit()}
    return [(number, frame_numbered(number, layout)) for number in sorted(numbers)]


def write_result(archive: zipfile.ZipFile, document: Document, frame: Frame) -> None:
    """So that finished work does not change when an algorithm does."""
    with suppress(ValueError):  # such as a filter on an image that is gone; the marks still get saved
        labellings = {"result": document.result(frame).labelling}
        if not document.annotations.get(frame, "seeds").empty:
            labellings["seeded"] = document.seeded(frame)
        for name, labelling in labellings.items():
            folder = f"{number_of(frame, document)}/{name}"
            write_arrays(
                archive, {f"{folder}/table": labelling.table, f"{folder}/patch": as_array(labelling.patch)}
            )


def read_result(archive: zipfile.ZipFile, document: Document, frame: Frame) -> None:
    number = number_of(frame, document)

    def labelling(name: str) -> Labelling | None:
        if not holds(archive, f"{number}/{name}/table"):
            return None
        table = read_array(archive, f"{number}/{name}/table")
        check_table(table, len(read_array(archive, f"{number}/basins/floor")) - 1)
        return Labelling(
            table, read_runs(archive, f"{number}/{name}/patch", math.prod(document.space_shape), 0)
        )

    document.restore(frame, labelling("seeded"), labelling("result"))


def upgraded_from_version_1(stated: dict[str, Any]) -> dict[str, Any]:
    """`work.json` as it is written now."""
    backgrounds = [] if stated["background"] is None else [stated["background"]]
    settings, spacing = stated["settings"], stated["frames"][0]["spacing"]
    if settings["spacing"] is None and set(spacing) != {1}:  # `build` recorded it with the tree alone
        settings = settings | {"spacing": spacing}
    frames = dict(enumerate(stated["frames"]))
    return stated | {"backgrounds": backgrounds, "settings": settings, "frames": frames}


def read_version_1_marks(archive: zipfile.ZipFile, document: Document) -> None:
    """Work with seed labels showed the seeded labelling, without corrections: so those are shelved."""
    work, pixels, frames = (
        document.annotations,
        math.prod(document.space_shape),
        marked_frames(archive, document),
    )
    is_seeded = work.has("seeds") or any(holds(archive, f"{number}/assigned") for number, _ in frames)

    def add(frame: Frame, kind: Kind, runs: Runs, origin: Origin) -> None:
        if not runs.empty:
            ids, places = np.unique(runs.values, return_inverse=True)
            work.marks[frame, kind] = runs._replace(values=work.add_records(new_records(ids, origin))[places])

    for number, frame in frames:
        assigned, seeds = read_runs(archive, f"{number}/assigned", pixels), work.get(frame, "seeds")
        painted_over = assigned.covered(seeds).inside(assigned)  # strokes lay on top
        add(frame, "objects", painted_over, Origin.ASSIGNED)
        if not (corrected := read_runs(archive, f"{number}/corrected", pixels)).empty:
            above_cut = len(read_array(archive, f"{number}/basins/floor"))
            corrected = corrected._replace(
                values=np.unique(corrected.values, return_inverse=True)[1] + above_cut
            )
            add(frame, "shelved" if is_seeded else "objects", corrected, Origin.CORRECTED)
    work.fill = "seeds" if is_seeded else None
    work.mark_saved()
