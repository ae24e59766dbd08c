"""Links between two frames, from how cells move, grow and divide.

A first `survey` of each pair of frames learns the drift of the stage, the flow of the tissue, and how much a
cell changes in one step. `link` then weighs every link and division by that, with the surveys of the pairs
before and after as further evidence. The constants were set on simulated movies.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .matching import LEAST_ODDS, NO_DIVISIONS, Divisions, chances, chosen
from .objects import Detections, form_of, squares

CANDIDATES = 8
DAUGHTERS = np.triu_indices(6, 1)  # pairs among the nearest candidates
ROUNDS = 4
LOOSE_RATE = 0.005  # of objects that start or end away from the edge
DIVISION_RATE = 0.03
MISS_RATE = 0.02
PRIOR_LINKS = 2  # the weight of the usual noise against the noise that is seen


@dataclass(frozen=True)
class TrackSettings:
    """As in `track`."""

    max_distance: float | None = None
    gap: int = 2
    divisions: bool = True
    mend: bool = True
    min_length: int = 1

    def __post_init__(self) -> None:
        if self.max_distance is not None and not 0 < self.max_distance < math.inf:
            raise ValueError(f"max_distance is a length above 0, or None, not {self.max_distance}.")
        for name, value in (("gap", self.gap), ("min_length", self.min_length)):
            if not isinstance(value, Integral) or value < 0:
                raise ValueError(f"{name} is a whole number of frames from 0 up, not {value!r}.")


class Noise(NamedTuple):
    """The scales of a cell's change in one step: of its place, the log of its size, and its form."""

    step: float
    size: float
    form: float
    growth: float = 0.0


class Motion(NamedTuple):
    """`flow` is the motion that a source shares with others, and `leaving` the rest. `arriving` is that by
    target. `goes_on` and `has_past` are chances, and `growing` and `grown` the change in log size."""

    noise: Noise
    links: float
    flow: Array
    leaving: Array
    arriving: Array
    goes_on: Array
    has_past: Array
    growing: Array
    grown: Array
    evidence: float
    near: Array | None = None  # the candidates, if the flow is too slight to change them


class Transition(NamedTuple):
    """Two frames and their survey."""

    old: Detections
    new: Detections
    survey: Motion


def student(squared: Array, scale: Array | float, ndim: int) -> Array:
    """The density of Student's t with 3 degrees of freedom: cells now and then do what they rarely do."""
    peak = math.gamma((3 + ndim) / 2) / math.gamma(1.5) / (3 * math.pi) ** (ndim / 2)
    inverse = 1 / (1 + squared / (3 * scale * scale))
    tail = inverse * inverse * (1 if ndim == 1 else np.sqrt(inverse) if ndim == 2 else inverse)
    return peak / scale**ndim * tail


MEAN_LOG_SQUARE = {1: -0.901, 2: 0.485, 3: 1.099}  # of that distribution at scale 1, by dimension


class Pairs:
    """Some sources, each with the targets that are nearest to where it is expected."""

    def __init__(
        self, old: Detections, new: Detections, rows: Array, near: Array, limit: float | None
    ) -> None:
        self.old, self.new, self.rows, self.limit = old, new, rows, limit
        self.near = near = near.astype(np.int64, copy=False)
        self.moves = new.centres.take(near, 0) - old.centres[rows, None]
        self.allowed = np.ones(near.shape, bool) if limit is None else squares(self.moves) <= limit**2
        self.swelling = new.log_sizes[near] - old.log_sizes[rows, None]
        bending = new.forms.take(near, 0) - old.forms[rows, None]
        self.bending = squares(bending.reshape(*near.shape, -1))
        # A small outline is less sure, and so is one that the edge cuts.
        radii, new_radii = old.radii[rows, None], new.radii[near]
        cut = (old.margins[rows, None] < radii) | (new.margins[near] < new_radii)
        self.roughness = np.maximum(old.radius / np.minimum(radii, new_radii), 1) * (1 + 2 * cut)
        self.shifting = 0.2 * (new_radii - radii) ** 2  # a change on one side moves the centre
        self.size_range = 3 * max(old.size_spread, new.size_spread)
        self.form_range = 2 * math.pi * float(np.vdot(new.forms, new.forms)) / len(new)

    def likeness(self, noise: Noise) -> Array:
        """How much likelier a target's size and form are if it is the source, than if it is any object."""
        size = student((self.swelling - noise.growth) ** 2, noise.size * self.roughness, 1)
        form = student(self.bending, noise.form * self.roughness, 2)
        return (0.002 + size * self.sizes_seen(noise)) * (0.05 + form * self.forms_seen(noise))

    def sizes_seen(self, noise: Noise) -> float:
        return max(self.size_range, 3 * noise.size)

    def forms_seen(self, noise: Noise) -> float:
        return max(self.form_range, 7 * noise.form**2)

    def nearness(self, errors: Array, variance: Array | float) -> Array:
        """The density of a target's place. Cells slide along their length more than across it."""
        squared = squares(errors)
        along = np.einsum("nki,nki->nk", errors @ self.old.forms[self.rows], errors)
        reach = np.maximum(16 * variance + 12 * self.old.radius**2, (self.limit or 0) ** 2)
        density = student(squared - along, np.sqrt(variance + self.shifting), self.old.ndim)
        return density * np.exp(-np.minimum(squared / reach, 50)) * self.allowed


