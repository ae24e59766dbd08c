import pickle
from pathlib import Path

import dask.array
import imagecodecs
import numpy as np
import pytest
import tifffile
import yaml
from dask.callbacks import Callback
from PIL import Image

from napari_ucm import Settings, read_image, read_labels
from napari_ucm.image.geometry import Geometry
from napari_ucm.io.read import image_file
from napari_ucm.io.read.images import list_scenes
from napari_ucm.io.read.kinds import FORMATS, kind_of, list_images
from napari_ucm.io.write import labels as label_writer
from napari_ucm.io.write.labels import write_labels

random = np.random.default_rng(0)
STACK = random.integers(0, 4000, (5, 20, 30)).astype(np.uint16)
GREY = STACK[0].astype(np.uint8)
RGB = random.integers(0, 256, (20, 30, 3)).astype(np.uint8)


def described(path):
    file = read_image(path)
    return file.data.shape, file.axes, file.spacing and pytest.approx(file.spacing), file.unit


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("16bit.MM.cropped.tif", ((64, 64), "YX", None, None)),
        (
            "181003_multi_pos_time_course_1_MMStack.ome.tif",
            ((10, 2, 256, 256), "TPYX", (5.2304, 5.2304), "µm"),
        ),
        ("exif_Landscape_6.jpg", ((1200, 1800, 3), "YXS", None, None)),
        ("imagej_hyperstack_TCYX_16bit_bigendian.tif", ((5, 2, 146, 228), "TCYX", None, None)),
        ("imagej_labels_TYX_float32.tif", ((11, 160, 257), "TYX", (0.2, 0.2), "µm")),
        ("imagej_timelapse_TYX_16bit_bigendian.tif", ((11, 160, 257), "TYX", (0.2, 0.2), "µm")),
        ("imagej_zstack_ZYX_8bit.tif", ((30, 199, 206), "ZYX", (1e-4, 1e-4, 1e-4), "cm")),
        ("palette_labels_2011_000003.png", ((338, 500, 3), "YXS", None, None)),
        ("tifffile_ZCYX_16bit_no_axes.tif", ((75, 2, 75, 75), None, None, None)),
    ],
)
def test_real_files_have_their_geometry(data, name, expected):
    assert described(data / "formats" / name) == expected


def test_real_files_have_their_pixels(data):
    def pixels(name):
        return read_image(data / "formats" / name).data.astype(int)

    assert np.array_equal(pixels("16bit.MM.cropped.tif"), pixels("16bit.cropped.tif"))
    assert np.abs(pixels("exif_Landscape_6.jpg") - pixels("exif_Landscape_1.jpg")).mean() < 10  # JPEG noise
    red, green, blue = pixels("pil_sample_cmyk.jpg").mean(axis=(0, 1))
    assert 128 > red > 1.5 * max(green, blue)
    assert set(np.unique(read_labels(data / "formats/palette_labels_2011_000003.png"))) == {0, 1, 2, 3}
    assert read_labels(data / "formats/imagej_labels_TYX_float32.tif").dtype.kind == "i"
    with pytest.raises(ValueError, match=r"\(75, 2, 75, 75\).*name its axes"):
        read_image(data / "formats/tifffile_ZCYX_16bit_no_axes.tif").source(Settings())


def ome(**sizes):
    return {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, **sizes}}


def imagej(**metadata):
    return {"imagej": True, "resolution": (2, 4), "metadata": {"axes": "ZYX", **metadata}}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"byteorder": ">", "compression": "zstd"}, (None, None, None)),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, (None, None, None)),
        ({"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}, (None, (0.5, 0.5, 0.5), "µm")),
        (ome(PhysicalSizeZ=2000, PhysicalSizeZUnit="nm"), ("ZYX", (2, 0.25, 0.5), "µm")),
        (imagej(unit="micron", spacing=3), ("ZYX", (3, 0.25, 0.5), "µm")),
        (imagej(unit="\\u00B5m"), ("ZYX", (1, 0.25, 0.5), "µm")),
        (imagej(unit="pixel", spacing=3), ("ZYX", (3, 0.25, 0.5), None)),
        (imagej(unit="nm", spacing=3, axes="TYX"), ("TYX", (0.25, 0.5), "nm")),
    ],
)
def test_dialects_of_tiff(tmp_path, options, expected):
    path = tmp_path / "Zellkerné 核.TIF"
    tifffile.imwrite(path, STACK, **options)
    assert described(path) == (STACK.shape, *expected)
    assert np.array_equal(read_image(path).data, STACK)


def test_renaming_axes_keeps_each_size_on_its_axis(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **imagej(unit="um", spacing=3))
    file = read_image(tmp_path / "a.tif")
    assert file.source(Settings()).settings == Settings(axes="ZYX", spacing=(3, 0.25, 0.5))
    assert file.source(Settings(axes="tyx")).settings == Settings(axes="TYX", spacing=(0.25, 0.5))
    assert file.source(Settings(spacing=(1, 1, 1))).settings.spacing == (1, 1, 1)


