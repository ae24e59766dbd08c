import numpy as np
from hypothesis import given
from oracles import small_maps
from scipy import ndimage

import napari_ucm as ucm
from napari_ucm.hierarchy.doubts import next_doubt


def test_the_walls_nearest_the_level_come_first():
    ridges = np.zeros((6, 70))
    ridges[:, 10::10] = 1, 0.55, 0.95, 0.02, 0.4, 0.05
    tree = ucm.build(ridges, orient=False)
    answered, asked = np.zeros(6, bool), []
    while (doubt := next_doubt(tree, tree.table(0.5), 0.5, answered)) is not None:
        answered[doubt.boundaries] = True
        asked.append((doubt.join, *tree.graph.means[doubt.boundaries].round(2)))
    assert (sorted(asked[:2]), len(asked)) == ([(False, 0.4), (True, 0.55)], 6)


@given(small_maps(masked=True))
def test_the_sides_of_a_doubt_are_connected_and_touch(values):
    tree = ucm.build(values, orient=False)
    table, answered = tree.table(), np.zeros(len(tree.graph.boundaries), bool)
    for _ in range(3):
        if (doubt := next_doubt(tree, table, tree.suggested, answered)) is None:
            break
        one, other = np.isin(tree.leaves, doubt.one), np.isin(tree.leaves, doubt.other)
        assert [ndimage.label(mask)[1] for mask in (one, other, one | other)] == [1, 1, 1]
        assert not (one & other).any()
        assert len(np.unique(table[tree.leaves[one | other]])) == 1 + doubt.join
        answered[doubt.boundaries] = True
