import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import dask.array as da
import napari
import numpy as np
import pytest
import tifffile
from oracles import smooth_noise
from windows import answer, press, question, settle

import napari_ucm as ucm
from napari_ucm.gui.launch import open_dock
from napari_ucm.gui.private import window_of
from napari_ucm.gui.showing import offer_recovery
from napari_ucm.gui.view import views_in
from napari_ucm.gui.work import autosave
from napari_ucm.gui.work.autosave import AutosaveFile, Fingerprint, fingerprint, left_behind
from napari_ucm.gui.work.work_file import Autosave

MAP, MOVIE = smooth_noise((50, 60)), smooth_noise((4, 30, 32))

MARK_AND_WAIT = """
import sys, napari, numpy as np, napari_ucm as ucm
from pathlib import Path
from qtpy.QtTest import QTest
from napari_ucm.gui.launch import open_dock
folder, autosaves = map(Path, sys.argv[1:])
viewer = napari.Viewer()
dock = open_dock(viewer)
viewer.open(folder / "cells.tif")
dock.inputs.detector.value = "gradient"
dock.segment()
while dock.view is None or dock.runner.busy:
    QTest.qWait(10)
for name, view in ("file", dock.view), ("array", ucm.show(ucm.build(np.load(folder / "map.npy")), viewer)):
    view.n_regions = 9
    view.classify(1, "cat")
    view.remove(2)
    np.save(folder / name, view.labels())
while len(list(autosaves.glob("[!.]*.ucm"))) < 2:
    QTest.qWait(10)
print("marked", flush=True)
napari.run()
"""


def autosave_now(viewer):
    for timer in window_of(viewer).findChildren(Autosave):
        timer.timeout.emit()
    settle()


def crash(viewer, folder):
    """Leave the files as a crash would, with no lock, and empty the viewer."""
    autosave_now(viewer)
    files = {path: path.read_bytes() for path in folder.glob("*.ucm")}
    for view in views_in(viewer):
        view.annotations.mark_saved()
    viewer.layers.clear()
    settle()
    for path, content in files.items():
        path.write_bytes(content)


def test_work_comes_back_after_the_process_is_killed(window, tmp_path, autosaves):
    tifffile.imwrite(tmp_path / "cells.tif", ucm.generate_tissue((60, 70))[0])
    np.save(tmp_path / "map.npy", MAP)
    command = [sys.executable, "-c", MARK_AND_WAIT, tmp_path, autosaves]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        deadline = threading.Timer(400, process.kill)
        deadline.start()
        try:
            assert process.stdout.readline() == "marked\n"
            assert left_behind(autosaves) == []  # the work of a living process is its own
        finally:
            deadline.cancel()
            process.kill()
    dock = open_dock(window)
    settle()
    assert "cells" in question(window).text()
    answer(window, "Restore")
    assert np.array_equal(dock.view.regions_layer.data, np.load(tmp_path / "file.npy"))
    assert (dock.view.objects["class"].tolist(), dock.view.annotations.unsaved) == (["cat"], True)
    assert "the same image again" in question(window).text()
    view = ucm.show(ucm.build(MAP), window)
    settle()
    answer(window, "Restore")
    assert np.array_equal(view.regions_layer.data, np.load(tmp_path / "array.npy"))
    assert question(window) is None
    assert (len(list(autosaves.glob("*.ucm"))), left_behind(autosaves)) == (2, [])


def test_the_file_lasts_only_while_there_is_work_to_lose(window, tmp_path, autosaves):
    def is_kept():
        autosave_now(window)
        return any(autosaves.iterdir())

    view = ucm.show(ucm.build(MAP), window)
    view.n_regions = 5
    assert not is_kept()
    for change, undo in (
        (lambda: view.delete((5, 5)), view.undo),
        (lambda: view.seeds_layer.paint((5, 5), 1), lambda: view.save(tmp_path / "work.ucm")),
        (lambda: (view.delete((5, 5)), view.close()), lambda: answer(window, "Discard")),
    ):
        change()
        assert is_kept()
        undo()
        assert not is_kept()


