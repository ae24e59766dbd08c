"""An object in the making. Each prompt gives a new `Pick`, so undoing and previewing need no more."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...detectors.clicks.models import ClickModel
from ...detectors.clicks.prompts import Click, Patch, Prompts, Window, change_at
from .edges import sharpened

Taken = Callable[[Window], Array]  # true where a window's pixels belong to something else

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
    def of(cls, mask: Patch | None) -> "Pick":
        """An object that is there already, as if its middle had been clicked."""
        from scipy import ndimage

        if mask is None:
            return cls()
        step = -(-max(mask.window.shape) // 128)
        depth = ndimage.distance_transform_edt(np.pad(mask.values[::step, ::step], 1))[1:-1, 1:-1]
        row, column = np.multiply(np.unravel_index(depth.argmax(), depth.shape), step) + mask.window[:2]
        return cls(Prompts((Click(int(row), int(column), True),) if depth.any() else ()), mask)

    def clicked(self, model: ClickModel, clicks: Sequence[Click], taken: Taken | None = None) -> "Pick":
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
        window = Window.around([reach, self.mask.window] if self.mask else [reach])
        mask = self.mask.pixels(window) if self.mask else np.zeros(window.shape, bool)
        mask[reach.slices_in(window)][changed] = positive
        return Pick(prompts, Patch(window, mask).trimmed(), answer)

    @classmethod
    def boxed(cls, model: ClickModel, box: Window, taken: Taken | None = None) -> "Pick":
        """The object that fills a box."""
        prompts = Prompts(box=box)
        answer = _cleaned(model.answer(prompts, None, None), ())
        reach = box.grown(1.1, 0, (model.photo.height, model.photo.width))
        mask = sharpened(answer, reach, model.photo)
        return cls(prompts, Patch(reach, mask & ~taken(reach) if taken else mask).trimmed(), answer)


def warm_up(model: ClickModel) -> None:
    """Wait for what the model prepares, and load the kernels that a click needs."""
    model.answer(Prompts((Click(0, 0, True),)), None, None)
    window = Window(0, 0, 16, 16)
    sharpened(
        Patch(window, np.eye(2, dtype=np.float32)), window, model.photo.resize(window.shape, box=(0, 0, 1, 1))
    )


def clicks_along(points: Array, positive: bool) -> list[Click]:
    """A few clicks, evenly spaced on the line through some pixels."""
    gone = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])
    places = np.linspace(0, gone[-1], min(MOST_STROKE_CLICKS, 1 + math.ceil(gone[-1] / STROKE_STEP)))
    pixels = np.rint([np.interp(places, gone, axis) for axis in points.T]).astype(int).T
    return [Click(row, column, bool(positive)) for row, column in pixels.tolist()]


def _cleaned(answer: Patch, clicks: Sequence[Click]) -> Patch:
    """Without specks and pinholes, but for those that were clicked."""
    from scipy import ndimage

    window, chances = answer.window, answer.values.copy()
    least = SPECK * np.count_nonzero(chances > 0.5)
    places = np.reshape([click[:2] for click in clicks], (-1, 2)) - window[:2] + 0.5
    cells = (places * chances.shape / window.shape).astype(int).clip(0, np.subtract(chances.shape, 1))
    for is_inside in (True, False):
        parts, _ = ndimage.label((chances > 0.5) == is_inside, np.ones((3, 3)) if is_inside else None)
        is_small = np.bincount(parts.ravel()) < least
        is_small[0] = is_small[parts[tuple(cells.T)]] = False
        chances[is_small[parts]] = not is_inside
    return Patch(window, chances)


def _near(change: Patch, chances: Patch, spread: float, positive: bool) -> tuple[Patch, Window]:
    """The chances, asking for nothing beyond the neighbourhood of a change; and a window around that."""
    from scipy import ndimage

    reach = np.clip(
        spread * math.sqrt(np.count_nonzero(change.values)), FRINGE, FARTHEST * len(change.values)
    )
    distance = ndimage.distance_transform_edt(~change.values)
    values = np.where(distance <= reach, chances.values, np.float32(not positive))
    return Patch(chances.window, values), Patch(
        change.window, distance <= reach + 2
    ).extent() or change.window
