"""Results that leave a view: kept layers, exports, and the regions layer's table."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..api.exporting import export, region_table
from ..hierarchy.atomic import PathLike
from ..hierarchy.progress import Progress, silent
from ..io.image_file import unit_symbol
from .colours import label_colours
from .tasks import Runner, debounced

if TYPE_CHECKING:
    from .view import View

MEASURED_LIVE = 2**24  # pixels; larger frames are measured when kept or exported


def _description(view: "View", seeded: bool) -> dict[str, Any]:
    """What tables and exports say about the labels."""
    series, notes = view.series, view.annotations
    space = iter("ZYX"[-len(series.space_shape) :])
    frames = iter("TPQIR")
    letters = "".join(
        next(frames if axis in series.frame_axes else space) for axis in range(len(series.shape))
    )
    settings, unit = series.source.settings, unit_symbol(view.geometry.get("units", [None])[-1])
    spacing = settings.spacing if settings.axes and settings.spacing else series.get(series.frames[0]).spacing
    description: dict[str, Any] = {"axes": settings.axes or letters, "slices": settings.slices, "unit": unit}
    description["spacing"] = spacing if unit or set(spacing) != {1} else None
    if view.has_image and settings.axes:
        description["image"] = series.source.image
    if seeded or notes.has("seeds", "assigned"):
        description |= {"names": dict(notes.names), "background": notes.background}
    return description


def _with_classes(view: "View", seeded: bool) -> dict[str, Any]:
    """A region's class is the seed label that covers most of it. The seeds' background spares no region."""
    description = _description(view, seeded)
    if not seeded and "names" in description:
        description |= {"classes": view.seeded(), "background": None}
    return description


def kept_layer(view: "View", seeded: bool, progress: Progress = silent) -> dict[str, Any]:
    """The arguments of a labels layer."""
    labels = view.seeded(progress) if seeded else view.regions(progress)
    if view.is_stored:
        raise ValueError("This result is too large to edit in memory. Export it as OME-Zarr.")
    if seeded and view.annotations.background:
        labels[labels == view.annotations.background] = 0
    options = view.layer_options("labels") | {"data": labels, "opacity": 0.45}
    options["colormap"] = label_colours() if seeded else view.regions_layer.colormap.colors
    if not view.series.frame_axes:
        options["features"] = region_table(labels, **_with_classes(view, seeded))
    return options


def export_result(view: "View", path: PathLike, seeded: bool, progress: Progress = silent) -> None:
    if Path(path).suffix.lower() == ".mat":
        export(path, view.tree)
        return
    labels = view.seeded(progress) if seeded else view.regions(progress)
    progress("Exporting", 0.5)
    export(path, labels, file_name=view.series.source.file_name, **_with_classes(view, seeded))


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
        tree, labelling, unit = view.tree, view.regions_of(frame), _description(view, False)["unit"]

        def table(_: Progress) -> Any:
            image = view.image_of(frame).channels if view.has_image else None
            axes = "C" * view.has_image + "ZYX"[-len(tree.shape) :]
            return region_table(
                labelling.image(tree), image=image, axes=axes, spacing=tree.spacing, unit=unit
            )

        self._runner.start(table, self._show)

    def _show(self, table: Any) -> None:
        self._view.regions_layer.features, self._is_filled = table, True
        self._view.regions_layer.refresh(
            extent=False, data_displayed=False
        )  # the thumbnail, skipped while sliding
