import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data, filters, measure

import napari_ucm as ucm

# scikit-image's samples had no part in the fit.
SAMPLES = {"astronaut": "photo", "camera": "photo", "chelsea": "photo", "coffee": "photo", "cell": "cells"}


@pytest.mark.parametrize("name", SAMPLES)
def test_images_and_their_contour_maps_in_either_polarity(name):
    image = getattr(data, name)()
    edges = filters.sobel(filters.gaussian(color.rgb2gray(image) if image.ndim == 3 else image, 1))
    assert ucm.guess(image).detector == ucm.guess(image / 7 + 3).detector == SAMPLES[name]
    assert ucm.guess(edges)[:2] == ("contour-map", {})
    assert ucm.guess(1 - edges)[:2] == ("contour-map", {"invert": True})


def test_labels_need_ids_of_their_own():
    blobs = data.binary_blobs(200, 0.08, volume_fraction=0.25, rng=0)
    assert [ucm.guess(each).detector == "labels" for each in (measure.label(blobs), blobs)] == [True, False]


def test_only_a_plane_can_be_a_photo_and_little_of_a_lazy_one_is_read():
    camera = data.camera()
    assert ucm.guess(np.stack([camera] * 5)).detector == "cells"
    assert (
        ucm.guess(da.broadcast_to(camera, (10**5, *camera.shape), (1, 512, 512)), axes="TYX").detector
        == "photo"
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (8, 8), (9, 4000), (5, 12, 9)])
@pytest.mark.parametrize("value", [0, np.nan, np.inf, 1e30])
def test_any_array_gets_an_answer(shape, value):
    image = np.random.default_rng(0).random(shape)
    image[..., ::2] = value
    assert ucm.guess(image).detector in ("cells", "photo", "contour-map")
    assert ucm.guess(np.full(shape, value)).detector == "cells"


def test_an_h_and_e_section_gives_its_nuclei(request):
    folder = request.getfixturevalue("data") / "cells/monuseg_he"
    image, truth = ucm.read_image(folder / "image_00.png").data, ucm.read_labels(folder / "labels_00.png")
    found = ucm.guess(image)
    assert ucm.compare(ucm.segment(image, found.detector, **found.options).cut(), truth).object_f1 > 0.5


def test_nuclei_on_a_flattened_ground_are_no_contour_map():
    random, centres = np.random.default_rng(0), np.zeros((200, 200))
    centres[*random.integers(200, size=(2, 12))] = 1
    nuclei = ndimage.distance_transform_edt(centres == 0) < 9
    image = random.poisson(10 + 80 * filters.gaussian(1.0 * nuclei, 1))
    for flat in (image * nuclei, image.clip(min=np.percentile(image, 75))):
        assert ucm.guess(flat).detector == "cells"
    assert ucm.guess(filters.sobel(filters.gaussian(1.0 * nuclei, 1))).detector == "contour-map"
