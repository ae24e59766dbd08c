import json

import imageio.v3 as iio
import numpy as np
import pytest
from scipy.io import savemat

from napari_ucm.cli.main import main
from napari_ucm.papers import experiments
from napari_ucm.papers.experiments import ROWS, run_experiments

QUICK = ["people", "canny", "pyramid"]


def write_photo(folder, name, seed):
    """Two halves, which one person draws as they are, and the other with the left one cut in two."""
    halves = np.kron([[1, 2]], np.ones((48, 32), np.uint16)).astype(np.uint16)
    thirds = halves + (2 * (halves == 1) * (np.arange(48) < 24)[:, None]).astype(np.uint16)
    colours = np.array([(0, 0, 0), (60, 40, 40), (150, 210, 220)])
    noise = np.random.default_rng(seed).normal(0, 3, (48, 64, 3))
    iio.imwrite(folder / f"images/val/{name}.png", (colours[halves] + noise).astype(np.uint8))
    people = np.array([[{"Segmentation": labels} for labels in (halves, thirds)]], object)
    savemat(folder / f"groundTruth/val/{name}.mat", {"groundTruth": people})


@pytest.fixture
def bsds(tmp_path):
    for part in ("images", "groundTruth"):
        (tmp_path / "bsds" / part / "val").mkdir(parents=True)
    for seed, name in enumerate("ab"):
        write_photo(tmp_path / "bsds", name, seed)
    (tmp_path / "bsds/images/val/Thumbs.db").write_bytes(b"junk")
    return tmp_path / "bsds"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("napari_ucm.papers.experiments.save_figure", lambda *_: None)


def written(out):
    return {(path.parent.name, path.stem): path.stat().st_ino for path in out.glob("scores/val/*/*.json")}


def test_the_command_makes_every_table_and_figure(bsds, tmp_path, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["experiments", str(bsds), "--out", str(tmp_path / "out")])
    assert stopped.value.code == 0
    rows = json.loads((tmp_path / "out/results.json").read_text())["rows"]
    assert list(rows) == list(ROWS)
    # The two halves cover one person fully, and the other's quarters by half: (1 + 0.75) / 2.
    for name in ("gpb", "mpb", "mean-shift", "felzenszwalb", "canny", "ncuts", "pyramid"):
        assert rows[name]["result"]["covering"]["ois"] == pytest.approx(0.875, abs=0.02), name
    assert rows["people"]["result"]["vi"]["ods"] == pytest.approx(0.5)
    assert rows["grey-ncuts"]["result"]["at_peoples_count"]["regions"] == 2
    tables = (tmp_path / "out/tables.md").read_text("utf-8")
    assert "0.500 (1.16)" in tables
    assert tables in capsys.readouterr().out
    for name in ("precision_recall", "before_and_after", "consistency"):
        assert iio.imread(tmp_path / f"out/{name}.png").std() > 5


@pytest.mark.usefixtures("no_figures")
def test_a_second_run_does_only_what_is_missing_or_stale(bsds, tmp_path):
    out = tmp_path / "out"
    whole = run_experiments(bsds, tmp_path / "at once", methods=QUICK)
    run_experiments(bsds, out, methods=QUICK, limit=1)
    first = written(out)
    assert repr(run_experiments(bsds, out, methods=QUICK)) == repr(whole)
    second = written(out)
    assert first.items() < second.items()

    write_photo(bsds, "b", seed=9)
    (out / "scores/val/canny/a.json").write_text('{"stamp"')
    run_experiments(bsds, out, methods=QUICK)
    unchanged = {key for key, _ in second.items() & written(out).items()}
    assert unchanged == {("people", "a"), ("pyramid", "a")}


@pytest.mark.usefixtures("no_figures")
def test_redo_replaces_one_row(bsds, tmp_path, monkeypatch):
    before = run_experiments(bsds, tmp_path, methods=QUICK).summaries
    monkeypatch.setitem(experiments.ROWS, "pyramid", ROWS["people"])
    monkeypatch.setitem(experiments.ROWS, "canny", ROWS["people"])
    after = run_experiments(bsds, tmp_path, methods=QUICK, redo=["pyramid"]).summaries
    assert after["pyramid"]["result"].figures == before["people"]["result"].figures
    assert after["canny"]["result"].figures == before["canny"]["result"].figures


def test_mistakes_are_named_before_any_work(bsds, tmp_path):
    with pytest.raises(ValueError, match="no method 'gbp'"):
        run_experiments(bsds, tmp_path / "out", methods=["gbp"])
    with pytest.raises(FileNotFoundError, match="holds images and groundTruth"):
        run_experiments(bsds / "images", tmp_path / "out")
    (bsds / "groundTruth/val/b.mat").unlink()
    with pytest.raises(FileNotFoundError, match=r"for the photo b\.png"):
        run_experiments(bsds, tmp_path / "out")
    assert not (tmp_path / "out").exists()
