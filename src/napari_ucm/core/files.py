"""Writing a file or a folder so that it is either whole or untouched, and listing a folder."""

import os
import secrets
import shutil
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden path with the same suffix. The file or folder made there then replaces `path`.

    A folder replaces a folder with all that is in it, so check first that it may go. A `durable` file
    reaches the disk before it gets its name; leave that out for files that nothing trusts after a power cut.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target.name}: there is no folder {target.parent}.")
    partial = _hidden_beside(target, "partial")
    try:
        yield partial
        if partial.is_file():
            if durable:
                with partial.open("rb+") as written:
                    os.fsync(written.fileno())
            if target.is_file():
                partial.chmod(target.stat().st_mode)
        move_into_place(partial, target)
    except OSError as error:
        text = f"Cannot write {target}: {error.strerror or error}"
        raise (OSError(error.errno, text) if error.errno else OSError(text)) from error
    finally:
        remove(partial)


def write_file(path: PathLike, content: str | bytes, *, durable: bool = True) -> None:
    """As by `replacing`. Text is written as UTF-8."""
    with replacing(path, durable=durable) as partial:
        if isinstance(content, str):
            partial.write_text(content, "utf-8")
        else:
            partial.write_bytes(content)


def move_into_place(finished: Path, target: Path) -> None:
    """Rename a file or folder. No system swaps folders everywhere, so the old one first steps aside."""
    if not (finished.is_dir() and target.is_dir()):
        finished.replace(target)
        return
    old = target.rename(_hidden_beside(target, "replaced"))
    try:
        finished.rename(target)
    except BaseException:
        old.rename(target)
        raise
    remove(old)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _hidden_beside(target: Path, role: str) -> Path:
    return target.with_name(f".{role}-{secrets.token_hex(6)}{target.suffix}")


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
