"""The `bright-walls` detector: a ridge filter, and a small network that merges.

On fluorescent walls in 3D, it is more accurate than the cell network, and ten times faster.
"""

from .detector import BrightWalls

__all__ = ["BrightWalls"]
