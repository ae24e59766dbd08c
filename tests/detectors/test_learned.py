import json
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import find_boundaries

import napari_ucm as ucm
from napari_ucm.api.learning import taught_by
from napari_ucm.detectors.cells.network import CellNetwork, cell_fields
from napari_ucm.detectors.learned import fitting, load_detector, windows
from napari_ucm.detectors.learned.detector import CLOSE, FAR, OUTPUTS, Features
from napari_ucm.detectors.learned.labels import Kind, Marks, walls_as_gaps
from napari_ucm.detectors.network import Network
from napari_ucm.image.image import Image
from napari_ucm.image.tissue import generate_tissue
from napari_ucm.io.read.image_file import ImageFile

SAVED = Path(__file__).with_name("version_1.ucmdetector")
SIZES_V1 = [655, 685, 18, 457, 26, 317, 323, 377]  # of the first regions, from the release that wrote it
BRIEF = {"MOST_VIEWS": 4, "EXAMPLES": 20_000, "HALF_STEPS": 300, "STEPS": 400}
IN_FULL = {name: getattr(fitting, name) for name in BRIEF}


def with_decoys(seed, shape=(130, 130)):
    """Dark walls, and bright lines that are no boundaries."""
    walls, truth = generate_tissue(shape, 22, seed=seed)
    return generate_tissue(shape, 40, noise=0, seed=seed + 100)[0] * 0.6 - walls, truth


def discs_and_rings(seed, side=6):
    """Bright discs and rings. Returns the image, and the labels of the discs and of the rings."""
    random = np.random.default_rng(seed)
    centres = np.zeros((30 * side, 30 * side), int)
    places = np.mgrid[:side, :side].reshape(2, -1) * 30 + random.integers(13, 18, (2, side**2))
    centres[*places] = random.permutation(side**2) + 1
    away, nearest = ndimage.distance_transform_edt(centres == 0, return_indices=True)
    labels = centres[*nearest] * (away < 11)
    rings = labels * (labels % 2)
    image = ndimage.gaussian_filter((labels > 0) - 0.7 * ((rings > 0) & (away < 7)), 1)
    return image + random.normal(0, 0.04, image.shape), labels - rings, rings


@pytest.fixture(scope="module", autouse=True)
def briefly():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in BRIEF.items():
            patch.setattr(fitting, name, value)
        yield


@pytest.fixture(scope="module")
def detector():
    return ucm.learn(*discs_and_rings(0)[:2])


def found_share(detector, image, truth, **options):
    return ucm.compare(ucm.segment(image, detector, **options).cut(), truth).object_f1


def test_it_learns_which_objects_are_meant_and_a_background_by_default(detector):
    image, discs, _ = discs_and_rings(1)
    assert found_share("cells", image, discs) < 0.7
    assert found_share(detector, 40 * image.T + 9000, discs.T) > 0.95
    assert detector.model.score > detector.model.shipped_score + 0.2


def test_it_follows_another_magnification(detector):
    image, discs, _ = discs_and_rings(1, 4)
    assert found_share(detector, ndimage.zoom(image, 2), ndimage.zoom(discs, 2, order=0)) > 0.9


def test_a_few_labelled_cells_do_not_make_the_others_background():
    image, discs, rings = discs_and_rings(0)
    detector = ucm.learn(image, (discs + rings) * (discs + rings < 6))
    image, discs, rings = discs_and_rings(1)
    assert found_share(detector, image, discs + rings) > 0.95


def test_background_and_unlabelled_areas_in_one_image_and_a_mask():
    image, discs, rings = discs_and_rings(0, 8)
    truth, mask = discs.copy(), np.indices(discs.shape)[0] < 150
    truth[:, 180:], truth[150:] = -1, rings[150:]
    assert found_share(ucm.learn(image, truth, mask=mask), *discs_and_rings(1)[:2]) > 0.95


def test_strokes(monkeypatch):
    for name, value in IN_FULL.items():  # strokes give few examples in each view
        monkeypatch.setattr(fitting, name, value)
    image, discs, rings = discs_and_rings(0)
    lines = np.indices(image.shape)[0] % 30 // 2 == 7
    strokes = np.where(find_boundaries(discs), 2, np.where(discs > 0, 1, 3)) * lines
    image, discs, _ = discs_and_rings(1)
    detector = ucm.learn(discs_and_rings(0)[0], strokes, strokes=True)
    assert found_share(detector, image, discs) > 0.85
    with pytest.raises(ValueError, match="Strokes are 1"):
        ucm.learn(image, rings, strokes=True)


def test_partial_labels_with_gaps_in_one_frame_of_a_movie():
    image, truth = with_decoys(0, (160, 160))
    partial = np.where(find_boundaries(truth) | (truth % 7 == 0), -1, truth + np.int64(2**40))
    partial[:, 130:] = -1
    detector = ucm.learn(np.stack([0 * image, image]), np.stack([0 * partial - 1, partial]), -1, axes="TYX")
    assert found_share(detector, *with_decoys(1)) > 0.8