def test_closing_the_viewer_leaves_nothing(qtbot, autosaves):
    ucm.show(ucm.build(MAP), viewer := napari.Viewer()).delete((5, 5))
    autosave_now(viewer)
    assert any(autosaves.iterdir())
    viewer.close()
    settle()
    assert not any(autosaves.iterdir())


def test_a_movie_is_autosaved_off_the_main_thread_without_its_pixels(window, autosaves, monkeypatch):
    threads, save = [], autosave.save
    monkeypatch.setattr(
        autosave, "save", lambda *a, **k: (threads.append(threading.current_thread()), save(*a, **k))
    )
    view = ucm.show(ucm.segment(MOVIE, "gradient", axes="TYX"), window)
    settle()
    view.delete((3, 5, 5))
    visited, expected = set(view.document.trees.visited), view.document.result((3,)).image()
    autosave_now(window)
    crash(window, autosaves)
    assert len(threads) == 1
    assert threads[0] is not threading.main_thread()
    assert view.document.trees.visited == visited != set(view.document.frames)
    with zipfile.ZipFile(next(autosaves.glob("*.ucm"))) as archive:
        assert sorted(archive.namelist()) == ["3/objects.npy", "autosave.json", "work.json"]
    view = ucm.show(ucm.segment(MOVIE, "gradient", axes="ZYX"), window)  # now as a volume
    settle()
    answer(window, "Restore")
    assert np.array_equal(view.labels()[3] == 0, expected == 0)


def test_later_keeps_the_work_restoring_can_be_undone_and_discard_ends_it(window, autosaves):
    def segmented(detector):
        view = ucm.show(ucm.segment(MAP, detector, mask=MAP < 0.9), window)
        settle()
        return view

    view = segmented(lambda image: image)
    view.threshold = 0.6
    view.paint(np.eye(*MAP.shape, dtype=bool), 500)
    crash(window, autosaves)
    segmented("gradient")
    answer(window, "Later")
    view = segmented("gradient")
    view.delete((30, 5))
    before = view.labels()
    answer(window, "Restore")
    assert (view.objects["id"].tolist(), view.annotations.threshold) == ([500], None)  # other heights
    view.undo()
    assert np.array_equal(view.labels(), before)
    crash(window, autosaves)
    segmented("gradient")
    answer(window, "Discard")
    assert not any(autosaves.iterdir())


def test_saved_work_is_reopened_with_the_marks_made_since(window, tmp_path, autosaves):
    view = ucm.show(ucm.build(MAP, mask=MAP < 0.9), window)
    view.delete((5, 5))
    view.save(tmp_path / "work.ucm")
    view.seeds_layer.paint((30, 30), 4)
    expected = view.labels()
    crash(window, autosaves)
    offer_recovery(window)
    settle()
    answer(window, "Restore")
    (view,) = views_in(window)
    assert np.array_equal(view.regions_layer.data, expected)
    view.close()
    answer(window, "Save")
    assert np.array_equal(ucm.Editor(ucm.load(tmp_path / "work.ucm")).labels(), expected)


def test_marks_are_not_laid_on_an_image_that_has_changed(window, dock, tmp_path, autosaves, messages):
    tifffile.imwrite(tmp_path / "a.tif", MAP)
    window.open(tmp_path / "a.tif")
    press(dock.inputs.run)
    dock.view.paint(MAP > 0.5, 900)
    crash(window, autosaves)
    tifffile.imwrite(tmp_path / "a.tif", MAP[::-1])
    (autosaves / "junk-1.ucm").write_bytes(b"cut short")
    offer_recovery(window)
    settle()
    answer(window, "Restore")
    assert "moved or changed" in messages[-1]
    assert (len(window.layers), len(left_behind(autosaves))) == (0, 1)


