"""From what users pass, an array or a piece of work, to the frames that are measured."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.arrays import as_spacing, check_shape
from ..core.progress import checkpoint
from ..editing.document import Document
from ..editing.measuring import channels_of, frame_pixels, readable
from ..image.axes import CHANNELS, SPACE, Axes, Frame, label_letters
from ..image.geometry import Geometry
from ..io.read.image_file import ImageFile
from ..measure.pieces import Pieces, ResultPieces
from ..measure.regions import Pixels
from ..measure.scans import Channel, Overlaps
from ..measure.table import Measurable


def frames_of(
    labels: Any,
    *,
    names: Mapping[int, str] | None = None,
    classes: Any = None,
    background: int | None = None,
    image: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    slices: bool = False,
    within: Any = None,
    nuclei: Any = None,
) -> Iterator[Measurable]:
    """The arguments are those of `region_table`."""
    channel_names: Sequence[str] = ()
    geometry = Geometry()
    first: Frame = ()
    if isinstance(image, ImageFile):
        geometry, channel_names, axes, image = image.geometry, image.channels, axes or image.axes, image.data
    if (document := document_of(labels)) is None:
        array = readable(labels)
        layout = layout_of_labels(array.shape, axes, slices)
    else:
        if nuclei is not None:
            raise ValueError("`nuclei` goes with an array of labels. A result knows its own nuclei.")
        layout, first = _layout_of_work(labels, document)
        geometry = document.source.geometry if document.source.geometry.sizes else geometry
    if spacing is not None:
        as_spacing(layout.frame_spacing(spacing), len(layout.space))
    geometry = geometry.given(layout.letters, spacing, unit)
    classes, within, nuclei = (
        _beside(other, layout, name)
        for other, name in [(classes, "class image"), (within, "`within` array"), (nuclei, "array of nuclei")]
    )
    given = {int(label): str(name) for label, name in (names or {}).items() if name and label != background}

    for frame in layout.frame_layout.frames:
        checkpoint()
        index, own, known = layout.frame_layout.index(frame), Pixels(), {}
        if document is None:
            pieces = Pieces(array[index], None if nuclei is None else nuclei[index])
        else:
            result = document.result(first + frame)
            pieces, known = ResultPieces(result.labelling, result.tree), result.classes
            own = frame_pixels(document.source, first + frame)
        channels = own.channels if image is None else _channels(image, layout, axes, frame, channel_names)
        yield Measurable(
            pieces,
            Pixels(channels, geometry.spacing(layout.space), geometry.unit, layout.space, own.has_nuclei),
            position_of(layout, frame),
            given if classes is not None else known | given,
            background,
            None if classes is None else Overlaps(classes[index], "classes"),
            None if within is None else Overlaps(within[index], "`within` array"),
        )


def position_of(layout: Axes, frame: Frame) -> dict[str, int]:
    letters = (layout.label_letters[axis].lower() for axis in layout.frame_axes)
    return dict(zip(letters, frame, strict=True))


def document_of(work: Any) -> Document | None:
    """The document of a Hierarchy, Series, Editor or View; None for an array."""
    document = getattr(work, "document", work)
    return document if isinstance(document, Document) else None


def layout_of(document: Document) -> Axes:
    """The axes of a document's labels."""
    settings = document.source.settings
    named = "".join(letter for letter in (settings.axes or "").upper() if letter not in CHANNELS)
    return Axes(
        named or label_letters(len(document.shape), document.frame_axes), document.shape, settings.slices
    )


def _layout_of_work(work: Any, document: Document) -> tuple[Axes, Frame]:
    """The hierarchy of one frame of a series stands for that frame alone, which is returned too."""
    layout, only = layout_of(document), getattr(work, "only_frame", None)
    return (Axes(layout.space, document.space_shape), only) if only else (layout, ())


def layout_of_labels(shape: tuple[int, ...], axes: str | None, slices: bool) -> Axes:
    if 0 in shape:
        raise ValueError(f"The labels are empty: their shape is {shape}.")
    if axes is None and len(shape) not in (2, 3):
        raise ValueError(f'Labels of shape {shape} are not 2D or 3D. Name their axes, such as "TZYX".')
    letters = "".join(letter for letter in (axes or SPACE[-len(shape) :]).upper() if letter not in CHANNELS)
    return Axes.of(shape, letters, slices)


def _beside(other: Any, layout: Axes, name: str) -> Any:
    if other is not None:
        check_shape(other := readable(other), layout.shape, name, "array of labels")
    return other


def _channels(
    image: Any, layout: Axes, axes: str | None, frame: Frame, names: Sequence[str]
) -> list[Channel]:
    if isinstance(image, Mapping):
        return [
            Channel("_".join(filter(None, [str(name), channel.name])), channel.values)
            for name, each in image.items()
            for channel in _channels(each, layout, axes, frame, ())
        ]
    image = readable(image)
    if image.dtype.kind not in "biuf":
        raise TypeError(f"The image must hold real numbers, not {image.dtype}.")
    own = Axes.of_array(image, layout.letters if image.shape == layout.shape else axes, layout.slices)
    if own.label_shape != layout.shape:
        raise ValueError(
            f"The image has shape {image.shape}, but the labels have shape {layout.shape}. "
            'If it has channels, name its axes, such as "CYX".'
        )
    return channels_of(image, own, frame, names)