def test_labels_that_the_image_does_not_show_get_an_honest_score():
    truth = with_decoys(0, (90, 90))[1]
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random(truth.shape), 2)
    assert ucm.learn(noise, truth).model.vi > 1


def test_a_stack_with_two_channels(monkeypatch):
    def stack(seed):
        walls, truth = generate_tissue((16, 56, 56), 22, (2, 1, 1), seed=seed)
        return np.stack([np.random.default_rng(seed).random(walls.shape), walls]), truth

    monkeypatch.setattr(windows, "MOST_SECTIONS", 6)
    layout = {"spacing": (2, 1, 1), "axes": "CZYX"}
    image, truth = stack(1)
    labels = ucm.segment(image, ucm.learn(*stack(0), **layout), **layout).cut()
    assert ucm.compare(labels, truth).covering > 0.75


def test_a_thin_gap_is_a_wall_and_a_wide_one_is_not():
    truth = np.tile([1] * 20 + [0] * 3 + [2] * 20 + [5] * 20 + [0] * 20 + [3] * 20 + [4] * 20, (30, 1))
    marks = Marks.of_labels(truth, 0).with_walls(20)
    assert np.flatnonzero(marks.kinds[15] == Kind.WALL).tolist() == [20, 21, 22]
    assert np.flatnonzero(marks.kinds[15] == Kind.UNLABELLED).tolist() == list(range(63, 83))
    assert Marks.of_labels(discs_and_rings(0)[1], "auto").with_walls(22) is None


def test_a_mask_of_walls_and_cells_is_read_as_labels():
    cells = generate_tissue((90, 90))[1]
    walls = find_boundaries(cells)
    assert ucm.compare(walls_as_gaps(np.where(walls, 1, 2), 0), cells * ~walls).object_f1 > 0.95


def test_a_large_image_is_learned_from_windows_on_its_labels():
    truth = np.zeros((1500, 1500), int)
    truth[1100:, 1100:] = np.kron(np.arange(1, 401).reshape(20, 20), np.ones((20, 20), int))
    truth[:10, :10] = 999
    image = Image.from_channels(truth[None])
    chosen = windows.choose_windows([image], [truth], [truth > 0], 1, lambda part: Marks.of_labels(part, 0))
    assert chosen[0].marks.cells.max() > 300
    assert sum(window.marks.cells.size for window in chosen) <= windows.MOST_PIXELS


def test_the_head_corrects_a_plane_as_it_does_the_examples_that_it_is_fitted_to():
    random = np.random.default_rng(0)
    features = Features.of(random.random((1, 32, 64), np.float32), CellNetwork("cells"))
    shapes = (8, CLOSE + FAR + 1), (OUTPUTS, 9)
    head = Network(tuple(random.normal(0, 0.1, shape).astype(np.float32) for shape in shapes))
    expected = head(features.at(np.arange(16 * 32)).T)
    assert np.allclose(features.corrections(head).reshape(OUTPUTS, -1), expected, atol=1e-4)


def test_a_saved_detector_gives_the_same_tree_by_its_path(detector, tmp_path):
    image, path = discs_and_rings(1, 3)[0], tmp_path / "cells.ucmdetector"
    detector.save(path)
    before, after = ucm.segment(image, detector), ucm.segment(image, path)
    assert np.array_equal(before.heights, after.heights)
    assert np.array_equal(before.cut(), after.cut())
    with pytest.raises(ValueError, match=r"ends in \.ucmdetector"):
        detector.save(tmp_path / "cells.npz")


def test_a_file_of_version_1_gives_the_labels_that_it_always_gave(tmp_path):
    image = with_decoys(1)[0]
    load_detector(SAVED).save(tmp_path / "copy.ucmdetector")
    for path in (SAVED, tmp_path / "copy.ucmdetector"):
        assert np.bincount(ucm.segment(image, path).cut().ravel())[1:9].tolist() == SIZES_V1


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("version_2", [6589, 379, 373, 374, 385]),
        ("version_2_without_head", [5085, 411, 392, 290, 379, 294, 294, 279, 287, 389]),
    ],
)
def test_a_file_of_version_2_gives_the_labels_that_its_release_gave(name, sizes, tmp_path):
    load_detector(SAVED.with_stem(name)).save(copy := tmp_path / "copy.ucmdetector")
    assert np.bincount(ucm.segment(discs_and_rings(1, 3)[0], copy).cut().ravel()).tolist() == sizes


