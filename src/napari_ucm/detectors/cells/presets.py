"""The cell network, set up for one kind of image."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from ...core.arrays import Array
from ...hierarchy.contours import Contours
from ...hierarchy.merging.rules import merge_rule
from ...image.filters import gaussian
from ...image.image import Image
from .detector import NetworkDetector
from .exposure import Exposure
from .network import USUAL_SIZE, Maps, Target
from .parting import Style, contour_maps

WALL_WIDTH = 2.4  # around a cell of the usual size, as the network sees it
WALLS = Style(parting=0, darkness=4, background=False, level=0.52)


@dataclass(frozen=True)
class Objects(NetworkDetector):
    """Nuclei or particles on a background, which becomes label 0."""

    scale: float | None = field(
        default=None, metadata={"help": "The diameter of a typical object, in pixels. Empty: measure it."}
    )
    bright: bool | None = field(
        default=None,
        metadata={"help": "Keep only objects brighter (or only darker) than their surroundings."},
    )

    @property
    def network_target(self) -> Target:
        return "nuclei"

    def drawn(self, maps: Maps, seen: Array) -> Array:
        if self.bright is None:
            return super().drawn(maps, seen)
        grey = seen[:, *map(slice, maps.fine.shape[1:])].mean(axis=0)
        contrast = grey - gaussian(grey, [USUAL_SIZE / 2] * grey.ndim)
        return contour_maps(maps, seen, self.style, contrast if self.bright else -contrast)


@dataclass(frozen=True)
class DarkWalls(NetworkDetector):
    """Cells that fill the image, with dark walls between them. Channels are averaged."""

    scale: float | None = field(
        default=None,
        metadata={"help": "The width of a wall, in pixels. Raise it if cells break into pieces."},
    )

    usual_scale: ClassVar[float] = WALL_WIDTH

    @property
    def network_target(self) -> Target:
        return "walls"

    @property
    def style(self) -> Style:
        return WALLS

    def exposure_of(self, image: Image) -> Exposure:
        return Exposure.of(image).grey()

    def contours(self, image: Image) -> Contours:
        found = super().contours(image)
        return replace(found, merge=merge_rule(found.merge)._replace(name="cells"))
