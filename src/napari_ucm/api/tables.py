"""What is measured from a result, or from any labels: tables, nuclei and tracks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.progress import Progress, silent
from ..editing.editor import Editor
from ..editing.result import frame_pixels
from ..image.axes import Frame
from ..image.geometry import converted
from ..io.read.image_file import ImageFile
from ..measure.columns import check_properties
from ..measure.result import Result
from ..tracking.linking import TrackSettings
from ..tracking.tracks import Tracker, Tracks, is_movie
from .result import as_result, document_of, is_array, opened

if TYPE_CHECKING:
    import pandas as pd


def region_table(
    labels: Any,
    *,
    properties: Iterable[str] = (),
    columns: Mapping[str, str] | Iterable[str] = (),
    image: Any = None,
    within: Any = None,
    nuclei: Any = None,
    names: Mapping[int, str] | None = None,
    classes: Any = None,
    background: int | None = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    slices: bool = False,
) -> "pd.DataFrame":
    """A row for each label but 0, in each frame. That of one frame serves as a labels layer's features.

    Parameters
    ----------
    labels : array, path, Hierarchy, Series, Editor, View or Tracks
        Whole numbers; a Dask array is read a block at a time. A file brings its axes and voxel size. The
        others give their result, with its classes, image, channel names and voxel size.
    properties : list of str, optional
        More columns: any number of scikit-image's `regionprops`, such as "solidity" or "intensity_std";
        and "intensity_sum", "touches_edge", "neighbours", "circularity", "surface_area" and "sphericity".
        "net_mean_intensity" and "net_intensity_sum" are less the local "background_intensity".
    columns : mapping, optional
        Columns from expressions, such as {"ratio": "nucleus_mean_intensity / cytoplasm_mean_intensity"}.
    image : array, ImageFile or mapping, optional
        What intensities are taken from; NaN is left out. What `read_image` returns brings its axes, channel
        names and voxel size. A mapping names several arrays, as in {"DAPI": one, "GFP": other}.
    within : array, optional
        Other labels. `parent` is the one that covers most of each region, or 0, and `parent_share` says
        how much of the region that is.
    nuclei : array, optional
        Non-zero inside nuclei. Adds the size and intensities of each region's nucleus and cytoplasm.
    names : mapping, optional
        The class name of each label.
    classes : array, optional
        A class for each pixel, such as `propagate` gives. Each region takes the one that covers most
        of it, and `names` and `background` then speak of these classes.
    background : int, optional
        A label that is no object, like 0.
    axes : str, optional
        Those of the image, or of the labels, such as "TCYX".
    spacing, unit : optional
        The pixel size along the axes Z, Y and X. `unit` alone converts the size that the labels bring.
    slices : bool
        Measure each Z slice of an array by itself.

    Returns
    -------
    DataFrame
        `index` (the label), `t` and other frame axes, `class`, `pixels`, `area` or `volume`, `centroid_y` and
        the like, `mean_intensity`, the `properties`, and `unit`. With several channels, each intensity
        column ends in its channel's name. A movie whose file gives the time step has `time`, in seconds.
        Tracks add `track`, its `parent` track, and `speed`; `within` then gives `within` and `within_share`.

    Examples
    --------
    >>> region_table([[1, 1, 2]], spacing=(2, 2))[["index", "area", "centroid_x"]].values.tolist()
    [[1.0, 8.0, 1.0], [2.0, 4.0, 4.0]]
    >>> table = region_table([[1, 1, 2]], image={"GFP": [[1, 5, 4]]}, properties=["intensity_std"])
    >>> table["intensity_std_GFP"].tolist()
    [2.0, 0.0]
    """
    wanted = check_properties(properties)
    result = as_result(
        tracked(labels),
        names=names,
        classes=classes,
        background=background,
        image=image,
        axes=axes,
        spacing=spacing,
        unit=unit,
        slices=slices,
        within=within,
        nuclei=nuclei,
    )
    return result.with_columns(columns).table(wanted)


def neighbour_table(labels: Any, **about: Any) -> "pd.DataFrame":
    """Who touches whom, and by how much: a row for each two regions that share a side of a pixel.

    It takes `labels`, `background`, `axes`, `spacing`, `unit` and `slices` as `region_table` does. The
    background is nobody's neighbour.

    Returns
    -------
    DataFrame
        `index` and `neighbour` (the lower label first), `t` and other frame axes, `contact_length` or
        `contact_area`, and `unit`. The contact is the summed size of the shared pixel sides.

    Examples
    --------
    >>> neighbour_table([[1, 2, 0, 3], [1, 2, 2, 3]], spacing=(5, 1)).values.tolist()
    [[1, 2, 10.0, ''], [2, 3, 5.0, '']]
    """
    return as_result(tracked(labels), **about).neighbours()


def nucleus_labels(tree: Any, progress: Progress = silent) -> Any:
    """The nuclei of a result that was segmented with `nuclei=`, each with the id of its cell.

    `tree` is a Hierarchy, Series, Editor or View. The array is its result where there is a nucleus, and 0
    elsewhere, so it follows every edit and filter. `progress` is as in `build`.

    Examples
    --------
    >>> from napari_ucm import Contours, build
    >>> ridges, nuclei = np.array([[0, 0, 7, 0, 0]] * 2), np.array([[1, 0, 0, 0, 0], [0, 0, 0, 0, 2]])
    >>> (tree := build(Contours(ridges, nuclei=nuclei))).annotations.regions = 2
    >>> nucleus_labels(tree).tolist()
    [[1, 0, 0, 0, 0], [0, 0, 0, 0, 2]]
    """
    document = (editor := Editor(tree)).document

    def draw(frame: Frame) -> Any:
        result = document.result(frame)
        if result.nuclei.empty and not frame_pixels(document.source, frame).has_nuclei:
            raise ValueError("This result has no nuclei. Name their channel with `nuclei=` when segmenting.")
        return result.nucleus_labelling.image(result.tree)

    return draw(editor.only_frame) if editor.only_frame else document.stack(draw, progress)


def track(
    movie: Any,
    *,
    max_distance: float | None = None,
    gap: int | None = None,
    divisions: bool | None = None,
    mend: bool | None = None,
    min_length: int | None = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    progress: Progress = silent,
) -> Tracks:
    """Follow each object through a movie. How cells move and change is learned from the movie itself.

    Parameters
    ----------
    movie : array, path, Series, Editor or View
        Labels with time first, whose ids need not agree between frames; a Dask array is read a frame at a
        time. Work brings its links and unlinks, and its settings for those that are not given here.
    max_distance : float, optional
        The longest step between two frames, in the units of `spacing`.
    gap : int, default 2
        For how many frames a cell may be missing.
    divisions : bool, default True
    mend : bool, default True
        Find missed cells, part merged ones and join broken ones, where a track gives a reason. This changes
        only the tracks' copy of a segmentation, and never your own objects or labels from elsewhere.
    min_length : int, default 1
        Leave out the tracks that last fewer frames.
    axes, spacing, unit, progress
        As in `region_table` and `build`.

    Examples
    --------
    >>> movie = np.zeros((3, 20, 40), int)
    >>> movie[0, 7:13, 14:26], movie[1:, 7:13, 13:19], movie[1:, 7:13, 21:27] = 5, 8, 3
    >>> track(movie).lineage.values.tolist()
    [[1, 0, 0, 0], [2, 1, 2, 1], [3, 1, 2, 1]]
    """
    given = dict(max_distance=max_distance, gap=gap, divisions=divisions, mend=mend, min_length=min_length)  # noqa: C408
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    document = document_of(movie := opened(movie))
    if document is None or getattr(movie, "only_frame", None) is not None:
        result = as_result(movie_of(movie, axes), spacing=spacing, unit=unit)
        return Tracker().track(result, TrackSettings(**chosen), progress=progress)
    work = document.snapshot()
    result, links = as_result(work, spacing=spacing, unit=unit), work.annotations.links
    own = work.annotations.tracking or TrackSettings()
    step = own.max_distance and converted(own.max_distance, work.source.geometry.unit, result.geometry.unit)
    settings = replace(replace(own, max_distance=step), **chosen)
    tracker = document.tracker if spacing is None and unit is None else Tracker()
    return tracker.track(result, settings, links, lambda time: work.inputs((time,)), progress)


def tracked(labels: Any, progress: Progress = silent) -> Any:
    """The tracks of a movie's work, if its settings ask for them. Anything else is only opened."""
    document = document_of(labels := opened(labels))
    if document is None or document.annotations.tracking is None or getattr(labels, "only_frame", None):
        return labels
    return track(labels, progress=progress) if is_movie(document.axes) else labels


def movie_of(labels: Any, axes: str | None = None) -> Result:
    """Labels whose file does not tell time from depth have time first."""
    if isinstance(labels := opened(labels), ImageFile) and (axes or "T" not in (labels.axes or "")):
        labels = replace(labels, axes=None)
    ndim = len(labels.shape) if isinstance(labels, ImageFile) else np.ndim(labels) if is_array(labels) else 0
    return as_result(labels, axes=axes or {3: "TYX", 4: "TZYX"}.get(ndim))
