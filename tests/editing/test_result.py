"""The one result, against plain arrays that are edited alongside."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import same_partition, smooth_noise

import napari_ucm as ucm
from napari_ucm.core.runs import Runs
from napari_ucm.editing.objects import Origin

SHAPES = [(20, 24), (6, 12, 14)]
ACTIONS = ["level", "split", "merge", "cut", "delete", "paint", "mend", "erase", "lock", "release", "undo"]


def editor_of(shape=(30, 36), regions=8, stored=False):
    values = smooth_noise(shape, 1.2)
    editor = ucm.Editor(ucm.build(da.from_array(values, 8), block=8) if stored else ucm.build(values))
    editor.annotations.regions = regions
    return editor


def pixel_in(mask):
    return tuple(np.argwhere(mask)[0])


def box(shape, corner, side=5):
    mask = np.zeros(shape, bool)
    mask[tuple(slice(at, at + side) for at in corner)] = True
    return mask


def act(editor, action, one, other, number):
    shape = editor.document.shape
    here = int(np.asarray(editor.labels())[one])
    {
        "level": lambda: setattr(editor.annotations, "regions", number),
        "split": lambda: editor.split(one),
        "merge": lambda: editor.merge([one, other]),
        "cut": lambda: editor.split_along([one, (*one[:-2], *other[-2:])]),
        "delete": lambda: editor.delete(one),
        "paint": lambda: editor.paint(box(shape, one), int(editor.free_ids()[0])),
        "mend": lambda: editor.paint(box(shape, other), here),
        "erase": lambda: editor.paint(box(shape, one), 0),
        "lock": lambda: editor.lock(here),
        "release": lambda: editor.release(one),
        "undo": editor.undo,
        "seed": lambda: editor.seed(box(shape, one, 2) * number),
        "assign": lambda: editor.assign(one, number),
        "background": lambda: editor.set_background(number),
        "number": lambda: editor.paint(box(shape, one), number),
        "classify": lambda: editor.classify(here, "cell"),
        "fill": lambda: setattr(editor, "fill", ("cut", "seeds")[number % 2]),
    }[action]()


def whole_mask(result, label):
    mask = np.zeros(result.tree.shape, bool)
    mask.flat[result.foreground.objects.get(label).pixels.pixels()[0]] = True
    return mask


@st.composite
def scripts(draw, actions=ACTIONS, most=30):
    shape = draw(st.sampled_from(SHAPES))
    pixels = st.tuples(*(st.integers(0, side - 1) for side in shape))
    step = st.tuples(st.sampled_from(actions), pixels, pixels, st.integers(1, most))
    return shape, draw(st.lists(step, min_size=8, max_size=20))


@given(scripts())
def test_every_edit_changes_what_it_says_and_nothing_else(tmp_path, script):
    shape, steps = script
    editor = editor_of(shape)
    for action, one, other, number in steps:
        before, objects = editor.labels().astype(int), editor.objects
        behind = np.zeros(shape, bool)  # where an object lies behind another
        for label, mask in editor.document.result().whole_masks.items():
            behind.flat[mask.pixels()[0]] |= before.flat[mask.pixels()[0]] != label
        locked = np.isin(before, objects["id"][objects["locked"]])
        region, result = before == before[one], editor.document.result()
        try:
            act(editor, action, one, other, number)
        except ValueError:
            np.testing.assert_array_equal(editor.labels(), before)
            continue
        after = editor.labels().astype(int)
        assert editor.count() == len(np.setdiff1d(after, [0]))
        if action != "undo":
            np.testing.assert_array_equal(after[locked], before[locked])
        if action == "level":
            for label in objects["id"]:
                np.testing.assert_array_equal(after == label, before == label)
            np.testing.assert_array_equal(after == 0, before == 0)
            free = (after > 0) & ~np.isin(after, objects["id"])
            assert same_partition(after * free, editor.document.tree().cut(regions=number) * free)
        elif action in ("split", "cut"):
            assert len(np.unique(before[after != before])) == 1 or behind.any()
            assert not np.isin(after[after != before], before).any()
        elif action == "merge":
            assert after[one] in (before[one], before[other])
            merged = np.where(region | (before == before[other]), after[one], before)
            assert ((after == merged) | (behind & (after == after[one]))).all()
        elif action == "delete":
            np.testing.assert_array_equal(after[~region], before[~region])
            np.testing.assert_array_equal(after[region] > 0, behind[region])
        elif action in ("paint", "mend", "erase"):
            painted = box(shape, other if action == "mend" else one) & ~locked
            label = {"mend": before[one], "erase": 0}.get(action, after[painted].max(initial=0))
            assert action != "paint" or not painted.any() or label not in before
            is_kept = behind & np.isin(after, objects["id"][objects["locked"]])
            own = whole_mask(result, label)
            if (own & locked).any():  # it keeps its place, so objects may hide what is painted
                painted &= (after == label) | ~np.isin(before, objects["id"])
            elif (after[own] == label).all():  # it may have come to the front
                painted |= own
            np.testing.assert_array_equal(after[~is_kept], np.where(painted, label, before)[~is_kept])
            for each in result.objects.values() if label else ():
                if each.origin == Origin.DRAWN and each.id != label:
                    assert editor.document.result().objects[each.id].same_as(each)
        elif action == "lock":
            np.testing.assert_array_equal(after, before)
    ucm.Series(editor.document).save(tmp_path / "work.ucm")
    again = ucm.Editor(ucm.load(tmp_path / "work.ucm"))
    again.annotations.regions = editor.annotations.regions = 5  # so that the stored result is of no use
    np.testing.assert_array_equal(again.labels(), editor.labels())
    assert again.objects.equals(editor.objects)
    for _ in steps:
        editor.undo()
    np.testing.assert_array_equal(editor.labels(), editor.document.tree().cut(regions=5))


@settings(max_examples=150)
@given(scripts([*ACTIONS, "seed", "assign", "background", "number", "classify", "fill"], most=4))
def test_seed_labels_regions_and_objects_of_one_number_never_change_each_other(tmp_path, script):
    shape, steps = script
    editor = editor_of(shape, regions=4)
    for action, one, other, number in steps:
        before, result = editor.labels().astype(int), editor.document.result()
        own = [label for label, each in result.objects.items() if each.origin != Origin.ASSIGNED]
        locked, objects = np.isin(before, result.foreground.objects.locked), np.isin(before, own)
        behind = np.zeros(shape, bool)
        for mask in result.whole_masks.values():
            behind.flat[mask.pixels()[0]] = True
        try:
            act(editor, action, one, other, number)
        except ValueError:
            np.testing.assert_array_equal(editor.labels(), before)
            continue
        after = editor.labels().astype(int)
        assert editor.count() == len(np.setdiff1d(after, [0]))
        if action == "undo":
            continue
        np.testing.assert_array_equal(after[locked], before[locked])
        if action in ("level", "seed", "background", "fill"):
            np.testing.assert_array_equal(after * np.isin(after, own), before * objects)
        elif action == "assign":
            assert (after[np.isin(after, own)] == before[np.isin(after, own)]).all()
        elif action in ("lock", "classify"):
            np.testing.assert_array_equal(after, before)
        elif action != "release" and editor.document.result().fill == result.fill:
            concerned = {
                "split": before == before[one],
                "cut": np.isin(before, before[after != before][:1]),
                "merge": np.isin(before, [before[one], before[other]]) | behind,
                "delete": before == before[one],
                "mend": box(shape, other) | whole_mask(result, before[one]),
                "number": box(shape, one) | whole_mask(result, number),
            }.get(action, box(shape, one))
            np.testing.assert_array_equal(after[~concerned], before[~concerned])
            assert action not in ("split", "cut", "merge") or after[before > 0].all()
    ucm.Series(editor.document).save(tmp_path / "work.ucm")
    again = ucm.Editor(ucm.load(tmp_path / "work.ucm"))
    again.annotations.regions = editor.annotations.regions = 5  # so that the stored result is of no use
    np.testing.assert_array_equal(again.labels(), editor.labels())
    assert again.objects.equals(editor.objects)


@settings(max_examples=3)
@given(scripts())
def test_a_stored_tree_takes_every_edit_as_one_in_memory_does(script):
    shape, steps = script
    editors = editor_of(shape), editor_of(shape, stored=True)
    for step in steps[:10]:
        errors = []
        for editor in editors:
            try:
                act(editor, *step)
            except ValueError as error:
                errors.append(str(error))
        assert not errors or errors == [errors[0]] * 2
        np.testing.assert_array_equal(editors[1].labels(), editors[0].labels())
        assert editors[0].count() == editors[1].count()


def test_an_edit_of_a_stored_tree_reads_only_the_blocks_concerned():
    editor = editor_of((64, 64), 150, stored=True)
    tree, expected = editor.document.tree(), np.asarray(editor.labels())
    _ = tree.finest.boxes
    read, level = [], tree.finest.levels[0]
    plain = level.read
    level.read = lambda key: read.append(plain(key).size) or plain(key)
    editor.delete((3, 3))
    assert editor.count() == 149
    assert 0 < sum(read) < 64 * 64 / 4
    np.testing.assert_array_equal(editor.labels(), expected * (expected != expected[3, 3]))


def test_the_first_seed_fills_the_result_and_leaves_the_objects():
    editor = editor_of()
    editor.split(pixel_in(editor.labels() == 1))
    editor.fill = "nothing"
    halves = editor.labels()
    seeds = np.zeros(halves.shape, int)
    (first, *_, last) = map(tuple, np.argwhere(halves == 0))
    seeds[first], seeds[last], seeds[pixel_in(halves > 0)] = 1, 2, 2
    editor.seed(seeds)
    result = editor.labels()
    assert editor.fill == "seeds"
    assert same_partition(result * np.isin(result, editor.objects["id"]), halves)
    np.testing.assert_array_equal(result[halves > 0], halves[halves > 0])
    spread = ucm.Series(editor.document).get(()).propagate(seeds)
    np.testing.assert_array_equal(result[halves == 0], np.where(spread == 1, 1001, spread)[halves == 0])
    editor.undo()
    assert editor.fill == "nothing"
    np.testing.assert_array_equal(editor.labels(), halves)


def test_corrections_act_on_the_seeded_labelling_and_keep_its_class():
    editor = editor_of()
    editor.seed(box((30, 36), (0, 0), 2) * 3 + box((30, 36), (25, 30), 2) * 4)
    editor.classify(3, "cup")
    cup = editor.labels() == 3
    editor.split((0, 0))
    assert editor.objects["class"].tolist() == ["cup", "cup"]
    np.testing.assert_array_equal(np.isin(editor.labels(), editor.objects["id"]), cup)
    editor.merge([pixel_in(editor.labels() == label) for label in editor.objects["id"]])
    editor.delete((26, 31))
    np.testing.assert_array_equal(editor.labels(), 3 * cup)


def test_clicking_the_background_leaves_the_cells_and_a_second_background_counts_too():
    editor = editor_of()
    cut = editor.labels()
    for label, region in ((1, 3), (2, 5)):
        editor.assign(pixel_in(cut == region), label)
        editor.set_background(label)
    np.testing.assert_array_equal(editor.labels(), cut * ~np.isin(cut, [3, 5]))
    assert editor.count() == 6


def test_clicking_with_label_0_erases_what_the_seeds_gave():
    editor = editor_of()
    cut = editor.labels()
    editor.seed(box(cut.shape, (0, 0), 1) * 1)
    editor.assign(pixel_in(cut == cut[-1, -1]), 0)
    np.testing.assert_array_equal(editor.labels(), cut != cut[-1, -1])


def test_one_history_covers_pixels_classes_locks_and_filters():
    editor, states = editor_of(), []
    for edit in (
        lambda: editor.paint(box((30, 36), (4, 4)), 50),
        lambda: editor.classify(50, "=cell"),
        lambda: editor.lock(50),
        lambda: editor.rename_class("=cell", "nucleus"),
        lambda: editor.filter([ucm.Keep("pixels", None, 25)]),
    ):
        states.append((editor.labels().tolist(), editor.objects.values.tolist()))
        edit()
    assert editor.objects.values.tolist() == [[50, "nucleus", True]]
    assert np.bincount(editor.labels().ravel())[1:].max() == 25
    for state in reversed(states):
        editor.undo()
        assert (editor.labels().tolist(), editor.objects.values.tolist()) == state


def test_pixels_that_are_trimmed_without_erasing_go_back_to_the_fill():
    editor = editor_of()
    cut, first, second = editor.labels(), box((30, 36), (4, 4)), box((30, 36), (6, 6))
    editor.put((), Runs.of_array((first | second) * 99), {99: "car"})
    editor.trim((), 99, Runs.of_array(first & ~second), erase=False)
    np.testing.assert_array_equal(editor.labels(), np.where(second, 99, cut))
    assert editor.objects.values.tolist() == [[99, "car", False]]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda editor: editor.paint(np.ones((3, 3), bool), 1), r"\(3, 3\).*\(30, 36\)"),
        (lambda editor: editor.paint(np.ones((30, 36), bool), -1), "from 0 to"),
        (lambda editor: editor.lock(77), "no region 77"),
        (lambda editor: setattr(editor, "fill", "all"), "cut, seeds, nothing"),
    ],
)
def test_a_wrong_argument_is_named_and_changes_nothing(edit, message):
    editor = editor_of()
    with pytest.raises(ValueError, match=message):
        edit(editor)
    assert not editor.annotations.unsaved
