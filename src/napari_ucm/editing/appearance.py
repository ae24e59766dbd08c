"""Seeds that also weigh what each label looks like: a graph cut over the leaves.

A leaf pays for a label by how rare its colour is in that label, and by how far it lies from that
label's seeds along paths that avoid edges. A boundary between labels pays by its length, less where it
is a strong edge. The colours are first those under the strokes, and then those of the last result.
"""

import math

import numpy as np
import scipy

from ..core.arrays import Array, check_shape, rim_of, volume_spacing
from ..core.runs import Runs
from ..core.structures import components
from ..hierarchy.graph import RegionGraph, element_areas
from ..hierarchy.labelling import Labelling
from ..hierarchy.nodes import sum_leaves
from ..hierarchy.partitions import absorb_small
from ..hierarchy.tree import Tree
from ..image.image import Image
from .mincut import FlowNetwork, expand_labels, nearest_sources
from .seeds import nearest_seed

CHROMA = 1.9  # against lightness, which shading changes
FEATURES = 0.05  # the detector's own description of each place, against colour
PALETTE_BITS, BANDWIDTH = 8, 0.0375
COMMON_COLOURS = 0.16  # the share of the whole image's colours in each label's, so that none is impossible
STROKE_COLOURS = 0.5  # the strokes' weight in later rounds, against the last result's
NEARNESS = 2.0
STRAIGHT_COST, EDGE_COST = 0.8, 0.01  # of a path: for crossing the image, and for an edge of average contrast
BOUNDARY_COST, LEAST_BOUNDARY_COST = 0.1, 0.002
ROUNDS = 3
FORBIDDEN = 1e3
MOST_PATCHES = 25_000  # a graph cut grows faster than its graph, and finer patches add nothing
MOST_COSTS = 2**25  # labels times patches


class Appearance:
    """Reads the pixels once; `label` then works on leaves alone. Sizes are shares of the image."""

    def __init__(self, tree: Tree, image: Image) -> None:
        check_shape(image.channels[0], tree.shape, "image to weigh", "hierarchy")
        graph, self._patch_of = _patches(tree)
        self._tree, self._boundaries, ndim = tree, graph.boundaries, len(tree.shape)
        self._network = FlowNetwork.of(graph.boundaries["low"], graph.boundaries["high"], len(graph.basins))
        sizes, pixels = np.maximum(graph.basins["size"], 1), math.prod(tree.shape)
        centres, looks = _describe(tree, self._patch_of, image, sizes)
        self._areas, self._weights = sizes / pixels, np.sqrt(sizes)
        self._codes, palette = _palette(looks, self._weights)
        apart = np.square(palette[:, None] - palette).sum(axis=2) / BANDWIDTH**2
        self._similarity = np.exp(-apart / 2) + 0.05 / (1 + apart) ** 2

        element = np.exp(np.log(element_areas(tree.spacing)[-ndim:]).mean())
        lengths = self._boundaries["area"] / element / pixels ** (1 - 1 / ndim)
        cues = graph.means, self._across(looks)
        contrast = sum(0.5 * cue * lengths.sum() / (cue @ lengths or 1) for cue in cues)
        self._capacities = lengths * (LEAST_BOUNDARY_COST + BOUNDARY_COST / (1 + contrast**2))
        steps = volume_spacing(tree.spacing)
        side = (pixels * steps.prod()) ** (1 / ndim)
        self._steps = STRAIGHT_COST * self._across(centres * steps) / side + EDGE_COST * contrast
        self._frame = self._patch_of[rim_of(tree.leaves)]

    def label(self, seeds: Runs, limit: float | None = None) -> Labelling:
        """The same pixels are labelled as by the nearest seed; only which label they get differs."""
        nearest = nearest_seed(self._tree, seeds, limit)
        pixels, values = seeds.pixels()
        leaves = self._tree.finest.at(pixels)
        labels, which = np.unique(values[leaves > 0], return_inverse=True)
        count = len(self._areas)
        if len(labels) < 2:
            return nearest
        if len(labels) * count > MOST_COSTS:
            raise ValueError(
                f"With this many leaves, appearance can be weighed for {MOST_COSTS // count} labels, "
                f"not {len(labels)}. Spread to the nearest seed instead."
            )
        seeded = np.zeros((len(labels), count), bool)
        seeded[which, self._patch_of[leaves[leaves > 0]]] = True
        is_rivals = seeded.any(axis=0) & ~seeded
        fixed_costs = self._areas * NEARNESS * self._remoteness(seeded) + FORBIDDEN * is_rivals
        colours = strokes = self._histograms(seeded * self._weights)
        for _ in range(ROUNDS):
            costs = fixed_costs + self._areas * self._surprise(colours)
            chosen = self._without_strays(expand_labels(self._network, self._capacities, costs), seeded)
            areas = (chosen == np.arange(len(labels))[:, None]) * self._areas
            colours = STROKE_COLOURS * strokes + self._histograms(areas)
        contested = seeded.sum(axis=0)[self._patch_of] > 1
        table = np.where(contested | (nearest.table == 0), nearest.table, labels[chosen][self._patch_of])
        return Labelling(table.astype(nearest.table.dtype), nearest.patch)

    def _across(self, vectors: Array) -> Array:
        steps = vectors.take(self._network.lows, axis=0) - vectors.take(self._network.highs, axis=0)
        return np.sqrt(np.einsum("ij,ij->i", steps, steps))

    def _histograms(self, weights: Array) -> Array:
        counts = np.stack([np.bincount(self._codes, row, 1 << PALETTE_BITS) for row in weights])
        return counts / counts.sum(axis=1, keepdims=True).clip(1e-12)

    def _surprise(self, colours: Array) -> Array:
        common = COMMON_COLOURS * self._histograms(self._areas[None])
        mixed = colours / colours.sum(axis=1, keepdims=True) + common
        return -np.log(np.einsum("lc,cd->ld", mixed, self._similarity) + 1e-6).take(self._codes, axis=1)

    def _remoteness(self, seeded: Array) -> Array:
        """From 0 at a label's own seeds to 1 at its nearest rival's."""
        sources = map(np.flatnonzero, seeded)
        distances = np.stack([nearest_sources(self._network, self._steps, own)[0] for own in sources])
        unreachable = np.isinf(distances)
        distances[unreachable] = 1e9
        first, second = np.partition(distances, 1, axis=0)[:2]
        to_rival = np.where(distances == first, second, first)
        return distances / (distances + to_rival + 1e-9) + FORBIDDEN * unreachable

    def _without_strays(self, chosen: Array, seeded: Array) -> Array:
        """Give parts without a seed to their surroundings, but let the background show through holes."""
        lows, highs = self._network.lows, self._network.highs
        parts = components(self._boundaries, np.flatnonzero(chosen[lows] == chosen[highs]), len(chosen))
        anchored = np.zeros(len(chosen), bool)
        anchored[parts[seeded[chosen, np.arange(len(chosen))]]] = True
        kept = anchored[parts] | (chosen == np.bincount(chosen[self._frame]).argmax())
        rim = np.zeros(len(chosen), bool)
        crossing = kept[lows] != kept[highs]
        rim[lows[crossing]] = rim[highs[crossing]] = True
        steps = np.where(kept[lows] & kept[highs], np.inf, self._steps)
        return chosen[nearest_sources(self._network, steps, np.flatnonzero(rim & kept))[1]]


