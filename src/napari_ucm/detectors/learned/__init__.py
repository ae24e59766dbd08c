"""A detector fitted to a user's own labels: the cell network, with a small head that corrects it."""

from .detector import Learned, load_detector

__all__ = ["Learned", "load_detector"]