def test_four_planes_are_not_taken_for_colour_with_alpha(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[:4], photometric="rgb", planarconfig="separate")
    assert read_image(tmp_path / "a.tif").axes is None


def test_several_images_stack_if_they_are_alike(tmp_path):
    for plane in STACK:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert np.array_equal(read_image(tmp_path / "a.tif").data, STACK)
    tifffile.imwrite(tmp_path / "a.tif", RGB, append=True)
    assert len(list_scenes(tmp_path / "a.tif")) == 6
    assert "Scene 0 of 6" in read_image(tmp_path / "a.tif").notes[0]
    assert np.array_equal(read_image(tmp_path / "a.tif", scene=5).data, RGB)


def test_pictures_look_as_they_do_on_screen(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "turned.png", exif=turned)
    tifffile.imwrite(tmp_path / "turned.tif", np.rot90(RGB), extratags=[(274, "H", 1, 6)])
    Image.fromarray(RGB).convert("CMYK").save(tmp_path / "cmyk.tif")
    tifffile.imwrite(tmp_path / "white.tif", 255 - GREY, photometric="miniswhite")
    Image.fromarray(GREY).convert("LA").save(tmp_path / "alpha.png")
    Image.fromarray(GREY).save(tmp_path / "grey.gif")
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(RGB.astype(np.uint16)))
    png = (tmp_path / "turned.png").read_bytes()
    start, stop = png.index(b"eXIf") - 4, png.index(b"IDAT") - 4
    (tmp_path / "late.png").write_bytes(png[:start] + png[stop:-12] + png[start:stop] + png[-12:])
    for name in ("turned.png", "late.png", "turned.tif", "cmyk.tif", "deep.png"):
        assert np.array_equal(read_image(tmp_path / name).data, RGB), name
    for name in ("white.tif", "alpha.png", "grey.gif"):
        assert np.array_equal(read_image(tmp_path / name).data, GREY), name


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_labels_as_people_store_them(tmp_path, suffix):
    labels, path = np.array([[0, 1, 2]], np.uint8), tmp_path / f"a{suffix}"
    palette = Image.fromarray(labels)
    palette.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 9])
    for picture, expected in [
        (palette, labels),
        (palette.convert("RGB"), [[0, 0xFF0000, 9]]),
        (Image.fromarray(labels).convert("RGBA"), labels),
    ]:
        picture.save(path)
        assert np.array_equal(read_labels(path), expected)


def test_what_cannot_be_labels_is_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[0.5]]))
    Image.fromarray(GREY).save(tmp_path / "a.jpg")
    with pytest.raises(ValueError, match=r"a\.tif must hold whole numbers"):
        read_labels(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="JPEG compression"):
        read_labels(tmp_path / "a.jpg")


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.7])
@pytest.mark.parametrize("options", [{}, imagej(), ome(), {"compression": "zlib", "metadata": None}, None])
def test_a_file_cut_short_is_refused(tmp_path, options, share):
    path = tmp_path / ("a.png" if options is None else "a.tif")
    Image.fromarray(RGB).save(path) if options is None else tifffile.imwrite(path, STACK, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"Cannot read .*{path.name}"):
        read_image(path)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(ValueError, match="Python objects"):
        read_image(tmp_path / "a.npy")


def test_too_large_for_memory_is_lazy_or_refused(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "plain.tif", STACK, byteorder=">")
    tifffile.imwrite(tmp_path / "tiled.tif", STACK, tile=(16, 16), compression="zlib")
    np.save(tmp_path / "a.npy", STACK)
    Image.fromarray(RGB).save(tmp_path / "a.png")
    monkeypatch.setattr(image_file, "free_memory", lambda: 5000)
    monkeypatch.setattr(image_file, "ALWAYS_FITS", 0)
    for name in ("plain.tif", "tiled.tif", "a.npy"):
        lazy = read_image(tmp_path / name).data
        assert isinstance(lazy, dask.array.Array)
        assert np.array_equal(lazy[1:3, 4:, :9].compute(), STACK[1:3, 4:, :9])
        assert np.array_equal(pickle.loads(pickle.dumps(lazy)).compute(), STACK)
    with pytest.raises(ValueError, match=r"pixels take .* GB.*tiled TIFF"):
        read_image(tmp_path / "a.png")


def test_a_folder_is_listed_in_natural_order_without_junk(tmp_path):
    for name in ("a10.PNG", "a2.tif", "B1.jpg", "Thumbs.db", ".DS_Store", "._a2.tif", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "folder.png").mkdir()
    (tmp_path / "c.ome.zarr").mkdir()
    assert [path.name for path in list_images(tmp_path)] == ["a2.tif", "a10.PNG", "B1.jpg", "c.ome.zarr"]


