"""The classes of a data set, with their ids, colours and keys, and the small file that holds them."""

import colorsys
import json
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from ..core.files import PathLike, write_file
from .read.checked import checked, explained, read_json

FILE_NAME = "ucm-classes.json"
PARENTS_SEARCHED = 2  # so that images/train and images/val share the list of their data set
KEYS = "1234567890"
LARGEST_ID = 65_535  # what a class-index PNG holds
# Far apart in hue, and bright enough to stand out on a photo.
COLOURS = ("#2f8fff", "#ff8c1a", "#35c435", "#f03232", "#b070f0", "#c98060", "#ff6fd0", "#e0e020", "#18d8e8")


@pydantic.dataclasses.dataclass(frozen=True, config=pydantic.ConfigDict(extra="forbid"))
class ObjectClass:
    """`id` is None until it is fixed. `former` has earlier names, which older work may still use."""

    name: Annotated[str, Field(min_length=1)]
    id: Annotated[int, Field(ge=1, le=LARGEST_ID)] | None = None
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")] | None = None
    key: Annotated[str, Field(pattern="^[0-9]$", coerce_numbers_to_str=True)] | None = None
    former: tuple[str, ...] = ()

    @property
    def rgb(self) -> tuple[int, ...]:
        """Without a colour, one comes from the name, so that a class looks the same in every file."""
        if self.colour:
            return tuple(bytes.fromhex(self.colour[1:]))
        return tuple(map(round, colorsys.hsv_to_rgb(zlib.crc32(self.name.encode()) / 2**32, 0.8, 230)))


class _ListFile(pydantic.BaseModel):
    version: Literal[1] = 1
    classes: list[ObjectClass]
    removed: list[ObjectClass] = []


