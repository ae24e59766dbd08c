import gc
import weakref

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from oracles import smooth_noise
from skimage.segmentation import find_boundaries
from windows import settle

import napari_ucm as ucm
from napari_ucm.gui.layers import live
from napari_ucm.gui.layers.results import OBJECT, SELECTED
from napari_ucm.gui.tools import seeds as seeding

MAP = smooth_noise((60, 70))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("shape", [(60, 70), (9, 30, 32)])
def test_the_layers_follow_the_threshold_at_once(model, monkeypatch, shape, lazy):
    if lazy:
        monkeypatch.setattr(live, "DRAWN_WHOLE", 0)
    tree = ucm.build(smooth_noise(shape))
    view = ucm.show(tree, model)
    assert [layer.name for layer in model.layers] == ["UCM", "regions"]
    assert all(ucm.view_of(layer) is view for layer in model.layers)
    assert np.array_equal(view.regions_layer.data, tree.cut())
    view.threshold = 0.4321
    assert view.threshold == 0.4321
    assert np.array_equal(view.regions_layer.data, tree.cut(0.4321))
    view.n_regions = 7
    assert np.array_equal(view.regions_layer.data[..., 3:20:2], tree.cut(regions=7)[..., 3:20:2])
    for name, expected in (("contours", tree.relief), ("OWT", tree.owt()), ("UCM", tree.ucm())):
        view.maps.step = name
        assert np.allclose(np.asarray(model.layers[name].data), expected)
    with pytest.raises(ValueError, match="NaN"):
        view.threshold = np.nan
    assert view.n_regions == 7


def test_more_regions_than_uint16_holds(model):
    values = np.ones((600, 600))
    values[::2, ::2] = 0
    view = ucm.show(ucm.build(values), model)
    for regions in (90_000, 5):
        view.n_regions = regions
        assert view.regions_layer.data.max() == regions
        assert not view.regions_layer.editable


def test_outlines_are_the_pixels_beside_a_boundary(model):
    view = ucm.show(ucm.build(MAP), model)
    view.outlines = True
    assert np.array_equal(view.regions_layer._slice.image.view > 0, find_boundaries(view.tree.cut()))


def test_a_kept_cut_is_an_ordinary_layer_with_a_table(model):
    view = ucm.show(ucm.build(MAP, spacing=(2, 3)), model)
    view.n_regions = 5
    kept = view.keep()
    view.n_regions = 9
    assert kept.editable
    assert np.array_equal(kept.data, view.tree.cut(regions=5))
    assert kept.features["area"].tolist() == (6 * np.bincount(kept.data.ravel())[1:]).tolist()
    assert np.array_equal(kept.get_color(3), view.regions_layer.get_color(3))
    with pytest.raises(ValueError, match="not part of a live hierarchy"):
        ucm.view_of(kept)


def test_the_live_layer_gets_its_table_once_the_slider_rests(model, qtbot):
    view = ucm.show(ucm.build(MAP), model)
    view.n_regions = 4
    qtbot.waitUntil(lambda: len(view.regions_layer.features) == 4, timeout=100_000)
    view.n_regions = 6
    assert len(view.regions_layer.features) == 0


def test_every_way_of_editing_seeds_is_followed_and_undone(model):
    view = ucm.show(tree := ucm.build(MAP), model)
    layer, history = view.seeds_layer, []
    replacement = np.zeros(MAP.shape, int)
    replacement[30, 30], replacement[2, 2] = 2**31 + 5, 300
    for edit in (
        lambda: layer.paint((10, 10), 1),
        lambda: layer.paint((50, 60), 2),
        lambda: layer.fill((10, 10), 3),
        lambda: layer.paint_polygon([(5, 40), (5, 60), (20, 50)], 4),
        lambda: layer.data_setitem((np.array([40, 41]), np.array([5, 6])), 5),
        lambda: layer.paint((50, 60), 0),
        lambda: setattr(layer, "data", replacement),
    ):
        history.append(np.array(layer.data))
        edit()
        assert not np.array_equal(layer.data, history[-1])
        assert np.array_equal(view.regions_layer.data, tree.propagate(layer.data))
    for seeds in reversed(history):
        layer.undo()
        assert np.array_equal(layer.data, seeds)
        assert np.array_equal(view.regions_layer.data, tree.propagate(seeds) if seeds.any() else tree.cut())
    layer.redo()
    assert np.array_equal(layer.data, history[1])


