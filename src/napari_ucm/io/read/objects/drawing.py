"""What every reader of objects returns, and how that becomes labels."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....core.progress import checkpoint
from ....core.runs import NO_RUNS, Runs
from ...class_list import ObjectClass, tidy
from ...placement import Placement, spread
from .shapes import Shape

LARGEST_LABEL = 2**31 - 1


class Plane(NamedTuple):
    t: int = 0
    z: int = 0


class Outlined(NamedTuple):
    """One object on one plane: the union of its shapes. One that `erases` only takes pixels from others."""

    shapes: list[Shape]
    name: str | None = None
    label: int | None = None
    plane: Plane = Plane()
    locked: bool = False
    erases: bool = False


class Laid(NamedTuple):
    """Objects as disjoint runs on each plane. `names` has every label that got pixels."""

    planes: dict[Plane, Runs]
    names: dict[int, str | None]
    locked: set[int]
    left_out: Counter[str]
    overlapped: int


@dataclass
class Drawing:
    """The objects of one image, in the pixels of its file.

    `size` is the image's height and width, if the file says. Where objects overlap, the later is on top if
    the format defines an order (`stacked`), and else the smaller. If `grouped`, all that share a label are
    one object. `left_out` counts by reason.
    """

    objects: list[Outlined] = field(default_factory=list)
    size: tuple[int, ...] | None = None
    classes: list[ObjectClass] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    stacked: bool = False
    grouped: bool = False
    has_planes: bool = False  # whether the file says where in a stack any object lies

    @property
    def extent(self) -> tuple[int, ...]:
        """The image's size, or else the least that holds every object."""
        ends = [shape.end for item in self.objects for shape in item.shapes]
        return self.size or tuple(math.ceil(side) for side in np.max([(1, 1), *ends], axis=0))

    def labels(self) -> list[int]:
        """The file's own, which join an object's planes, if every object has a distinct one. Else 1..n."""
        kept = [item for item in self.objects if not item.erases]
        own = {(item.plane, item.label) for item in kept if 0 < (item.label or 0) <= LARGEST_LABEL}
        usable = self.grouped or len(own) == len(kept)
        numbers = iter([item.label or 0 for item in kept] if usable else range(1, len(kept) + 1))
        return [0 if item.erases else next(numbers) for item in self.objects]

    def laid(self, place: Placement) -> Laid:
        if self.size not in (None, place.full):
            raise ValueError(f"The objects are for an image of shape {self.size}, not of shape {place.full}.")
        labels, by_plane = self.labels(), defaultdict(list)
        for item, label in zip(self.objects, labels, strict=True):
            checkpoint()
            runs = _joined([shape.runs(place) for shape in item.shapes])
            by_plane[item.plane].append(runs.with_value(label))
        planes, inside, overlapped = {}, set(), set()
        for plane, layers in by_plane.items():
            if not self.stacked:
                layers.sort(key=lambda runs: (runs.starts - runs.stops).sum())
            pile = _joined(layers)
            planes[plane], covered = _top_of(pile)
            inside |= set(np.unique(pile.values).tolist())
            overlapped |= covered
        shown = {label for runs in planes.values() for label in np.unique(runs.values).tolist()}
        found = {label: item for label, item in zip(labels, self.objects, strict=True) if label}
        lost = {
            "outside the image or smaller than a pixel": len(found.keys() - inside),
            "wholly covered by others": len(found.keys() & inside - shown),
        }
        names = {label: tidy(item.name or "") or None for label, item in found.items() if label in shown}
        locked = {label for label in names if found[label].locked}
        return Laid(planes, names, locked, self.left_out + Counter(lost), len(overlapped & shown))


def as_label(value: object) -> int | None:
    """QuPath and pandas hand whole numbers back as floats."""
    return int(value) if isinstance(value, int | float) and value % 1 == 0 else None


def _joined(parts: list[Runs]) -> Runs:
    """One after another, so neither sorted nor disjoint."""
    return parts[0] if len(parts) == 1 else Runs(*map(np.concatenate, zip(NO_RUNS, *parts, strict=True)))


def _top_of(pile: Runs) -> tuple[Runs, set[int]]:
    """The last run over each pixel, and the labels that lose pixels to another."""
    cuts = np.unique(np.concatenate([pile.starts, pile.stops]))
    run, piece = spread(np.searchsorted(cuts, pile.starts), np.searchsorted(cuts, pile.stops))
    top = np.full(max(len(cuts) - 1, 0), -1)
    np.maximum.at(top, piece, run)
    values = np.append(pile.values, 0)[top]
    covered = pile.values[run[(values[piece] != pile.values[run]) & (values[piece] != 0)]]
    return NO_RUNS.covered(Runs(cuts[:-1], cuts[1:], values).nonzero()), set(np.unique(covered).tolist())
