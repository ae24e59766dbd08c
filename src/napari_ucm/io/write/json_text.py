"""Write large JSON files a piece at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from ...core.atomic import PathLike, replacing


def array_of(items: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(items)


def encode(value: Any) -> bytes:
    """ASCII, so that a reader that assumes its system's encoding gets the same names."""
    return json.dumps(value).encode()


def write_array(file: BinaryIO, items: Iterable[bytes]) -> None:
    """An item a line, as they come."""
    file.write(b"[")
    for index, item in enumerate(items):
        file.write((b",\n" if index else b"\n") + item)
    file.write(b"\n]")


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    with replacing(path) as partial, partial.open("wb") as file:
        yield file
