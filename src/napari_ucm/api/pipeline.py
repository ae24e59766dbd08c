"""The one way from an image and its settings to a document: in the API, the widget and folders."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import MOST_PIXELS, frozen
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
from ..image.axes import Frame, FrameLayout
from ..image.image import Image
from ..io.read.checked import explained
from ..io.read.image_file import fits_in_memory
from ..io.read.images import read_image
from ..io.read.kinds import is_image
from ..io.settings_file import detector_digest, with_detector_near
from ..io.work.file import pixel_digest, read_document, sample_digest
from ..io.work.marks import summary_of

PIXEL_SHARE = 0.5  # of the memory; the rest is left for the graph


@dataclass(frozen=True)
class BuildOptions:
    """The arguments of `build` with these names."""

    merge: Merge | None = None
    min_size: int | None = None
    min_depth: float = 0
    store: PathLike | None = None
    blockwise: bool | None = None
    block: Sequence[int] | int | None = None
    memory: float | None = None

    def __post_init__(self) -> None:
        if self.min_size is not None and not self.min_size >= 0:
            raise ValueError(f"min_size is a number of pixels, and cannot be {self.min_size}.")
        if not 0 <= self.min_depth < math.inf:
            raise ValueError(f"min_depth is a height in the contour map, and cannot be {self.min_depth}.")
        if self.memory is not None and not self.memory > 0:
            raise ValueError(f"memory is a number of bytes, and cannot be {self.memory}.")
        if not isinstance(self.store, str | os.PathLike | None) or "://" in str(self.store):
            raise ValueError(f"The store must be the path of a folder, not {self.store}.")
        if self.store is not None and self.blockwise is False:
            raise ValueError("A store holds the results of blocks: leave out `store` or blockwise=False.")

    def applied(self, contours: Contours) -> Contours:
        """With the merge rule and the minimum size in place of the detector's own."""
        rule = merge_rule(contours.merge) if self.merge is None else self.merge
        if isinstance(contours.merge, MergeRule) and isinstance(rule, str) and rule == contours.merge.name:
            rule = contours.merge  # the detector's own version of a rule knows its level
        min_size = contours.min_size if self.min_size is None else self.min_size
        drop_small = contours.drop_small or self.min_size is not None
        return replace(contours, merge=merge_rule(rule), min_size=min_size, drop_small=drop_small)

    def wants_blocks(self, shape: Sequence[int], bytes_a_pixel: int, lazy: bool) -> bool:
        if self.blockwise is not None:
            return self.blockwise
        asked = lazy or self.store is not None or self.block is not None
        return asked or not self._fits(shape, bytes_a_pixel / PIXEL_SHARE)

    def require_whole(self, shape: Sequence[int], bytes_a_pixel: int, advice: str) -> None:
        if not self._fits(shape, bytes_a_pixel):
            raise TooLarge(
                f"An image of shape {tuple(shape)} is too large to hold whole: it needs about "
                f"{size_text(math.prod(shape) * bytes_a_pixel)} of memory, and there is "
                f"{size_text(self.memory or free_memory())}, for at most {MOST_PIXELS:,} pixels. {advice}"
            )

    def _fits(self, shape: Sequence[int], bytes_a_pixel: float) -> bool:
        pixels = math.prod(shape)
        if self.memory is None and pixels * bytes_a_pixel <= SURELY_FREE:
            return True
        return pixels <= MOST_PIXELS and pixels * bytes_a_pixel <= (self.memory or free_memory())


def contours_of(source: Source, frame: Frame, detector: Detector) -> Contours:
    axes, chosen = source.axes, channels_named(source, learned_names(detector))
    image = image_of(source, frame, chosen)
    chosen = chosen if source.settings.channel is None else [source.settings.channel]
    if chosen and (nuclei := getattr(detector, "nuclei", None)) is not None:
        if nuclei not in chosen:
            stained = axes.image(source.image, frame, nuclei).channels  # beside the channels of the cells
            image = replace(image, channels=frozen(np.concatenate([image.channels, stained])))
        detector = get_detector(detector, nuclei=[*chosen, nuclei].index(nuclei))
    if isinstance(detector, Function):
        detector = replace(detector, frame=_as_given(source, frame))
    if not source.labels:
        return detector(image)
    planes = [axes.of_labels.channels(each, frame)[0] for each in source.labels]
    labels = tuple(as_labellings(planes, image.shape))
    if isinstance(detector, LabelImage):
        found = Contours(shape_contours(labels, image.spacing), spacing=image.spacing)
    else:
        found = detector(image)
        if found.drop_small and found.mask is not None and len(labels) == 1:  # objects on a background
            found = with_waists(found, labels[0], image.spacing)
    # The labels say what is background, and the detector's idea of it must not hide any of them.
    return replace(found, labels=labels, mask=None if source.mask is None else image.mask, leaves=None)


