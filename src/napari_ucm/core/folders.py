"""What is in a folder, and whether two paths lead to the same file."""

from collections.abc import Hashable
from pathlib import Path

LITTER_NAMES = (".ds_store", "thumbs.db", "desktop.ini", ".directory")


def is_litter(path: Path) -> bool:
    """What a file browser leaves behind, or a write (ours or Zarr's) that was killed."""
    name = path.name.lower()
    return name in LITTER_NAMES or name.startswith(("._", ".partial-")) or name.endswith(".partial")


def is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(map(is_litter, folder.iterdir()))


def file_identity(path: Path) -> Hashable:
    """The same through a link, or in another case of letters."""
    status = path.stat()
    # Some network and cloud drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else str(path.resolve()).casefold()
