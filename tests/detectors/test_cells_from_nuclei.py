import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import napari_ucm as ucm
from napari_ucm.detectors.cells.from_nuclei import cells_from_nuclei
from napari_ucm.hierarchy.contours import Contours


def given(labels):
    """Contours whose cut is these labels."""
    flat = np.zeros(labels.shape, np.float32)
    return Contours(flat, relief=flat, mask=labels > 0, spacing=(1.0,) * labels.ndim, labels=(labels,))


@pytest.fixture
def drawn():
    """A body with one nucleus, one with two, one with none, a crumb, and a nucleus with no body."""
    bodies, nuclei = np.zeros((2, 40, 90), int)
    bodies[2:18, 2:22], bodies[2:18, 24:64], bodies[22:38, 2:22], bodies[30:32, 40:42] = 1, 2, 3, 4
    nuclei[7:13, 8:14], nuclei[7:13, 30:36], nuclei[7:13, 52:58], nuclei[26:32, 70:76] = 4, 2, 3, 1
    return bodies, nuclei


def test_nuclei_count_the_cells_and_bodies_bound_them(drawn):
    bodies, nuclei = drawn
    (cells,) = cells_from_nuclei(given(bodies), given(nuclei), None, None).labels
    expected = np.zeros_like(bodies)
    expected[2:18, 2:22], expected[2:18, 24:44], expected[2:18, 44:64], expected[22:38, 2:22] = 4, 2, 3, 5
    expected[ndimage.binary_dilation(nuclei == 1)] = 1
    np.testing.assert_array_equal(cells, expected)


@pytest.mark.parametrize("outlines_agree", [True, False])
def test_packed_nuclei_share_the_bodies_among_them(outlines_agree):
    bodies = np.arange(1, 5).repeat(24)[None].repeat(24, axis=0)
    nuclei = bodies * np.tile(np.pad(np.ones((18, 18), int), 3), 4)
    (cells,) = cells_from_nuclei(
        given(bodies if outlines_agree else (bodies + 1) // 2), given(nuclei), None, None
    ).labels
    assert cells.all()
    np.testing.assert_array_equal(cells[nuclei > 0], nuclei[nuclei > 0])
    assert not outlines_agree or np.array_equal(cells, bodies)


def test_no_cell_reaches_beyond_the_greatest_distance(drawn):
    bodies, nuclei = drawn
    (cells,) = cells_from_nuclei(given(bodies), given(nuclei), None, 3).labels
    for label in (2, 3, 4):
        np.testing.assert_array_equal(cells == label, ndimage.distance_transform_edt(nuclei != label) <= 3)
    assert cells.max() == 4


@pytest.fixture(scope="module")
def dish():
    """Six cells in a mostly empty dish: cytoplasm in channel 0, nuclei in channel 1."""
    centres = np.ones((128, 160), bool)
    centres[[24, 26, 64, 70, 104, 100], [24, 52, 100, 130, 30, 84]] = False
    away = ndimage.distance_transform_edt(centres)
    clean = ndimage.gaussian_filter(np.stack([100.0 * (away < 15), 200.0 * (away < 7)]), (0, 1, 1))
    return np.random.default_rng(0).poisson(clean + 10), away


def test_the_recipe_keeps_the_ids_of_the_nuclei_and_its_columns_survive_saving(dish, tmp_path):
    image, away = dish
    tree = ucm.segment(image, axes="CYX", nuclei=1, scale=30)
    nuclei, cells = ucm.segment(image[1], "cells", target="nuclei").cut(), tree.cut()
    assert np.unique(cells).tolist() == list(range(7))
    np.testing.assert_array_equal(cells[nuclei > 0], nuclei[nuclei > 0])
    np.testing.assert_array_equal(ucm.nucleus_labels(tree), nuclei)
    assert cells[away < 12].all()
    assert not cells[away > 19].any()
    table = ucm.region_table(tree, image=image, axes="CYX")
    assert (table["nucleus_mean_intensity_1"] > 5 * table["cytoplasm_mean_intensity_1"]).all()
    assert (table["nucleus_area"] + table["cytoplasm_area"]).equals(table["area"])
    tree.save(tmp_path / "a.ucm")
    saved = ucm.load(tmp_path / "a.ucm")
    pd.testing.assert_frame_equal(ucm.region_table(saved, image=image, axes="CYX"), table)
    assert saved.source.settings.options["nuclei"] == 1


def test_an_empty_dish_has_the_same_columns_and_no_rows():
    editor = ucm.Editor(ucm.segment(np.zeros((2, 32, 32)), axes="CYX", nuclei=1))
    editor.filter([ucm.Keep("nucleus_area", 1)])
    assert ucm.region_table(editor)["cytoplasm_mean_intensity_0"].empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nuclei": 2}, "no channel 2"),
        ({"nuclei": "DAPI"}, "no channel 'DAPI'"),
        ({"max_distance": 3}, "name their channel"),
        ({"nuclei": 1, "max_distance": -1}, "cannot be -1"),
    ],
)
def test_wrong_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ucm.segment(np.zeros((2, 8, 8)), "cells", axes="CYX", **options)


def test_real_cells_that_the_network_never_saw(data):
    folder = data / "cells/deepcell_phase_nuclei"
    cells = ucm.segment(ucm.read_image(folder / "image_03.tif"), axes="CYX", nuclei=1).cut()
    assert ucm.compare(cells, iio.imread(folder / "labels_03.png")).object_f1 > 0.8
