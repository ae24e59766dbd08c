import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_ucm.core.runs import Runs

SHAPE = (3, 5, 7)
seeds = st.integers(0, 2**32)


def sparse(seed):
    random = np.random.default_rng(seed)
    values = np.repeat(random.integers(0, 3, 105), random.integers(1, 9, 105))[:105]
    return (values * (np.arange(105) >= random.integers(0, 105))).reshape(SHAPE)[:: random.choice([-1, 1])]


def dense(runs):
    out = np.zeros(SHAPE, np.int64)
    pixels, values = runs.pixels()
    out.flat[pixels] = values
    return out


@given(seeds, seeds, seeds)
def test_patching_is_assignment_and_can_be_taken_back(one, other, third):
    base, values, where = sparse(one), sparse(other), sparse(third) > 0
    runs, patch = Runs.of_array(base), Runs.of_pixels(np.flatnonzero(where), values[where])
    patched = runs.covered(patch).nonzero()
    assert np.array_equal(dense(patched), np.where(where, values, base))
    assert patched.same_as(Runs.of_array(np.where(where, values, base)))
    assert patched.covered(runs.under(patch)).nonzero().same_as(runs)


@given(seeds, st.tuples(*(st.slices(side) for side in SHAPE)))
def test_drawing_a_window_is_slicing(seed, key):
    window = tuple(
        span if (span := range(side)[part]).step > 0 else span[::-1]
        for side, part in zip(SHAPE, key, strict=True)
    )
    out = np.zeros([len(span) for span in window], np.int32)
    Runs.of_array(sparse(seed)).draw(SHAPE, window, out)
    assert np.array_equal(out, sparse(seed)[np.ix_(*window)])


@given(seeds, seeds)
def test_inside_and_outside_are_masking(one, other):
    values, mask = sparse(one), sparse(other)
    runs = Runs.of_array(values)
    assert runs.inside(Runs.of_array(mask)).same_as(Runs.of_array(values * (mask > 0)))
    assert runs.outside(Runs.of_array(mask)).same_as(Runs.of_array(values * (mask == 0)))


@given(seeds, st.tuples(*(st.integers(0, side - 1) for side in SHAPE)))
def test_a_crop_goes_back_where_it_was(seed, corner):
    values = np.zeros(SHAPE, int)
    part = values[tuple(slice(at, at + 3) for at in corner)]
    part[...] = np.random.default_rng(seed).integers(1, 3, part.shape)
    runs = Runs.of_box(part, corner, SHAPE)
    assert runs.same_as(Runs.of_array(values))
    start, crop = runs.crop(SHAPE)
    assert Runs.of_box(crop, start, SHAPE).same_as(runs)
