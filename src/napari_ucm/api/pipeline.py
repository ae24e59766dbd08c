"""The one way from an image and its settings to a document: in the API, the widget and folders."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import frozen
from ..core.files import PathLike
from ..core.lazy import is_lazy
from ..core.memory import CHANNEL_BYTES, ORIENTED_BYTES, SURELY_FREE, TooLarge, free_memory, size_text
from ..core.progress import Progress, cancellable, portion, silent
from ..detectors.base import Detector, Function
from ..detectors.given import LabelImage
from ..detectors.guess import Guess, guess_detector
from ..detectors.registry import DETECTORS, get_detector
from ..editing.annotations import Annotations
from ..editing.document import Builder, Document, Trees
from ..editing.settings import CHANNEL_OPTIONS, FILTERS, LEVEL, channel_number
from ..editing.source import Source
from ..hierarchy import head_start
from ..hierarchy.construct import construct
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import Merge, MergeRule, merge_rule
from ..hierarchy.tree import Tree
from ..hierarchy.votes import as_labellings, shape_contours, with_waists
from ..image.axes import Axes, Frame, FrameLayout
from ..image.image import Image
from ..io.read.kinds import is_image
from .limits import Limits


def contours_of(source: Source, frame: Frame, detector: Detector) -> Contours:
    axes, settings = source.axes, source.settings
    image = axes.image(source.image, frame, settings.channel, settings.spacing, source.mask)
    if settings.channel is not None and (nuclei := getattr(detector, "nuclei", None)) is not None:
        stained = axes.image(source.image, frame, nuclei).channels  # beside the one channel of the cells
        both = [image.channels] if nuclei == settings.channel else [image.channels, stained]
        image = replace(image, channels=frozen(np.concatenate(both)))
        detector = get_detector(detector, nuclei=len(both) - 1)
    if isinstance(detector, Function):
        detector = replace(detector, frame=_as_given(source, frame))
    if not source.labels:
        return detector(image)
    labels = tuple(
        as_labellings([axes.of_labels.channels(each, frame)[0] for each in source.labels], image.shape)
    )
    if isinstance(detector, LabelImage):
        found = Contours(shape_contours(labels, image.spacing), spacing=image.spacing)
    else:
        found = detector(image)
        if found.drop_small and found.mask is not None and len(labels) == 1:  # objects on a background
            found = with_waists(found, labels[0], image.spacing)
    # The labels say what is background, and the detector's idea of it must not hide any of them.
    return replace(found, labels=labels, mask=None if source.mask is None else image.mask, leaves=None)


def _as_given(source: Source, frame: Frame) -> Any:
    axes = source.axes
    if source.settings.channel is not None:
        return np.asarray(axes.channels(source.image, frame, source.settings.channel)[0])
    positions = {axes.label_letters[axis]: at for axis, at in zip(axes.frame_axes, frame, strict=True)}
    return source.image[tuple(positions.get(letter, slice(None)) for letter in axes.letters)]


PHOTO_DETECTORS = ("photo", "gradient", "canny", "mpb", "gpb")  # seeds start by weighing appearance
SAMPLED_AT, LARGEST_SAMPLED = (0.17, 0.5, 0.83), 1 << 24  # shares of a movie, and pixels of a frame


def segment_source(
    source: Source,
    limits: Limits | None = None,
    progress: Progress = silent,
    frame: Frame | None = None,
    *,
    detector: Any = None,
    merge: Merge | None = None,
) -> Document:
    """Segment an image by its settings. The document's own settings are complete, and give it again.

    A single image is built at once, and of a movie only `frame`. `detector` and `merge` go before the
    settings', and may be objects, which a settings file cannot hold.
    """
    if detector is None:
        source = with_detector(source)
        detector = source.settings.detector
    axes, settings = source.axes, source.settings
    merge = settings.merge if merge is None else merge
    name, options = _recorded(detector, settings.options)
    recorded = replace(
        settings,
        detector=name,
        options=options,
        axes=axes.letters,
        merge=merge if isinstance(merge, str) else None,
    )
    source = replace(
        source,
        settings=recorded,
        image=as_it_is_now(source.image) if axes.frame_axes else source.image,
        labels=tuple(map(as_it_is_now, source.labels)),
        mask=None if source.mask is None else as_it_is_now(source.mask),
    )
    build = _Segmenter.of(source, limits or Limits(), detector, merge)
    can_resume = name is not None and (merge is None or isinstance(merge, str)) and not source.labels
    trees = Trees(axes.frame_layout, build, can_resume=can_resume)
    if frame is not None or not axes.frame_axes:
        tree = trees.get(frame or (), progress)
        if not axes.frame_axes:  # lets go of the image
            trees = Trees.of(tree)
            trees.can_resume = can_resume
    work = Annotations(**{choice: getattr(settings, choice) for choice in (*LEVEL, *FILTERS)})
    work.appearance = axes.colour and name in PHOTO_DETECTORS
    return Document(trees, source, work)


def open_work(path: PathLike, image: Any = None) -> Document:
    """A `.ucm` file. If it holds no image, that is the one given, or is read lazily from where it was."""
    from ..io.work.file import read_document

    if (suffix := Path(path).suffix.lower()) == ".mat":
        raise ValueError("load opens .ucm files. For a .mat, use Hierarchy.from_ucm(loadmat(path)['ucm2']).")
    if suffix != ".ucm" and is_image(Path(path)):
        raise ValueError("load opens .ucm files. For an image use read_image, and for labels read_labels.")

    def resume(source: Source, layout: FrameLayout) -> tuple[Source, Builder]:
        if image is not None:
            source = replace(source, image=image)
            if source.axes.label_shape != layout.shape:
                raise ValueError(
                    f"The work is for shape {layout.shape}, but the image has shape {image.shape}."
                )
        elif source.image is None and source.path is not None:
            source = _with_image_from_file(source, layout)
        return source, _Resumed(source)

    return read_document(path, resume)


def _with_image_from_file(source: Source, layout: FrameLayout) -> Source:
    from ..io.read.images import read_image

    with suppress(ValueError, OSError):  # the work opens without it; a frame that needs it says so
        found = replace(source, image=read_image(source.path or "", scene=source.scene, lazy=True).data)
        if found.axes.label_shape == layout.shape:
            return found
    return source


def default_detector(source: Source) -> Guess:
    """The one rule: what the pixels look like; or, if that lacks a setting given, "gradient" or "cells"."""
    guess = guess_detector(source.image, source.axes, source.settings.channel)
    for each in (guess, Guess("gradient", {}, ""), Guess("cells", {}, "")):
        if source.settings.options.keys() <= {field.name for field in fields(get_detector(each.detector))}:
            return each
    return guess


def with_detector(source: Source) -> Source:
    """If its settings name none, with the default one."""
    if (settings := source.settings).detector is not None:
        return source
    found = default_detector(source)
    options = found.options | settings.options
    return replace(source, settings=replace(settings, detector=found.detector, options=options))


def detector_for(source: Source, detector: Any, options: dict[str, Any]) -> Detector:
    """With the number of each channel that its options name."""
    named = options.keys() & CHANNEL_OPTIONS
    return get_detector(
        detector, **options | {key: channel_number(options[key], source.channels) for key in named}
    )


def settled(detector: Detector, sources: Iterable[Source]) -> Detector:
    """The detector for all of these like images, from a few frames of each. Most detectors read none."""

    def sample() -> Iterator[Image]:
        for source in sources:
            layout, settings = source.axes.frame_layout, source.settings
            if math.prod(layout.space_shape) <= LARGEST_SAMPLED:
                for frame in dict.fromkeys(
                    tuple(int(at * n) for n in layout.frame_shape) for at in SAMPLED_AT
                ):
                    with suppress(ValueError, OSError):  # a bad frame is named when its turn comes
                        yield source.axes.image(
                            source.image, frame, settings.channel, settings.spacing, source.mask
                        )

    return detector.settled(sample())


def bytes_a_pixel(axes: Axes, channel: int | None, detector: Detector) -> int:
    """At the peak of detecting or of building, whichever is more."""
    channels = 1 if channel is not None else math.prod(axes.shape) // max(math.prod(axes.label_shape), 1)
    shape = axes.frame_layout.space_shape
    detecting = -(-detector.working_bytes(shape, channels) // max(math.prod(shape), 1))
    return max(ORIENTED_BYTES[len(shape)] + CHANNEL_BYTES * channels, detecting)


def _recorded(detector: Any, options: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The name and the options that give this detector. The name is None if there is no such thing."""
    if isinstance(detector, str | os.PathLike):
        return os.fspath(detector), options
    kind = type(detector)
    for name, entry in DETECTORS.items():
        if entry.location.endswith(f":{kind.__name__}") and entry.load() is kind:
            own = {field.name: getattr(detector, field.name) for field in fields(detector)}
            return name, {key: value for key, value in own.items() if value != getattr(kind(), key)} | options
    return None, options


