"""Tables of plain arrays, against scikit-image and against counts made by hand."""

from collections import Counter

import dask.array
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import regionprops_table
from skimage.segmentation import clear_border

from napari_ucm.api.tables import neighbour_table, region_table
from napari_ucm.image.geometry import Geometry
from napari_ucm.io.read.image_file import ImageFile

SHARED = [
    "num_pixels",
    "bbox",
    "area_bbox",
    "extent",
    "equivalent_diameter_area",
    "axis_major_length",
    "axis_minor_length",
    "intensity_mean",
    "intensity_std",
    "intensity_min",
    "intensity_max",
    "intensity_median",
    "solidity",
    "euler_number",
    "centroid_weighted",
    "inertia_tensor",
]


def blobs(shape, seed=0):
    """Regions around random points, some of them 0."""
    random = np.random.default_rng(seed)
    points = np.zeros(shape, int)
    points.flat[random.choice(points.size, 12, replace=False)] = [0, 0, *range(2, 12)]
    marked = points > 0
    nearest = ndimage.distance_transform_edt(~marked, return_distances=False, return_indices=True)
    labels = points[*nearest]
    return labels * (labels > 3)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("shape", "spacing", "more"),
    [
        ((40, 50), (0.5, 0.5), ["eccentricity", "orientation", "perimeter"]),
        ((40, 50), (2, 0.3), ["eccentricity", "orientation", "feret_diameter_max"]),
        ((12, 20, 22), (2, 0.5, 0.25), []),
    ],
)
def test_values_agree_with_scikit_image(shape, spacing, more, lazy):
    labels, image = blobs(shape), np.random.default_rng(1).random(shape)
    given = dask.array.from_array(labels, 17) if lazy else labels
    table = region_table(given, image=image, spacing=spacing, properties=SHARED + more)
    expected = pd.DataFrame(regionprops_table(labels, image, SHARED + more, spacing=spacing))
    np.testing.assert_allclose(table[expected.columns], expected, atol=1e-9)


def test_a_large_offset_does_not_swamp_the_deviation():
    labels, noise = blobs((30, 30)), np.random.default_rng(0).integers(0, 4, (30, 30))
    table = region_table(labels, image=noise + 1e12, properties=["intensity_std", "intensity_sum"])
    np.testing.assert_allclose(
        table["intensity_std"], [noise[labels == label].std() for label in table["index"]]
    )
    assert (table["intensity_sum"] - table["pixels"] * 1e12).tolist() == [
        noise[labels == label].sum() for label in table["index"]
    ]


def test_nan_is_left_out_and_a_region_of_nan_has_no_intensity():
    names = [f"intensity_{name}" for name in ("mean", "std", "min", "max", "median")]
    table = region_table([[1, 1, 1, 2]], image=[[np.nan, 2, 4, np.nan]], properties=names)
    np.testing.assert_array_equal(table[names], [[3, 1, 2, 4, 3], [np.nan] * 5])


@given(st.integers(0, 999), st.sampled_from([(7, 9), (1, 8), (4, 5, 6), (1, 5, 5)]), st.booleans())
def test_neighbours_agree_with_counting_faces(seed, shape, lazy):
    labels = np.random.default_rng(seed).choice([0, 1, 5, 9, 2**40], shape)
    spacing = np.array([3, 0.5, 2])[: len(shape)]
    expected = Counter()
    for pixel in np.ndindex(shape):
        for axis in range(len(shape)):
            other = np.add(pixel, np.eye(len(shape), dtype=int)[axis])
            pair = sorted([labels[pixel], labels[*np.minimum(other, np.subtract(shape, 1))]])
            if 0 < pair[0] < pair[1] and 9 not in pair:
                expected[tuple(pair)] += spacing.prod() / spacing[axis]
    given = dask.array.from_array(labels, 4) if lazy and seed % 5 == 0 else labels
    found = neighbour_table(given, spacing=spacing, background=9)
    assert {(one, other): size for one, other, size, _ in found.itertuples(index=False)} == expected
    table = region_table(given, properties=["neighbours"], background=9)
    assert table["neighbours"].tolist() == [
        sum(label in pair for pair in expected) for label in table["index"]
    ]


def test_touches_edge_agrees_with_clear_border():
    labels = blobs((40, 40), 3)
    labels[15:20, 15:20] = 99
    for array in (labels, labels[None]):  # an axis of length 1 has no edge
        table = region_table(array, properties=["touches_edge"])
        assert table["index"][~table["touches_edge"]].tolist() == np.unique(clear_border(labels))[1:].tolist()


def test_the_parent_is_the_object_that_covers_most():
    table = region_table([[1, 1, 1, 1, 2, 2, 3]], within=[[0, 0, 0, 8, 7, 6, 0]])
    assert table[["parent", "parent_share"]].to_numpy().tolist() == [[8, 0.25], [6, 0.5], [0, 0]]


def test_nucleus_and_cytoplasm_divide_each_cell():
    table = region_table(
        [[1, 1, 1, 2, 2, 0]], nuclei=[[0, 1, 0, 0, 0, 5]], image=[[2, 9, 4, 1, 3, 7]], spacing=(2, 1)
    ).set_index("index")
    columns = [part + name for name in ("area", "mean_intensity") for part in ("", "nucleus_", "cytoplasm_")]
    np.testing.assert_array_equal(table[columns], [[6, 2, 4, 5, 9, 3], [4, 0, 4, 2, np.nan, 2]])


def test_channels_go_by_their_names():
    geometry = Geometry().given("YX", (0.5, 0.5), "µm")
    image = ImageFile(np.arange(6).reshape(3, 1, 2), "CYX", geometry, channels=("GFP", "a", "a"))
    row = region_table([[1, 1]], image=image).iloc[0]
    assert row[["mean_intensity_GFP", "mean_intensity_a_1", "mean_intensity_a_2"]].tolist() == [0.5, 2.5, 4.5]
    assert (row["area"], row["unit"]) == (0.5, "µm")


def test_no_regions_give_every_column():
    options = {"image": np.zeros((4, 4)), "properties": [*SHARED, "neighbours"], "within": np.ones((4, 4))}
    empty, full = (region_table(np.full((4, 4), label), **options) for label in (0, 1))
    assert (len(empty), list(empty)) == (0, list(full))


def test_a_flat_region_in_a_volume_has_no_solidity():
    labels = np.zeros((3, 4, 4), int)
    labels[1] = 1
    assert region_table(labels, properties=["solidity"])["solidity"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"properties": ["solidty"]}, "Did you mean solidity"),
        ({"properties": ["intensity_std"]}, "needs an image"),
        ({"properties": ["sphericity"]}, "2D have no sphericity"),
        ({"properties": ["perimeter"], "spacing": (1, 2)}, "isotropic"),
        ({"spacing": (1, 1, 1)}, "2 positive numbers"),
        ({"within": [[1]]}, r"\(1, 1\).*\(1, 2\)"),
    ],
)
def test_what_cannot_be_measured_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        region_table([[1, 2]], **options)
