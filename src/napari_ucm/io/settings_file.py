"""The settings file: what the widget saves, and `napari-ucm segment --settings` takes."""

import json
import math
import os
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..core.atomic import PathLike, replacing
from ..editing.settings import Settings

FORMAT, VERSION = "napari-ucm settings", 1


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value == int(value)


def _is_options(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys() & _FIELDS.keys()


_TEXT = ("text", lambda value: isinstance(value, str))
_COUNT = ("a whole number from 0 up", _is_count)
_FIELDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "detector": _TEXT,
    "options": ('the detector\'s own settings, such as {"scale": 2}', _is_options),
    "axes": _TEXT,
    "channel": _COUNT,
    "slices": ("true or false", lambda value: isinstance(value, bool)),
    "spacing": (
        "a list of positive numbers",
        lambda value: isinstance(value, list) and all(_is_number(size) and size > 0 for size in value),
    ),
    "merge": _TEXT,
    "min_size": _COUNT,
    "threshold": ("a number", _is_number),
    "regions": _COUNT,
    "min_depth": ("a number from 0 up", lambda value: _is_number(value) and value >= 0),
}


def detector_file(settings: Settings) -> Path | None:
    """The file of a learned detector. A built-in detector's name has no suffix."""
    path = Path(settings.detector or "")
    return path if path.suffix else None


def as_json(settings: Settings) -> dict[str, Any]:
    """Plain values, also where the settings hold numpy's numbers or a path."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)

    if not isinstance(settings.detector, str | os.PathLike | None):
        raise ValueError("Save the detector to a file first, and give that path as the detector.")
    return json.loads(json.dumps(asdict(settings), default=plain))


def checked(settings: Settings) -> Settings:
    """The settings as a file would give them back, or a ValueError that names a wrong one."""
    return _from_json(as_json(settings))


def save_settings(path: PathLike, settings: Settings) -> None:
    """Write JSON. A learned detector's path is relative to the file, so that the two can move together."""
    values = as_json(checked(settings))
    if detector := detector_file(settings):
        detector, folder = detector.resolve(), Path(path).resolve().parent
        same_drive = detector.anchor == folder.anchor
        values["detector"] = Path(os.path.relpath(detector, folder) if same_drive else detector).as_posix()
    text = json.dumps({"format": FORMAT, "version": VERSION} | values, indent=2, ensure_ascii=False)
    with replacing(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def load_settings(path: PathLike) -> Settings:
    """Read a file of `save_settings`. A setting that is left out has its default."""
    try:
        values = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
        if not isinstance(values, dict) or values.pop("format", None) != FORMAT:
            raise ValueError(f'it does not say "format": "{FORMAT}".')
        version = values.pop("version", None)
        if not _is_count(version):
            raise ValueError(f'it needs "version": {VERSION}.')
        if version > VERSION:
            raise ValueError(f"it has version {version}, from a newer napari-ucm. Please upgrade.")
        settings = _from_json(values)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Cannot read the settings in {path}: {error}") from error
    if detector := detector_file(settings):
        return replace(settings, detector=str((Path(path).resolve().parent / detector).resolve()))
    return settings


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in values and values[name] != value:
            raise ValueError(f"{name!r} is given twice, as {values[name]!r} and as {value!r}.")
        values[name] = value
    return values


def _from_json(values: dict[str, Any]) -> Settings:
    given: dict[str, Any] = {}
    for name, value in values.items():
        if name not in _FIELDS:
            raise ValueError(f"there is no setting {name!r}. There are: {', '.join(_FIELDS)}.")
        if value is None:
            continue
        kind, fits = _FIELDS[name]
        if not fits(value):
            raise ValueError(f"{name} must be {kind}, not {json.dumps(value)}.")
        given[name] = int(value) if fits is _is_count else tuple(value) if name == "spacing" else value
    for name, value in given.get("options", {}).items():
        if isinstance(value, str) and re.fullmatch(r"true|false|[-+\d.,]+", value.strip().lower()):
            raise ValueError(f'{name} is the text "{value}". Write it like 1.5 or false, without quotes.')
    if {"threshold", "regions"} <= given.keys():
        raise ValueError("give a threshold or a number of regions, not both.")
    return Settings(**given)
