"""What each result of a batch was made from, so that another run can tell whether it is done."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..core.files import is_litter, move_into_place, remove, replacing

FOLDER, VERSION = ".napari-ucm", 1
Version = tuple[int, int] | None  # tells cheaply whether a file has been written to
LARGEST_HASHED = 1 << 28  # bytes; a larger file, or a folder, is told by its sizes and times


class Record(NamedTuple):
    """But for `source` and `scene`, these are fingerprints."""

    source: str  # the input's path, from the output folder
    input: str
    settings: str
    output: str = ""
    scene: int | None = None
    corrections: str = ""  # of the .ucm file that the user has edited, if this was made from that

    def same_origin(self, other: "Record") -> bool:
        return (self.input, self.settings, self.scene) == (other.input, other.settings, other.scene)


def fingerprint(path: Path) -> str:
    if path.is_file() and path.stat().st_size <= LARGEST_HASHED:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if part.is_file() and not is_litter(part):
            status = part.stat()
            digest.update(repr((part.relative_to(path).parts, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def record_path(output: Path) -> Path:
    return output.parent / FOLDER / f"{output.name}.made"


def version_of(path: Path) -> Version:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None


def write_result(output: Path, record: Record, seen: Version, write: Callable[[Path], None]) -> None:
    """`write` gets a hidden path of the same name, and what it leaves there becomes `output`.

    The record goes first, and also describes the result that it is about to replace. So wherever a run is
    killed, the next one recognises what it finds. `seen` is what was there when the batch looked.
    """
    attempts = output.parent / FOLDER / f"{output.name}.unfinished"
    staged = attempts / secrets.token_hex(6) / output.name
    staged.parent.mkdir(parents=True)
    try:
        write(staged)
        values = {"version": VERSION} | record._replace(output=fingerprint(staged))._asdict()
        if version_of(output) != seen:
            raise FileExistsError(f"{output.name} was changed while the batch ran. It was kept.")
        if output.exists() and (replaced := read_record(output)):
            values["replaces"] = replaced._asdict()
        with replacing(record_path(output)) as partial:
            partial.write_text(json.dumps(values, indent=1))
        move_into_place(staged, output)
    finally:
        remove(attempts)  # with those of killed runs


def read_record(output: Path, found: str | None = None) -> Record | None:
    """The record of what is at `output`, whose fingerprint is `found`; or else the latest record."""
    records = _records(output)
    if len(records) > 1 and output.exists():
        found = found or fingerprint(output)
    return next((record for record in records if record.output == found), records[0] if records else None)


def _records(output: Path) -> list[Record]:
    try:
        values = json.loads(record_path(output).read_bytes())
        if values.pop("version") != VERSION:
            return []
        replaced = values.pop("replaces", None)
        return [Record(**each) for each in (values, replaced) if each]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return []


def recorded_outputs(out: Path) -> Iterator[tuple[Path, Record]]:
    for path in (out / FOLDER).glob("[!.]*.made"):
        yield from ((out / path.stem, record) for record in _records(out / path.stem)[:1])


def intact_record(output: Path) -> Record | None:
    """The record of a result that is there, if nobody has changed it."""
    if not (output.exists() and record_path(output).exists()):
        return None
    found = fingerprint(output)
    return record if (record := read_record(output, found)) and record.output == found else None


def is_due(output: Path, wanted: Record, update: bool) -> bool:
    """Whether to write `output`. Raises FileExistsError if what is there may not be replaced."""
    if not output.exists():
        return True
    made, option = intact_record(output), "--overwrite"
    if made is None:
        changed = read_record(output) is not None
        reason = "has been changed since it was made" if changed else "nothing says what it was made from"
    elif made.same_origin(wanted) and (wanted.corrections or not made.corrections):
        return made.corrections != wanted.corrections
    elif made.corrections:
        reason = "holds corrections"
    elif made.input != wanted.input and made.source != wanted.source:
        reason = f"was made from another image, {made.source}"
    elif update:
        return True
    else:
        change = "with other settings" if made.input == wanted.input else "before the image changed"
        reason, option = f"was made {change}", "--update or --overwrite"
    raise FileExistsError(f"{output.name} exists, and {reason}. It was kept; {option} replaces it.")
