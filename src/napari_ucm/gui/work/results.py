"""Results that leave a view: kept layers, exports, and the regions layer's table."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api.exporting import export, layout_of, provenance_of, region_table
from ...core.atomic import PathLike
from ...core.progress import Progress, silent
from ...editing.editor import Editor
from ...image.axes import label_letters
from ..layers.colours import label_colours
from .tasks import Runner, debounced

if TYPE_CHECKING:
    from ..view import View

MEASURED_LIVE = 2**24  # pixels; larger frames are measured when kept or exported


class Result:
    """A view's regions or seeded labelling, for a worker to finish even if the view moves on."""

    def __init__(self, view: "View", seeded: bool) -> None:
        self._editor, self._frame, self._seeded = Editor(view.series), view.frame, seeded
        colours = label_colours() if seeded else view.regions_layer.colormap.colors
        self._style = view.layer_options("labels") | {"opacity": 0.45, "colormap": colours}

    def layer_options(self, progress: Progress = silent) -> dict[str, Any]:
        """The arguments of an ordinary labels layer."""
        series, background = self._editor.series, self._editor.annotations.background
        if series.is_stored:
            raise ValueError("This result is too large to edit in memory. Export it as OME-Zarr.")
        labels = self._labels(progress)
        if self._seeded and background:
            labels[labels == background] = 0
        features = None if series.frame_axes else region_table(labels, **self._description())
        return self._style | {"data": labels, "features": features}

    def export(self, path: PathLike, progress: Progress = silent) -> None:
        series = self._editor.series
        if Path(path).suffix.lower() == ".mat":
            export(path, series.get(self._frame))
            return
        labels = self._labels(progress)
        progress("Exporting", 0.5)
        export(path, labels, **provenance_of(series), **self._description())

    def _labels(self, progress: Progress) -> Any:
        return self._editor.seeded(progress) if self._seeded else self._editor.regions(progress)

    def _description(self) -> dict[str, Any]:
        """What tables and exports say about the labels."""
        editor, notes, description = self._editor, self._editor.annotations, layout_of(self._editor.series)
        if self._seeded:
            description |= {"names": dict(notes.names), "background": notes.background}
        elif notes.has("seeds", "assigned"):
            # A region's class is the seed label that covers most of it. The background spares no region.
            description |= {"names": dict(notes.names), "classes": editor.seeded()}
        return description


class RegionFeatures:
    """Fills the regions layer's features table for the frame in view, once the slider rests."""

    def __init__(self, view: "View") -> None:
        self._view, self._runner = view, Runner()
        self._later, self._is_filled = debounced(self._measure, 400), False
        view.regions_changed.connect(self._outdated)

    def close(self) -> None:
        self._view.regions_changed.disconnect(self._outdated)
        self._later.stop()
        self._runner.cancel()

    def _outdated(self) -> None:
        self._runner.cancel()
        if self._is_filled:
            self._view.regions_layer.features, self._is_filled = {}, False
        self._later.start()

    def _measure(self) -> None:
        view, frame = self._view, self._view.frame
        if not view.is_ready or np.prod(view.series.space_shape) > MEASURED_LIVE:
            return
        editor, tree, labelling = Editor(view.series), view.tree, view.regions_of(frame)

        def table(_: Progress) -> Any:
            image = editor.axes.channels(editor.series.source.image, frame) if editor.has_image else None
            axes = "C" * editor.has_image + label_letters(len(tree.shape))
            unit = layout_of(editor.series)["unit"]
            return region_table(
                labelling.image(tree), image=image, axes=axes, spacing=tree.spacing, unit=unit
            )

        self._runner.start(table, self._show)

    def _show(self, table: Any) -> None:
        self._view.regions_layer.features, self._is_filled = table, True
        # The thumbnail, which is skipped while sliding.
        self._view.regions_layer.refresh(extent=False, data_displayed=False)
