"""Everything that decides how an image becomes labels, in a form that can be saved."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    """The arguments of `segment`, and the level to cut at. None leaves a choice to the image or the detector.

    `detector` is a name, or the path of a learned detector. `options` are that detector's own
    settings, such as `scale`.
    """

    detector: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    axes: str | None = None
    channel: int | None = None
    slices: bool = False
    spacing: tuple[float, ...] | None = None
    merge: str | None = None
    min_size: int | None = None
    threshold: float | None = None
    regions: int | None = None
    min_depth: float = 0

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for `segment`."""
        named = {
            name: value
            for name, value in asdict(self).items()
            if name not in ("options", "threshold", "regions")
        }
        return named | self.options
