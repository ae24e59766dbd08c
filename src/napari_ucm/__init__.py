"""Hierarchical segmentation: from contours to an ultrametric contour map, and from there to labels.

Names are imported on first use, so that `import napari_ucm` is quick and needs neither napari nor Qt.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