def learned_names(detector: Detector) -> tuple[str, ...]:
    return getattr(getattr(detector, "model", None), "names", ())


def names_in(source: Source) -> tuple[str, ...]:
    """Those of its channels, if each has one of its own."""
    count = math.prod(source.axes.shape) // max(math.prod(source.axes.label_shape), 1)
    is_named = len(set(source.channels) - {""}) == len(source.channels) == count
    return source.channels if is_named and not source.axes.colour else ()


def channels_named(source: Source, names: Sequence[str]) -> list[int]:
    """Where a learned detector's channels are. Empty if the image has no names, or one channel is chosen."""
    if source.settings.channel is not None or not (names and names_in(source)):
        return []
    with explained(f"This detector needs the channels {', '.join(names)}."):
        return [channel_number(name, source.channels) for name in names]


def _as_given(source: Source, frame: Frame) -> Any:
    if (channel := source.settings.channel) is not None:
        return np.asarray(source.axes.channels(source.image, frame, channel)[0])
    return source.axes.frame_of(source.image, frame)[0]


PHOTO_DETECTORS = ("photo", "gradient", "canny", "mpb", "gpb")  # seeds start by weighing appearance
SAMPLED_AT, LARGEST_SAMPLED = (0.17, 0.5, 0.83), 1 << 24  # shares of a movie, and pixels of a frame


def segment_source(
    source: Source,
    options: BuildOptions | None = None,
    progress: Progress = silent,
    frame: Frame | None = None,
    detector: Any = None,
) -> Document:
    """Segment an image by its settings. The document's own settings are complete, and give it again.

    A single image is built at once, and of a movie only `frame`. `detector` and the options' `merge` go
    before the settings', and may be objects, which a settings file cannot hold.
    """
    detector, given = _chosen(source, detector, {})
    axes, settings, options = source.axes, source.settings, options or BuildOptions()
    merge = options.merge or settings.merge
    rule, (name, own) = merge if isinstance(merge, str) else None, _recorded(detector, given)
    source = replace(
        source,
        settings=replace(settings, detector=name, options=own, axes=axes.letters, merge=rule),
        image=as_it_is_now(source.image) if axes.frame_axes else source.image,
        labels=tuple(map(as_it_is_now, source.labels)),
        mask=None if source.mask is None else as_it_is_now(source.mask),
    )
    sample = sample_digest(source.image) if source.path else None
    source = replace(source, detector_digest=detector_digest(source.settings), sample_digest=sample)
    can_resume = name is not None and merge is rule and not source.labels
    segmenter = Segmenter(source, options, detector_for(source, detector))
    trees = Trees(axes.frame_layout, segmenter, can_resume=can_resume)
    if not axes.frame_axes:
        trees = Trees.of(trees.get((), progress), can_resume)  # lets go of the image
    elif frame is not None:
        trees.get(frame, progress)
    work = Annotations(**{choice: getattr(settings, choice) for choice in (*LEVEL, *FILTERS)})
    work.appearance = axes.colour and name in PHOTO_DETECTORS
    return Document(trees, source, work)


def open_work(path: PathLike, image: Any = None) -> Document:
    """A `.ucm` file. If it holds no image, that is the one given, or is read lazily from where it was."""
    if (suffix := Path(path).suffix.lower()) == ".mat":
        raise ValueError("load opens .ucm files. For a .mat, use Hierarchy.from_ucm(loadmat(path)['ucm2']).")
    if suffix != ".ucm" and is_image(Path(path)):
        raise ValueError("load opens .ucm files. For an image use read_image, and for labels read_labels.")

    def resume(source: Source, layout: FrameLayout) -> tuple[Source, Builder]:
        source = replace(source, settings=with_detector_near(source.settings, Path(path).resolve().parent))
        if image is not None:
            source = replace(source, image=image)
            if source.axes.label_shape != layout.shape:
                raise ValueError(f"The work is for shape {layout.shape}, but the image has {image.shape}.")
        elif source.image is None and source.path is not None:
            with suppress(ValueError, OSError):  # the work opens without it; a frame that needs it says so
                found = replace(source, image=read_image(source.path, scene=source.scene, lazy=True).data)
                if found.axes.label_shape == layout.shape and _is_unchanged(found, summary_of(path).digest):
                    source = replace(found, sample_digest=source.sample_digest or sample_digest(found.image))
        return source, Segmenter(source)

    return read_document(path, resume)


def _is_unchanged(source: Source, digest: int | None) -> bool:
    if digest is not None and fits_in_memory(source.image.shape, source.image.dtype):
        return pixel_digest(np.asarray(source.image)) == digest
    return source.sample_digest in (None, sample_digest(source.image))