@dataclass(frozen=True)
class ClassList:
    """The classes of a data set. Each change gives a new list.

    A class without an id is numbered after the others, in the order of the names, so that the ids do not
    depend on which class was used first. The window, or the first export of a folder, fixes them.
    A class that was removed keeps its id and its colour from others, and has them again if it comes back.

    Examples
    --------
    >>> classes = ClassList().including(["person", "car"])
    >>> classes.ids
    {'car': 1, 'person': 2}
    >>> classes.fixed().including(["bus"]).ids
    {'car': 1, 'person': 2, 'bus': 3}
    """

    classes: tuple[ObjectClass, ...] = ()
    removed: tuple[ObjectClass, ...] = ()

    def __post_init__(self) -> None:
        for field in ("name", "id", "key"):
            counts = Counter(getattr(kind, field) for kind in self.classes)
            if twice := [value for value, times in counts.items() if times > 1 and value is not None]:
                raise ValueError(f"Two classes have the {field} {twice[0]!r}.")
        names, ids = {kind.name for kind in self}, {kind.id for kind in self}
        gone = tuple(old for old in self.removed if old.name not in names and old.id not in ids)
        object.__setattr__(self, "removed", gone)

    def __iter__(self) -> Iterator[ObjectClass]:
        return iter(self.classes)

    def __len__(self) -> int:
        return len(self.classes)

    def get(self, name: str | None) -> ObjectClass | None:
        """The class that has this name, or had it."""
        return self._by_name.get(name or "")

    @cached_property
    def _by_name(self) -> dict[str, ObjectClass]:
        return {old: kind for kind in self for old in kind.former} | {kind.name: kind for kind in self}

    def current(self, name: str) -> str:
        """Today's name of a class that may have been renamed."""
        return kind.name if (kind := self.get(name)) else name

    @property
    def ids(self) -> dict[str, int]:
        """The id of each name, in the order of the ids."""
        fixed = dict(sorted(((kind.name, kind.id) for kind in self if kind.id), key=lambda pair: pair[1]))
        rest = sorted((kind.name for kind in self if not kind.id), key=lambda name: (name.casefold(), name))
        last = max((kind.id or 0 for kind in (*self, *self.removed)), default=0)
        return fixed | {name: id for id, name in enumerate(rest, last + 1)}

    def fixed(self) -> ClassList:
        """A copy in which every class keeps its present id, whatever is added later."""
        ids = self.ids
        return self._with(replace(kind, id=ids[kind.name]) for kind in self)

    def including(self, others: Iterable[str | ObjectClass], plain: bool = False) -> ClassList:
        """With the new ones added. Each keeps its id, colour and key if they are free.

        Unless `plain`, it gets the colour and the key that it lacks.
        """
        classes, names, removed = list(self), set(self._by_name), {kind.name: kind for kind in self.removed}
        ids, colours = ({getattr(kind, name) for kind in (*self, *self.removed)} for name in ("id", "colour"))
        keys, spare_colours = {kind.key for kind in self}, (one for one in _palette() if one not in colours)
        for other in others:
            new = ObjectClass(other) if isinstance(other, str) else other
            if new.name in names:
                continue
            key = next((key for key in (new.key, *KEYS * (not plain)) if key and key not in keys), None)
            if new.name in removed:
                new = removed[new.name]
            else:
                colour = new.colour if new.colour not in colours else None
                new = replace(new, id=None if new.id in ids else new.id, colour=colour)
            colour = new.colour or (None if plain else next(spare_colours))
            classes.append(replace(new, key=key, colour=colour))
            ids.add(new.id)
            colours.add(colour)
            keys.add(key)
            names.add(new.name)
        return self._with(classes)

    def added(self, name: str) -> ClassList:
        """With a class of this name, even if another class once had it."""
        return self._without_former(name).including([name])

    def changed(self, name: str, /, **fields: Any) -> ClassList:
        """With another `id`, `colour` or `key` for a class. A key is taken from the class that had it."""
        key = fields.get("key")
        return self._with(
            checked(ObjectClass, vars(kind) | fields, f"The class {name}")
            if kind.name == name
            else replace(kind, key=None if kind.key == key else kind.key)
            for kind in self
        )

    def renamed(self, old: str, new: str) -> ClassList:
        """The id, colour and key stay. If the new name is another class's, the two become that one."""
        if (kind := self.get(old)) is None or kind.name == new:
            return self
        others = self._without_former(new)
        former = tuple(name for name in (*kind.former, kind.name) if name != new)
        if joined := others.get(new):
            return others.without(kind.name).changed(new, former=(*joined.former, *former))
        return others.changed(kind.name, name=new, former=former)

    def without(self, name: str) -> ClassList:
        """A copy that lacks this class."""
        gone = (replace(kind, key=None, former=()) for kind in self if kind.name == name and kind.id)
        return ClassList(tuple(kind for kind in self if kind.name != name), (*self.removed, *gone))

    def _with(self, classes: Iterable[ObjectClass]) -> ClassList:
        return ClassList(tuple(classes), self.removed)

    def _without_former(self, name: str) -> ClassList:
        return self._with(
            replace(kind, former=tuple(old for old in kind.former if old != name)) for kind in self
        )

    def save(self, path: PathLike) -> None:
        """A class to a line, so that version control shows and merges changes well."""

        def lines(classes: Iterable[ObjectClass]) -> str:
            entries = ({name: value for name, value in vars(kind).items() if value} for kind in classes)
            rows = ",\n".join("  " + json.dumps(entry, ensure_ascii=False) for entry in entries)
            return f"[\n{rows}\n]"

        removed = f', "removed": {lines(self.removed)}' if self.removed else ""
        write_file(path, f'{{"version": 1, "classes": {lines(self)}{removed}}}\n')

    @classmethod
    def load(cls, path: PathLike) -> ClassList:
        with explained(f"Cannot read the classes in {path}."):
            file = checked(_ListFile, read_json(Path(path)), "The list")
            return cls(tuple(tidied(file.classes)), tuple(file.removed))

    @classmethod
    def of_folder(cls, folder: Path) -> ClassList:
        path = class_file(folder)
        return cls.load(path) if path.exists() else cls()


def _palette() -> Iterator[str]:
    """After `COLOURS`, hues that go round by the golden angle, at ever other strengths."""
    yield from COLOURS
    for step in count(1):
        hue, paleness, darkness = (step * ratio % 1 for ratio in (0.618034, 0.754878, 0.569840))
        yield "#" + bytes(map(round, colorsys.hsv_to_rgb(hue, 1 - 0.5 * paleness, 255 - 90 * darkness))).hex()


def tidy(name: str) -> str:
    """So that names which look the same are the same: without spaces around, and with accents in one form."""
    return unicodedata.normalize("NFC", name).strip()


def tidied(classes: Iterable[ObjectClass]) -> list[ObjectClass]:
    return [replace(kind, name=name) for kind in classes if (name := tidy(kind.name))]


def class_file(folder: Path) -> Path:
    """The list in this folder or just above it. If there is none, where the folder's own would be."""
    places = [folder, *folder.resolve().parents[:PARENTS_SEARCHED]]
    return next((place / FILE_NAME for place in places if (place / FILE_NAME).is_file()), folder / FILE_NAME)


def class_list_for(given: ClassList | PathLike | None, image: str | None) -> ClassList:
    """By default, that of the folder which the image came from."""
    if given is not None:
        return given if isinstance(given, ClassList) else ClassList.load(given)
    return ClassList.of_folder(Path(image).parent) if image else ClassList()
