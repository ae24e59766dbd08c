"""What a reader returns: pixels, with all that the file says about their geometry."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.memory import free_memory
from ...editing.settings import Settings
from ...editing.source import Source
from ...image.axes import SPACE, Axes
from ...image.geometry import Geometry
from .kinds import stem_of

MEMORY_SHARE = 0.25  # of the free memory; pixels that need more are read lazily, or refused

MICROMETRES = {"Å": 1e-4, "pm": 1e-6, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "inch": 25400.0, "m": 1e6}
_SPELLINGS = {
    "Å": ("å", "angstrom"),
    "pm": ("picometer",),
    "nm": ("nanometer",),
    "µm": ("um", "μm", "micron", "microns", "micrometer"),
    "mm": ("millimeter",),
    "cm": ("centimeter",),
    "inch": ("in", "inches"),
    "m": ("meter",),
    None: ("", "pixel", "pixels", "px", "dimensionless"),
}


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An opened image.

    Attributes
    ----------
    data : array
        A Dask array if the image is too large for memory.
    axes : str or None
        A letter for each axis, as in `Axes`; None where the file does not name them all.
    spacing : tuple of float or None
        The pixel size along the axes Z, Y and X, in the order that they come, in `unit`.
    notes : tuple of str
        What the reader had to assume, to be shown to the user.
    origin : dict
        Where the first pixel lies along Z, Y and X, in `unit`, if the file says.
    """

    data: Any
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    notes: tuple[str, ...] = ()
    origin: dict[str, float] = field(default_factory=dict)
    channels: tuple[str, ...] = ()
    path: Path | None = None
    scene: int | None = None

    @property
    def geometry(self) -> Geometry:
        return Geometry().given(self.axes or SPACE, self.spacing, self.unit, self.origin)

    def spacing_for(self, axes: str | None) -> tuple[float, ...] | None:
        """The spacing when the user names the axes. A Z that the file did not measure gets the size of X."""
        if self.spacing is None or axes is None:
            return self.spacing
        named = [letter for letter in self.axes or SPACE if letter in SPACE][-len(self.spacing) :]
        sizes = dict(zip(named, self.spacing, strict=True))
        return tuple(sizes.get(letter, sizes["X"]) for letter in axes.upper() if letter in SPACE)

    def complete(self, settings: Settings) -> Settings:
        """The settings, with this file's axes and spacing where they have None."""
        axes = Axes.of(self.data.shape, settings.axes or self.axes).letters
        return replace(settings, axes=axes, spacing=settings.spacing or self.spacing_for(axes))

    def source(self, settings: Settings, unit: str | None = None, mask: Any = None) -> Source:
        """What the pipeline takes. The user's axes, spacing and unit go before the file's."""
        settings = self.complete(settings)
        return Source(
            stem_of(self.path) if self.path else "",
            settings,
            self.geometry.given(settings.axes or "", settings.spacing, unit),
            self.data,
            self.path and self.path.name,
            mask=mask,
            path=self.path and str(self.path),
            scene=self.scene,
            channels=self.channels,
        )


class Header(NamedTuple):
    """What is known without decoding: the pixels in all channels and frames, and the files that hold them."""

    pixels: float
    files: tuple[Path, ...]
    scenes: tuple[str, ...] = ()


def physical_geometry(
    letters: str,
    spacing: Sequence[float] | None,
    unit: str | None = None,
    origin: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """Where labels with these axes lie, as arguments of a napari layer. `spacing` may leave out Z."""
    space = [letter for letter in letters if letter in SPACE]
    if spacing is not None and len(spacing) < len(space):
        space.remove("Z")
    sizes = dict(zip(space, spacing or (), strict=False))
    return {
        "scale": [sizes.get(letter, 1.0) for letter in letters],
        "translate": [(origin or {}).get(letter, 0.0) for letter in letters],
        "units": [unit if unit in MICROMETRES and letter in sizes else "pixel" for letter in letters],
        "axis_labels": list(letters),
    }


def unit_symbol(unit: object) -> str | None:
    """One spelling for each unit of length, and None for pixels."""
    text = str(unit or "").strip()
    spelling = text.lower().replace("metre", "meter").replace("meters", "meter")
    return next((symbol for symbol, spellings in _SPELLINGS.items() if spelling in spellings), text)


def fits_in_memory(shape: tuple[int, ...], dtype: Any) -> bool:
    return math.prod(shape) * np.dtype(dtype).itemsize <= MEMORY_SHARE * free_memory()


def require_memory(shape: tuple[int, ...], dtype: Any) -> None:
    """Refuse pixels that can only be read whole, and do not fit."""
    if not fits_in_memory(shape, dtype):
        needed = math.prod(shape) * np.dtype(dtype).itemsize
        raise ValueError(
            f"its {' × '.join(map(str, shape))} pixels take {needed / 1e9:.3g} GB, too much for the "
            f"{free_memory() / 1e9:.3g} GB of free memory. Save it as a tiled TIFF or as OME-Zarr, "
            "which are read in parts."
        )
