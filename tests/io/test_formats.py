"""Each format of the `formats` extra beside its own library, and folders of slices."""

import json
import pickle
import struct
import sys

import czifile
import h5py
import liffile
import mrcfile
import nd2
import nibabel
import nrrd
import numpy as np
import pi_heif
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy.io import savemat

import napari_ucm as ucm
from napari_ucm.io.read.images import list_scenes

VOLUME = np.random.default_rng(0).integers(0, 4000, (5, 6, 7)).astype(np.int16)


def czi_scene(path):
    return czifile.imread(path, scene=1).squeeze()


def hdf5_raw(path):
    with h5py.File(path) as file:
        return file["raw"][()]


def upright(path):
    pi_heif.register_heif_opener()
    with Image.open(path) as picture:
        return np.asarray(ImageOps.exif_transpose(picture))


@pytest.mark.parametrize(
    ("name", "scene", "own", "axes", "spacing", "unit"),
    [
        ("two_images.czi", 1, czi_scene, "ZYX", (0.3, 0.195644, 0.195644), "µm"),
        ("cluster.nd2", None, nd2.imread, "TZCYX", (0.5, 0.167809, 0.167809), "µm"),
        ("xz.lif", None, liffile.imread, "TCZX", (0.140279, 0.14028), "µm"),
        ("xz.lif", "xzy", lambda path: liffile.imread(path, 1), "YCZX", (0.229062, 0.140279, 0.14028), "µm"),
        ("EMD-3197.mrc", None, mrcfile.read, "ZYX", (11.4, 11.4, 11.4), "Å"),
        ("plantseg_ovule.h5", None, hdf5_raw, "ZYX", (0.235, 0.15, 0.15), "µm"),
        ("anatomical.nii", None, lambda path: nibabel.load(path).get_fdata().T, "ZYX", (2, 2, 2), "mm"),
        ("ball.nrrd", None, lambda path: nrrd.read(str(path))[0].T, "ZYX", (1, 1, 1), None),
        ("small.svs", None, tifffile.imread, "YXS", (0.499, 0.499), "µm"),
        ("test.lsm", None, tifffile.imread, "YX", (0.691888, 0.691888), "µm"),
        ("imagej_ZCYX_spots.tif", None, tifffile.imread, "ZCYX", (0.4, 0.0941345, 0.0941345), "µm"),
        ("imagej_em_nm.tif", None, tifffile.imread, "YX", (8, 8), "nm"),
        ("hela_rgb48.tif", None, tifffile.imread, "YXS", (0.0514931, 0.0514931), "µm"),
        ("steinbock_img.tiff", None, tifffile.imread, "CYX", None, None),
        ("ilastik_probabilities.tiff", None, tifffile.imread, "YXS", None, None),
        ("e1t1_crop.tif", None, tifffile.imread, "YX", None, None),
        ("em_sequence", None, lambda path: tifffile.imread(sorted(path.iterdir())), "ZYX", None, None),
        ("turned.webp", None, upright, "YXS", None, None),
        ("arrow.heic", None, upright, "YXS", None, None),
    ],
)
def test_real_files_are_as_their_own_reader_gives_them(data, name, scene, own, axes, spacing, unit):
    path = data / "formats_more" / name
    file = ucm.read_image(path, scene=scene)
    assert np.array_equal(file.data, own(path))
    assert (file.axes, file.spacing, file.unit) == (axes, spacing and pytest.approx(spacing, 1e-5), unit)
    if path.suffix != ".heic":
        lazy = pickle.loads(pickle.dumps(ucm.read_image(path, scene=scene, lazy=True).data))
        assert np.array_equal(np.asarray(lazy[1:, ::-2]), file.data[1:, ::-2])


