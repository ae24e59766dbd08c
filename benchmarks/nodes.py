"""From an array to area, mean intensity and the optimal cut, beside Higra; and the dendrogram's steps.

python benchmarks/nodes.py [higra] [dendrogram]
"""

import sys
from functools import partial

import higra as hg
import numpy as np
from building import photo_map
from timing import mosaic, print_table, seconds

import napari_ucm as ucm
from napari_ucm.hierarchy.condensed import Condenser

PENALTY = 0.5  # for each region, in the piecewise constant Mumford-Shah energy


def ours(strength: np.ndarray, image: np.ndarray) -> np.ndarray:
    tree = ucm.build(strength, orient=False)
    table = tree.nodes(image)
    return tree.cut(nodes=tree.best_cut(table.pixels * table.mean_intensity**2 - PENALTY, cover=True))


def higra_cut(tree: hg.Tree, sizes: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, ...]:
    area = hg.accumulate_sequential(tree, sizes, hg.Accumulators.sum)
    mean = hg.accumulate_sequential(tree, sums, hg.Accumulators.sum) / area
    return (
        area,
        mean,
        hg.cpp._labelisation_optimal_cut_from_energy(tree, PENALTY - area * mean**2, hg.Accumulators.sum),
    )


def higra(strength: np.ndarray, image: np.ndarray) -> np.ndarray:
    graph = hg.get_4_adjacency_graph(strength.shape)
    weights = hg.weight_graph(graph, strength, hg.WeightFunction.max)
    regions = hg.make_region_adjacency_graph_from_labelisation(
        graph, hg.labelisation_watershed(graph, weights)
    )
    means, lengths = (
        hg.rag_accumulate_on_edges(regions, how, weights)
        for how in (hg.Accumulators.mean, hg.Accumulators.counter)
    )
    tree, _ = hg.binary_partition_tree_average_linkage(regions, means, lengths)
    sizes, sums = (
        hg.rag_accumulate_on_vertices(regions, how, image)
        for how in (hg.Accumulators.counter, hg.Accumulators.sum)
    )
    return hg.rag_back_project_vertex_weights(regions, higra_cut(tree, sizes, sums)[2])


def check(strength: np.ndarray, image: np.ndarray) -> None:
    """Given our parent array, Higra must find the same attributes and the same cut."""
    tree = ucm.build(strength, orient=False)
    sizes, sums = (np.bincount(tree.leaves.ravel(), each)[1:] * 1.0 for each in (None, image.ravel()))
    area, mean, labels = higra_cut(hg.Tree(tree.parents[1:] - 1), sizes, sums)
    table = tree.nodes(image)[1:]
    np.testing.assert_array_equal(table.pixels, area)
    np.testing.assert_allclose(table.mean_intensity, mean, atol=1e-6)
    assert ucm.compare(ours(strength, image), labels[tree.leaves - 1]).vi < 1e-9


def beside_higra() -> None:
    given = photo_map(2048), mosaic(2048).mean(axis=2, dtype=np.float32) / 255
    check(*given)
    times = [seconds(partial(method, *given), 2) for method in (ours, higra)]
    print_table(["2048², ours (s)", "Higra (s)", "Ratio"], [[*times, f"{times[1] / times[0]:.1f}×"]])


def dendrogram() -> None:
    """A step finds the node at a pixel, lays out its neighbourhood, and paints both plots."""
    from qtpy.QtWidgets import QApplication

    from napari_ucm.gui.panels.dendrogram import DendrogramPlot

    application, random = QApplication([]), np.random.default_rng(0)
    tree = ucm.build(random.random((2240, 2240), np.float32), orient=False)
    condenser, plots = Condenser(tree.branches), [DendrogramPlot("Top"), DendrogramPlot("Around")]
    plots[0].show_branches(condenser, condenser.top(48), tree.suggested)

    def step(level: float) -> None:
        node = tree.node_at(random.integers(2240, size=2), level)
        plots[1].show_branches(condenser, condenser.around(node, 16), tree.suggested)
        for plot in plots:
            plot.level, plot.hovered_node = level, node
            plot.resize(340, 110)
            plot.grab()

    levels = [tree.threshold_for(regions) for regions in (1, 100, 10_000, 500_000)]
    times = [1e3 * seconds(partial(step, level), 25) for level in levels]
    print_table(["Leaves", "1 region (ms)", "100", "10,000", "500,000"], [[f"{tree.n_leaves:,}", *times]])
    application.quit()


if __name__ == "__main__":
    for name, part in (("higra", beside_higra), ("dendrogram", dendrogram)):
        if name in sys.argv or len(sys.argv) == 1:
            part()
