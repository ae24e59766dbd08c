import pickle

import imageio.v3 as iio
import numpy as np
import pytest
from oracles import same_partition
from scipy import ndimage
from skimage import data as bundled

import napari_ucm as ucm
from napari_ucm.detectors.cells import Cells, network
from napari_ucm.detectors.cells import detector as tiled
from napari_ucm.detectors.cells.exposure import Exposure
from napari_ucm.detectors.cells.network import cell_fields
from napari_ucm.detectors.cells.parting import Style, as_contours, drifted, fused
from napari_ucm.hierarchy.construct import construct
from napari_ucm.image.image import Image


def balls(shape, radius, spacing=None, noise=0.05):
    """Bright balls on a lattice, every other one touched by a second. Returns the image and its labels."""
    steps = np.array(spacing or (1,) * len(shape), float)
    places = np.moveaxis(np.indices(shape), 0, -1) * steps
    truth = np.zeros(shape, int)
    for number, index in enumerate(np.ndindex(*np.maximum(shape * steps // (5 * radius), 1).astype(int))):
        for twin in range(1 + number % 2):
            centre = (np.array(index) * 5 + 1.6) * radius
            centre[-1] += 1.8 * radius * twin
            truth[np.linalg.norm(places - centre, axis=-1) < radius] = truth.max() + 1
    image = ndimage.gaussian_filter((truth > 0) * 1.0, 1 / steps)
    return image + noise * np.random.default_rng(0).standard_normal(shape), truth


def f1(image, truth, detector="cells", **options):
    return ucm.compare(ucm.segment(image, detector, **options).cut(), truth).object_f1


@pytest.mark.parametrize(("radius", "sign"), [(5, 1), (10, -1), (45, 1)])
def test_objects_of_any_size_and_polarity_under_uneven_light(radius, sign):
    image, truth = balls((15 * radius, 15 * radius), radius)
    image = (2 + sign * image) * np.linspace(0.8, 1.2, image.shape[1])
    detector = Cells().adapted(Image.from_channels(image[None]))
    assert detector.scale == pytest.approx(2 * radius, rel=0.35)
    assert f1(image, truth, detector) == 1


def test_the_slider_joins_touching_objects_and_leaves_the_background_alone():
    image, truth = balls((150, 150), 10)
    tree = ucm.segment(image, "cells", scale=20)
    assert tree.cut().max() == truth.max()
    assert tree.cut(1).max() == ndimage.label(truth)[1]
    assert np.array_equal(tree.cut(0) == 0, tree.cut(1) == 0)
    assert ((tree.cut() == 0) == (truth == 0)).mean() > 0.97


def test_the_order_the_number_and_the_units_of_channels_do_not_matter():
    image, truth = balls((100, 100), 10)
    noise = np.random.default_rng(1).normal(0, 0.1, (4, *image.shape))
    channels = np.stack([*(image + noise), np.full(image.shape, 7.0)])
    labels = ucm.segment(channels, "cells", axes="CYX", scale=20).cut()
    assert ucm.compare(labels, truth).object_f1 == 1
    other = channels[[4, 2, 0, 3, 1]] * np.reshape([1, 256, 2**-20, 2, 4], (5, 1, 1))
    assert same_partition(ucm.segment(other, "cells", axes="CYX", scale=20).cut(), labels)


def test_the_target_settles_an_image_that_shows_cells_and_nuclei():
    walls, cells = ucm.generate_tissue((160, 160), 36, seed=1)
    nuclei = cells * (cell_fields(cells)[0][..., 2] > 0.5)
    stain = ndimage.gaussian_filter(1.0 * (nuclei > 0), 1) + np.random.default_rng(0).normal(
        0, 0.05, cells.shape
    )
    image = np.stack([stain, walls])
    assert f1(image, cells, axes="CYX") > 0.85
    assert f1(image, nuclei, axes="CYX", target="nuclei") > 0.85
    with pytest.raises(ValueError, match="nuclei"):
        ucm.segment(stain, "cells", target="walls")


def test_an_anisotropic_stack():
    assert f1(*balls((14, 80, 80), 8, (2.5, 1, 1)), spacing=(2.5, 1, 1), scale=24) == 1


def test_a_stack_too_thin_to_see_from_the_side_is_joined_section_by_section():
    image, truth = (np.stack([each] * 3) for each in balls((60, 100), 10))
    assert f1(image, truth, axes="ZYX") == 1


def test_coins_are_counted():
    assert ucm.segment(bundled.coins(), "objects").cut().max() == 24


def test_objects_keeps_one_polarity_if_asked():
    image, truth = balls((100, 100), 10)
    assert f1(-image, truth, "objects", scale=24, bright=False) == 1
    assert f1(-image, truth, "objects", scale=24, bright=True) == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (30, 30), (1, 20, 20), (5, 6, 7)])
def test_a_constant_image_is_all_background_and_a_tiny_one_is_no_error(shape):
    assert not ucm.segment(np.full(shape, 1000.3), "cells").cut().any()
    assert ucm.segment(np.random.default_rng(0).random(shape), "cells").cut().shape == shape


def test_tiles_and_blocks_leave_no_seams(monkeypatch):
    image, truth = balls((100, 500), 10)
    detector = pickle.loads(pickle.dumps(Cells(scale=21).adapted(Image.from_channels(image[None]))))
    whole = ucm.segment(image, detector).cut()
    assert ucm.compare(whole, truth).object_f1 == 1
    assert ucm.compare(np.array(ucm.segment(image, detector, block=170).cut()), whole).vi < 0.01
    monkeypatch.setitem(tiled.TILES, 2, (288, 64))
    assert ucm.compare(ucm.segment(image, detector).cut(), whole).vi < 0.01


def test_the_thread_count_changes_nothing():
    image, trees = balls((100, 100), 10)[0], []
    for threads in (1, 3):
        with ucm.limit_threads(threads):
            trees.append(ucm.segment(image, "cells"))
    assert np.array_equal(trees[0].heights, trees[1].heights)


def test_a_cancelled_job_stops_between_tiles(monkeypatch):
    passes, run = [], network.run_onnx
    monkeypatch.setitem(tiled.TILES, 2, (160, 64))
    monkeypatch.setattr(
        network, "run_onnx", lambda *given, **named: passes.append(run(*given, **named)) or passes[-1]
    )

    def progress(step, done):
        if passes:
            raise InterruptedError

    with ucm.limit_threads(1), pytest.raises(InterruptedError):
        ucm.segment(balls((500, 500), 10)[0], "cells", scale=20, progress=progress)
    assert len(passes) == 1


def test_the_directions_of_true_cells_lead_each_pixel_to_the_middle_of_its_own():
    labels = ucm.generate_tissue((80, 80), 14, seed=4)[1]
    ends = np.rint(drifted(np.moveaxis(cell_fields(labels)[0][..., :2], -1, 0))).astype(int)
    assert np.mean(labels[*ends] == labels) > 0.99
    assert np.mean([ends[0][labels == label].std() for label in np.unique(labels)]) < 1


@pytest.mark.parametrize(("name", "least"), [("monuseg_he", 0.75), ("deepcell_ecoli", 0.9)])
def test_real_images_that_the_network_was_not_trained_on(data, name, least):
    image, truth = (iio.imread(data / f"cells/{name}/{kind}_03.png") for kind in ("image", "labels"))
    assert f1(image, truth) > least


def sizes_found(image, **options):
    return np.bincount(ucm.segment(image, "cells", **options).cut().ravel()).tolist()


@pytest.mark.parametrize("light", [0.5, 200])
def test_channels_of_noise_change_nothing(light):
    image = balls((100, 100), 10)[0]
    noise = np.random.default_rng(1).poisson(light, (2, *image.shape)).clip(0, 1 if light < 1 else None)
    assert sizes_found(np.stack([noise[0], image, noise[1]]), axes="CYX") == sizes_found(image)


def test_a_few_nuclei_in_a_wide_field_are_exposed_as_they_are_alone():
    image, truth = balls((50, 100), 10)
    field = np.random.default_rng(1).normal(0, 0.05, (700, 700))
    field[300:350, 300:400] = image
    alone, amid = (Exposure.of(Image.from_channels(each[None])) for each in (image, field))
    assert amid.white[0] == pytest.approx(alone.white[0], rel=0.1)
    assert f1(field, np.pad(truth, [(300, 350), (300, 300)])) == 1


def test_an_object_of_another_magnification_is_taken_only_where_it_is_likelier():
    def reading(*objects):
        labels, odds = np.zeros((40, 160), int), np.zeros((40, 160))
        for label, (columns, log_odds) in enumerate(objects, 1):
            labels[8:32, columns], odds[8:32, columns] = label, log_odds
        rim = ndimage.maximum_filter(labels, 3) != ndimage.minimum_filter(labels, 3)
        return np.array([0.88 * rim, rim, (labels > 0) - 0.5, odds], np.float32)

    halves, pair = [(np.s_[0:20], -1), (np.s_[20:40], -1)], [(np.s_[50:70], 2), (np.s_[70:90], 2)]
    coarse = reading((np.s_[0:40], 2), (np.s_[50:90], 2), (np.s_[100:125], 2), (np.s_[130:155], 0))
    found = fused(iter([(1, reading(*halves, *pair)), (2, coarse)]), Style())
    tree = construct(as_contours(found, Style(), (1, 1)))
    places = [10, 30, 60, 80, 110, 140]
    assert same_partition(tree.cut()[20, places], np.array([1, 1, 2, 3, 4, 0]))
    assert tree.cut()[20, 140] == 0
    assert tree.cut(0.2)[20, 10] != tree.cut(0.2)[20, 30]  # the other reading is within reach


def test_the_frames_of_a_movie_share_a_size_and_an_empty_one_stays_empty():
    frames = [balls((100, 100), radius)[0] for radius in (9, 10, 11, 10, 9)]
    frames.append(ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 0.1, (100, 100)), 0.7))
    images = [Image.from_channels(frame[None]) for frame in frames]
    detector = Cells().settled(images[1::2])
    assert len({detector.adapted(image).scale for image in images}) == 1
    assert detector.adapted(Image.from_channels(balls((300, 300), 30)[0][None])).scale > 40
    labels = ucm.segment(np.stack(frames), "cells", axes="TYX").cut()
    assert np.array_equal(labels[0], ucm.segment(frames[0], detector).cut())
    assert not labels[-1].any()


