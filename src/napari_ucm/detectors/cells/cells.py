"""The `cells` detector, alone or with a channel of nuclei."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal

from ...hierarchy.contours import Contours
from ...image.image import Image
from .detector import NetworkDetector
from .from_nuclei import cells_from_nuclei
from .network import Target
from .parting import Style

NUCLEUS_CHANCE = 0.6  # a false nucleus cuts a cell in two, while a missed one leaves its cell whole


@dataclass(frozen=True)
class CellDetector(NetworkDetector):
    """What `cells` and learned detectors share: they may take a channel of nuclei."""

    nuclei: int | str | None = field(  # the pipeline turns a name into a number
        default=None,
        kw_only=True,
        metadata={
            "help": "The channel of the nuclei. Each gets one cell, and the table has nucleus and cytoplasm.",
            "channel": True,
        },
    )
    max_distance: float | None = field(
        default=None,
        kw_only=True,
        metadata={"label": "Reach", "help": "With nuclei: how many pixels a cell may reach beyond its own."},
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nuclei is None:
            if self.max_distance is not None:
                raise ValueError("max_distance is measured from nuclei, so name their channel with `nuclei`.")
        elif isinstance(self.nuclei, bool) or not isinstance(self.nuclei, Integral | str):
            raise ValueError("`nuclei` is the number or the name of one of the image's channels.")
        if self.max_distance is not None and not self.max_distance >= 0:
            raise ValueError(f"max_distance is a number of pixels, and cannot be {self.max_distance}.")

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...] | None:
        return super().reach(spacing) if self.nuclei is None else None

    def __call__(self, image: Image) -> Contours:
        if self.nuclei is None:
            return super().__call__(image)
        if isinstance(self.nuclei, str) or not 0 <= self.nuclei < len(image.channels):
            raise ValueError(
                f"There is no channel {self.nuclei!r} for the nuclei: the image has {len(image.channels)}, "
                'counted from 0. If its first axis is channels, name its axes, such as "CYX".'
            )
        stain = Image(image.channels[self.nuclei][None], image.spacing, mask=image.mask)
        bodies = super().__call__(image)
        return cells_from_nuclei(bodies, _LikelyNuclei(target="nuclei")(stain), image.mask, self.max_distance)


@dataclass(frozen=True)
class Cells(CellDetector):
    """Cells, nuclei or particles from any microscope. The background becomes label 0."""

    target: Literal["cells", "nuclei"] = field(
        default="cells", metadata={"help": "What to outline in an image that shows both cells and nuclei."}
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target not in ("cells", "nuclei"):
            raise ValueError(f'The target is "cells" or "nuclei", not {self.target!r}.')
        if self.nuclei is not None and self.target != "cells":
            raise ValueError('`nuclei` finds a cell around each nucleus, so the target is "cells".')

    @property
    def network_target(self) -> Target:
        return self.target


class _LikelyNuclei(Cells):
    @property
    def style(self) -> Style:
        usual = super().style
        return usual._replace(least_chance=max(usual.least_chance, NUCLEUS_CHANCE))
