"""The tables of one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .columns import DEFAULT, measure, needs_image, scans_for
from .pieces import Pieces, Scan
from .regions import Pixels, Regions
from .scans import Overlaps

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Measurable:
    """A frame's labels with all that its tables need. Nothing is read before a table is asked for.

    Attributes
    ----------
    position : mapping
        The frame's place along each of its axes, such as {"t": 3}.
    names, background
        The class name of each label, and a label that is no object. With `classes`, they speak of its values.
    classes, within : Overlaps, optional
        A class for each pixel; and other objects, which may hold these.
    """

    pieces: Pieces
    pixels: Pixels
    position: Mapping[str, int] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)
    background: int | None = None
    classes: Overlaps | None = None
    within: Overlaps | None = None

    def regions(self, needed: Sequence[Scan] = ()) -> Regions:
        needed = [*needed, *filter(None, [self.classes, self.within])]
        regions = Regions(self.pieces, self.pixels, needed)
        if self.background is None:
            return regions
        return Regions(self.pieces, self.pixels, needed, regions.ids[self._kinds(regions) == self.background])

    def table(self, properties: Sequence[str] = ()) -> "pd.DataFrame":
        """A row for each region: the usual columns, then those of `properties`."""
        import pandas as pd

        usual = [name for name in DEFAULT if self.pixels.channels or not needs_image(name)]
        names = list(dict.fromkeys([*usual, *properties]))
        regions = self.regions(scans_for(names, self.pixels))
        columns: dict[str, Any] = {"index": regions.ids, **self.position}
        if self.names or self.classes is not None:
            columns["class"] = pd.Series(
                [self._name(kind) for kind in self._kinds(regions).tolist()], dtype=str
            )
        columns |= measure(regions, names)
        if self.within is not None:
            columns["parent"], columns["parent_share"] = regions.most_covering(self.within, zero=False)
        return pd.DataFrame(columns | {"unit": self.unit})

    def neighbours(self) -> "pd.DataFrame":
        """A row for each two regions that touch."""
        import pandas as pd

        regions = self.regions()
        low, high, sizes = regions.contacts
        size = "contact_length" if len(regions.shape) == 2 else "contact_area"
        pairs = {"index": regions.ids[low], "neighbour": regions.ids[high]}
        return pd.DataFrame(pairs | dict(self.position) | {size: sizes, "unit": self.unit})

    @property
    def unit(self) -> str:
        return (self.pixels.unit or "") if self.pixels.spacing else "pixel"

    def _kinds(self, regions: Regions) -> Any:
        return regions.ids if self.classes is None else regions.most_covering(self.classes, zero=True)[0]

    def _name(self, kind: int) -> str:
        return self.names.get(kind) or (f"class {kind}" if kind and self.classes is not None else "")
