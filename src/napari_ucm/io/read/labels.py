"""Labels from any file that holds some, and Berkeley's files of ground truth."""

import io
import math
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...core.arrays import MOST_PIXELS, Array, as_labels
from ...core.files import PathLike
from ...core.memory import free_memory
from .checked import explained
from .image_file import ImageFile
from .images import labels_of, read_label_file
from .kinds import OBJECT_SUFFIXES, TRUTH_SUFFIXES, suffix_of


def read_labels(
    path: PathLike,
    *,
    scene: int | str | None = None,
    shape: tuple[int, ...] | None = None,
    image: str | ImageFile | None = None,
) -> Any:
    """Read a label image, or draw one from a file of outlines.

    Parameters
    ----------
    path : path
        Any image that `read_image` opens, with whole numbers, a palette's indices, or colours, each of
        which becomes the label 0xRRGGBB. Or COCO, labelme, GeoJSON, YOLO or ImageJ's ROIs. Or Berkeley's
        .mat or .seg.
    scene : int or str, optional
        As in `read_image`; for Berkeley's .mat, the person, counted from 0, or "all" for a list.
    shape : tuple of int, optional
        The image's shape, for outlines in a format that does not record it.
    image : str or ImageFile, optional
        The image's file name, for a COCO file of several images. Given what `read_image` returned, a NIfTI
        or NRRD whose axes run other ways than the image's is turned to lie on it.

    Returns
    -------
    array of int
        A Dask array if it is too large for memory.

    Examples
    --------
    >>> import tempfile
    >>> from napari_ucm import export
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = export(f"{folder}/coco.json", [[1, 0, 1, 2]])
    ...     read_labels(f"{folder}/coco.json").tolist()
    [[1, 0, 1, 2]]
    """
    path = Path(path).absolute()
    if suffix_of(path) in TRUTH_SUFFIXES:
        people = read_truth(path)
        if scene == "all":
            return people
        if scene is None and len(people) > 1:
            raise ValueError(
                f'{path.name} holds the labels of {len(people)} people. Give scene="all" for a list of them, '
                "which compare and sweep take, or scene=0 for the first."
            )
        if scene not in (None, *range(len(people))):
            raise ValueError(f"{path} has no scene {scene!r}: it holds {len(people)}, counted from 0.")
        return people[int(scene or 0)]
    if suffix_of(path) in OBJECT_SUFFIXES:
        from ..objects.files import read_object_labels  # with every format's library

        return read_object_labels(path, shape, image.path if isinstance(image, ImageFile) else image)
    labels = labels_of(file := read_label_file(path, scene))
    return file.geometry.turned(labels, image.geometry) if isinstance(image, ImageFile) else labels


HEADER_BYTES, MATRIX, COMPRESSED = 128, 14, 15
LARGEST_TYPE, DEEPEST = 18, 32
CELL, STRUCT, OBJECT, SPARSE, LAST_NUMERIC = 1, 2, 3, 5, 15  # classes of arrays
COMPLEX = 1 << 11
RESERVED_TYPES = (0, 8, 10, 11)


def _inflated(content: bytes) -> bytes:
    """The file with its variables inflated. scipy trusts each size, and reads before zlib's checksum does.

    A damaged count of cells makes it fill gigabytes, and a damaged type makes it crash.
    """
    order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(content[HEADER_BYTES - 4 : HEADER_BYTES])
    if order is None:
        return content  # version 4 has no cells, and scipy refuses any other
    parts, at = [content[:HEADER_BYTES]], HEADER_BYTES
    while at < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        part = content[at : at + 8 + size]
        if kind == COMPRESSED:
            part = (inflater := zlib.decompressobj()).decompress(part[8:], int(free_memory() / 8))
            if not inflater.eof:
                raise ValueError("a variable is cut short, or too large for memory.")
        _check(memoryview(part), order, 0)
        parts.append(part)
        at += 8 + size
    return b"".join(parts)