def test_a_3d_brush_is_followed_beyond_the_slice_shown(model):
    view = ucm.show(tree := ucm.build(smooth_noise((12, 30, 30))), model)
    view.seeds_layer.n_edit_dimensions, view.seeds_layer.brush_size = 3, 7
    view.seeds_layer.paint((5, 5, 5), 1)
    view.seeds_layer.paint((5, 20, 20), 2)
    settle()
    assert view.seeds_layer.data[8].any()
    assert np.array_equal(view.regions_layer.data, tree.propagate(view.seeds_layer.data))


def test_points_and_labels_serve_as_seeds(model):
    view = ucm.show(tree := ucm.build(MAP, spacing=(2, 2)), model)
    points, seeds = model.add_points([(20, 20), (900, 0), (100, 120)]), np.zeros(MAP.shape, int)
    view.seeding.follow(points)
    points.add((100, 10))
    settle()
    seeds[10, 10], seeds[50, 60], seeds[50, 5] = 1, 2, 3
    assert np.array_equal(view.regions_layer.data, tree.propagate(seeds))
    view.clear()
    view.seeding.follow(model.add_labels(seeds * 2, scale=(2, 2)))
    assert np.array_equal(view.regions_layer.data, tree.propagate(seeds * 2))
    with pytest.raises(ValueError, match=r"\(5, 5\).*\(60, 70\)"):
        view.seeding.follow(model.add_labels(np.zeros((5, 5), int), translate=(900, 0)))


def test_a_point_keeps_its_label_and_takes_none_that_is_in_use(model):
    view = ucm.show(ucm.build(MAP), model)
    view.seeds_layer.paint((55, 65), 1)
    view.seeding.follow(points := model.add_points([(5, 5), (15, 15), (25, 25)]))
    points.selected_data = {0}
    for edit in (
        points.remove_selected,
        lambda: setattr(points, "data", np.array([(15, 15), (30, 30)])),
        lambda: points.add((40, 40)),
        lambda: view.seeding.follow(points),
    ):
        edit()
        settle()
    assert np.diagonal(view.seeds_layer.data)[[5, 15, 25, 30, 40]].tolist() == [0, 3, 0, 4, 5]


def test_seeds_follow_an_undo_in_their_layer(model):
    view = ucm.show(ucm.build(MAP), model)
    view.seeding.follow(labels := model.add_labels(np.zeros(MAP.shape, int)))
    for edit, expected in ((lambda: labels.paint((9, 9), 3), 3), (labels.undo, 0)):
        edit()
        settle()
        assert view.seeds_layer.data[9, 9] == expected


def test_seeds_come_from_the_level_of_a_pyramid_that_fits(model):
    view, coarse = ucm.show(ucm.build(MAP), model), np.eye(*MAP.shape, dtype=int)
    levels = [np.zeros((120, 140), int), coarse]
    view.seeding.follow(model.add_labels(levels, multiscale=True, scale=(0.5, 0.5), translate=(-0.25, -0.25)))
    assert np.array_equal(view.seeds_layer.data, coarse)


def test_seeds_are_drawn_when_napari_slices_in_the_background(model):
    colours = ucm.show(ucm.build(MAP), model).seeds_layer.colormap
    assert colours._data_to_texture(np.array([0, 255], np.uint8)).tolist() == [0, 255]


def test_deleting_the_seeds_layer_loses_nothing(model):
    view = ucm.show(ucm.build(MAP), model)
    view.seeds_layer.paint((10, 10), 1)
    model.layers.remove(view.seeds_layer)
    view.regions_layer.name = "renamed"
    assert view.seeds_layer.data[10, 10] == 1
    assert view.seeds_layer in model.layers


def test_frames_are_built_as_they_come_into_view(model):
    movie = smooth_noise((5, 30, 30))
    model.add_image(movie)
    view = ucm.show(series := ucm.segment(movie, "gradient", axes="TYX"), model)
    view.n_regions = 4
    model.dims.set_point(0, 4)
    settle()
    assert series[4] is view.tree
    assert series.document.built((3,)) is None
    assert np.array_equal(
        view.regions_layer._slice.image.raw, ucm.segment(movie[4], "gradient").cut(regions=4)
    )
    assert np.array_equal(view.keep().data, series.cut(regions=4))


