"""From a file or a layer to the source and its exports: the right pixels, units and places."""

import json
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from napari.layers import Image, Labels
from npe2 import PluginManifest
from PIL import Image as Pillow

import napari_ucm as ucm
from napari_ucm.api.hierarchy import hierarchy_or_series
from napari_ucm.api.pipeline import segment_source
from napari_ucm.gui.layers import geometry as placing
from napari_ucm.gui.layers.geometry import geometry_of, on_grid
from napari_ucm.gui.layers.images import (
    assumed_axes,
    layers_of_source,
    named_axes,
    own_channel,
)
from napari_ucm.gui.layers.sources import layer_source, moved_with, usable_layer
from napari_ucm.gui.panels.setup_fields import VoxelSize, parsed_sizes

random = np.random.default_rng(0)
STACK = random.integers(0, 4000, (5, 20, 30)).astype(np.uint16)
RGB = random.integers(0, 256, (32, 40, 3)).astype(np.uint8)


@pytest.fixture(autouse=True)
def plugins(npe2pm):
    """napari's pytest plugin switches discovery off."""
    npe2pm.register(PluginManifest.from_distribution("napari"))
    npe2pm.register(PluginManifest.from_file(Path(__file__).parents[2] / "napari.yaml"))


def axes_of(layer):
    return named_axes(layer) or assumed_axes(layer)


def source_of(layer, **options):
    return layer_source(layer, ucm.Settings("gradient", axes=axes_of(layer)), **options)


def turned(path, orientation=6):
    exif = Pillow.Exif()
    exif[274] = orientation
    Pillow.fromarray(RGB).save(path, exif=exif, lossless=True)


def plane_by_plane(path):
    for plane in STACK:
        tifffile.imwrite(path, plane, append=True)


def imagej(path, pixels=STACK, axes="ZYX"):
    about = {"axes": axes, "unit": "mm", "spacing": 3}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(2, 4), metadata=about)


FILES = {
    "turned.png": turned,
    "upside down.webp": lambda path: turned(path, 3),
    "turned.tif": lambda path: tifffile.imwrite(path, STACK[0], extratags=[(274, "H", 1, 6)]),
    "deep.png": lambda path: path.write_bytes(imagecodecs.png_encode(RGB.astype(np.uint16) * 16)),
    "planes.tif": plane_by_plane,
    "millimetres.tif": imagej,
    "channels.tif": lambda path: imagej(path, np.stack([STACK, ~STACK], axis=1), "ZCYX"),
}


@pytest.mark.parametrize("plugin", ["napari", "napari-ucm"])
@pytest.mark.parametrize("name", FILES)
def test_the_widget_sees_what_read_image_sees(model, tmp_path, name, plugin):
    FILES[name](path := tmp_path / name)
    file, layer = ucm.read_image(path), model.open(path, plugin=plugin)[0]
    source = source_of(usable_layer(model, layer, axes_of(layer)))
    assert np.array_equal(source.image, file.data)
    assert (source.geometry.spacing(source.settings.axes), source.geometry.unit) == (file.spacing, file.unit)
    assert source.file_name == name


def test_pixels_that_the_user_changed_are_left_alone_and_a_damaged_file_is_named(model, tmp_path):
    turned(tmp_path / "a.png")
    (layer,) = model.open(tmp_path / "a.png")
    layer.data = 255 - layer.data
    assert usable_layer(model, layer, "YXS") is layer
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, ome=True, metadata={"axes": "ZYX"})
    (layer,) = model.open(path)
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeZ="5"', 'SizeZ="8"').encode())
    with pytest.raises(ValueError, match="declares 8 planes and holds 5"):
        usable_layer(model, layer, "ZYX")


def test_channels_are_named_coloured_layers_that_stand_for_the_stack(model, data):
    path = data / "formats_more/cluster.nd2"
    first, second = model.open(path, plugin="napari-ucm")
    assert (first.name, second.name) == ("cluster 5-FAM/pH 9.0", "cluster FM 4-64/2% CHAPS")
    assert np.allclose(second.colormap.colors[-1], [254 / 255, 1 / 255, 0, 1])
    assert second.scale == pytest.approx([1, 0.5, 0.167809, 0.167809])
    assert list(map(str, second.units)) == ["pixel", *["micrometer"] * 3]
    source = source_of(second)
    assert (source.settings.axes, own_channel(second), source.channels[0]) == ("TZCYX", 1, "5-FAM/pH 9.0")
    assert np.array_equal(source.image, ucm.read_image(path).data)
    second.data = second.data[:2]
    assert source_of(second).settings.axes == "TZYX"


