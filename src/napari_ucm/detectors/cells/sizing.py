"""Finding how large the cells are, by showing the network parts of the image at several magnifications."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...core.grid import Box
from ...core.threads import parallel_map
from ...image.filters import pixel_sigmas, resampled
from ...image.image import Image
from ..microscopy import mended
from ..network import sigmoid
from .exposure import Exposure
from .network import FIRST_MODEL, STRIDE, USUAL_SIZE, CellNetwork


class Lattice(NamedTuple):
    """It is fixed to the whole image, so every block of that image is sampled at the same places."""

    steps: tuple[float, ...]  # by axis: the image's pixels for each of ours
    origin: tuple[float, ...]  # where our first pixel begins, in the image's pixels
    shape: tuple[int, ...]

    @classmethod
    def over(
        cls, shape: Sequence[int], spacing: Sequence[float], step: float, corner: Sequence[int] | None = None
    ) -> Lattice:
        steps = pixel_sigmas(step, spacing)
        origin = [-(at % (each * STRIDE)) for at, each in zip(corner or [0] * len(shape), steps, strict=True)]
        sides = (math.ceil((side - at) / each) for side, at, each in zip(shape, origin, steps, strict=True))
        return cls(steps, tuple(origin), tuple(sides))

    def sample(self, channels: Array, exposure: Exposure, box: Box) -> Array:
        """The network's input for a box of the lattice, mirrored at its far sides up to a whole stride."""
        window, places = [], []
        for side, step, origin, length in zip(box, self.steps, self.origin, channels.shape[1:], strict=True):
            stop = side.stop + (side.start - side.stop) % STRIDE
            at = origin + (np.arange(side.start, stop) + 0.5) * step - 0.5
            first = max(0, math.floor(min(at[0], 2 * length - 1 - at[-1]) - step - 1))
            window.append(slice(first, math.ceil(max(at[-1], -at[0]) + step + 2)))
            places.append(at - first)
        values = mended(channels[:, *window], np.reshape(exposure.glare, (-1, *[1] * len(box))))
        order = np.argsort(self.steps)[::-1].tolist()  # shrink first, so that the arrays stay small
        for axis in order:
            values = resampled(values, axis + 1, places[axis], self.steps[axis])
        return exposure.scaled(values)

    def pixels_of(self, box: Box, shape: Sequence[int]) -> Box:
        """The image's pixels whose centres lie in a box of the lattice."""
        return tuple(
            slice(
                *(
                    min(max(math.ceil(origin + end * step - 0.5), 0), length)
                    for end in (side.start, side.stop)
                )
            )
            for side, step, origin, length in zip(box, self.steps, self.origin, shape, strict=True)
        )

    def restore(self, maps: Array, box: Box, pixels: Box) -> Array:
        """Maps over a box of the lattice, at these pixels of the image."""
        for axis in np.argsort(self.steps).tolist():
            at = (np.arange(pixels[axis].start, pixels[axis].stop) + 0.5 - self.origin[axis]) / self.steps[
                axis
            ]
            maps = resampled(maps, axis + 1, at - 0.5 - box[axis].start)
        return maps


SIDE = 224  # of a probe, as the network sees it
THUMBNAIL = 128
CELL_PIXELS = math.pi * (USUAL_SIZE / 4) ** 2  # at half resolution
FIRST_STEPS = (0.7, 1.4)
SHARPNESS, OVERSIZE = 8, 1.22  # chosen for F1; the network overlooks small cells, and so overrates the size
RARITY = 0.3  # of very large cells; seen from afar, a gland or a cluster looks like one
FEW_CELLS = 0.8
RIVAL_RATIO, RIVAL_MERIT = 2.8, 0.5  # its least ratio to the best step, and share of the best merit
GRAIN = 3.3  # pixels; what looks smaller than this is noise
LEAST_STEP, LARGEST_CELL = 0.25, 700


class Probe(NamedTuple):
    """What the network makes of the busiest part of an image at one step."""

    step: float
    wanted: float  # the step at which the cells that it sees would have the usual size
    sureness: float  # from 0 to 1: how clearly their pixels point to a centre
    cells: float  # about how many there are
    verdict: float  # the chance that they are true ones
    contrast: float  # between them and the ground


class Sizing(NamedTuple):
    step: float  # the image's pixels for each of the network's, along the finest axis
    bare: bool = False  # hardly a cell was seen, so that a doubtful one is likelier to be dirt or glow
    rival: float | None = None  # a far other step, at which the network sees cells nearly as well


