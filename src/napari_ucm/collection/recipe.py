"""The recipe: what the user chose for all images, as `Settings`, and how it makes one image's result."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..api.pipeline import BuildOptions, default_detector, open_work, segment_source, settled
from ..core.progress import Progress, silent
from ..detectors.guess import Guess
from ..detectors.registry import get_detector
from ..editing.document import Document
from ..editing.settings import FILTERS, LEVEL, Settings
from ..editing.source import Source
from ..image.axes import Axes
from ..image.geometry import LENGTHS, converted
from ..io.read.image_file import ImageFile, fits_in_memory
from ..io.read.images import read_image
from ..io.read.labels import read_labels
from ..io.settings_file import detector_digest
from ..io.work.file import pixel_digest, sample_digest
from ..io.work.marks import summary_of
from ..measure.formulas import inputs_of
from .members import Member
from .records import Stamp, stamp_of

SAMPLE = 7  # images that are looked at to judge what suits them all
SAMPLED = ("usual_step", "usual_contrast")  # options that come from the sample, and not from the user
READING = ("detector", "options", "axes", "channel", "slices", "spacing")  # the settings that sway them
MADE_WITH = ("mask_is_shared", "detector_digest", "sample_digest")  # what saved work keeps of its source
MIXED_UNIT = "µm"  # for files whose units differ
CHANGED = "whose image has changed since the work was saved"  # why a report leaves some work out
_SIZED = re.compile(r"area|volume|centroid|perimeter|axis_|diameter|moments|inertia|speed")
TIMED = re.compile(r"^(time|speed)$")


class Opened(NamedTuple):
    """`misfit` is saved work that was left out, because it is for other pixels or other axes."""

    document: Document
    file: ImageFile
    misfit: Document | None = None
    keeps_outlines: bool = False

    def following(self, recipe: Settings) -> Opened:
        """Give the document the recipe's filters; and its level, unless it keeps its outlines."""
        for name in FILTERS if self.keeps_outlines else (*LEVEL, *FILTERS):
            setattr(self.document.annotations, name, getattr(recipe, name))
        self.document.annotations.mark_saved()
        return self


class ImageSpec(NamedTuple):
    """All that one image's result comes from. It is small, so that it can travel to another machine.

    `work` is the `.ucm` file with its marks, if it has one.
    """

    member: Member
    recipe: Settings
    work: Path | None = None
    is_done: bool = False
    mask: Path | None = None
    store: Path | None = None

    def open(self, progress: Progress = silent, read_whole: int = 0, needs_tree: bool = True) -> Opened:
        """The recipe's hierarchy with the image's marks on it. One that is done keeps its own, and its level.

        A lazy image of up to `read_whole` pixels is loaded. Without `needs_tree`, objects that fill the
        result alone get no new hierarchy.
        """
        progress("Reading", 0)
        file = read_image(self.member.path, scene=self.member.scene)
        if not isinstance(file.data, np.ndarray) and file.data.size <= read_whole:
            file = replace(file, data=np.asarray(file.data))
        source, limits = self._source_in(file), BuildOptions(store=self.store)
        if self.work is None:
            return Opened(segment_source(source, limits, progress), file)
        saved, is_for_file = open_work_of(self.work, file)
        is_own = not saved.trees.can_resume or saved.source.image is not file.data  # labels, or a crop
        keeps_outlines = self.is_done or is_own or (not needs_tree and saved.annotations.fill == "nothing")
        if not is_for_file or not (keeps_outlines or saved.shape == source.axes.label_shape):
            return Opened(segment_source(source, limits, progress), file, saved)
        if source.mask is None and not saved.source.mask_is_shared:
            source = replace(source, mask=saved.source.mask)
        if keeps_outlines or _same_hierarchy(saved.source, source):
            document, own = saved, replace(saved.source.settings, unit=self.recipe.unit)
            document.source = replace(saved.source, settings=own)
            if saved.source.image is file.data:
                own = replace(own, spacing=self.recipe.spacing)
                made_with = {name: getattr(saved.source, name) for name in MADE_WITH}
                document.source = replace(file.source(own, mask=saved.source.mask), **made_with)
        else:
            document = segment_source(source, limits, progress)
            document.take_work_of(saved)
        return Opened(document, file, None, keeps_outlines).following(self.recipe)

    def _source_in(self, file: ImageFile) -> Source:
        recipe, mask = self.recipe, None if self.mask is None else read_labels(self.mask, image=file)
        try:
            source = file.source(recipe, mask=mask)
        except ValueError as error:
            raise ValueError(f"{error} The option is --axes." if "axes" in str(error) else error) from error
        if (filtered := _sized_filters(recipe)) and recipe.unit and source.geometry.unit != recipe.unit:
            raise ValueError(
                f"{file.path and file.path.name} gives no pixel size, so {filtered[0]} cannot be filtered in "
                f"{recipe.unit}. Filter by pixels, or give the size."
            )
        return replace(source, mask_is_shared=mask is not None)


