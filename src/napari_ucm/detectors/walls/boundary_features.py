"""What a network is told of each boundary of a region graph."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...hierarchy.graph import RegionGraph, element_areas
from ...hierarchy.merging.dendrogram import Dendrogram
from ...hierarchy.merging.rules import otsu_level

# Rows of the features. Those of a region come in pairs, the smaller side first.
MEAN, PASS, ABOVE_INSIDE, ABOVE_FLOOR, ABOVE_OUTLINE, NEIGHBOUR_WIDTH = 0, 1, 2, 4, 6, 8
# These hold logarithms.
WIDTH, OUTLINE, RIM, ABOVE_SPILL, ABOVE_WEAKEST, NEIGHBOURS = 10, 12, 14, 16, 18, 20
AREA, SHARE, DEPTH, CONTRAST = 22, 23, 24, 25
# These are the same for all boundaries: four means over the present ones, and four facts of the map.
TYPICAL, FEATURES = 26, 34


class Units(NamedTuple):
    """What makes the features of one map comparable with those of another."""

    scale: float  # a wall's width, in pixels of the finest axis
    spacing: tuple[float, ...]
    noise: float  # in units of strength


class Describer:
    """Describes the boundaries of one map's graph, and of any graph contracted from it."""

    def __init__(self, graph: RegionGraph, depths: Array, units: Units) -> None:
        self.ndim = ndim = len(units.spacing)
        self.pixel = np.prod(units.spacing) / (min(units.spacing) * units.scale) ** ndim
        self.face = self.pixel * units.scale / element_areas(units.spacing)[3 - ndim :].max()
        lakes = Dendrogram.from_weights(graph, depths)
        level = otsu_level(lakes)
        cells = lakes.smaller_sizes[lakes.heights > level] * self.pixel
        width = np.median(cells) ** (1 / ndim) if len(cells) else 8
        self.context = np.array([np.log(units.noise + 0.005), ndim - 2, np.log(level + 0.02), np.log(width)])

    def __call__(self, graph: RegionGraph) -> Array:
        """(FEATURES, boundaries)"""
        sizes, areas = np.maximum(graph.basins["size"], 1), graph.boundaries["area"] * self.face
        widths = (sizes * self.pixel) ** (1 / self.ndim)
        out = np.empty((FEATURES, len(areas)), np.float32)
        outlines = _outlines(graph.boundaries, graph.means, areas, np.log(widths))
        insides, floors = graph.basins["mass"] / sizes, graph.basins["floor"].copy()
        _describe(graph.boundaries, graph.means, areas, widths, insides, floors, outlines, out)
        np.log(out[WIDTH:TYPICAL], out=out[WIDTH:TYPICAL])
        both = np.s_[WIDTH : WIDTH + 2]
        out[NEIGHBOUR_WIDTH : NEIGHBOUR_WIDTH + 2] -= out[both]
        out[AREA] /= self.ndim - 1
        out[OUTLINE : OUTLINE + 2] = out[OUTLINE : OUTLINE + 2] / (self.ndim - 1) - out[both]
        typical = np.average(out[[WIDTH, WIDTH + 1, DEPTH, CONTRAST]], axis=1, weights=areas)
        out[TYPICAL:] = np.concatenate([typical, self.context])[:, None]
        return out


@kernel
def _outlines(boundaries: Array, means: Array, areas: Array, log_widths: Array) -> Array:
    """By region: the area of its boundaries, their mean, the mean log width behind them, their count, their
    lowest pass and their least mean."""
    out = np.zeros((len(log_widths), 6))
    out[:, 4:] = np.inf
    for index in range(len(boundaries)):
        low, high, area = boundaries[index].low, boundaries[index].high, areas[index]
        for region in (low, high):
            out[region, 0] += area
            out[region, 1] += area * means[index]
            out[region, 2] += area * log_widths[low + high - region]
            out[region, 3] += 1
            out[region, 4] = min(out[region, 4], boundaries[index].lowest)
            out[region, 5] = min(out[region, 5], means[index])
    for region in range(len(out)):
        out[region, 1] /= out[region, 0]
        out[region, 2] /= out[region, 0]
    return out


@kernel
def _describe(
    boundaries: Array,
    means: Array,
    areas: Array,
    widths: Array,
    insides: Array,
    floors: Array,
    outlines: Array,
    out: Array,
) -> None:
    for index in range(len(boundaries)):
        mean, lowest = means[index], boundaries[index].lowest
        small, large = boundaries[index].low, boundaries[index].high
        if widths[small] > widths[large]:
            small, large = large, small
        for side, region in enumerate((small, large)):
            out[ABOVE_INSIDE + side, index] = mean - insides[region]
            out[ABOVE_FLOOR + side, index] = lowest - floors[region]
            out[ABOVE_OUTLINE + side, index] = mean - outlines[region, 1]
            out[NEIGHBOUR_WIDTH + side, index] = outlines[region, 2]
            out[WIDTH + side, index] = widths[region]
            out[OUTLINE + side, index] = outlines[region, 0]
            out[RIM + side, index] = max(outlines[region, 1] - insides[region], 0) + 0.01
            out[ABOVE_SPILL + side, index] = lowest - outlines[region, 4] + 0.01
            out[ABOVE_WEAKEST + side, index] = mean - outlines[region, 5] + 0.01
            out[NEIGHBOURS + side, index] = outlines[region, 3] + 1
        out[MEAN, index], out[PASS, index] = mean, lowest
        out[AREA, index], out[SHARE, index] = areas[index], areas[index] / outlines[small, 0]
        out[DEPTH, index] = max(lowest - max(floors[small], floors[large]), 0) + 0.005
        out[CONTRAST, index] = max(mean - max(insides[small], insides[large]), 0) + 0.01
