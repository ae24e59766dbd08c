"""The rival methods of the two papers, for comparison. Each takes a 2D grey or colour photo."""

from .papers.rivals import (
    boruvka_pyramid,
    felzenszwalb,
    felzenszwalb_regions,
    mean_shift,
    mean_shift_sizes,
    nearest_level,
    normalized_cuts,
)

__all__ = [
    "boruvka_pyramid",
    "felzenszwalb",
    "felzenszwalb_regions",
    "mean_shift",
    "mean_shift_sizes",
    "nearest_level",
    "normalized_cuts",
]