def test_scenes_and_channels_of_real_files(data):
    folder = data / "formats_more"
    assert list_scenes(folder / "xz.lif") == ("xzt", "xzy", "xz")
    assert ucm.read_image(folder / "cluster.nd2").channels == ("5-FAM/pH 9.0", "FM 4-64/2% CHAPS")
    with h5py.File(folder / "plantseg_ovule.h5") as file:
        assert np.array_equal(ucm.read_labels(folder / "plantseg_ovule.h5"), file["label"])
    section = ucm.read_image(folder / "xz.lif")
    tree = ucm.segment(section.data[0], "gradient", section.spacing, axes=section.axes[1:])
    assert tree.cut().shape == (128, 128)
    positions = data / "formats/181003_multi_pos_time_course_1_MMStack.ome.tif"
    assert np.array_equal(ucm.read_image(positions, scene=1).data, ucm.read_image(positions).data[:, 1])


@pytest.mark.filterwarnings("ignore")  # the libraries' own remarks on damage
@pytest.mark.parametrize(
    "name",
    [
        "two_images.czi",
        "cluster.nd2",
        "xz.lif",
        "EMD-3197.mrc",
        "plantseg_ovule.h5",
        "anatomical.nii",
        "ball.nrrd",
    ],
)
@pytest.mark.parametrize("share", [0.001, 0.3, 0.7])
def test_a_file_cut_short_is_refused(data, tmp_path, name, share):
    whole = (data / "formats_more" / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    scene = {"xz.lif": 2, "two_images.czi": 1}.get(name)
    with pytest.raises(ValueError, match=rf"Cannot read .*{name}: \w"):
        ucm.read_image(tmp_path / name, scene=scene)


def write_nifti(path):
    image = nibabel.Nifti1Image(VOLUME.T, np.diag([0.5, 0.25, 2, 1]))
    image.header.set_xyzt_units("micron")
    image.to_filename(path)


def write_nrrd(path):
    header = {"encoding": "raw", "space dimension": 3, "space directions": np.diag([-0.5, 0.25, 2])}
    nrrd.write(str(path), VOLUME.T, header | {"space units": ["microns"] * 3})


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["group/exported_data"] = VOLUME[None, ..., None]
        file["group/exported_data"].attrs["axistags"] = json.dumps(
            {"axes": [{"key": key} for key in "tzyxc"]}
        )
        file["group/exported_data"].attrs["element_size_um"] = np.float32([2, 0.25, 0.5])


@pytest.mark.parametrize(
    ("name", "write", "unit"),
    [
        ("a.nii.gz", write_nifti, "µm"),
        ("a.nrrd", write_nrrd, "µm"),
        ("a.h5", write_hdf5, "µm"),
        ("a.rec", lambda path: mrcfile.write(path, VOLUME, voxel_size=(0.5, 0.25, 2)), "Å"),
    ],
)
def test_each_size_lands_on_its_axis(tmp_path, name, write, unit):
    write(tmp_path / name)
    for lazy in (False, True):
        file = ucm.read_image(tmp_path / name, lazy=lazy)
        assert (file.name, file.axes, file.spacing, file.unit) == ("a", "ZYX", (2, 0.25, 0.5), unit)
        assert isinstance(file.data, np.ndarray) != lazy
        assert np.array_equal(np.asarray(file.data), VOLUME)


def test_chunks_that_were_never_written_have_the_fill_value(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("raw", VOLUME.shape, VOLUME.dtype, chunks=(1, 6, 7), fillvalue=9)[2] = VOLUME[2]
    expected = np.where(np.arange(5)[:, None, None] == 2, VOLUME, 9)
    assert np.array_equal(ucm.read_image(tmp_path / "a.h5").data, expected)


def test_ilastik_gives_each_axis_a_size_and_a_unit(tmp_path):
    tags = [{"key": key, "resolution": size} for key, size in zip("zyxc", (2, 250, 500, 0), strict=True)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = VOLUME[..., None]
        file["data"].attrs["axistags"] = json.dumps({"axes": tags})
        file["data"].attrs["axis_units"] = json.dumps({"z": "μm", "y": "nm", "x": "nm", "c": ""})
    file = ucm.read_image(tmp_path / "a.h5")
    assert (file.axes, file.spacing, file.unit) == ("ZYX", (2000, 250, 500), "nm")


def write_rgb_nd2(path, rgb):
    """The least that the format needs: a signature, two chunks of XML, the pixels, and a map of chunks."""

    def chunk(name, data, room=4072):
        return struct.pack("<IIQ", 0x0ABECEDA, room, len(data)) + name.ljust(room, b"\0") + data

    def tags(values):
        return "".join(
            f'<{name} runtype="CLxListVariant">{tags(value)}</{name}>'
            if isinstance(value, dict)
            else f'<{name} runtype="lx_uint32" value="{value}"/>'
            for name, value in values.items()
        )

    def variant(**values):
        return f'<?xml version="1.0"?><variant>{tags({"no_name": values})}</variant>'.encode()

    height, width, _ = rgb.shape
    sides = {"uiHeight": height, "uiWidth": width, "uiWidthBytes": 3 * width, "uiSequenceCount": 1}
    planes = {"uiCount": 1, "sPlane": {"a0": {"uiCompCount": 3, "pFluorescentProbe": {"m_uiColor": 0}}}}
    chunks = {
        b"ImageAttributes!": variant(uiComp=3, uiBpcInMemory=8, uiBpcSignificant=8, **sides),
        b"ImageMetadataSeq|0!": variant(bCalibrated=0, dCalibration=1, sPicturePlanes=planes),
        b"ImageDataSeq|0!": bytes(8) + rgb[..., ::-1].tobytes(),
    }
    whole, listed = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver2.0".ljust(64, b"\0"), 32), b""
    for name, data in chunks.items():
        listed += name + struct.pack("<QQ", len(whole), len(data))
        whole += chunk(name, data)
    end = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(whole))
    path.write_bytes(whole + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", listed + end, 32))


def test_an_rgb_nd2_has_its_true_colours(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    write_rgb_nd2(tmp_path / "a.nd2", rgb)
    assert np.array_equal(nd2.imread(tmp_path / "a.nd2"), rgb[..., ::-1])
    for lazy in (False, True):
        file = ucm.read_image(tmp_path / "a.nd2", lazy=lazy)
        assert file.axes == "YXS"
        assert np.array_equal(np.asarray(file.data), rgb)


@pytest.mark.parametrize(("number", "axes"), [(9, "CYX"), (5, "CYX"), (3, "ZYX"), (11, "LYX")])
def test_only_z_of_a_lif_is_depth(tmp_path, number, axes):
    stack = VOLUME.astype(np.uint8)
    dimensions = "".join(
        f'<DimensionDescription DimID="{id}" NumberOfElements="{side}" Origin="0" Length="1e-6" Unit="m" '
        f'BitInc="0" BytesInc="{step}"/>'
        for id, side, step in zip((number, 2, 1), stack.shape, stack.strides, strict=True)
    )
    channel = (
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="8" Min="0" Max="255" Unit="" '
        'NameOfMeasuredQuantity="" LUTName="Gray" IsLUTInverted="0" BytesInc="0" BitInc="0"/>'
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="b"><Data><Image>'
        f"<ImageDescription><Channels>{channel}</Channels><Dimensions>{dimensions}</Dimensions>"
        f'</ImageDescription></Image></Data><Memory Size="{stack.size}" MemoryBlockID="M"/></Element>'
        "</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, stack.size, 0x2A, 1) + "M".encode("utf-16-le")
    (tmp_path / "a.lif").write_bytes(header + block + stack.tobytes())
    file = ucm.read_image(tmp_path / "a.lif")
    assert file.axes == axes
    assert np.array_equal(file.data, stack)


@pytest.mark.parametrize(
    ("flags", "stored"), [(0, [0, 100, -56]), (1, [-128, -28, 72]), (None, [0, 100, -56])]
)
def test_imods_bytes_run_from_0_to_255(tmp_path, flags, stored):
    mrcfile.write(path := tmp_path / "a.mrc", np.tile(np.int8(stored), (2, 2, 1)))
    if flags is not None:
        whole = path.read_bytes()
        path.write_bytes(whole[:152] + struct.pack("<ii", 1146047817, flags) + whole[160:])
    for lazy in (False, True):
        row = np.asarray(ucm.read_image(path, lazy=lazy).data)[1, 1]
        assert row.tolist() == (stored if flags is None else [0, 100, 200])


def test_labels_of_a_volume_in_another_order_keep_its_axes_and_sizes(tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", VOLUME) as file:
        file.header.maps, file.header.mapr, file.header.mapc = 2, 1, 3
        file.header.mx, file.header.my, file.header.mz = 6, 5, 7
        file.voxel_size = (0.5, 0.25, 2)
    image = ucm.read_image(tmp_path / "a.mrc")
    ucm.export(tmp_path / "a.tif", VOLUME, axes=image.axes, geometry=image.geometry)
    labels = ucm.read_image(tmp_path / "a.tif")
    assert (labels.axes, labels.spacing, labels.unit) == ("YXZ", (0.25, 0.5, 2), "Å")
    assert np.array_equal(labels.data, VOLUME)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.pages.first.resolution == (1 / 2, 1 / 0.5)


@pytest.mark.parametrize("codes", ["RAS", "LPS", "SRP", "AIL"])
def test_a_nifti_mask_lies_on_its_image_however_its_axes_run(tmp_path, codes):
    affine = np.array([[-0.5, 0, 0, 30], [0, -0.25, 0, 8], [0, 0, 2, -4], [0, 0, 0, 1]])
    (volume := nibabel.Nifti1Image(VOLUME.T, affine)).to_filename(tmp_path / "a.nii")
    ways = map(nibabel.orientations.axcodes2ornt, ("LPS", codes))
    volume.as_reoriented(nibabel.orientations.ornt_transform(*ways)).to_filename(tmp_path / "mask.nii")
    nibabel.Nifti1Image(VOLUME.T, np.diag([0.5, 0.25, 2, 1])).to_filename(tmp_path / "made_up.nii")
    image = ucm.read_image(tmp_path / "a.nii")
    for name in ("mask.nii", "made_up.nii"):
        assert np.array_equal(ucm.read_labels(tmp_path / name, image=image), VOLUME)


def test_a_missing_extra_gives_the_line_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    (tmp_path / "a.nd2").touch()
    with pytest.raises(ValueError, match=r'pip install "napari-ucm\[formats\]"'):
        ucm.read_image(tmp_path / "a.nd2")


def test_a_folder_of_slices_goes_by_number_and_has_no_gaps(tmp_path):
    for number, plane in enumerate(VOLUME, 8):
        tifffile.imwrite(tmp_path / f"fly3_t{number}.tif", plane)
    (tmp_path / "Thumbs.db").touch()
    file = ucm.read_image(tmp_path)
    assert file.axes == "TYX"
    assert np.array_equal(file.data, VOLUME)
    tifffile.imwrite(tmp_path / "fly3_t10.tif", VOLUME[0, 1:])
    with pytest.raises(ValueError, match=r"fly3_t10\.tif is int16 of shape \(5, 7\)"):
        ucm.read_image(tmp_path)
    (tmp_path / "fly3_t10.tif").unlink()
    with pytest.raises(ValueError, match=r"missing after fly3_t9\.tif"):
        ucm.read_image(tmp_path)


def test_read_labels_takes_outlines_and_berkeleys_files(data, tmp_path):
    assert ucm.read_labels(data / "formats_more/labelme.json").shape == (338, 500)
    assert ucm.read_labels(data / "formats_more/RoiSet.zip", shape=(600, 600)).max() == 3
    savemat(tmp_path / "a.mat", {"groundTruth": np.array([[{"Segmentation": one} for one in VOLUME]])})
    assert np.array_equal(ucm.read_labels(tmp_path / "a.mat", scene=3), VOLUME[3])