def as_it_is_now(array: Any) -> Any:
    """A copy that the caller cannot change. Lazy and mapped arrays are files' contents, and stay so."""
    if is_lazy(array) or isinstance(array, np.memmap):
        return array
    array = np.asanyarray(array)
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    if distinct.nbytes > SURELY_FREE and distinct.nbytes > free_memory() / 2:
        raise TooLarge(
            f"A copy of this {size_text(distinct.nbytes)} array, from which frames are built later, does "
            "not fit in memory. Wrap it with dask.array.from_array to have it read in place."
        )
    return (
        frozen(array.copy())
        if distinct.shape == array.shape
        else np.broadcast_to(distinct.copy(), array.shape)
    )


@dataclass(frozen=True)
class Overrides:
    """For the detector's merge rule and minimum size. Calling it applies them to contours."""

    merge: Merge | None
    min_size: int | None

    def __post_init__(self) -> None:
        if self.min_size is not None and not self.min_size >= 0:
            raise ValueError(f"min_size is a number of pixels, and cannot be {self.min_size}.")

    def __call__(self, contours: Contours) -> Contours:
        rule = merge_rule(contours.merge) if self.merge is None else self.merge
        if isinstance(contours.merge, MergeRule) and isinstance(rule, str) and rule == contours.merge.name:
            rule = contours.merge  # the detector's own version of a rule knows its level
        min_size = contours.min_size if self.min_size is None else self.min_size
        drop_small = contours.drop_small or self.min_size is not None
        return replace(contours, merge=merge_rule(rule), min_size=min_size, drop_small=drop_small)


