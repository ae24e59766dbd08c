"""A slip raises at once, a file goes wherever an image does, and help shows the public calls."""

import importlib
import inspect
import pkgutil
import pydoc
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from napari.components import ViewerModel
from scipy import ndimage
from scipy.io import savemat
from skimage import data, feature, filters
from windows import settle

import napari_ucm as ucm
from napari_ucm.api import learning
from napari_ucm.api.result import as_result
from napari_ucm.detectors.cells.parting import Style
from napari_ucm.detectors.learned.detector import Learned, Model, Setup

RIDGES = np.array([[0, 0.2, 0, 0.7, 0, 0.4, 0]] * 2)
EDGES = filters.sobel(data.coins()[:120, :150])


@pytest.fixture
def movie(tmp_path):
    """Two frames of two named channels, 5 minutes apart, with pixels of 0.5 µm."""
    image = np.zeros((2, 2, 24, 30), np.uint16)
    image[:, 0, 4:12, 4:12], image[:, 1, :, 15:] = 900, 300
    metadata = {"axes": "TCYX", "Channel": {"Name": ["DAPI", "GFP"]}, "TimeIncrement": 5}
    metadata |= {"TimeIncrementUnit": "min", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", image, metadata=metadata)
    return ucm.read_image(tmp_path / "a.ome.tif")


def test_a_file_brings_its_axes_sizes_names_and_times(movie):
    assert repr(movie) == "<ImageFile a.ome: TCYX (2, 2, 24, 30) uint16; 0.5 × 0.5 µm; DAPI, GFP>"
    series = ucm.segment(movie, "gradient", channel="GFP")
    series.annotations.regions = 2
    halves = ucm.Editor(series).labels()
    for labels in (series, ucm.from_labels(halves, movie, "gradient"), halves):
        table = ucm.region_table(labels, image=movie if labels is halves else None)
        assert table.groupby("time")["area"].sum().to_dict() == {0: 180, 300: 180}
        assert (set(table["unit"]), set(table["time_unit"])) == ({"µm"}, {"s"})
        assert table["mean_intensity_GFP"].round(-2).max() == 300
    frame = replace(movie, data=movie.data[0], axes="CYX")
    assert series[0].nodes(frame)["mean_intensity_GFP"].iloc[-1] == 150
    with pytest.raises(ValueError, match="DAPI, GFP"):
        ucm.guess(movie, channel="RFP")
    with pytest.raises(ValueError, match="for a movie or channels use segment"):
        ucm.build(movie)


def test_a_map_from_a_file_keeps_its_pixel_size(tmp_path):
    ucm.export(tmp_path / "a.tif", (10 * RIDGES).astype(int), spacing=(2, 3), unit="nm")
    file = ucm.read_image(tmp_path / "a.tif")
    table = ucm.region_table(ucm.build(file))
    assert (table["area"].sum(), table["unit"][0]) == (pytest.approx(6 * RIDGES.size), "nm")
    assert ucm.detect(file, "contour-map").spacing == pytest.approx((2, 3))
    assert ucm.build(RIDGES).nodes(file)["mean_intensity"].iloc[-1] == pytest.approx(13 / 7)


def test_work_an_array_and_a_file_give_one_result(movie, tmp_path):
    editor = ucm.Editor(series := ucm.segment(movie, "gradient", channel=0))
    series.annotations.regions = 2
    editor.delete((1, 0, 29))
    editor.classify(int(editor.labels()[1, 8, 8]), "nucleus", frame=1)
    series.save(tmp_path / "a.ucm")
    ucm.export(tmp_path / "labels.tif", series)
    expected = ucm.region_table(editor, image=movie)
    assert expected["class"].tolist() == ["", "", "nucleus"]
    pd.testing.assert_frame_equal(ucm.region_table(tmp_path / "a.ucm"), expected)
    for labels in (editor.labels(), tmp_path / "labels.tif", ucm.read_image(tmp_path / "labels.tif")):
        pd.testing.assert_frame_equal(ucm.region_table(labels, image=movie), expected.drop(columns="class"))
        assert ucm.compare(series, labels).vi == 0

    assert ucm.region_table(editor, within=series)["parent"].equals(expected["index"])
    result = as_result(editor)
    editor.undo(), editor.undo()
    assert result[1,].classes == {expected["index"][2]: "nucleus"}


def test_the_frames_of_a_movie_are_scored_apart():
    labels = np.array([[[1, 1, 2, 2]] * 2, [[2, 2, 1, 1]] * 2])
    truth = np.array([[[1, 1, 2, 2]] * 2, [[3, 3, 3, 3]] * 2])
    scores = ucm.compare(ucm.from_labels(labels, axes="TYX"), truth)
    assert scores.vi == pytest.approx(ucm.compare(labels[1], truth[1]).vi / 2)


def test_edited_work_is_scored_as_it_stands(tmp_path):
    editor = ucm.Editor(tree := ucm.build(RIDGES))
    editor.paint(np.indices(RIDGES.shape)[0] == 0, 50)
    assert ucm.compare(tree, editor.labels()).covering == 1
    for folder in ("work", "truth"):
        (tmp_path / folder).mkdir()
    tree.save(tmp_path / "work/a.jpg.ucm")
    savemat(tmp_path / "truth/a.mat", {"segs": editor.labels()})
    assert ucm.evaluate(tmp_path / "work", tmp_path / "truth").covering["ods"] == 1


def test_several_people_are_never_read_as_one(tmp_path):
    people = np.empty(2, object)
    people[:] = [np.array([[1, 1, 2]] * 2), np.array([[1, 2, 2]] * 2)]
    savemat(path := tmp_path / "a.mat", {"segs": people})
    with pytest.raises(ValueError, match="2 people"):
        ucm.read_labels(path)
    np.testing.assert_array_equal(ucm.read_labels(path, scene="all"), list(people))
    assert ucm.compare(people[0], path).vi == pytest.approx(ucm.compare(*people).vi / 2)
    with pytest.raises(ValueError, match="from_ucm"):
        ucm.load(path)


@pytest.mark.parametrize("edges", [EDGES, feature.canny(EDGES), np.stack([EDGES[:40, :40]] * 3)])
def test_a_map_gives_one_tree_however_it_comes(edges):
    built = ucm.build(edges)
    for detector in ("contour-map", lambda frame: frame):
        other = ucm.segment(edges, detector)
        np.testing.assert_allclose(other.heights, built.heights)
        assert other.count() == built.count()


def test_the_default_detector_is_the_guess_in_the_api_and_in_a_folder(tmp_path):
    image = ucm.generate_tissue((64, 64))[0]
    tifffile.imwrite(tmp_path / "a.tif", image)
    ucm.segment_files(tmp_path / "a.tif", tmp_path / "out")
    tree = ucm.segment(image)
    assert tree.source.settings.detector == ucm.guess(image).detector
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/a.tif"), tree.cut())


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda tree: setattr(tree, "threshold", 0.3), "annotations.threshold"),
        (lambda tree: setattr(tree, "suggested", 0.3), "cannot be set"),
        (lambda tree: setattr(tree, "cut", 3), "cannot be set"),
        (lambda tree: setattr(ucm.Editor(tree), "threshold", 0.3), "annotations.threshold"),
        (lambda tree: setattr(ucm.Editor(tree), "n_regions", 5), "annotations.regions"),
        (lambda tree: setattr(ucm.Editor(tree), "fil", "cut"), "Did you mean 'fill'"),
        (lambda tree: setattr(tree.annotations, "n_regions", 5), "no choice 'n_regions'"),
        (lambda tree: setattr(tree.annotations, "regions", 2.5), "regions must"),
        (lambda tree: setattr(tree.annotations, "threshold", "high"), "threshold must"),
        (lambda tree: setattr(tree.annotations, "best", np.array([4, 5])), "best must"),
        (lambda tree: setattr(tree.annotations, "keep", ["area=3:"]), "list of Keep"),
        (lambda tree: tree.cut(20), r"cut\(regions=20\)"),
        (lambda tree: tree.best_cut(tree.nodes().lifetime[:-1]), "7 has none"),
        (lambda tree: tree.best_cut(tree.nodes().lifetime.to_numpy()[:-1]), "each of the 8 nodes"),
        (lambda _: ucm.build(np.random.default_rng(0).random((20, 20, 8))), "one map for each angle"),
        (lambda _: ucm.build(data.astronaut()[:40, :40]), "a colour image"),
    ],
)
def test_a_slip_raises_at_once(slip, message, tmp_path):
    tree = ucm.build(RIDGES)
    with pytest.raises((AttributeError, TypeError, ValueError), match=message):
        slip(tree)
    tree.save(tmp_path / "a.ucm")
    np.testing.assert_array_equal(ucm.Editor(ucm.load(tmp_path / "a.ucm")).labels(), tree.cut())


