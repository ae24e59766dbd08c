"""The colours of regions and seeds, and a layer that colours regions by a value of each."""

from functools import cache, partial
from typing import Any

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap, ensure_colormap
from skimage.color import hsv2rgb

from ...core.arrays import Array
from ...core.runs import Window, runs, slices, whole
from .geometry import geometry_of, levels_of, place
from .live import LiveArray, insert_quietly, read_only_labels, remove_later

N_COLOURS = 1021  # with napari's 49, one boundary in fifty would be invisible
LONGEST_CYCLE = 2**16 - 2
GREY = np.array([0.6, 0.6, 0.6, 0.6])


@cache
def label_colours() -> Array:
    """RGBA by label: bright, and far apart for near labels."""
    hue, saturation, value = (np.arange(N_COLOURS) * [[0.618034], [0.754878], [0.569840]]) % 1
    rgb = hsv2rgb(np.stack([(hue + 0.55) % 1, 1 - 0.45 * saturation, 1 - 0.3 * value], axis=1))
    return np.vstack([np.zeros(4), np.column_stack([rgb, np.ones(len(rgb))])])


def colour_of(label: int) -> Array:
    return label_colours()[label and (label - 1) % N_COLOURS + 1]


def colormap_for(ids: Array | None, colours: Array | None) -> Any:
    """With a colour for each of some ids. A direct colormap takes seconds for many, and a cyclic one none."""
    if ids is None or colours is None:
        return CyclicLabelColormap(colors=label_colours())
    if (top := int(np.max(ids, initial=1))) >= LONGEST_CYCLE:
        return DirectLabelColormap(
            color_dict={0: np.zeros(4), None: GREY} | dict(zip(ids.tolist(), colours, strict=True))
        )
    table = np.tile(GREY, (max(top + 2, N_COLOURS), 1))
    table[ids], table[0] = colours, 0
    return CyclicLabelColormap(colors=table)


SHADES = 254
_BEYOND = 2**63 - 1  # after the last id, so that every label has a place

VALUE_KEY = "coloured by value"  # in a layer's metadata


def is_value_layer(layer: Any) -> bool:
    return VALUE_KEY in layer.metadata


@cache
def _palette() -> Array:
    """By shade, with 0 for none."""
    return np.vstack([np.zeros(4), ensure_colormap("viridis").map(np.linspace(0, 1, SHADES))])


def colour_limits(values: Array) -> tuple[float, float]:
    """The values at the two ends of the palette. A few outliers do not decide them."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if not len(finite):
        return 0.0, 1.0
    low, high = np.percentile(finite, [1, 99], method="nearest").tolist()
    return (low, high) if low < high else (float(finite.min()), float(finite.max()))


def shades_of(values: Array, limits: tuple[float, float]) -> Array:
    low, high = limits
    share = ((values.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)
    return np.nan_to_num(1 + np.rint(share * (SHADES - 1))).astype(np.uint8)


def value_colours(values: Array, limits: tuple[float, float]) -> Array:
    """RGBA from 0 to 1."""
    return _palette()[shades_of(values, limits)]


class ValueLayer:
    """Maps only the part of the labels that is in view. Frames other than the measured one stay blank."""

    def __init__(self, labels: Any, name: str, **style: Any) -> None:
        self.labels = labels
        self._ids, self._shades = np.array([_BEYOND]), np.zeros(1, np.uint8)
        self._frame: dict[int, int] = {}
        self.shape = tuple(levels_of(labels)[0].shape)
        arrays = [
            LiveArray(whole(level.shape), np.uint8, partial(self._read, number))
            for number, level in enumerate(levels_of(labels))
        ]
        data = arrays if labels.multiscale else arrays[0]
        self.layer = read_only_labels(data, name=name, colormap=_palette(), **style, **geometry_of(labels))
        self.layer.metadata[VALUE_KEY] = True

    def fits(self, viewer: Any) -> bool:
        """Whether it is still in the viewer, with the shape of the labels."""
        return self.layer in viewer.layers and tuple(levels_of(self.labels)[0].shape) == self.shape

    def add_to(self, viewer: Any, above: bool) -> None:
        insert_quietly(viewer.layers, viewer.layers.index(self.labels) + above, self.layer)

    def remove_from(self, viewer: Any) -> None:
        self.layer.visible = False
        remove_later(viewer.layers, self.layer)

    def colours_of(self, labels: Array) -> Array:
        return _palette()[self._shades_at(labels)]

    def _shades_at(self, labels: Array) -> Array:
        places = self._ids.searchsorted(labels)
        return self._shades[places] * (self._ids[places] == labels)

    def show(self, ids: Array, shades: Array, frame: dict[int, int]) -> None:
        """`ids` are ascending. `frame` gives the position along each frame axis of the layer."""
        self._ids, self._shades = np.append(ids, _BEYOND), np.append(shades, np.uint8(0))
        self._frame = frame
        place(self.layer, geometry_of(self.labels))
        self.layer.refresh(extent=False, thumbnail=False)

    def _read(self, level: int, window: Window) -> Array:
        shape, levels = tuple(map(len, window)), levels_of(self.labels)
        is_elsewhere = any(list(window[axis]) != [at] for axis, at in self._frame.items())
        if tuple(levels[0].shape) != self.shape or len(self._ids) == 1 or 0 in shape or is_elsewhere:
            return np.zeros(shape, np.uint8)
        labels = np.asarray(levels[level][slices(window)]).ravel()
        starts, lengths = runs(labels)
        shades = np.repeat(self._shades_at(labels[starts].astype(np.int64)), lengths).reshape(shape)
        if sum(side > 1 for side in shape) <= 2 and not self.layer.contour:
            _part_neighbours(shades, labels.reshape(shape))
        return shades


def _part_neighbours(shades: Array, labels: Array) -> None:
    """Leave a gap between regions that touch, which may have the same colour."""
    for axis in range(labels.ndim):
        along = labels.swapaxes(0, axis)
        shades.swapaxes(0, axis)[1:] *= (along[1:] == along[:-1]) | (along[:-1] == 0)
