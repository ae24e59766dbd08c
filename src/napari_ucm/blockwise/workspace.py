"""A store while leaves are being made in it, and the writing of the finished ones.

Zarr's own writer copies each chunk several times into fresh memory. With it, a whole run takes up to 1.15
times the CPU time on threads, and 1.3 times with the memory settings of Dask's workers.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import locket
import numpy as np
import zarr
from zarr.codecs import BloscCodec, BytesCodec, ShardingCodec

from ..core.arrays import Array
from ..core.files import PathLike, is_empty, move_into_place, remove, replacing
from ..core.grid import Grid, Index
from ..core.progress import Progress, portion
from ..hierarchy.graph import BASIN, RegionGraph
from .basins import Patchwork
from .pyramid import Pyramid, pyramid_strides, strided_shape
from .reliefs import Relief
from .scratch import compressed
from .store import BOXES, FORMAT, MARK, RELIEF, LeafStore, TemporaryFolder, count_chunk_files, prepare_store
from .tasks import run_each


def shard_codec(chunks: Sequence[int]) -> ShardingCodec:
    """The layout that `write_shards` writes."""
    codecs: list[Any] = [BytesCodec(endian="little"), BloscCodec(cname="lz4", shuffle="noshuffle")]
    return ShardingCodec(chunk_shape=chunks, codecs=codecs, index_codecs=[BytesCodec(endian="little")])


def write_shards(array: Any, corner: Sequence[int], values: Array) -> None:
    """`values` start at a shard's corner, and end at a shard's or the array's end."""
    files, chunks = Grid.regular(values.shape, array.shards), Grid.regular(array.shards, array.chunks)
    buffer = np.empty(array.chunks, "<i4")
    for index in files:
        shard = values[files.box(index)]
        packed = [_packed(shard[chunks.box(chunk)], buffer) for chunk in chunks]
        lengths = np.array([len(chunk) for chunk in packed])
        packed.append(np.column_stack([lengths.cumsum() - lengths, lengths]).astype("<u8").tobytes())
        place = tuple(start // side + at for start, side, at in zip(corner, array.shards, index, strict=True))
        path = array.store.root / array.path / array.metadata.encode_chunk_key(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as partial, partial.open("wb") as file:
            file.writelines(packed)


def _packed(values: Array, buffer: Any) -> bytes:
    if values.shape != buffer.shape:
        buffer[...] = 0
    buffer[tuple(map(slice, values.shape))] = values
    return compressed(buffer, "noshuffle")


CHUNK = {2: (512, 512), 3: (8, 256, 256)}  # thin, because a viewer shows one plane
GRAPH = "graph.npz"
NARROWEST_CHUNK = 128  # in an overview; a view would need too many of less


class Workspace:
    """Working files are in a hidden folder, and within it under the identity of their input and settings."""

    def __init__(self, store: PathLike | None) -> None:
        """Its `with` block holds a store, or a temporary one, for one run."""
        self._owner = TemporaryFolder() if store is None else None
        self.path = self._owner.path if self._owner else Path(store or "").expanduser().resolve()
        self._work, self._lock = self.path / ".work", locket.lock_file(self.path / ".lock", timeout=0)
        self.input = self._work / f"input-{secrets.token_hex(6)}"

    def __enter__(self) -> Self:
        prepare_store(self.path)
        try:
            self._lock.acquire()
        except locket.LockError:
            busy = f"Another run is writing to the store {self.path}. Wait for it, or choose another."
            raise OSError(busy) from None
        for left in [*self._work.glob("input-*"), *self._work.glob("discarded-*")]:  # by a killed run
            remove(left)
        return self

    def __exit__(self, *_: object) -> None:
        remove(self.input)
        if self._owner or is_empty(self._work):  # nothing can resume from a temporary store
            remove(self._work)
        self._lock.release()

    def finished(self, identity: str) -> tuple[LeafStore, RegionGraph] | None:
        try:
            with np.load(self.path / identity / GRAPH) as saved:
                basins = saved["basins"].view(BASIN)  # the file does not say that its records are aligned
                graph = RegionGraph(basins, saved["boundaries"], float(saved["scale"]))
            return LeafStore(self.path, identity), graph
        except OSError, ValueError, EOFError, BadZipFile:  # not there, or damaged: it is made again
            return None

    def resume(self, identity: str) -> Path:
        """The folder with the finished blocks of this work. Those of any other are dropped."""
        for other in list(self._work.iterdir()):
            if other not in (self.input, self._work / identity):
                _discard(other)
        (self._work / identity).mkdir(exist_ok=True)
        return self._work / identity

    def publish(
        self, identity: str, writer: LeafWriter, graph: RegionGraph, boxes: Array, strength: Relief
    ) -> LeafStore:
        folder, pyramid = writer.folder, writer.pyramid
        np.save(folder / BOXES, boxes[..., -len(pyramid.block) :])
        move_into_place(strength.values.folder, folder / RELIEF)  # its working files serve as they are
        if self._owner is None:  # a later run with this store then goes straight to merging
            np.savez(folder / GRAPH, basins=graph.basins, boundaries=graph.boundaries, scale=graph.scale)
        about: dict[str, Any] = {"levels": len(pyramid.arrays), "block": pyramid.block}
        about |= {"files": count_chunk_files(folder), RELIEF: strength.described()}
        zarr.open_group(folder, mode="r+").attrs[MARK] = {"format": FORMAT, **about}
        _discard(writer.done)  # first, so that no later run takes these blocks for written
        move_into_place(folder, self.path / identity)
        _discard(self._work / identity)
        return LeafStore(self.path, identity, self._owner)


def _discard(path: Path) -> None:
    """Rename first: a run that is killed while it deletes must leave nothing that looks resumable."""
    with suppress(FileNotFoundError):  # macOS moves a "._name" along with its "name"
        remove(path.rename(path.with_name(f"discarded-{secrets.token_hex(6)}")))


class LeafWriter:
    """Writes final leaves into a working folder, and marks each block that is done."""

    def __init__(self, work: Path, shape: tuple[int, ...], block: tuple[int, ...]) -> None:
        self.folder, self.done, self._grid = work / "result", work / "written", Grid.regular(shape, block)
        self.done.mkdir(exist_ok=True)
        group, strides = zarr.open_group(self.folder, mode="a"), pyramid_strides(shape, (1,) * len(shape))
        arrays = [_level(group, level, shape, block) for level in range(len(strides))]
        self.pyramid = Pyramid(arrays, strides, block, write_shards)

    def write(self, index: Index, leaves: Array) -> None:
        self.pyramid.write(self._grid.box(index), leaves)
        (self.done / str(index)).touch()

    def finish(self, leaves: Patchwork, progress: Progress) -> None:
        """Write the blocks that are left, and the overviews."""
        if waiting := [index for index in self._grid if not (self.done / str(index)).exists()]:
            run_each(partial(self._copy, leaves), waiting, portion(progress, 0, 0.8), "Writing leaves")
        self.pyramid.finish(portion(progress, 0.8, 1))

    def _copy(self, leaves: Patchwork, index: Index) -> None:
        self.write(index, leaves.read(self._grid.box(index)))


def _level(group: Any, level: int, shape: tuple[int, ...], block: tuple[int, ...]) -> Any:
    """A file holds what one block gives at this level, as long as that is not too little."""
    stride, chunks, shards = 2**level, [], []
    axes = list(zip(block, shape, CHUNK[len(shape)], strict=True))
    divides = all(side == length or side % stride == 0 for side, length, _ in axes)
    direct = divides and min(block[-2:]) >= NARROWEST_CHUNK * stride
    for side, length, most in axes:
        whole, side = side == length, -(-side // stride) if direct else side
        divisors = (size for size in range(most, most // 4, -1) if side % size == 0)
        chunks.append(min(side, most) if whole else next(divisors, side))
        shards.append(-(-side // chunks[-1]) * chunks[-1])
    sides = strided_shape(shape, (stride,) * len(shape))
    layout = {"chunks": shards, "serializer": shard_codec(chunks), "compressors": None}
    return group.require_array(str(level), shape=sides, dtype=np.int32, **layout)
