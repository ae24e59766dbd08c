"""What each output was made from. It is made again when any of that changes."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..core.files import is_litter, move_into_place, remove, replacing
from ..io.settings_file import FOLDER

VERSION = 2
LARGEST_HASHED = 1 << 28  # bytes; a larger file, or a folder, is told by its sizes and times
Stamp = tuple[int, ...] | None  # tells cheaply whether a file has been written to


class Record(NamedTuple):
    """But for `source`, the texts are digests."""

    source: str  # the image's path, from the output folder
    input: str
    settings: str  # what the user asked for
    output: str = ""
    scene: int | None = None
    corrections: str = ""  # the image's marks, if it has any
    details: str = ""  # all else that the output depends on; version 1 has none
    misfit: bool = False  # the marks were for other pixels, so the output holds none

    @property
    def origin(self) -> tuple[object, ...]:
        """Outputs of the same origin are the same."""
        return self.input, self.scene, self.corrections, self.details


def stamp_of(path: Path) -> Stamp:
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def fingerprint(path: Path) -> str:
    if path.is_file() and path.stat().st_size <= LARGEST_HASHED:
        return _hashed(path.absolute(), stamp_of(path))
    hashed = hashlib.sha256()
    for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if part.is_file() and not is_litter(part):
            status = part.stat()
            hashed.update(repr((part.relative_to(path).parts, status.st_size, status.st_mtime_ns)).encode())
    return hashed.hexdigest()


@lru_cache(1 << 16)  # the window looks at every file again after each correction
def _hashed(path: Path, _: Stamp) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def record_path(output: Path) -> Path:
    return output.parent / FOLDER / f"{output.name}.made"


def write_output(output: Path, record: Record, seen: Stamp, write: Callable[[Path], None]) -> None:
    """`write` gets a hidden path of the same name, and what it leaves there becomes `output`.

    The record goes first, and also describes the output that it is about to replace. So wherever a run is
    killed, the next one recognises what it finds. `seen` is what was there when the run looked.
    """
    attempts = output.parent / FOLDER / f"{output.name}.unfinished"
    staged = attempts / secrets.token_hex(6) / output.name
    staged.parent.mkdir(parents=True)
    try:
        write(staged)
        values = {"version": VERSION} | record._replace(output=fingerprint(staged))._asdict()
        if stamp_of(output) != seen:
            raise FileExistsError(f"{output.name} was changed while the batch ran. It was kept.")
        if replaced := intact_record(output):
            values["replaces"] = replaced._asdict()
        with replacing(record_path(output)) as partial:
            partial.write_text(json.dumps(values, indent=1))
        move_into_place(staged, output)
    finally:
        remove(attempts)  # with those of killed runs


def _records(output: Path) -> list[Record]:
    try:
        values = json.loads(record_path(output).read_bytes())
        if values.pop("version") > VERSION:
            return []
        replaced = values.pop("replaces", None)
        return [Record(**each) for each in (values, replaced) if each]
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return []


def recorded_outputs(out: Path) -> Iterator[tuple[Path, Record]]:
    for path in (out / FOLDER).glob("[!.]*.made"):
        yield from ((out / path.stem, record) for record in _records(out / path.stem)[:1])


def intact_record(output: Path) -> Record | None:
    """The record of an output that is there, if nobody has changed it."""
    records = _records(output) if output.exists() else []
    found = fingerprint(output) if records else None
    return next((record for record in records if record.output == found), None)
