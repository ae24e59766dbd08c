"""The `cells` detector, a network for any microscope, and its presets. docs/models.md describes it."""

from .cells import Cells

__all__ = ["Cells"]