class Prober:
    def __init__(self, image: Image, exposure: Exposure, network: CellNetwork) -> None:
        channels, mask, self._spacing = image.channels, image.mask, image.spacing
        if image.ndim == 3:  # sections across the coarsest axis
            axis = int(np.argmin(image.shape) if min(image.shape) < 8 else np.argmax(image.spacing))
            planes = np.unique(np.linspace(0.1, 0.9, 12) * image.shape[axis] // 1).astype(int)
            channels = np.moveaxis(channels, axis + 1, 1)[:, planes]
            mask = None if mask is None else np.moveaxis(mask, axis, 0)[planes]
            self._spacing = image.spacing[:axis] + image.spacing[axis + 1 :]
        self.shape = channels.shape[-2:]
        self._planes = channels.reshape(len(channels), -1, *self.shape)
        self._exposure, self.network = exposure, replace(network, sections=image.ndim == 3)
        self._stride = max(1, min(self.shape) // THUMBNAIL)
        thin = slice(None, None, self._stride)
        grey = ndimage.uniform_filter(exposure.scaled(self._planes[..., thin, thin]).clip(0, 1), (1, 1, 2, 2))
        self._busy = np.abs(grey - ndimage.uniform_filter(grey, (1, 1, 9, 9))).sum(axis=0)
        if mask is not None:
            self._busy *= mask[..., thin, thin]

    def __call__(self, step: float) -> Probe:
        lattice = Lattice.over(self.shape, self._spacing, step)
        sides = np.minimum(lattice.shape, SIDE)
        reach = np.maximum(sides * lattice.steps // self._stride, 1).astype(int)
        busy = ndimage.uniform_filter(self._busy, (1, *reach), mode="constant")
        count = int(np.clip(SIDE**2 // np.prod(np.maximum(sides, 32)), 1, 6))
        windows = []
        for plane in np.argsort(-busy.max(axis=(1, 2)), kind="stable")[:count]:
            centre = np.divide(np.unravel_index(busy[plane].argmax(), busy.shape[1:]), lattice.steps)
            corner = np.clip(centre * self._stride - sides / 2, 0, lattice.shape - sides).astype(int)
            box = tuple(map(slice, corner.tolist(), (corner + sides).tolist(), strict=True))
            windows.append(lattice.sample(self._planes[:, plane], self._exposure, box))
        fine, coarse = self.network(np.stack(windows))
        inside = sigmoid(fine[:, 0, : sides[0] : 2, : sides[1] : 2])
        crop = np.s_[..., : inside.shape[1], : inside.shape[2]]
        return _summary(
            step, inside, np.moveaxis(coarse, 1, 0)[crop], np.stack(windows, axis=1)[..., ::2, ::2][crop]
        )


def _summary(step: float, inside: Array, coarse: Array, seen: Array) -> Probe:
    pointing, log_size = np.square(coarse[:2]).sum(axis=0), coarse[3]
    weights = inside * pointing * np.exp(-log_size) + 1e-9  # each cell weighs as much as it is wide
    sureness, verdict = np.average([pointing, sigmoid(coarse[4])], (1, 2, 3), inside**2 + 1e-9).tolist()
    return Probe(
        step,
        step * math.exp(np.average(log_size, weights=weights)),
        sureness,
        float((inside * pointing * np.exp(-2 * log_size)).sum() / CELL_PIXELS),
        verdict if coarse[4].any() else sureness,  # the first weights give none
        float(
            np.average(np.abs(seen - np.median(seen, (1, 2, 3), keepdims=True)).max(axis=0), weights=weights)
        ),
    )


def search(prober: Prober, expected: float | None = None) -> Sizing:
    """A probe counts if the network is sure of its cells, and they look about as large as it likes them.

    It also counts for more if it agrees with an `expected` step.
    """
    probes = parallel_map(prober, FIRST_STEPS)
    is_first_model = prober.network.weights == FIRST_MODEL  # its detector files must give what they gave
    is_unsure = max(probe.verdict for probe in probes) < 0.5 and not is_first_model
    is_grainy = False
    if probes[0].wanted < probes[0].step or is_unsure:
        finest = prober(probes[0].step / 2)
        is_grainy = finest.wanted * USUAL_SIZE < GRAIN and not is_first_model
        if not is_grainy:
            probes.insert(0, finest)
    # Large cells need a wider view, which costs little, since the whole image soon fits in one probe.
    while (step := 2 * probes[-1].step) * USUAL_SIZE < min(0.7 * min(prober.shape), LARGEST_CELL):
        probes.append(prober(step))
    steps, wanted, sureness, cells, verdicts, contrasts = np.transpose(probes)
    merits = (
        verdicts * np.exp(-0.5 * np.log(wanted / steps) ** 2) * np.minimum(cells, 30) ** 0.1 * steps**0.05
    )
    if prober.network.target != "walls":
        merits *= np.maximum(steps / FIRST_STEPS[-1], 1) ** -RARITY
    sizes = np.log(wanted / OVERSIZE)
    if expected:
        merits *= np.exp(-0.3 * (sizes - math.log(expected)) ** 2)
    # Between two sizes that it sees, there may be nothing.
    near = np.abs(sizes - sizes[merits.argmax()]) < 0.5
    step = math.exp(np.average(sizes[near], weights=merits[near] ** SHARPNESS + 1e-300))
    rivals = merits * (np.abs(sizes - math.log(step)) > math.log(RIVAL_RATIO)) * (cells > 1)
    rivals *= np.minimum(contrasts / (contrasts[merits.argmax()] + 1e-9), 1)  # faint ones are debris or halos
    rival = math.exp(sizes[rivals.argmax()]) if rivals.max() > RIVAL_MERIT * merits.max() else None
    bare = bool((cells * sureness).max() < FEW_CELLS)
    return Sizing(max(step, 1) if bare and is_grainy else step, bare, rival)