def loose(objects: Detections, moves: Array, step: float, rows: Array | slice = slice(None)) -> Array:
    """The chance that an object has no partner in the frame that these moves take it to."""
    inside = objects.margins_at(objects.centres[rows] + moves) / (step + 0.2 * objects.radius)
    speck = np.maximum(1 - objects.radii[rows] / (0.6 * objects.radius), 0)
    return LOOSE_RATE + 0.5 * np.exp(-np.maximum(inside, 0)) + 0.2 * speck


def survey(old: Detections, new: Detections, limit: float | None) -> Motion:
    """Start from a still stage. If that explains little, try the shift that most objects agree on."""
    if not (len(old) and len(new)):
        still, sources, targets = np.zeros_like(old.centres), np.zeros(len(old)), np.zeros(len(new))
        arriving = np.zeros_like(new.centres)
        return Motion(usual_noise(old), 0, still, still, arriving, sources, targets, sources, targets, 0)
    found = _survey_from(old, new, np.zeros(old.ndim), limit)
    unsettled = found.noise.step > 0.12 * old.room or found.links < 0.7 * min(len(old), len(new))
    if unsettled and min(len(old), len(new)) >= 3:
        shifted = _survey_from(old, new, _common_shift(old, new), limit)
        return shifted if shifted.evidence > found.evidence + 5 else found
    return found


def usual_noise(objects: Detections) -> Noise:
    return Noise(0.5 * objects.radius, 0.1, 0.07)


