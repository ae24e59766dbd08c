"""The `.ucmdetector` file: a NumPy archive with a JSON header. Nothing is unpickled."""

import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.files import PathLike, replacing
from ..image.image import Image

FORMAT, SUFFIX = "napari-ucm detector", ".ucmdetector"
DAMAGE = (ValueError, KeyError, TypeError, IndexError, EOFError, OSError, zipfile.BadZipFile, zlib.error)

Header = dict[str, Any]


def write(path: PathLike, header: Header, arrays: Mapping[str, Array]) -> None:
    if Path(path).suffix.lower() != SUFFIX:
        raise ValueError(f"The name of a detector's file ends in {SUFFIX}, and {path} does not.")
    with replacing(path) as unfinished, unfinished.open("wb") as file:
        entries: dict[str, Any] = {"header": json.dumps({"format": FORMAT, **header}), **arrays}
        np.savez_compressed(file, **entries)


def read[Loaded](
    path: PathLike, readers: Mapping[int, Callable[[Header, dict[str, Array]], Loaded]]
) -> Loaded:
    """With the reader for the file's version."""
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
            header = json.loads(str(arrays.pop("header")))
            if header["format"] != FORMAT:
                raise ValueError("it holds something else")
            if header["version"] > max(readers):
                raise ValueError(f"its version is {header['version']}, so it needs a newer napari-ucm")
            return readers[header["version"]](header, arrays)
        except DAMAGE as error:
            raise ValueError(f"Cannot read {path} as a learned detector: {error}.") from error


def check_like_training(image: Image, ndim: int, channels: int, spare: int = 0) -> None:
    """`spare` of the image's channels are not for the detector itself."""
    if (image.ndim, len(image.channels) - spare) != (ndim, channels):
        advice = " Segment the stack slice by slice." if image.ndim > ndim else ""
        raise ValueError(
            f"This detector learned from {ndim}D images with {channels} channel(s), "
            f"but this one is {image.ndim}D with {len(image.channels)}.{advice}"
        )
