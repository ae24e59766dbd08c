"""Which path is taken, what is refused, and how the graph is bounded."""

import gc
import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from oracles import small_maps, smooth_noise
from skimage.morphology import reconstruction

import napari_ucm as ucm
from napari_ucm.blockwise import staging
from napari_ucm.blockwise.frames import lazy_cut
from napari_ucm.core.lazy import as_dask
from napari_ucm.core.memory import TooLarge
from napari_ucm.detectors.base import Detector
from napari_ucm.detectors.gradient import Gradient
from napari_ucm.hierarchy.watershed import fill_shallow, watershed
from napari_ucm.image.tissue import generate_tissue


class Counted:
    """White noise of any size, which counts the pixels read."""

    dtype = np.dtype(np.float32)

    def __init__(self, shape, chunks):
        self.shape, self.ndim, self.chunks, self.read = shape, len(shape), chunks, 0

    def __getitem__(self, key):
        shape = np.broadcast_to(0, self.shape)[key].shape
        self.read += np.prod(shape)
        return np.random.default_rng(0).random(shape, np.float32)


class NotLocal(Detector):
    def contours(self, image):
        return Gradient()(image)


def test_a_graph_too_large_is_refused_before_the_image_is_read():
    noise = Counted((4096,) * 3, (128,) * 3)
    with pytest.raises(TooLarge, match=r"about [89],\d\d\d,\d\d\d,\d\d\d leaves.*TB of memory.*min_depth"):
        ucm.build(noise, orient=False)  # one voxel in 7 is a minimum
    assert noise.read < 2e8


def test_leaves_that_the_estimate_missed_are_refused_once_counted(monkeypatch):
    monkeypatch.setattr(staging, "TRIAL_PIXELS", 4)
    with pytest.raises(TooLarge, match="min_depth"):
        ucm.build(np.indices((64, 64)).sum(axis=0) % 2, block=32, memory=300_000, orient=False)


def test_an_array_that_does_not_fit_goes_block_by_block():
    values = smooth_noise((300, 300), 6)
    tree = ucm.build(values, memory=1e6, orient=False)
    assert tree.store is not None
    np.testing.assert_array_equal(tree.cut(), ucm.build(values, orient=False).cut())
    with pytest.raises(TooLarge, match="too large to hold whole"):
        ucm.build(values, memory=1e6, blockwise=False, orient=False)
    assert ucm.build(da.from_array(values), blockwise=False, orient=False).store is None


def test_a_detector_that_is_not_local_gets_the_whole_image_or_refuses(tmp_path):
    image = da.from_array(smooth_noise((60, 60)), 30)
    expected = ucm.segment(np.asarray(image), "gradient").cut()
    np.testing.assert_array_equal(ucm.segment(image, NotLocal()).cut(), expected)
    stored = ucm.segment(image, NotLocal(), store=tmp_path)
    assert stored.store.path == tmp_path.resolve()
    np.testing.assert_array_equal(stored.cut(), expected)
    with pytest.raises(TooLarge, match="needs the whole image"):
        ucm.segment(image, NotLocal(), memory=1e4)


def test_a_mosaic_has_the_levels_of_the_whole_image(monkeypatch):
    monkeypatch.setattr(staging, "SAMPLE_PIXELS", 1024)
    image = smooth_noise((90, 100)) * 900 + 300
    image[41, 57], image[3, 98] = 4000, 7
    np.testing.assert_array_equal(ucm.segment(image, block=64).heights, ucm.segment(image).heights)


def test_a_detector_adapts_to_the_tissue_on_a_slide_that_is_nearly_all_glass(monkeypatch):
    class Spy(Gradient):
        def adapted(self, image):
            if not self.levels:
                on_tissue.append((image.channels > 50).mean())
            return super().adapted(image)

    monkeypatch.setattr(staging, "SAMPLE_PIXELS", 1024)
    on_tissue, slide = [], np.random.default_rng(0).normal(20, 1, (256, 256))
    slide[192:, :64] += 40 + 200 * smooth_noise((64, 64))
    ucm.segment(da.from_array(slide, 64), Spy(), block=64, min_depth=0.5)
    assert on_tissue[-1] > 0.9