def test_a_stored_hierarchy_is_a_pyramid_with_seeds(model, monkeypatch):
    monkeypatch.setattr(live, "LARGEST_STORED_PLANE", 0)
    monkeypatch.setattr(seeding, "LARGEST_PLANE", 0)
    monkeypatch.setattr(seeding, "PAINTABLE_SIDE", 200)
    values = smooth_noise((300, 2100), 6)
    tree, view = ucm.build(values), ucm.show(ucm.build(da.from_array(values, 512), block=512), model)
    view.n_regions = 30
    for level, data in enumerate(view.regions_layer.data):
        assert np.array_equal(
            data[5:60, 100:400], tree.cut(regions=30)[:: 2**level, :: 2**level][5:60, 100:400]
        )
    assert level == 2
    layer, seeds = view.seeds_layer, np.zeros(values.shape, int)
    layer.data[3, 4] = seeds[tuple(layer.translate.astype(int) + np.array([3, 4]))] = 1
    layer.data[190, 150] = seeds[tuple(layer.translate.astype(int) + np.array([190, 150]))] = 2
    settle()
    assert np.array_equal(view.regions_layer.data[0], tree.propagate(seeds))


def test_exports_carry_units_and_class_names(model, tmp_path):
    view = ucm.show(ucm.build(MAP, spacing=(2, 2)), model)
    view.seeds_layer.paint((10, 10), 1)
    view.seeds_layer.paint((50, 60), 2)
    view.annotations.names, view.annotations.background = {1: "cell", 2: "glass"}, 2
    view.export(tmp_path / "seeded.csv")
    view.fill = "cut"
    view.export(tmp_path / "regions.tif")
    table = pd.read_csv(tmp_path / "seeded.csv")
    assert (table["class"].tolist(), table["area"].tolist()) == (["cell"], [4 * (view.seeded() == 1).sum()])
    assert np.array_equal(tifffile.imread(tmp_path / "regions.tif"), view.tree.cut())


def test_a_closed_view_is_freed(model):
    view = ucm.show(ucm.build(MAP), model)
    view.seeds_layer.paint((10, 10), 1)
    view.pointer.tool = "split"
    tree = weakref.ref(view.tree.finest)
    model.layers.remove(view.regions_layer)
    del view
    settle()
    assert len(model.layers) == 0
    model.add_image(MAP)  # napari remembers the layer selected last
    gc.collect()
    assert tree() is None


@pytest.mark.parametrize("shape", [(60, 70), (3, 30, 32)])
def test_outlines_drawn_bit_by_bit_are_those_of_the_whole(model, shape):
    view, random = ucm.show(ucm.build(smooth_noise(shape)), model), np.random.default_rng(0)
    model.scene.camera.zoom, plane = 2, (0,) * (len(shape) - 2)
    model.dims.set_point(range(len(plane)), plane)
    for _ in range(12):
        (y, x), mask = random.integers(shape[-2:]), np.zeros(shape, bool)
        mask[random.integers(2) if plane else ..., y : y + 9, x : x + 12] = True
        view.paint(mask, int(random.choice([0, 901, 902, 903])))
        view.undo() if random.random() < 0.2 else None
        view.selected = int(random.choice(view.result.ids))
        labels = view.labels()[plane]
        objects = labels * (labels > 900)
        expected = OBJECT * (find_boundaries(objects) & (objects > 0))
        expected[find_boundaries(labels == view.selected, mode="inner")] = SELECTED
        assert np.array_equal(view.overlay.layer.data[plane or slice(None)], expected)


@pytest.mark.parametrize(
    ("name", "value"), [("regions", 5), ("merge", "depth"), ("n_regions", -3), ("level", 1)]
)
def test_a_slip_changes_nothing(model, name, value):
    view = ucm.show(ucm.build(MAP), model)
    with pytest.raises((AttributeError, ValueError), match=r"n_regions|`rule`|regions must|no 'level'"):
        setattr(view, name, value)
    assert np.array_equal(view.regions(), view.tree.cut())
    assert {"split", "labels", "threshold", "best_cut", "regions_layer"} < set(dir(view))
    with pytest.raises(TypeError, match="takes a layer"):
        ucm.view_of(model)


def test_a_choice_of_nodes_is_shown_edited_and_saved(model, tmp_path):
    view = ucm.show(tree := ucm.build(MAP), model)
    table = tree.nodes()
    nodes = view.best_cut(table.lifetime * table.pixels * (table.pixels < 300) - 1)
    expected = tree.cut(nodes=nodes)
    assert ucm.compare(view.regions_layer.data, expected).vi == 0
    assert np.array_equal(view.labels() == 0, expected == 0)
    assert view.settings.best is None
    view.save(tmp_path / "a.ucm")
    editor = ucm.Editor(ucm.load(tmp_path / "a.ucm"))
    editor.delete(np.argwhere(expected)[0])
    assert editor.count() == len(nodes) - 1
    view.threshold = None
    assert np.array_equal(view.labels(), tree.cut())
