import errno
import json
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skimage.data
import tifffile
import typer
from PIL import Image

import napari_ucm as ucm
from napari_ucm.cli.main import app, main
from napari_ucm.collection import run as batch
from napari_ucm.collection.members import distinct_stems
from napari_ucm.collection.run import segment_files
from napari_ucm.io.settings_file import save_settings
from napari_ucm.io.write.labels import write_labels
from napari_ucm.measure.filters import Keep

SETTINGS = ucm.Settings("gradient", regions=5)


def noise(seed, shape=(24, 32)):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(np.uint8)


def expected(image, regions=5, **options):
    return ucm.segment(image, "gradient", **options).cut(regions=regions)


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for index in (1, 2, 3):
        Image.fromarray(noise(index)).save(f"in/{index}.png")


@pytest.fixture
def run(capsys):
    """Run the command, check its exit status, and return all that it printed."""

    def command(line, status=0):
        defaults = "" if "--settings" in line else "--detector gradient --regions 5"
        with pytest.raises(SystemExit) as stop:
            main(["segment", *f"--out out {defaults} {line}".split()])
        printed = "".join(capsys.readouterr())
        assert (1 if isinstance(stop.value.code, str) else stop.value.code) == status, printed
        return printed + str(stop.value.code)

    return command


def results(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".napari-ucm")


def test_every_setting_and_detector_is_offered():
    options = {option.name: option for option in typer.main.get_command(app).commands["segment"].params}
    named = {"options": "option", "columns": "column", "tracking": "track"}
    assert {named.get(field.name, field.name) for field in fields(ucm.Settings)} - options.keys() == {"best"}
    assert all(name in options["detector"].help for name in ucm.DETECTORS)


def test_a_messy_folder(run, tmp_path):
    tifffile.imwrite("in/1.tif", noise(4))
    for name in ("Thumbs.db", ".DS_Store", "._2.png", "notes.txt", "[b]broken.jpg", "stack.czi"):
        (tmp_path / "in" / name).write_text("junk")
    printed = run("in in/2.png in/Thumbs.db missing*", status=1)
    assert "Failed: missing*, [b]broken.jpg, stack.czi" in printed
    assert results(tmp_path / "out") == ["1_png.tif", "1_tif.tif", "2.tif", "3.tif"]
    for name, seed in (("1_png", 1), ("1_tif", 4), ("2", 2), ("3", 3)):
        assert np.array_equal(tifffile.imread(f"out/{name}.tif"), expected(noise(seed)))


def test_no_two_results_share_a_name(tmp_path):
    names = ["p1/a.tif", "p2/a.tif", "p2/A.png", "p1_a.tif", "b.ome.tif"]
    assert distinct_stems([tmp_path / name for name in names]) == [
        "p1_a",
        "p2_a_tif",
        "p2_A_png",
        "p1_a_2",
        "b.ome",
    ]


def test_the_settings_file_gives_the_labels_of_the_api(run):
    stack = noise(0, (3, 2, 24, 32))
    metadata = {"axes": "ZCYX", "spacing": 3, "unit": "um"}
    tifffile.imwrite("a.tif", stack, imagej=True, resolution=(2, 4), metadata=metadata)
    settings = ucm.Settings(
        "gradient", {"scale": 2}, channel=1, slices=True, merge="depth", min_size=4, threshold=0.001
    )
    save_settings("settings.json", settings)
    series = ucm.segment(
        stack[:, 1], "gradient", (0.25, 0.5), slices=True, scale=2, merge="depth", min_size=4
    )
    run("a.tif --settings settings.json")
    file = ucm.read_image("out/a.tif")
    assert (file.axes, file.spacing, file.unit) == ("ZYX", (3, 0.25, 0.5), "µm")
    assert np.array_equal(file.data, series.cut(0.001))
    run("a.tif --settings settings.json --regions 3 --update")
    assert np.array_equal(tifffile.imread("out/a.tif"), series.cut(regions=3))
    assert ": done already" in run(
        "a.tif --regions 3 --option scale=2 --channel 1 --slices --merge depth --min-size 4"
    )


def test_unnamed_axes_are_shown_or_asked_for(run):
    np.save("a.npy", noise(0, (24, 32, 2)))
    np.save("b.npy", noise(0, (2, 2, 24, 32)))
    assert "24 × 32 × 2 was taken as YXC" in run("a.npy")
    assert "name its axes" in run("b.npy", status=1)
    assert "taken" not in run("a.npy --axes YXT --overwrite")
    assert np.array_equal(tifffile.imread("out/a.tif"), expected(noise(0, (24, 32, 2)), axes="YXT"))


