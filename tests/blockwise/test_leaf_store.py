import shutil
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from oracles import smooth_noise
from scipy import ndimage

import napari_ucm as ucm
from napari_ucm.blockwise import pyramid
from napari_ucm.blockwise.store import LeafStore
from napari_ucm.core.lazy import lazy_runs


@pytest.mark.parametrize(("shape", "block"), [((1100, 1050), (1024, 1024)), ((20, 45, 70), (20, 33, 40))])
def test_levels_are_the_leaves_at_every_second_pixel(shape, block, monkeypatch):
    monkeypatch.setattr(pyramid, "SMALLEST_SIDE", max(shape) // 6)
    values = smooth_noise(shape, 3)
    store, leaves = ucm.build(values, block=block, orient=False).store, ucm.build(values, orient=False).leaves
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
    tree = ucm.build(smooth_noise((40, 40)), block=20, orient=False)
    expected = np.asarray(tree.cut())[:20, 5:15]
    for far in (tree.store.folder / "0/c/1").iterdir():
        far.write_bytes(b"unreadable")
    np.testing.assert_array_equal(tree.cut()[:20, 5:15], expected)


def test_finding_single_pixels():
    values = np.random.default_rng(0).integers(0, 60, (7, 9, 11)).astype(np.uint8)
    values[values > 3] = 0
    pixels, found = lazy_runs(da.from_array(values, (3, 4, 5)), "seeds").pixels()
    np.testing.assert_array_equal(pixels, np.flatnonzero(values))
    np.testing.assert_array_equal(found, values[values > 0])


@pytest.mark.parametrize("shape", [(30, 41), (9, 14, 17)])
@pytest.mark.parametrize("min_size", [None, 25])
def test_boxes_are_recorded(shape, min_size, monkeypatch):
    values = smooth_noise(shape, 1)
    tree = ucm.build(
        values, mask=values < 0.8, min_size=min_size, block=[side // 2 for side in shape], orient=False
    )
    boxes = ndimage.find_objects(np.asarray(tree.leaves))
    monkeypatch.setattr(tree.store, "levels", None)  # so no pixel can be read
    expected = [[[side.start for side in box], [side.stop for side in box]] for box in boxes]
    assert tree.store.boxes[1:].tolist() == expected


@pytest.mark.parametrize(
    ("shape", "detector"), [((40, 50), None), ((9, 20, 22), None), ((40, 50), "gradient")]
)
def test_two_seeds_in_one_leaf_spread_as_in_memory(tmp_path, shape, detector):
    values = (smooth_noise(shape, 3) * 200 - 50).astype(np.int16)
    make = partial(ucm.segment, detector=detector) if detector else ucm.build
    tree = make(values, min_size=60)
    make(values, min_size=60, block=[side // 2 + 1 for side in shape]).save(tmp_path / "a.ucm")
    stored, random = ucm.load(tmp_path / "a.ucm"), np.random.default_rng(0)
    for leaf in random.choice(tree.n_leaves, 3) + 1:
        seeds = np.zeros(shape, np.uint8)
        seeds.flat[random.choice(np.flatnonzero(tree.leaves == leaf), 2, replace=False)] = 1, 2
        np.testing.assert_array_equal(stored.propagate(seeds), tree.propagate(seeds))


def test_lazy_seeds_spread_as_in_memory():
    values, seeds = smooth_noise((40, 50)), np.zeros((40, 50), np.int32)
    seeds[3, 4], seeds[30, 40:44], seeds[20, 2] = 1, 300, 2
    labels = ucm.build(values, block=24, orient=False).propagate(da.from_array(seeds, 16))
    assert isinstance(labels, da.Array)
    np.testing.assert_array_equal(labels, ucm.build(values, orient=False).propagate(seeds))


def test_the_first_format_opens_and_a_later_one_is_refused(tmp_path):
    path = shutil.copytree(Path(__file__).with_name("format-1.leaves.zarr"), tmp_path / "leaves.zarr")
    identity = next(folder.name for folder in path.iterdir() if folder.is_dir())
    assert LeafStore(path, identity).array.compute().tolist() == [[1, 1, 2, 2, 3, 3]] * 3
    assert LeafStore(path, identity).boxes[2].tolist() == [[0, 2], [3, 4]]
    assert (
        LeafStore(path, identity).relief((range(3), range(6))) is None
    )  # so seeds divide a leaf as they did
    group = zarr.open_group(path / identity, mode="r+")
    group.attrs["napari-ucm"] = {"format": 3}
    with pytest.raises(ValueError, match="newer napari-ucm"):
        LeafStore(path, identity)
