"""Whether an image is worked on whole, block by block, or not at all."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.arrays import MOST_PIXELS
from ..core.files import PathLike
from ..core.memory import SURELY_FREE, TooLarge, free_memory, size_text

PIXEL_SHARE = 0.5  # of the memory; the rest is left for the graph


@dataclass(frozen=True)
class Limits:
    """The arguments of `build` with these names."""

    min_depth: float = 0
    store: PathLike | None = None
    blockwise: bool | None = None
    block: Sequence[int] | int | None = None
    memory: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.min_depth < math.inf:
            raise ValueError(
                f"min_depth is a height in the contour map's units, and cannot be {self.min_depth}."
            )
        if self.memory is not None and not self.memory > 0:
            raise ValueError(f"memory is a number of bytes, and cannot be {self.memory}.")
        if self.store is not None and (
            not isinstance(self.store, str | os.PathLike) or "://" in str(self.store)
        ):
            raise ValueError(f"The store must be the path of a folder, not {self.store}.")
        if self.store is not None and self.blockwise is False:
            raise ValueError("A store holds the results of blocks: leave out `store` or blockwise=False.")

    def wants_blocks(self, shape: Sequence[int], bytes_a_pixel: int, lazy: bool) -> bool:
        if self.blockwise is not None:
            return self.blockwise
        asked = lazy or self.store is not None or self.block is not None
        return asked or not self._fits(shape, bytes_a_pixel / PIXEL_SHARE)

    def require_whole(self, shape: Sequence[int], bytes_a_pixel: int, advice: str) -> None:
        if not self._fits(shape, bytes_a_pixel):
            raise TooLarge(
                f"An image of shape {tuple(shape)} is too large to hold whole: it needs about "
                f"{size_text(math.prod(shape) * bytes_a_pixel)} of memory, and there is "
                f"{size_text(self.memory or free_memory())}, for at most {MOST_PIXELS:,} pixels. {advice}"
            )

    def _fits(self, shape: Sequence[int], bytes_a_pixel: float) -> bool:
        pixels = math.prod(shape)
        if self.memory is None and pixels * bytes_a_pixel <= SURELY_FREE:
            return True
        return pixels <= MOST_PIXELS and pixels * bytes_a_pixel <= (self.memory or free_memory())