def open_work_of(work: Path, file: ImageFile) -> tuple[Document, bool]:
    """Saved work, and whether it is for this file's pixels. If for just those, it holds `file.data`."""
    saved_for = summary_of(work).digest
    can_compare = saved_for is not None and fits_in_memory(file.data.shape, file.data.dtype)
    if can_compare and pixel_digest(np.asarray(file.data)) == saved_for:
        return open_work(work, file.data), True
    saved = open_work(work)
    held = saved.source.image
    is_derived = isinstance(held, np.ndarray) and (held.shape != file.data.shape or not saved.source.path)
    if is_derived:  # a crop, a coarser level, or an array that was made from the file
        return saved, file.path is not None and file.path.stat().st_mtime <= work.stat().st_mtime
    if can_compare or ((sample := saved.source.sample_digest) and sample != sample_digest(file.data)):
        return saved, False
    try:  # only the shape is left to tell
        return open_work(work, file.data), True
    except ValueError:
        return saved, False


def _unsampled(settings: Settings) -> Settings:
    return replace(settings, options={k: v for k, v in settings.options.items() if k not in SAMPLED})


def _same_hierarchy(saved: Source, new: Source) -> bool:
    def built_by(source: Source) -> dict[str, Any]:
        values = _unsampled(source.settings).naming(new.channels).values()
        return {name: value for name, value in values.items() if name not in (*LEVEL, *FILTERS)}

    if saved.detector_digest not in (None, detector_digest(new.settings)):
        return False
    if saved.mask is None or new.mask is None or saved.mask is new.mask:
        return saved.mask is new.mask and built_by(saved) == built_by(new)
    return built_by(saved) == built_by(new) and np.array_equal(saved.mask, np.asarray(new.mask) != 0)


def sized_columns(columns: Sequence[str], recipe: Settings, inputs: re.Pattern[str] = _SIZED) -> list[str]:
    """Those whose values depend on the size of a pixel, or on other such inputs."""
    return [name for name in columns if any(map(inputs.search, inputs_of(name, recipe.columns)))]


def _sized_filters(recipe: Settings) -> list[str]:
    return sized_columns([keep.column for keep in recipe.keep], recipe)


def settle(recipe: Settings, members: Sequence[Member]) -> tuple[Settings, Guess | None]:
    """With one choice for all images where the recipe leaves one open; and the guess, if it took one."""
    if recipe.unit is None and recipe.spacing is None:
        units = {member.header.unit or "" for member in members if member.header} & LENGTHS.keys()
        recipe = replace(recipe, unit=MIXED_UNIT if len(units) > 1 else min(units, default=None))
    sample = tuple(members[:: max(math.ceil(len(members) / SAMPLE), 1)])
    values = {name: value for name, value in recipe.values().items() if name in READING}
    judged, guess = _judged(sample, json.dumps(values), tuple(stamp_of(member.path) for member in sample))
    return replace(recipe, detector=judged.detector, options=judged.options), guess