def default_detector(source: Source, options: Iterable[str] = ()) -> Guess:
    """The one rule: what the pixels look like; or, if that lacks a setting given, "gradient" or "cells"."""
    guess = guess_detector(source.image, source.axes, source.settings.channel)
    for one in (guess, Guess("gradient", {}, ""), Guess("cells", {}, "")):
        if {*source.settings.options, *options} <= {each.name for each in fields(get_detector(one.detector))}:
            return one
    return guess


def _chosen(source: Source, detector: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """This detector, or else that of the settings, or else the default; and all its options."""
    options = source.settings.options | options
    if detector is not None or (detector := source.settings.detector) is not None:
        return detector, options
    guess = default_detector(source, options)
    return guess.detector, guess.options | options


def detector_for(source: Source, detector: Any = None, /, **options: Any) -> Detector:
    """With the number of each channel that its options name."""
    detector, options = _chosen(source, detector, options)
    numbers = {key: channel_number(options[key], source.channels) for key in options.keys() & CHANNEL_OPTIONS}
    found = get_detector(detector, **options | numbers)
    if isinstance(stain := getattr(found, "nuclei", None), str):  # the detector's own, as a learned one has
        found = get_detector(found, nuclei=channel_number(stain, source.channels or learned_names(found)))
    return found


def settled(detector: Detector, sources: Iterable[Source]) -> Detector:
    """The detector for all of these like images, from a few frames of each. Most detectors read none."""

    def sample() -> Iterator[Image]:
        for source in sources:
            layout = source.axes.frame_layout
            frames = dict.fromkeys(tuple(int(at * n) for n in layout.frame_shape) for at in SAMPLED_AT)
            for frame in frames if math.prod(layout.space_shape) <= LARGEST_SAMPLED else ():
                with suppress(ValueError, OSError):  # a bad frame is named when its turn comes
                    yield image_of(source, frame, channels_named(source, learned_names(detector)))

    return detector.settled(sample())


def bytes_a_pixel(source: Source, detector: Detector) -> int:
    """At the peak of detecting or of building, whichever is more."""
    axes, channel = source.axes, source.settings.channel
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
            own = {each.name: getattr(detector, each.name) for each in fields(detector)}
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
    if distinct.shape == array.shape:
        return frozen(array.copy())
    return np.broadcast_to(distinct.copy(), array.shape)


@dataclass(frozen=True)
class Segmenter:
    """Builds any one frame, also of saved work. It is no closure, so that a `Series` can be pickled."""

    source: Source
    options: BuildOptions = field(default_factory=BuildOptions)
    given: Detector | None = None  # in place of the one that the settings name

    @cached_property
    def _detector(self) -> Detector:
        if (source := self.source).image is None:
            where = f", and {source.path} is gone or has changed" if source.path else ""
            raise ValueError(
                f"It was not segmented before the work was saved. The file does not hold the image{where}. "
                "Give the image with load(path, image=)."
            )
        if not self.given and source.detector_digest not in (None, detector_digest(source.settings)):
            raise ValueError(
                f"It was not segmented before the work was saved, and {source.settings.detector} "
                "is gone or has changed. Put that detector back, or segment again: your marks are kept."
            )
        detector = self.given or detector_for(source)
        return settled(detector, [source]) if len(source.axes.frame_layout) > 1 else detector

    def __call__(self, frame: Frame, progress: Progress) -> Tree:
        with cancellable(progress) as report:
            return self._build(frame, self._detector, report)

    def _build(self, frame: Frame, detector: Detector, progress: Progress) -> Tree:
        source, settings, advice = self.source, self.source.settings, "Leave out blockwise=False."
        merge = self.options.merge or settings.merge
        options = replace(self.options, merge=merge, min_size=settings.min_size, min_depth=settings.min_depth)
        shape, size = source.axes.frame_layout.space_shape, bytes_a_pixel(source, detector)
        if not source.labels and options.wants_blocks(shape, size, is_lazy(source.image) and not frame):
            from .large import segment_large

            chosen = channels_named(source, learned_names(detector))
            if (tree := segment_large(source, frame, detector, options, progress, chosen)) is not None:
                return tree
            advice = "This detector needs the whole image: choose another one, or a coarser level."
        options.require_whole(shape, size, advice)
        progress("Detecting contours", 0)
        head_start.begin()
        contours, rest = options.applied(contours_of(source, frame, detector)), portion(progress, 0.4, 1)
        if options.blockwise or options.store is not None:
            from .large import build_large

            return build_large(contours, options, rest)
        return construct(contours, progress=rest, min_depth=options.min_depth, memory=options.memory)


def image_of(source: Source, frame: Frame, chosen: Sequence[int] = ()) -> Image:
    """With the `chosen` channels in that order, if there are any."""
    settings = source.settings
    image = source.axes.image(source.image, frame, settings.channel, settings.spacing, source.mask)
    return replace(image, channels=frozen(image.channels[list(chosen)])) if chosen else image
