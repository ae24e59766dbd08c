"""Random sessions, against a model that holds plain arrays."""

import numpy as np
import pytest
from oracles import same_partition, smooth_noise
from windows import settle

import napari_ucm as ucm

SHAPE = (24, 28)


class Session:
    def __init__(self, viewer, folder, seed):
        self.viewer, self.path, self.random = viewer, folder / "work.ucm", np.random.default_rng(seed)
        self.tree, self.threshold = self.new_tree(), 0.4
        self.view = ucm.show(self.tree, viewer)
        self.view.threshold = self.threshold
        self.seeds, self.fixed = np.zeros(SHAPE, int), np.zeros(SHAPE, int)
        self.done, self.undone = [], []

    def new_tree(self):
        return ucm.build(smooth_noise(SHAPE, 1, self.random.integers(99)))

    def pixel(self):
        return tuple(self.random.integers(SHAPE).tolist())

    def regions(self):
        return np.where(self.fixed > 0, self.fixed + 9999, self.tree.cut(self.threshold))

    def change(self, seeds, fixed):
        if not (np.array_equal(seeds, self.seeds) and np.array_equal(fixed, self.fixed)):
            self.done.append((self.seeds, self.fixed))
            self.seeds, self.fixed, self.undone = seeds, fixed, []

    def build(self):
        self.tree = self.new_tree()
        self.view.replace_tree(self.tree)

    def slide(self):
        self.view.threshold = self.threshold = self.random.uniform(0.2, 0.7)

    def paint(self):
        pixel, label, seeds = self.pixel(), int(self.random.integers(4)), self.seeds.copy()
        self.view.seeds_layer.brush_size, seeds[pixel] = 1, label
        self.view.seeds_layer.paint(pixel, label)
        self.change(seeds, self.fixed)

    def merge(self):
        pixels, regions = (self.pixel(), self.pixel()), self.regions()
        touched = {regions[pixel] for pixel in pixels}
        if len(touched) == 2:
            self.view.merge(pixels)
            self.change(
                self.seeds, np.where(np.isin(regions, list(touched)), self.fixed.max() + 1, self.fixed)
            )

    def split(self):
        pixel, regions = self.pixel(), self.regions()
        inside = regions == regions[pixel]
        cuts = (self.tree.cut(regions=count) for count in range(1, self.tree.n_leaves + 1))
        children = next((cut for cut in cuts if len(np.unique(cut[inside])) > 1), None)
        if children is not None:
            self.view.split(pixel)
            self.change(self.seeds, np.where(inside, children + self.fixed.max(), self.fixed))

    def undo(self):
        self.view.regions_layer.undo()
        if self.done:
            self.undone.append((self.seeds, self.fixed))
            self.seeds, self.fixed = self.done.pop()

    def redo(self):
        self.view.seeds_layer.redo()
        if self.undone:
            self.done.append((self.seeds, self.fixed))
            self.seeds, self.fixed = self.undone.pop()

    def delete_a_layer(self):
        layers = [layer for layer in self.viewer.layers if layer is not self.view.regions_layer]
        self.viewer.layers.remove(layers[self.random.integers(len(layers))])

    def save_and_load(self):
        self.view.save(self.path)
        self.viewer.layers.clear()
        self.view, self.done, self.undone = ucm.show(ucm.load(self.path), self.viewer), [], []


@pytest.mark.parametrize("seed", range(4))
def test_the_layers_always_match_the_model(model, tmp_path, seed):
    session = Session(model, tmp_path, seed)
    actions = [
        "build",
        "slide",
        "delete_a_layer",
        "save_and_load",
        "redo",
        *["paint", "merge", "split", "undo"] * 3,
    ]
    for action in session.random.choice(actions, 70):
        getattr(session, action)()
        assert same_partition(session.view.regions_layer.data, session.regions()), action
        assert np.array_equal(session.view.seeds_layer.data, session.seeds), action
        assert np.array_equal(session.view.seeded_layer.data, session.tree.propagate(session.seeds)), action
    settle()