def test_in_a_folder_each_image_is_offered_its_own_work(window, dock, tmp_path, autosaves):
    for name, image in ("a.tif", MAP), ("b.tif", MAP[::-1]):
        tifffile.imwrite(tmp_path / name, image)
    dock.inputs.detector.value = "gradient"

    def step():
        dock.steps.folder.step(1)
        settle()

    dock.steps.open_folder(tmp_path)
    settle()
    dock.view.delete((5, 5))
    autosave_now(window)
    step()  # which saves that work beside its image
    autosave_now(window)
    assert not any(autosaves.iterdir())
    dock.view.delete((40, 40))
    expected = dock.view.labels()
    crash(window, autosaves)
    dock.steps.open_folder(tmp_path)
    settle()
    if dock.steps.folder.index == 0:
        assert question(window) is None
        step()
    answer(window, "Restore")
    assert np.array_equal(dock.view.regions_layer.data, expected)


def test_a_folder_that_cannot_be_written_is_reported_once(window, autosaves, messages):
    shutil.rmtree(autosaves)
    autosaves.touch()
    view = ucm.show(ucm.build(MAP), window)
    for label in (1, 2):
        view.seeds_layer.paint((5, 5), label)
        autosave_now(window)
    assert sum("could not be autosaved" in text for text in messages) == 1
    autosaves.unlink()
    autosave_now(window)
    assert any(autosaves.glob("*.ucm"))


def test_a_fingerprint_tells_pixels_and_channels_apart_but_not_detectors():
    def of(image, detector="gradient", **options):
        return fingerprint(ucm.segment(image, detector, **options).document)

    movie = of(MOVIE, axes="TYX")
    assert movie == of(da.from_array(MOVIE, 7), "canny", axes="TYX") == of(MOVIE, axes="ZYX")
    others = of(MOVIE[::-1], axes="TYX"), *(of(MOVIE, axes="CYX", channel=c) for c in (0, 1))
    assert len({movie, *others}) == 4


@pytest.mark.parametrize("is_locked", [False, True])
def test_only_files_that_nobody_holds_are_offered(autosaves, is_locked):
    file = AutosaveFile.new(autosaves, "abc")
    file.write(ucm.build(MAP).document, None)
    if not is_locked:
        file.release()
    keys = None, Fingerprint("abc"), Fingerprint("ab")
    assert [len(left_behind(autosaves, key)) for key in keys] == [1 - is_locked] * 2 + [0]


def test_work_is_not_offered_for_an_image_that_differs_only_in_a_corner(window, autosaves):
    one, other = np.zeros((2, 512, 512), np.float32)
    one[10:40, 10:40] = other[-40:-10, 10:40] = 1
    ucm.show(ucm.segment(one, "gradient"), window).delete((20, 20))
    crash(window, autosaves)
    for image in (other, one):
        ucm.show(ucm.segment(image, "gradient"), window)
        settle()
        assert (question(window) is None) == (image is other)


def test_a_write_that_was_cut_short_goes_once_nobody_is_writing(autosaves):
    (autosaves / ".partial-0a1b.ucm").write_bytes(b"PK")
    writing = AutosaveFile.new(autosaves, "abc")
    left_behind(autosaves)
    assert (autosaves / ".partial-0a1b.ucm").exists()
    writing.release()
    left_behind(autosaves)
    assert not any(autosaves.iterdir())


def test_an_autosave_of_release_0_2_comes_back(window, autosaves):
    folder = Path(__file__).parents[1] / "io" / "version-2"
    shutil.copytree(folder / "autosave", autosaves, dirs_exist_ok=True)
    view = ucm.show(ucm.segment(np.load(folder / "map.npy"), "contour-map"), window)
    settle()
    answer(window, "Restore")
    with np.load(folder / "shown.npz") as shown:
        assert np.array_equal(view.labels(), shown["autosave"])
    assert view.objects.query("locked")["class"].tolist() == ["cell"]
