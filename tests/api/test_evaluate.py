import json

import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import napari_ucm as ucm
from napari_ucm.cli.main import main
from napari_ucm.image.tissue import generate_tissue
from napari_ucm.io.write.labels import write_labels
from napari_ucm.metrics.boundary import corners


@pytest.mark.parametrize(("case", "folder"), [(1, "ucm2"), (2, "png"), (3, "segs"), (4, "segs"), (5, "segs")])
def test_berkeleys_selftest(data, case, folder):
    root = data / "bsds500/selftest"
    summary = ucm.evaluate(root / folder, root / "groundTruth", thresholds=5, boundaries=case != 5)

    def expected(name):
        return np.loadtxt(root / f"test_{case}" / f"eval_{name}.txt")

    if case != 5:
        keys = "threshold", "recall", "precision", "ods", "ois_recall", "ois_precision", "ois", "ap"
        assert [summary.boundary[key] for key in keys] == pytest.approx(expected("bdry"), abs=0.002)
        curves = [summary.curves[f"boundary_{name}"] for name in ("recall", "precision", "f")]
        assert np.transpose(curves) == pytest.approx(expected("bdry_thr")[:, 1:], abs=0.002)
    if case not in (2, 3):
        covering = [summary.covering[key] for key in ("threshold", "ods", "ois", "best")]
        assert covering == pytest.approx(expected("cover"), abs=1e-4)
        figures = [summary[name][key] for name in ("pri", "vi") for key in ("threshold", "ods", "ois")]
        assert figures == pytest.approx(expected("RI_VOI"), abs=1e-4)


def test_the_published_figures_on_val(data):
    summary = ucm.evaluate(data / "bsds500/ucm2/val", data / "bsds500/groundTruth/val")
    assert [summary.boundary[key] for key in ("ods", "ois", "ap")] == pytest.approx(
        [0.711, 0.739, 0.732], abs=0.002
    )
    assert [summary.covering["ods"], summary.pri["ods"]] == pytest.approx([0.588, 0.807], abs=0.001)
    assert summary.vi["ods"] == pytest.approx(1.65, abs=0.005)
    people = [summary.people[name]["ods"] for name in ("boundary", "covering", "pri", "vi")]
    people += [summary.people.at_peoples_count[name] for name in ("gce", "lce", "size_variation")]
    assert people == pytest.approx([0.787, 0.728, 0.867, 1.161, 0.084, 0.053, 0.130], abs=0.002)


@pytest.fixture(scope="module")
def tissues():
    return {name: generate_tissue((200, 240), seed=seed) for seed, name in enumerate(("=a", "b"))}


@pytest.fixture
def folders(tmp_path, tissues):
    results, truth = tmp_path / "results", tmp_path / "truth"
    results.mkdir(), truth.mkdir()
    for name, (_, cells) in tissues.items():
        write_labels(truth / f"{name}.tif", cells)
    return results, truth