def test_resume_after_an_interruption(run, tmp_path):
    def interrupt(outcome):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ucm.limit_threads(1):
        segment_files("in", "out", SETTINGS, report=interrupt)
    first = (tmp_path / "out/1.tif").stat().st_mtime_ns
    shutil.copytree("in", "copied", copy_function=shutil.copy)
    assert "2 written to out, 1 done already" in run("copied")
    assert "3 written" in run("in --export csv")
    assert (tmp_path / "out/1.tif").stat().st_mtime_ns == first


def test_another_result_is_neither_called_done_nor_replaced(run, tmp_path):
    run("in")
    assert run("in --regions 6", status=1).count("made with other settings") == 3
    Image.fromarray(noise(9)).save("in/1.png")
    write_labels("out/2.tif", np.array([[7]]))
    shutil.copy("in/3.png", "in/4.png")
    shutil.copy("out/3.tif", "out/4.tif")
    before = {name: (tmp_path / "out" / name).read_bytes() for name in results(tmp_path / "out")}
    printed = run("in", status=1)
    for reason in (
        "before the image changed",
        "changed since it was made",
        "nothing says",
        "3.png: done already",
    ):
        assert reason in printed
    assert before == {name: (tmp_path / "out" / name).read_bytes() for name in before}
    assert "Failed: 2.png, 4.png" in run("in --update", status=1)
    assert np.array_equal(tifffile.imread("out/1.tif"), expected(noise(9)))
    Image.fromarray(noise(8)).save("1.png")
    assert "made from another image" in run("1.png --update", status=1)
    run("in --overwrite")
    assert np.array_equal(tifffile.imread("out/2.tif"), expected(noise(2)))


def test_results_among_the_images_never_replace_one(run):
    tifffile.imwrite("in/4.tif", noise(4))
    assert "would replace the input" in run("in --out in --overwrite", status=1)
    assert np.array_equal(tifffile.imread("in/4.tif"), noise(4))
    assert "0 written to in, 3 done already, 1 failed" in run("in --out in", status=1)


def test_a_mask_for_each_image(run, tmp_path):
    (tmp_path / "masks").mkdir()
    mask = np.tri(24, 32, dtype=bool)
    Image.fromarray(mask).save("masks/1.png")
    write_labels("masks/2.tif", np.array([[1]]))
    printed = run("in --mask masks", status=1)
    assert np.array_equal(tifffile.imread("out/1.tif"), expected(noise(1), mask=mask))
    assert "mask has shape (1, 1)" in printed
    assert "one mask named 3" in printed
    Image.fromarray(~mask).save("masks/1.png")
    assert "other settings" in run("in/1.png --mask masks/1.png", status=1)


def test_filters_a_table_and_a_report(run, tmp_path):
    labels = np.zeros((24, 32), np.uint8)
    labels[:5, :5], labels[8:18, 8:18], labels[12, 12], labels[10:12, 24:26] = 1, 2, 0, 3
    tifffile.imwrite("a.tif", labels)
    save_settings("settings.json", ucm.Settings("labels", keep=(Keep("pixels", 500),)))
    run(
        "a.tif --settings settings.json --keep pixels=5: --keep touches_edge=0 "
        "--fill-holes --table all.csv --measure solidity --report all.html"
    )
    expected = np.zeros_like(labels)
    expected[8:18, 8:18] = 2
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), expected)
    assert pd.read_csv("all.csv")[["file", "index", "pixels", "solidity"]].values.tolist() == [
        ["a.tif", 2, 100, 1]
    ]
    assert "<b>1 region</b>" in (tmp_path / "all.html").read_text(encoding="utf-8")


def test_a_column_from_an_expression_is_tabled_summed_up_and_filtered_by(run):
    run("in")
    run("in --table all.csv --column light=mean_intensity*pixels --measure net_mean_intensity")
    table = pd.read_csv("all.csv")
    sums = [noise(seed).sum() for seed in (1, 2, 3)]
    assert table.groupby("file")["light"].sum().tolist() == pytest.approx(sums)
    assert (5 * pd.read_csv("all-summary.csv")["light_mean"]).tolist() == pytest.approx(sums)
    assert "net_mean_intensity" in table
    run("in --table all.csv --column light=mean_intensity*pixels --keep light=9000: --update")
    assert pd.read_csv("all.csv")["light"].tolist() == table["light"][table["light"] >= 9000].tolist()