def test_scores_go_by_their_index():
    nodes = (tree := ucm.build(EDGES)).nodes()
    score = nodes.lifetime * nodes.pixels
    np.testing.assert_array_equal(tree.best_cut(score[1:].sort_values()), tree.best_cut(score.to_numpy()))


def test_a_detector_may_return_a_plain_map_and_get_a_name(monkeypatch):
    @dataclass(frozen=True)
    class Plain(ucm.Detector):
        def contours(self, image):
            return image.channels[0]

    def smooth(frame, sigma=1.0):
        return ndimage.gaussian_filter(frame, sigma)

    np.testing.assert_allclose(ucm.segment(EDGES, Plain()).heights, ucm.build(EDGES).heights)
    monkeypatch.setitem(ucm.DETECTORS, "smooth", ucm.DETECTORS["photo"]._replace(added=Plain))  # to undo it
    ucm.add_detector(smooth)
    assert ucm.segment(EDGES, "smooth", sigma=3).n_leaves == ucm.build(smooth(EDGES, 3)).n_leaves
    with pytest.raises(ValueError, match="It has: sigma"):
        ucm.segment(EDGES, "smooth", sgima=3)
    with pytest.raises(ValueError, match="already"):
        ucm.add_detector(smooth, "cells")


@pytest.mark.parametrize("name", ["Hierarchy", "Series", "Editor", "View", "Picker"])
def test_help_lists_each_public_member_and_says_what_it_is(name):
    kind = getattr(ucm, name)
    text = pydoc.render_doc(kind, renderer=pydoc.plaintext)
    members = [each for each in dir(kind) if callable(getattr(kind, each, None)) and each != "__init__"]
    assert [
        each for each in members if f"{each}(" not in text or not inspect.getdoc(getattr(kind, each))
    ] == []
    assert not {"document", "snapshot", "put", "dendrogram", "adopt"} & set(dir(kind))
    assert "numpy._typing" not in text


