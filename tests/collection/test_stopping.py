"""A batch that is cancelled or killed goes on where it stopped."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from kills import litter, states_of

import napari_ucm as ucm


def run(out, regions, **options):
    (outcome,) = ucm.segment_files(
        "a.png", out, ucm.Settings("gradient", regions=regions), exports=["zarr", "ucm"], **options
    )
    return outcome


@pytest.mark.parametrize("earlier", [False, True])
def test_the_same_command_resumes_after_a_kill_at_any_point(save, earlier):
    expected, out = ucm.segment(save("a.png"), "gradient").cut(regions=6), Path("out")
    run(out, 4) if earlier else out.mkdir()
    states = states_of(out, lambda: run(out, 6, update=earlier))
    assert len(states) > 10
    for state in states:
        assert run(state, 6, update=earlier).error == ""
        for name in ("a.tif", "a.ome.zarr"):
            np.testing.assert_array_equal(ucm.read_image(state / name).data, expected)
        assert ucm.load(state / "a.ucm").annotations.regions == 6


def test_what_a_file_browser_leaves_in_a_result_changes_nothing(save):
    save("a.png")
    run("out", 4)
    litter(Path("out"))
    assert run("out", 4).status == "skipped"
    assert run("out", 5, update=True).status == "written"


def test_a_folder_that_is_no_result_is_never_replaced(save):
    save("a.png")
    save("out/a.ome.zarr/precious.png")
    assert "something other than labels" in run("out", 4, overwrite=True).error
    shutil.rmtree("out/a.ome.zarr")
    assert run("out", 4).status == "written"


@pytest.mark.parametrize("threads", [1, 2])
def test_a_cancel_is_no_failure_of_a_file(save, threads):
    calls, outcomes = [], []

    def progress(step, done):
        calls.append(step)
        if len(calls) > 8:
            raise InterruptedError

    for name in "abc":
        save(f"in/{name}.png")
    with pytest.raises(InterruptedError), ucm.limit_threads(threads):
        ucm.segment_files("in", "out", ucm.Settings("gradient"), report=outcomes.append, progress=progress)
    assert not [outcome for outcome in outcomes if outcome.error]
    assert len(list(Path("out").glob("*.tif"))) < 3


def test_a_result_that_is_edited_while_the_batch_runs_is_kept(save):
    def edit(step, done):
        if "Reading" in step:
            Path("out/a.ucm").write_text("saved just now")

    save("a.png")
    run("out", 4)
    assert "a.ucm was changed while" in run("out", 5, update=True, progress=edit).error
    assert Path("out/a.ucm").read_text() == "saved just now"
