"""What the benchmarks share: real inputs, a timer and a table."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import imageio.v3 as iio
import numpy as np


def data_folder() -> Path:
    folder = os.environ.get("NAPARI_UCM_DATA")
    if not folder:
        raise SystemExit("Set NAPARI_UCM_DATA to the folder of data sets (see docs/benchmarks.md).")
    return Path(folder)


def photos(part: str = "val") -> list[Path]:
    return sorted((data_folder() / "bsds500/images" / part).glob("*.jpg"))


def landscape(path: Path) -> np.ndarray:
    """A BSDS photo as 321×481 RGB."""
    photo = iio.imread(path)
    return photo if photo.shape[0] == 321 else np.ascontiguousarray(photo.swapaxes(0, 1))


def mosaic(side: int) -> np.ndarray:
    """Different photos, tiled to a square."""
    rows, columns, paths = -(-side // 321), -(-side // 481), photos()
    tiles = [landscape(paths[index % len(paths)]) for index in range(rows * columns)]
    return np.vstack([np.hstack(tiles[row * columns :][:columns]) for row in range(rows)])[
        :side, :side
    ].copy()


def seconds(function: Callable[[], object], repeats: int = 5, warm: bool = True) -> float:
    """The median time, after one call to warm up."""
    if warm:
        function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )
    print(flush=True)
