"""What a reader returns: pixels, with all that the file says about them."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import as_spacing
from ...core.lazy import is_lazy, without_names
from ...core.memory import free_memory
from ...editing.settings import Settings
from ...editing.source import Source
from ...hierarchy.contours import Contours
from ...hierarchy.tree import Tree
from ...image.axes import CHANNELS, SPACE, Axes, FrameLayout, channel_ending, letters_for
from ...image.geometry import Geometry
from .kinds import stem_of

MEMORY_SHARE = 0.25  # of the free memory; pixels that need more are read lazily, or refused
ALWAYS_FITS = 2**26  # bytes; asking the system would take longer than reading them


@dataclass(frozen=True, eq=False, repr=False)
class ImageFile:
    """An opened image. Every call that takes an image takes this too.

    Attributes
    ----------
    data : array
        A Dask array if the image is too large for memory.
    axes : str or None
        A letter for each axis, as in `Axes`; None where the file does not name them all.
    geometry : Geometry
        The voxel size, time step and position. `spacing`, `unit` and `origin` give its main values.
    notes : tuple of str
        What the reader had to assume, to be shown to the user.
    channels, colours : tuple of str
        The channels' names, and their colours as #rrggbb, if the file has them.
    scene : int or None
        Which of several scenes this is.
    levels : int
        How many resolutions the file has.
    """

    data: Any
    axes: str | None = None
    geometry: Geometry = field(default_factory=Geometry)
    notes: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    colours: tuple[str, ...] = ()
    path: Path | None = None
    scene: int | None = None
    levels: int = 1

    def __repr__(self) -> str:
        size = f"{' × '.join(f'{side:.4g}' for side in self.spacing or ())} {self.unit or ''}".strip()
        facts = [f"{self.axes or ''} {self.shape} {self.data.dtype}".strip(), size, ", ".join(self.channels)]
        return f"<ImageFile {self.name}: {'; '.join(filter(None, facts))}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The pixel size along the axes Z, Y and X, in the order that they come, in `unit`."""
        is_volume = self.data.ndim - len(channel_ending(self.data.shape)) == 3
        return self.geometry.spacing(self.axes or SPACE[not is_volume :])

    @property
    def unit(self) -> str | None:
        return self.geometry.unit

    @property
    def origin(self) -> dict[str, float]:
        """Where the first pixel lies along Z, Y and X, in `unit`, if the file says."""
        return self.geometry.position

    @property
    def name(self) -> str:
        stem = stem_of(self.path) if self.path else ""
        return stem if self.scene is None else f"{stem} scene {self.scene}"

    def source(self, settings: Settings, mask: Any = None) -> Source:
        """What the pipeline takes. The user's axes, spacing and unit go before the file's."""
        axes = Axes.of_array(self.data, settings.axes or self.axes).letters
        spacing = settings.spacing or self.geometry.spacing(axes)
        geometry = self.geometry.given(axes, spacing, settings.unit if settings.spacing else None)
        known: dict[str, Any] = {"mask": mask, "scene": self.scene, "channels": self.channels}
        if self.path:
            known |= {"file_name": self.path.name, "path": str(self.path)}
        return Source(self.name, replace(settings, axes=axes, spacing=spacing), geometry, self.data, **known)


class Header(NamedTuple):
    """What is known without decoding.

    `pixels` counts all channels and frames, and `files` hold them. `scenes` are those of a file that
    cannot be read in one piece. `stored_as` is the dtype, unless the pixels are shown turned or recoloured.
    """

    pixels: float
    files: tuple[Path, ...]
    scenes: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    axes: str | None = None
    stored_as: str = ""
    unit: str | None = None
    time_step: float | None = None


def fits_in_memory(shape: tuple[int, ...], dtype: Any) -> bool:
    needed = math.prod(shape) * np.dtype(dtype).itemsize
    return needed <= ALWAYS_FITS or needed <= MEMORY_SHARE * free_memory()


def require_memory(shape: tuple[int, ...], dtype: Any) -> None:
    """Refuse pixels that can only be read whole, and do not fit."""
    if not fits_in_memory(shape, dtype):
        needed = math.prod(shape) * np.dtype(dtype).itemsize
        raise ValueError(
            f"its {' × '.join(map(str, shape))} pixels take {needed / 1e9:.3g} GB, too much for the "
            f"{free_memory() / 1e9:.3g} GB of free memory. Save it as a tiled TIFF or as OME-Zarr, "
            "which are read in parts."
        )


def axes_of_labels(shape: tuple[int, ...], axes: str | None, slices: bool = False) -> Axes:
    """`axes` may be those of their image. Without any, all are space."""
    if 0 in shape:
        raise ValueError(f"The labels are empty: their shape is {shape}.")
    if axes is None and len(shape) not in (2, 3):
        raise ValueError(f'Labels of shape {shape} are not 2D or 3D. Name their axes, such as "TZYX".')
    letters = "".join(letter for letter in (axes or SPACE[-len(shape) :]).upper() if letter not in CHANNELS)
    return Axes.of(shape, letters, slices)


def source_of(image: Any, detector: Any = None, mask: Any = None, **settings: Any) -> Source:
    """An array or an `ImageFile`, with arguments of `segment`, which go before what its file says."""
    layout = axes_of(image, settings.get("axes"), settings.get("slices", False), detector)
    if (spacing := settings.get("spacing")) is not None:
        sizes = as_spacing(layout.frame_spacing(spacing), len(layout.space))
        settings["spacing"] = tuple(spacing) if len(spacing) > len(sizes) else sizes
    file = image if isinstance(image, ImageFile) else ImageFile(as_array(image))
    mask = mask.data if isinstance(mask, ImageFile) else mask
    return file.source(Settings.of(settings | {"axes": layout.letters}), mask=mask)


def as_array(image: Any) -> Any:
    """Lazy arrays stay lazy, so that only the parts asked for are read."""
    if isinstance(image, ImageFile):
        return image.data
    if isinstance(image, str | os.PathLike):
        raise TypeError("Give an image, such as `read_image(path)`. For many files, use `segment_files`.")
    if isinstance(image, Tree | FrameLayout):
        raise TypeError("Give an array, not a hierarchy. Its labels are `cut()`; see also `remerged`.")
    if isinstance(image, Contours):
        raise TypeError("Give an array. To turn Contours into a hierarchy, use `build`.")
    if hasattr(image, "as_layer_data_tuple"):
        raise TypeError("Give an array, not a napari layer: use `layer.data`.")
    image = without_names(image)
    return image if is_lazy(image) else np.asanyarray(image)


def axes_of(image: Any, axes: str | None, slices: bool = False, detector: Any = None) -> Axes:
    """Those given; or else a file's, or an xarray's if it names them all; or else the default."""
    shape = as_array(image).shape
    if isinstance(image, ImageFile):
        axes = axes or image.axes
    if axes is None and without_names(image) is not image:
        with suppress(ValueError):
            return Axes.of(shape, letters_for(image.dims), slices)
    if isinstance(detector, str) and detector == "photo":  # its fourth sample is alpha, whatever the values
        return Axes.of(shape, axes, slices)
    return Axes.of_array(as_array(image), axes, slices)
