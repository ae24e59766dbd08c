"""Release 0.1.0 wrote the files in version-1/, and shown.npz holds what it made of them."""

from pathlib import Path

import numpy as np
import pytest
from oracles import same_partition

import napari_ucm as ucm

FOLDER = Path(__file__).with_name("version-1")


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
            assert all(map(same_partition, *frames))


def test_classes_and_hidden_corrections_and_the_voxel_size_come_along():
    editor = ucm.Editor(ucm.load(FOLDER / "seeded.ucm"))
    assert editor.document.result().classes == {1: "cup", 7: "saucer"}
    editor.clear("seeds")
    editor.fill = "cut"
    unlabelled = editor.seeded() == 0
    assert same_partition(editor.labels() * unlabelled, editor.regions() * unlabelled)
    assert ucm.region_table(ucm.load(FOLDER / "corrected.ucm"))["area"].sum() == 24 * 28 * 2 * 0.5