def _elements(content: memoryview, order: str) -> list[tuple[int, memoryview]]:
    found, at = [], 0
    while at < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        start, step = at + 8, 8 + -(-size // 8) * 8
        if kind >> 16:  # up to four bytes share the tag
            kind, size, start, step = kind & 0xFFFF, kind >> 16, at + 4, 8
        if kind > LARGEST_TYPE or kind in RESERVED_TYPES or start + size > len(content):
            raise ValueError("it is cut short or damaged.")
        found.append((kind, content[start : start + size]))
        at += step
    return found


def _check(content: memoryview, order: str, depth: int) -> None:
    """Each cell or struct takes at least one element, so there cannot be more than there are of those."""
    if depth > DEEPEST:
        raise ValueError(f"its cells are nested more than {DEEPEST} deep.")
    for kind, matrix in _elements(content, order):
        if kind != MATRIX or not len(matrix):
            continue
        (_, flags), (_, sides), *rest = _elements(matrix, order)
        flags_word = struct.unpack_from(f"{order}I", flags)[0]
        matlab_class = flags_word & 0xFF
        if matlab_class in (CELL, STRUCT, OBJECT):
            count = math.prod(struct.unpack(f"{order}{len(sides) // 4}i", sides))
            if not 0 <= count <= len(rest):
                raise ValueError(f"it is damaged: it declares {count:,} cells, and holds fewer.")
        elif matlab_class <= LAST_NUMERIC:
            parts = 2 + bool(flags_word & COMPLEX) + 2 * (matlab_class == SPARSE)
            if len(rest) < parts or any(inner in (MATRIX, COMPRESSED) for inner, _ in rest):
                raise ValueError("it is damaged: an array lacks its numbers.")
        _check(matrix, order, depth + 1)


MAT_VARIABLES = ("groundTruth", "ucm2", "segs")


def read_truth(path: PathLike) -> list[Array]:
    """Each person's labels, from a BSDS .mat file, a .seg file or a label image."""
    suffix = Path(path).suffix.lower()
    if suffix == ".seg":
        return [read_seg(path)]
    if suffix != ".mat":
        return [labels_of(read_label_file(path))]
    variable, arrays = read_mat(path)
    if variable == "ucm2":
        raise ValueError(f"{path} holds a ucm2 result, not ground truth. Are the two folders swapped?")
    return arrays


def mat_variable(path: PathLike) -> str | None:
    """Which of `MAT_VARIABLES` a file holds, without reading its arrays."""
    from scipy.io import whosmat

    names = {name for name, *_ in _decoded(path, whosmat)}
    return next((name for name in MAT_VARIABLES if name in names), None)


def _decoded(path: PathLike, decode: Callable[[BinaryIO], Any]) -> Any:
    with Path(path).open("rb") as file:
        try:
            return decode(file)
        except NotImplementedError as error:
            raise ValueError(f"{path} is a MATLAB 7.3 file. Save it again with the option -v7.") from error
        except Exception as error:  # scipy has no one error for a damaged file
            raise ValueError(f"{path} is not a readable MATLAB file: {error}") from error


def read_mat(path: PathLike) -> tuple[str, list[Array]]:
    """Which of `MAT_VARIABLES` the file holds, and its label images or its one double-size map."""
    from scipy.io import loadmat

    found = _decoded(
        path, lambda file: loadmat(io.BytesIO(_inflated(file.read())), variable_names=MAT_VARIABLES)
    )
    variable = next((name for name in MAT_VARIABLES if name in found), None)
    if variable is None:
        raise ValueError(f"{path} has none of the variables {', '.join(MAT_VARIABLES)}.")
    if variable == "ucm2":
        return variable, [np.ascontiguousarray(found[variable])]
    with explained(f"{path}: `{variable}` does not hold label images.", TypeError):
        images = [as_labels(image, "labels") for image in _images_in(found[variable])]
    if not images:
        raise ValueError(f"{path}: `{variable}` is empty.")
    return variable, images


def _images_in(value: Any) -> list[Array]:
    """Look inside cells, and in the `Segmentation` of structs."""
    value = np.asarray(() if value is None else value)  # scipy gives None for an empty struct
    if value.dtype.names:
        return _images_in(value["Segmentation"])
    if value.dtype == object:
        return [image for cell in value.ravel(order="F") for image in _images_in(cell)]
    return [value] if value.size else []


def read_seg(path: PathLike) -> Array:
    """A BSDS300 segmentation. Its segments count from 0 in the file, and from 1 here."""
    text = Path(path).read_text(encoding="latin-1").splitlines()
    with explained(f"{path} is not a readable .seg file:", OverflowError):
        return _parse_seg(text)


def _parse_seg(text: list[str]) -> Array:
    lines = [words for line in text if (words := line.partition("#")[0].split())]
    if ["data"] not in lines:
        raise ValueError("it has no line `data`.")
    start = lines.index(["data"])
    header = {words[0]: words[1] for words in lines[:start] if len(words) > 1}
    height, width = int(header.get("height", 0)), int(header.get("width", 0))
    if min(height, width) < 1 or height * width > MOST_PIXELS:
        raise ValueError("its header has no usable width and height.")
    if any(len(words) != 4 for words in lines[start + 1 :]):
        raise ValueError("each line of data must be `segment row first_column last_column`.")
    runs = np.array(lines[start + 1 :], np.int32).reshape(-1, 4).astype(np.int64)
    segments, rows, firsts, lasts = runs[np.lexsort((runs[:, 2], runs[:, 1]))].T
    lengths = lasts - firsts + 1
    fits = (segments >= 0) & (firsts >= 0) & (lengths > 0) & (lasts < width)
    tiled = np.array_equal(rows * width + firsts, np.cumsum(lengths) - lengths)
    if not (fits.all() and tiled and lengths.sum() == height * width):
        raise ValueError(f"its runs do not cover each pixel of {height}×{width} once; it may be cut short.")
    return np.repeat((segments + 1).astype(np.int32), lengths).reshape(height, width)
