import itertools

import numpy as np
import pytest
from hypothesis import given
from oracles import same_partition, small_maps, smooth_noise
from scipy import ndimage

import napari_ucm as ucm
from napari_ucm.hierarchy.best import Best, best_table
from napari_ucm.hierarchy.condensed import Condenser

RIDGES = np.array([[0, 2, 0, 7, 0, 3, 0]] * 2)  # ((1, 2) at 2, (3, 4) at 3) at 7


def test_a_tree_drawn_by_hand():
    tree = ucm.build(RIDGES, orient=False)
    assert tree.parents.tolist() == [0, 5, 5, 6, 6, 7, 7, 7]
    assert (sorted(tree.children(7)), len(tree.children(2))) == ([5, 6], 0)
    assert [tree.node_at((0, 6), level) for level in (0, 2, 3, 7)] == [4, 4, 6, 7]
    assert tree.cut(nodes=[6, 1])[0].tolist() == [2, 2, 0, 0, 1, 1, 1]
    assert tree.nodes().lifetime.tolist() == [0, 2, 2, 3, 3, 5, 4, 0]
    assert tree.best_cut([0, 1, 1, 1, -1, 3, 0, 3.5]).tolist() == [3, 5]
    assert tree.best_cut([0, 1, 1, 1, -1, 3, 0, 3.5], cover=True).tolist() == [7]


@given(small_maps(masked=True))
def test_each_row_describes_the_nodes_mask(values):
    spacing = (2.0, 0.5, 3.0)[: values.ndim]
    tree, image = ucm.build(values, spacing=spacing, orient=False), smooth_noise((*values.shape, 2))
    table, letters = tree.nodes(image), "zyx"[-values.ndim :]
    for node in range(1, len(tree.parents), 1 + len(tree.parents) // 8):
        mask, row = tree.mask(node), table.loc[node]
        places = np.argwhere(mask)
        assert (row.pixels, ndimage.label(mask)[1]) == (len(places), 1)
        assert [row[f"start_{letter}"] for letter in letters] == places.min(axis=0).tolist()
        assert [row[f"stop_{letter}"] - 1 for letter in letters] == places.max(axis=0).tolist()
        assert [row[f"centroid_{letter}"] for letter in letters] == pytest.approx(
            places.mean(axis=0) * spacing
        )
        assert row.mean_intensity_1 == pytest.approx(image[mask, 1].mean(), abs=1e-5)
        if row.lifetime:
            labels = tree.cut(row.height)
            assert np.array_equal(mask, labels == labels[tuple(places[0])])
            assert tree.node_at(places[0], row.height) == node


@pytest.mark.parametrize("seed", range(6))
def test_best_cut_equals_trying_every_set_of_nodes(seed):
    random = np.random.default_rng(seed)
    ridges = np.zeros((1, 13))
    ridges[0, 1::2] = random.random(6)
    ridges[0, 5] = np.nan if seed % 2 else 1
    tree = ucm.build(ridges, orient=False)
    scores = random.normal(0.5, 1, len(tree.parents))
    masks = {node: tree.mask(node) * 1 for node in range(1, len(scores))}
    sets = (nodes for count in range(8) for nodes in itertools.combinations(masks, count))
    best = max(
        (s for s in sets if np.max(sum(masks[n] for n in s)) <= 1), key=lambda s: scores[list(s)].sum()
    )
    assert tree.best_cut(scores).tolist() == list(best)


def test_a_stored_tree_has_the_same_nodes():
    values = smooth_noise((40, 50))
    whole, stored = ucm.build(values, orient=False), ucm.build(values, blockwise=True, block=16, orient=False)
    node = len(whole.parents) - 2
    assert np.allclose(stored.nodes(values), whole.nodes(values), equal_nan=True)
    assert np.array_equal(stored.mask(node).compute(), whole.mask(node))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda tree: tree.cut(nodes=[5, 1]), "node 1 lies inside"),
        (lambda tree: tree.cut(nodes=[5, 5]), "twice"),
        (lambda tree: tree.cut(nodes=[8]), "no node 8"),
        (lambda tree: tree.cut(2, nodes=[5]), "not both"),
        (lambda tree: tree.cut([5, 6]), r"cut\(nodes="),
        (lambda tree: tree.mask(-1), "no node -1"),
        (lambda tree: tree.best_cut([1, 2]), "one score for each"),
        (lambda tree: tree.best_cut([0, 1, np.nan, 1, 1, 1, 1, 1]), "node 2 is NaN"),
        (lambda tree: tree.nodes(np.ones((5, 5))), r"\(2, 7\).*\(5, 5\)"),
        (lambda tree: tree.remerged(lambda graph: graph.means * np.nan), "NaN"),
        (lambda tree: tree.remerged(lambda graph: graph.means[1:]), "each of the 3 boundaries"),
        (lambda tree: tree.remerged(-tree.graph.means), "0 or more"),
        (lambda tree: ucm.build(RIDGES, merge=lambda graph: None, orient=False), "each of the 3 boundaries"),
    ],
)
def test_wrong_arguments_are_named(call, words):
    with pytest.raises((ValueError, IndexError, TypeError), match=words):
        call(ucm.build(RIDGES, orient=False))


def test_weights_or_a_function_reorder_the_merges():
    tree = ucm.build(RIDGES, orient=False)
    for rule in ([5, 1, 9], lambda graph: np.array([5, 1, 9])):
        assert same_partition(tree.remerged(rule).cut(1)[0], [1, 1, 2, 2, 2, 2, 3])
    assert tree.heights.tolist() == [2, 3, 7]


@pytest.mark.parametrize("best", [Best("stable"), Best("size", 100)])
def test_each_region_gets_its_own_level(best):
    cells = np.kron(np.arange(16).reshape(4, 4) + 1, np.ones((10, 10), int))
    walls = (ndimage.morphological_gradient(cells, 3) > 0) * np.where(np.arange(40) < 18, 0.2, 1.0)
    walls[:, 18:22] = 1
    tree = ucm.build(5 + ndimage.gaussian_filter(walls, 1) + 0.02 * smooth_noise((40, 40), 0.5), orient=False)
    labels = tree.paint(best_table(tree, best))
    assert labels[5::10, 25::10].size == len(np.unique(labels[5::10, 25::10]))
    assert len(np.unique(labels[5::10, 5:20:10])) == (8 if best.size else 1)


@given(small_maps(masked=True))
def test_the_condensed_tree_is_a_part_of_the_tree(values):
    tree = ucm.build(values, orient=False)
    condenser, start = Condenser(tree.branches), tree.node_at((0,) * values.ndim)
    for branches in (condenser.top(5), condenser.around(start, 3)):
        for branch in branches:
            inner, outer = tree.mask(branch.bottom), tree.mask(branch.top)
            assert (inner <= outer).all()
            assert inner[tree.leaves == branch.leaf].all()
            assert condenser.node_on(branch, branch.high) == branch.top
            parent = tree.parents[branch.top]
            assert parent == branch.top or parent in [other.bottom for other in branches]
    assert any(condenser.holds(start, branch.leaf) for branch in branches)
