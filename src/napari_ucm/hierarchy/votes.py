"""Hierarchies that start from labels made elsewhere: one labelling, or several that vote.

The leaves are the basins, divided along every given outline. Heights are shares of the votes: a boundary
that v of K labellings draw goes at v / K, or a little earlier where the contours are weak. So one
labelling's regions split below one half, and merge above it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_labels, check_shape, frozen, label_dtype, look_up, numbered
from ..core.jit import kernel
from ..core.progress import checkpoint
from ..core.structures import components, find
from .contours import Contours
from .graph import RegionGraph
from .merging.dendrogram import Dendrogram
from .merging.rules import MergeRule
from .partitions import absorb_small

MAJORITY = 0.5
SWAY = 0.49  # the share of a vote that the contours decide; under a half, so they never overturn a majority
CRUMB_SHARE = 0.1
LARGEST_ID = 2**62
PART_SHARE = 0.25  # of its region: a leaf this large is no sliver, however thin
# The weights of an object's rim and of its waist, chosen on pairs of touching nuclei.
RELIEF_WEIGHTS, STRENGTH_WEIGHTS = (5, 3), (0.2, 0.7)


def as_labellings(labellings: Sequence[ArrayLike], shape: tuple[int, ...]) -> list[Array]:
    arrays = [as_labels(labels, "labels") for labels in labellings]
    for labels in arrays:
        check_shape(labels, shape, "array of labels")
        if not 0 <= labels.min() <= labels.max() < LARGEST_ID:
            raise ValueError(
                f"Labels run from 0, the background, to 2**62, but these run from {labels.min()} "
                f"to {labels.max()}."
            )
    return arrays


def outlines(labellings: Sequence[Array], axes: Sequence[int] | None = None) -> Array:
    """The pixels that, in some labelling, have a neighbour of another label along one of the axes."""
    rim = np.zeros(labellings[0].shape, bool)
    for labels in labellings:
        for axis in range(labels.ndim) if axes is None else axes:
            along, marks = labels.swapaxes(0, axis), rim.swapaxes(0, axis)
            differs = along[1:] != along[:-1]
            marks[1:] |= differs
            marks[:-1] |= differs
    return rim


def shape_contours(labellings: Sequence[Array], spacing: tuple[float, ...]) -> Array:
    """For labels without an image: 1 on their outlines and falling inwards, so a clump splits at its neck."""
    rim = outlines(labellings)
    if not rim.any():
        return np.zeros(rim.shape, np.float32)
    depth = scipy.ndimage.distance_transform_edt(~rim, np.divide(spacing, min(spacing)))
    return (1 / (1 + depth)).astype(np.float32)


def with_waists(found: Contours, labels: Array, spacing: tuple[float, ...]) -> Contours:
    """Each object also gets a faint contour across its length, which its neck and the image then shift.

    Two nuclei that another program joined often look like one to our detector too.
    """
    inside, steps = labels > 0, np.divide(spacing, min(spacing))
    ids, objects, sizes = np.unique(labels[inside], return_inverse=True, return_counts=True)
    depth = 1 + scipy.ndimage.distance_transform_edt(~outlines([labels]), steps)[inside]
    deepest = np.ones(len(ids))
    np.maximum.at(deepest, objects, depth)
    places = [at * step for at, step in zip(np.nonzero(inside), steps, strict=True)]
    places = [at - (np.bincount(objects, at) / sizes)[objects] for at in places]
    moments = np.array([[np.bincount(objects, one * other) / sizes for one in places] for other in places])
    spreads, axes = np.linalg.eigh(moments.T)
    lengthwise = axes[..., -1] / np.sqrt(spreads[:, -1:] + 0.1)
    along = sum(at * share[objects] for at, share in zip(places, lengthwise.T, strict=True))
    rim, waist = 1 - depth / deepest[objects], np.maximum(1 - np.abs(along), 0)

    relief = np.array(found.strength if found.relief is None else found.relief)
    strength = found.strength.copy()
    for values, weights in (relief, RELIEF_WEIGHTS), (strength, STRENGTH_WEIGHTS):
        values[inside] += weights[0] * rim + weights[1] * waist
    strength /= np.float32(1 + sum(STRENGTH_WEIGHTS))
    return replace(found, relief=relief, strength=strength, min_size=0)


def divided(leaves: Array, labellings: Sequence[Array]) -> tuple[Array, int]:
    """The connected pieces that lie in one leaf and in one region of every labelling, and their count."""
    pieces = np.empty(leaves.shape, np.int32)
    parents = np.arange(leaves.size, dtype=np.int32)
    for axis in range(leaves.ndim):
        checkpoint()
        joined = np.zeros(leaves.shape, bool)
        alike = joined.swapaxes(0, axis)[1:]
        alike[:] = True
        for labels in (leaves, *labellings):
            alike &= labels.swapaxes(0, axis)[1:] == labels.swapaxes(0, axis)[:-1]
        _join_pixels(joined.reshape(-1), int(np.prod(leaves.shape[axis + 1 :])), parents)
    return pieces, _number_pieces(frozen(leaves.reshape(-1)), parents, pieces.reshape(-1))


def without_slivers(
    graph: RegionGraph, leaves: Array, labellings: Sequence[Array], spacing: tuple[float, ...], min_size: int
) -> tuple[RegionGraph, Array]:
    """Join the crumbs along given outlines to a neighbour with the same labels, as `absorb_small` does.

    They lie on the image's own contour, so they would be the first thing that a split peels off.
    """
    fine = [axis for axis, size in enumerate(spacing) if size <= 2 * min(spacing)]
    rim = scipy.ndimage.maximum_filter(outlines(labellings, fine), 3, axes=fine)
    has_core = np.zeros(len(graph.basins), bool)
    has_core[leaves[~rim]] = True
    pieces, sizes = _pieces(graph, ballots(leaves, graph.n_leaves, labellings)), graph.basins["size"]
    has_core |= sizes >= PART_SHARE * np.bincount(pieces, sizes)[pieces]
    inner = graph.within(pieces)
    inner = replace(inner, basins=inner.basins.copy())
    inner.basins["size"] *= has_core
    renumbered = absorb_small(inner, max(min_size, 1))[1]
    return graph.contracted(renumbered), renumbered


def ballots(leaves: Array, n_leaves: int, labellings: Sequence[Array]) -> Array:
    """(n_leaves + 1, K): the label of each leaf in each labelling."""
    pixels = np.zeros(n_leaves + 1, np.int64)
    pixels[leaves.reshape(-1)] = np.arange(leaves.size, dtype=np.int32)
    labels = np.column_stack([each.reshape(-1)[pixels].astype(np.int64) for each in labellings])
    labels[0] = 0
    return labels


def voted(graph: RegionGraph, labels: Array, rule: MergeRule) -> tuple[Dendrogram, Array]:
    """From the `ballots`: the dendrogram, and the id of each of its region numbers.

    Two people rarely draw one outline on the same pixels. So votes are counted between whole regions, each
    of which has the labels of its largest piece, and the strips between rival outlines join a side first.
    """
    voters, pieces = labels.shape[1], _pieces(graph, labels)
    coarse = graph.contracted(pieces)
    sizes, lows, highs = coarse.basins["size"].copy(), coarse.boundaries["low"], coarse.boundaries["high"]
    order = np.lexsort((-coarse.boundaries["area"], -np.maximum(sizes[lows], sizes[highs])))
    by_piece = np.empty((len(sizes), voters), np.int64)
    by_piece[pieces] = labels

    leaders = np.arange(len(sizes), dtype=np.int32)
    partitions: list[Array] = [np.arange(len(labels))]
    ends, anyone = (lows[order], highs[order]), np.ones(len(sizes), bool)
    for votes in range(voters + 1):
        _join_outvoted(*ends, by_piece, sizes, votes, anyone, leaders)
        if votes == voters // 2:
            crumbs = _crumbs(coarse, by_piece)
            for more in range(votes + 1, voters + 1):
                _join_outvoted(*ends, by_piece, sizes, more, crumbs, leaders)
            majority = _majority_labels(by_piece, leaders, sizes)[pieces]
        partitions.append(numbered(leaders)[1][pieces])

    weights = np.full(len(graph.boundaries), np.inf)
    for votes, (finer, coarser) in enumerate(pairwise(partitions)):
        boundaries, shares = _merges_between(graph, finer, coarser, rule)
        weights[boundaries] = (votes - SWAY * (1 - shares) if votes else SWAY * shares) / voters
    dendrogram = Dendrogram.from_weights(graph, weights)
    return dendrogram, _ids(dendrogram, majority)


def disagreement(consensus: Array, labellings: Sequence[Array]) -> Array:
    """For each pixel, the share of the labellings that put it elsewhere than the consensus does.

    A labelling agrees where its region and that of the consensus are each other's greatest overlap.
    """
    pieces, count = divided(np.ones(consensus.shape, np.int32), [consensus, *labellings])
    sizes = np.bincount(pieces.reshape(-1), minlength=count + 1)
    ours, *others = ballots(pieces, count, [consensus, *labellings]).T
    against = np.zeros(count + 1, np.float32)
    for theirs in others:
        pairs, pair_of = np.unique(np.column_stack([ours, theirs]), axis=0, return_inverse=True)
        order = np.argsort(-np.bincount(pair_of.reshape(-1), sizes), kind="stable")
        leads = np.zeros(len(pairs), int)
        for side in pairs.T:
            leads[order[np.unique(side[order], return_index=True)[1]]] += 1
        against += leads[pair_of.reshape(-1)] < 2
    return look_up(against / len(others), pieces)


def _pieces(graph: RegionGraph, labels: Array) -> Array:
    """By leaf: its connected group of leaves with the same labels."""
    alike = (labels[graph.boundaries["low"]] == labels[graph.boundaries["high"]]).all(axis=1)
    return components(graph.boundaries, np.flatnonzero(alike), len(labels))


def _crumbs(graph: RegionGraph, labels: Array) -> Array:
    """The pieces that nobody meant: small parts of their region in every labelling."""
    sizes, is_crumb = graph.basins["size"], np.ones(len(labels), bool)
    for voter in range(labels.shape[1]):
        regions = _pieces(graph, labels[:, voter : voter + 1])
        is_crumb &= sizes < CRUMB_SHARE * np.bincount(regions, sizes)[regions]
    return is_crumb


def _merges_between(graph: RegionGraph, finer: Array, coarser: Array, rule: MergeRule) -> tuple[Array, Array]:
    """The boundaries by which the rule merges one partition into the next, and their heights from 0 to 1."""
    groups = np.empty(int(finer.max()) + 1, np.int64)
    groups[finer] = coarser
    part = graph.contracted(finer).within(groups)
    heights = rule.heights(part) if len(part.boundaries) else np.empty(0)
    top = heights[heights < np.inf].max(initial=0)
    # Whatever the rule would never remove goes last, since the labels say that it is no boundary.
    shares = np.minimum(heights / top, 1) if top else (heights > 0) * 1.0
    return np.searchsorted(graph.boundaries["first"], part.boundaries["first"]), shares


def _majority_labels(labels: Array, leaders: Array, sizes: Array) -> Array:
    """By piece: 0 if half or more say so, else its leader's first label, or a new one if that is taken."""
    heads, head_of = np.unique(leaders, return_inverse=True)
    kinds, kind_of = np.unique(labels[heads], axis=0, return_inverse=True)
    kind_of = kind_of.reshape(-1)
    is_object = 2 * np.count_nonzero(kinds, axis=1) > labels.shape[1]
    claims = np.flatnonzero(is_object & (kinds[:, 0] > 0))
    claims = claims[np.argsort(-np.bincount(kind_of, sizes[heads])[claims], kind="stable")]
    winners = claims[np.unique(kinds[claims, 0], return_index=True)[1]]
    ids = np.zeros(len(kinds), np.int64)
    ids[winners] = kinds[winners, 0]
    return _with_new_ids(ids, is_object & (ids == 0))[kind_of][head_of]


