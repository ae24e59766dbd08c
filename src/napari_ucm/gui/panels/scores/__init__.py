"""The Scores tab: a result against ground truth, live."""

from .panel import ScorePanel

__all__ = ["ScorePanel"]
