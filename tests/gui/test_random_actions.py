"""Random work, against a model that holds plain arrays. All that shows the result must show the same one."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import tifffile
from oracles import same_partition, smooth_noise
from qtpy.QtCore import Qt
from windows import Mouse, click, click_tab, settle

import napari_ucm as ucm
from napari_ucm.gui.panels.level import LevelPanel
from napari_ucm.gui.panels.scores import ScorePanel
from napari_ucm.gui.work.classes import classes_of
from napari_ucm.gui.work.tasks import JobGroup, Runner
from napari_ucm.measure.filters import Keep

SHAPE = (24, 28)
TRUTH = np.kron([[1, 2], [3, 4]], np.ones((12, 14), int))
SEED_LABELS = 0, 1, 2, 3  # which regions of the cut and objects have too
ERASED = -1
NOWHERE = np.zeros(SHAPE, bool)


class Shape(NamedTuple):
    mask: np.ndarray
    place: int
    is_region: bool  # of the cut; these never overlap each other


class Marks(NamedTuple):
    """All that undo covers. `zeros` holds `ERASED`, or a lower number for each deleted region."""

    seeds: np.ndarray = np.zeros(SHAPE, int)
    assigned: np.ndarray = np.zeros(SHAPE, int)
    zeros: np.ndarray = np.zeros(SHAPE, int)
    objects: dict[int, Shape] = {}  # noqa: RUF012
    locked: frozenset = frozenset()
    fill: str | None = None
    unseeded: str = "cut"
    least: int = 0
    fill_holes: bool = False
    made_on: object = None
    inherited: np.ndarray = NOWHERE

    @property
    def in_order(self):
        return sorted(self.objects, key=lambda label: (self.objects[label].place, label))

    @property
    def front(self):
        front = self.zeros
        for label in self.in_order:
            front = np.where(self.objects[label].mask, label, front)
        return front

    @property
    def front_place(self):
        return max((each.place for each in self.objects.values()), default=0) + 1

    def inherited_on(self, tree):
        marked = (self.front != 0) | (self.assigned > 0)
        return marked & self.inherited if self.made_on == tree else marked

    def without(self, pixels, labels):
        """These objects lose these pixels, unless they are locked."""
        left = {
            label: each._replace(mask=each.mask & ~pixels) if label in set(labels) - self.locked else each
            for label, each in self.objects.items()
        }
        return self._replace(objects={label: each for label, each in left.items() if each.mask.any()})

    def having(self, label, shape):
        return self._replace(objects=self.objects | {label: shape} if shape.mask.any() else self.objects)

    def unassigned(self, pixels):
        return self._replace(assigned=self.assigned * ~pixels)


class User:
    def __init__(self, viewer, folder, seed):
        self.viewer, self.folder, self.random = viewer, folder, np.random.default_rng(seed)
        self.truth, self.marks, self.threshold = viewer.add_labels(TRUTH, name="truth"), Marks(), 0.4
        self.level, self.scores = LevelPanel(Runner(), JobGroup()), ScorePanel(viewer)
        self.scores.native.show()  # hidden, it would score nothing
        self.tree = self.new_tree()
        self.tree.annotations.threshold = self.threshold
        self.show(self.tree)

    def show(self, tree):
        self.view, self.done, self.undone = ucm.show(tree, self.viewer), [], []
        self.level.set_view(self.view)
        self.scores.set_view(self.view)

    def new_tree(self):
        self.tree_number = self.random.integers(99)
        return ucm.build(smooth_noise(SHAPE, 1, self.tree_number))

    def pixel(self):
        return tuple(self.random.integers(SHAPE).tolist())

    @property
    def canvas(self):
        return np.array(self.view.regions_layer.data).astype(int)

    @property
    def current_fill(self):
        is_seeded = self.marks.seeds.any() or self.marks.assigned.any()
        return self.marks.fill or ("seeds" if is_seeded else self.marks.unseeded)

    def expected(self):
        """Without holes filled. Objects have their ids; seed labels are above 10**5, regions above 10**6."""
        marks, fill, under = self.marks, self.current_fill, np.zeros(SHAPE, int)
        if fill == "cut":
            cut, inherited = self.tree.cut(self.threshold).astype(int), marks.inherited_on(self.tree_number)
            under = (cut + 10**6) * (2 * np.bincount(cut.flat, inherited.flat) <= np.bincount(cut.flat))[cut]
        elif fill == "seeds" and marks.seeds.any():
            under = self.tree.propagate(marks.seeds).astype(int) + 10**5
        labels = np.where(marks.front != 0, marks.front.clip(0), under)
        labels = np.where(marks.assigned > 0, marks.assigned + 10**5, labels)
        _, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        return labels * (sizes[places.reshape(SHAPE)] >= marks.least)

    def edit(self, action, labels=(), then=None, **changes):
        """`labels` are those that it would change. `then` is called afterwards, and gives the new marks."""
        if self.marks.locked & set(labels):
            with pytest.raises(ValueError, match="locked"):
                action()
            return
        steps, canvas, before = len(self.view.annotations.done), self.canvas, self.marks
        action()
        added = len(self.view.annotations.done) - steps
        assert added == 1 or (added == 0 and np.array_equal(canvas, self.canvas))
        self.marks = (then() if then else before)._replace(**changes)
        if added:
            self.done.append(before)
            self.undone = []
        if added and then and before.made_on != self.tree_number:
            inherited = before.inherited_on(self.tree_number)
            self.marks = self.marks._replace(made_on=self.tree_number, inherited=inherited)
        if then and not (before.least or before.fill_holes):  # no edit changes the id of another region
            after = self.canvas
            for label in set(canvas.flat) - {0, *labels}:
                stays = (canvas == label) & (self.marks.front == before.front) & (after > 0)
                assert (after[stays & (self.marks.assigned == before.assigned)] == label).all()

    def seed_label_of(self, label):
        """0 unless the id stands for one."""
        is_there = (self.canvas == label) & (self.marks.front <= 0)
        assigned = self.marks.assigned[self.canvas == label]
        if label in self.marks.objects or not (
            assigned.any() or (self.current_fill == "seeds" and is_there.any())
        ):
            return 0
        return label % 1000

    def shape_of(self, label):
        """Of an object, or of the one that a region would become; with the holes that are filled."""
        is_region = self.current_fill == "cut" and not self.seed_label_of(label)
        shape = self.marks.objects.get(label) or Shape(NOWHERE, self.marks.front_place, is_region)
        return shape._replace(mask=shape.mask | (self.canvas == label))

    def build(self):
        self.tree = self.new_tree()
        self.view.replace_tree(self.tree)

    def slide(self):
        self.view.threshold = self.threshold = self.random.uniform(0.2, 0.7)

    def seed(self):
        pixel, label, seeds = self.pixel(), int(self.random.choice(SEED_LABELS)), self.marks.seeds.copy()
        self.view.seeds_layer.brush_size, seeds[pixel] = 1, label
        fill = {}
        if label and not self.marks.seeds.any() and self.marks.fill:
            fill = {"fill": None, "unseeded": "cut" if self.marks.fill == "cut" else "nothing"}
        self.edit(lambda: self.view.seeds_layer.paint(pixel, label), seeds=seeds, **fill)

    def choose_fill(self):
        if (fill := str(self.random.choice(["cut", "cut", "seeds", "nothing"]))) != self.current_fill:
            self.edit(lambda: setattr(self.level.fill, "value", fill), fill=fill)

    def merge(self):
        pixels, canvas, marks = (self.pixel(), self.pixel()), self.canvas, self.marks
        if len(labels := sorted({int(canvas[pixel]) for pixel in pixels} - {0})) == 2:
            kept, other = sorted(labels, key=lambda label: -(canvas == label).sum())
            is_seeded = any(map(self.seed_label_of, labels))
            places = [self.shape_of(label).place for label in labels if is_seeded or label in marks.objects]
            place, mask = max(places, default=marks.front_place), self.shape_of(other).mask
            mask = mask | self.shape_of(kept).mask
            for label in marks.locked:
                if (marks.objects[label].place, label) < (place, kept):
                    mask = mask & ~((marks.front == label) & (marks.assigned == 0))
            merged = marks.without(mask | ~mask, labels).unassigned(np.isin(canvas, labels))
            merged = merged.having(kept, Shape(mask, place, self.shape_of(kept).is_region))
            self.edit(lambda: self.view.merge(pixels), labels, lambda: merged)

    def split(self):
        pixel, marks = self.pixel(), self.marks
        if not (label := int(self.canvas[pixel])):
            return
        whole, is_seeded = self.shape_of(label), self.seed_label_of(label)
        cuts = (self.tree.cut(regions=count) for count in range(1, self.tree.n_leaves + 1))
        children = next((cut for cut in cuts if len(np.unique(cut[whole.mask])) > 1), None)

        def divided():
            """Which child has which id is read from the result."""
            objects = self.view.annotations.objects_of(())
            (new,) = {each.id for each in objects.in_order() if each.id > 0} - {label, *marks.objects}
            parts = [
                whole.mask & (children == children.flat[objects.get(id).pixels.starts[0]])
                for id in (label, new)
            ]
            assert parts[0].sum() >= parts[1].sum()
            after = marks.unassigned(whole.mask) if is_seeded else marks
            return after.having(label, whole._replace(mask=parts[0])).having(
                new, whole._replace(mask=parts[1])
            )

        if children is not None:
            self.edit(lambda: self.view.split(pixel), [label], divided)

    def delete(self):
        pixel, marks = self.pixel(), self.marks
        if label := int(self.canvas[pixel]):
            shown = self.canvas == label
            after = marks.without(~NOWHERE, [label]).unassigned(shown)
            zeros = np.where(shown, min(marks.zeros.min(), ERASED) - 1, marks.zeros)
            self.edit(lambda: self.view.delete(pixel), [label], lambda: after, zeros=zeros)

    def release(self):
        pixel, marks = self.pixel(), self.marks
        label = 0 if marks.assigned[pixel] else int(marks.front[pixel])
        after = marks.without(~NOWHERE, [label]).unassigned(marks.assigned == marks.assigned[pixel])
        zeros = marks.zeros * (marks.zeros != label)
        self.edit(lambda: self.view.release(pixel), [label], lambda: after, zeros=zeros)

    def brush(self):
        """Extend a region, make a new object, or erase."""
        (y, x), canvas, marks, mask = self.pixel(), self.canvas, self.marks, np.zeros(SHAPE, bool)
        mask[y : y + 8, x : x + 10] = True
        label = int(self.random.choice([canvas[y, x], canvas[y, x], self.view.free_ids()[0], 0]))
        free = mask & ~np.isin(marks.front, list(marks.locked))
        if label == 0:
            after = marks.without(free, marks.objects).unassigned(free)
            after = after._replace(zeros=np.where(free, ERASED, marks.zeros))
        elif seed := self.seed_label_of(label):
            after = marks._replace(assigned=np.where(free, seed, marks.assigned))
        elif free.any():
            own = marks.objects.get(label) or Shape(NOWHERE, marks.front_place, label in canvas)
            free = free if label in marks.objects else free | (canvas == label)
            others = {
                id: each for id, each in marks.objects.items() if id != label and (each.mask & free).any()
            }
            is_under_lock = marks.locked & set(marks.front[own.mask])
            if any(each.place >= own.place for each in others.values()) and not is_under_lock:
                own = own._replace(place=marks.front_place)
            losers = [id for id, each in others.items() if each.is_region and own.is_region]
            after = (
                marks.without(free, losers).unassigned(free).having(label, own._replace(mask=own.mask | free))
            )
        else:
            after = marks
        self.edit(lambda: self.view.paint(mask, label), [label], lambda: after)

    def reorder(self):
        if (label := int(self.canvas[self.pixel()])) in (marks := self.marks).objects:
            own, back = marks.objects[label], min(each.place for each in marks.objects.values()) - 1
            if self.random.random() < 0.5:
                after, passed = (
                    marks.having(label, own._replace(place=marks.front_place)),
                    marks.front[own.mask],
                )
                self.edit(lambda: self.view.bring_to_front(label), [label, *passed], lambda: after)
            else:
                after = marks.having(label, own._replace(place=back))
                self.edit(lambda: self.view.send_to_back(label), [label], lambda: after)

    def with_object(self, label):
        if label in self.marks.objects:
            return self.marks
        return self.marks.unassigned(self.canvas == label).having(label, self.shape_of(label))

    def classify(self):
        if label := int(self.canvas[self.pixel()]):
            name, after = str(self.random.choice(["cat", "<b>dog</b>"])), self.with_object(label)
            self.edit(
                lambda: self.view.classify(label, name),
                then=None if self.seed_label_of(label) else lambda: after,
            )
            assert self.view.result.classes[label] == name

    def lock(self):
        if label := int(self.canvas[self.pixel()]):
            locked, after = self.marks.locked ^ {label}, self.with_object(label)
            self.edit(lambda: self.view.lock(label, label in locked), then=lambda: after, locked=locked)

    def filter(self):
        least, fill_holes = int(self.random.choice([0, 0, 8, 20])), bool(self.random.random() < 0.25)
        keep = [Keep("pixels", least)] if least else []
        self.edit(lambda: self.view.filter(keep, fill_holes), least=least, fill_holes=fill_holes)

    def undo(self):
        self.view.regions_layer.undo()
        if self.done:
            self.undone.append(self.marks)
            self.marks = self.done.pop()

    def redo(self):
        self.view.seeds_layer.redo()
        if self.undone:
            self.done.append(self.marks)
            self.marks = self.undone.pop()

    def delete_a_layer(self):
        if layers := [one for one in self.viewer.layers if one not in (self.view.regions_layer, self.truth)]:
            self.viewer.layers.remove(layers[self.random.integers(len(layers))])

    def reopen(self):
        self.view.save(self.folder / "work.ucm")
        self.view.close()
        placed = {id: self.marks.objects[id]._replace(place=at) for at, id in enumerate(self.marks.in_order)}
        self.marks = self.marks._replace(objects=placed)
        self.show(ucm.load(self.folder / "work.ucm"))

    def check_against_the_model(self):
        canvas, expected = self.canvas, self.expected()
        assert self.level.fill.value == self.current_fill
        assert np.array_equal(self.view.seeds_layer.data, self.marks.seeds)
        shown = (expected > 0) & (expected < 10**5)
        assert np.array_equal(canvas[shown], expected[shown])
        masks = {
            each.id: each.pixels for each in self.view.annotations.objects_of(()).in_order() if each.id > 0
        }
        assert list(masks) == self.marks.in_order
        for label, mask in masks.items():
            assert np.array_equal(mask.pixels()[0], np.flatnonzero(self.marks.objects[label].mask))
        if not self.marks.fill_holes:
            assert same_partition(canvas, expected)
            assert np.array_equal(canvas == 0, expected == 0)
        listed = self.view.objects
        assert (
            self.marks.locked >= set(listed["id"][listed["locked"]]) >= self.marks.locked & set(canvas.flat)
        )

    def check_that_all_agree(self):
        view, canvas, folder = self.view, self.canvas, self.folder
        ids, sizes = np.unique(canvas[canvas > 0], return_counts=True)
        assert self.level.regions.value == view.n_regions == len(ids)
        settle(lambda: self.scores.busy)
        assert self.scores.model.values["vi"] == pytest.approx(ucm.compare(canvas, TRUTH).vi)
        view.export(folder / "labels.tif")
        assert np.array_equal(tifffile.imread(folder / "labels.tif"), canvas)
        view.export(folder / "table.csv")
        for table in (ucm.region_table(view.tree), pd.read_csv(folder / "table.csv")):
            assert (table["index"].tolist(), table["pixels"].tolist()) == (ids.tolist(), sizes.tolist())
            named = zip(table["index"], table.get("class", ()), strict=False)
            assert {label: name for label, name in named if name and name == name} == view.result.classes
        view.save(folder / "copy.ucm")
        reloaded = ucm.Editor(ucm.load(folder / "copy.ucm"))
        assert np.array_equal(reloaded.labels(), canvas)
        assert reloaded.objects.equals(view.objects)


RARE = ["build", "slide", "delete_a_layer", "reopen", "redo", "lock", "filter", "classify", "seed", "delete"]
COMMON = ["merge", "split", "brush", "brush", "release", "choose_fill", "undo", "reorder"]


@pytest.mark.parametrize("seed", range(3))
def test_canvas_count_scores_table_export_and_file_agree(model, tmp_path, seed):
    user = User(model, tmp_path, seed)
    try:
        for action in user.random.permutation(2 * RARE + 4 * COMMON):
            print(action)  # shown if the test fails
            getattr(user, action)()
            user.check_against_the_model()
            user.check_that_all_agree()
    finally:
        user.scores.let_go()
        user.level.unlink()


class Hand:
    """Real clicks and keys. `twin` gets only the call that the visible tool or the key stands for."""

    TOOLS = {"split": "s", "delete": "d", "release": "r", None: Qt.Key.Key_Escape}  # noqa: RUF012

    def __init__(self, viewer, dock, seed):
        self.viewer, self.dock, self.random, self.mouse = (
            viewer,
            dock,
            np.random.default_rng(seed),
            Mouse(viewer),
        )
        image = smooth_noise(SHAPE, 1, seed)
        self.view, self.twin = ucm.show(ucm.build(image), viewer, image=image), ucm.Editor(ucm.build(image))
        self.view.threshold = self.twin.annotations.threshold = 0.4
        classes_of(self.view).change(lambda classes: classes.including(["cat", "dog"]))
        self.tool = self.selected = None
        settle()
        viewer.reset_view()

    def one_of(self, choices):
        return list(choices)[self.random.integers(len(choices))]

    def take_by_key(self):
        tool = self.one_of(self.TOOLS)
        self.mouse.key(self.TOOLS[tool])
        self.tool, self.selected = tool, self.selected if tool or self.tool else None

    def take_by_button(self):
        self.tool = self.one_of(self.TOOLS)
        click(self.dock.toolbar.buttons[self.tool])

    def change_tab(self):
        click_tab(self.dock, self.one_of(["Correct", "Objects", "Measure", "Scores", "Files"]))

    def choose_layer(self):
        self.viewer.layers.selection.active = self.one_of([None, *self.viewer.layers])

    def choose_step(self):
        click(self.one_of(self.dock.level.steps.buttons.values()))
        click(self.dock.level.steps.buttons["regions"])

    def move_focus(self):
        click(self.dock.level.outlines)

    def click_canvas(self):
        pixel = tuple(self.random.integers(SHAPE).tolist())
        self.mouse.drag(pixel)
        with suppress(ValueError):  # such as where there is no region
            if self.tool is not None:
                getattr(self.twin, self.tool)(pixel)
            self.selected = None if self.tool == "delete" else int(self.twin.labels()[pixel]) or None

    def press_delete(self):
        self.mouse.key(Qt.Key.Key_Delete)
        if self.selected:
            self.twin.remove(self.selected)

    def press_digit(self):
        digit, name = self.one_of({"1": "cat", "2": "dog", "3": None}.items())
        self.mouse.key(digit)
        if self.selected and name:
            self.twin.classify(self.selected, name)

    def press_undo(self):
        self.mouse.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
        self.twin.undo()

    def check(self):
        labels = self.twin.labels()
        self.selected = self.selected if self.selected in labels else None
        assert [name for name, each in self.dock.toolbar.buttons.items() if each.native.isChecked()] == [
            self.tool
        ]
        assert np.array_equal(self.view.regions_layer.data, labels)
        assert (self.view.selected, self.view.objects.equals(self.twin.objects)) == (self.selected, True)
        assert {layer.mode for layer in self.viewer.layers} == {"pan_zoom"}


def test_nothing_changes_but_what_the_visible_tool_or_the_key_says(window, dock):
    hand = Hand(window, dock, 0)
    moves = ["take_by_button", "change_tab", "choose_layer", "move_focus", "press_delete", "press_undo"]
    moves += 2 * ["take_by_key", "press_digit"] + 4 * ["click_canvas"]
    for action in hand.random.permutation([*4 * moves, "choose_step"]):
        print(action, hand.tool, hand.selected)  # shown if the test fails
        getattr(hand, action)()
        hand.check()
    assert hand.twin.annotations.done