def _ids(dendrogram: Dendrogram, labels: Array) -> Array:
    """By region number. What splits off an object gets a new id, and what splits off the background is 0."""
    ids = np.zeros(len(labels), np.int64)
    ids[dendrogram.number] = labels
    count = dendrogram.n_leaves - np.searchsorted(dendrogram.heights, MAJORITY, side="right")
    ids = _with_new_ids(ids, (ids > 0) & (np.arange(len(ids)) > count))
    return frozen(ids.astype(label_dtype(int(ids.max()))))


def _with_new_ids(ids: Array, needed: Array) -> Array:
    return np.where(needed, ids.max() + np.cumsum(needed), ids)


@kernel
def _join_pixels(joined: Array, step: int, parents: Array) -> None:
    for pixel in range(len(joined)):
        if joined[pixel]:
            one, other = find(parents, pixel), find(parents, pixel - step)
            parents[max(one, other)] = min(one, other)


@kernel
def _number_pieces(leaves: Array, parents: Array, pieces: Array) -> int:
    count = 0
    for pixel in range(len(leaves)):  # a parent comes before its children
        if parents[pixel] < pixel:
            pieces[pixel] = pieces[parents[pixel]]
        else:
            count += leaves[pixel] > 0
            pieces[pixel] = count if leaves[pixel] else 0
    return count


@kernel
def _join_outvoted(
    lows: Array, highs: Array, labels: Array, sizes: Array, votes: int, may_join: Array, leaders: Array
) -> None:
    """Join neighbours until more than `votes` labellings part every pair. The larger piece leads."""
    changed = True
    while changed:
        changed = False
        for index in range(len(lows)):
            one, other, against = find(leaders, lows[index]), find(leaders, highs[index]), 0
            for voter in range(labels.shape[1]):
                against += labels[one, voter] != labels[other, voter]
            if sizes[one] < sizes[other]:
                one, other = other, one
            if one != other and against <= votes and may_join[other]:
                leaders[other], changed = one, True
    for piece in range(len(leaders)):
        leaders[piece] = find(leaders, piece)
