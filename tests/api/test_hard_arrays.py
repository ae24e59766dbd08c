import subprocess
import sys

import numpy as np
import pytest
from oracles import same_partition, smooth_noise

import napari_ucm as ucm

CLEAN = np.rint(smooth_noise((40, 50)) * 255)
FORMS = {
    "big-endian": CLEAN.astype(">f4"),
    "big-endian uint16 up to 65535": (CLEAN * 257).astype(">u2"),
    "float16": CLEAN.astype(np.float16),
    "float64": CLEAN.astype(np.float64),
    "uint8": CLEAN.astype(np.uint8),
    "negative": CLEAN - 300,
    "tiny": CLEAN * np.float32(2.0**-100),
    "huge": CLEAN * np.float32(2.0**100),
    "strided": CLEAN.repeat(2, 1)[:, ::2],
    "Fortran": np.asfortranarray(CLEAN),
    "read-only": np.broadcast_to(CLEAN, CLEAN.shape),
    "list": CLEAN.tolist(),
}


@pytest.mark.parametrize("orient", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_array_gives_the_same_partition(form, orient):
    before = np.array(FORMS[form])
    tree, expected = ucm.build(FORMS[form], orient=orient), ucm.build(CLEAN, orient=orient)
    for regions in (3, 20, 10**6):
        assert same_partition(tree.cut(regions=regions), expected.cut(regions=regions))
    assert np.array_equal(FORMS[form], before)


def test_a_bool_map():
    assert np.array_equal(ucm.build(CLEAN > 128).cut(0), ucm.build((CLEAN > 128) * 1.0).cut(0))


def test_nan_and_masked_arrays_are_a_mask():
    expected = ucm.build(CLEAN, mask=CLEAN < 200).cut(regions=9)
    for values in (np.where(CLEAN < 200, CLEAN, np.nan), np.ma.masked_greater_equal(CLEAN, 200)):
        assert np.array_equal(ucm.build(values).cut(regions=9), expected)
    assert np.array_equal(expected == 0, CLEAN >= 200)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (1, 8, 9), (8, 9, 1), (20, 20)])
@pytest.mark.parametrize("orient", [False, True])
def test_a_constant_map_is_one_region(shape, orient):
    tree = ucm.build(np.full(shape, 3), orient=orient)
    assert np.array_equal(tree.cut(), np.ones(shape))
    assert not tree.ucm().any()
    assert tree.to_linkage().shape == (0, 4)


def test_one_plane_of_a_volume_is_the_image():
    assert np.array_equal(ucm.build(CLEAN[None]).cut()[0], ucm.build(CLEAN, orient=False).cut())


def test_a_ring_mask_and_an_island_never_merge():
    radius = np.hypot(*np.mgrid[-20:20, -25:25])
    expected = ((radius > 10) & (radius < 18)) + 2 * (radius < 6)
    tree = ucm.build(CLEAN, mask=expected, orient=True)
    assert same_partition(tree.cut(regions=1), expected)
    assert tree.distance((20, 25), (20, 39)) == np.inf


def test_an_empty_mask_gives_no_regions():
    tree = ucm.build(CLEAN, mask=np.zeros(CLEAN.shape), orient=True, min_size=5)
    assert tree.n_leaves == 0
    assert not tree.cut().any()
    assert not tree.ucm().any()


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.where(CLEAN > 200, np.inf, CLEAN), {}, "infinity"),
        (np.full((3, 3), 1e300), {}, "too large for float32"),
        (CLEAN * np.nan, {}, "all NaN"),
        (np.zeros((0, 5)), {}, "empty"),
        (np.zeros(5), {}, "2D or 3D"),
        (np.zeros((2, 2, 2, 2)), {}, "2D or 3D"),
        (CLEAN + 1j, {}, "real numbers"),
        (CLEAN, {"mask": np.ones((4, 5))}, r"\(4, 5\).*\(40, 50\)"),
        (CLEAN, {"leaves": np.ones((4, 5))}, r"\(4, 5\).*\(40, 50\)"),
        (CLEAN, {"leaves": CLEAN / 7}, "whole numbers"),
        (CLEAN, {"spacing": (1, 1, 1)}, "2 positive numbers"),
        (CLEAN, {"spacing": (1, 0)}, "2 positive numbers"),
        (CLEAN, {"min_size": -1}, "min_size"),
        (CLEAN, {"merge": "median"}, "Choose from: mean"),
        (CLEAN, {"angles": [0, 1]}, r"\(H, W, K\)"),
        (np.ones((4, 4, 2)), {"angles": [0, 90]}, "radians"),
    ],
)
def test_bad_input_is_named(values, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ucm.build(values, **options)


def test_the_library_imports_neither_napari_nor_qt():
    script = "import sys, napari_ucm as u; u.build([[0, 1, 0]]); print({'napari', 'qtpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
