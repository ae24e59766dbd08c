"""Sample data that needs no download. The metadata of each image names the detector that suits it."""

from typing import Any

from skimage import data

from ..image.tissue import generate_tissue

LayerData = list[tuple[Any, dict[str, Any], str]]


def photo() -> LayerData:
    return [(data.astronaut(), {"name": "astronaut", "rgb": True}, "image")]


def microscopy() -> LayerData:
    options = {"name": "stained section", "rgb": True, "metadata": {"detector": "gradient"}}
    return [(data.immunohistochemistry(), options, "image")]


def _tissue(shape: tuple[int, ...], spacing: tuple[float, ...]) -> LayerData:
    image, truth = generate_tissue(shape, spacing=spacing)
    grid = {"scale": spacing, "axis_labels": tuple("ZYX"[-len(shape) :])}
    return [
        (truth, {"name": "ground truth", "visible": False, **grid}, "labels"),
        (image, {"name": "tissue", "metadata": {"detector": "bright-walls"}, **grid}, "image"),
    ]


def tissue_2d() -> LayerData:
    return _tissue((400, 512), (1, 1))


def tissue_3d() -> LayerData:
    return _tissue((32, 128, 128), (2, 1, 1))
