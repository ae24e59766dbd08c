import json
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import find_boundaries

import napari_ucm as ucm
from napari_ucm.detectors.learned import detector as learned
from napari_ucm.detectors.learned import load_detector, windows
from napari_ucm.detectors.learned.labels import Teaching
from napari_ucm.image.image import Image
from napari_ucm.image.tissue import generate_tissue

SAVED = Path(__file__).with_name("version_1.ucmdetector")


def with_decoys(seed, shape=(130, 130)):
    """Dark walls, and bright lines that are no boundaries."""
    walls, truth = generate_tissue(shape, 22, seed=seed)
    return generate_tissue(shape, 40, noise=0, seed=seed + 100)[0] * 0.6 - walls, truth


@pytest.fixture(scope="module")
def detector():
    return ucm.learn(*with_decoys(0))


def found_share(detector, image, truth, **options):
    return ucm.compare(ucm.segment(image, detector, **options).cut(), truth).object_f1


def test_it_finds_the_cells_of_a_new_image_at_any_exposure(detector):
    image, truth = with_decoys(1)
    assert found_share(detector, image, truth) > 0.85
    assert found_share(detector, 40 * image + 9000, truth) > 0.85
    assert found_share("bright-walls", image, truth) < 0.5


def test_the_scale_carries_it_to_another_magnification(detector):
    image, truth = with_decoys(1)
    large = ndimage.zoom(image, 2), ndimage.zoom(truth, 2, order=0)
    assert found_share(detector, *large, scale=2 * detector.model.width) > 0.8


def test_tiles_leave_no_seams(detector, monkeypatch):
    image = with_decoys(1)[0]
    whole = ucm.detect(image, detector).strength
    monkeypatch.setitem(learned.TILES, 2, 70)
    assert np.abs(ucm.detect(image, detector).strength - whole).max() < 0.02


def test_a_thin_gap_is_a_boundary_and_a_wide_one_is_unlabelled():
    truth = np.tile([1] * 20 + [0] * 3 + [2] * 20 + [0] * 20 + [3] * 20 + [4] * 20, (30, 1))
    teaching = Teaching.of(truth, truth == 0, (1, 1))
    assert np.flatnonzero(teaching.boundary[15]).tolist() == [20, 21, 22, 82, 83]
    assert np.flatnonzero(~teaching.known[15]).tolist() == list(range(43, 63))


def test_partial_labels_with_gaps_in_one_frame_of_a_movie():
    image, truth = with_decoys(0)
    partial = np.where(find_boundaries(truth) | (truth % 4 == 0), -1, truth + np.int64(2**40))
    partial[:, 100:] = -1
    detector = ucm.learn(np.stack([0 * image, image]), np.stack([0 * partial - 1, partial]), -1, axes="TYX")
    assert found_share(detector, *with_decoys(1)) > 0.8


def test_labels_that_the_image_does_not_show_get_an_honest_score():
    truth = with_decoys(0, (90, 90))[1]
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random(truth.shape), 2)
    assert ucm.learn(noise, truth).model.vi > 1


def test_a_stack_with_two_channels():
    def stack(seed):
        walls, truth = generate_tissue((10, 48, 48), 18, (2, 1, 1), seed=seed)
        return np.stack([np.random.default_rng(seed).random(walls.shape), walls]), truth

    layout = {"spacing": (2, 1, 1), "axes": "CZYX"}
    image, truth = stack(1)
    assert (
        ucm.compare(ucm.segment(image, ucm.learn(*stack(0), **layout), **layout).cut(), truth).covering > 0.75
    )


def test_a_background_that_is_not_ignored_stays_label_0():
    def islands(seed):
        image, truth = generate_tissue((100, 100), 20, seed=seed)
        truth[truth % 3 == 0] = 0
        return image + 200.0 * (truth > 0), truth

    image, truth = islands(1)
    labels = ucm.segment(image, ucm.learn(*islands(0), ignore=None)).cut()
    assert ((labels == 0) == (truth == 0)).mean() > 0.95
    assert ucm.compare(labels, truth).object_f1 > 0.8


def test_a_large_image_is_learned_from_windows_on_its_labels(monkeypatch):
    monkeypatch.setattr(windows, "MOST_PIXELS", 300_000)
    truth = np.zeros((1500, 1500), int)
    truth[1100:, 1100:] = np.kron(np.arange(1, 401).reshape(20, 20), np.ones((20, 20), int))
    truth[:10, :10] = 999
    chosen = windows.choose_windows([Image.from_channels(truth[None])], [truth], 0)
    assert [window.teaching.regions.max() for window in chosen] == [400]


def test_a_saved_detector_gives_the_same_tree_by_its_path(detector, tmp_path):
    image, path = with_decoys(1)[0], tmp_path / "cells.ucmdetector"
    detector.save(path)
    before, after = ucm.segment(image, detector), ucm.segment(image, path)
    assert np.array_equal(before.heights, after.heights)
    assert np.array_equal(before.cut(), after.cut())
    with pytest.raises(ValueError, match=r"ends in \.ucmdetector"):
        detector.save(tmp_path / "cells.npz")


def test_a_file_of_version_1_still_works():
    assert found_share(load_detector(SAVED), *with_decoys(1)) > 0.85


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "newer"), ({"format": "x"}, "something else"), ({"channels": 2}, "do not fit")],
)
def test_other_files_are_refused(change, message, tmp_path):
    with np.load(SAVED) as saved, (tmp_path / "x.ucmdetector").open("wb") as file:
        np.savez(file, **{**saved, "header": json.dumps(json.loads(str(saved["header"])) | change)})
    with pytest.raises(ValueError, match=message):
        load_detector(tmp_path / "x.ucmdetector")


def test_cut_short_and_pickled_files_are_refused(tmp_path):
    path = tmp_path / "x.ucmdetector"
    path.write_bytes(SAVED.read_bytes()[:3000])
    with pytest.raises(ValueError, match="Cannot read"):
        load_detector(path)
    with path.open("wb") as file:
        np.savez(file, header=np.array({"format": 1}, object))
    with pytest.raises(ValueError, match="allow_pickle"):
        load_detector(path)


def test_bad_input_names_its_cause(detector):
    image, truth = with_decoys(0, (60, 60))
    apart = np.zeros_like(truth)
    apart[:9, :9], apart[-9:, -9:] = 1, 2
    for images, truths, message in [
        ([image], [truth, truth], "one truth for each"),
        (image, truth[1:], r"\(59, 60\).*\(60, 60\)"),
        (image, 0 * truth, "single label"),
        (image, apart, "too few boundaries"),
        (image, image, "whole numbers"),
        (image, np.arange(3600).reshape(60, 60), "not an image"),
        ([image, np.dstack([image] * 3)], [truth] * 2, "must be alike"),
    ]:
        with pytest.raises(ValueError, match=message):
            ucm.learn(images, truths)
    with pytest.raises(ValueError, match="slice by slice"):
        ucm.segment(np.stack([image] * 5), detector)
