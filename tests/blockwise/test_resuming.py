"""Stores, and interrupted runs."""

import gc
import shutil
import tempfile
from collections import Counter

import dask.array as da
import numba
import numpy as np
import pytest
import zarr
from kills import litter, states_of
from oracles import smooth_noise

import napari_ucm as ucm
from napari_ucm.blockwise.store import LeafStore

VALUES = (smooth_noise((48, 64)) * 40).astype(np.uint8)
OPTIONS = {"block": 16, "min_size": 3}  # 12 blocks


class Cancelled(Exception):
    pass


class Watcher:
    """Counts the tasks of each step, and acts halfway through one."""

    def __init__(self, step=None, act=None):
        self.calls, self.shares, self._step, self._act = Counter(), [], step, act

    def __call__(self, step, done):
        self.calls[step] += 1
        self.shares.append(done)
        if step == self._step and self.calls[step] == 6:
            if self._act is None:
                raise Cancelled
            self._act()


def assert_right(tree, values=VALUES, min_size=3):
    expected = ucm.build(values, min_size=min_size, orient=False)
    np.testing.assert_array_equal(tree.leaves, expected.leaves)
    np.testing.assert_array_equal(tree.heights, expected.heights)


def results_in(store):
    return list(zarr.open_group(store, mode="r").store.root.glob("[!.]*/"))


@pytest.mark.parametrize("step", ["Finding basins", "Weighing boundaries", "Writing leaves"])
def test_a_cancelled_run_looks_unfinished_and_resumes(tmp_path, step):
    with pytest.raises(Cancelled):
        ucm.build(VALUES, store=tmp_path, progress=Watcher(step), **OPTIONS, orient=False)
    assert results_in(tmp_path) == []
    watcher = Watcher()
    tree = ucm.build(VALUES, store=tmp_path, progress=watcher, **OPTIONS, orient=False)
    assert_right(tree)
    assert watcher.calls[step] <= 1 + 12 - 5
    assert watcher.shares == sorted(watcher.shares)
    assert results_in(tmp_path) == [tree.store.folder]
    assert not (tmp_path / ".work").exists()


def test_blocks_of_other_input_or_settings_are_never_reused(tmp_path):
    source = zarr.create_array(tmp_path / "image.zarr", data=VALUES, chunks=(16, 16))
    options = {"store": tmp_path / "leaves.zarr", "block": 16}
    with pytest.raises(Cancelled):
        ucm.build(source, progress=Watcher("Weighing boundaries"), **options, orient=False)
    source[5, 5] = 255  # the same path, shape and name
    first = ucm.build(source, **options, orient=False)
    assert_right(ucm.build(source, min_size=9, **options, orient=False), source[:], min_size=9)
    assert_right(first, source[:], min_size=0)  # and an earlier result is still there


def test_a_finished_store_needs_only_merging(tmp_path):
    ucm.build(VALUES, store=tmp_path, **OPTIONS, orient=False)
    watcher = Watcher()
    tree = ucm.build(VALUES, store=tmp_path, merge="depth", progress=watcher, **OPTIONS, orient=False)
    assert "Finding basins" not in watcher.calls
    # Kernels that were compiled for one kind of record warn when they get the other.
    assert (
        numba.typeof(tree.graph.basins).dtype
        == numba.typeof(ucm.build(VALUES, orient=False).graph.basins).dtype
    )
    np.testing.assert_array_equal(
        tree.cut(3), ucm.build(VALUES, merge="depth", min_size=3, orient=False).cut(3)
    )


def test_a_store_that_lost_a_file_says_so_and_is_rebuilt(tmp_path):
    store = ucm.build(VALUES, store=tmp_path, **OPTIONS, orient=False).store
    (store.folder / "0/c/1/1").unlink()
    with pytest.raises(ValueError, match="incomplete"):
        LeafStore(tmp_path, store.identity)
    assert_right(ucm.build(VALUES, store=tmp_path, **OPTIONS, orient=False))


def test_a_folder_with_other_things_is_left_alone(tmp_path):
    source = zarr.create_array(tmp_path, data=VALUES)
    with pytest.raises(FileExistsError, match="Choose a new folder"):
        ucm.build(source, store=tmp_path, orient=False)
    np.testing.assert_array_equal(source[:], VALUES)


def test_two_runs_do_not_share_a_store_at_once(tmp_path):
    def intrude():
        with pytest.raises(OSError, match="Another run"):
            ucm.build(VALUES.T, store=tmp_path, orient=False)

    assert_right(
        ucm.build(
            VALUES, store=tmp_path, progress=Watcher("Finding basins", intrude), **OPTIONS, orient=False
        )
    )


def test_a_temporary_store_lives_as_long_as_what_reads_it(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    labels = ucm.build(da.from_array(VALUES), block=32, orient=False).cut(regions=4)
    gc.collect()
    assert labels.max().compute() == 4
    del labels
    with pytest.raises(Cancelled):
        ucm.build(VALUES, progress=Watcher("Finding basins"), **OPTIONS, orient=False)
    gc.collect()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("store", [None, "stores/leaves.zarr"])
def test_saved_work_moves_with_its_store(tmp_path, store):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    tree = ucm.build(VALUES, store=store and old / store, block=32, min_size=3, orient=False)
    tree.save(old / "cells.ucm")
    tree.save(old / "cells.ucm")
    del tree
    old.rename(new)
    assert_right(ucm.load(new / "cells.ucm"))
    path = new / (store or "cells.leaves.zarr")
    shutil.rmtree(path)
    with pytest.raises(OSError, match=r"store .* is missing"):
        ucm.load(new / "cells.ucm")
    ucm.build(VALUES.T, store=path, block=32, orient=False)
    with pytest.raises(ValueError, match="another image"):
        ucm.load(new / "cells.ucm")


def test_a_run_killed_at_any_point_resumes(tmp_path):
    store, options = tmp_path / "store", {"block": (48, 32), "min_size": 3}
    store.mkdir()
    with ucm.limit_threads(1):
        states = states_of(store, lambda: ucm.build(VALUES, store=store, **options, orient=False))
    assert len(states) > 20
    for state in states:
        assert_right(ucm.build(VALUES, store=state, **options, orient=False))


def test_what_a_file_browser_leaves_does_no_harm(tmp_path):
    litter(tmp_path)
    with pytest.raises(Cancelled):
        ucm.build(VALUES, store=tmp_path, progress=Watcher("Writing leaves"), **OPTIONS, orient=False)
    for _ in ("unfinished", "finished"):
        litter(tmp_path)
        assert_right(ucm.build(VALUES, store=tmp_path, **OPTIONS, orient=False))
