"""TIFFs that are easily read wrongly without a word."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import napari_ucm as ucm
from napari_ucm.image.geometry import Geometry
from napari_ucm.io.read.images import list_scenes, read_header
from napari_ucm.io.write.labels import write_labels

random = np.random.default_rng(0)
STACK = random.integers(0, 4000, (5, 20, 30)).astype(np.uint16)
FINE = {"resolution": (2e4, 4e4), "resolutionunit": "centimeter"}  # 0.5 µm wide and 0.25 µm high


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def both_ways(path, **options):
    """The file, once it is the same whether it is read whole or lazily."""
    whole, lazy = (ucm.read_image(path, lazy=lazy, **options) for lazy in (False, True))
    assert not isinstance(lazy.data, np.ndarray)
    assert np.array_equal(whole.data, lazy.data.compute())
    assert np.array_equal(whole.data[::-2, 1], lazy.data[::-2, 1].compute())
    assert (whole.axes, whole.geometry) == (lazy.axes, lazy.geometry)
    return whole


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_tiff_is_upright_at_full_depth_with_its_pixel_size(path, orientation):
    tifffile.imwrite(path, STACK[0], extratags=[(274, "H", 1, orientation)], **FINE)
    picture = Image.fromarray(STACK[0])
    picture.getexif()[274] = orientation
    file = both_ways(path)
    assert np.array_equal(file.data, ImageOps.exif_transpose(picture))
    assert file.spacing == pytest.approx((0.5, 0.25) if orientation > 4 else (0.25, 0.5))
    assert read_header(path).shape == file.data.shape


def test_palettes_and_inverted_scans_keep_their_pixel_size(path):
    indices, colours = STACK[0].astype(np.uint8), random.integers(0, 256, (3, 256)).astype(np.uint16)
    for options, expected in [
        ({"photometric": "palette", "colormap": colours * 257}, colours.T[indices]),
        ({"photometric": "miniswhite"}, 255 - indices),
    ]:
        tifffile.imwrite(path, indices, **options, **FINE)
        file = both_ways(path)
        assert np.array_equal(file.data, expected)
        assert (file.spacing, file.unit) == (pytest.approx((0.25, 0.5)), "µm")
        assert np.array_equal(ucm.read_labels(path), indices)


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"metadata": None}])
def test_a_fourth_sample_is_a_channel_unless_it_is_alpha(path, options):
    pixels = np.moveaxis(STACK[:4], 0, -1).copy()
    tifffile.imwrite(path, pixels, photometric="rgb", **options)
    assert both_ways(path).axes == "YXC"
    pixels[..., 3] = 65535
    tifffile.imwrite(path, pixels, photometric="rgb", **options)
    assert both_ways(path).axes == "YXS"


def test_alpha_that_a_paint_program_declares_is_alpha(path):
    Image.fromarray(np.moveaxis(STACK[:4], 0, -1).astype(np.uint8)).save(path)
    assert ucm.read_image(path).axes == "YXS"


@pytest.mark.parametrize("count", [2, 4])
def test_cells_in_the_last_channel_are_segmented(path, count):
    pixels = np.zeros((24, 24, count), np.uint16)
    pixels[6:18, 6:18, -1] = 3000
    tifffile.imwrite(path, pixels, photometric="rgb" if count == 4 else "minisblack")
    file = ucm.read_image(path)
    for tree in (ucm.segment(pixels, "gradient"), ucm.segment(file.data, "gradient", axes=file.axes)):
        labels = tree.cut(regions=2)
        assert labels.shape == (24, 24)
        assert labels[12, 12] != labels[0, 0]


def test_three_slices_of_labels_are_not_colour(path):
    labels = (STACK[:3] % 7).astype(np.uint8)
    tifffile.imwrite(path, labels, photometric="rgb", planarconfig="separate")  # what tifffile does unasked
    assert np.array_equal(ucm.read_labels(path), labels)
    assert both_ways(path).axes is None


@pytest.mark.parametrize("second", [STACK[1], STACK[1, :10]])
def test_each_scene_has_its_own_size_and_previews_are_passed_over(path, second):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(np.zeros((8, 8, 3), np.uint8), metadata={"Name": "label image"})
        for name, pixels, size in (("10x", STACK[0], 0.65), ("40x", second, 0.1625)):
            tiff.write(pixels, metadata={"Name": name, "PhysicalSizeX": size, "PhysicalSizeY": size})
        tiff.write(np.zeros((9, 9, 3), np.uint8), metadata={"Name": "macro image"})
    assert list_scenes(path) == ("10x", "40x")
    assert ucm.read_image(path).spacing == (0.65, 0.65)
    assert "0 (10x), 1 (40x)" in ucm.read_image(path).notes[0]
    for scene in (1, "40x"):
        file = both_ways(path, scene=scene)
        assert np.array_equal(file.data, second)
        assert (file.spacing, file.scene, file.notes) == ((0.1625, 0.1625), 1, ())
    with pytest.raises(ValueError, match=r"a\.tif: it has no scene 2. Its scenes are 0 \(10x\)"):
        ucm.read_image(path, scene=2)


def test_channels_and_the_time_step_of_ome(path):
    about = {"axes": "TCYX", "TimeIncrement": 2, "TimeIncrementUnit": "min"}
    about["Channel"] = {"Name": ["DAPI", "GFP"], "Color": [65535, 16711935]}
    tifffile.imwrite(path, STACK[:4].reshape(2, 2, 20, 30), ome=True, metadata=about)
    file = ucm.read_image(path)
    assert (file.channels, file.colours) == (("DAPI", "GFP"), ("#0000ff", "#00ff00"))
    assert (file.geometry.time_step, file.geometry.time_unit, file.spacing) == (2, "min", None)


@pytest.mark.parametrize("lazy", [False, True])
def test_what_is_declared_and_missing_is_refused(path, lazy):
    def refused():
        with pytest.raises(ValueError, match=r"a\.tif: it is cut short or damaged"):
            ucm.read_image(path, lazy=lazy)

    tifffile.imwrite(path, STACK, ome=True, metadata={"axes": "ZYX"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeZ="5"', 'SizeZ="8"').encode())
    refused()
    tifffile.imwrite(path, random.integers(0, 256, (64, 64), np.uint8), compression="jpeg")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    refused()
    for options in ({}, {"rowsperstrip": 4}, {"rowsperstrip": 4, "compression": "zlib"}):
        tifffile.imwrite(path, STACK[0], metadata=None, **options)
        with tifffile.TiffFile(path, mode="r+b") as tiff:
            tiff.pages.first.tags["ImageLength"].overwrite(28)
        path.write_bytes(path.read_bytes() + bytes(2000))
        refused()


@settings(max_examples=25)
@given(
    st.sampled_from([(40, 50), (3, 40, 50), (2, 1, 3, 40, 50), (2, 40, 50, 3), (3, 1, 50)]),
    st.sampled_from([{"tile": (16, 32)}, {"rowsperstrip": 7}, {}]),
    st.sampled_from(
        [{}, {"compression": "zlib", "predictor": True}, {"byteorder": ">", "compression": "lzw"}]
    ),
    st.data(),
)
def test_any_part_of_a_lazy_tiff_is_that_part_of_the_whole(tmp_path, shape, layout, coding, data):
    pixels, path = random.integers(0, 4000, shape, np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(path, pixels, photometric="rgb" if 3 in shape[-3:] else None, **layout, **coding)
    key = tuple(data.draw(st.slices(side) | st.integers(0, side - 1)) for side in shape)
    assert np.array_equal(ucm.read_image(path, lazy=True).data[key].compute(), pixels[key])


def test_a_slide_has_its_pixel_size_its_channels_and_its_levels(tmp_path):
    path, planes = tmp_path / "a.qptiff", random.integers(0, 256, (2, 64, 96), np.uint8)

    def write(tiff, pixels, kind, name="", **options):
        text = f"<PerkinElmer-QPI-ImageDescription><ImageType>{kind}</ImageType><Name>{name}</Name>"
        text += "<Color>0,0,255</Color></PerkinElmer-QPI-ImageDescription>"
        tiff.write(pixels, description=text, software="PerkinElmer-QPI", metadata=None, **options, **FINE)

    with tifffile.TiffWriter(path) as tiff:
        for plane, name in zip(planes, ("DAPI", "CD8"), strict=True):
            write(tiff, plane, "FullResolution", name, tile=(32, 32), compression="lzw")
        write(tiff, np.zeros((8, 12, 3), np.uint8), "Thumbnail")
        for plane in planes:
            write(tiff, plane[::2, ::2], "ReducedResolution", tile=(32, 32), subfiletype=1)
    file, coarse = both_ways(path), both_ways(path, level=1)
    assert np.array_equal(file.data, planes)
    assert (file.axes, file.channels, file.levels, file.notes) == ("CYX", ("DAPI", "CD8"), 2, ())
    assert np.array_equal(coarse.data, planes[:, ::2, ::2])
    assert coarse.spacing == pytest.approx((0.5, 1))
    assert coarse.geometry.in_file("YX", (32, 48)) == ((0, 0), (2, 2), (64, 96))


@pytest.mark.parametrize("largest", [9, 90_000])
def test_labels_keep_the_time_step_and_a_unit_that_ome_allows(path, largest):
    geometry = Geometry({"T": 60.0, "Y": 0.5, "X": 0.25}, {"T": "s", "Y": "inch", "X": "inch"})
    write_labels(path, np.full((2, 5, 6), largest), "TYX", geometry)
    assert ucm.read_image(path).geometry == geometry
    assert largest == 9 or 'PhysicalSizeXUnit="in"' in tifffile.tiffcomment(path)