def test_the_command_writes_json_csv_and_figures(folders, tissues, tmp_path, capsys):
    for name, (_, cells) in tissues.items():
        write_labels(folders[0] / f"{name}.png", cells // 2)
    out = tmp_path / "new"
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", *map(str, folders), "--json", str(out / "a.json"), "--plots", str(out)])
    vis = [ucm.compare(cells // 2, cells).vi for _, cells in tissues.values()]
    assert json.loads((out / "a.json").read_text())["vi"]["ods"] == pytest.approx(np.mean(vis))
    table = pd.read_csv(out / "by_image.csv")
    assert (table["image"].tolist(), table["vi"].tolist()) == (["'=a", "b"], pytest.approx(vis))
    assert all(iio.imread(out / name).std() > 0 for name in ("precision_recall.png", "gce_lce.png"))
    assert f"{np.mean(vis):.4f}" in capsys.readouterr().out


def test_saved_hierarchies_are_scored_on_their_own_scale(folders, tissues):
    trees = {name: ucm.build(ndimage.gaussian_filter(image, 1.5)) for name, (image, _) in tissues.items()}
    for name, tree in trees.items():
        tree.save(folders[0] / f"{name}.ucm")
    reports = []
    summary = ucm.evaluate(*folders, progress=lambda step, done: reports.append(done))
    threshold = summary.vi["threshold"]
    vis = [ucm.compare(tree.cut(threshold), tissues[name][1]).vi for name, tree in trees.items()]
    assert summary.vi["ods"] == pytest.approx(np.mean(vis))
    assert threshold > 1 > summary.vi["ods"]
    assert max(reports) == 1


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [
        (".png", lambda lines: lines * np.uint8(200)),
        (".png", lambda lines: lines.astype(np.uint8)),
        (".png", lambda lines: lines * np.uint16(40_000)),
        (".png", lambda lines: np.dstack([lines * np.uint8(200)] * 3)),
        (".tif", lambda lines: lines * np.float32(0.003)),
    ],
)
def test_contour_images_have_only_boundary_figures(folders, tissues, suffix, stored):
    for name, (_, cells) in tissues.items():
        iio.imwrite(folders[0] / f"{name}{suffix}", stored(corners(cells)))
    summary = ucm.evaluate(*folders, thresholds=9)
    assert (summary.boundary["ods"], summary.covering["ods"]) == (1, None)


def test_thick_dark_contours_are_inverted_and_thinned(folders, tissues):
    for name, (_, cells) in tissues.items():
        thick = ndimage.gaussian_filter(corners(cells) * 1.0, 2)
        iio.imwrite(folders[0] / f"{name}.png", (255 - 255 * (thick / thick.max()) ** 2).astype(np.uint8))
    with pytest.raises(ValueError, match=r"a\.png.*--invert"):
        ucm.evaluate(*folders)
    assert ucm.evaluate(*folders, invert=True, nms=True, thresholds=19).boundary["ods"] > 0.95


def test_each_frame_of_a_movie_is_an_image(tmp_path, tissues):
    movie = np.stack([cells for _, cells in tissues.values()])
    write_labels(tmp_path / "truth.tif", movie + np.array([0, 500])[:, None, None], "TYX")
    write_labels(tmp_path / "movie.tif", movie, "TYX")
    write_labels(tmp_path / "stack.tif", movie, "ZYX")
    summary = ucm.evaluate(tmp_path / "movie.tif", tmp_path / "truth.tif")
    assert ([image.name for image in summary.images], summary.vi["ods"]) == (["movie[0]", "movie[1]"], 0)
    assert ucm.evaluate(tmp_path / "stack.tif", tmp_path / "truth.tif").vi["ods"] > 0.9
    assert ucm.evaluate(tmp_path / "stack.tif", tmp_path / "truth.tif", slices=True).vi["ods"] == 0


def test_membranes_are_pointed_out_and_can_be_ignored(folders, tissues):
    for name, (_, cells) in tissues.items():
        write_labels(folders[0] / f"{name}.tif", cells)
        write_labels(folders[1] / f"{name}.tif", cells * ~corners(cells))
    assert "looks like membranes" in repr(ucm.evaluate(*folders))
    assert ucm.evaluate(*folders, ignore=0).vi["ods"] == 0


def test_a_bad_file_is_named(folders, tissues):
    image, cells = tissues["b"]
    write_labels(folders[0] / "=a.tif", cells)
    write_labels(folders[0] / "b.tif", cells[:50])
    with pytest.raises(ValueError, match=r"b\.tif.*\(200, 240\).*\(50, 240\)"):
        ucm.evaluate(*folders)
    iio.imwrite(folders[1] / "b.tif", image)
    with pytest.raises(ValueError, match=r"b\.tif looks like an image of intensities"):
        ucm.evaluate(*folders)
    (folders[0] / "b.tif").write_bytes(b"II*\0 cut short")
    with pytest.raises(ValueError, match=r"Cannot read .*b\.tif"):
        ucm.evaluate(*folders)


def test_a_mask_of_many_objects_is_pointed_out(tmp_path):
    objects = np.kron(np.arange(1, 10).reshape(3, 3), np.pad(np.ones((8, 8), int), 2)).astype(np.uint8)
    for name, labels in (("objects", objects), ("mask", np.uint8(255) * (objects > 0))):
        ucm.export(tmp_path / f"{name}.png", labels)
    for truth, is_mask in (("objects", False), ("mask", True)):
        notes = ucm.evaluate(tmp_path / "objects.png", tmp_path / f"{truth}.png", kind="labels").notes
        assert any("are masks" in note for note in notes) == is_mask


def test_lists_in_memory_score_as_their_files_do(folders, tissues):
    truths = [cells for _, cells in tissues.values()]
    trees = [ucm.build(ndimage.gaussian_filter(image, 1.5)) for image, _ in tissues.values()]
    for name, tree in zip(tissues, trees, strict=True):
        tree.save(folders[0] / f"{name}.ucm")
    ours, files = ucm.evaluate(trees, truths, thresholds=9), ucm.evaluate(*folders, thresholds=9)
    assert (ours.vi, ours.boundary) == (files.vi, files.boundary)
    halves = ucm.evaluate({"a": truths[0] // 2}, {"a": [truths[0], truths[0]]})
    assert halves.vi["ods"] == pytest.approx(ucm.compare(truths[0] // 2, truths[0]).vi)
    assert ucm.evaluate([corners(truths[0]) * 0.5], truths[:1], thresholds=3).boundary["ods"] == 1
    with pytest.raises(ValueError, match="2 results and 1 truths"):
        ucm.evaluate(trees, truths[:1])


def test_filtered_work_is_scored_as_it_stands(tmp_path):
    editor = ucm.Editor(tree := ucm.from_labels(np.array([[1, 1, 1, 2, 3, 3, 3]] * 4)))
    editor.filter(ucm.Keep("pixels", 5))
    tree.save(path := tmp_path / "a.ucm")
    for work in (tree, path):
        assert "as it stands" in ucm.evaluate([work], [editor.labels()]).notes[0]
