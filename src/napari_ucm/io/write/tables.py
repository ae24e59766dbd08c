"""Measure regions, and write the table as CSV."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Array, as_labels
from ...core.atomic import PathLike, replacing
from ...core.runs import runs

_FORMULA = re.compile(r"^(?=\s*[=+\-@])")
SLAB = 1 << 22  # pixels measured at once; bounds the memory that the runs take


def measure(labels: Any, classes: Any = None, channels: Sequence[Any] = ()) -> pd.DataFrame:
    """A row for each label of one frame, with `pixels`, `class`, `centre_<axis>` and `mean_<channel>`.

    A region's class is the value of `classes` that covers most of it, the least among equals. NaN is
    left out of a mean. Lazy arrays are read a block at a time.
    """
    sums = pd.concat(
        _sums(
            as_labels(labels[box], "labels"),
            None if classes is None else as_labels(classes[box], "classes"),
            [np.asarray(channel[box]) for channel in channels],
            [side.start for side in box],
        )
        for box in _boxes(labels)
    )
    totals = sums.groupby("index").sum()
    table = totals[["pixels"]].assign(**{"class": totals.index})
    if classes is not None:
        shares = sums.groupby(["index", "class"])["pixels"].sum().reset_index()
        largest = shares.sort_values("pixels", ascending=False, kind="stable").drop_duplicates("index")
        table["class"] = largest.set_index("index")["class"]
    for axis in range(labels.ndim):
        table[f"centre_{axis}"] = totals[f"position_{axis}"] / totals["pixels"]
    for channel in range(len(channels)):
        table[f"mean_{channel}"] = totals[f"sum_{channel}"] / totals[f"known_{channel}"]
    return table


def _boxes(labels: Any) -> Iterator[tuple[slice, ...]]:
    if hasattr(labels, "chunksize"):
        bounds = [[0, *accumulate(sizes)] for sizes in labels.chunks]
    else:
        step = max(1, SLAB // math.prod(labels.shape[1:]))
        bounds = [[*range(0, labels.shape[0], step), labels.shape[0]], *([0, n] for n in labels.shape[1:])]
    return product(*([slice(*side) for side in pairwise(edges)] for edges in bounds))


def _sums(labels: Array, classes: Array | None, channels: list[Array], corner: list[int]) -> pd.DataFrame:
    keys = {"index": labels.ravel()} | ({} if classes is None else {"class": classes.ravel()})
    starts, lengths = runs(*keys.values(), row=labels.shape[-1])
    columns = {name: values[starts] for name, values in keys.items()} | {"pixels": lengths}
    for axis, position in enumerate(np.unravel_index(starts, labels.shape)):
        middle = position + corner[axis] + ((lengths - 1) / 2 if axis == labels.ndim - 1 else 0.0)
        columns[f"position_{axis}"] = middle * lengths
    for index, channel in enumerate(channels):
        values, known = channel.ravel(), lengths
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            values, known = np.where(missing, 0, values), np.add.reduceat(~missing, starts, dtype=np.int64)
        columns[f"sum_{index}"] = np.add.reduceat(values, starts, dtype=np.float64)
        columns[f"known_{index}"] = known
    return pd.DataFrame(columns, copy=False).groupby(list(keys), sort=False).sum()


def as_text(value: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return _FORMULA.sub("'", value)


def delimited(table: pd.DataFrame, separator: str = ",") -> str:
    safe = table.replace(_FORMULA.pattern, "'", regex=True)
    return safe.to_csv(index=False, sep=separator, lineterminator="\r\n")


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    text = delimited(table)
    with replacing(path) as partial:
        # Excel needs the byte order mark to read anything but ASCII.
        partial.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))
