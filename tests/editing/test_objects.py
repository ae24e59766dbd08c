"""An id means one thing, and objects may overlap."""

import pickle
import sys
import threading
import zipfile

import numpy as np
import pytest
from oracles import smooth_noise
from scipy import ndimage

import napari_ucm as ucm
from napari_ucm.core.runs import Runs
from napari_ucm.editing.objects import NO_OBJECTS, Object, Origin

SHAPE = (30, 36)
MOVIE = np.stack([smooth_noise(SHAPE, 1.2, seed) for seed in range(3)])


def editor_of(regions=3):
    editor = ucm.Editor(ucm.build(MOVIE[0]))
    editor.annotations.regions = regions
    return editor


def pixel_in(mask):
    return tuple(np.argwhere(mask)[0])


def box(top, left, side=8, shape=SHAPE):
    mask = np.zeros(shape, bool)
    mask[..., top : top + side, left : left + side] = True
    return mask


def mask_of(runs):
    return np.isin(np.arange(np.prod(SHAPE)), runs.pixels()[0]).reshape(SHAPE)


def reopened(editor, folder):
    ucm.Series(editor.document).save(folder / "work.ucm")
    return ucm.Editor(ucm.load(folder / "work.ucm"))


@pytest.mark.parametrize("action", ["brush", "merge", "split", "classify"])
def test_a_region_with_the_number_of_a_background_label_is_edited_like_any_other(action):
    editor, plain = editor_of(), editor_of()
    cut = plain.labels()
    editor.assign(pixel_in(cut == 3), 1)
    editor.set_background(1)
    plain.delete(pixel_in(cut == 3))
    for each in (editor, plain):
        {
            "brush": lambda: each.paint(box(10, 10), 1),  # noqa: B023
            "merge": lambda: each.merge([pixel_in(cut == 1), pixel_in(cut == 2)]),  # noqa: B023
            "split": lambda: each.split(pixel_in(cut == 1)),  # noqa: B023
            "classify": lambda: each.classify(1, "cell"),  # noqa: B023
        }[action]()
    assert editor.labels()[cut == 1].all()
    np.testing.assert_array_equal(editor.labels(), plain.labels())
    assert editor.objects.equals(plain.objects)


@pytest.mark.parametrize("fill", ["cut", "nothing"])
def test_a_seed_leaves_a_locked_object_of_its_number_alone(fill, tmp_path):
    editor = editor_of()
    editor.fill = fill
    editor.paint(box(0, 0), 1)
    editor.lock(1)
    before = editor.labels() == 1
    seeds = np.zeros(SHAPE, int)
    seeds[pixel_in(~before)] = 1
    editor.seed(seeds)
    editor.classify(1001, "sky")
    for each in (editor, reopened(editor, tmp_path)):
        np.testing.assert_array_equal(each.labels(), np.where(before, 1, 1001))
        assert each.document.result().classes == {1001: "sky"}


@pytest.mark.parametrize("how", ["delete", "release", "merge", "erase"])
def test_no_other_id_changes_when_an_object_goes(how, tmp_path):
    editor, mask = editor_of(20), box(0, 0, 3)
    editor.paint(mask, 26)
    editor.annotations.regions = 40
    before = editor.labels()
    assert 1026 in before
    {
        "delete": lambda: editor.delete((0, 0)),
        "release": lambda: editor.release((0, 0)),
        "merge": lambda: editor.merge([(0, 0), pixel_in(before == 1)]),
        "erase": lambda: editor.paint(mask, 0),
    }[how]()
    again = reopened(editor, tmp_path)
    again.annotations.limit = 1  # so that the stored result is of no use
    for each in (editor, again):
        np.testing.assert_array_equal(each.labels()[~mask], before[~mask])


def test_a_released_region_has_its_id_again():
    editor = editor_of(8)
    cut = editor.labels()
    editor.classify(5, "cell")
    editor.release(pixel_in(cut == 5))
    np.testing.assert_array_equal(editor.labels(), cut)