def with_dust(seed):
    """Nineteen nuclei, and one ring of dust among them. Returns the image, the nuclei and the ring."""
    away, nearest = ndimage.distance_transform_edt(
        (np.indices((120, 150)) % 30 != 15).any(axis=0), return_indices=True
    )
    labels = (nearest[0] // 30 * 5 + nearest[1] // 30 + 1) * (away < 10 + seed % 2)
    ring = labels == 7 + 3 * seed
    image = ndimage.gaussian_filter((labels > 0) - 0.7 * (ring & (away < 7)), 1)
    return image + np.random.default_rng(seed).normal(0, 0.04, image.shape), labels * ~ring, ring


def test_one_deleted_object_teaches_background():
    image, nuclei, ring = with_dust(0)
    assert ucm.segment(image, "cells").cut()[ring].mean() > 0
    detector = ucm.learn(image, nuclei, deleted=ring)
    for seed in (1, 2):
        assert found_share(detector, *with_dust(seed)[:2]) == 1


@pytest.mark.parametrize(("score", "has_head"), [(0.9, True), (0.5, False)])
def test_a_deletion_brings_the_head_in_unless_that_harms_the_other_cells(score, has_head, monkeypatch):
    def judged(lesson, trial, margin, share, maps):
        return fitting.Choice(-share, score if share else 0.9, share, trial.style, 0)

    monkeypatch.setattr(fitting, "_best_style", judged)
    monkeypatch.setattr(fitting, "_shows_deleted", lambda *_: True)
    image, nuclei, ring = with_dust(0)
    assert (ucm.learn(image, nuclei, deleted=ring).model.head is not None) == has_head


def test_a_learned_detector_keeps_the_channel_of_nuclei(tmp_path):
    walls, cells = generate_tissue((100, 100), 30, seed=1)
    cores = cell_fields(cells)[0][..., 2] > 0.6
    image = np.stack([walls, ndimage.gaussian_filter(1.0 * cores, 1)])
    for channel in (None, 0):
        ucm.learn(image, cells, axes="CYX", channel=channel, nuclei=1).save(
            path := tmp_path / "a.ucmdetector"
        )
        table = ucm.region_table(ucm.segment(image, path, axes="CYX", channel=channel))
        assert table["nucleus_area"].sum() == pytest.approx(cores.sum(), rel=0.4)


def test_channels_are_found_by_their_names(tmp_path):
    walls, cells = generate_tissue((100, 100), 30, seed=1)
    planes = {"actin": walls, "DAPI": ndimage.gaussian_filter(1.0 * (cell_fields(cells)[0][..., 2] > 0.6), 1)}

    def named(*names):
        return ImageFile(np.stack([planes.get(name, walls.T) for name in names]), "CYX", channels=names)

    first, turned, path = named("actin", "DAPI"), named("DAPI", "actin"), tmp_path / "a.ucmdetector"
    ucm.learn([first, turned], [cells] * 2, nuclei=1).save(path)
    assert (load_detector(path).model.names, load_detector(path).nuclei) == (("actin", "DAPI"), "DAPI")
    for options in {}, {"nuclei": None, "blockwise": True}:
        expected = np.asarray(ucm.segment(first.data, path, axes="CYX", **options).cut())
        assert expected.max() > 3
        for image in turned, named("GFP", "DAPI", "actin"):
            assert np.array_equal(np.asarray(ucm.segment(image, path, **options).cut()), expected)
    with pytest.raises(ValueError, match=r"needs the channels actin, DAPI\. There is no channel 'actin'"):
        ucm.segment(named("GFP", "DAPI"), path)


@pytest.mark.parametrize(("ignore", "taught"), [("auto", -1), (-5, -5), (None, 1)])
def test_what_a_filter_dropped_is_not_taught_as_background(ignore, taught):
    labels = np.zeros((12, 12), int)
    labels[:4, :4], labels[6:10, 6:10] = 1, 2
    editor = ucm.Editor(ucm.from_labels(labels))
    editor.filter([ucm.Keep("touches_edge", 0, 0)])
    assert np.array_equal(taught_by(editor.document.result(), ignore), np.where(labels == 1, taught, labels))


def test_a_head_for_another_network_is_refused(detector, tmp_path):
    detector.save(path := tmp_path / "x.ucmdetector")
    with np.load(path) as saved:
        contents = {**saved, "header": json.dumps(json.loads(str(saved["header"])) | {"network": 1})}
    with path.open("wb") as file:
        np.savez(file, **contents)
    with pytest.raises(ValueError, match="learn it again"):
        load_detector(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 4}, "newer"), ({"format": "x"}, "something else"), ({"channels": 2}, "do not fit")],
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
    for images, truths, message in [
        ([image], [truth, truth], "one truth for each"),
        (image, truth[1:], r"\(59, 60\).*\(60, 60\)"),
        (image, 0 * truth, "single label"),
        (0 * image, truth, "one value"),
        (image, image, "whole numbers"),
        (image, np.arange(3600).reshape(60, 60), "not an image"),
        ([image, np.dstack([image] * 3)], [truth] * 2, "must be alike"),
    ]:
        with pytest.raises(ValueError, match=message):
            ucm.learn(images, truths)
    with pytest.raises(ValueError, match="slice by slice"):
        ucm.segment(np.stack([image] * 5), detector)
