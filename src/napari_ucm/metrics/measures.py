"""The measures by name, for tables, plots and messages."""

from typing import NamedTuple

HIGHER, LOWER, NEITHER = 1, -1, 0


class Measure(NamedTuple):
    title: str
    better: int
    meaning: str

    @property
    def direction(self) -> str:
        return {HIGHER: "higher", LOWER: "lower", NEITHER: ""}[self.better]


MEASURES = {
    "covering": Measure("Covering", HIGHER, "The best IoU of each truth region, averaged by size."),
    "pri": Measure("PRI", HIGHER, "The share of pixel pairs that both put together, or both apart."),
    "vi": Measure("VI", LOWER, "Variation of information, in bits: the split part plus the merge part."),
    "vi_split": Measure("VI split", LOWER, "H(result | truth): how far truth regions are cut up."),
    "vi_merge": Measure("VI merge", LOWER, "H(truth | result): how far truth regions are joined."),
    "rand_error": Measure(
        "Rand error", LOWER, "Adapted Rand error: 1 − F over the pixel pairs put together."
    ),
    "gce": Measure("GCE", LOWER, "Global consistency error. Compare it only at like region counts."),
    "lce": Measure("LCE", LOWER, "Local consistency error. Compare it only at like region counts."),
    "size_variation": Measure("Size variation", NEITHER, "The standard deviation of the regions' shares."),
    "object_f1": Measure("Object F1", HIGHER, "F1 of objects matched at IoU ≥ 0.5. Label 0 is background."),
    "boundary_precision": Measure("Boundary P", HIGHER, "The share of the result's boundary that is true."),
    "boundary_recall": Measure("Boundary R", HIGHER, "The share of the truth's boundary that is found."),
    "boundary_f": Measure("Boundary F", HIGHER, "The harmonic mean of boundary precision and recall."),
}
BOUNDARY_MEASURES = ("boundary_precision", "boundary_recall", "boundary_f")
REGION_MEASURES = tuple(name for name in MEASURES if name not in BOUNDARY_MEASURES)


def measure_named(name: str) -> Measure:
    if name not in MEASURES:
        raise ValueError(f"There is no measure {name!r}. Choose from {', '.join(MEASURES)}.")
    return MEASURES[name]