@pytest.mark.parametrize("fill", [None, "cut", "nothing"])
@pytest.mark.parametrize("how", ["seed", "assign"])
def test_a_seed_in_one_frame_leaves_the_others(fill, how):
    editor = ucm.Editor(ucm.segment(MOVIE, "gradient", axes="TYX"))
    editor.annotations.fill = fill
    before, seeds = editor.labels(), np.zeros(MOVIE.shape, int)
    seeds[0, 4, 4] = 1
    editor.seed(seeds) if how == "seed" else editor.assign((0, 4, 4), 1)
    np.testing.assert_array_equal(editor.labels()[1:], before[1:])
    assert editor.labels()[0, 4, 4] == 1


@pytest.mark.parametrize("action", ["lock", "split", "delete"])
def test_editing_the_only_assigned_region_does_not_bring_the_cut_back(action):
    editor = editor_of()
    region = editor.labels() == 1
    editor.assign(pixel_in(region), 2)
    editor.lock(2) if action == "lock" else getattr(editor, action)(pixel_in(region))
    np.testing.assert_array_equal(editor.labels() > 0, region & (action != "delete"))
    editor.undo(), editor.undo()
    assert editor.count() == 3


def test_nor_does_it_in_a_frame_of_a_movie(tmp_path):
    editor = ucm.Editor(series := ucm.segment([[[0, 5, 0, 5, 0]] * 3] * 2, "contour-map", axes="TYX"))
    before = editor.labels()
    editor.assign((1, 0, 0), 2)
    editor.lock(2, frame=1)
    series.save(tmp_path / "movie.ucm")
    for labels in (editor.labels(), ucm.Editor(ucm.load(tmp_path / "movie.ucm")).labels()):
        np.testing.assert_array_equal(labels, [before[0], 2 * (before[1] == before[1, 0, 0])])


def test_mending_a_seeded_region_leaves_it_to_the_seeds():
    editor = editor_of()
    editor.seed(box(0, 0, 2) * 1 + box(25, 30, 2) * 2)
    editor.paint(box(20, 28, 3), 1)
    editor.seed(box(0, 34, 2) * 1 + box(5, 5, 2) * 2)
    labels = editor.labels()
    assert (labels[20, 28], labels[0, 34], labels[5, 5], editor.count()) == (1, 1, 2, 2)


def cells(radius):
    """Eight discs on a background that is no region."""
    centres = np.zeros((60, 120), int)
    centres[15::30, 15::30] = np.arange(1, 9).reshape(2, 4)
    distances, (rows, columns) = ndimage.distance_transform_edt(centres == 0, return_indices=True)
    return ucm.from_labels(centres[rows, columns] * (distances < radius))


def test_no_rim_is_left_around_edited_cells_after_a_rebuild(tmp_path):
    editor = ucm.Editor(cells(9))
    editor.merge([(15, 15), (15, 45), (15, 75)])
    for column in (15, 45, 75):
        editor.delete((45, column))
    edited = editor.labels()
    editor.replace_tree(cells(11))
    expected = np.where(np.isin(cells(11).cut(), [4, 8]), cells(11).cut(), edited)
    np.testing.assert_array_equal(editor.labels(), expected)

    most = np.zeros(edited.shape, bool)
    most[:20, 90:] = True
    editor.paint(most, 0)  # on this tree, so the rest of that cell stays
    again = reopened(editor, tmp_path)
    again.annotations.limit = 1
    for each in (editor, again):
        np.testing.assert_array_equal(each.labels(), expected * ~most)
    editor.undo(), editor.undo()
    assert editor.count() == 4


def test_a_tree_is_found_while_another_thread_reads_it():
    editor, interval = editor_of(), sys.getswitchinterval()
    snapshot, errors = editor.document.snapshot(), []

    def read(call):
        try:
            for _ in range(5000):
                call()
        except IndexError as error:
            errors.append(error)

    sys.setswitchinterval(1e-6)
    try:
        (thread := threading.Thread(target=read, args=[snapshot.tree])).start()
        read(editor.count)
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert not errors


