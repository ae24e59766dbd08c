import pickle

import numpy as np
import pytest
import tifffile
from oracles import same_partition
from scipy import ndimage

import napari_ucm as ucm
from napari_ucm.detectors.walls import BrightWalls
from napari_ucm.image.image import Image
from napari_ucm.image.tissue import generate_tissue


@pytest.fixture(scope="module")
def tissue():
    return generate_tissue((170, 200), seed=1)


def found_share(labels, truth):
    return ucm.compare(labels, truth).object_f1


@pytest.mark.parametrize(("cell", "noise"), [(14, 0.05), (28, 0.08), (60, 0.2)])
def test_cells_of_any_size_are_found_without_tuning(cell, noise):
    image, truth = generate_tissue((7 * cell, 7 * cell), cell, noise=noise, seed=2)
    assert found_share(ucm.segment(image, "bright-walls").cut(), truth) > 0.88


def test_the_wall_width_follows_the_magnification(tissue):
    image, truth = tissue
    large = ndimage.zoom(image.astype(np.float32), 3)
    widths = [BrightWalls().adapted(Image.from_channels(each[None])).scale for each in (image, large)]
    assert widths[1] / widths[0] == pytest.approx(3, rel=0.25)
    assert found_share(ucm.segment(large, "bright-walls").cut(), ndimage.zoom(truth, 3, order=0)) > 0.88


def test_uneven_light_and_an_empty_margin_do_not_matter(tissue):
    image, truth = tissue
    scene = np.pad(image * np.linspace(0.25, 1, image.shape[1]), [(0, 500), (0, 0)])
    assert found_share(ucm.segment(scene, "bright-walls").cut()[: len(truth)], truth) > 0.8


def test_an_anisotropic_stack():
    image, truth = generate_tissue((20, 80, 80), spacing=(3, 1, 1))
    assert ucm.compare(ucm.segment(image, "bright-walls", (0.6, 0.2, 0.2)).cut(), truth).covering > 0.88


def test_type_and_colour_give_the_same_cells(tissue):
    image = tissue[0]
    labels = ucm.segment(image, "bright-walls").cut()
    assert same_partition(ucm.segment(image.astype(">u2") * 256, "bright-walls").cut(), labels)
    assert same_partition(ucm.segment(np.dstack([image] * 3), "bright-walls").cut(), labels)


def test_a_block_with_its_halo_has_the_contours_of_the_whole(tissue):
    image = Image.from_channels(tissue[0][None])
    detector = pickle.loads(pickle.dumps(BrightWalls().adapted(image)))
    block = Image.from_channels(image.channels[..., : 60 + detector.reach(image.spacing)[1]])
    assert block.shape < image.shape
    assert np.array_equal(detector(block).strength[:, :60], detector(image).strength[:, :60])


def test_the_thread_count_changes_nothing():
    image = np.tile(generate_tissue((128, 128))[0], (5, 2))
    with ucm.limit_threads(1):
        alone = ucm.segment(image, "bright-walls")
    with ucm.limit_threads(3):
        together = ucm.segment(image, "bright-walls")
    assert np.array_equal(alone.heights, together.heights)
    assert np.array_equal(alone.cut(), together.cut())


def test_parts_of_a_mask_stay_apart_and_the_rule_can_be_changed_back(tissue):
    mask = np.ones(tissue[0].shape, bool)
    mask[:, 90:95] = False
    tree = ucm.segment(tissue[0], "bright-walls", mask=mask)
    assert same_partition(tree.cut(1), ndimage.label(mask)[0])
    assert np.array_equal(tree.remerged("depth").remerged("cells").cut(), tree.cut())


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (30, 30), (1, 20, 20), (5, 6, 7)])
@pytest.mark.parametrize("value", [0, 1000.3])
@pytest.mark.parametrize("detector", ["bright-walls", "dark-walls"])
def test_a_constant_image_is_one_region(shape, value, detector):
    assert (ucm.segment(np.full(shape, value), detector).cut() == 1).all()


def test_clean_lines_give_the_cells_between_them():
    image = np.zeros((90, 120), np.uint8)
    image[29::30][:-1] = image[:, 29::30][:, :-1] = 255
    assert same_partition(
        ucm.segment(image, "bright-walls").cut() * (image == 0), ndimage.label(image == 0)[0]
    )


def test_dark_walls_gives_every_pixel_a_cell_and_takes_the_width_of_a_wall(tissue):
    image, truth = tissue
    tree = ucm.segment(255 - image, "dark-walls")
    assert tree.cut().all()
    assert found_share(tree.cut(), truth) > 0.9
    assert np.array_equal(tree.remerged("depth").remerged("cells").cut(), tree.cut())
    assert ucm.segment(255 - image, "dark-walls", scale=20).cut().max() < truth.max() / 2


def test_electron_microscopy_that_the_network_was_not_trained_on(data):
    image, truth = (tifffile.imread(data / f"isbi2012/{kind}_00.tif")[13] for kind in ("image", "labels"))
    assert ucm.compare(ucm.segment(image, "dark-walls").cut(), truth, ignore=0).vi < 0.3


@pytest.mark.parametrize("taught", [0, 5])
def test_learning_from_one_section_keeps_large_neurites_whole(data, taught):
    images, truths = (tifffile.imread(data / f"isbi2012/{kind}_00.tif") for kind in ("image", "labels"))
    detector = ucm.learn(images[taught], truths[taught])
    errors = [
        ucm.compare(ucm.segment(images[at], detector).cut(), truths[at], ignore=0).vi for at in (12, 13)
    ]
    assert np.mean(errors) < 0.2  # `cells` cuts them up, at 0.3
