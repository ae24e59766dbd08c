import numpy as np
from windows import press, settle

import napari_ucm as ucm
from napari_ucm.api import learning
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
