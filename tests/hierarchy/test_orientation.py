import numpy as np
import pytest
from oracles import smooth_noise

import napari_ucm as ucm

ANGLES = np.arange(8) * np.pi / 8


def ridge(distance, width=2.0):
    return np.exp(-0.5 * (distance / width) ** 2)


def t_junction():
    """A strong horizontal contour, met from below by a short and weak vertical one."""
    y, x = np.mgrid[:28, :41]
    strong, weak = ridge(y - 17.5, 2.5), 0.1 * ridge(x - 20.5) * (y > 17)
    leaves = np.where(y <= 17, 1, np.where(x <= 20, 2, 3))
    return strong, weak, leaves


def test_a_weak_arc_that_meets_a_strong_contour_stays_weak_only_under_the_owt():
    strong, weak, _ = t_junction()
    stack = np.maximum(strong[..., None] * np.cos(ANGLES) ** 4, weak[..., None] * np.sin(ANGLES) ** 4)
    stack += 1e-3 * np.abs(np.sin(np.pi * np.arange(41) / 41 * 2 + np.pi / 2))[:, None]
    left, right, above = (27, 5), (27, 35), (0, 20)
    oriented, plain = ucm.build(stack, angles=ANGLES), ucm.build(stack, angles=ANGLES, orient=False)
    assert oriented.distance(left, right) == pytest.approx(0.1, abs=0.01)
    assert plain.distance(left, right) > 0.3
    assert oriented.distance(left, above) > 0.9


@pytest.mark.parametrize("depth", [None, 5])
def test_estimated_directions_also_keep_it_weak(depth):
    strong, weak, leaves = t_junction()
    values = np.maximum(strong, weak)
    if depth:
        values, leaves = np.stack([values] * depth), np.stack([leaves] * depth)
    plain, oriented = (ucm.build(values, leaves=leaves, orient=orient).heights for orient in (False, True))
    assert oriented[0] < 0.6 * plain[0]
    assert oriented[1] == pytest.approx(plain[1], rel=0.02)


@pytest.mark.parametrize("index", range(8))
def test_angles_run_from_x_towards_y(index):
    y, x = np.mgrid[-30:31, -30:31]
    side = y * np.cos(ANGLES[index]) - x * np.sin(ANGLES[index]) > 0.1
    stack = np.broadcast_to(np.arange(8.0), (61, 61, 8))
    assert ucm.build(stack, angles=ANGLES, leaves=side).heights.tolist() == [index]


def test_a_bent_arc_is_cut_into_straight_pieces():
    corner = np.zeros((60, 60), int)
    corner[:10, :30] = 1  # 30 horizontal elements, and 10 vertical ones
    stack = np.broadcast_to([1.0, 50, 5, 50], (60, 60, 4))
    assert ucm.build(stack, angles=ANGLES[::2], leaves=corner).heights.tolist() == [(30 * 1 + 10 * 5) / 40]


@pytest.mark.parametrize("width", [30, 5000])
def test_a_ring_without_junctions_is_traced_too(width):
    island = np.pad(np.ones((300, width), int), 3)
    stack = np.broadcast_to([1.0, 5], (*island.shape, 2))
    (height,) = ucm.build(stack, angles=[0, np.pi / 2], leaves=island).heights
    assert height == pytest.approx((width + 5 * 300) / (width + 300), rel=0.02)


def test_a_stack_that_is_the_same_at_all_angles_gives_the_plain_tree():
    values = smooth_noise((300, 320), 1)
    values[np.random.default_rng(0).random(values.shape) < 0.02] = np.nan
    oriented = ucm.build(np.stack([values] * 3, -1), angles=[0, 1, 2])
    assert np.array_equal(oriented.heights, ucm.build(values, orient=False).heights)


def test_a_slanted_surface_keeps_its_strength_in_anisotropic_3d():
    z, y, x = np.mgrid[-15:15, -30:30, -30:30]
    distance = (2 * z + 0.8 * y + 0.5 * x + 0.1) / np.linalg.norm([1, 0.8, 0.5])
    plain, oriented = (
        ucm.build(ridge(distance, 3), leaves=distance > 0, spacing=(2, 1, 1), orient=orient).heights[0]
        for orient in (False, True)
    )
    assert 0.93 * plain < oriented <= plain