def test_answers_to_doubts_follow_undo_and_the_file(tmp_path):
    editor = editor_of()
    chosen = np.arange(0, len(editor.document.tree().graph.boundaries), 3)
    editor.answer((), chosen[::2])
    editor.answer((), chosen[1::2])
    assert editor.annotations.unsaved
    np.testing.assert_array_equal(np.flatnonzero(reopened(editor, tmp_path).document.answered(())), chosen)
    editor.undo()
    np.testing.assert_array_equal(np.flatnonzero(editor.document.answered(())), chosen[::2])


def test_a_reloaded_movie_lists_its_file_once_for_all_frames(tmp_path, monkeypatch):
    series = ucm.segment(MOVIE, "gradient", axes="TYX")
    series.save(tmp_path / "a.ucm", every_frame=True)
    again, opened, plain = ucm.load(tmp_path / "a.ucm"), [], zipfile.ZipFile
    monkeypatch.setattr(zipfile, "ZipFile", lambda file: opened.append(file) or plain(file))
    np.testing.assert_array_equal(ucm.Editor(again).labels(), ucm.Editor(series).labels())
    assert len(opened) <= 1
    assert ucm.Editor(pickle.loads(pickle.dumps(again))).count(2) == ucm.Editor(series).count(2)


def test_an_object_that_is_drawn_over_comes_back(tmp_path):
    editor, low, high = editor_of(), box(4, 4), box(8, 8)
    editor.fill = "nothing"
    editor.paint(low, 1)
    editor.paint(high, 2)
    editor.paint(box(0, 0, 20), 3)
    assert editor.count() == 1
    editor.send_to_back(3)
    editor = reopened(editor, tmp_path)
    result = editor.document.result()
    np.testing.assert_array_equal(editor.labels(), np.select([high, low, box(0, 0, 20)], [2, 1, 3]))
    assert list(result.objects) == [3, 1, 2]
    assert set(result.whole_masks) == {1, 3}
    np.testing.assert_array_equal(mask_of(result.whole_masks[1]), low)
    editor.remove(3)
    editor.bring_to_front(1)
    np.testing.assert_array_equal(editor.labels(), np.select([low, high], [1, 2]))
    editor.remove(1)
    np.testing.assert_array_equal(editor.labels(), 2 * high)


@pytest.mark.parametrize("seed", range(5))
def test_the_front_of_edited_objects_is_that_of_drawing_them_all_in_order(seed):
    random, objects = np.random.default_rng(seed), NO_OBJECTS
    for _ in range(30):
        edits = []
        for label in random.choice([-2, -1, *range(1, 8)], random.integers(1, 8), replace=False).tolist():
            patch = Runs.of_array(box(*random.integers(25, size=2))).with_value(label * random.integers(2))
            edits.append(Object(label, patch, place=random.integers(4)))
        objects, drawn = objects.edited(edits), np.zeros(SHAPE, int)
        for each in objects.in_order():
            drawn[mask_of(each.pixels)] = each.id
        assert objects.front.same_as(Runs.of_array(drawn))
        for each in objects.in_order():
            assert objects.is_covered(each.id) == (drawn[mask_of(each.pixels)] != each.id).any()


def test_what_an_import_carries_follows_edits_undo_and_the_file(tmp_path):
    editor = editor_of()
    records = [Object(n, Runs.of_array(box(n, n)), "cat", imported=f"<{n}>", intact=True) for n in (4, 6, 8)]
    with editor.annotations.step():
        editor.annotations.change(fill="nothing", imported="boxes")
        editor.add((), records)
    editor.classify(4, "dog")
    editor.paint(box(20, 20), 6)
    editor.paint(box(0, 0, 12), 9)
    editor.send_to_back(8)

    def carried(each):
        objects = each.document.result().objects.values()
        return each.annotations.imported, {one.imported: one.intact for one in objects if one.imported}

    assert carried(reopened(editor, tmp_path)) == ("boxes", {"<4>": True, "<6>": False, "<8>": True})
    for _ in range(3):
        editor.undo()
    assert carried(editor) == ("boxes", {"<4>": True, "<6>": True, "<8>": True})
    editor.undo(), editor.undo()
    assert not editor.annotations.has_marks
    with pytest.raises(ValueError, match="id 4 is in use"):
        editor.add((), records[:1] * 2)


