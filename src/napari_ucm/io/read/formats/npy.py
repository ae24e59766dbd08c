"""numpy's own files. Pickled objects are never loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..scenes import Contents, Level, Scene


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
    header = np.lib.format.open_memmap(path, "r")
    level = Level(
        header.shape,
        lambda: np.load(path, allow_pickle=False),
        lambda box: np.array(np.lib.format.open_memmap(path, "r")[box]),
    )
    yield Contents.of(Scene([level], header.dtype))
