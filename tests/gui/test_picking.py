"""The Pick tool, with real mouse and key events."""

import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt
from scipy import ndimage
from skimage.draw import ellipse
from windows import NO_BUTTON, Mouse, settle

import napari_ucm as ucm
from napari_ucm.gui.panels.toolbar import PickOptions
from napari_ucm.gui.tools.pick import MODELS, Prepared, prepare_ahead

SHAPE = 200, 320


def oval(*where):
    mask = np.zeros(SHAPE, bool)
    mask[ellipse(*where, SHAPE)] = True
    return mask


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def animal(left):
    body = oval(70, left + 50, 30, 55)
    body[70:160, left + 15 : left + 33] = body[70:160, left + 67 : left + 85] = True
    return body


BROWN, GREY = animal(30), animal(170)
PHOTO = np.select([BROWN[..., None], GREY[..., None]], [[150, 80, 40], [215, 215, 225]], [70, 140, 60])
PHOTO = np.random.default_rng(0).normal(PHOTO, 7).clip(0, 255).astype(np.uint8)


@pytest.fixture(autouse=True)
def unused_models(monkeypatch):
    monkeypatch.setattr(MODELS, "is_in_use", False)


def picking(viewer, tree):
    view = ucm.show(tree, viewer)
    view.pointer.tool = "pick"
    settle()
    return view


def right_click(mouse, point):
    mouse.move(point)
    mouse.held = Qt.MouseButton.RightButton
    mouse._send(QEvent.Type.MouseButtonPress, mouse.held)
    mouse.held = NO_BUTTON
    mouse._send(QEvent.Type.MouseButtonRelease, Qt.MouseButton.RightButton)
    settle()


def test_hover_click_mend_undo_and_go_on(window, messages):
    view, mouse = picking(window, ucm.segment(PHOTO, "photo")), Mouse(window)
    view.current_class = "cow"
    mouse.move((70, 80))
    settle()
    preview = np.asarray(view.overlay.layer.data) > 0
    assert view.objects.empty
    mouse.drag((70, 80))
    cow = view.selected
    first = view.labels() == cow
    assert iou(first, BROWN) > 0.85
    assert iou(preview, first) > 0.98

    right_click(mouse, (70, 80))
    assert view.labels()[70, 80] != cow
    mouse.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert np.array_equal(view.labels() == cow, first)

    mouse.key(Qt.Key.Key_Return)
    view.current_class = "sheep"
    mouse.drag((38, 163), (100, 200), (162, 277))
    assert iou(view.labels() == view.selected, GREY) > 0.75
    assert view.objects["class"].tolist() == ["cow", "sheep"]

    mouse.drag((70, 80))
    assert messages == [f"That is object {cow}. Press Enter first, and then click it to mend it."]
    assert np.array_equal(view.labels() == cow, first)


def test_a_dab_and_strokes_stay_local_and_follow_the_image(window):
    view, mouse = picking(window, ucm.segment(PHOTO, "photo")), Mouse(window)
    lame, webbed = BROWN.copy(), GREY.copy()
    lame[120:, :80], webbed[70:160, 185:255] = False, True
    view.fill = "nothing"
    view.paint(lame, 1)
    view.paint(webbed, 2)

    mouse.drag((70, 80))  # selects it
    mouse.drag((140, 54))  # a dab on its leg
    labels = view.labels()
    assert iou((labels == 1) & ~lame, BROWN & ~lame) > 0.7
    assert np.array_equal(labels[:, 80:], (lame + 2 * webbed)[:, 80:])

    mouse.drag((135, 54), (150, 54), (168, 54))  # overshoots onto the grass
    grass = (view.labels() == 1) & ~ndimage.binary_dilation(BROWN, iterations=2)
    assert grass.sum() < 400
    before = view.labels()

    mouse.key(Qt.Key.Key_Return)
    view.selected = 2
    view.pointer.active.release(np.array([(112, 220), (150, 220)]), {"Alt"})  # between the other's legs
    assert iou(view.labels() == 2, GREY) > 0.93
    assert np.array_equal(view.labels()[:90], before[:90])
    assert np.array_equal(view.labels() == 1, before == 1)