def test_a_lazy_movie_reads_only_the_frame_asked_for():
    movie = Counted((1000, 20, 30), (1, 20, 30))
    assert ucm.segment(movie, "gradient", axes="TYX")[7].store is None
    assert movie.read == 20 * 30


@pytest.mark.parametrize("blockwise", [None, True])
def test_the_lazy_cut_of_a_movie(blockwise):
    movie = smooth_noise((20, 2, 24, 2), 1)
    mask, options = movie > 0.3, {"axes": "YTXP", "detector": "gradient"}
    series = ucm.segment(zarr.array(movie), mask=da.from_array(mask), blockwise=blockwise, **options)
    np.testing.assert_array_equal(
        lazy_cut(series, regions=9), ucm.segment(movie, mask=mask, **options).cut(regions=9)
    )


def test_a_mapped_file_is_not_copied(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (50, 60))
    lazy = as_dask(mapped)
    mapped[3, 4] = 9
    assert lazy.sum().compute() == 9


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (da.full((8, 8), np.nan), {}, "all NaN"),
        (da.from_array(np.diag([1, np.inf, 2])), {}, "infinity"),
        (da.zeros((0, 8)), {}, "empty"),
        (da.zeros((2, 2, 2, 2)), {}, "2D or 3D"),
        (da.zeros((8, 8)), {"mask": da.ones((8, 9))}, "mask has shape"),
        (da.zeros((8, 8)), {"merge": "best"}, "no merge rule"),
        (da.zeros((8, 8)), {"block": (4, 0)}, "positive whole numbers"),
        (da.zeros((8, 8)), {"store": "memory://leaves.zarr"}, "path of a folder"),
        (da.zeros((8, 8)), {"min_depth": -1}, "min_depth"),
        (da.zeros((8, 8, 3)), {"angles": [0, 1]}, "K angles"),
        (da.ones((8, 8))[da.ones(8) > 0], {}, "shape is unknown"),
    ],
)
def test_bad_input_is_named(values, options, message):
    with pytest.raises(ValueError, match=message):
        ucm.build(values, **options, orient=False)


@given(small_maps(), st.floats(0.01, 0.7))
def test_filling_keeps_the_minima_of_the_h_minima_transform(values, share):
    values = np.random.default_rng(0).permutation(values.size).reshape(values.shape).astype(np.float32)
    depth = int(share * values.size) + 0.5
    footprint = np.abs(np.indices((3,) * values.ndim) - 1).sum(axis=0) <= 1
    deep = reconstruction(values + depth, values, "erosion", footprint) - values == depth
    expected = reconstruction(np.where(deep, values, values.max()), values, "erosion", footprint)
    np.testing.assert_array_equal(fill_shallow(values, depth), expected)
    assert (
        ucm.build(values, min_depth=depth, orient=False).n_leaves
        == deep.sum()
        == watershed(expected.astype(np.float32))[1]
    )


def test_blocks_merge_shallow_basins_much_as_the_whole_image_does():
    image = generate_tissue((300, 300), 20, noise=0.03)[0]
    whole, lazy = (
        ucm.build(image, min_depth=30, orient=False),
        ucm.build(image, min_depth=30, block=100, orient=False),
    )
    assert (
        whole.n_leaves
        <= lazy.n_leaves
        <= 1.02 * whole.n_leaves
        < ucm.build(image, orient=False).n_leaves / 10
    )
    assert ucm.compare(np.asarray(lazy.leaves), whole.leaves).vi < 0.02


def test_a_deep_basin_is_not_filled_where_a_block_sees_only_its_slope():
    slope = np.r_[np.linspace(0, 50, 300), 50.5, np.linspace(45, 0, 20)]
    tree = ucm.build(np.tile(slope, (2, 1)), min_depth=20, block=(2, 145), orient=False)
    np.testing.assert_array_equal(tree.leaves, ucm.build(np.tile(slope, (2, 1)), orient=False).leaves)


def test_a_store_that_has_gone_is_not_read_as_zeros():
    copy = pickle.loads(pickle.dumps(ucm.build(smooth_noise((40, 50)), block=32, orient=False)))
    gc.collect()
    with pytest.raises(FileNotFoundError, match="is gone"):
        np.asarray(copy.cut())