@dataclass(frozen=True)
class _Segmenter:
    """Builds any one frame. It is no closure, so that a `Series` can be pickled."""

    source: Source
    detector: Detector
    overrides: Overrides
    limits: Limits

    @classmethod
    def of(cls, source: Source, limits: Limits, detector: Any, merge: Merge | None) -> "_Segmenter":
        settings, limits = source.settings, replace(limits, min_depth=source.settings.min_depth)
        finder = detector_for(source, detector, settings.options)
        return cls(source, finder, Overrides(merge, settings.min_size), limits)

    @cached_property
    def _settled(self) -> Detector:
        is_movie = math.prod(self.source.axes.frame_layout.frame_shape) > 1
        return settled(self.detector, [self.source]) if is_movie else self.detector

    def __call__(self, frame: Frame, progress: Progress) -> Tree:
        with cancellable(progress) as report:
            return self._build(frame, report)

    def _build(self, frame: Frame, progress: Progress) -> Tree:
        source, axes, limits, advice = (
            self.source,
            self.source.axes,
            self.limits,
            "Leave out blockwise=False.",
        )
        shape = axes.frame_layout.space_shape
        pixel_bytes = bytes_a_pixel(axes, source.settings.channel, self.detector)
        given = frame, source.settings.channel, source.settings.spacing, source.mask
        if not source.labels and limits.wants_blocks(shape, pixel_bytes, is_lazy(source.image) and not frame):
            from .large import segment_large

            tree = segment_large(source.image, axes, *given, self._settled, self.overrides, limits, progress)
            if tree is not None:
                return tree
            advice = "This detector needs the whole image: choose another one, or a coarser level."
        limits.require_whole(shape, pixel_bytes, advice)
        progress("Detecting contours", 0)
        head_start.begin()
        contours = self.overrides(contours_of(source, frame, self._settled))
        rest = portion(progress, 0.4, 1)
        if limits.blockwise or limits.store is not None:
            contours.require_blockwise()
            from .large import build_large

            return build_large(contours, None, None, None, None, self.overrides, limits, rest)
        return construct(contours, None, None, rest, limits.min_depth, limits.memory)


@dataclass(frozen=True)
class _Resumed:
    """Builds the frames of saved work that were never visited."""

    source: Source

    def __call__(self, frame: Frame, progress: Progress) -> Tree:
        return self._segmenter(frame, progress)

    @cached_property
    def _segmenter(self) -> _Segmenter:
        source, settings = self.source, self.source.settings
        if source.image is None:
            where = f", and {source.path} is gone or has changed" if source.path else ""
            raise ValueError(
                f"It was not segmented before the work was saved. The file does not hold the image{where}. "
                "Give the image with load(path, image=)."
            )
        return _Segmenter.of(source, Limits(), settings.detector, settings.merge)
