"""What a batch was asked to do. It is kept with the results, so that the window can take the batch up."""

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..core.files import replacing
from ..detectors.registry import get_detector
from ..editing.settings import Settings
from ..io.settings_file import detector_file
from ..measure.columns import check_properties
from .names import FORMATS, LABEL_FORMATS, path_from
from .records import FOLDER

FILE, VERSION = "batch.json", 1
PATHS = ("mask", "store", "table", "html")


@dataclass(frozen=True)
class Request:
    """The arguments of `segment_files`, with absolute paths. Any that is wrong is named once, here."""

    inputs: tuple[Path, ...]
    out: Path
    settings: Settings = field(default_factory=Settings)
    labels: str | None = None
    exports: tuple[str, ...] = ()
    mask: Path | None = None
    unit: str | None = None
    store: Path | None = None
    table: Path | None = None
    html: Path | None = None
    properties: tuple[str, ...] = ()
    scene: int | str | None = None
    stacks: bool = False

    def __post_init__(self) -> None:
        for names, known in (([self.labels] if self.labels else [], LABEL_FORMATS), (self.exports, FORMATS)):
            if unknown := [name for name in names if name not in known]:
                raise ValueError(f"There is no format {unknown[0]!r}. Choose from: {', '.join(known)}.")
        if self.mask is not None and not self.mask.exists():
            raise FileNotFoundError(f"There is no mask {self.mask}.")
        for path, role, suffixes in (
            (self.table, "table", [".csv"]),
            (self.html, "report", [".html", ".htm"]),
        ):
            if path is not None and path.suffix.lower() not in suffixes:
                raise ValueError(f"The {role} is a {suffixes[0]} file, and cannot be called {path.name}.")
            if path is not None and not (path.parent.is_dir() or path.parent.resolve() == self.out):
                raise FileNotFoundError(f"Cannot write {path.name}: there is no folder {path.parent}.")
        check_properties(self.properties)
        object.__setattr__(self, "settings", _checked(self.settings))

    def save(self) -> None:
        def relative(path: Path) -> str:
            return Path(path_from(self.out, path)).as_posix()

        values = {"version": VERSION, **vars(self), "settings": self.settings.values()}
        values["inputs"] = [relative(path.expanduser().absolute()) for path in self.inputs]
        values |= {name: values[name] and relative(values[name]) for name in PATHS}
        if learned := detector_file(self.settings):
            values["settings"]["detector"] = relative(learned)
        del values["out"]
        with replacing(self.out / FOLDER / FILE, durable=False) as partial:
            partial.write_text(json.dumps(values, indent=1))

    @staticmethod
    def is_in(out: Path) -> bool:
        return os.path.isfile(out / FOLDER / FILE)  # noqa: PTH113 (it takes any text that the user types)

    @classmethod
    def load(cls, out: Path) -> "Request":
        """The latest one that wrote to this folder."""
        out = out.resolve()

        def absolute(path: Any) -> Path:
            return Path(os.path.normpath(out / path))

        if not cls.is_in(out):
            raise FileNotFoundError(
                f"{out} holds no batch. Choose the folder that a batch wrote its results to."
            )
        try:
            values = json.loads((out / FOLDER / FILE).read_bytes())
            if values.pop("version") != VERSION:
                raise ValueError("it is from a newer napari-ucm. Please upgrade.")
            settings = Settings.of(values["settings"])
            if learned := detector_file(settings):
                settings = replace(settings, detector=str(absolute(learned)))
            values |= {name: values[name] and absolute(values[name]) for name in PATHS}
            values |= {name: tuple(values[name]) for name in ("exports", "properties")}
            return cls(
                **values | {"inputs": tuple(map(absolute, values["inputs"])), "settings": settings}, out=out
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"Cannot read the batch in {out}: {error}") from error


def described(settings: Settings) -> list[tuple[str, str]]:
    """For people: the names and values of those that differ from the defaults."""
    defaults = Settings().values()
    values = {"detector": "guessed for each image"} | settings.options
    values |= {name: value for name, value in settings.values().items() if value != defaults[name]}
    values |= {"keep": ", ".join(map(str, settings.keep)), "options": None}
    if (settings.threshold, settings.regions, settings.best) == (None, None, None):
        values["level"] = "suggested for each image"
    return [
        (name.replace("_", " "), _words(value)) for name, value in values.items() if value not in (None, "")
    ]


def _words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        value = [part for part in value.values() if part is not None]
    if isinstance(value, list | tuple):
        return ", ".join(map(_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _checked(settings: Settings) -> Settings:
    if settings.detector is not None:
        try:
            get_detector(settings.detector, **settings.options)
        except TypeError as error:
            raise ValueError(f"A value among {settings.options} is of the wrong kind: {error}") from error
    learned = detector_file(settings)
    return replace(settings, detector=str(learned.absolute())) if learned else settings
