"""From a photo of any size to contours."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...core.arrays import Array, frozen
from ...core.threads import map_slabs, parallel_map
from ...hierarchy.contours import Contours
from ...hierarchy.merging.rules import RULES
from ...hierarchy.partitions import flood
from ...hierarchy.watershed import watershed
from ...image.filters import near_outline, rescaled, resized
from ...image.image import Image, Levels
from ..base import Detector
from ..gradient import Gradient, steepness
from ..network import run_onnx

MODEL = Path(__file__).with_name("network.onnx")
STRIDE = 32  # the network's input sides divide by this


class Prediction(NamedTuple):
    """Each is (channels, H, W), at its own resolution, over the padded input."""

    contours: Array  # how likely a person is to draw a boundary at each pixel, and near it
    tangent: Array  # (cos 2a, sin 2a), shorter where the angle is unsure
    embedding: Array  # near for places that people would put in one region


def predict(rgb: Array) -> Prediction:
    """For (3, H, W) from 0 to 1."""
    padding = [(0, 0), *((0, -side % STRIDE) for side in rgb.shape[1:])]
    outputs = run_onnx(MODEL, {"rgb": np.pad(rgb, padding, "symmetric")[None]}, Prediction._fields)
    return Prediction(*(output[0] for output in outputs))


CONTOUR_PULL = 0.5  # against the photo's own gradient; keeps a boundary in place where no edge shows
FAINTEST = 0.02  # below this the network's map is only the ripple of its own grid
GRADIENT_SHARE = 0.1


def ground_of(rgb: Array) -> Array:
    """What the photo's gradient adds to the map to flood, or leaves on flat ground would be rectangles."""
    photo = Image(frozen(np.ascontiguousarray(rgb, np.float32)), (1.0, 1.0), colour=True)
    return GRADIENT_SHARE * steepness(Gradient(levels=(0, 1)).slopes(photo))


def follow_edges(relief: Array, strength: Array, image: Image, levels: Levels) -> Array:
    """Enlarge a small relief's leaves, and redraw the strip along each boundary by a seeded watershed."""
    from scipy import ndimage
    from skimage.measure import label

    leaves = watershed(frozen(np.ascontiguousarray(relief)))[0]
    rows, columns = (
        ((np.arange(full) + 0.5) * small / full).astype(np.intp)
        for small, full in zip(leaves.shape, image.shape, strict=True)
    )
    unsure = near_outline(leaves)
    thin = np.bincount(leaves[~unsure], minlength=leaves.max() + 1)[leaves] == 0
    unsure &= ~(thin & (relief == ndimage.minimum_filter(relief, 3)))  # a thin leaf keeps its floor
    wide_cores = np.where(unsure, 0, leaves).take(columns, axis=1)
    zoom = image.shape[0] / leaves.shape[0]
    edges = Gradient(max(1, zoom / 5), levels)

    def redraw(planes: slice) -> Array:
        labels = wide_cores[rows[planes]]
        band = labels == 0
        area = band.copy()
        area[1:] |= band[:-1]
        area[:-1] |= band[1:]
        area[:, 1:] |= band[:, :-1]
        area[:, :-1] |= band[:, 1:]
        shore = np.flatnonzero(area & ~band)
        heights = steepness(edges.slopes(image, planes)) + CONTOUR_PULL * strength[planes]
        most = int(np.count_nonzero(area))
        pixels, reached = flood(area, heights, shore, labels.flat[shore], most, top=1 + CONTOUR_PULL)
        labels.flat[pixels] = reached
        return labels

    redrawn = map_slabs(redraw, image.shape, math.ceil(6 * zoom), np.empty(image.shape, np.int32))
    return label(redrawn, connectivity=1)  # a narrow neck may have closed


VIEWS = (1, False), (1, True), (0.7, True)  # each pass's zoom, and whether it is mirrored; all are averaged
NEAR_SHARE = 0.3
SURE_TANGENT = 0.7  # a predicted tangent this long is trusted in full
LEVEL = 0.47  # gives the best covering on the held-out training photos
FEATURES = 5
SMALLEST_LEAF = 16  # pixels at the working size
WORKING_PIXELS = 640 * 480  # about twice a training photo; at more, the network sees texture, not objects
MOST_WORKING_PIXELS = 2**22