def test_large_cells_are_not_given_up_for_their_organelles():
    image, truth = balls((500, 500), 50, noise=0.03)
    spots = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(image.shape), 3)
    assert f1(image + 1.5 * (truth > 0) * ndimage.gaussian_filter(1.0 * (spots > 0.13), 1), truth) > 0.9


def test_large_and_small_cells_in_one_field():
    (small, few), (large, others) = balls((400, 200), 7), balls((400, 400), 40)
    truth = np.hstack([few, (others + few.max()) * (others > 0)])
    labels = ucm.segment(np.hstack([small, large]), "cells").cut()
    for half in (np.s_[:, :200], np.s_[:, 200:]):
        assert ucm.compare(labels[half], truth[half]).object_f1 > 0.9


def test_dim_nuclei_beside_bright_ones():
    truth = balls((200, 200), 10)[1]
    light = np.where(np.arange(200) < 100, 2000, 100) * (truth > 0)
    assert f1(np.random.default_rng(0).poisson(ndimage.gaussian_filter(light + 20.0, 1)), truth) > 0.9


def test_small_bright_spots(data):
    movie, truth = (iio.imread(data / f"movies/spots_faketracks/{kind}.tif") for kind in ("image", "labels"))
    labels = ucm.segment(movie[10:20], "cells", axes="TYX").cut()
    middles = ndimage.minimum_filter(truth[10:20], (1, 5, 5)) > 0
    assert np.mean(labels[middles] > 0) > 0.8
    assert np.mean(labels > 0) < 3 * np.mean(truth[10:20] > 0)


@pytest.mark.parametrize(
    ("path", "detector", "least"),
    [("dsb2018_nuclei/{}_05.tif", "objects", 0.6), ("cells_unseen/epcam_dab_nuclei/{}_00.*", "cells", 0.5)],
)
def test_nuclei_within_cells_and_glands(data, path, detector, least):
    image, truth = (iio.imread(next(data.glob(path.format(kind)))) for kind in ("image", "labels"))
    assert f1(image, truth, detector) > least
