import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from oracles import smooth_noise

import napari_ucm as ucm
from napari_ucm.blockwise import pyramid
from napari_ucm.blockwise.store import LeafStore, nonzero_pixels, patched


@pytest.mark.parametrize(("shape", "block"), [((1100, 1050), (1024, 1024)), ((20, 45, 70), (20, 33, 40))])
def test_levels_are_the_leaves_at_every_second_pixel(shape, block, monkeypatch):
    monkeypatch.setattr(pyramid, "SMALLEST_SIDE", max(shape) // 6)
    values = smooth_noise(shape, 3)
    store, leaves = ucm.build(values, block=block).store, ucm.build(values).leaves
    assert len(store.levels) == 4
    for power, level in enumerate(store.levels):
        expected = leaves[(slice(None, None, 2**power),) * len(shape)]
        np.testing.assert_array_equal(level, expected)
        for key in (np.s_[1, 2:5], np.s_[1, 2:5], np.s_[2, 2:5]):
            np.testing.assert_array_equal(level[key], expected[key])
    pixels = np.random.default_rng(0).integers(0, leaves.size, 50)
    np.testing.assert_array_equal(store.at(pixels), leaves.flat[pixels])
    assert len(store.at(np.empty(0, int))) == 0


def test_a_slice_of_a_cut_reads_only_its_own_chunks():
    tree = ucm.build(smooth_noise((40, 40)), block=20)
    expected = np.asarray(tree.cut())[:20, 5:15]
    for far in (tree.store.folder / "0/c/1").iterdir():
        far.write_bytes(b"unreadable")
    np.testing.assert_array_equal(tree.cut()[:20, 5:15], expected)


def test_finding_and_setting_single_pixels():
    values = np.random.default_rng(0).integers(0, 60, (7, 9, 11)).astype(np.uint8)
    values[values > 3] = 0
    pixels, found = nonzero_pixels(da.from_array(values, (3, 4, 5)))
    np.testing.assert_array_equal(pixels, np.flatnonzero(values))
    np.testing.assert_array_equal(found, values[values > 0])
    zeros = np.zeros_like(values)
    np.testing.assert_array_equal(
        patched(da.from_array(zeros, 4), pixels, found * np.int64(300)), values * np.int64(300)
    )
    assert not zeros.any()


def test_lazy_seeds_spread_as_in_memory():
    values, seeds = smooth_noise((40, 50)), np.zeros((40, 50), np.int32)
    seeds[3, 4], seeds[30, 40:44], seeds[20, 2] = 1, 300, 2
    labels = ucm.build(values, block=24).propagate(da.from_array(seeds, 16))
    assert isinstance(labels, da.Array)
    np.testing.assert_array_equal(labels, ucm.build(values).propagate(seeds))


def test_the_first_format_opens_and_a_later_one_is_refused(tmp_path):
    path = shutil.copytree(Path(__file__).with_name("format-1.leaves.zarr"), tmp_path / "leaves.zarr")
    identity = next(folder.name for folder in path.iterdir() if folder.is_dir())
    assert LeafStore(path, identity).leaves.compute().tolist() == [[1, 1, 2, 2, 3, 3]] * 3
    group = zarr.open_group(path / identity, mode="r+")
    group.attrs["napari-ucm"] = {"format": 2}
    with pytest.raises(ValueError, match="newer napari-ucm"):
        LeafStore(path, identity)
