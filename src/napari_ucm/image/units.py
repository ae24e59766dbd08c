"""Units of length and time, as files and layers spell them."""

from typing import NamedTuple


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


def is_length(unit: str | None) -> bool:
    return unit in LENGTHS


def is_time(unit: str | None) -> bool:
    return unit in TIMES


def converted(value: float, unit: str | None, wanted: str | None) -> float:
    """Unchanged unless both units are known, and measure the same thing."""
    for kind in (LENGTHS, TIMES):
        if unit != wanted and unit in kind and wanted in kind:
            return float(f"{value * kind[unit].size / kind[wanted].size:.15g}")  # 0.04 µm is 40 nm exactly
    return float(value)
