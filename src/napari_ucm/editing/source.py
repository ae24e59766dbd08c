"""Where a document came from: all that the pipeline needs to make its trees again."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..core.memory import Memo
from ..image.axes import CHANNELS, FRAMES, SPACE, Axes
from ..image.geometry import Geometry, converted
from .settings import Settings, channel_number


@dataclass(frozen=True, eq=False)
class Source:
    """An image and its settings, as far as they are known.

    `geometry` is what tables and exports go by; if it has no voxel size, it takes that of the settings.
    The settings' unit is moved into it, and their channel becomes a number.
    `corner` is where the image starts in its layer, if it is a crop that the user is trying settings on.
    `path` is the image's file, and `scene` the image in it. `channels` are their names, if they have any.
    `labels` are existing labellings of the image to start from, which are not saved.
    `mask_is_shared` says that the mask came with a folder's run, and is not this image's own.
    `detector_digest` tells the file of a learned detector from a later one of its name, and
    `sample_digest` that of the image.
    """

    name: str = ""
    settings: Settings = field(default_factory=Settings)
    geometry: Geometry = field(default_factory=Geometry)
    image: Any = None
    file_name: str | None = None
    corner: tuple[int, ...] | None = None
    mask: Any = None
    path: str | None = None
    scene: int | None = None
    channels: tuple[str, ...] = ()
    labels: tuple[Any, ...] = ()
    mask_is_shared: bool = False
    detector_digest: int | None = None
    sample_digest: int | None = None

    def __post_init__(self) -> None:
        settings, geometry, spacing = self.settings, self.geometry, self.settings.spacing
        if spacing is not None and "X" not in geometry.sizes and not geometry.layer:
            geometry = geometry.given(settings.axes or SPACE[-len(spacing) :], spacing, settings.unit)
        if settings.unit is not None or isinstance(settings.channel, str):
            spacing = spacing and tuple(converted(size, geometry.unit, settings.unit) for size in spacing)
            channel = channel_number(settings.channel, self.channels)
            geometry = geometry.in_unit(settings.unit)
            settings = replace(settings, channel=channel, spacing=spacing, unit=None)
        object.__setattr__(self, "settings", settings)
        object.__setattr__(self, "geometry", geometry)

    @cached_property
    def memo(self) -> Memo:
        return Memo()

    @property
    def axes(self) -> Axes:
        return Axes.of_array(self.image, self.settings.axes, self.settings.slices)

    def described(self) -> dict[str, Any]:
        """All but the pixels and the path, as the `.ucm` file holds it."""
        return {
            "name": self.name,
            "file_name": self.file_name,
            "settings": self.settings.values(),
            "geometry": self.geometry.described(),
            "scene": self.scene,
            "channels": list(self.channels),
            "mask_is_shared": self.mask_is_shared,
            "detector_digest": self.detector_digest,
            "sample_digest": self.sample_digest,
        }

    @classmethod
    def from_description(cls, values: dict[str, Any], image: Any = None, mask: Any = None) -> Source:
        settings = Settings.of(values["settings"])
        return cls(
            str(values["name"]),
            settings,
            _geometry(dict(values["geometry"]), settings),
            image,
            values["file_name"],
            mask=mask,
            scene=None if values.get("scene") is None else int(values["scene"]),
            channels=tuple(map(str, values.get("channels", ()))),
            mask_is_shared=bool(values.get("mask_is_shared")),
            detector_digest=values.get("detector_digest"),
            sample_digest=values.get("sample_digest"),
        )


def _geometry(values: dict[str, Any], settings: Settings) -> Geometry:
    """Version 1 of the file holds a layer's transforms, and the voxel size among the settings."""
    if "scale" not in values:
        return Geometry.from_description(values)
    named = "".join(letter for letter in settings.axes or "" if letter not in CHANNELS)
    letters = named or (FRAMES[::-1] + SPACE)[-len(values["scale"]) :]
    geometry = Geometry.of_layer(letters, values)
    if "X" in geometry.sizes or set(settings.spacing or (1,)) == {1}:
        return geometry
    return replace(geometry.given(letters, settings.spacing), layer=values)
