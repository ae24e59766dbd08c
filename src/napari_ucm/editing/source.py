"""Where a document came from: all that the pipeline needs to make its trees again."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ..image.axes import Axes
from .settings import Settings


@dataclass(frozen=True, eq=False)
class Source:
    """An image and its settings, as far as they are known.

    `geometry` places the labels in the world, as keyword arguments of a napari layer. `corner` is where
    the image starts in its layer, if it is a crop that the user is trying settings on. `path` is the
    image's file.
    """

    name: str = ""
    settings: Settings = field(default_factory=Settings)
    geometry: dict[str, Any] = field(default_factory=dict)
    image: Any = None
    file_name: str | None = None
    corner: tuple[int, ...] | None = None
    mask: Any = None
    path: str | None = None

    @property
    def axes(self) -> Axes:
        return Axes.of(self.image.shape, self.settings.axes, self.settings.slices)

    def described(self) -> dict[str, Any]:
        """All but the pixels and the path, as the `.ucm` file holds it."""
        return {
            "name": self.name,
            "file_name": self.file_name,
            "settings": asdict(self.settings),
            "geometry": self.geometry,
        }

    @classmethod
    def from_description(cls, values: dict[str, Any], image: Any = None, mask: Any = None) -> "Source":
        spacing = values["settings"]["spacing"]
        settings = Settings(**values["settings"] | {"spacing": spacing and tuple(spacing)})
        return cls(
            str(values["name"]), settings, dict(values["geometry"]), image, values["file_name"], mask=mask
        )
