import subprocess
import sys
from importlib.resources import files
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage.draw import ellipse

import napari_ucm as ucm
from napari_ucm.detectors.clicks.models import needs_download

HAS_SAM = bool(find_spec("torch") and find_spec("transformers"))
needs_sam = pytest.mark.skipif(not HAS_SAM, reason='needs the sam extra: pip install "napari-ucm[sam]"')


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def oval(*where, shape=(200, 300)):
    mask = np.zeros(shape, bool)
    mask[ellipse(*where, shape)] = True
    return mask


RED, BLUE = oval(90, 90, 50, 40), oval(110, 200, 40, 60)
PHOTO = np.select([RED[..., None], BLUE[..., None]], [[200, 60, 50], [50, 70, 190]], [90, 150, 80])
PHOTO = (PHOTO + np.random.default_rng(0).normal(0, 6, PHOTO.shape)).astype(np.uint8)


@pytest.fixture(scope="module", params=["builtin", pytest.param("sam2", marks=needs_sam)])
def prepared(request):
    return ucm.Picker(PHOTO, model=request.param)


@pytest.fixture
def picker(prepared):
    prepared.reset()
    return prepared


def test_clicks_add_and_remove_parts_and_undo_goes_back(picker):
    first = picker.click((90, 90))
    assert first.dtype == bool
    assert iou(first, RED) > 0.93
    both = picker.click((110, 200))
    assert iou(both, RED | BLUE) > 0.9
    assert np.array_equal(both[:, :75], first[:, :75])
    assert iou(picker.click((110, 205), positive=False), RED) > 0.8
    for expected in (both, first, RED & False, RED & False):
        assert np.array_equal(picker.undo(), expected)


def test_a_box_takes_what_fills_it(picker):
    picker.click((90, 90))
    mask = picker.box((152, 138), (68, 262))
    assert iou(mask, BLUE) > 0.93
    assert np.array_equal(picker.box((68, 138, 152, 262)), mask)


def test_an_object_can_be_mended_and_others_are_avoided(picker):
    half, other = RED.copy(), oval(130, 90, 8, 20)
    half[95:] = False
    picker.reset(half, avoid=other)
    mask = picker.click((110, 90))
    assert iou(mask, RED & ~other) > 0.9
    assert mask[half].all()
    assert not mask[other].any()


def test_a_given_tree_gives_the_same_and_nan_is_left_out():
    expected = ucm.Picker(PHOTO).click((90, 90))
    assert np.array_equal(ucm.Picker(PHOTO / 255, tree=ucm.segment(PHOTO, "photo")).click((90, 90)), expected)
    upper = np.indices(RED.shape)[0] < 100
    assert not ucm.Picker(np.where(upper[..., None], PHOTO, np.nan)).click((80, 90))[~upper].any()


def test_a_large_photo_is_outlined_at_full_resolution():
    y, x = np.ogrid[-900:900, -1200:1200]
    truth = np.hypot(y, x) < 600 + 4 * np.sin(40 * np.arctan2(y, x))
    photo = np.where(truth[..., None], np.uint8([200, 60, 50]), np.uint8([70, 130, 190]))
    mask = ucm.Picker(photo).click((900, 1200))
    rim = ndimage.maximum_filter(truth, 3) != ndimage.minimum_filter(truth, 3)
    assert ((mask != truth) & ~rim).sum() < 0.05 * rim.sum()


def test_a_faint_cell_that_the_tree_missed_is_picked():
    cells = [oval(y, x, 11, 14, shape=(400, 500)) for y in range(40, 400, 60) for x in range(40, 500, 60)]
    missed = cells.pop(20)
    image = ndimage.gaussian_filter(3000.0 * sum(cells) + 500 * missed + 200, 1)
    image = np.random.default_rng(0).normal(image, 40).astype(np.uint16)
    tree = ucm.from_labels(ndimage.label(sum(cells))[0])
    assert iou(ucm.Picker(image, tree=tree).click(ndimage.center_of_mass(missed)), missed) > 0.75


