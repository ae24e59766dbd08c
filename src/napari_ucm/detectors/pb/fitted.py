"""The numbers that `training/gpb/fit.py` fits."""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...hierarchy.graph import RegionGraph
from ...hierarchy.merging.mean_merging import mean_heights
from ...hierarchy.merging.rules import MergeRule


class Calibration(NamedTuple):
    """A sigmoid from a height to the chance that a person draws that boundary, and the level to cut at."""

    slope: float
    middle: float
    level: float

    def __call__(self, heights: Array) -> Array:
        """Strictly increasing, with 0 and infinity left as they are."""
        rise = -np.expm1(-self.slope * heights) / (1 + np.exp(self.slope * (self.middle - heights)))
        return np.where(heights < np.inf, rise, np.inf)

    def rule(self) -> MergeRule:
        return MergeRule("mean", self._weigh, self.level)

    def _weigh(self, graph: RegionGraph) -> Array:
        return self(mean_heights(graph))


class Fitted(NamedTuple):
    mpb: Array  # a weight for each cue
    gpb: Array  # a weight for each cue, then one for sPb
    mpb_calibration: Calibration
    gpb_calibration: Calibration


@cache
def fitted(colour: bool) -> Fitted:
    found = json.loads(files(__package__).joinpath("fitted.json").read_text())["colour" if colour else "grey"]
    calibrations = (Calibration(**found[name]) for name in ("mpb_calibration", "gpb_calibration"))
    return Fitted(np.array(found["mpb"]), np.array(found["gpb"]), *calibrations)
