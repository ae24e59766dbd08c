"""Where an image's pixels lie: in physical units, in its file's full-resolution grid, and in the viewer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.arrays import Array, as_spacing
from .axes import SPACE

if TYPE_CHECKING:
    from pydantic import TypeAdapter


class Unit(NamedTuple):
    name: str  # as OME-Zarr spells it
    size: float  # in micrometres, or in seconds
    spellings: tuple[str, ...] = ()


LENGTHS = {
    "Å": Unit("angstrom", 1e-4, ("å", "a")),
    "pm": Unit("picometer", 1e-6),
    "nm": Unit("nanometer", 1e-3),
    "µm": Unit("micrometer", 1.0, ("um", "μm", "micron")),
    "mm": Unit("millimeter", 1e3),
    "cm": Unit("centimeter", 1e4),
    "inch": Unit("inch", 25400.0, ("in", "inches")),
    "m": Unit("meter", 1e6),
}
TIMES = {
    "ns": Unit("nanosecond", 1e-9),
    "µs": Unit("microsecond", 1e-6, ("us", "μs", "usec")),
    "ms": Unit("millisecond", 1e-3, ("msec",)),
    "s": Unit("second", 1.0, ("sec",)),
    "min": Unit("minute", 60.0),
    "h": Unit("hour", 3600.0, ("hr",)),
    "d": Unit("day", 86400.0),
}
UNITS = LENGTHS | TIMES
_SYMBOLS: dict[str, str | None] = {
    **{name: symbol for symbol, unit in UNITS.items() for name in (symbol, unit.name, *unit.spellings)},
    **dict.fromkeys(("", "pixel", "px", "dimensionless", "unknown", "frame", "reference frame")),
}


def unit_symbol(unit: object) -> str | None:
    """One spelling for each unit, and None for pixels. An unknown unit stays as it is."""
    text = str(unit or "").strip()
    spelling = text.lower().replace("metre", "meter")
    return _SYMBOLS.get(spelling, _SYMBOLS.get(spelling.removesuffix("s"), text))


def converted(value: float, unit: str | None, wanted: str | None) -> float:
    """Unchanged unless both units are known, and measure the same thing."""
    for kind in (LENGTHS, TIMES):
        if unit != wanted and unit in kind and wanted in kind:
            return float(f"{value * kind[unit].size / kind[wanted].size:.15g}")  # 0.04 µm is 40 nm exactly
    return float(value)


def world_matrix(options: Mapping[str, Any], ndim: int) -> Array:
    """From a layer's pixels to the world, in homogeneous coordinates, given the layer's transforms."""
    shear = np.array(options.get("shear", np.eye(ndim)), float)
    if shear.ndim == 1:
        upper, shear = shear, np.eye(ndim)
        shear[np.triu_indices(ndim, 1)] = upper
    own = np.eye(ndim + 1)
    own[:-1, :-1] = np.array(options.get("rotate", np.eye(ndim))) @ shear * options.get("scale", 1.0)
    own[:-1, -1] = options.get("translate", 0.0)
    return np.array(options.get("affine", np.eye(ndim + 1)), float) @ own


@dataclass(frozen=True)
class Geometry:
    """Each mapping goes by axis letter, and leaves out the axes of which nothing is known.

    Attributes
    ----------
    sizes, units
        The size of this array's pixels along Z, Y and X, and the step along T, each in its own unit.
    origin
        Where the centre of the first pixel lies, in the same units.
    offset, step, full_shape
        For a crop or a coarser pyramid level. A pixel's edge at `y` lies at `offset + step * y` in the
        file's full-resolution grid, which has `full_shape`.
    layer
        The transforms of the napari layer that the pixels came from, so that results lie exactly on it.
    world
        For a file with a space of its own, such as a scanner's: the direction of each of X, Y and Z in it,
        and under "shift" the place of the file's first voxel.

    Examples
    --------
    >>> stack = Geometry({"Z": 0.04, "Y": 8, "X": 8}, {"Z": "µm", "Y": "nm", "X": "nm"})
    >>> stack.spacing("ZYX"), stack.unit
    ((40.0, 8.0, 8.0), 'nm')
    >>> stack.part("YX", (400, 400), start=(40, 0), step=(4, 4)).in_file("YX", (90, 100))
    ((40.0, 0.0), (4.0, 4.0), (400, 400))
    """

    sizes: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    origin: dict[str, float] = field(default_factory=dict)
    offset: dict[str, float] = field(default_factory=dict)
    step: dict[str, float] = field(default_factory=dict)
    full_shape: dict[str, int] = field(default_factory=dict)
    layer: dict[str, Any] = field(default_factory=dict)
    world: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def stated(cls, measures: Mapping[str, tuple[Any, object]]) -> Geometry:
        """From the size and unit that a file or a layer gives for each axis, less those that say nothing."""
        sizes = {
            letter: float(size)
            for letter, (size, _) in measures.items()
            if letter in SPACE + "T" and size is not None and 0 < float(size) < math.inf
        }
        units = {letter: unit for letter in sizes if (unit := unit_symbol(measures[letter][1]))}
        for letters in ("T", SPACE):
            if all(sizes.get(letter, 1) == 1 and letter not in units for letter in letters):
                sizes = {letter: size for letter, size in sizes.items() if letter not in letters}
        return cls(sizes, units)

    @property
    def unit(self) -> str | None:
        """The unit of `spacing` and `position`, which is that of X."""
        return self.units.get("X")

    @property
    def time_step(self) -> float | None:
        return self.sizes.get("T")

    @property
    def time_unit(self) -> str | None:
        return self.units.get("T")

    def spacing(self, letters: str) -> tuple[float, ...] | None:
        """The pixel size along those of `letters` that are space. An axis without one gets that of X."""
        if "X" not in self.sizes:
            return None
        return tuple(
            converted(self.sizes.get(letter, self.sizes["X"]), self.units.get(letter), self.unit)
            for letter in letters.upper()
            if letter in SPACE
        )

    @property
    def position(self) -> dict[str, float]:
        """`origin` along the axes of space, in `unit`."""
        return {
            letter: converted(place, self.units.get(letter), self.unit)
            for letter, place in self.origin.items()
            if letter in SPACE
        }

    def in_file(
        self, letters: str, shape: Sequence[int]
    ) -> tuple[tuple[float, ...], tuple[float, ...], tuple[int, ...]]:
        """The offset, the step and the full shape along these axes of an array that has this shape."""
        return (
            tuple(self.offset.get(letter, 0.0) for letter in letters),
            tuple(self.step.get(letter, 1.0) for letter in letters),
            tuple(self.full_shape.get(letter, side) for letter, side in zip(letters, shape, strict=True)),
        )

    def part(
        self, letters: str, shape: Sequence[int], start: Sequence[float], step: Sequence[float]
    ) -> Geometry:
        """For an array whose first pixel starts at `start` of these pixels, with pixels `step` times larger.

        `shape` is that of these pixels. `layer` is left to the caller.
        """
        new = Geometry(**{name: dict(values) for name, values in vars(self).items()})
        for letter, side, first, factor in zip(letters, shape, start, step, strict=True):
            size = self.sizes.get(letter, self.sizes.get("X", 1.0) if letter in SPACE else 1.0)
            if letter in self.sizes or (factor != 1 and letter in SPACE):
                new.sizes[letter] = float(size * factor)
            if shift := float(size * (first + (factor - 1) / 2)):
                new.origin[letter] = self.origin.get(letter, 0.0) + shift
            new.offset[letter] = self.offset.get(letter, 0.0) + self.step.get(letter, 1.0) * float(first)
            new.step[letter] = self.step.get(letter, 1.0) * float(factor)
            new.full_shape.setdefault(letter, int(side))
        return new

    def given(
        self,
        letters: str,
        spacing: Sequence[float] | None = None,
        unit: str | None = None,
        origin: Mapping[str, float] | None = None,
    ) -> Geometry:
        """With what the user gives in place of what was known. Two sizes for three axes leave out Z.

        The known unit and origin hold only while the pixel's width stays the same. A unit alone converts.
        """
        space = [letter for letter in letters.upper() if letter in SPACE]
        known, unit = self.spacing(letters), unit_symbol(unit)
        if spacing is None and self.unit in LENGTHS and unit not in (None, self.unit):
            if unit not in LENGTHS:
                raise ValueError(f"Sizes in {self.unit} convert to {', '.join(LENGTHS)}, and not to {unit}.")
            return replace(self.in_unit(unit), layer={}).given(letters, origin=origin)
        if spacing is not None:
            if len(spacing) == 2:
                space = [letter for letter in space if letter != "Z"]
            spacing = as_spacing(spacing, len(space))
        if spacing in (None, known) and unit in (None, self.unit):
            return self if origin is None else replace(self._in_one_unit(), origin=dict(origin))
        old = self._in_one_unit()
        sizes = old.sizes | dict(zip(space, spacing or known or (), strict=False))
        if unit in (None, self.unit) and math.isclose(sizes["X"], self.sizes.get("X", 0), rel_tol=1e-3):
            unit, origin = self.unit, old.origin if origin is None else origin
        units = {letter: own for letter in sizes if (own := self.time_unit if letter == "T" else unit)}
        return replace(self, sizes=sizes, units=units, origin=dict(origin or {}), layer={})

    def in_unit(self, unit: str | None) -> Geometry:
        """With its lengths in another unit, if both are known. `layer` stays as it is."""
        if unit == self.unit or self.unit not in LENGTHS or unit not in LENGTHS:
            return self
        even = self._in_one_unit()
        sizes, origin = (
            values | {axis: converted(values[axis], self.unit, unit) for axis in values if axis in SPACE}
            for values in (even.sizes, even.origin)
        )
        units = even.units | {axis: unit for axis in sizes if axis in SPACE}
        shift = [converted(length, self.unit, unit) for length in self.world.get("shift", ())]
        world = self.world and self.world | {"shift": shift}
        return replace(even, sizes=sizes, origin=origin, units=units, world=world)

    def in_world(self, affine: Array) -> Geometry:
        """Given the 3 × 4 matrix from a voxel's (x, y, z, 1) to the file's own space."""
        if not (np.isfinite(affine).all() and np.linalg.det(affine[:, :3])):
            return self
        columns = affine / [*np.linalg.norm(affine[:, :3], axis=0), 1]
        return replace(self, world=dict(zip((*"XYZ", "shift"), columns.T.tolist(), strict=True)))

    def affine(self) -> Array:
        """The 4 × 4 matrix from a voxel's (x, y, z, 1) to the file's space, in `unit`."""
        own, world = np.diag([*(self.spacing("XYZ") or (1.0,) * 3), 1.0]), np.eye(4)
        own[:3, 3] = [self.position.get(letter, 0.0) for letter in "XYZ"]
        if self.world:
            world[:3] = np.transpose([self.world[key] for key in (*"XYZ", "shift")])
        return world @ own

    def turned(self, array: Any, onto: Geometry) -> Any:
        """An array that ends in ZYX, with its axes as `onto` has them, if both fill the same space.

        Otherwise it stays as it is, since many programs save a mask with a made-up affine.
        """
        if not (self.world and onto.world) or array.ndim < 3:
            return array
        exact = np.linalg.solve(onto.affine(), self.affine())[2::-1]
        turn = np.rint(exact[:, 2::-1])
        corner = (turn < 0) @ np.subtract(array.shape[-3:], 1)
        is_turn = np.allclose(exact[:, 2::-1], turn, atol=0.01) and np.array_equal(turn @ turn.T, np.eye(3))
        if not is_turn or turn.trace() == 3 or not np.allclose(exact[:, 3], corner, atol=0.5):
            return array
        first = array.ndim - 3
        moved = array.transpose(*range(first), *(first + np.abs(turn).argmax(axis=1)).tolist())
        return moved[..., *(slice(None, None, int(sign)) for sign in turn.sum(axis=1))]

    def _in_one_unit(self) -> Geometry:
        space = "".join(letter for letter in self.sizes if letter in SPACE)
        sizes = self.sizes | dict(zip(space, self.spacing(space) or (), strict=False))
        units = self.units | (dict.fromkeys(space, self.unit) if self.unit else {})
        return replace(self, sizes=sizes, units=units, origin=self.origin | self.position)

    def layer_options(self, letters: str) -> dict[str, Any]:
        """The keyword arguments that put a napari layer with these axes on these pixels."""
        if self.layer:
            return dict(self.layer)
        even = self._in_one_unit()
        units = [even.units.get(letter) for letter in letters]
        return {
            "scale": [even.sizes.get(letter, 1.0) for letter in letters],
            "translate": [even.origin.get(letter, 0.0) for letter in letters],
            "units": [unit if unit in UNITS else "pixel" for unit in units],
            "axis_labels": list(letters),
        }

    @classmethod
    def of_layer(cls, letters: str, options: Mapping[str, Any]) -> Geometry:
        """From a layer's transforms. A pixel's size is the length of its side after all of them."""
        count = len(letters)
        matrix = world_matrix(options, count)
        sizes = [float(f"{size:.12g}") for size in np.linalg.norm(matrix[:-1, :-1], axis=0)]
        first = matrix[:-1, -1]
        units = options.get("units", [None] * count)
        stated = cls.stated(dict(zip(letters, zip(sizes, units, strict=True), strict=True)))
        origin = {letter: float(place) for letter, place in zip(letters, first, strict=True) if place}
        return replace(stated, origin=origin, layer=dict(options))

    def described(self) -> dict[str, Any]:
        """As JSON values."""
        return {name: values for name, values in asdict(self).items() if values}

    @classmethod
    def from_description(cls, values: Mapping[str, Any]) -> Geometry:
        return _adapter().validate_python(values)


@cache
def _adapter() -> "TypeAdapter[Geometry]":
    from pydantic import TypeAdapter

    return TypeAdapter(Geometry)
