"""A store while leaves are being made in it, and the writing of the finished ones."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import locket
import numpy as np
import zarr
from zarr.codecs import BloscCodec

from ..hierarchy.atomic import PathLike
from ..hierarchy.graph import RegionGraph
from ..hierarchy.grid import Index
from ..hierarchy.progress import Progress, portion
from ..hierarchy.pyramid import fill_pyramid, pyramid_strides, strided_shape
from ..hierarchy.store import FORMAT, MARK, LeafStore, TemporaryFolder, count_chunk_files, prepare_store
from ..hierarchy.tasks import run_each
from .joining import Leaves

CHUNK = {2: (512, 512), 3: (8, 256, 256)}  # thin, because a viewer shows one plane


class Workspace:
    """Working files are in a hidden folder, and within it under the identity of their input and settings."""

    def __init__(self, path: Path, owner: TemporaryFolder | None) -> None:
        self.path, self._owner, self._work = path, owner, path / ".work"
        self.input = self._work / f"input-{secrets.token_hex(6)}"

    def finished(self, identity: str) -> tuple[LeafStore, RegionGraph] | None:
        try:
            with np.load(self.path / identity / "graph.npz") as saved:
                graph = RegionGraph(saved["basins"], saved["boundaries"], float(saved["scale"]))
            return LeafStore(self.path, identity), graph
        except (OSError, ValueError):  # not there, or damaged: it is made again
            return None

    def resume(self, identity: str) -> Path:
        """The folder with the finished blocks of this work. Those of any other are dropped."""
        for folder in self._work.iterdir():
            if folder not in (self.input, self._work / identity):
                shutil.rmtree(folder)
        (self._work / identity).mkdir(exist_ok=True)
        return self._work / identity

    def publish(
        self, identity: str, leaves: Leaves, graph: RegionGraph, block: tuple[int, ...], progress: Progress
    ) -> LeafStore:
        folder, done = self._work / identity / "result", self._work / identity / "written"
        done.mkdir(exist_ok=True)
        grid = leaves.patches.files
        group = zarr.open_group(folder, mode="a")
        strides = pyramid_strides(grid.shape, (1,) * len(block))
        chunk = [
            most if side % most == 0 else side for most, side in zip(CHUNK[len(block)], block, strict=True)
        ]
        levels = [
            group.require_array(
                str(level),
                shape=strided_shape(grid.shape, steps),
                dtype=np.int32,
                chunks=chunk,
                shards=block,
                compressors=BloscCodec(cname="lz4", clevel=5, shuffle="noshuffle"),
            )
            for level, steps in enumerate(strides)
        ]
        waiting = [index for index in grid if not (done / str(index)).exists()]
        run_each(
            partial(_paint, leaves, levels[0], done), waiting, portion(progress, 0, 0.7), "Writing leaves"
        )
        fill_pyramid(levels, strides, block, portion(progress, 0.7, 1))
        if self._owner is None:  # a later run with this store then goes straight to merging
            np.savez(
                folder / "graph.npz", basins=graph.basins, boundaries=graph.boundaries, scale=graph.scale
            )
        about = {"format": FORMAT, "levels": len(levels), "block": block, "files": count_chunk_files(folder)}
        group.attrs[MARK] = about
        shutil.rmtree(done)
        shutil.rmtree(self.path / identity, ignore_errors=True)
        folder.rename(self.path / identity)
        shutil.rmtree(self._work)
        return LeafStore(self.path, identity, self._owner)


def _paint(leaves: Leaves, target: Any, done: Path, index: Index) -> None:
    box = leaves.patches.files.box(index)
    target[box] = leaves.read(box)
    (done / str(index)).touch()


@contextmanager
def workspace(store: PathLike | None) -> Iterator[Workspace]:
    """Hold a store, or a temporary one, for one run."""
    owner = TemporaryFolder() if store is None else None
    path = owner.path if owner else Path(store or "").resolve()
    prepare_store(path)
    lock, space = locket.lock_file(path / ".lock", timeout=0), Workspace(path, owner)
    try:
        lock.acquire()
    except locket.LockError:
        raise OSError(
            f"Another run is writing to the store {path}. Wait for it, or choose another."
        ) from None
    try:
        for left in path.glob(".work/input-*"):  # by a run that was killed
            shutil.rmtree(left)
        yield space
    except BaseException:
        if owner:  # nothing can resume from it, and a traceback would keep it alive
            shutil.rmtree(path / ".work", ignore_errors=True)
        raise
    finally:
        shutil.rmtree(space.input, ignore_errors=True)
        lock.release()
