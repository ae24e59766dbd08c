"""One table and one report for all images, which follow the user's corrections."""

import base64
import io
import os
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage.measure import regionprops_table

import napari_ucm as ucm
from napari_ucm.collection.collection import Collection
from napari_ucm.collection.outcomes import Card, ranked

SETTINGS = ucm.Settings("gradient", regions=5)


def run(settings=SETTINGS, **options):
    outcomes = ucm.segment_files("in/**", "out", settings, table="all.csv", html="all.html", **options)
    return [outcome.status for outcome in outcomes]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.titles, self.pictures, self.text = [], [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "img":
            content = base64.b64decode(dict(attributes)["src"].partition(",")[2])
            self.pictures.append(np.asarray(Image.open(io.BytesIO(content))))

    def handle_data(self, text):
        self.text += text
        if self.tags[-1:] == ["h3"]:
            self.titles.append(text)
            self.tags.append("")


def correct(path):
    """Delete the region at the corner, and name another."""
    editor = ucm.Editor(tree := ucm.load(path))
    editor.delete((0, 0))
    editor.classify(int(editor.labels().max()), "<script>=1+1")
    tree.save(path)
    return editor.labels()


def test_the_table_has_the_rows_of_every_image(save):
    images = {
        "p1/a.png": save("in/p1/a.png", 1),
        "p2/a.png": save("in/p2/a.png", 2),
        "é.png": save("in/é.png", 3),
    }
    Path("in/broken.png").write_text("junk")
    for _ in ("made", "found"):
        run(properties=["intensity_max"])
        table = pd.read_csv("all.csv")
        assert set(table["file"]) == images.keys()
        for name, image in images.items():
            labels = ucm.segment(image, "gradient").cut(regions=5)
            expected = pd.DataFrame(
                regionprops_table(labels, image, ["label", "area", "intensity_mean", "intensity_max"])
            )
            rows = table[table["file"] == name][["index", "pixels", "mean_intensity", "intensity_max"]]
            np.testing.assert_allclose(rows, expected)
        Path("all.csv").unlink()
    run(properties=["solidity"])
    assert "solidity" in pd.read_csv("all.csv")
    assert set(run(replace(SETTINGS, regions=3))) == {"failed"}
    assert pd.read_csv("all.csv").empty  # and not the rows of other settings


def test_images_with_other_columns_share_the_table(save):
    save("in/=1+1.png")
    np.save("in/volume.npy", np.random.default_rng(0).random((5, 8, 9)))
    assert run(exports=["coco"]) == ["written", "failed"]  # COCO has no volumes
    table = pd.read_csv("all.csv").groupby("file").count()
    assert table[["area", "volume"]].T.to_dict("list") == {"'=1+1.png": [5, 0], "volume.npy": [0, 5]}


def test_everything_follows_a_correction_and_no_run_undoes_it(save):
    save("in/a.png", 1)
    save("in/b.png", 2)
    run(exports=["ucm", "png"])
    corrected = correct("out/a.ucm")
    other, marks = replace(SETTINGS, regions=7), Path("out/a.ucm").read_bytes()
    for settings, options in (
        (SETTINGS, {}),
        (other, {"update": True}),
        (other, {"overwrite": True}),
        (other, {}),
    ):
        assert "failed" not in run(settings, **options)
        tree = ucm.load("out/a.ucm")
        tree.annotations.regions = settings.regions
        for name in ("a.tif", "a.png"):
            labels = ucm.read_labels(f"out/{name}")
            np.testing.assert_array_equal(labels, ucm.Editor(tree).labels())
            np.testing.assert_array_equal(labels == 0, corrected == 0)
        table = pd.read_csv("all.csv")
        assert table.groupby("file").size().tolist() == [ucm.Editor(tree).count(), settings.regions]
        assert "<script>=1+1" in set(table["class"])
    assert Path("out/a.ucm").read_bytes() == marks
    page = Page("all.html")
    assert page.titles == ["b.png", "a.png"]
    assert "1 <script>=1+1" in page.text
    assert "script" not in page.tags
    Path("out/a.ucm").unlink()
    assert run(other, update=True)[0] == "failed"  # the labels are now all that holds the corrections


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such file name")
def test_the_report_shows_outlines_and_keeps_names_as_text(save):
    image = np.zeros((40, 80), np.uint8)
    image[:, 20:] = 200
    name = '<img src=x onerror="a">&amp;'
    save("in/x.png")
    Image.fromarray(image).save(f"in/{name}.png")
    Path("in/x.png").rename("in/<i>.png").write_text("junk")
    run(ucm.Settings("gradient", {"scale": 1.25}, regions=2))
    page = Page("all.html")
    assert page.titles == [f"{name}.png"]
    assert "scale1.25" in page.text
    assert "<i>.pngFailed." in page.text
    (picture,) = page.pictures
    yellow = np.flatnonzero((picture[..., 0].astype(int) - picture[..., 2] > 100).all(axis=0))
    assert picture.shape == (240, 480, 3)
    assert len(yellow) == 1
    assert abs(yellow[0] - 120) <= 7


def test_the_unusual_come_first_then_the_least_sure():
    usual = Card(100, 10**6, 400, 0.5, 0.1)
    changes = [
        {},
        {"corrected": True, "doubt": 1},
        {"doubt": 0.3},
        {"count": 110},
        {"count": 20},
        {"count": 0},
    ]
    changes.append({"warnings": ["Another kind"]})
    ranks = ranked({str(at): replace(usual, **change) for at, change in enumerate(changes)})
    assert "".join(ranks) == "5462031"
    assert list(ranks.values())[:4] == [["Nothing found"], ["Unusually few regions"], ["Another kind"], []]


def test_a_batch_is_found_again_where_it_has_moved(save, tmp_path):
    save("old/in/a.png")
    ucm.segment_files(
        "old/in/*.png", "old/out", SETTINGS, exports=["csv"], table="old/all.csv", mask="old/in/a.png"
    )
    new = Path(shutil.move("old", "new")).resolve()
    expected = Collection(
        (new / "in/*.png",),
        new / "out",
        new / "out",
        SETTINGS,
        exports=("csv",),
        table=new / "all.csv",
        summary=new / "all-summary.csv",
        mask=new / "in/a.png",
    )
    assert Collection.open(new / "out") == expected
    (new / "out/.napari-ucm/batch.json").write_text('{"version": 1, "settings": []}')
    with pytest.raises(ValueError, match="Cannot read the recipe"):
        Collection.open(new / "out")
