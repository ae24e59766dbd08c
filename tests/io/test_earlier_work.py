"""Releases 0.1 and 0.2 wrote version-1/ and version-2/, where the files named shown hold what they showed."""

import json
from pathlib import Path

import numpy as np
import pytest
from oracles import same_partition

import napari_ucm as ucm

FOLDER = Path(__file__).with_name("version-1")
SECOND = FOLDER.with_name("version-2")


@pytest.mark.parametrize("name", ["corrected", "seeded", "appearance", "movie", "stored"])
def test_it_shows_the_labelling_that_it_showed_then_and_again_after_saving(name, tmp_path):
    with np.load(FOLDER / "shown.npz") as shown:
        regions, seeded = shown[f"{name} regions"], shown[f"{name} seeded"]
    old = ucm.load(FOLDER / f"{name}.ucm")
    assert not old.annotations.unsaved
    old.save(tmp_path / "new.ucm")
    for tree in (old, ucm.load(tmp_path / "new.ucm")):
        editor = ucm.Editor(tree)
        np.testing.assert_array_equal(editor.regions(), regions)
        np.testing.assert_array_equal(editor.seeded(), seeded)
        if seeded.any():
            np.testing.assert_array_equal(editor.labels(), seeded * (seeded != tree.annotations.background))
        else:
            frames = (np.reshape(labels, (-1, 24, 28)) for labels in (editor.labels(), regions))
            assert all(map(same_partition, *frames, strict=True))


def test_classes_and_hidden_corrections_and_the_voxel_size_come_along():
    editor = ucm.Editor(ucm.load(FOLDER / "seeded.ucm"))
    assert editor.document.result().classes == {1: "cup", 7: "saucer"}
    editor.clear("seeds")
    editor.fill = "cut"
    unlabelled = editor.seeded() == 0
    assert same_partition(editor.labels() * unlabelled, editor.regions() * unlabelled)
    assert ucm.region_table(ucm.load(FOLDER / "corrected.ucm"))["area"].sum() == 24 * 28 * 2 * 0.5


@pytest.mark.parametrize("name", ["corrected", "colliding", "background", "movie", "seeded-movie", "stored"])
def test_version_2_gives_the_same_labels_classes_and_locks_also_when_computed_again(name, tmp_path):
    with np.load(SECOND / "shown.npz") as arrays:
        labels, shown = arrays[name], json.loads((SECOND / "shown.json").read_text())[name]
    old = ucm.load(SECOND / f"{name}.ucm")
    assert not old.annotations.unsaved
    old.save(tmp_path / "new.ucm")
    for editor in map(ucm.Editor, (old, ucm.load(tmp_path / "new.ucm"))):
        for _ in range(2):
            np.testing.assert_array_equal(editor.labels(), labels)
            results = map(editor.document.result, editor.document.frames)
            assert [result.classes for result in results] == list(map(dict, shown["classes"]))
            assert editor.objects.query("locked")["id"].tolist() == shown["locked"]
            editor.set_background(999)  # changes nothing, but the stored result is of no more use
