import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ucm.image.axes import Axes
from napari_ucm.image.geometry import Geometry, unit_symbol

STACK = Geometry({"T": 60, "Z": 0.04, "Y": 8, "X": 8}, {"T": "s", "Z": "µm", "Y": "nm", "X": "nm"}, {"Z": 1})


def test_sizes_and_places_come_in_the_unit_of_x():
    assert (STACK.spacing("TCZYX"), STACK.position, STACK.unit) == ((40, 8, 8), {"Z": 1000}, "nm")
    assert Geometry.from_description(json.loads(json.dumps(STACK.described()))) == STACK


def test_the_unit_holds_only_while_the_pixel_keeps_its_width():
    assert STACK.given("ZYX", (50, 8, 8)).unit == "nm"
    other = STACK.given("ZYX", (2, 1, 1))
    assert (other.unit, other.origin, other.time_step, other.time_unit) == (None, {}, 60, "s")


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 4)), min_size=1, max_size=3))
def test_parts_of_parts_point_at_the_same_pixels(steps):
    geometry, edges = STACK, np.arange(10_001)
    for start, step in steps:
        geometry, edges = geometry.part("X", [len(edges) - 1], [start], [step]), edges[start::step]
    assert geometry.in_file("X", [1]) == ((edges[0],), (edges[1] - edges[0],), (10_000,))
    assert geometry.position.get("X", 0) == pytest.approx(8 * ((edges[0] + edges[1]) / 2 - 0.5))


@pytest.mark.parametrize(
    ("spelling", "symbol"),
    [("Microns", "µm"), ("nanometres", "nm"), ("ms", "ms"), ("m", "m"), ("sec", "s"), ("pixels", None)],
)
def test_units_have_one_spelling(spelling, symbol):
    assert unit_symbol(spelling) == symbol


def test_a_fourth_sample_is_dropped_only_if_it_looks_like_alpha():
    noise = np.random.default_rng(0).integers(0, 256, (20, 20, 4), np.uint8)
    cut_out = noise.copy()
    cut_out[..., 3] = np.pad(np.full((6, 6), 255), 7)
    arrays = (noise, noise / 255, cut_out, cut_out / 255)
    assert [Axes.of_array(array).letters for array in arrays] == ["YXC", "YXC", "YXS", "YXS"]
