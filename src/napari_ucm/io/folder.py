"""What lies in a folder that is being annotated: each image's work, and how far the job has got."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ..core.atomic import replacing
from .read.checked import checked, read_json
from .read.kinds import natural_order
from .work.file import Summary, pixel_digest

PROGRESS_FILE = "ucm-progress.json"


class Entry(NamedTuple):
    """An image, and the file that has or will have its work."""

    image: Path
    work: Path

    @classmethod
    def beside(cls, image: Path) -> "Entry":
        """The suffix stays in the name, so `a.png` and `a.tif` do not share a file."""
        return cls(image, image.with_name(f"{image.name}.ucm"))


def list_work(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.ucm"), key=natural_order)


def export_folder_for(folder: Path) -> Path:
    """Beside the images' folder, so that no later run takes an export for an input."""
    folder = folder.resolve()
    return folder.parent / f"{folder.name}_export"


class Headway(BaseModel):
    """The names of the work files that are done, and of the one that was open last."""

    done: set[str] = set()
    last: str | None = None

    @classmethod
    def of_folder(cls, folder: Path) -> "Headway":
        path = folder / PROGRESS_FILE
        try:
            return checked(cls, read_json(path), "It") if path.exists() else cls()
        except ValueError as error:
            raise ValueError(f"Cannot read the done marks in {path}. {error}") from error

    @classmethod
    def note(cls, folder: Path, last: str | None, done: Iterable[tuple[str, bool]] = ()) -> "Headway":
        """Change the file as it is now, so that the marks of others who work in the folder stay."""
        headway, marks = cls.of_folder(folder), dict(done)
        names = (headway.done | marks.keys()) - {name for name, is_done in marks.items() if not is_done}
        new = cls(done=names, last=last or headway.last)
        if new != headway:
            with replacing(folder / PROGRESS_FILE) as partial:
                partial.write_text(json.dumps({"last": new.last, "done": sorted(new.done)}, indent=1))
        return new


def is_outdated(summary: Summary, image: Any) -> bool:
    """Whether these are not the pixels that the work was saved for. None is an image of another shape."""
    if summary.digest is None or not (image is None or isinstance(image, np.ndarray)):
        return False
    return image is None or pixel_digest(image) != summary.digest
