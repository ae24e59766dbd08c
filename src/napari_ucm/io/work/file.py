"""The `.ucm` file: a zip of one JSON document and plain arrays. docs/saved-work.md has the layout."""

import io
import json
import math
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ...core.arrays import Array
from ...core.files import PathLike, replacing
from ...core.progress import Progress, portion, silent
from ...editing.document import Builder, Document, Trees
from ...editing.source import Source
from ...hierarchy.construct import construct
from ...hierarchy.contours import Contours
from ...hierarchy.labelling import Labelling
from ...hierarchy.tree import Tree
from ...image.axes import Frame, FrameLayout
from ..read.kinds import path_from
from .archive import (
    check,
    check_table,
    holds,
    read_array,
    read_optional,
    read_runs,
    read_tree,
    reading_work,
    runs_array,
    write_arrays,
    write_tree,
)
from .marks import DOCUMENT, FORMAT, VERSION, frame_numbered, number_of, read_marks, read_stated, write_marks

LARGEST_LAZY_MASK = 2**30  # pixels
SAMPLED_SIDE, SAMPLED_PLANES = 128, 4


def save(
    document: Document,
    path: PathLike,
    progress: Progress = silent,
    *,
    every_frame: bool = False,
    marks_only: bool = False,
    with_image: bool = True,
    with_trees: bool = True,
    home: PathLike | None = None,
) -> None:
    """Write the work, with the trees of the frames that were visited, and the image if it is in memory.

    An earlier file at `path` is replaced only once the new one is whole. With `marks_only`, the file has
    neither trees nor pixels, takes a time that depends on the marks alone, and does not count as saving.
    Without `with_trees`, a result of objects alone leaves its trees to be built again.
    `home` is where the file will be moved to, if anywhere: it refers to other files from there.
    """
    saved, source = document.snapshot(), document.source
    mask = None if marks_only else _mask_in_memory(source.mask)
    can_resume = saved.trees.can_resume and (source.mask is None or mask is not None)
    frames = saved.frames if every_frame or not can_resume else sorted(saved.trees.visited)
    if marks_only or (can_resume and not with_trees and saved.annotations.fill == "nothing"):
        frames = []
    with_image &= saved.saves_image or len(frames) < len(saved) or bool(saved.annotations.keep)
    image = source.image if isinstance(source.image, np.ndarray) and not marks_only else None
    with replacing(path) as partial, ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        write_arrays(archive, {"image": np.asarray(image) if with_image and image is not None else None})
        write_arrays(archive, {"mask": mask})
        stated: Any = {"format": FORMAT, "version": VERSION, "shape": saved.shape}
        stated |= {"frame_axes": saved.frame_axes, "can_resume": can_resume, "frames": {}}
        stated |= source.described() | write_marks(archive, saved)
        folder = Path(home or path).resolve().parent
        stated["path"] = source.path and path_from(folder, Path(source.path).resolve()).as_posix()
        stated["digest"] = None if image is None else pixel_digest(image)
        for done, frame in enumerate(frames):
            progress("Saving", done / len(frames))
            try:
                tree = saved.tree(frame, portion(progress, done / len(frames), (done + 1) / len(frames)))
            except ValueError, OSError:
                if every_frame:
                    raise
                continue  # a frame that cannot be built must not cost the work on the others
            number = number_of(frame, saved)
            stated["frames"][number] = write_tree(archive, number, tree, home or path)
            write_result(archive, saved, frame)
        archive.writestr(DOCUMENT, json.dumps(stated, default=_plain), ZIP_DEFLATED)
    if not marks_only:
        document.annotations.mark_saved(saved.annotations)


def pixel_digest(image: Array) -> int:
    """Tells whether an image is still the one that work was saved for."""
    return zlib.crc32(np.ascontiguousarray(image).view(np.uint8).data, zlib.crc32(repr(image.shape).encode()))


def sample_digest(image: Any) -> int:
    return zlib.crc32(sampled_pixels(image))


def sampled_pixels(image: Any) -> bytes:
    """Three small boxes, by which to know an image that is too large to read whole."""
    shape, boxes = tuple(map(int, image.shape)), []
    longest = np.argsort(shape, kind="stable")[-2:]
    sides = [SAMPLED_SIDE if axis in longest else SAMPLED_PLANES for axis in range(len(shape))]
    for quarters in (1, 2, 3):
        starts = [max(length - side, 0) * quarters // 4 for length, side in zip(shape, sides, strict=True)]
        boxes.append(tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True)))
    return b"".join(np.asarray(image[box]).astype(np.float64).tobytes() for box in boxes)