def test_a_missed_cell_is_added_and_its_neighbour_keeps_its_pixels(model):
    found, missed = oval(100, 100, 16, 18) | oval(40, 200, 16, 18), oval(100, 134, 16, 18)
    image = np.random.default_rng(0).normal(ndimage.gaussian_filter(900.0 * (found | missed), 1.5), 30)
    view = ucm.show(ucm.from_labels(ndimage.label(found)[0], image), model)
    before = view.labels()
    view.pointer.tool = "pick"
    view.pointer.active.click((100, 136), set())  # before the model is ready
    settle()
    assert iou(view.labels() == view.selected, missed) > 0.75
    assert np.array_equal(view.labels()[found], before[found])
    assert view.n_regions == 3


def test_each_frame_is_picked_in_its_own_image(model):
    movie = np.stack([PHOTO, PHOTO[::-1]])
    view = picking(model, ucm.segment(movie, "photo", axes="TYXS"))
    model.dims.set_point(0, 1)
    settle()
    view.pointer.active.click((1, 130, 80), set())
    assert iou(view.labels()[1] == view.selected, BROWN[::-1]) > 0.85
    assert len(view.objects) == 1


def test_the_next_image_is_prepared_only_once_the_tool_is_used(model):
    view = ucm.show(ucm.segment(PHOTO, "photo"), model)
    for is_in_use in (False, True):
        MODELS.is_in_use = is_in_use
        prepare_ahead(view.document)
        settle()
        assert (Prepared in view.document.tree().memo) == is_in_use


def test_what_cannot_be_picked_is_named(model, messages, monkeypatch):
    volume = np.random.default_rng(0).random((6, 9, 9))
    for tree, cause in ((ucm.build(volume), "works in 2D"), (ucm.build(volume[0]), "needs the image")):
        with pytest.raises(ValueError, match=cause):
            ucm.show(tree, viewer=model).pointer.tool = "pick"
    monkeypatch.setattr("napari_ucm.detectors.clicks.models.find_spec", lambda name: None)
    options = PickOptions()
    options.model.value = "sam2"
    assert options.model.value == MODELS.name == "builtin"
    assert "napari-ucm[sam]" in messages[-1]


def test_one_click_turns_an_imported_box_into_its_object(window, messages, tmp_path):
    view, mouse = picking(window, ucm.segment(PHOTO, "photo")), Mouse(window)
    (tmp_path / "data.yaml").write_text("names: [cow, goat]")
    lines = [f"{kind} {(left + 50.5) / 320} 0.5 {111 / 320} 0.6\n" for kind, left in enumerate((30, 170))]
    (tmp_path / "a.txt").write_text("".join(lines))
    ucm.import_objects(view, tmp_path / "a.txt")
    assert np.asarray(view.overlay.layer.data)[159, [80, 220]].all()
    mouse.drag((150, 80))  # between the legs
    assert view.selected == 1
    mouse.drag((20, 20))  # adds to it
    assert (len(view.objects), view.labels()[20, 20]) == (1, 1)
    view.undo()
    mouse.key(Qt.Key.Key_Return)
    mouse.drag((70, 220))
    assert view.objects["class"].tolist() == ["cow", "goat"]
    assert min(iou(view.labels() == 1, BROWN), iou(view.labels() == 2, GREY)) > 0.85
    view.export(tmp_path / "b.txt")
    assert [len(line.split()) > 5 for line in (tmp_path / "b.txt").read_text().splitlines()] == [True, True]
    mouse.key(Qt.Key.Key_Delete)  # its box comes back
    view.export(tmp_path / "b.txt")
    assert (tmp_path / "b.txt").read_text().splitlines(keepends=True)[1:] == lines[1:]
    view.pointer.tool = None
    assert (np.asarray(view.overlay.layer.data)[159, [80, 220]] > 0).tolist() == [False, True]


def test_a_pick_leaves_the_whole_mask_of_an_object_in_front(model):
    view, bar = picking(model, ucm.segment(PHOTO, "photo")), np.zeros(SHAPE, bool)
    lame, bar[90:135, 40:70], view.fill = BROWN & (np.arange(200) < 100)[:, None], True, "nothing"
    view.paint(lame, 1)
    view.paint(bar, 2)
    view.selected = 1
    view.pointer.active.click((145, 54), set())
    assert view.labels()[145, 54] == 1
    assert np.array_equal(view.labels() == 2, bar)
