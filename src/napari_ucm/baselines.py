"""The rival methods of the two papers, for comparison. Each takes a 2D grey or colour photo."""

from .papers.felzenszwalb import felzenszwalb, felzenszwalb_regions
from .papers.mean_shift import mean_shift, mean_shift_sizes
from .papers.ncuts import normalized_cuts
from .papers.pyramid import boruvka_pyramid, nearest_level

__all__ = [
    "boruvka_pyramid",
    "felzenszwalb",
    "felzenszwalb_regions",
    "mean_shift",
    "mean_shift_sizes",
    "nearest_level",
    "normalized_cuts",
]
