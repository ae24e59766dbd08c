"""From labels and class names to the objects that COCO and QuPath list."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.runs import runs


@dataclass(frozen=True, eq=False)
class Objects:
    """`ids` numbers the objects of a plane 1..n, with 0 for none; `labels` and `names` go from object 1.

    `classes` has every class name, whether or not this plane shows one.
    """

    ids: Array
    labels: list[int]
    names: list[str | None]
    classes: list[str]


def class_labels(names: Mapping[int, str]) -> set[int]:
    """A label that alone bears its name stands for the class. Labels that share one are its instances."""
    bearers = Counter(names.values())
    return {label for label, name in names.items() if bearers[name] == 1}


def find_objects(plane: Array, skipped: set[int], split: set[int] | None) -> tuple[Array, list[int]]:
    """Number the objects of a plane, and give the label of each.

    A label is one object, or if in `split` (None is all), one for each part. Corners connect.
    """
    starts, lengths = runs(plane.ravel(), row=plane.shape[1])
    labels, keys = np.unique(plane.ravel()[starts], return_inverse=True)
    owners = labels[keys]
    if split is None or split:
        from skimage.measure import label

        parts = label(np.repeat(keys + 1, lengths).reshape(plane.shape), connectivity=2).ravel()[starts]
        apart = np.array([split is None or value in split for value in labels.tolist()])
        keys = keys * (len(starts) + 1) + parts * apart[keys]
    kept = ~np.isin(owners, list(skipped))
    _, first, numbers = np.unique(keys[kept], return_index=True, return_inverse=True)
    ids = np.zeros(len(starts), np.int32)
    ids[kept] = numbers + 1
    return np.repeat(ids, lengths).reshape(plane.shape), owners[kept][first].tolist()
