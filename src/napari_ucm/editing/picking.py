"""Picks: objects from clicks and boxes, with sharpened edges, as edits of a document."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from PIL import Image as Pillow

from ..core.arrays import Array
from ..core.jit import kernel
from ..core.runs import NO_RUNS, Runs, window_of
from ..detectors.clicks.models import ClickModel
from ..detectors.clicks.prompts import Click, Patch, Prompts, Rect, change_at
from ..hierarchy.partitions import flood
from ..image.axes import Frame
from .edit import Edit
from .editor import Editor

BILINEAR = Pillow.Resampling.BILINEAR
LEAST_ZOOM = 3.0  # up to this many pixels to one of the model's, its own outline is the better one
MOST_STEP = 4.0  # the enlargement between two redrawings
BLUR = 0.7  # of the coarser pixels; widens the strip in which the outline may move
SURE = 25  # of 255: a place this near to 0 or 255 keeps its side
PULL = 0.25  # toward the coarse outline, against the image's edges; holds it where no edge shows
HALF_EDGE = 60.0  # the step in grey levels that counts half as much as the strongest


def sharpened(chances: Patch, window: Rect, photo: Pillow.Image) -> Array:
    """The mask within `window`. It is enlarged in steps, and each redraws a strip by a seeded watershed."""
    zooms = np.divide(chances.window.shape, chances.values.shape)
    if zooms.max() <= LEAST_ZOOM:
        return chances.seen_through(window, window.shape) > 0.5
    steps = math.ceil(math.log(zooms.max(), MOST_STEP))
    shrinks = np.maximum(zooms, 1) ** np.linspace(1, 0, steps + 1)[:, None]
    first, *shapes = np.rint(window.shape / shrinks).clip(1).astype(int).tolist()
    values = Patch(chances.window, _strip(chances.values)).seen_through(window, first)
    box = window.left, window.top, window.right, window.bottom
    for left, (height, width) in zip(range(steps - 1, -1, -1), shapes, strict=True):
        soft = Pillow.fromarray((values * 255).astype(np.uint8)).resize((width, height), BILINEAR)
        seen = photo.resize((width, height), Pillow.Resampling.BOX, box) if left else photo.crop(box)
        mask = _redrawn(np.asarray(soft), np.asarray(seen))
        if left:
            values = _strip(mask.astype(np.float32))
    return mask


def _strip(chances: Array) -> Array:
    """0 or 1, but for a ramp across the outline. Wide doubt must not let the outline wander."""
    inside = chances > 0.5
    at_outline = scipy.ndimage.maximum_filter(inside, 3) != scipy.ndimage.minimum_filter(inside, 3)
    blurred = scipy.ndimage.gaussian_filter(np.where(at_outline, chances, inside), BLUR)
    return np.where((blurred > 0.5) == inside, blurred, chances)  # a thin part outlasts the blur


def _redrawn(soft: Array, rgb: Array) -> Array:
    mask, area = soft > 127, np.zeros(soft.shape, np.int32)
    relief = np.zeros(soft.shape, np.float32)
    shore = np.array(_survey(soft, rgb, area, relief), np.int64)
    pixels, sides = flood(area, relief, shore, mask.flat[shore], int(np.count_nonzero(area)))
    mask.flat[pixels] = sides
    return mask


@kernel
def _survey(soft: Array, rgb: Array, area: Array, relief: Array) -> list[int]:
    """Mark the unsure strip and its shore in `area`, give the strip its relief, and list the shore."""
    height, width = soft.shape
    shore = []
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            if SURE < soft[y, x] < 255 - SURE:
                left, right = max(x - 1, 0), min(x + 1, width - 1)
                squares = 0.0
                for channel in range(3):
                    across = along = 0.0
                    for row, column in ((up, left), (y, x), (down, right)):
                        across += float(rgb[row, right, channel]) - float(rgb[row, left, channel])
                        along += float(rgb[down, column, channel]) - float(rgb[up, column, channel])
                    squares += across**2 + along**2
                step = math.sqrt(squares) / 3
                area[y, x] = 1
                relief[y, x] = step / (step + HALF_EDGE) + PULL * (1 - abs(soft[y, x] / 127.5 - 1))
                for row, column in ((up, x), (down, x), (y, left), (y, right)):
                    if not area[row, column] and not SURE < soft[row, column] < 255 - SURE:
                        area[row, column] = 1
                        shore.append(row * width + column)
    return shore


Taken = Callable[[Rect], Array]  # true where a window's pixels belong to something else

STROKE_STEP, MOST_STROKE_CLICKS = 12, 6  # pixels between the clicks of a stroke, if it is short

SPECK = 0.01  # of the object's area; smaller parts and holes are noise
FRINGE = 3  # how many of the model's pixels around a change are mended with it,
SPREAD = 1.5  # or this many times the root of its area: a large change has a large neighbourhood,
FARTHEST = 0.2  # up to this share of the model's window


class Pick(NamedTuple):
    prompts: Prompts = Prompts()
    mask: Patch | None = None  # one bool for each pixel
    answer: Patch | None = None  # the model's last

    @classmethod
    def of(cls, mask: Patch | None) -> Pick:
        """An object that is there already, as if its middle had been clicked."""
        if mask is None:
            return cls()
        step = -(-max(mask.window.shape) // 128)
        depth = scipy.ndimage.distance_transform_edt(np.pad(mask.values[::step, ::step], 1))[1:-1, 1:-1]
        row, column = np.multiply(np.unravel_index(depth.argmax(), depth.shape), step) + mask.window[:2]
        return cls(Prompts((Click(int(row), int(column), True),) if depth.any() else ()), mask)

    def clicked(self, model: ClickModel, clicks: Sequence[Click], taken: Taken | None = None) -> Pick:
        """After one click, or several of one sign. They only add, or only remove, and only around them."""
        positive = clicks[0].positive
        places = {click[:2] for click in clicks}
        earlier = [click for click in self.prompts.clicks if click[:2] not in places]
        prompts = Prompts((*earlier, *clicks), self.prompts.box, len(clicks))
        if self.mask is None and not positive:
            return self._replace(prompts=prompts)
        answer = _cleaned(model.answer(prompts, self.mask, self.answer), prompts.clicks)
        chances, change = change_at(prompts.newest, answer, self.mask)
        chances, reach = _near(change, chances, SPREAD if self.mask else 0, positive)
        changed = sharpened(chances, reach, model.photo) == positive
        for click in clicks:
            changed[click.window.slices_in(reach)] = True
        if taken and positive:
            changed &= ~taken(reach)
        window = Rect.around([reach, self.mask.window] if self.mask else [reach])
        mask = self.mask.pixels(window) if self.mask else np.zeros(window.shape, bool)
        mask[reach.slices_in(window)][changed] = positive
        return Pick(prompts, Patch(window, mask).trimmed(), answer)

    @classmethod
    def boxed(cls, model: ClickModel, box: Rect, taken: Taken | None = None) -> Pick:
        """The object that fills a box."""
        prompts = Prompts(box=box)
        answer = _cleaned(model.answer(prompts, None, None), ())
        reach = box.grown(1.1, 0, (model.photo.height, model.photo.width))
        mask = sharpened(answer, reach, model.photo)
        return cls(prompts, Patch(reach, mask & ~taken(reach) if taken else mask).trimmed(), answer)


def warm_up(model: ClickModel) -> None:
    """Wait for what the model prepares, and load the kernels that a click needs."""
    model.answer(Prompts((Click(0, 0, True),)), None, None)
    window = Rect(0, 0, 16, 16)
    photo = model.photo.resize(window.shape, box=(0, 0, 1, 1))
    sharpened(Patch(window, np.eye(2, dtype=np.float32)), window, photo)


def clicks_along(points: Array, positive: bool) -> list[Click]:
    """A few clicks, evenly spaced on the line through some pixels."""
    gone = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])
    places = np.linspace(0, gone[-1], min(MOST_STROKE_CLICKS, 1 + math.ceil(gone[-1] / STROKE_STEP)))
    pixels = np.rint([np.interp(places, gone, axis) for axis in points.T]).astype(int).T
    return [Click(row, column, bool(positive)) for row, column in pixels.tolist()]


def _cleaned(answer: Patch, clicks: Sequence[Click]) -> Patch:
    """Without specks and pinholes, but for those that were clicked."""
    window, chances = answer.window, answer.values.copy()
    least = SPECK * np.count_nonzero(chances > 0.5)
    places = np.reshape([click[:2] for click in clicks], (-1, 2)) - window[:2] + 0.5
    cells = (places * chances.shape / window.shape).astype(int).clip(0, np.subtract(chances.shape, 1))
    for is_inside in (True, False):
        parts, _ = scipy.ndimage.label((chances > 0.5) == is_inside, np.ones((3, 3)) if is_inside else None)
        is_small = np.bincount(parts.ravel()) < least
        is_small[0] = is_small[parts[tuple(cells.T)]] = False
        chances[is_small[parts]] = not is_inside
    return Patch(window, chances)


def _near(change: Patch, chances: Patch, spread: float, positive: bool) -> tuple[Patch, Rect]:
    """The chances, asking for nothing beyond the neighbourhood of a change; and a window around that."""
    reach = np.clip(spread * math.sqrt(change.values.sum()), FRINGE, FARTHEST * len(change.values))
    distance = scipy.ndimage.distance_transform_edt(~change.values)
    values = np.where(distance <= reach, chances.values, np.float32(not positive))
    around = Patch(change.window, distance <= reach + 2).extent()
    return Patch(chances.window, values), around or change.window


Step = Callable[[Pick, Taken], Pick]


class PickSession:
    """Remembers the clicks behind each state of the last object, so that they outlive undo and redo."""

    def __init__(self, editor: Editor, frame: Frame) -> None:
        self.editor, self.document, self.frame = editor, editor.document, frame
        self.label: int | None = None
        self._states: list[tuple[Runs, Pick]] = []

    def owner(self, pixel: Array, over_fill: bool = False) -> int | None:
        """The object at a pixel, which no pick of another may touch."""
        return int(self._owners(over_fill)(Rect.holding(pixel[None]))[0, 0]) or None

    def taken(self, label: int | None, over_fill: bool = False) -> Taken:
        """The pixels of the other objects as they are now. It can be called on any thread."""
        owners = self._owners(over_fill)
        return lambda window: ((found := owners(window)) != 0) & (found != label)

    def take(self, step: Step, label: int | None, name: str | None, over_fill: bool = False) -> int | None:
        """Change an object, or make one of the class `name`. Returns its id, if it has pixels left."""
        edit = Edit(self.document, self.frame)
        edit.require_unlocked([label or 0])
        before = edit.result.pixels_of([label]) if label else NO_RUNS
        pick = step(self._pick_of(label, before), self.taken(label, over_fill))
        after = self.runs(pick)
        if after.same_as(before):
            return label
        names = {}
        if label is None:
            label = int(edit.free_ids(1)[0])
            names = {label: name} if name else {}
        erase = self._fill_holds_objects or after.empty  # what is removed must not come back as a region
        with self.document.annotations.step():
            self.editor.put(self.frame, after.with_value(label), names)
            self.editor.trim(self.frame, label, before.outside(after), erase)
        self._states = [*(self._states if label == self.label else []), (after, pick)]
        self.label = label
        return None if after.empty else label

    def runs(self, pick: Pick) -> Runs:
        if pick.mask is None:
            return NO_RUNS
        return Runs.of_box(pick.mask.values.view(np.uint8), pick.mask.window[:2], self.document.space_shape)

    def _pick_of(self, label: int | None, pixels: Runs) -> Pick:
        if pixels.empty:
            return Pick()
        for runs, pick in reversed(self._states if label == self.label else []):
            if runs.same_as(pixels):
                return pick
        (top, left), mask = pixels.crop(self.document.space_shape, np.uint8)
        return Pick.of(Patch(Rect(top, left, top + len(mask), left + mask.shape[1]), mask > 0).trimmed())

    @property
    def _fill_holds_objects(self) -> bool:
        """Regions on a background are things, such as cells. Those that tile a photo are not."""
        result = self.document.result(self.frame)
        found_outside = self.document.source.mask is None and result.tree.has_background
        return result.fill != "nothing" and bool(found_outside or not result.unfiltered.table[1:].all())

    def _owners(self, over_fill: bool) -> Callable[[Rect], Array]:
        result = self.document.result(self.frame)
        labelling = result.labelling
        if over_fill or not self._fill_holds_objects:
            labelling = labelling._replace(table=np.zeros_like(labelling.table), patch=result.foreground.runs)
        return lambda window: labelling.draw(result.tree, window_of(window.slices))
