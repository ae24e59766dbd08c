"""The classes of a data set, with their ids, colours and keys, and the small file that holds them."""

import colorsys
import json
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from ..core.files import PathLike, replacing
from .read.checked import checked, read_json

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


class _File(pydantic.BaseModel):
    version: Literal[1] = 1
    classes: list[ObjectClass]


@dataclass(frozen=True)
class ClassList:
    """The classes of a data set. Each change gives a new list.

    A class without an id is numbered after the others, in the order of the names, so that the ids do not
    depend on which class was used first. The first export of a folder fixes them.

    Examples
    --------
    >>> classes = ClassList().including(["person", "car"])
    >>> classes.ids
    {'car': 1, 'person': 2}
    >>> classes.fixed().including(["bus"]).ids
    {'car': 1, 'person': 2, 'bus': 3}
    """

    classes: tuple[ObjectClass, ...] = ()

    def __post_init__(self) -> None:
        for field in ("name", "id", "key"):
            counts = Counter(getattr(kind, field) for kind in self.classes)
            if twice := [value for value, count in counts.items() if count > 1 and value is not None]:
                raise ValueError(f"Two classes have the {field} {twice[0]!r}.")

    def __iter__(self) -> Iterator[ObjectClass]:
        return iter(self.classes)

    def __len__(self) -> int:
        return len(self.classes)

    def get(self, name: str | None) -> ObjectClass | None:
        """The class that has this name, or had it."""
        return self._by_name.get(name)

    @cached_property
    def _by_name(self) -> dict[str | None, ObjectClass]:
        return dict(
            [*((old, kind) for kind in self for old in kind.former), *((kind.name, kind) for kind in self)]
        )

    def current(self, name: str) -> str:
        """Today's name of a class that may have been renamed."""
        return kind.name if (kind := self.get(name)) else name

    @property
    def ids(self) -> dict[str, int]:
        """The id of each name, in the order of the ids."""
        fixed = dict(sorted(((kind.name, kind.id) for kind in self if kind.id), key=lambda pair: pair[1]))
        rest = sorted((kind.name for kind in self if not kind.id), key=lambda name: (name.casefold(), name))
        return fixed | {name: id for id, name in enumerate(rest, max(fixed.values(), default=0) + 1)}

    def fixed(self) -> "ClassList":
        """A copy in which every class keeps its present id, whatever is added later."""
        ids = self.ids
        return ClassList(tuple(replace(kind, id=ids[kind.name]) for kind in self))

    def including(self, others: Iterable[str | ObjectClass]) -> "ClassList":
        """With the new ones added. Each keeps its id and key if they are free, and gets what it lacks."""
        classes, ids, keys = list(self), {kind.id for kind in self}, {kind.key for kind in self}
        names = set(self._by_name)
        for other in others:
            new = ObjectClass(other) if isinstance(other, str) else other
            if new.name in names:
                continue
            key = next((key for key in (new.key, *KEYS) if key and key not in keys), None)
            colour = new.colour or (COLOURS[len(classes)] if len(classes) < len(COLOURS) else None)
            classes.append(replace(new, id=None if new.id in ids else new.id, key=key, colour=colour))
            ids.add(new.id)
            keys.add(key)
            names.add(new.name)
        return ClassList(tuple(classes))

    def added(self, name: str) -> "ClassList":
        """With a class of this name, even if another class once had it."""
        return self._without_former(name).including([name])

    def changed(self, name: str, /, **fields: Any) -> "ClassList":
        """With another `id`, `colour` or `key` for a class. A key is taken from the class that had it."""
        key = fields.get("key")
        return ClassList(
            tuple(
                checked(ObjectClass, vars(kind) | fields, f"The class {name}")
                if kind.name == name
                else replace(kind, key=None if kind.key == key else kind.key)
                for kind in self
            )
        )

    def renamed(self, old: str, new: str) -> "ClassList":
        """The id, colour and key stay. If the new name is another class's, the two become that one."""
        if (kind := self.get(old)) is None or kind.name == new:
            return self
        others = self._without_former(new)
        former = tuple(name for name in (*kind.former, kind.name) if name != new)
        if joined := others.get(new):
            return others.without(kind.name).changed(new, former=(*joined.former, *former))
        return others.changed(kind.name, name=new, former=former)

    def without(self, name: str) -> "ClassList":
        """A copy that lacks this class."""
        return ClassList(tuple(kind for kind in self if kind.name != name))

    def _without_former(self, name: str) -> "ClassList":
        return ClassList(
            tuple(replace(kind, former=tuple(old for old in kind.former if old != name)) for kind in self)
        )

    def save(self, path: PathLike) -> None:
        """A class to a line, so that version control shows and merges changes well."""
        entries = ({name: value for name, value in vars(kind).items() if value} for kind in self)
        lines = ",\n".join("  " + json.dumps(entry, ensure_ascii=False) for entry in entries)
        with replacing(path) as partial:
            partial.write_text(f'{{"version": 1, "classes": [\n{lines}\n]}}\n', "utf-8")

    @classmethod
    def load(cls, path: PathLike) -> "ClassList":
        try:
            return cls(tuple(tidied(checked(_File, read_json(Path(path)), "The list").classes)))
        except ValueError as error:
            raise ValueError(f"Cannot read the classes in {path}. {error}") from error

    @classmethod
    def of_folder(cls, folder: Path) -> "ClassList":
        path = class_file(folder)
        return cls.load(path) if path.exists() else cls()


def tidy(name: str) -> str:
    """So that names which look the same are the same: without spaces around, and with accents in one form."""
    return unicodedata.normalize("NFC", name).strip()


def tidied(classes: Iterable[ObjectClass]) -> list[ObjectClass]:
    return [replace(kind, name=name) for kind in classes if (name := tidy(kind.name))]


def class_file(folder: Path) -> Path:
    """The list in this folder or just above it. If there is none, where the folder's own would be."""
    places = [folder, *folder.resolve().parents[:PARENTS_SEARCHED]]
    return next((place / FILE_NAME for place in places if (place / FILE_NAME).is_file()), folder / FILE_NAME)
