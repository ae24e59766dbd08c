"""The objects of a plane, as every writer of outlines takes them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.runs import runs
from ..class_list import ClassList, ObjectClass
from ..placement import Placement

UNNAMED = "object"


@dataclass(frozen=True, eq=False)
class Objects:
    """`ids` numbers the objects of a plane 1..n, with 0 for none; `labels` and `names` go from object 1."""

    ids: Array
    labels: list[int]
    names: list[str | None]
    place: Placement


class Categories:
    """The id of each class in an export. Objects without a class get the last, once there are any."""

    def __init__(self, classes: ClassList, names: Iterable[str] = ()) -> None:
        classes = ClassList(
            (*classes, *(ObjectClass(name) for name in dict.fromkeys(names) if not classes.get(name)))
        )
        self.classes, self.ids = classes.fixed(), classes.ids

    def id_of(self, name: str | None) -> int:
        if (name := name or UNNAMED) not in self.ids:
            self.ids[name] = max(self.ids.values(), default=0) + 1
            self.classes = ClassList((*self.classes, ObjectClass(name, self.ids[name])))
        return self.ids[name]

    def __getitem__(self, name: str) -> ObjectClass:
        return self.classes.get(name) or ObjectClass(name)


def find_objects(plane: Array, skipped: Collection[int], split: bool) -> tuple[Array, list[int]]:
    """Number the objects of a plane, and give the label of each.

    A label is one object, or with `split`, one for each part. Corners connect.
    """
    starts, lengths = runs(plane.ravel(), row=plane.shape[1])
    owners = plane.ravel()[starts]
    keys = np.unique(owners, return_inverse=True)[1]
    if split:
        from skimage.measure import label

        parts = label(np.repeat(keys + 1, lengths).reshape(plane.shape), connectivity=2).ravel()[starts]
        keys = keys * (len(starts) + 1) + parts
    kept = ~np.isin(owners, list(skipped))
    _, first, numbers = np.unique(keys[kept], return_index=True, return_inverse=True)
    ids = np.zeros(len(starts), np.int32)
    ids[kept] = numbers + 1
    return np.repeat(ids, lengths).reshape(plane.shape), owners[kept][first].tolist()
