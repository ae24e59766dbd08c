"""Contour maps, class probabilities and functions that users bring."""

import importlib

import imageio.v3 as iio
import numpy as np
import pytest
from oracles import same_partition, smooth_noise
from scipy import ndimage
from skimage import filters

import napari_ucm as ucm
from napari_ucm.detectors import registry
from napari_ucm.metrics.boundary import corners


@pytest.fixture(scope="module")
def cells():
    return ucm.generate_tissue((120, 150), seed=1)[1]


@pytest.fixture(scope="module")
def soft(cells):
    lines = ndimage.gaussian_filter(corners(cells) * 1.0, 1.2)
    return np.uint8(230 * lines / lines.max() + 20 * smooth_noise(cells.shape))


@pytest.mark.parametrize("samples", [1, 3, 4])
def test_a_soft_edge_map_saved_as_png_is_one_2d_map(soft, tmp_path, samples):
    iio.imwrite(tmp_path / "edges.png", np.dstack([soft, soft, soft, 0 * soft + 255][:samples]).squeeze())
    pixels = iio.imread(tmp_path / "edges.png")
    assert np.array_equal(ucm.build(pixels).ucm(), ucm.build(soft).ucm())
    assert ucm.guess(pixels)[:2] == ("contour-map", {})
    assert ucm.guess(255 - soft)[:2] == ("contour-map", {"invert": True})


@pytest.fixture(scope="module")
def classes(cells, soft):
    """As from ilastik: background, boundary and inside; the right third is background."""
    boundary = np.clip(soft / 150, 0, 1) * (np.arange(150) < 100)
    inside = (1 - boundary) * (np.arange(150) < 100)
    return np.dstack([1 - boundary - inside, boundary, inside]).astype(np.float32)


def test_class_probabilities_ask_which_channel_is_the_boundary(classes):
    for call in (
        lambda: ucm.build(classes),
        lambda: ucm.build(np.moveaxis(classes, -1, 0)),
        lambda: ucm.segment(np.uint8(np.rint(255 * classes)), ucm.guess(classes).detector),
    ):
        with pytest.raises(ValueError, match="Which channel is the boundary"):
            call()


@pytest.mark.parametrize("scale", [1, 255])
def test_a_boundary_and_a_foreground_channel_give_objects(classes, cells, scale):
    labels = ucm.segment(scale * classes, "contour-map", boundary=1, foreground=2).cut()
    assert np.array_equal(labels > 0, np.indices(labels.shape)[1] < 100)
    assert ucm.compare(labels[:, :100], cells[:, :100]).vi < 0.5


def test_a_function_gets_each_frame_as_it_was_given(soft):
    seen = []

    def edges(image, power=1):
        seen.append((image.dtype, image.shape))
        image[1] = 0  # it may write to its copy
        return filters.sobel(image[0]) ** power

    movie = np.stack([[soft, soft]] * 3)
    tree = ucm.segment(movie, edges, axes="TCYX", power=2)[1]
    assert seen == [(np.uint8, (2, *soft.shape))]
    assert np.array_equal(tree.heights, ucm.build(filters.sobel(soft) ** 2).heights)
    masked = ucm.segment(soft, lambda image: ucm.Contours(image, mask=image < 200, merge="depth"))
    assert (masked.merge, np.array_equal(masked.leaves > 0, soft < 200)) == ("depth", True)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda image: ucm.segment(image, lambda array: None), "returned NoneType"),
        (lambda image: ucm.segment(image, lambda array: array[1:]), r"\(120, 150\).*\(119, 150\)"),
        (lambda image: ucm.segment(image, lambda array: array * np.nan), "all NaN"),
        (lambda image: ucm.segment(image, image), "use from_labels"),
        (lambda image: ucm.segment(image, threshold=3), r"cut\(threshold\)"),
        (lambda image: ucm.segment(ucm.Contours(image)), "use `build`"),
        (lambda image: ucm.build(ucm.build(image)), "remerged"),
        (lambda image: ucm.build(np.stack([[image] * 3] * 3)), "offsets"),
        (lambda image: ucm.evaluate(image, image), "use compare"),
    ],
)
def test_a_wrong_argument_names_the_right_call(soft, call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(soft)


def test_min_size_leaves_no_smaller_island():
    y, x = np.mgrid[:80, :160]
    mask = (np.hypot(y - 40, x - 40) < 25) | (np.hypot(y - 40, x - 120) < 8)
    for blocks in ({}, {"blockwise": True, "block": 48}):
        tree = ucm.build(smooth_noise(mask.shape), mask=mask, min_size=400, **blocks)
        leaves = np.asarray(tree.leaves)
        assert np.bincount(leaves.ravel())[1:].min() >= 400
        assert np.array_equal(leaves > 0, mask & (x < 80))


@pytest.mark.parametrize("detector", ["objects", "cells"])
def test_min_size_holds_for_real_nuclei(data, detector):
    image = ucm.read_image(data / "dsb2018_nuclei/image_00.tif").data
    sizes = np.bincount(ucm.segment(image, detector, min_size=400).cut().ravel())[1:]
    assert sizes.min(initial=400) >= 400


def test_an_image_of_labels_starts_as_it_is(cells):
    assert ucm.guess(cells).detector == "labels"
    assert np.array_equal(ucm.segment(cells * 3, "labels").cut(), cells * 3)


def test_another_package_adds_a_detector(tmp_path, monkeypatch, soft):
    (tmp_path / "squares.py").write_text(
        "import dataclasses, napari_ucm as ucm\n"
        "@dataclasses.dataclass(frozen=True)\n"
        "class Power(ucm.Detector):\n"
        "    power: int = 1\n"
        "    def contours(self, image): return ucm.Contours(image.channels[0] ** self.power)\n"
    )
    (info := tmp_path / "squares-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: squares\nVersion: 1\n")
    points = "[napari_ucm.detectors]\npower = squares:Power\ngone = squares:Gone\nphoto = squares:Power\n"
    (info / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()
    found = registry.installed_detectors()
    assert sorted(found) == ["gone", "power"]
    for name, entry in found.items():
        monkeypatch.setitem(ucm.DETECTORS, name, entry)
    assert same_partition(ucm.segment(soft, "power", power=2).cut(), ucm.build(np.float32(soft) ** 2).cut())
    with pytest.raises(ValueError, match="squares:Gone cannot be loaded"):
        ucm.segment(soft, "gone")


def test_text_is_not_taken_for_true():
    with pytest.raises(ValueError, match="invert is of the wrong kind: 'off' is text"):
        ucm.segment(np.eye(9), "contour-map", invert="off")
