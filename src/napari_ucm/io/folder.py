"""What lies in a folder that is being annotated: each image's work, and how far the job has got."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ..core.files import replacing
from .read.checked import checked, read_json
from .read.kinds import natural_order
from .work.file import Summary, pixel_digest

DONE_FILE, LAST_FILE = "ucm-done.json", ".ucm-last"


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


class _Marks(BaseModel):
    done: set[str] = set()


class Headway:
    """Which images of a folder are done, and which was open last. Both go by the names of the work files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.done = self._read()

    def mark(self, name: str, is_done: bool) -> None:
        """Change the file as it is now, so that the marks of others who work in the folder stay."""
        self.done = self._read()
        if is_done != (name in self.done):
            with replacing(self._folder / DONE_FILE) as partial:
                partial.write_text(json.dumps({"done": sorted(self.done ^ {name})}, separators=(",\n", ":")))
            self.done ^= {name}

    def last(self) -> str:
        path = self._folder / LAST_FILE
        return os.fsdecode(path.read_bytes()) if path.exists() else ""

    def stop_at(self, name: str) -> None:
        with replacing(self._folder / LAST_FILE, durable=False) as partial:
            partial.write_bytes(os.fsencode(name))

    def _read(self) -> set[str]:
        path = self._folder / DONE_FILE
        try:
            return checked(_Marks, read_json(path), "It").done if path.exists() else set()
        except ValueError as error:
            raise ValueError(f"Cannot read the done marks in {path}. {error}") from error


def is_outdated(summary: Summary, image: Any) -> bool:
    """Whether these are not the pixels that the work was saved for. None is an image of another shape."""
    if summary.digest is None or not (image is None or isinstance(image, np.ndarray)):
        return False
    return image is None or pixel_digest(image) != summary.digest
