"""The `Result` of whatever users pass as labels: a piece of work, an array or a file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.arrays import as_spacing, check_shape
from ..core.lazy import is_lazy
from ..editing.document import Document
from ..editing.result import channels_of, label_frame, readable
from ..image.axes import Axes, Frame
from ..image.geometry import Geometry
from ..io.objects.drawing import without_outlined
from ..io.read.image_file import ImageFile, as_array, axes_of_labels
from ..io.read.images import labels_of, read_image, read_label_file
from ..io.read.kinds import OBJECT_SUFFIXES, TRUTH_SUFFIXES, suffix_of
from ..io.read.labels import read_labels
from ..measure.filters import rejected
from ..measure.pieces import Pieces, ResultPieces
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
    image = replace(file, axes=axes) if image is file else image
    result = _result_of(opened(labels), axes, slices)
    if spacing is not None:
        as_spacing(result.axes.frame_spacing(spacing), len(result.axes.space))
    if geometry is None:
        geometry = file.geometry if file.geometry.sizes and not result.geometry.sizes else result.geometry
    result = replace(result, geometry=geometry.given(result.axes.letters, spacing, unit, origin))

    if isinstance(labels, Tracks):
        result = labels.with_columns(result)
    index = result.axes.frame_layout.index
    nuclei = _like_labels(nuclei, result, "array of nuclei")
    within = _like_labels(within, result, "`within` array")
    classes = _like_labels(classes, result, "class image")
    named = {int(n): str(name) for n, name in (names or {}).items() if name and n not in (0, background)}

    def described(found: LabelFrame) -> LabelFrame:
        if nuclei is not None and found.tree is not None:
            raise ValueError("`nuclei` goes with an array of labels. A result knows its own nuclei.")
        if nuclei is not None:
            found = replace(found, pieces=Pieces(found.labels(), nuclei[index(found.frame)]))
        if image is not None:
            channels = _channels(image, result.axes, axes, found.frame)
            found = replace(found, pixels=found.pixels._replace(channels=channels))
        if within is not None:
            found = replace(found, within=Overlaps(within[index(found.frame)], "`within` array"))
        if classes is not None:
            return _by_majority(found, Overlaps(classes[index(found.frame)], "classes"), named, background)
        return replace(found, classes={**found.classes, **named}).without([background] if background else [])

    known = tuple(dict.fromkeys([*named.values(), *result.class_names]))
    array = result.array if background is None else None
    return replace(result.changed(described), class_names=known, array=array)


def is_array(labels: Any) -> bool:
    """Whether labels are bare numbers, which say nothing of their axes."""
    has_numbers = hasattr(labels, "__array__") or isinstance(labels, list | tuple | int | float)
    return (has_numbers or is_lazy(labels)) and not isinstance(labels, ImageFile)


def as_label_array(labels: Any) -> Any:
    return labels if is_array(labels) else as_result(labels).labels()


def document_of(work: Any) -> Document | None:
    """The document of a Hierarchy, Series, Editor or View; None for anything else."""
    document = getattr(work, "document", work)
    return document if isinstance(document, Document) else None


def _result_of(labels: Any, axes: str | None, slices: bool) -> Result:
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


def opened(labels: Any) -> Any:
    """What a path holds: a document, an `ImageFile` or an array. Anything else stays as it is."""
    if not isinstance(labels, str | os.PathLike):
        return labels
    if (suffix := suffix_of(Path(labels))) == ".ucm":
        return open_work(labels)
    return read_labels(labels) if suffix in (*TRUTH_SUFFIXES, *OBJECT_SUFFIXES) else read_label_file(labels)


def _of_document(document: Document) -> Result:
    source, work = document.source, document.annotations

    def read(frame: Frame) -> LabelFrame:
        result = document.result(frame)
        is_from_labels = not document.trees.can_resume and result.tree.ids is not None
        is_given = is_from_labels or source.settings.detector == "labels"
        found = label_frame(result, source, frame, document.annotations.columns)
        if is_given or result.fill != "cut":
            return found
        assert isinstance(found.pieces, ResultPieces)
        judge = partial(rejected, found.pieces, found.pixels, work.keep, work.columns)
        return replace(found, settled=result.settled, rejected=judge if work.keep else None)

    names = tuple(document.annotations.classes())
    whole = Result(document.axes, read, source.geometry, names, source.name, source.file_name, source.path)
    return replace(whole, imported=without_outlined(work.imported, work.objects_of(()).imported))


def _of_array(labels: Any, axes: str | None, slices: bool) -> Result:
    array = readable(as_array(labels))
    own = axes_of_labels(array.shape, axes, slices)
    layout = own.frame_layout
    return Result(own, lambda frame: LabelFrame(Pieces(array[layout.index(frame)])), array=array)


def _like_labels(other: Any, result: Result, name: str) -> Any:
    if other is not None:
        check_shape(other := readable(as_label_array(other)), result.axes.shape, name, "array of labels")
    return other


def _channels(image: Any, labels: Axes, axes: str | None, frame: Frame) -> list[Channel]:
    if isinstance(image, Mapping):
        named = ((name, one) for name, each in image.items() for one in _channels(each, labels, axes, frame))
        return [Channel("_".join(filter(None, [str(name), one.name])), one.values) for name, one in named]
    file = image if isinstance(image, ImageFile) else ImageFile(image)
    if (image := readable(file.data)).dtype.kind not in "biuf":
        raise TypeError(f"The image must hold real numbers, not {image.dtype}.")
    return channels_of(image, labels.of_image(image, file.axes or axes), frame, file.channels)


def _by_majority(
    found: LabelFrame, classes: Overlaps, names: dict[int, str], ground: int | None
) -> LabelFrame:
    """Each region takes the class that covers most of it, and those of the background's class are 0."""
    regions = found.regions([classes])
    kinds = regions.most_covering(classes, zero=True)[0]
    pairs = zip(regions.ids.tolist(), kinds.tolist(), strict=True)
    chosen = {label: names.get(kind, f"class {kind}") for label, kind in pairs if kind}
    return replace(found, classes=chosen).without(regions.ids[kinds == ground])
