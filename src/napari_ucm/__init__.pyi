from .api.building import build, detect, segment
from .detectors.base import Detector
from .detectors.registry import DETECTORS
from .hierarchy.contours import Contours
from .hierarchy.series import Series
from .hierarchy.settings import Settings
from .hierarchy.threads import limit_threads
from .hierarchy.tree import Hierarchy

__all__ = [
    "DETECTORS",
    "Contours",
    "Detector",
    "Hierarchy",
    "Series",
    "Settings",
    "build",
    "detect",
    "limit_threads",
    "segment",
]
