"""mPb and gPb, the contour detectors of Maire, Arbeláez, Fowlkes and Malik (CVPR 2008)."""

from .detectors import Gpb, Mpb

__all__ = ["Gpb", "Mpb"]
