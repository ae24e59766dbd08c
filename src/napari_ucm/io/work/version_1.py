"""Version 1 of the `.ucm` file kept corrections of the cut apart from regions with a seed label."""

import math
import zipfile
from typing import Any

import numpy as np

from ...core.runs import Runs
from ...editing.annotations import Kind
from ...editing.document import Document
from ...editing.records import Origin, new_records
from ...image.frames import Frame
from .archive import holds, read_array, read_runs
from .marks import marked_frames


def upgraded(stated: dict[str, Any]) -> dict[str, Any]:
    """`work.json` as it is written now."""
    backgrounds = [] if stated["background"] is None else [stated["background"]]
    settings, spacing = stated["settings"], stated["frames"][0]["spacing"]
    if settings["spacing"] is None and set(spacing) != {1}:  # `build` recorded it with the tree alone
        settings = settings | {"spacing": spacing}
    frames = dict(enumerate(stated["frames"]))
    return stated | {"backgrounds": backgrounds, "settings": settings, "frames": frames}


def read_old_marks(archive: zipfile.ZipFile, document: Document) -> None:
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
