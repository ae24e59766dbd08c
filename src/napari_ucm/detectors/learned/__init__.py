"""A detector fitted to a user's own labels."""

from .detector import Learned, load_detector

__all__ = ["Learned", "load_detector"]
