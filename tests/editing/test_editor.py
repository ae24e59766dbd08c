import dask.array as da
import numpy as np
import pytest
from oracles import same_partition, smooth_noise

import napari_ucm as ucm
from napari_ucm.core.runs import Runs
from napari_ucm.editing.corrections import node_levels
from napari_ucm.hierarchy.labelling import Labelling


@pytest.fixture(params=[(40, 50), (10, 24, 26)])
def editor(request):
    editor = ucm.Editor(ucm.build(smooth_noise(request.param, 1.2)))
    editor.annotations.regions = 6
    return editor


def pixel_in(labels, value):
    return tuple(np.argwhere(labels == value)[0])


def test_a_split_gives_the_two_children_and_the_slider_leaves_them(editor):
    tree = editor.document.tree()
    inside = tree.cut(regions=6) == 1
    children = next(cut for n in range(7, 999) if len(np.unique((cut := tree.cut(regions=n))[inside])) == 2)
    editor.split(pixel_in(inside, True))
    for regions in (1, 6, 30):
        editor.annotations.regions = regions
        assert same_partition(
            editor.regions(), np.where(inside, children.astype(int) + 999, tree.cut(regions=regions))
        )
        assert editor.regions().max() == len(np.unique(editor.regions()))
    editor.release(pixel_in(inside, True))
    assert len(editor.objects) == 1


def test_merging_then_undo_and_redo_are_exact(editor):
    before = editor.regions()
    editor.merge([pixel_in(before, 2), pixel_in(before, 5)])
    after = editor.regions()
    assert same_partition(after, np.where(before == 5, 2, before))
    editor.undo()
    assert np.array_equal(editor.regions(), before)
    assert not editor.annotations.unsaved
    editor.redo()
    assert np.array_equal(editor.regions(), after)
    assert editor.annotations.unsaved


@pytest.mark.parametrize("depth", [(), (5,)])
@pytest.mark.parametrize("reach", [(-3, 33), (6, 22)])
def test_a_line_splits_a_region_that_has_no_boundary_even_if_it_stops_short(depth, reach):
    editor = ucm.Editor(ucm.build(np.zeros((*depth, 30, 40))))
    with pytest.raises(ValueError, match="Draw a line"):
        editor.split((0,) * (len(depth) + 2))
    editor.split_along([(*[2] * len(depth), row, 15) for row in reach])
    labels = editor.regions()
    assert len(np.unique(labels[..., :15])) == len(np.unique(labels[..., 16:])) == 1
    assert labels.flat[0] != labels.flat[-1]


def test_growing_a_region_walks_through_every_node_above_it(editor):
    tree = editor.document.tree()
    pixel = tuple(side // 2 for side in tree.shape)
    nodes = {}
    for count in range(tree.n_leaves, 0, -1):
        cut = tree.cut(regions=count)
        nodes.setdefault((cut == cut[pixel]).sum(), (count, cut == cut[pixel]))
    assert node_levels(tree, tree.leaf_at(pixel)).tolist() == [count for count, _ in nodes.values()]
    editor.annotations.regions = tree.n_leaves
    for steps, (_, node) in enumerate(nodes.values()):
        assert np.array_equal(editor.region_around(pixel, steps).image(tree), node)


def test_an_assigned_label_does_not_spread(editor):
    regions = editor.regions()
    editor.assign(pixel_in(regions, 3), 300)
    assert np.array_equal(editor.seeded(), 300 * (regions == 3))


def test_marks_outlive_a_rebuild_even_with_other_axes():
    volume = smooth_noise((4, 20, 22))
    editor = ucm.Editor(ucm.segment(volume, "gradient"))
    editor.annotations.regions = 5
    editor.assign((1, 5, 5), 7)
    before = editor.seeded()
    for options in ({"scale": 3}, {"slices": True}, {"axes": "YTX"}, {}):
        editor.replace_tree(ucm.segment(volume, "gradient", **options))
        assert np.array_equal(editor.seeded(), before)
    with pytest.raises(ValueError, match=r"\(4, 20, 22\).*\(20, 22\)"):
        editor.replace_tree(ucm.build(volume[0]))


def test_a_correction_stays_in_its_frame():
    editor = ucm.Editor(series := ucm.segment(smooth_noise((3, 30, 30)), "gradient", axes="TYX"))
    editor.annotations.regions = 4
    editor.split((1, 4, 4))
    assert [frame.max() for frame in editor.regions()] == [4, 5, 4]
    assert np.array_equal(editor.regions()[::2], series.cut(regions=4)[::2])
    with pytest.raises(ValueError, match="one of the 3 frames"):
        editor.merge([(0, 1, 1), (1, 1, 1)])


@pytest.mark.parametrize("shape", [(7, 300), (5, 9, 130), (40, 3)])
@pytest.mark.parametrize("stored", [False, True])
def test_the_runs_of_some_leaves_are_those_of_their_image(shape, stored):
    values = smooth_noise(shape, 1)
    tree = (ucm.build(da.from_array(values, 32), block=32) if stored else ucm.build(values)).document.tree()
    random, leaves = np.random.default_rng(0), np.asarray(tree.leaves)
    for share in (0.02, 0.3, 1):
        table = random.integers(1, 3, tree.n_leaves + 1) * (random.random(tree.n_leaves + 1) < share)
        assert Labelling(table).runs(tree).same_as(Runs.of_array(table[leaves]))