def _plain(value: Any) -> Any:
    return sorted(value) if isinstance(value, frozenset) else value.tolist()


def _mask_in_memory(mask: Any) -> Array | None:
    if mask is not None and (isinstance(mask, np.ndarray) or math.prod(mask.shape) <= LARGEST_LAZY_MASK):
        with suppress(ValueError, OSError):  # its file may have moved
            return np.nan_to_num(np.asarray(mask)) != 0
    return None


@dataclass(frozen=True)
class _Frames:
    """Unpacks a frame when it is needed, or has it built if it was never visited."""

    content: bytes
    path: Path
    layout: FrameLayout
    details: dict[Frame, Any]
    build: Builder | None
    needs_tree: bool

    @cached_property
    def _archive(self) -> ZipFile:
        """Opened once, since that takes a time that grows with the number of frames."""
        return ZipFile(io.BytesIO(self.content))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_archive"}

    def __call__(self, frame: Frame, progress: Progress) -> Tree:
        if frame in self.details:
            number = number_of(frame, self.layout)
            return read_tree(self._archive, number, self.details[frame], self.layout.space_shape, self.path)
        if self.build is not None:
            return self.build(frame, progress)
        if self.needs_tree:
            raise ValueError(f"{self.path.name} holds neither its tree nor all that is needed to build one.")
        return construct(Contours(np.zeros(self.layout.space_shape, np.float32)))


def read_document(
    path: PathLike, resume: Callable[[Source, FrameLayout], tuple[Source, Builder]]
) -> Document:
    """`resume` finds the image if the file has none, and gives the way to build the frames that it lacks."""
    path = Path(path)
    content = path.read_bytes()
    with reading_work(path):
        archive = ZipFile(io.BytesIO(content))
    stated = read_stated(archive, path)
    with reading_work(path):
        layout = FrameLayout(tuple(map(int, stated["shape"])), tuple(map(int, stated["frame_axes"])))
        check(len(layout.space_shape) in (2, 3) and min(layout.shape) > 0, "shapes")
        details = {frame_numbered(int(number), layout): one for number, one in stated["frames"].items()}
        work = read_marks(archive, stated, layout)
        image, mask = read_optional(archive, "image"), read_optional(archive, "mask")
        place = stated.get("path") and os.path.normpath(path.resolve().parent / stated["path"])
        source = replace(Source.from_description(stated, image, mask), path=place)
    source, build = resume(source, layout)
    can_resume = bool(stated.get("can_resume"))
    needs_tree = work.fill != "nothing"  # objects alone can be shown and exported even if their image is gone
    can_build = can_resume and (needs_tree or source.image is not None)
    frames = _Frames(content, path, layout, details, build if can_build else None, needs_tree)
    if layout.frame_axes or not details:
        trees = Trees(layout, frames, details, can_resume)
    else:
        trees = Trees.of(frames((), silent), can_resume)
    document = Document(trees, source, work)
    with reading_work(path):
        for frame in details:
            read_result(archive, document, frame)
    return document


def write_result(archive: ZipFile, document: Document, frame: Frame) -> None:
    """So that finished work does not change when an algorithm does."""
    with suppress(ValueError):  # such as a filter on an image that is gone; the marks still get saved
        labellings = {"result": document.result(frame).labelling}
        if not document.annotations.get(frame, "seeds").empty:
            labellings["seeded"] = document.seeded(frame)
        for name, labelling in labellings.items():
            folder = f"{number_of(frame, document)}/{name}"
            arrays = {"table": labelling.table, "patch": runs_array(labelling.patch)}
            write_arrays(archive, {f"{folder}/{part}": array for part, array in arrays.items()})


def read_result(archive: ZipFile, document: Document, frame: Frame) -> None:
    number, size = number_of(frame, document), math.prod(document.space_shape)

    def labelling(name: str) -> Labelling | None:
        if not holds(archive, f"{number}/{name}/table"):
            return None
        table = read_array(archive, f"{number}/{name}/table")
        check_table(table, len(read_array(archive, f"{number}/basins/floor")) - 1)
        return Labelling(table, read_runs(archive, f"{number}/{name}/patch", size, 0))

    document.restore(frame, labelling("seeded"), labelling("result"))