def test_without_a_detector_all_files_get_one_and_another_kind_is_named(run, tmp_path):
    Image.fromarray(photo := skimage.data.astronaut()[::3, ::3]).save("a.png")
    Image.fromarray(skimage.data.coffee()[::4, ::4]).save("b.png")
    tifffile.imwrite("0.tif", labels := ucm.generate_tissue((96, 96))[1])
    save_settings("settings.json", ucm.Settings())
    printed = run("0.tif a.png b.png --settings settings.json")
    for words in ("It looks like a photo, so", "0.tif\n  It looks like existing labels, but", "Check: 0.tif"):
        assert words in printed
    for name, image in (("a", photo), ("0", labels)):
        np.testing.assert_array_equal(tifffile.imread(f"out/{name}.tif"), ucm.segment(image, "photo").cut())
    run("0.tif --settings settings.json --scale 2 --update")
    np.testing.assert_array_equal(tifffile.imread("out/0.tif"), ucm.segment(labels, scale=2).cut())


def test_one_cell_for_each_nucleus_of_a_named_channel(run):
    y, x = np.mgrid[:96, :96]
    distance = np.min(
        [np.hypot(y - row, x - column) for row, column in ((30, 30), (30, 62), (66, 46))], axis=0
    )
    image = (np.stack([distance < 17, distance < 7]) * 150 + noise(0, (2, 96, 96)) // 16).astype(np.uint8)
    tifffile.imwrite("a.ome.tif", image, metadata={"axes": "CYX", "Channel": {"Name": ["actin", "DAPI"]}})
    save_settings("settings.json", ucm.Settings())
    run("a.ome.tif --settings settings.json --nuclei DAPI --table all.csv")
    np.testing.assert_array_equal(
        tifffile.imread("out/a.ome.tif"), ucm.segment(image, "cells", axes="CYX", nuclei=1).cut()
    )
    assert any("nucleus" in column for column in pd.read_csv("all.csv"))
    assert "no channel 'GFP'" in run("a.ome.tif --settings settings.json --nuclei GFP --update", status=1)


def test_exports(run, tmp_path):
    run("**/1.png --spacing 2,2 --unit nm --format png --export csv,coco,geojson --export mat,ucm")
    assert results(tmp_path / "out") == ["1.csv", "1.geojson", "1.json", "1.mat", "1.png", "1.ucm"]
    labels, table = ucm.read_image("out/1.png").data, pd.read_csv("out/1.csv")
    assert table["area"].tolist() == (4 * np.bincount(labels.ravel())[1:]).tolist()
    assert set(table["unit"]) == {"nm"}
    assert json.loads((tmp_path / "out/1.json").read_text())["images"][0]["file_name"] == "1.png"
    saved = ucm.load("out/1.ucm")
    assert np.array_equal(saved.cut(regions=saved.annotations.regions), labels)
    ucm.export("again.csv", saved)
    assert pd.read_csv("again.csv").equals(table)


def test_an_export_that_cannot_be_made_spares_the_others(run, tmp_path):
    np.save("a.npy", noise(0, (2, 24, 32)))
    assert "COCO describes 2D images" in run("a.npy --axes TYX --export coco,csv,ucm", status=1)
    assert results(tmp_path / "out") == ["a.csv", "a.tif", "a.ucm"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in --detector nothing", "no detector 'nothing'"),
        ("in --option blur=2", "no setting 'blur'"),
        ("in --option scale=wide", "wrong kind"),
        ("in --threshold 0.1", "not both"),
        ("in --spacing 1,0", "greater than 0"),
        ("in --keep pixels", "COLUMN"),
        ("in --keep roundnes=1:", "roundnes"),
        ("in --measure colour", "colour"),
        ("in --table in/1.png", "is a .csv file"),
        ("in --report nowhere/a.html", "no folder"),
        ("in --export xls", "no format 'xls'"),
        ("in --mask absent.png", "no mask"),
        ("absent", "no image in absent"),
    ],
)
def test_a_wrong_argument_stops_before_any_work(run, tmp_path, line, message):
    assert message in run(line, status=1)
    assert not (tmp_path / "out").exists()


