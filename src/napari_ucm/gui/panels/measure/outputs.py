"""What the panel makes of the regions: files, and a layer of surfaces."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from magicgui.widgets import PushButton
from napari.layers import Surface
from napari.utils.notifications import show_info

from ....core.arrays import Array
from ....core.files import PathLike
from ....core.progress import Progress, cancellable
from ....io.write.meshes import MESH_FORMATS, write_meshes
from ....measure.meshes import meshes
from ....measure.regions import Regions
from ....measure.result import Result
from ...layers.geometry import geometry_of
from ...layers.live import set_visible
from ...work.tasks import JobGroup
from ...work.unsaved import choose_file
from ..controls import button
from .measuring import Measuring, Subject, possible
from .ranges import Colouring

MOST_SURFACES = 5000
TABLE_FORMATS = {".csv": "Table"}


class Outputs:
    """The buttons. `chosen` gives the ids of the selected rows; with none, all regions are meant."""

    def __init__(
        self, measuring: Measuring, colouring: Colouring, jobs: JobGroup, chosen: Callable[[], list[int]]
    ) -> None:
        self._measuring, self._colouring, self._jobs, self._chosen = measuring, colouring, jobs, chosen
        self.table = self._saving(
            "Export…", "Write this table, for all frames.", "table", TABLE_FORMATS, self.export_table
        )
        self.neighbours = self._saving(
            "Contacts…",
            "Write who touches whom, and by how much.",
            "neighbours",
            TABLE_FORMATS,
            self.export_neighbours,
        )
        self.meshes = self._saving(
            "Meshes…",
            "Write the surfaces of the selected rows, or else of all regions, in physical units.",
            "meshes",
            MESH_FORMATS,
            self.export_meshes,
        )
        self.surfaces = button(
            "Surfaces", "Show the selected rows, or else all regions, in 3D.", self.add_surfaces
        )

    @property
    def _subject(self) -> Subject:
        if self._measuring.subject is None:
            raise ValueError("Segment an image first, or choose a labels layer to measure.")
        return self._measuring.subject

    def _saving(
        self, text: str, tooltip: str, what: str, formats: dict[str, str], write: Callable[[PathLike], None]
    ) -> PushButton:
        def ask() -> None:
            if path := choose_file(widget.native, f"Export {what}", self._subject.file_name(what), formats):
                write(path)

        widget = button(text, tooltip, ask)
        return widget

    def export_table(self, path: PathLike) -> None:
        names, frame = self._measuring.properties, self._subject.frame
        self._export(path, lambda result, progress: result.table(possible(names, result[frame]), progress))

    def export_neighbours(self, path: PathLike) -> None:
        self._export(path, Result.neighbours)

    def _export(self, path: PathLike, table_of: Callable[[Result, Progress], Any]) -> None:
        from ....io.write.tables import write_csv

        result = self._measuring.result()

        def work(progress: Progress) -> int:
            write_csv(path, table := table_of(result, progress))
            return len(table)

        self._jobs.start(work, lambda rows: show_info(f"Wrote {rows:,} rows to {path}"))

    def export_meshes(self, path: PathLike) -> None:
        frame, result, ids = self._subject.frame, self._measuring.result(), self._chosen()

        def work(progress: Progress) -> int:
            with cancellable(progress) as report:
                report("Making surfaces", 0)
                write_meshes(path, found := result[frame], result.geometry, ids or None)
            return len(ids or found.ids)

        self._jobs.start(work, lambda count: show_info(f"Wrote {count:,} meshes to {path}"))

    def add_surfaces(self) -> None:
        """An ordinary layer, in the colours that the regions have now. It takes the labels' place in view."""
        subject, result, ids = self._subject, self._measuring.result(), self._chosen()
        frame, place, labels, viewer = subject.frame, subject.place, subject.layer, subject.viewer

        def show(data: list[Array]) -> None:
            if labels not in viewer.layers:
                return
            (found, places), coloured = np.unique(data[2], return_inverse=True), self._colouring.shown
            colours = labels.colormap.map(found) if coloured is None else coloured.colours_of(found)
            layer = Surface(
                tuple(data),
                name=f"{labels.name} surfaces",
                vertex_colors=np.array(colours)[places, :3],
                shading="smooth",
                **geometry_of(labels),
            )
            set_visible([*subject.layers, *([] if coloured is None else [coloured.layer])], False)
            viewer.dims.ndisplay = 3
            viewer.add_layer(layer)

        self._jobs.start(lambda progress: _surfaces(result[frame].regions(), ids, place, progress), show)


def _surfaces(regions: Regions, ids: Sequence[int], place: dict[int, int], progress: Progress) -> list[Array]:
    """Vertices in the layer's own pixels, faces, and each vertex's label."""
    chosen = ids or regions.ids.tolist()
    if not 0 < len(chosen) <= MOST_SURFACES:
        raise ValueError(f"Select from 1 to {MOST_SURFACES:,} rows of the table, not {len(chosen):,}.")
    parts, count = [], 0
    for done, (label, mesh) in enumerate(meshes(regions, chosen)):
        progress("Making surfaces", done / len(chosen))
        parts.append(
            (mesh.vertices / regions.spacing, mesh.faces + count, np.full(len(mesh.vertices), label))
        )
        count += len(mesh.vertices)
    vertices, faces, labels = map(np.concatenate, zip(*parts, strict=True))
    for axis, position in sorted(place.items()):
        vertices = np.insert(vertices, axis, position, axis=1)
    return [vertices, faces, labels]
