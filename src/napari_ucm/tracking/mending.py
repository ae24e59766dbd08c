"""Time as evidence: find, part and join cells where a track gives a reason, and nowhere else.

A track that is interrupted goes on as a `Guest`, frame by frame, for as long as the pixels bear it out: as a
cell that the image shows in the background, or as part of a region that is too large for one cell.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.grid import Box, box_at, box_shape, corner_of, grown
from ..core.runs import NO_RUNS, Runs, window_of
from ..measure.result import LabelFrame
from .lineage import Lineage, Memory
from .objects import Detections, squares

ESTABLISHED = 3  # frames that a track must last to be believed
LONGEST = 12  # frames beyond which a track is believed no more firmly
PATIENCE = 12  # frames that a track may go on unseen, for each one in which it was seen
LEAST_CONTRAST = 0.4  # of a missed cell, against that which it had when it was seen
ROUNDER = 0.1  # of a region: how much more of it one ellipse covers than two, if it is one cell
RING = 2.2  # the squared radius of a cell's surroundings, in its own


class Evidence:
    """What mending reads of a frame."""

    def __init__(self, frame: LabelFrame) -> None:
        self.frame, self.runs, self.labels = frame, frame.pieces.runs, frame.pieces.read

    def leaves(self, box: Box) -> Array:
        assert self.frame.tree is not None
        return self.frame.tree.finest.read(window_of(box))

    def settled(self, box: Box) -> Array:
        """Where nothing may change."""
        assert self.frame.settled is not None
        settled = self.frame.settled(box)
        mask = self.frame.pixels.mask
        return settled if mask is None else settled | (np.asarray(mask[box]) == 0)

    @cached_property
    def _channels(self) -> list[Any]:
        """A file may decode a whole frame for each box, so one of a usual size is read once."""
        channels = [each.values for each in self.frame.pixels.channels]
        return [np.asarray(each) if each.nbytes < 2**24 else each for each in channels]

    def image(self, box: Box) -> Array:
        """Channels first; there may be none."""
        channels = [np.asarray(each[box], float) for each in self._channels]
        return np.nan_to_num(np.reshape(channels, (len(channels), *box_shape(box))), posinf=0, neginf=0)


Reader = Callable[[int], Evidence]  # by time


@dataclass(frozen=True, eq=False)
class MendedFrame:
    """A frame's objects after the `patch` of its mends. `mends` says by id what was done."""

    objects: Detections
    is_mendable: bool = True
    patch: Runs = NO_RUNS
    mends: Mapping[int, str] = field(default_factory=dict)


class Guest(NamedTuple):
    """An object of an earlier frame, at the pixel where it is expected now."""

    objects: Detections
    row: int
    time: int
    place: tuple[int, ...]
    age: int
    patience: int
    contrast: tuple[int, float] | None = None

    @property
    def pixels(self) -> float:
        return float(self.objects.pixels[self.row])

    def box(self, margin: float) -> Box:
        objects = self.objects
        reach = np.sqrt((objects.ndim + 2) * np.diag(objects.moments[self.row])) + margin
        halo = np.ceil(reach / objects.spacing).astype(int).tolist()
        return grown(box_at(self.place, [1] * objects.ndim), halo, objects.shape)

    def depth(self, offsets: Array) -> Array:
        """The squared distance from the centre of its ellipse, which is 1 on the outline."""
        offsets, moments = offsets * self.objects.spacing, self.objects.moments[self.row]
        return np.einsum("...i,...i", offsets @ np.linalg.inv(moments), offsets) / (self.objects.ndim + 2)


class Context(NamedTuple):
    """What the tracks say of a frame, when they are followed into it from the frame at time `last`."""

    old: Detections  # that frame's
    last: int
    reach: int  # how far from its place a guest is looked for
    drift: Array
    pasts: Array  # by row: the row in `old` that it follows, or -1
    ages: Array  # by row of `old`: the frames that its track has lasted
    lasts: Array  # by row: the frames that its track will last


