from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import data as samples
from windows import press, settle

import napari_ucm as ucm
from napari_ucm.gui.panels.setup_fields import DetectorOptions
from napari_ucm.gui.readers import read_scenes
from napari_ucm.metrics.boundary import corners

IMAGE, CELLS = ucm.generate_tissue((120, 150), seed=1)
EDGES = ndimage.gaussian_filter(corners(CELLS) * 1.0, 1.2)


def pressed(inputs):
    return [name for name, button in inputs.shows.buttons.items() if button.native.isChecked()]


def test_it_starts_on_the_likely_choice_until_the_user_makes_one(window, dock):
    inputs = dock.inputs
    dark = window.add_image(np.dstack([np.uint8(255 - 400 * EDGES.clip(0, 0.6))] * 3))
    assert (pressed(inputs), inputs.detector_options.controls["invert"].value) == (["contour-map"], True)
    assert "looks like a contour map" in inputs.assumption.value
    photo = window.add_image(samples.astronaut())
    assert inputs.image.value is dark
    press(inputs.run)
    assert dock.view.tree.shape == CELLS.shape
    assert ucm.compare(dock.view.labels(), CELLS).vi < 0.5

    inputs.image.value = photo
    assert (pressed(inputs), inputs.settings().options) == (["photo"], {})
    press(inputs.shows.buttons["cells"])
    inputs.image.value = dark
    assert pressed(inputs) == ["cells"]


def test_class_probabilities_ask_for_their_channels(window, dock, messages):
    boundary = (3 * EDGES).clip(0, 1)
    inside = (1 - boundary) * (CELLS % 3 > 0)
    window.add_image(np.dstack([inside, boundary, 1 - inside - boundary]).astype(np.float32))
    press(dock.inputs.run)
    assert "Which channel is the boundary" in dock.inputs.assumption.value
    assert "Which channel is the boundary" in messages[-1]
    controls = dock.inputs.detector_options.controls
    assert controls["boundary"].native.isVisible()
    controls["boundary"].value, controls["foreground"].value = 1, 0
    press(dock.inputs.run)
    assert np.array_equal(dock.view.labels()[EDGES == 0] > 0, CELLS[EDGES == 0] % 3 > 0)


def test_loaded_settings_lose_no_option(window, dock):
    loaded = ucm.Settings("canny", {"scale": 1.2345, "levels": (0, 4095)}, min_size=7, spacing=(2, 1))
    dock.use_settings(loaded)
    assert dock.settings() == loaded
    window.add_image(IMAGE)
    dock.inputs.detector_options.controls["scale"].value = 3
    assert dock.settings() == replace(loaded, options={"levels": (0, 4095), "scale": 3})


def test_reopened_masked_work_stays_masked(window, dock, tmp_path):
    mask = CELLS % 2 > 0
    window.add_image(EDGES)
    dock.inputs.mask.value = window.add_labels(mask)
    press(dock.inputs.run)
    dock.view.save(tmp_path / "work.ucm")
    window.layers.clear()
    settle()
    ucm.show(ucm.load(tmp_path / "work.ucm"), window)
    press(dock.inputs.run)
    assert np.array_equal(dock.view.labels() > 0, mask)
    dock.inputs.same_mask.value = False
    press(dock.inputs.run)
    assert dock.view.labels().all()


@pytest.mark.parametrize("with_image", [True, False])
def test_existing_labels_start_as_given_and_several_vote(window, dock, with_image):
    given = (CELLS * 7 * (CELLS % 4 > 0)).astype(np.int32)
    if with_image:
        window.add_image(EDGES)
        press(dock.inputs.run)
        dock.view.n_regions = 3
    for labels in (given // 50, given * 2, given):
        window.add_labels(labels)
    press(dock.inputs.shows.buttons["labels"])
    press(dock.inputs.run)
    assert np.array_equal(dock.view.regions_layer.data, given)
    assert pressed(dock.inputs) == ["labels"]

    dock.inputs.existing.vote.value = True
    press(dock.inputs.run)
    layer = dock.view.maps.layers["disagreement"]
    assert np.array_equal(dock.view.labels(), given)
    assert (layer in window.layers, np.asarray(layer.data).max()) == (True, pytest.approx(1 / 3))


def test_controls_come_from_the_types_of_a_detectors_fields(qtbot):
    @dataclass(frozen=True)
    class Own(ucm.Detector):
        width: int = field(default=5, metadata={"help": "Of the window.", "min": 2})
        bias: float | None = None
        mode: Literal["near", "far"] = "far"
        steps: tuple[int, ...] = (1, 2)
        secret: int = field(default=0, metadata={"internal": True})

    options = DetectorOptions()
    options.show(Own, {"secret": 4}, [], is_colour=False)
    width, bias, mode, steps = options.controls.values()
    assert (width.value, width.min, width.native.toolTip(), mode.value) == (5, 2, "Of the window.", "far")
    bias.value, mode.value, steps.value = 0.5, "near", "(3, 4)"
    assert options.values == {"secret": 4, "bias": 0.5, "mode": "near", "steps": [3, 4]}
    bias.value = 0
    assert "bias" not in options.values


def test_cells_from_the_nuclei_of_the_chosen_layer_are_sought_in_all_channels(dock, tmp_path):
    away = np.hypot(*(np.mgrid[:120, :120] % 40 - 20))
    pixels = np.random.default_rng(0).poisson([2 + 200 * (away < 7), 2 + 100 * (away < 15)]).astype(np.uint16)
    about = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", pixels, metadata=about)
    for data, options, _ in read_scenes(str(path)):
        dock.viewer.add_image(data, **options)
    dock.inputs.take(dock.viewer.layers[0])
    dock.inputs.detector.value = "cells"
    assert dock.inputs.summary.startswith("a.ome.tif · DAPI")
    dock.inputs.detector_options.controls["nuclei"].value = 0
    press(dock.inputs.run)
    settle()
    assert ucm.compare(dock.view, ndimage.label(away < 15)[0]).object_f1 == 1