@lru_cache(8)
def _judged(sample: tuple[Member, ...], values: str, _: tuple[Stamp, ...]) -> tuple[Settings, Guess | None]:
    """With the detector that suits most of these images, and the options that make it treat them alike."""
    recipe, guess = Settings.of(json.loads(values)), None

    def of_each(find: Callable[[Source], Any]) -> Iterator[Any]:
        for member in sample:
            with suppress(ValueError, OSError):  # a bad file is named when its turn comes
                yield find(read_image(member.path, scene=member.scene, lazy=True).source(recipe))

    if recipe.detector is None and (guesses := list(of_each(default_detector))):
        guess = max(guesses, key=lambda one: sum(one[:2] == other[:2] for other in guesses))
        recipe = replace(recipe, detector=guess.detector, options=guess.options | recipe.options)
    if recipe.detector is not None and len(sample) > 1:
        with suppress(ValueError, OSError):  # and so is a bad setting
            options = {k: v for k, v in recipe.options.items() if k not in ("nuclei", "max_distance")}
            detector = settled(get_detector(recipe.detector, **options), of_each(lambda source: source))
            usual = {name: value for name in SAMPLED if (value := getattr(detector, name, None))}
            recipe = replace(recipe, options=recipe.options | usual)
    return recipe, guess if guess and guess.words else None


def recipe_of(settings: Settings, source: Source, file: ImageFile) -> Settings:
    """The settings of one image, less all that was read from its file. Its channels go by name."""
    geometry, axes = source.geometry, source.settings.axes
    spacing = geometry.spacing(axes or "")
    if spacing is not None:  # that of the full resolution
        letters = [letter for letter in axes or "" if letter in "ZYX"]
        spacing = tuple(size / geometry.step.get(at, 1) for size, at in zip(spacing, letters, strict=True))
    is_comparable = geometry.unit == file.unit or (geometry.unit in LENGTHS and file.unit in LENGTHS)
    if spacing and is_comparable and (own := file.geometry.spacing(axes or "")):
        sizes = [converted(size, file.unit, geometry.unit) for size in own]
        spacing = None if np.allclose(sizes, spacing, rtol=1e-5, atol=0) else spacing
    with suppress(ValueError):  # the file may name no axes, and have too many to assume
        axes = None if Axes.of_array(file.data, file.axes).letters == axes else axes
    unit = geometry.unit if spacing or _sized_filters(settings) else None
    return replace(_unsampled(settings).naming(source.channels), axes=axes, spacing=spacing, unit=unit)


def read_recipe(settings: Settings, source: Source) -> Settings:
    """As `recipe_of`, for any image. If its file is gone, its pixel size counts as the file's."""
    file = ImageFile(source.image)
    if source.path:
        file = replace(file, axes=source.settings.axes, geometry=source.geometry)
        with suppress(ValueError, OSError):
            file = read_image(source.path, scene=source.scene, lazy=True)
    return recipe_of(settings, source, file)


def with_detector(recipe: Settings, detector: str) -> Settings:
    """For `cells` or a learned one. The nuclei stay, and the size and the level are left to it."""
    options = {name: value for name, value in recipe.options.items() if name in ("nuclei", "max_distance")}
    level: dict[str, Any] = dict.fromkeys(LEVEL)
    return replace(recipe, detector=detector, options=options, merge=None, **level)


def with_changes(recipe: Settings, before: Settings, after: Settings, is_done: bool) -> Settings:
    """The recipe, with what the user changed on one image. The outlines of one that is done are its own."""
    before = _unsampled(before)
    changed = {name for name, value in vars(after).items() if value != getattr(before, name)}
    for together in (LEVEL, ("detector", "options")):
        if changed.intersection(together):
            changed.update(together)
    if is_done:
        changed &= {*FILTERS, "spacing", "unit"}
    if "spacing" in changed or (changed & set(FILTERS) and after.unit):
        changed.add("unit")
    elif after.spacing is None:
        changed.discard("unit")
    return replace(recipe, **{name: getattr(after, name) for name in changed})
