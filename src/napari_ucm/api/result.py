"""The `Result` of whatever users pass as labels: a piece of work, an array or a file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.arrays import as_spacing, check_shape
from ..core.lazy import is_lazy
from ..editing.document import Document
from ..editing.result import channels_of, label_frame, readable
from ..image.axes import CHANNELS, SPACE, Axes, Frame
from ..image.geometry import Geometry
from ..io.objects.files import is_object_file
from ..io.read.image_file import ImageFile
from ..io.read.images import labels_of, read_image, read_label_file
from ..io.read.kinds import suffix_of
from ..io.read.labels import read_labels
from ..measure.pieces import Pieces
from ..measure.result import LabelFrame, Result
from ..measure.scans import Channel, Overlaps
from ..tracking.tracks import Tracks
from .pipeline import open_work


def as_result(
    labels: Any,
    *,
    image: Any = None,
    names: Mapping[int, str] | None = None,
    classes: Any = None,
    background: int | None = None,
    within: Any = None,
    nuclei: Any = None,
    axes: str | None = None,
    slices: bool = False,
    geometry: Geometry | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    origin: Mapping[str, float] | None = None,
) -> Result:
    """From a `Result`, an array, what `read_image` returns, a path, or anything with a `document`.

    The other arguments are those of `region_table` and `export`, and go before what `labels` knows.
    Work is taken as it is now: later edits do not reach the result.
    """
    if isinstance(image, str | os.PathLike):
        image = read_image(image)
    file = image if isinstance(image, ImageFile) else ImageFile(image)
    axes = axes or file.axes
    result = _result_of(labels, axes, slices)
    if spacing is not None:
        as_spacing(result.axes.frame_spacing(spacing), len(result.axes.space))
    if geometry is None:
        geometry = file.geometry if file.geometry.sizes and not result.geometry.sizes else result.geometry
    result = replace(result, geometry=geometry.given(result.axes.letters, spacing, unit, origin))

    if isinstance(labels, Tracks):
        result = labels.with_columns(result)
    array, layout = result.array, result.axes.frame_layout
    if nuclei is not None:
        nuclei = _like_labels(nuclei, result, "array of nuclei")
        result = result.changed(lambda found: _with_nuclei(found, nuclei[layout.index(found.frame)]))
    if image is not None:
        result = _with_image(result, file.data, axes, file.channels)
    if within is not None:
        within = _like_labels(within, result, "`within` array")
        result = result.changed(
            lambda found: replace(found, within=Overlaps(within[layout.index(found.frame)], "`within` array"))
        )
    result = _with_classes(result, names or {}, classes, background)
    return replace(result, array=array) if background is None else result


def is_array(labels: Any) -> bool:
    """Whether labels are bare numbers, which say nothing of their axes."""
    has_numbers = (
        hasattr(labels, "__array__") or is_lazy(labels) or isinstance(labels, list | tuple | int | float)
    )
    return has_numbers and not isinstance(labels, ImageFile)


def as_label_array(labels: Any) -> Any:
    return labels if is_array(labels) else as_result(labels).labels()


def document_of(work: Any) -> Document | None:
    """The document of a Hierarchy, Series, Editor or View; None for anything else."""
    document = getattr(work, "document", work)
    return document if isinstance(document, Document) else None


def _result_of(labels: Any, axes: str | None, slices: bool) -> Result:
    if isinstance(labels, str | os.PathLike):
        labels = _opened(Path(labels))
    if isinstance(labels, Result | Tracks):
        return labels if isinstance(labels, Result) else labels.result
    if (document := document_of(labels)) is not None:
        result = _of_document(document.snapshot())
        frame = getattr(labels, "only_frame", None)  # such as `series[3]`, which stands for that frame alone
        return result if frame is None else result.only(frame)
    if isinstance(labels, ImageFile):
        own = labels.axes and labels.axes.replace("S", "")  # each colour is a label
        return replace(_of_array(labels_of(labels), own or axes, slices), geometry=labels.geometry)
    return _of_array(labels, axes, slices)


def _opened(path: Path) -> Any:
    if suffix_of(path) == ".ucm":
        return open_work(path)
    if suffix_of(path) in (".mat", ".seg") or is_object_file(path):
        return read_labels(path)
    return read_label_file(path)


def _of_document(document: Document) -> Result:
    source = document.source

    def read(frame: Frame) -> LabelFrame:
        result = document.result(frame)
        is_given = source.settings.detector == "labels" or not (
            document.trees.can_resume or result.tree.ids is None
        )
        found = label_frame(result, source, frame, document.annotations.columns)
        return found if is_given or result.fill != "cut" else replace(found, settled=result.settled)

    names = tuple(document.annotations.classes())
    whole = Result(document.axes, read, source.geometry, names, source.name, source.file_name, source.path)
    return replace(whole, imported=document.annotations.imported)


def _of_array(labels: Any, axes: str | None, slices: bool) -> Result:
    array = readable(labels)
    if 0 in array.shape:
        raise ValueError(f"The labels are empty: their shape is {array.shape}.")
    if axes is None and array.ndim not in (2, 3):
        raise ValueError(f'Labels of shape {array.shape} are not 2D or 3D. Name their axes, such as "TZYX".')
    letters = "".join(letter for letter in (axes or SPACE[-array.ndim :]).upper() if letter not in CHANNELS)
    own = Axes.of(array.shape, letters, slices)
    layout = own.frame_layout
    return Result(own, lambda frame: LabelFrame(Pieces(array[layout.index(frame)])), array=array)


def _like_labels(other: Any, result: Result, name: str) -> Any:
    check_shape(other := readable(as_label_array(other)), result.axes.shape, name, "array of labels")
    return other


def _with_nuclei(found: LabelFrame, nuclei: Any) -> LabelFrame:
    if found.tree is not None:
        raise ValueError("`nuclei` goes with an array of labels. A result knows its own nuclei.")
    return replace(found, pieces=Pieces(found.labels(), nuclei))


def _with_image(result: Result, image: Any, axes: str | None, names: Sequence[str]) -> Result:
    def measured_against(found: LabelFrame) -> LabelFrame:
        channels = _channels(image, result.axes, axes, found.frame, names)
        return replace(found, pixels=found.pixels._replace(channels=channels))

    return result.changed(measured_against)


def _channels(
    image: Any, labels: Axes, axes: str | None, frame: Frame, names: Sequence[str]
) -> list[Channel]:
    if isinstance(image, Mapping):
        return [
            Channel("_".join(filter(None, [str(name), channel.name])), channel.values)
            for name, each in image.items()
            for channel in _channels(each, labels, axes, frame, ())
        ]
    if isinstance(image, ImageFile):
        return _channels(image.data, labels, image.axes or axes, frame, image.channels)
    image = readable(image)
    if image.dtype.kind not in "biuf":
        raise TypeError(f"The image must hold real numbers, not {image.dtype}.")
    return channels_of(image, labels.of_image(image, axes), frame, names)


def _with_classes(result: Result, names: Mapping[int, str], classes: Any, background: int | None) -> Result:
    """`names` and `background` speak of labels; or, with a class for each pixel, of those classes."""
    named = {int(label): str(name) for label, name in names.items() if name and label not in (0, background)}
    layout = result.axes.frame_layout
    classes = None if classes is None else _like_labels(classes, result, "class image")

    def by_label(found: LabelFrame) -> LabelFrame:
        return replace(found, classes={**found.classes, **named}).without([background] if background else [])

    def by_majority(found: LabelFrame) -> LabelFrame:
        overlaps = Overlaps(classes[layout.index(found.frame)], "classes")
        regions = found.regions([overlaps])
        kinds = regions.most_covering(overlaps, zero=True)[0]
        pairs = zip(regions.ids.tolist(), kinds.tolist(), strict=True)
        chosen = {label: named.get(kind, f"class {kind}") for label, kind in pairs if kind}
        return replace(found, classes=chosen).without(regions.ids[kinds == background])

    known = tuple(dict.fromkeys([*named.values(), *result.class_names]))
    return replace(result.changed(by_label if classes is None else by_majority), class_names=known)
