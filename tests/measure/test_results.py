"""A result is measured from sums over its leaves. The oracle is scikit-image on the drawn labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import regionprops_table
from skimage.segmentation import clear_border

import napari_ucm as ucm
from napari_ucm.api.pipeline import BuildOptions, segment_source
from napari_ucm.api.result import as_result
from napari_ucm.core.runs import Runs
from napari_ucm.editing.source import Source
from napari_ucm.measure import pieces

NAMES = [
    "label",
    "num_pixels",
    "bbox",
    "axis_major_length",
    "intensity_mean",
    "intensity_std",
    "intensity_min",
]


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(pieces, "TILE_PIXELS", 256)


def smooth(shape, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 1.5).astype(np.float32)


def editor_of(image, limits=None, mask=None, **settings):
    source = Source(settings=ucm.Settings("gradient", **settings), image=image, mask=mask)
    return ucm.Editor(segment_source(source, limits))


def check(editor, image, spacing):
    labels = np.asarray(editor.labels())
    expected = pd.DataFrame(regionprops_table(labels, image.astype(float), NAMES, spacing=spacing))
    np.testing.assert_allclose(
        ucm.region_table(editor, properties=NAMES)[expected.columns], expected, atol=1e-7
    )
    pd.testing.assert_frame_equal(ucm.neighbour_table(editor), ucm.neighbour_table(labels, spacing=spacing))


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([(30, 37), (7, 12, 14)]))
def test_the_table_follows_the_level_and_every_edit(seed, shape):
    random, image, spacing = np.random.default_rng(seed), smooth(shape, seed), (2, 0.5, 1)[: len(shape)]
    editor = editor_of(image, mask=smooth(shape, 100) > 0.45, spacing=spacing)
    for label in (900, 0, 900):
        editor.annotations.regions = int(random.integers(3, 15))
        check(editor, image, spacing)
        stroke = np.zeros(shape, bool)
        start = random.integers(stroke.size)
        stroke.flat[start : start + random.integers(1, 200)] = True  # runs that wrap to the next row
        editor.paint(stroke, label)
        check(editor, image, spacing)
    editor.undo()
    check(editor, image, spacing)


def test_stored_leaves_give_the_same_table_and_are_read_once(monkeypatch):
    image = smooth((40, 50))
    editor = editor_of(image, BuildOptions(blockwise=True, block=24), spacing=(2, 1))
    editor.paint(np.eye(40, 50, dtype=bool), 900)
    check(editor, image, (2, 1))
    monkeypatch.setattr(type(editor.document.tree().finest), "read", None)
    editor.annotations.regions = 3
    assert len(ucm.region_table(editor, properties=[*NAMES, "neighbours"])) == 4


def test_a_movie_brings_its_frames_channel_names_and_classes():
    movie = smooth((2, 2, 20, 20))
    document = segment_source(
        Source(
            settings=ucm.Settings("gradient", axes="TCYX", regions=3), image=movie, channels=("DAPI", "GFP")
        )
    )
    series = ucm.Series(document)
    ucm.Editor(series).classify(2, "dividing", frame=1)
    table, labels = ucm.region_table(series), ucm.Editor(series).labels()
    assert list(table)[:3] == ["index", "t", "class"]
    assert table["class"].tolist() == ["", "", "", "", "dividing", ""]
    means = [movie[t, 1][labels[t] == label].mean() for t in (0, 1) for label in (1, 2, 3)]
    np.testing.assert_allclose(table["mean_intensity_GFP"], means, rtol=1e-6)
    np.testing.assert_allclose(ucm.region_table(series[1])["mean_intensity_GFP"], means[3:], rtol=1e-6)


def test_a_contour_map_gives_intensities_only_if_asked():
    contours = smooth((20, 20))
    tree = segment_source(Source(settings=ucm.Settings("contour-map"), image=contours))
    assert "mean_intensity" not in ucm.region_table(tree)
    assert "mean_intensity" in ucm.region_table(tree, image=contours)


def test_nuclei_divide_the_regions_of_a_result():
    image, nuclei = smooth((30, 30)), (smooth((30, 30), 1) > 0.52) * 300
    plain = ucm.segment(image, "gradient")
    tree = ucm.Hierarchy.of_tree(replace(plain.document.tree(), nuclei=Runs.of_array(nuclei)))
    editor = ucm.Editor(tree)
    editor.paint(np.tri(30, k=-20, dtype=bool), 900)
    table, labels = ucm.region_table(editor, image=image), editor.labels()
    assert table["nucleus_area"].tolist() == [np.count_nonzero(nuclei[labels == i]) for i in table["index"]]
    pd.testing.assert_frame_equal(table, ucm.region_table(labels, image=image, nuclei=nuclei))


def test_corrected_nuclei_outlast_a_patch_such_as_a_tracks_mend():
    editor = ucm.Editor(ucm.from_labels(np.kron([[1, 2]], np.ones((8, 8), int))))
    editor.paint_nuclei(np.eye(8, 16, dtype=bool))
    frame = as_result(editor)[()]
    mended = replace(frame, pieces=frame.pieces.covered(Runs.of_pixels(np.array([15]), 3)))
    assert mended.table()["nucleus_area"].tolist() == [8, 0, 0]


def test_a_filled_hole_is_no_background():
    labels, image = np.zeros((30, 30), int), np.ones((30, 30))
    labels[3:27, 3:27], labels[5:25, 5:25], image[3:27, 3:27] = 1, 0, 9
    editor = ucm.Editor(ucm.from_labels(labels))
    editor.filter(fill_holes=True)
    table = ucm.region_table(editor, image=image, properties=["background_intensity"])
    assert table["background_intensity"].tolist() == [1]


def test_filters_keep_what_the_table_says_and_are_saved_and_undone(tmp_path):
    image = smooth((60, 60))
    editor = editor_of(image)
    editor.annotations.regions = 60
    before, bright = editor.labels(), float(image.mean())
    editor.filter(
        [ucm.Keep.parse("touches_edge=0"), ucm.Keep("pixels", 20), ucm.Keep("mean_intensity", bright)]
    )
    inner = clear_border(before)
    kept = [
        i for i in np.unique(inner)[1:] if (inner == i).sum() >= 20 and image[inner == i].mean() >= bright
    ]
    assert kept
    np.testing.assert_array_equal(editor.labels(), before * np.isin(before, kept))
    ucm.Hierarchy(editor.document).save(tmp_path / "a.ucm")
    assert ucm.region_table(ucm.load(tmp_path / "a.ucm"))["index"].tolist() == kept
    editor.undo()
    np.testing.assert_array_equal(editor.labels(), before)


def test_a_dropped_speck_is_filled_but_the_mask_is_not():
    mask, speck = np.ones((12, 12), bool), np.zeros((12, 12), bool)
    mask[3, 3], speck[7, 7:9] = False, True
    editor = ucm.Editor(ucm.segment(np.zeros((12, 12)), "gradient", mask=mask))
    editor.paint(speck, 5)
    editor.filter([ucm.Keep("pixels", 3)])
    np.testing.assert_array_equal(editor.labels(), mask & ~speck)
    editor.filter([ucm.Keep("pixels", 3)], fill_holes=True)
    np.testing.assert_array_equal(editor.labels(), mask)


@pytest.mark.parametrize(
    "text", ["pixels=80:", "area=:0.25", "touches_edge=0", "mean_intensity_a=b:c=-1:1e-07"]
)
def test_a_filter_reads_back_from_its_text(text):
    assert str(ucm.Keep.parse(text)) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pixels", "COLUMN=VALUE"),
        ("pixels=", "COLUMN=VALUE"),
        ("pixels=1+1", "COLUMN=VALUE"),
        ("pixels=1:2:3", "COLUMN=VALUE"),
        ("pixels=nan", "^The range of pixels needs finite"),
        ("pixels=9:1", "^The range of pixels is empty"),
        ("pixel=1", "^There is no column 'pixel'. Did you mean pixels"),
    ],
)
def test_a_wrong_filter_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        ucm.Settings.of({"keep": [ucm.Keep.parse(text)]})


def test_a_filter_on_a_missing_channel_lists_those_there_are():
    editor = editor_of(smooth((2, 20, 20)), axes="CYX")
    with pytest.raises(ValueError, match="mean_intensity_0, mean_intensity_1"):
        editor.filter([ucm.Keep("mean_intensity_GFP", 1)])