def test_every_signature_can_be_inspected():
    """An annotation that names what only a type checker imports would raise NameError."""
    names = [each.name for each in pkgutil.walk_packages(ucm.__path__, "napari_ucm.")]
    things = [
        each
        for name in names
        if not name.endswith("__main__")
        for each in vars(importlib.import_module(name)).values()
        if getattr(each, "__module__", None) == name
    ]
    things += [member for kind in things if inspect.isclass(kind) for member in vars(kind).values()]
    annotated = [
        inspect.get_annotations(each) for each in things if inspect.isfunction(each) or inspect.isclass(each)
    ]
    assert sum(map(bool, annotated)) > 1000


def test_signatures_and_reprs_are_short():
    assert list(inspect.signature(ucm.Picker).parameters) == ["image", "model", "tree", "axes"]
    functions = [each for name in ucm.__all__ if inspect.isfunction(each := getattr(ucm, name))]
    assert [each.__name__ for each in functions if "numpy._typing" in str(inspect.signature(each))] == []
    assert (
        repr(ucm.Editor(ucm.build(RIDGES))) == "<Editor of (2, 7), over 'cut': 0 pixels of seeds, 0 objects>"
    )


def test_a_file_goes_into_the_picker_and_into_learn(movie, monkeypatch):
    frame = replace(movie, data=movie.data[0], axes="CYX")
    square = frame.data[0] > 0
    picked = ucm.Picker(frame).click((8, 8))
    assert picked[square].all()
    np.testing.assert_array_equal(picked, ucm.Picker(frame.data, axes="CYX").click((8, 8)))

    def fit(images, labels, *_):
        seen.extend((image.channels, image.spacing, own) for image, own in zip(images, labels, strict=True))
        setup = Setup("cells", False, ((0,), (1,), ()), 24, None)
        return Learned(model=Model(2, 2, setup, Style(), None, 0, 1, 1))

    seen, work = [], ucm.from_labels(square.astype(int))
    monkeypatch.setattr(learning, "fit_detector", fit)
    assert ucm.learn([frame, frame], [square.astype(int), work], nuclei="GFP").nuclei == "GFP"
    for channels, spacing, labels in seen:
        assert (channels.shape, spacing) == ((2, 24, 30), (0.5, 0.5))
        np.testing.assert_array_equal(labels, square)
    assert len(seen) == 2


def test_work_stands_for_its_result_where_labels_are_opened():
    editor = ucm.Editor(tree := ucm.build(RIDGES))
    editor.delete((0, 0))
    np.testing.assert_array_equal(ucm.from_labels(tree).cut(), editor.labels())


def test_detect_hands_a_function_its_options_as_they_are():
    found = ucm.detect(EDGES, lambda frame, weights: frame * weights.max(), weights=np.array([1, 2]))
    np.testing.assert_allclose(found.strength, 2 * EDGES)


def test_a_file_goes_into_show(movie, qtbot):
    frame = replace(movie, data=movie.data[0], axes="CYX")
    view = ucm.show(ucm.build(EDGES[:24, :30]), ViewerModel(), image=frame)
    table = ucm.region_table(view)
    view.close()
    settle()
    assert (table["area"].sum(), table["unit"][0]) == (180, "µm")
    assert (table["mean_intensity_DAPI"] * table["pixels"]).sum() == pytest.approx(900 * 64)