def test_every_scene_opens_and_a_data_set_of_labels_is_a_labels_layer(model, data):
    image, labels = model.open(data / "formats_more/plantseg_ovule.h5", plugin="napari-ucm")
    assert (type(labels), labels.visible, type(image), source_of(image).scene) == (Labels, False, Image, 1)


def test_outlines_from_a_coarser_level_are_in_the_files_pixels(model, tmp_path):
    slide = np.zeros((512, 512), np.uint8)
    slide[320:400, 320:400] = 200
    with tifffile.TiffWriter(path := tmp_path / "slide.ome.tif") as tiff:
        tiff.write(slide, subifds=1, tile=(64, 64), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
        tiff.write(slide[::4, ::4], subfiletype=1, tile=(64, 64))
    (layer,) = model.open(path, plugin="napari-ucm")
    source = source_of(layer, level=1)
    reopened = source_of(layers_of_source(source)[0])
    for geometry in (source.geometry, reopened.geometry, moved_with(source, layer).geometry):
        assert geometry.spacing("YX") == (2, 2)
        ucm.export(tmp_path / "a.geojson", np.asarray(source.image), geometry=geometry)
        (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
        assert set(np.ravel(feature["geometry"]["coordinates"])) == {320, 400}


def test_a_crop_knows_its_place_and_takes_its_part_of_the_mask(model):
    layer = model.add_image(STACK[0], scale=(2, 2), units="um")
    layer.corner_pixels = np.array([[4, 10], [11, 19]])
    source = source_of(layer, crop=True, mask_layer=Labels(STACK[1]))
    assert source.geometry.in_file("YX", (8, 10)) == ((4, 10), (1, 1), (20, 30))
    assert np.array_equal(source.mask, STACK[1, 4:12, 10:20])
    layer.scale = (3, 3)
    moved = moved_with(source, layer).geometry
    assert (moved.layer["translate"], moved.offset) == ([12, 30], {"Y": 4, "X": 10})


@pytest.mark.parametrize(
    ("options", "volume", "unit"),
    [
        ({"scale": (0.04, 8, 8), "units": ("um", "nm", "nm")}, 40 * 8 * 8, "nm"),
        ({"affine": np.diag([5, 1, 1, 1]), "rotate": 30, "units": "um"}, 5, "µm"),
    ],
)
def test_volumes_follow_all_of_a_layers_transforms(options, volume, unit):
    table = ucm.region_table(hierarchy_or_series(segment_source(source_of(Image(STACK, **options)))))
    assert table["volume"].sum() == pytest.approx(STACK.size * volume)
    assert set(table["unit"]) == {unit}


@settings(max_examples=15)
@given(st.integers(-15, 15), st.integers(-15, 15), st.sampled_from([0.5, 1, 3]), st.sampled_from([0, 90, 33]))
def test_a_layer_is_applied_where_it_lies(y, x, scale, angle):
    image = Image(STACK[0], translate=(2, 3))
    mask = Labels(STACK[1], translate=(y + 12.1, x + 18.1), scale=(scale, scale), rotate=angle)
    expected = np.zeros((20, 30), np.uint16)
    to_mask = mask._data_to_world.inverse  # napari's own transform is the oracle
    for pixel, at in zip(
        np.ndindex(20, 30), to_mask(np.argwhere(expected == 0) + image.translate), strict=True
    ):
        at = np.floor(at + 0.5).astype(int)
        expected[pixel] = STACK[1][*at] if (at >= 0).all() and (at < (20, 30)).all() else 0
    try:
        assert np.array_equal(on_grid(mask, geometry_of(image), (20, 30)), expected)
    except ValueError:
        assert not expected.any()


def test_masks_on_other_grids(monkeypatch):
    image = Image(STACK, scale=(2, 0.5, 0.5), units="um")
    assert source_of(image, mask_layer=Labels(STACK)).mask is STACK
    in_nanometres = Labels(STACK, scale=(2000, 500, 500), translate=(0, 1000, 0), units="nm")
    monkeypatch.setattr(placing, "MOST_AT_ONCE", 0)
    lazy = source_of(image, mask_layer=in_nanometres).mask
    assert np.array_equal(lazy.compute(), np.pad(STACK, ((0, 0), (2, 0), (0, 0)))[:, :20])
    for other in (image, Image(STACK)):
        with pytest.raises(ValueError, match=r"shape \(5, 19, 30\), but the image has shape \(5, 20, 30\)"):
            source_of(other, mask_layer=Labels(STACK[:, 1:]))
    with pytest.raises(ValueError, match="do not overlap"):
        source_of(Image(STACK), mask_layer=Labels(STACK, translate=(0, 60, 60)))
    movie = Image(STACK, axis_labels=("t", "y", "x"))
    assert source_of(movie, mask_layer=Labels(STACK[0])).mask.shape == (20, 30)


def test_a_crop_of_one_channel_of_a_stack_keeps_the_files_order_of_axes(model, tmp_path):
    FILES["channels.tif"](path := tmp_path / "a.tif")
    first, second = model.open(path, plugin="napari-ucm")
    second.corner_pixels = np.array([[0, 4, 10], [0, 11, 19]])
    source = source_of(second, crop=True)
    assert np.array_equal(source.image, ucm.read_image(path).data[..., 4:12, 10:20])
    control = VoxelSize(model)
    control.show_layer(second, "ZCYX")
    control.sizes.value = "2"
    control.apply()
    assert moved_with(source, first).geometry.spacing("ZYX") == (2, 2, 2)
    assert source_of(layers_of_source(source)[0]).image is source.image


def test_the_files_voxel_size_holds_until_another_is_typed(model, tmp_path):
    imagej(tmp_path / "a.tif")
    (layer,) = model.open(tmp_path / "a.tif")
    layer.translate, control = (0, 5, 5), VoxelSize(model)
    control.show_layer(layer, "ZYX")
    assert (control.sizes.value, control.unit.value) == ("3 × 0.25 × 0.5", "mm")
    control.sizes.value = "1"
    control.unit.value = "pixel"
    assert source_of(layer).geometry.spacing("ZYX") is None


def test_a_fourth_sample_of_a_layer_is_a_channel_unless_it_is_alpha():
    pixels = np.moveaxis(STACK[:4], 0, -1).copy()
    assert axes_of(Image(pixels, rgb=True)) == axes_of(Image(pixels[..., :2])) == "YXC"
    pixels[..., 3] = 65535
    assert axes_of(Image(pixels, rgb=True)) == "YXS"


def test_a_voxel_size_typed_after_segmenting_reaches_the_table(model, messages):
    view = ucm.show(ucm.segment(STACK, "gradient"), model)
    truth, control = model.add_labels(STACK), VoxelSize(model)
    control.show_layer(view.image_layer, "ZYX")
    assert (control.sizes.value, control.unit.value) == ("1 × 1 × 1", "pixel")
    control.sizes.value = "2 x 0,5 x 0,5"
    control.unit.value = "µm"
    assert ucm.region_table(view)["volume"].sum() == STACK.size / 2
    assert truth.scale.tolist() == view.regions_layer.scale.tolist() == [2, 0.5, 0.5]
    control.sizes.value = "-1"
    control.apply()
    assert control.sizes.value == "2 × 0.5 × 0.5"
    assert "one for each of Z, Y, X" in messages[-1]


@pytest.mark.parametrize("text", ["2, 0.5, 0.5", "2,0.5,0.5", "2 0,5 0,5", " 2×.5×5e-1 "])
def test_sizes_as_people_type_them(text):
    assert parsed_sizes(text, 3) == (2, 0.5, 0.5)


def test_napari_saves_a_labels_layer_in_our_formats(model, tmp_path):
    layer = model.add_labels(np.array([[0, 1, 1], [2, 2, 0]]), scale=(0.5, 0.25), units="um")
    layer.features = {"index": [1, 2], "class": ["car", "bus"]}
    for name in ("a.tif", "a.zarr"):
        layer.save(str(tmp_path / name), plugin="napari-ucm")
        assert ucm.read_image(tmp_path / name).spacing == (0.5, 0.25)
    layer.save(str(tmp_path / "a.json"), plugin="napari-ucm")
    assert {kind["name"] for kind in json.loads((tmp_path / "a.json").read_text())["categories"]} == {
        "car",
        "bus",
    }
    (back,) = model.open(tmp_path / "a.zarr", plugin="napari-ucm")
    assert isinstance(back, Labels)
    assert np.array_equal(np.asarray(back.data), layer.data)


def test_a_nifti_mask_whose_axes_run_the_other_way_lies_on_its_image(model, tmp_path):
    volume = nibabel.Nifti1Image(STACK.T, np.diag([-0.5, -0.5, 2, 1]))
    volume.to_filename(tmp_path / "a.nii")
    mask = nibabel.Nifti1Image((STACK.T > 2000).astype(np.uint8), volume.affine)
    nibabel.as_closest_canonical(mask).to_filename(tmp_path / "mask.nii")
    image, mask = (model.open(tmp_path / name, plugin="napari-ucm")[0] for name in ("a.nii", "mask.nii"))
    source = layer_source(image, ucm.Settings(axes="ZYX"), mask_layer=mask)
    assert np.array_equal(source.mask, STACK > 2000)
