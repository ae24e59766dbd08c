"""Picks as edits of a document's frame. Each step is in its history at once, so nothing waits to be kept."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array
from ...core.runs import NO_RUNS, Runs, window_of
from ...detectors.clicks.prompts import Patch, Window
from ...image.axes import Frame
from ..edit import Edit
from ..editor import Editor
from .pick import Pick, Taken

Step = Callable[[Pick, Taken], Pick]


class PickSession:
    """Remembers the clicks behind each state of the last object, so that they outlive undo and redo."""

    def __init__(self, editor: Editor, frame: Frame) -> None:
        self.editor, self.document, self.frame = editor, editor.document, frame
        self.label: int | None = None
        self._states: list[tuple[Runs, Pick]] = []

    def owner(self, pixel: Array, over_fill: bool = False) -> int | None:
        """The object at a pixel, which no pick of another may touch."""
        return int(self._owners(over_fill)(Window.holding(pixel[None]))[0, 0]) or None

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
        return Pick.of(Patch(Window(top, left, top + len(mask), left + mask.shape[1]), mask > 0).trimmed())

    @property
    def _fill_holds_objects(self) -> bool:
        """Regions on a background are things, such as cells. Those that tile a photo are not."""
        result = self.document.result(self.frame)
        found_outside = self.document.source.mask is None and result.tree.has_background
        return result.fill != "nothing" and bool(found_outside or not result.unfiltered.table[1:].all())

    def _owners(self, over_fill: bool) -> Callable[[Window], Array]:
        result = self.document.result(self.frame)
        labelling = result.labelling
        if over_fill or not self._fill_holds_objects:
            labelling = labelling._replace(table=np.zeros_like(labelling.table), patch=result.foreground.runs)
        return lambda window: labelling.draw(result.tree, window_of(window.slices))