def _survey_from(old: Detections, new: Detections, shift: Array, limit: float | None) -> Motion:
    """Expectation maximisation: match by the noise, and measure the noise on the matches."""
    flow, usual = np.broadcast_to(shift, old.centres.shape), usual_noise(old)
    pairs = Pairs(old, new, np.arange(len(old)), new.nearest(old.centres + shift, CANDIDATES), limit)
    errors = pairs.moves - flow[:, None]
    closest = math.sqrt(np.partition(squares(errors[:, 0]), len(old) // 2)[len(old) // 2])
    noise = usual._replace(step=min(max(closest, 0.3 * old.radius), 4 * old.radius + 0.1 * old.room))
    ends = loose(old, shift, noise.step)
    starts = (loose(new, -shift, noise.step) + DIVISION_RATE) / new.room**new.ndim
    against = ends[:, None] * starts[pairs.near]
    for _ in range(ROUNDS):
        odds = pairs.nearness(errors, noise.step**2) * pairs.likeness(noise) / against
        links = chances(pairs.near, odds, len(new))[0]
        flow = _shared_motion(old, pairs.moves, links / (1 + squares(errors) / (6 * noise.step**2)), shift)
        errors = pairs.moves - flow[:, None]
        noise = _noise_of(pairs, errors, links, noise, usual)
        if np.vdot(links, links) > 0.95 * links.sum() > 0:  # the matches are sure, and would stay
            break

    def by_target(values: Array | float) -> Array:
        return np.bincount(pairs.near.ravel(), (links * values).ravel(), len(new))

    return Motion(
        noise,
        float(links.sum()),
        flow,
        leaving=np.einsum("nk,nki->ni", links, errors),
        arriving=np.column_stack([by_target(errors[..., axis]) for axis in range(old.ndim)]),
        goes_on=links.sum(axis=1),
        has_past=by_target(1.0),
        growing=np.einsum("nk,nk->n", links, pairs.swelling),
        grown=by_target(pairs.swelling),
        evidence=float(np.vdot(links, np.log((odds + 1e-30) / (links + 1e-30)))),
        near=pairs.near.astype(np.int32) if squares(flow - shift).max() < (0.4 * new.room) ** 2 else None,
    )


def _shared_motion(old: Detections, moves: Array, weights: Array, shift: Array) -> Array:
    """What all the others' motion, and then the neighbours', tells of each object's own."""
    weight, moved = weights.sum(axis=1)[:, None], np.einsum("nk,nki->ni", weights, moves - shift)
    drift = (moved.sum(axis=0) - moved) / (weight.sum() - weight + 0.1)
    drift *= _slope(drift, moved, weight)
    moved -= weight * drift
    local = moved.take(old.neighbours, 0).sum(axis=1) / (weight.take(old.neighbours, 0).sum(axis=1) + 0.5)
    return shift + drift + local * _slope(local, moved, weight, 1.2)


def _slope(cause: Array, weighted_effect: Array, weight: Array, most: float = 1.0) -> float:
    return min(max(float(np.vdot(cause, weighted_effect) / (np.vdot(cause * weight, cause) + 1e-9)), 0), most)


def _noise_of(pairs: Pairs, errors: Array, links: Array, last: Noise, usual: Noise) -> Noise:
    """Scales come from means of logs, which outliers hardly move. No outline is surer than its pixels."""
    used = np.nonzero(links > 0.02)
    weights, swelling, roughness = links[used], pairs.swelling[used], pairs.roughness[used]

    def scale(squared: Array, ndim: int, least: float, prior: float) -> float:
        logs = weights @ (np.log(squared + least**2) - MEAN_LOG_SQUARE[ndim]) / 2
        return math.exp((logs + PRIOR_LINKS * math.log(prior)) / (weights.sum() + PRIOR_LINKS))

    steady = weights / (1 + ((swelling - last.growth) / (2 * last.size)) ** 2)
    growth = float(steady @ swelling / (steady.sum() + PRIOR_LINKS))
    return Noise(
        scale(squares(errors[used]), pairs.old.ndim, 0.3 + 0.05 * pairs.old.radius, usual.step),
        scale(((swelling - growth) / roughness) ** 2, 1, 0.02, usual.size),
        scale(pairs.bending[used] / roughness**2, 2, 0.02, usual.form),
        growth,
    )


def _common_shift(old: Detections, new: Detections) -> Array:
    """Like objects vote for the shift between them, on a grid of a fraction of their distance apart."""
    rows = np.arange(0, len(old), -(-len(old) // 64))
    near = new.nearest(old.centres[rows], 96)
    shifts = (new.centres[near] - old.centres[rows, None]).reshape(-1, old.ndim)
    bending = squares((new.forms[near] - old.forms[rows, None]).reshape(*near.shape, -1))
    swelling = new.log_sizes[near] - old.log_sizes[rows, None]
    votes = 1 / (1 + (swelling / 0.15) ** 2 + bending / 0.02).ravel()
    votes /= 1 + squares(shifts) / (20 * old.room) ** 2  # of equal shifts, the shortest
    side, peaks = min(0.4 * old.room, 2 * old.radius), []
    for offset in (0, 1 / 3, 2 / 3):
        cells = np.floor(shifts / side + offset).astype(np.int64) @ (1 << 20 * np.arange(old.ndim))
        bins = np.unique(cells, return_inverse=True)[1]
        peaks.append(votes * (bins == np.bincount(bins, votes).argmax()))
    best = max(peaks, key=np.sum)
    return best @ shifts / best.sum()


def link(
    step: Transition,
    before: Transition | None,
    after: Transition | None,
    settings: TrackSettings,
    pinned: tuple[Array, Array],
) -> tuple[Array, Array]:
    """By target: its source or -1, and the chance that this is right. The `pinned` are left alone."""
    old, new, own = step
    if not (len(old) and len(new)):
        return np.full(len(new), -1), np.full(len(new), 0.5)
    noise = _pooled([own, own, *(each.survey for each in (before, after) if each)])
    near = new.nearest(old.centres + own.flow, CANDIDATES) if own.near is None else own.near
    pairs = Pairs(old, new, np.arange(len(old)), near, settings.max_distance)
    errors, variance = _errors(pairs, own, before, after, noise)
    drift = own.flow.mean(axis=0)
    ends = loose(old, own.flow, noise.step)
    starts = loose(new, -drift, noise.step)
    fertile, viable = np.ones(len(old)), np.ones(len(new))
    if before and len(before.old):  # what has just appeared may soon vanish, and is no mother
        ends += 0.1 * (1 - before.survey.has_past)
        fertile = (0.1 + before.survey.has_past) / (1 + (np.maximum(before.survey.grown, 0) / 0.3) ** 4)
        lost = np.flatnonzero(before.survey.goes_on < 0.5)
        if settings.gap and len(lost):
            near, odds = leaps([before, step], lost, settings.max_distance)
            starts += LOOSE_RATE * np.bincount(near.ravel(), odds.ravel(), len(new))
    if after and len(after.new):
        starts += 0.1 * (1 - after.survey.goes_on)
        viable = (0.1 + after.survey.goes_on) / (1 + (np.maximum(after.survey.growing, 0) / 0.6) ** 4)
    ends[pinned[0]], starts[pinned[1]] = np.inf, np.inf
    starts /= new.room**new.ndim
    odds = pairs.nearness(errors, variance) * pairs.likeness(noise) / (ends[:, None] * starts[pairs.near])
    divisions = NO_DIVISIONS
    if settings.divisions and len(new) > 1:
        halves = _halvings(pairs, own, noise, fertile / ends, viable / starts)
        growing = after.survey.growing if after else np.full(len(new), 0.1)
        divisions = _in_order([halves, _buddings(pairs, odds, growing / starts)])
    return chosen(pairs.near, odds, len(new), divisions)


def _pooled(surveys: list[Motion]) -> Noise:
    weights = np.array([each.links + 1e-9 for each in surveys])
    scales = np.exp(weights @ np.log([each.noise[:3] for each in surveys]) / weights.sum())
    return surveys[0].noise._replace(step=scales[0], size=scales[1], form=scales[2])


def _errors(
    pairs: Pairs, own: Motion, before: Transition | None, after: Transition | None, noise: Noise
) -> tuple[Array, Array]:
    """Each target's offset from its expected place, and its variance. Cells keep their course and pace."""
    errors, near = pairs.moves - own.flow[:, None], pairs.near
    spread, weight = np.full(near.shape, noise.step**2), np.ones(near.shape)
    if before:
        course, known = before.survey.arriving, before.survey.has_past[:, None]
        errors -= _slope(course, own.leaving, own.goes_on[:, None]) * course[:, None]
        spread += 0.4 * squares(course)[:, None] / pairs.old.ndim
        weight += 0.4 * known
    if after:
        course, known = after.survey.leaving, after.survey.goes_on[near]
        errors -= _slope(course, own.arriving, own.has_past[:, None]) * course.take(near, 0)
        spread += 0.4 * squares(course)[near] / pairs.old.ndim
        weight += 0.4 * known
    return errors, spread / weight


def _halvings(pairs: Pairs, own: Motion, noise: Noise, mothers: Array, daughters: Array) -> Divisions:
    """Two like cells about their mother. A body is cut in two, but a nucleus's halves leap apart."""
    old, new, near = pairs.old, pairs.new, pairs.near
    one, other = (columns[DAUGHTERS[1] < near.shape[1]] for columns in DAUGHTERS)
    unexplained = (own.has_past[near[:, :4]] < 0.9).any(axis=1) | (own.goes_on < 0.9)
    tried = np.flatnonzero(unexplained | (own.growing - noise.growth < -0.25))
    sizes, errors = new.pixels[near[tried]], pairs.moves[tried] - own.flow[tried, None]
    weighted, total = errors * sizes[..., None], sizes[:, one] + sizes[:, other]
    off = squares(weighted[:, one] + weighted[:, other]) / total**2
    possible = off < ((1.2 * old.radii[tried] + 3 * noise.step) ** 2)[:, None]
    if pairs.limit is not None:
        possible &= pairs.allowed[tried][:, one] & pairs.allowed[tried][:, other]
    rows, columns = np.nonzero(possible)
    if len(rows) == 0:
        return NO_DIVISIONS
    off, total, one, other = off[rows, columns], total[rows, columns], one[columns], other[columns]
    rows = tried[rows]
    first, second, radii = near[rows, one], near[rows, other], old.radii[rows]
    apart = new.centres[first] - new.centres[second]
    length = np.sqrt(squares(apart)) + 1e-9
    swelling = np.log(total / old.pixels[rows]) - noise.growth
    uneven = (new.log_sizes[first] - new.log_sizes[second]) ** 2
    sizes_seen, forms_seen = pairs.sizes_seen(noise), pairs.forms_seen(noise)

    share = (new.pixels[first] / total)[:, None, None]
    spanned = apart[:, :, None] * apart[:, None]
    joint = share * new.moments[first] + (1 - share) * (new.moments[second] + share * spanned)
    bending = squares((form_of(joint) - old.forms[rows]).reshape(-1, old.ndim**2))
    halves_apart = np.sqrt(3 * np.einsum("nij,nij->n", old.moments[rows], spanned)) / length + 1e-9
    cut = student(off, np.hypot(noise.step, 0.1 * radii), old.ndim)
    cut *= student(np.log(length / halves_apart) ** 2, 0.12 + 0.3 * noise.step / radii, 1)
    cut *= student(swelling**2, math.hypot(noise.size, 0.05), 1) * student(uneven, 0.3, 1) * sizes_seen**2
    cut *= 0.05 + 3 * student(bending, math.hypot(noise.form, 0.04), 2) * forms_seen

    leap = student(off, np.hypot(noise.step, 0.3 * radii), old.ndim)
    leap *= np.exp(-0.5 * (np.log(length / (2.5 * radii + noise.step)) / 0.45) ** 2) / 1.13
    alike = student((swelling - 0.05) ** 2, 0.25, 1) * student(uneven, math.hypot(noise.size, 0.15), 1)
    leap *= alike * sizes_seen**2 + 20 * new.are_markers
    unlike = squares((new.forms[first] - new.forms[second]).reshape(-1, old.ndim**2))
    leap *= 0.3 + 0.7 * student(unlike, math.hypot(noise.form, 0.08), 2) * forms_seen
    smallness = new.radius**2 / (new.radii[first] * new.radii[second])
    leap *= np.minimum(smallness, 1.7) ** 2  # the young are small
    leap *= np.exp(-2 * np.einsum("nij,nij->n", old.forms[rows], spanned) / length**2)  # across the plate

    directions = math.pi * (old.ndim - 1) * np.maximum(length, 1) ** old.ndim
    odds = (
        DIVISION_RATE * (cut + leap) / 2 / directions * mothers[rows] * daughters[first] * daughters[second]
    )
    return Divisions(rows, one, other, odds)


def _buddings(pairs: Pairs, odds: Array, growing: Array) -> Divisions:
    """A cell goes on, and a small one that grows appears on its outline. Buds favour the poles."""
    new, near = pairs.new, pairs.near
    main = odds.argmax(axis=1)
    mothers = near[np.arange(len(near)), main]
    small = new.pixels[near] < 0.4 * new.pixels[mothers, None]
    rows, columns = np.nonzero(small & (growing[near] > 0) & pairs.allowed)
    if len(rows) == 0:
        return NO_DIVISIONS
    mothers, buds = mothers[rows], near[rows, columns]
    apart = new.centres[buds] - new.centres[mothers]
    length = np.sqrt(squares(apart)) + 1e-9
    spanned = apart[:, :, None] * apart[:, None] / (length**2)[:, None, None]
    stretch = [new.ndim * np.einsum("nij,nij->n", new.forms[each], spanned) for each in (mothers, buds)]
    touching = new.radii[mothers] * np.sqrt(1 + stretch[0]) + new.radii[buds] * np.sqrt(1 + stretch[1])
    density = student((length - touching) ** 2, 0.15 * new.radii[mothers], 1) * np.exp(2 * sum(stretch))
    density /= 2 * math.pi * (new.ndim - 1) * np.maximum(length, 1) ** (new.ndim - 1)
    grown_up = np.minimum(new.radii[mothers] / new.radius, 1.1) ** 4
    return Divisions(rows, main[rows], columns, odds[rows, main[rows]] * density * grown_up * growing[buds])


def _in_order(kinds: list[Divisions]) -> Divisions:
    options = Divisions(*map(np.concatenate, zip(*kinds, strict=True)))
    likely = np.flatnonzero(options.odds > LEAST_ODDS)
    order = likely[np.argsort(options.sources[likely], kind="stable")]
    return Divisions(*(part[order] for part in options))


def carried(steps: list[Transition], rows: Array) -> Array:
    """How far the flow takes some sources of the first step, by the end of the last."""
    places, flow = steps[0].old.centres[rows], steps[0].survey.flow[rows]
    for step in steps[1:]:
        if len(step.old):
            flow = flow + step.survey.flow[step.old.nearest(places + flow, 1)[:, 0]]
    return flow


def leaps(steps: list[Transition], rows: Array, limit: float | None) -> tuple[Array, Array]:
    """The candidates and odds of links over several steps, from sources that were missed in between."""
    old, new, count = steps[0].old, steps[-1].new, len(steps)
    flow, noise = carried(steps, rows), _pooled([each.survey for each in steps])
    noise = Noise(noise.step * count**0.7, 1.3 * noise.size, 1.3 * noise.form, count * noise.growth)
    pairs = Pairs(old, new, rows, new.nearest(old.centres[rows] + flow, CANDIDATES), limit and limit * count)
    ends = loose(old, flow, noise.step, rows)
    starts = loose(new, -flow.mean(axis=0), noise.step) / new.room**new.ndim
    odds = pairs.nearness(pairs.moves - flow[:, None], noise.step**2) * pairs.likeness(noise)
    return pairs.near, odds * MISS_RATE * 0.4 ** (count - 2) / (ends[:, None] * starts[pairs.near])