def _patches(tree: Tree) -> tuple[RegionGraph, Array]:
    """The graph to cut, and each leaf's node in it: itself, unless there are too many."""
    least = math.prod(tree.shape) // MOST_PATCHES if tree.n_leaves > MOST_PATCHES else 0
    return absorb_small(tree.graph, least)


def _describe(tree: Tree, patch_of: Array, image: Image, sizes: Array) -> tuple[Array, Array]:
    """Each patch's centre as (z, y, x), and its mean colour followed by the detector's features there."""
    places, totals = sum_leaves(tree.finest, tree.n_leaves, image.perceptual(image.levels()))
    sums = np.column_stack([np.bincount(patch_of, row) for row in (*places.T, *totals[:, 1::2].T)])
    centres, looks = np.split(sums / sizes[:, None], [3], axis=1)
    if image.colour:
        looks[:, 1:] *= CHROMA
    if tree.features is not None:
        places = (centres[:, -len(tree.shape) :] + 0.5) * tree.features.shape[1:] / tree.shape - 0.5
        sampled = (
            scipy.ndimage.map_coordinates(plane, places.T, order=1, mode="nearest") for plane in tree.features
        )
        looks = np.column_stack([looks, *(FEATURES * values for values in sampled)])
    return centres, np.ascontiguousarray(looks)


def _palette(looks: Array, weights: Array) -> tuple[Array, Array]:
    """Each leaf's nearest of a few typical looks, found by halving each group along its widest axis."""
    codes, columns = np.zeros(len(looks), np.intp), np.ascontiguousarray(looks.T)

    def means(values: Array, groups: int) -> Array:
        sums = np.stack([np.bincount(codes, weights * row, groups) for row in values])
        return sums / (np.bincount(codes, weights, groups) + 1e-9)

    for bit in range(PALETTE_BITS):
        offsets = columns - means(columns, 1 << bit).take(codes, axis=1)
        widest = means(offsets**2, 1 << bit).argmax(axis=0)
        codes = 2 * codes + (offsets[widest[codes], np.arange(len(codes))] > 0)
    return codes, means(columns, 1 << PALETTE_BITS).T
