import numpy as np
import pytest
from windows import Mouse, press, settle

import napari_ucm as ucm
from napari_ucm.api import learning
from napari_ucm.detectors.cells.network import cell_fields
from napari_ucm.editing.settings import Settings
from napari_ucm.gui.panels import learn_panel


def test_corrections_alone_are_learned_from_and_outlive_the_round(window, dock, tmp_path, monkeypatch):
    taught, learn = [], learning.learn
    monkeypatch.setattr(learn_panel, "user_data_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(
        learning, "learn", lambda *pair, **rest: taught.extend(pair[1]) or learn(*pair, **rest)
    )
    image, truth = ucm.generate_tissue((96, 96))
    window.add_image(image)
    press(dock.inputs.run)
    painted, deleted = truth == truth[48, 48], dock.view.labels() == dock.view.labels()[2, 2]
    dock.view.paint(painted, 500)
    dock.view.delete((2, 2))
    dock.learn.truth.value, dock.learn.reading.value = dock.view.regions_layer, learn_panel.CORRECTIONS
    dock.learn.learn.native.click()
    settle()
    assert np.array_equal(taught[0], np.where(painted, 500, np.where(deleted, 0, -1)))
    assert dock.inputs.detector.current_choice.startswith("Learned")
    assert np.array_equal(dock.view.labels() == 500, painted)


def test_a_deletion_in_one_frame_and_the_channel_of_nuclei_reach_the_next_round(
    window, dock, tmp_path, monkeypatch
):
    given, learn = {}, learning.learn
    monkeypatch.setattr(learn_panel, "user_data_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(learning, "learn", lambda *pair, **rest: given.update(rest) or learn(*pair, **rest))
    walls, truth = ucm.generate_tissue((80, 80), 28)
    frame = np.stack([walls, 1.0 * (cell_fields(truth)[0][..., 2] > 0.6)])
    window.add_image(np.stack([frame] * 3), axis_labels=tuple("TCYX"))
    dock.use_settings(Settings(detector="cells", options={"nuclei": 1}))
    settle()
    at = dock.view.frame
    dust = dock.view.labels()[at] == dock.view.labels()[*at, 40, 40]
    dock.view.delete((*at, 40, 40))
    dock.learn.truth.value = dock.view.regions_layer
    press(dock.learn.learn)
    assert np.array_equal(given["deleted"], [dust])
    assert dock.inputs.detector.current_choice.startswith("Learned")
    assert "nucleus_area" in ucm.region_table(dock.view)


def test_a_drag_across_a_cell_sets_the_size_and_segments_again(window, dock):
    window.add_image(ucm.generate_tissue((96, 96))[0], scale=(0.5, 0.5))
    dock.use_settings(Settings(detector="cells"))
    settle()
    press(dock.inputs.cell_size)
    Mouse(window).drag((10, 10), (12, 30), (19, 22))
    settle()
    assert dock.view.settings.options["scale"] == pytest.approx(30, abs=1)
    assert f"Size: {dock.view.settings.options['scale']} pixels" in dock.inputs.cell_size.text
    assert dock.view.pointer.tool is None
