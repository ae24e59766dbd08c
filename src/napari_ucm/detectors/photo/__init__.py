"""The `photo` detector: a small network, trained on the boundaries that people drew in BSDS."""

from .detector import Photo

__all__ = ["Photo"]