def test_files_too_large_to_share_memory_take_turns(monkeypatch):
    def steps(folder):
        seen = []
        with ucm.limit_threads(2):
            segment_files("in", folder, SETTINGS, progress=lambda step, done: seen.append(step))
        return [step for step in seen if "Detecting" in step]

    assert steps("together") == []
    monkeypatch.setattr(batch, "free_memory", lambda: 200_000)
    assert steps("in turn") == [f"{count} of 3 files: Detecting contours" for count in range(3)]


def test_an_image_that_spans_files_is_done_once(run, tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    sizes = 'DimensionOrder="XYZCT" Type="uint8" SizeX="32" SizeY="24" SizeZ="2" SizeC="1" SizeT="1"'

    def save(z, seed):
        xml = f'<OME UUID="urn:uuid:{z}"><Image ID="0"><Pixels {sizes}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(f"z{z}.ome.tif", noise(seed), description=xml, metadata=None)

    save(0, 0)
    save(1, 1)
    assert "spans 2 files" in run("z*.tif")
    assert results(tmp_path / "out") == ["z0.ome.tif"]
    assert np.array_equal(tifffile.imread("out/z0.ome.tif"), expected(np.stack([noise(0), noise(1)])))
    save(1, 2)
    assert "before the image changed" in run("z*.tif", status=1)
    (tmp_path / "z1.ome.tif").unlink()
    assert "declares 2 planes and holds 1" in run("z*.tif --overwrite", status=1)


@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_ome_zarr_in_and_out(run, tmp_path, axes):
    image, spacing = noise(0, (3, 24, 32)), (2, 0.5, 0.5)["Z" not in axes :]
    ucm.export("a.ome.zarr", image, axes=axes, spacing=spacing, unit="um")
    run("a.ome.zarr --export tif,csv,ucm")
    for name in ("a.ome.zarr", "a.tif"):
        file = ucm.read_image(f"out/{name}")
        assert (file.axes, file.spacing, file.unit) == (axes, spacing, "µm")
        assert np.array_equal(np.asarray(file.data), expected(image, axes=axes, spacing=spacing))
    assert np.array_equal(np.asarray(ucm.load("out/a.ucm").cut(regions=5)), file.data)
    assert pd.read_csv("out/a.csv")["pixels"].sum() == image.size
    assert ": done already" in run("a.ome.zarr --export tif,csv,ucm")
    run("a.ome.zarr --regions 6 --update")


def test_a_full_disk_keeps_the_earlier_result(run, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    run("in/1.png")
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert f"{Path('out/1.tif')}: No space left" in run("in/1.png --regions 6 --overwrite", status=1)
    assert ": done already" in run("in/1.png")


def test_a_learned_detector_counts_by_its_content(run, tmp_path):
    image, truth = ucm.generate_tissue((96, 96), cell=14)
    detector = ucm.learn(image, truth)
    (tmp_path / "old").mkdir()
    detector.save("old/cells.ucmdetector")
    save_settings("old/settings.json", ucm.Settings("old/cells.ucmdetector"))
    np.save("a.npy", image)
    run("a.npy --settings old/settings.json")
    assert np.array_equal(tifffile.imread("out/a.tif"), ucm.segment(image, detector).cut())
    (tmp_path / "old").rename("new")
    assert ": done already" in run("a.npy --settings new/settings.json")
    ucm.learn(255 - image, truth).save("new/cells.ucmdetector")
    assert "other settings" in run("a.npy --settings new/settings.json", status=1)


def test_an_update_renews_the_exports_of_an_earlier_run(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ucm.generate_tissue((64, 64))[0])
    ucm.segment_files(tmp_path / "a.tif", tmp_path / "out", ucm.Settings(regions=3), exports=["ucm"])
    ucm.segment_files(tmp_path / "a.tif", tmp_path / "out", ucm.Settings(regions=5), update=True)
    assert ucm.load(tmp_path / "out/a.ucm").annotations.regions == 5


def test_a_photo_needs_none_of_the_slow_libraries():
    Image.fromarray(skimage.data.astronaut()[::2, ::2]).save("a.jpg")
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from napari_ucm.cli.main import main; main(['segment', 'a.jpg', '-o', 'out'])"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.split()
    slow = b"pandas dask shapely scipy.ndimage zarr matplotlib napari pycocotools roifile orjson"
    assert b"napari_ucm.collection.job" in loaded
    assert set(slow.split()) & set(loaded) == set()
    # `skimage` itself is a stub that loads each of its packages on first use.
    assert [name for name in loaded if name.startswith(b"skimage.") and name[8:9] != b"_"] == []