def test_every_file_of_a_folder_has_a_kind(tmp_path):
    kinds = {
        "a.h5": "image",
        "b.nii.gz": "image",
        "c.NRRD": "image",
        "d.oib": "unreadable",
        "e_seg.npy": "other",
    }
    for name in kinds:
        (tmp_path / name).touch()
    assert {path.name: kind_of(path) for path in tmp_path.iterdir()} == kinds
    with pytest.raises(ValueError, match=r"d\.oib: \.oib is not supported"):
        read_image(tmp_path / "d.oib")


@pytest.mark.parametrize("largest", [3, 90_000, 2**31 + 5, 2**40])
@pytest.mark.parametrize(
    ("shape", "axes", "unit"),
    [
        ((3, 4, 3), "ZYX", "µm"),
        ((2, 3, 4, 5), "TZYX", None),
        ((1, 2, 4), "ZYX", "Å"),
        ((2, 2, 3, 4), "PZYX", "nm"),
    ],
)
def test_labels_come_back_with_their_geometry(tmp_path, largest, shape, axes, unit):
    labels = random.integers(0, 2, shape) * largest
    for given in (labels, dask.array.from_array(labels, 2)):
        write_labels(tmp_path / "a.tif", given, axes, Geometry().given(axes, (2, 0.5, 0.325), unit))
        assert described(tmp_path / "a.tif") == (shape, axes, (2, 0.5, 0.325), unit)
        assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), labels)


def test_imagej_finds_the_voxel_size(tmp_path):
    write_labels(tmp_path / "a.tif", STACK, "ZCYX", Geometry().given("ZYX", (2, 0.5, 0.25), "µm"))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.imagej_metadata.items() >= {"slices": 5, "spacing": 2, "unit": "um"}.items()
        assert tiff.pages.first.resolution == (4, 2)


def test_png_never_wraps_a_label_around(tmp_path):
    for largest in (255, 300, 65535):
        write_labels(tmp_path / "a.png", [[0, largest]])
        with Image.open(tmp_path / "a.png") as picture:
            assert np.array(picture).tolist() == [[0, largest]]
    with pytest.raises(ValueError, match="0 to 65,535"):
        write_labels(tmp_path / "a.png", [[65536]])
    with pytest.raises(ValueError, match="one plane"):
        write_labels(tmp_path / "a.png", STACK)


@pytest.mark.parametrize("suffix", [".jp2", ".bmp", ".webp", ".ppm"])
def test_other_pictures(tmp_path, suffix):
    Image.fromarray(RGB).save(tmp_path / f"a{suffix}", lossless=True)
    assert np.array_equal(read_image(tmp_path / f"a{suffix}").data, RGB)


def test_an_animation_is_a_movie(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.gif", append_images=[Image.fromarray(~GREY)], save_all=True)
    file = read_image(tmp_path / "a.gif")
    assert file.axes[:3] == "TYX"
    assert np.array_equal(file.data.reshape(2, *GREY.shape, -1)[..., 0], [GREY, ~GREY])


@pytest.mark.parametrize("lazy", [False, True])
def test_pyramids_at_two_positions(tmp_path, lazy):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for image in (RGB, ~RGB):
            tiff.write(image, subifds=1, tile=(16, 16))
            tiff.write(image[::2, ::2], subfiletype=1, tile=(16, 16))
    file = read_image(tmp_path / "a.ome.tif", lazy=lazy)
    assert file.axes == "PYXS"
    assert np.array_equal(np.asarray(file.data), [RGB, ~RGB])


@pytest.mark.parametrize(("shape", "axes"), [((70, 45), "YX"), ((2, 70, 45), "TYX")])
def test_a_lazy_slide_is_written_a_row_of_chunks_at_a_time(tmp_path, monkeypatch, shape, axes):
    monkeypatch.setattr(label_writer, "LARGEST_WHOLE_PLANE", 1000)
    monkeypatch.setattr(label_writer, "TILE", 16)
    labels, sizes = np.arange(np.prod(shape), dtype=np.uint16).reshape(shape), []
    with Callback(start=lambda graph: sizes.append(len(graph))):
        write_labels(
            tmp_path / "a.tif",
            dask.array.from_array(labels, 32),
            axes,
            Geometry().given("YX", (0.5, 0.25), "um"),
        )
    assert len(sizes) == 3 * labels[..., 0, 0].size
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), labels)
    assert described(tmp_path / "a.tif") == (shape, axes, (0.5, 0.25), "µm")


def test_the_manifest_offers_every_format():
    manifest = yaml.safe_load((Path(__file__).parents[2] / "napari.yaml").read_text("utf-8"))
    (reader,) = (one for one in manifest["contributions"]["readers"] if one["command"].endswith("read_image"))
    assert reader["filename_patterns"] == [f"*{suffix}" for suffix in FORMATS]
