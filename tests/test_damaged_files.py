"""Each reader, on a good file with a few bytes changed, gives a result or an error that names the file."""

import json
import shutil
import struct
import zipfile
from pathlib import Path

import imageio.v3 as iio
import mrcfile
import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from scipy.io import savemat

import napari_ucm as ucm
from napari_ucm.detectors.learned import load_detector
from napari_ucm.io.read.labels import read_truth

TESTS = Path(__file__).parent
PIXELS = (np.arange(2 * 6 * 8).reshape(2, 6, 8) % 7).astype(np.uint8)
TRIALS = 150


def unpacked(source):
    """Stored without compression, so that changes reach the content and not only the checksum."""

    def write(path):
        with zipfile.ZipFile(source) as packed, zipfile.ZipFile(path, "w") as plain:
            for name in packed.namelist():
                plain.writestr(name, packed.read(name))

    return write


def ome_zarr(path):
    ucm.export(path.parent, PIXELS, axes="ZYX", spacing=(2, 1, 1), unit="µm")
    path.write_text(json.dumps(json.loads(path.read_text())))


IMAGEJ = {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "ZYX", "spacing": 3, "unit": "um"}}
SEG = "format ascii cr\nwidth 3\nheight 2\nsegments 2\ndata\n0 0 0 2\n0 1 0 0\n1 1 1 2\n"
READERS = {
    "bad.tif": (lambda path: tifffile.imwrite(path, PIXELS, **IMAGEJ), ucm.read_image),
    "bad.ome.tif": (
        lambda path: tifffile.imwrite(path, PIXELS, ome=True, metadata={"axes": "TYX"}),
        ucm.read_image,
    ),
    "bad.png": (lambda path: iio.imwrite(path, PIXELS[0]), ucm.read_labels),
    "bad.jpg": (lambda path: iio.imwrite(path, PIXELS[0]), ucm.read_image),
    "bad.zarr/.zattrs": (ome_zarr, lambda path: ucm.read_image(path.parent)),
    "bad.seg": (lambda path: path.write_text(SEG), read_truth),
    "bad.mat": (
        lambda path: savemat(
            path, {"groundTruth": np.array([[{"Segmentation": PIXELS[0]}]])}, do_compression=True
        ),
        read_truth,
    ),
    "bad.plain.mat": (
        lambda path: savemat(path, {"groundTruth": np.array([[{"Segmentation": PIXELS[0]}] * 2])}),
        read_truth,
    ),
    "bad.mrc": (lambda path: mrcfile.write(path, PIXELS.astype(np.int8)), ucm.read_image),
    "bad.nii": (lambda path: nibabel.Nifti1Image(PIXELS, np.eye(4)).to_filename(path), ucm.read_image),
    "bad.nrrd": (lambda path: nrrd.write(str(path), PIXELS), ucm.read_image),
    "bad.npy": (lambda path: np.save(path, PIXELS), ucm.read_image),
    "bad.json": (lambda path: shutil.copy(TESTS / "io/settings_v1.json", path), ucm.load_settings),
    "bad.ucm": (unpacked(TESTS / "io/version-1.ucm"), ucm.load),
    "bad.ucmdetector": (unpacked(next(TESTS.rglob("*.ucmdetector"))), load_detector),
}


def test_a_mat_file_that_declares_a_billion_cells_is_refused(tmp_path):
    savemat(path := tmp_path / "bad.mat", {"segs": np.array([[PIXELS[0], PIXELS[0, 1:]]], object)})
    path.write_bytes(path.read_bytes().replace(struct.pack("<2i", 1, 2), struct.pack("<2i", 1, 10**9), 1))
    with pytest.raises(ValueError, match=r"bad\.mat.*declares 1,000,000,000 cells"):
        read_truth(path)


@pytest.mark.filterwarnings("ignore")  # the libraries' own remarks on damage
@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_named(tmp_path, name):
    (write, read), path, random = READERS[name], tmp_path / name, np.random.default_rng(0)
    write(path)
    read(path)
    good, refusals = np.frombuffer(path.read_bytes(), np.uint8), []
    for trial in range(TRIALS):
        bad = good[: random.integers(len(good))].copy() if trial % 10 == 0 else good.copy()
        places = random.integers(len(good), size=2)
        places = places[places < len(bad)]
        bad[places] = random.choice([*b'0199-.e"[ ', 0, 1, 127, 255], len(places))
        path.write_bytes(bad.tobytes())
        try:
            read(path)
        except (ValueError, OSError) as error:
            refusals.append(str(error))
    assert refusals
    assert [message for message in refusals if "bad." not in message] == []
