"""The class names in saved work, read and changed without opening that work."""

import json
import shutil
import zipfile
from collections import Counter
from pathlib import Path

from ...core.files import replacing
from ...core.progress import Progress, silent
from .archive import reading
from .file import DOCUMENT
from .marks import Row

NAME = Row._fields.index("name")


def classes_in_file(path: Path) -> Counter[str]:
    """With the number of objects and seed labels that have each."""
    with reading(path), zipfile.ZipFile(path) as archive:
        stated = json.loads(archive.read(DOCUMENT))
        backgrounds = {str(label) for label in stated.get("backgrounds", [stated.get("background")])}
        seeds = [name for label, name in stated["names"].items() if label not in backgrounds]
        return Counter(filter(None, [*(row[NAME] for row in stated.get("objects", ())), *seeds]))


def rename_in_file(path: Path, old: str, new: str) -> bool:
    """Returns whether the work had the class."""
    with reading(path), zipfile.ZipFile(path) as archive:
        stated = json.loads(archive.read(DOCUMENT))
        renamed = stated | {
            "names": {key: new if name == old else name for key, name in stated["names"].items()}
        }
        if "objects" in stated:
            renamed["objects"] = [
                [*row[:NAME], new, *row[NAME + 1 :]] if row[NAME] == old else row for row in stated["objects"]
            ]
    if renamed == stated:
        return False
    with replacing(path) as partial, zipfile.ZipFile(path) as archive, zipfile.ZipFile(partial, "w") as copy:
        for member in archive.infolist():
            if member.filename == DOCUMENT:
                copy.writestr(DOCUMENT, json.dumps(renamed), zipfile.ZIP_DEFLATED)
                continue
            entry = zipfile.ZipInfo(member.filename, member.date_time)
            entry.compress_type = member.compress_type
            with (
                reading(path),
                archive.open(member) as source,
                copy.open(entry, "w", force_zip64=True) as target,
            ):
                shutil.copyfileobj(source, target)
    return True


def rename_in_files(files: list[Path], old: str, new: str, progress: Progress = silent) -> int:
    changed = 0
    for done, file in enumerate(files):
        progress("Renaming", done / len(files))
        changed += file.exists() and rename_in_file(file, old, new)
    return changed