def test_an_import_goes_behind_a_locked_object():
    editor = editor_of()
    editor.paint(box(4, 4), 50)
    editor.lock(50)
    editor.add((), [Object(60, Runs.of_array(box(8, 8)))])
    np.testing.assert_array_equal(editor.labels() == 50, box(4, 4))
    with pytest.raises(ValueError, match="50 is locked"):
        editor.bring_to_front(60)


def test_overlaps_outlive_slicing():
    editor = ucm.Editor(ucm.segment(MOVIE, "gradient"))
    editor.fill = "nothing"
    low, high = box(4, 4, shape=MOVIE.shape), box(8, 8, shape=MOVIE.shape)
    editor.paint(low, 1)
    editor.paint(high, 2)
    editor.classify(1, "cat")
    editor.replace_tree(ucm.segment(MOVIE, "gradient", slices=True))
    assert editor.objects["class"].tolist() == ["cat", ""] * 3
    editor.remove(2, 1)
    editor.replace_tree(ucm.segment(MOVIE, "gradient"))
    high[1] = False
    np.testing.assert_array_equal(editor.labels(), np.select([high, low], [2, 1]))
    assert editor.document.result().objects[2].origin == Origin.DRAWN


@pytest.mark.parametrize("depth", [(), (3,)])
def test_a_polygon_makes_an_object_adds_to_it_and_cuts_from_it_alone(depth):
    editor = ucm.Editor(ucm.build(np.zeros((*depth, *SHAPE))))
    editor.fill, plane = "nothing", (1,) * len(depth)

    def square(top, left, side=8):
        steps = [(0, 0), (0, side), (side, side), (side, 0)]
        return [(*plane, top + down - 0.5, left + across - 0.5) for down, across in steps]

    low = editor.polygon(square(0, 0, 20))
    high = editor.polygon(square(4, 4), name="cup")
    assert editor.polygon(square(16, 16), high) == high
    editor.polygon(square(10, 10), high, cut=True)
    mask = (box(4, 4) | box(16, 16)) & ~box(10, 10)
    np.testing.assert_array_equal(editor.labels()[plane], np.select([mask, box(0, 0, 20)], [high, low]))
    assert (editor.labels() > 0).sum() == (mask | box(0, 0, 20)).sum()
    assert editor.document.result().classes == {high: "cup"}
    with pytest.raises(ValueError, match="three corners"):
        editor.polygon(square(0, 0)[:2])


@pytest.mark.parametrize("is_under_lock", [False, True])
@pytest.mark.parametrize("how", ["paint", "polygon"])
def test_mending_a_covered_object_takes_no_pixel_from_another(how, is_under_lock):
    editor, masks = editor_of(), {1: box(4, 4), 2: box(8, 8), 3: box(0, 0, 6)}
    editor.fill, added = "nothing", box(10, 10, 4)
    editor.add((), [Object(n, Runs.of_array(mask), intact=True) for n, mask in masks.items()])
    editor.lock(3, is_under_lock)
    before, square = editor.labels(), np.array([(10, 10), (10, 14), (14, 14), (14, 10)]) - 0.5
    editor.paint(added, 1) if how == "paint" else editor.polygon(square, 1)
    masks[1] = masks[1] | added
    for label, each in editor.document.result().objects.items():
        np.testing.assert_array_equal(mask_of(each.pixels), masks[label])
        assert each.intact == (label != 1)
    np.testing.assert_array_equal(editor.labels(), before if is_under_lock else np.where(masks[1], 1, before))