@dataclass(frozen=True)
class Photo(Detector):
    """`scale` is how many times smaller the network sees the photo."""

    ndims: ClassVar[tuple[int, ...]] = (2,)
    scale_help: ClassVar[str] = (
        "How many times smaller the network sees the photo. Lower it to find smaller things."
    )

    scale: float | None = None

    def contours(self, image: Image) -> Contours:
        if len(image.channels) not in (1, 3):
            raise ValueError(
                f"The photo detector takes grey or RGB, not {len(image.channels)} channels. Pick one channel."
            )
        scale = self.scale or max(1, _scale_to_fit(image.shape, WORKING_PIXELS))
        if scale < (least := _scale_to_fit(image.shape, MOST_WORKING_PIXELS)):
            raise ValueError(f"For a photo of shape {image.shape}, the scale must be above {least:.2f}.")
        shape = tuple(max(1, round(side / scale)) for side in image.shape)
        black, white = levels = image.levels()
        rgb = image.channels if shape == image.shape else resized(image.channels, shape, smooth=True)
        rgb = np.broadcast_to((rgb - black) / (white - black), (3, *shape))
        # A core for each pass beats all cores for one after the other. Kernels load meanwhile.
        jobs: list[Callable[[], Any]] = [partial(ground_of, rgb)]
        jobs += [partial(_one_pass, rgb, *view) for view in VIEWS]
        ground, *runs = parallel_map(lambda job: job(), jobs)
        passes, embeddings = zip(*runs, strict=True)
        at, near, cos, sin = np.mean(passes, axis=0)
        # `at` is sharp, and places a boundary. `near` forgives people's imprecision, and ranks it better.
        strength = at.clip(0, 1) ** (1 - NEAR_SHARE) * near.clip(0, 1) ** NEAR_SHARE
        cos, sin = np.stack([cos, sin]) / np.maximum(np.hypot(cos, sin), SURE_TANGENT)
        maps = np.stack([strength, 1 + cos, -sin, 1 - cos])
        relief = np.maximum(at, FAINTEST) + ground
        leaves, smallest = None, SMALLEST_LEAF
        if shape != image.shape:
            maps, smallest = rescaled(maps, image.shape), round(SMALLEST_LEAF * scale**2)
            leaves = follow_edges(relief, maps[0], image, levels) if scale >= 1 else None
        return Contours(
            maps[0],
            tensor=maps[1:],
            relief=relief if shape == image.shape else None,
            merge=RULES["mean"]._replace(level=LEVEL),
            min_size=smallest,
            leaves=leaves,
            features=_leading_components(np.mean(embeddings, axis=0)),
        )


def _scale_to_fit(shape: tuple[int, ...], pixels: int) -> float:
    """A thin strip counts as the stride that it is padded to."""
    return max(math.sqrt(math.prod(shape) / pixels), max(shape) * STRIDE / pixels)


def _one_pass(rgb: Array, zoom: float, mirrored: bool) -> tuple[Array, Array]:
    """Both contour maps and the tangent on the grid of `rgb`, and the embedding at an eighth of it."""
    shape, flip = rgb.shape[1:], slice(None, None, -1 if mirrored else 1)
    height, width = (max(1, round(side * zoom)) for side in shape)
    seen = rgb[..., flip] if zoom == 1 else resized(rgb[..., flip], (height, width), smooth=True)
    prediction = predict(seen.clip(0, 1))
    contours = prediction.contours[:, :height, :width]
    if zoom != 1:
        contours = resized(prediction.contours, shape, (height, width), smooth=True)
    tangent = resized(prediction.tangent, shape, (height / 2, width / 2))
    tangent[1] *= flip.step
    embedding = resized(prediction.embedding, tuple(-(-side // 8) for side in shape), (height / 8, width / 8))
    return np.concatenate([contours, tangent])[..., flip], embedding[..., flip]


def _leading_components(embedding: Array) -> Array:
    centred = (embedding - embedding.mean(axis=(1, 2), keepdims=True)).reshape(len(embedding), -1)
    directions = np.linalg.eigh(np.einsum("ap,bp->ab", centred, centred)).eigenvectors[:, -FEATURES:]
    return np.einsum("af,ap->fp", directions, centred).reshape(FEATURES, *embedding.shape[1:])