def _grid(box: Box) -> Array:
    return np.moveaxis(np.mgrid[box], 0, -1)


def _pixel(place: Array) -> tuple[int, ...]:
    return tuple(np.rint(place).astype(int).tolist())


class Mender:
    """Collects the mends of one frame."""

    def __init__(self, sheet: MendedFrame, time: int, read: Reader) -> None:
        self.objects, self.time, self.read, self.evidence = sheet.objects, time, read, read(time)
        self.sheet, self.patch, self.mends = sheet, sheet.patch, dict(sheet.mends)
        self.top = int(sheet.objects.ids.max(initial=0))
        self.made: list[list[int]] = []  # the labels of each mend

    def finished(self) -> MendedFrame:
        """Without the mends that the user's filters would leave out, in whole or in part."""
        if self.patch is self.sheet.patch:
            return self.sheet
        failed = set(rejected(self.patch).tolist()) if (rejected := self.evidence.frame.rejected) else set()
        if undone := [label for labels in self.made if failed.intersection(labels) for label in labels]:
            earlier = self.sheet
            self.patch = earlier.patch.covered(self.patch.select(~np.isin(self.patch.values, undone)))
            self.mends = {label: mend for label, mend in self.mends.items() if label not in undone}
            self.mends |= {label: mend for label, mend in earlier.mends.items() if label in undone}
        runs = self.evidence.runs().covered(self.patch)
        objects = Detections.of(runs, self.objects.shape, self.objects.spacing)
        return MendedFrame(objects, True, self.patch, self.mends)

    def labels(self, box: Box) -> Array:
        labels = self.evidence.labels(box).astype(np.int64)
        self.patch.draw(self.objects.shape, window_of(box), labels)
        return labels

    def paint(self, box: Box, mask: Array, mend: str, label: int | None = None) -> tuple[int, ...]:
        """Returns the mask's centre."""
        if label is None:
            label = self.top = self.top + 1
        corner = corner_of(box)
        self.patch = self.patch.covered(Runs.of_box(mask * label, corner, self.objects.shape))
        self.mends[label] = mend
        return _pixel(np.argwhere(mask).mean(axis=0) + corner)

    def host_of(self, guest: Guest) -> int:
        """The row of the object that covers much of the guest's place, or -1."""
        box = guest.box(0)
        inside = self.labels(box)[guest.depth(_grid(box) - guest.place) <= 1]
        ids, counts = np.unique(inside[inside > 0], return_counts=True)
        covered = counts.max(initial=0) > 0.25 * len(inside)
        return self.objects.row(ids[counts.argmax()]) if covered else -1

    def around(self, row: int) -> Box:
        centre = _pixel(self.objects.centres[row] / self.objects.spacing)
        return Guest(self.objects, row, self.time, centre, 0, 0).box(2 * self.objects.radii[row] + 2)

    def part(self, row: int, guests: list[Guest]) -> list[Guest]:
        """Share a region among cells whose sizes add up to it, along the tree's boundaries if they fit."""
        sizes, size = np.array([guest.pixels for guest in guests]), self.objects.pixels[row]
        if not max(0.7 * sizes.sum(), sizes.max() + 0.4 * sizes.min()) < size < 1.5 * sizes.sum():
            return []
        box, label = self.around(row), int(self.objects.ids[row])
        mask = self.labels(box) == label
        if mask.sum() < size or self.evidence.settled(box)[mask].any():
            return []
        points, centres = _grid(box)[mask], np.array([guest.place for guest in guests], float)
        centres += points.mean(axis=0) - sizes @ centres / sizes.sum()
        for _ in range(3):
            depths = [each.depth(points - centre) for each, centre in zip(guests, centres, strict=True)]
            shares = np.argmin(depths, axis=0)
            if not _fair(shares, sizes):
                return []
            centres = np.array([points[shares == each].mean(axis=0) for each in range(len(guests))])
        if guests[0].time > self.time:  # followed backwards, they may be its daughters
            whole = guests[0]._replace(objects=self.objects, row=row).depth(points - points.mean(axis=0))
            if np.mean(whole <= 1) > np.mean(np.min(depths, axis=0) <= 1) + ROUNDER:
                return []
        snapped = _by_leaf(self.evidence.leaves(box)[mask], shares)
        if _fair(snapped, sizes) and (snapped == shares).mean() > 0.8:
            shares = snapped
        parts = np.full(mask.shape, -1)
        parts[mask] = shares
        self.made.append([label, *range(self.top + 1, self.top + len(guests))])
        return [
            guest._replace(place=self.paint(box, parts == each, "parted", None if each else label))
            for each, guest in enumerate(guests)
        ]

    def find(self, guest: Guest, reach: float) -> list[Guest]:
        """Look in the background for a cell of the guest's shape that stands out as it did."""
        from scipy.signal import fftconvolve

        channel, contrast = guest.contrast or self._contrast(guest)
        if contrast == 0:
            return []
        radius = guest.objects.radii[guest.row]
        box = guest.box(reach + radius)
        values = self.evidence.image(box)[channel] / contrast
        free = (self.labels(box) == 0) & ~self.evidence.settled(box)
        depth = guest.depth(_grid(tuple(slice(-(side // 2), side // 2 + 1) for side in free.shape)))
        layers, axes = np.stack([values * free, free]), range(1, 1 + free.ndim)
        cell, ring = (
            fftconvolve(layers, shape[None], "same", axes)
            for shape in (depth <= 1, (depth > 1) & (depth <= RING))
        )
        gain = cell[0] / np.maximum(cell[1], 1) - ring[0] / np.maximum(ring[1], 1)
        far = squares((_grid(box) - guest.place) * self.objects.spacing) / reach**2
        gain[(far > 1) | (cell[1] < 0.55 * guest.pixels) | (ring[1] < 0.2 * guest.pixels)] = 0
        best = np.unravel_index(np.argmax(np.minimum(gain, 2) * (1 - 0.3 * np.minimum(far, 1))), gain.shape)
        if gain[best] < LEAST_CONTRAST:
            return []
        depth = guest.depth(_grid(box) - _grid(box)[best])
        mask, outside = free & (depth <= 1), values[free & (depth > 1) & (depth <= RING)]
        # The flank of a bright neighbour, or noise, is no brighter than much of what is around it.
        if np.median(values[mask]) < max(np.quantile(outside, 0.75), np.median(outside) + LEAST_CONTRAST):
            return []
        self.made.append([self.top + 1])
        return [guest._replace(place=self.paint(box, mask, "found"), contrast=(channel, contrast))]

    def _contrast(self, guest: Guest) -> tuple[int, float]:
        """The channel in which the guest stood out most where it was seen, and by how much."""
        evidence, objects = self.read(guest.time), guest.objects
        seen = guest._replace(place=_pixel(objects.centres[guest.row] / objects.spacing))
        box = seen.box(objects.radii[guest.row])
        image, depth = evidence.image(box), guest.depth(_grid(box) - seen.place)
        cell, ring = depth <= 1, (depth > 1) & (depth <= RING) & (evidence.labels(box) == 0)
        if not (len(image) and cell.any() and ring.sum() > 3):
            return 0, 0.0
        contrast = image[:, cell].mean(axis=1) - image[:, ring].mean(axis=1)
        clarity = np.abs(contrast) / (image[:, ring].std(axis=1) + 1e-30)
        channel = int(clarity.argmax())
        return channel, float(contrast[channel] * (clarity[channel] > 0.7))

    def join(self, row: int, piece: int) -> None:
        from scipy.ndimage import binary_dilation

        box, (label, other) = self.around(piece), self.objects.ids[[row, piece]].tolist()
        labels = self.labels(box)
        mask, whole = labels == other, labels == label
        if mask.sum() < self.objects.pixels[piece] or self.evidence.settled(box)[mask | whole].any():
            return
        if (binary_dilation(mask, iterations=2) & whole).any():
            self.paint(box, mask, "joined", label)
            self.mends.pop(other, None)
            self.made.append([label])


def _fair(shares: Array, sizes: Array) -> bool:
    return bool((np.bincount(shares, minlength=len(sizes)) > 0.35 * sizes).all())


def _by_leaf(leaves: Array, choices: Array) -> Array:
    """For each pixel, the choice that most of its leaf makes."""
    rows, width = np.unique(leaves, return_inverse=True)[1], choices.max() + 1
    votes = np.bincount(rows * width + choices, minlength=(rows.max() + 1) * width)
    return votes.reshape(-1, width).argmax(axis=1)[rows]


def followed(
    sheets: Sequence[MendedFrame], lineage: Lineage, read: Reader, memory: Memory, way: int
) -> list[MendedFrame]:
    """Follow the interrupted tracks through the movie, forwards (`way` is 1) or backwards (-1)."""
    times, parents = lineage.times, lineage.parents
    adjacent = np.flatnonzero((parents >= 0) & (times - times[parents] == 1))
    sources, targets = (parents[adjacent], adjacent)[::way]
    loose, before = np.ones(len(times), bool), np.full(len(times), -1)
    loose[sources], before[targets] = False, sources
    loose[lineage.pinned[way < 0]] = False
    if way < 0:  # a mother is no two cells that ran together
        before[lineage.children > 1] = -1
    seen = [np.abs(times - times[end[lineage.tracks - 1]]) + 1 for end in lineage.ends][::way]
    ages, lasts = (np.minimum(each, LONGEST) for each in seen)
    mended, guests, parted = list(sheets), list[Guest](), list[int]()
    order = range(len(sheets))[::way]
    for done, time in enumerate(order[1:]):
        memory.doing = "Mending", done / len(order)
        last, old = time - way, sheets[time - way].objects
        survey, start = lineage.steps[min(time, last)].survey, lineage.offsets[last]
        drift = np.rint(way * survey.flow.sum(axis=0) / max(len(survey.flow), 1) / old.spacing)
        guests = [guest for guest in guests if guest.patience > 0]
        for row in np.flatnonzero(loose[lineage.at(last)]).tolist():
            if row not in parted:
                guests.append(_guest(old, row, last, ages[start + row]))
        if drift.any():
            guests = [guest._replace(place=_pixel(drift + guest.place)) for guest in guests]
        if not sheets[time].is_mendable:
            guests = []
        if guests:
            here = lineage.at(time)
            pasts = np.where(np.isin(before[here] - start, parted), -1, before[here] - start).clip(-1)
            reach = round(3 * survey.noise.step + 0.5 * old.radius)
            arrays = drift, pasts, ages[lineage.at(last)], lasts[here]
            key = (sheets[time], old, way, reach, *guests, *(each.tobytes() for each in arrays))
            step = partial(_received, sheets[time], time, read, guests, Context(old, last, reach, *arrays))
            mended[time], guests, parted = memory.get(key, step)
        else:
            parted = []
    return mended


def _guest(objects: Detections, row: int, time: int, age: int, drift: Array | float = 0) -> Guest:
    place = _pixel(objects.centres[row] / objects.spacing + drift)
    return Guest(objects, row, time, place, int(age), PATIENCE * int(age))


def _received(
    sheet: MendedFrame, time: int, read: Reader, guests: list[Guest], context: Context
) -> tuple[MendedFrame, list[Guest], list[int]]:
    """One frame's mends, the guests that go on, and the rows that were parted among them."""
    old, last, reach, drift, pasts, ages, lasts = context
    mender = Mender(sheet, time, read)
    hosts, going, parted = defaultdict(list), [], []
    for guest in guests:
        if min(box_shape(guest.box(0))) > 0:
            hosts[mender.host_of(guest)].append(guest)
    homeless = hosts.pop(-1, [])
    for row, claims in hosts.items():
        if pasts[row] >= 0:
            claims.append(_guest(old, pasts[row], last, ages[pasts[row]], drift))
        claims = [each for each in claims if each.age >= min(ESTABLISHED, lasts[row])]
        if len(claims) > 1 and (parts := mender.part(row, sorted(claims, key=lambda each: -each.pixels))):
            going += [each._replace(patience=each.patience - 3) for each in parts]  # pixels say less of these
            parted.append(row)
        elif pasts[row] >= 0:
            homeless += [each for each in claims if each in guests]
    for guest in homeless:
        going += mender.find(guest, max(reach, 1))
    return mender.finished(), [each._replace(patience=each.patience - 1) for each in going], parted


def joined(
    sheets: Sequence[MendedFrame], lineage: Lineage, read: Reader, memory: Memory
) -> list[MendedFrame]:
    """Give a piece that lasts a frame or two back to the cell that is whole before and after."""
    (first, final), times, parents = lineage.ends, lineage.times, lineage.parents
    following, sizes = np.full(len(times) + 1, -1), lineage.column("pixels")
    following[parents[parents >= 0]] = np.flatnonzero(parents >= 0)
    lengths = times[final] - times[first] + 1
    brief = (lengths < ESTABLISHED) & (lineage.children[final] == 0)
    is_single = lineage.column("shares") < 1.6  # or else it may be two cells that were apart for once
    brief &= ~np.isin(final, lineage.pinned[0]) & ~np.isin(first, lineage.pinned[1])
    joins = defaultdict(list)
    for piece in first[brief & (times[first] > 0) & (times[final] < len(sheets) - 1)].tolist():
        start, frame = lineage.offsets[times[piece]], lineage.frames[times[piece]]
        for other in (start + frame.neighbours[piece - start, :3]).tolist():
            pairs = [(other, piece)]
            if following[piece] >= 0:
                pairs.append((following[other], following[piece]))
            whole = [parents[other], following[pairs[-1][0]]]
            if min(*whole, pairs[-1][0]) < 0 or any(times[one] != times[two] for one, two in pairs):
                continue
            lasting = lengths[lineage.tracks[whole] - 1].min() > ESTABLISHED + len(pairs)
            has_room = all(sizes[whole].min() > sizes[one] + 0.4 * sizes[two] for one, two in pairs)
            if lasting and has_room and is_single[whole].all():
                for pair in pairs:
                    joins[int(times[pair[0]])].append(tuple(pair - lineage.offsets[times[pair[0]]]))
                break

    def step(time: int) -> MendedFrame:
        mender, used = Mender(sheets[time], time, read), set[int]()
        for pair in joins[time]:
            if used.isdisjoint(pair):
                mender.join(*pair)
                used.update(pair)
        return mender.finished()

    return [
        memory.get((sheet, *joins[time]), partial(step, time))
        if time in joins and sheet.is_mendable
        else sheet
        for time, sheet in enumerate(sheets)
    ]


def without_strays(
    sheets: Sequence[MendedFrame], lineage: Lineage, read: Reader, memory: Memory
) -> list[MendedFrame]:
    """Take back the found cells of tracks that were never seen: no track has claimed them after all."""
    found = {
        int(lineage.offsets[time] + sheet.objects.row(label)): label
        for time, sheet in enumerate(sheets)
        for label, mend in sheet.mends.items()
        if mend == "found"
    }
    seen, strays = np.bincount(lineage.tracks), defaultdict(list)
    np.subtract.at(seen, lineage.tracks[list(found)], 1)
    for each, label in found.items():
        if not seen[lineage.tracks[each]]:
            strays[int(lineage.times[each])].append(label)

    def step(time: int) -> MendedFrame:
        mender = Mender(sheets[time], time, read)
        mender.patch = mender.patch.select(~np.isin(mender.patch.values, strays[time]))
        mender.mends = {label: mend for label, mend in mender.mends.items() if label not in strays[time]}
        return mender.finished()

    return [
        memory.get((sheet, "strays", *strays[time]), partial(step, time)) if time in strays else sheet
        for time, sheet in enumerate(sheets)
    ]
