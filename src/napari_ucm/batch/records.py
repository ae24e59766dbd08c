"""What each result of a batch was made from, so that another run can tell whether it is done."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from ..core.atomic import replacing

FOLDER, VERSION = ".napari-ucm", 1
LARGEST_HASHED = 1 << 28  # bytes; a larger file, or a folder, is told by its sizes and times


class Record(NamedTuple):
    source: str  # the input's path, from the output folder
    input: str
    settings: str
    output: str = ""


def fingerprint(path: Path) -> str:
    if path.is_file() and path.stat().st_size <= LARGEST_HASHED:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if part.is_file():
            status = part.stat()
            digest.update(repr((part.relative_to(path).parts, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def record_path(output: Path) -> Path:
    return output.parent / FOLDER / f"{output.name}.made"


def write_record(output: Path, record: Record) -> None:
    with replacing(record_path(output)) as partial:
        partial.write_text(json.dumps({"version": VERSION} | record._asdict(), indent=1))


def read_record(output: Path) -> Record | None:
    try:
        values = json.loads(record_path(output).read_bytes())
        return Record(*(values[name] for name in Record._fields)) if values["version"] == VERSION else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def is_due(output: Path, wanted: Record, update: bool) -> bool:
    """Whether to write `output`. Raises FileExistsError if what is there may not be replaced."""
    if not output.exists():
        return True
    made, option = read_record(output), "--overwrite"
    if made is None:
        reason = "nothing says what it was made from"
    elif made.output != fingerprint(output):
        reason = "has been changed since it was made"
    elif (made.input, made.settings) == (wanted.input, wanted.settings):
        return False
    elif made.input != wanted.input and made.source != wanted.source:
        reason = f"was made from another image, {made.source}"
    elif update:
        return True
    else:
        change = "with other settings" if made.input == wanted.input else "before the image changed"
        reason, option = f"was made {change}", "--update or --overwrite"
    raise FileExistsError(f"{output.name} exists, and {reason}. It was kept; {option} replaces it.")
