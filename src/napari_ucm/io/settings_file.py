"""The settings file: what the widget saves, and `napari-ucm segment --settings` takes."""

import json
import shutil
import zlib
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from ..core.files import PathLike, replacing, write_file
from ..editing.settings import Settings
from .read.checked import explained
from .read.kinds import path_from

FORMAT, VERSION = "napari-ucm settings", 3
FOLDER = ".napari-ucm"  # in a folder of images or results: its recipe, its learned detectors and its records


def detector_file(settings: Settings) -> Path | None:
    """The file of a learned detector. A built-in detector's name has no suffix."""
    path = Path(settings.detector or "")
    return path if path.suffix else None


def detector_digest(settings: Settings) -> int | None:
    learned = detector_file(settings)
    return zlib.crc32(learned.read_bytes()) if learned and learned.is_file() else None


def copy_detector(settings: Settings, folder: Path, overwrite: bool = False) -> Settings:
    """Copy a learned detector into a folder, to travel with it. Returns the settings that use the copy."""
    if not (learned := detector_file(settings)) or not learned.is_file():
        return settings
    if not (copy := folder / learned.name).exists() or (
        overwrite and copy.read_bytes() != learned.read_bytes()
    ):
        with replacing(copy) as unfinished:
            shutil.copyfile(learned, unfinished)
    return replace(settings, detector=str(copy)) if copy.read_bytes() == learned.read_bytes() else settings


def with_detector_near(settings: Settings, folder: Path) -> Settings:
    """If a learned detector is not where it was, with its copy in this folder."""
    if (learned := detector_file(settings)) and not learned.is_file():
        name = PureWindowsPath(learned).name  # it may have been written on any system
        for copy in filter(Path.is_file, (folder / FOLDER / name, folder / name)):
            return replace(settings, detector=str(copy))
    return settings


def save_settings(path: PathLike, settings: Settings) -> None:
    """Write JSON. A learned detector's path is relative to the file, so that the two can move together.

    Parameters
    ----------
    path : path
    settings : Settings

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_settings(f"{folder}/settings.json", Settings("cells", min_size=20))
    ...     load_settings(f"{folder}/settings.json").min_size
    20
    """
    values = portable(settings, Path(path).resolve().parent)
    text = json.dumps({"format": FORMAT, "version": VERSION} | values, indent=2, ensure_ascii=False)
    write_file(path, text + "\n")


def load_settings(path: PathLike) -> Settings:
    """Read a file of `save_settings`. A setting that is left out has its default.

    Parameters
    ----------
    path : path

    Returns
    -------
    Settings

    Raises
    ------
    ValueError
        For an unknown name, a value of the wrong kind, or a newer version.
    """
    with explained(f"Cannot read the settings in {path}:", RecursionError):
        values = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
        if not isinstance(values, dict) or values.pop("format", None) != FORMAT:
            raise ValueError(f'it does not say "format": "{FORMAT}".')
        version = values.pop("version", None)
        if type(version) not in (int, float):
            raise ValueError(f'it needs "version": {VERSION}.')
        if version > VERSION:
            raise ValueError(f"it has version {version}, from a newer napari-ucm. Please upgrade.")
        return located(Settings.of(values), Path(path).resolve().parent)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name in values and values[name] != value:
            raise ValueError(f"{name!r} is given twice, as {values[name]!r} and as {value!r}.")
        values[name] = value
    return values


def portable(settings: Settings, folder: Path) -> dict[str, Any]:
    """As JSON values for a file in this folder, which can move together with a learned detector."""
    if learned := detector_file(settings):
        settings = replace(settings, detector=path_from(folder, learned.resolve()).as_posix())
    return settings.values()


def located(settings: Settings, folder: Path) -> Settings:
    """With the whole path of a learned detector, which is given from this folder."""
    learned = detector_file(settings)
    return replace(settings, detector=str((folder / learned).resolve())) if learned else settings