@pytest.mark.parametrize(("shape", "axes"), [((1, 1), None), ((3, 500, 4), None), ((5, 20, 30), "CYX")])
def test_odd_images(shape, axes):
    picker = ucm.Picker(np.zeros(shape, np.float32), axes=axes)
    assert not picker.click((0, 0), positive=False).any()
    assert picker.click((0, 0))[0, 0]
    assert not picker.click((0, 0), positive=False)[0, 0]
    assert picker.box((-5, -5), (900, 900)).shape == picker.shape


def test_mistakes_are_named():
    picker = ucm.Picker(PHOTO[:40, :40])
    for call, cause in [
        (lambda: picker.click((40, 0)), "no pixel"),
        (lambda: picker.click((-1, 0)), "no pixel"),
        (lambda: picker.click((1, 2, 3)), "two numbers"),
        (lambda: picker.click((np.nan, 2)), "two numbers"),
        (lambda: picker.box((50, 50), (60, 60)), "outside the image"),
        (lambda: picker.box((5, 5)), "two opposite corners"),
        (lambda: picker.reset(RED), "shape"),
        (lambda: ucm.Picker(np.zeros((9, 9, 9))), "one 2D image"),
        (lambda: ucm.Picker(PHOTO, model="sam"), "builtin, sam2"),
        (lambda: ucm.Picker(PHOTO, tree=ucm.build(np.eye(4))), "tree has shape"),
        (lambda: ucm.Picker(np.broadcast_to(0, (20_000, 20_000))), "Crop it"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_missing_extra_gives_the_line_that_installs_it(monkeypatch):
    monkeypatch.setattr("napari_ucm.detectors.clicks.models.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install .napari-ucm\[sam\]"):
        ucm.Picker(PHOTO, model="sam2")


def test_the_network_ships_small():
    assert len(files("napari_ucm.detectors.clicks").joinpath("network.onnx").read_bytes()) <= 6e6


@pytest.mark.parametrize(("model", "every"), [("builtin", 4), pytest.param("sam2", 25, marks=needs_sam)])
def test_three_clicks_outline_objects_in_unseen_photos(data, model, every):
    ious = []
    for path in sorted((data / "grabcut50").glob("image_*"))[::every]:
        truth = np.array(Image.open(path.with_name(f"mask_{path.stem[6:]}.png")).convert("L"))
        picker, sure = ucm.Picker(np.array(Image.open(path)), model), truth != 128
        for _ in range(3):
            wrong = (picker.mask != (truth == 255)) & sure
            pixel = np.unravel_index(ndimage.distance_transform_edt(wrong).argmax(), wrong.shape)
            picker.click(pixel, truth[pixel] == 255)
        ious.append(iou(picker.mask & sure, truth == 255))
    assert np.mean(ious) > 0.88


@needs_sam
def test_sam_stays_offline_only_if_its_cache_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    home = tmp_path / "models--facebook--sam2.1-hiera-tiny"
    (home / "snapshots/0").mkdir(parents=True)
    (home / "refs").mkdir()
    (home / "refs/main").write_text("0")
    (home / "snapshots/0/model.safetensors").touch()
    assert needs_download()
    (home / "snapshots/0/config.json").touch()
    assert not needs_download()


@needs_sam
def test_sam_loads_in_a_process_that_has_drawn_a_window(qapp, tmp_path):
    np.save(tmp_path / "photo.npy", PHOTO)
    script = (
        "import napari, numpy as np, napari_ucm as ucm\n"
        "photo = np.load('photo.npy')\n"
        "napari.imshow(photo)[0].screenshot()\n"
        "np.save('mask.npy', ucm.Picker(photo, model='sam2').click((90, 90)))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert iou(np.load(tmp_path / "mask.npy"), RED) > 0.9
