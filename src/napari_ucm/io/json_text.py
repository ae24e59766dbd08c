"""JSON files with millions of coordinates."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from ..hierarchy.arrays import Array
from ..hierarchy.atomic import PathLike, replacing


class RingText:
    """Spells the corners of rings from a table, several times faster than `json` does from lists."""

    def __init__(self, shape: tuple[int, ...], x_form: bytes, y_form: bytes) -> None:
        numbers = range(max(shape) + 1)
        self._table = np.array([form % number for number in numbers for form in (x_form, y_form)])
        self._places = np.array([0, 1], np.int32)

    def __call__(self, ring: Array) -> bytes:
        return self._table.take(2 * ring + self._places).tobytes().translate(None, b"\0")[:-1]


def array_of(items: Iterable[bytes]) -> bytes:
    return b"[" + b",".join(items) + b"]"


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
