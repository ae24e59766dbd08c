"""Random work, against a model that holds plain arrays. All that shows the result must show the same one."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import tifffile
from oracles import same_partition, smooth_noise
from windows import settle

import napari_ucm as ucm
from napari_ucm.gui.panels.level import LevelPanel
from napari_ucm.gui.panels.scores import ScorePanel
from napari_ucm.gui.work.tasks import JobGroup, Runner
from napari_ucm.measure.filters import Keep

SHAPE = (24, 28)
TRUTH = np.kron([[1, 2], [3, 4]], np.ones((12, 14), int))
SEED_LABELS = 0, 5001, 5002, 5003  # far from the cut's, so that no object has to give up its id
ERASED = -1


class Marks(NamedTuple):
    """All that undo covers. `objects` holds ids, `ERASED`, or a lower number for each deleted region."""

    seeds: np.ndarray = np.zeros(SHAPE, int)
    objects: np.ndarray = np.zeros(SHAPE, int)
    locked: frozenset = frozenset()
    fill: str | None = None
    least: int = 0
    fill_holes: bool = False


class User:
    def __init__(self, viewer, folder, seed):
        self.viewer, self.folder, self.random = viewer, folder, np.random.default_rng(seed)
        self.truth, self.marks, self.threshold = viewer.add_labels(TRUTH, name="truth"), Marks(), 0.4
        self.level, self.scores = LevelPanel(Runner(), JobGroup()), ScorePanel(viewer)
        self.tree = self.new_tree()
        self.tree.annotations.threshold = self.threshold
        self.show(self.tree)

    def show(self, tree):
        self.view, self.done, self.undone = ucm.show(tree, self.viewer), [], []
        self.level.set_view(self.view)
        self.scores.set_view(self.view)

    def new_tree(self):
        return ucm.build(smooth_noise(SHAPE, 1, self.random.integers(99)))

    def pixel(self):
        return tuple(self.random.integers(SHAPE).tolist())

    @property
    def canvas(self):
        return np.array(self.view.regions_layer.data).astype(int)

    @property
    def current_fill(self):
        return self.marks.fill or ("seeds" if self.marks.seeds.any() else "cut")

    def expected(self):
        """Without holes filled."""
        marks, fill = self.marks, self.current_fill
        under = self.tree.cut(self.threshold).astype(int) + 10**6 if fill == "cut" else np.zeros(SHAPE, int)
        under = self.tree.propagate(marks.seeds) if fill == "seeds" else under
        labels = np.where(marks.objects != 0, marks.objects.clip(0), under)
        _, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        return labels * (sizes[places.reshape(SHAPE)] >= marks.least)

    def edit(self, action, labels=(), **changes):
        """`labels` are those that it would change. A function among the changes is called afterwards."""
        if self.marks.locked & set(labels):
            with pytest.raises(ValueError, match="locked"):
                action()
            return
        steps, canvas = len(self.view.annotations.done), self.canvas
        action()
        added = len(self.view.annotations.done) - steps
        assert added == 1 or (added == 0 and np.array_equal(canvas, self.canvas))
        if added:
            self.done.append(self.marks)
            self.undone = []
        self.marks = self.marks._replace(**{k: v() if callable(v) else v for k, v in changes.items()})

    def as_objects(self, parts):
        """Each part that is not 0 must have become an object, whose id is read from the result."""
        before, canvas = self.marks.objects, self.canvas

        def objects():
            result = self.view.result
            ids = result.unfiltered.image(result.tree).astype(int)
            assert same_partition(ids[parts > 0], parts[parts > 0])
            assert not np.isin(ids[parts > 0], np.append(canvas[parts == 0], 0)).any()
            return np.where(parts > 0, ids, before)

        return objects

    def build(self):
        self.tree = self.new_tree()
        self.view.replace_tree(self.tree)

    def slide(self):
        self.view.threshold = self.threshold = self.random.uniform(0.2, 0.7)

    def seed(self):
        pixel, label, seeds = self.pixel(), int(self.random.choice(SEED_LABELS)), self.marks.seeds.copy()
        self.view.seeds_layer.brush_size, seeds[pixel] = 1, label
        fill = None if label and not self.marks.seeds.any() else self.marks.fill
        self.edit(lambda: self.view.seeds_layer.paint(pixel, label), seeds=seeds, fill=fill)

    def choose_fill(self):
        if (fill := str(self.random.choice(["cut", "cut", "seeds", "nothing"]))) != self.current_fill:
            self.edit(lambda: setattr(self.level.fill, "value", fill), fill=fill)

    def merge(self):
        pixels, canvas = (self.pixel(), self.pixel()), self.canvas
        if len(labels := {canvas[pixel] for pixel in pixels} - {0}) == 2:
            objects = self.as_objects(np.isin(canvas, list(labels)) * 1)
            self.edit(lambda: self.view.merge(pixels), labels, objects=objects)

    def split(self):
        pixel, canvas = self.pixel(), self.canvas
        inside = canvas == canvas[pixel]
        cuts = (self.tree.cut(regions=count) for count in range(1, self.tree.n_leaves + 1))
        children = next((cut for cut in cuts if len(np.unique(cut[inside])) > 1), None)
        if children is not None and canvas[pixel]:
            objects = self.as_objects(children * inside)
            self.edit(lambda: self.view.split(pixel), [canvas[pixel]], objects=objects)

    def delete(self):
        pixel, canvas, before = self.pixel(), self.canvas, self.marks.objects
        if canvas[pixel]:
            objects = np.where(canvas == canvas[pixel], min(before.min(), ERASED) - 1, before)
            self.edit(lambda: self.view.delete(pixel), [canvas[pixel]], objects=objects)

    def release(self):
        pixel, before = self.pixel(), self.marks.objects
        objects = before * (before != before[pixel])
        self.edit(lambda: self.view.release(pixel), [before[pixel]], objects=objects)

    def brush(self):
        """Extend a region, make a new object, or erase."""
        (y, x), canvas, before, mask = self.pixel(), self.canvas, self.marks.objects, np.zeros(SHAPE, bool)
        mask[y : y + 4, x : x + 6] = True
        label = int(self.random.choice([canvas[y, x], self.view.free_ids()[0], 0]))
        free = mask & ~np.isin(before, list(self.marks.locked))
        if label and self.current_fill == "cut" and label not in before:
            free |= canvas == label
        objects = np.where(free, label or ERASED, before)
        self.edit(lambda: self.view.paint(mask, label), [label], objects=objects)

    def _with_object(self, label):
        before = self.marks.objects
        return before if label in before else np.where(self.canvas == label, label, before)

    def classify(self):
        if label := int(self.canvas[self.pixel()]):
            name = str(self.random.choice(["cat", "<b>dog</b>"]))
            is_seeded = self.current_fill == "seeds" and label in self.marks.seeds
            objects = self.marks.objects if is_seeded else self._with_object(label)
            self.edit(lambda: self.view.classify(label, name), objects=objects)
            assert self.view.result.classes[label] == name

    def lock(self):
        if label := int(self.canvas[self.pixel()]):
            locked = self.marks.locked ^ {label}
            self.edit(
                lambda: self.view.lock(label, label in locked),
                objects=self._with_object(label),
                locked=locked,
            )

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
        self.show(ucm.load(self.folder / "work.ucm"))

    def check_against_the_model(self):
        canvas, expected, objects = self.canvas, self.expected(), self.marks.objects
        assert self.level.fill.value == self.current_fill
        assert np.array_equal(self.view.seeds_layer.data, self.marks.seeds)
        shown = (objects > 0) & (expected > 0)
        assert np.array_equal(canvas[shown], objects[shown])
        if not self.marks.fill_holes:
            assert same_partition(canvas, expected)
            assert np.array_equal(canvas == 0, expected == 0)
        listed = self.view.objects
        assert set(listed["id"][listed["locked"]]) == self.marks.locked & set(canvas.flat)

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
COMMON = ["merge", "split", "brush", "release", "choose_fill", "undo"]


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
        user.scores.close()
        user.level.unlink()
