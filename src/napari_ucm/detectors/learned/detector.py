"""The detector that `learn` returns: the cell network, and a head whose answer is added to the network's."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, get_args

import numpy as np

from ...core.arrays import Array
from ...core.files import PathLike
from ...image.filters import resampled
from ...image.image import Image
from .. import version_1
from ..base import INTERNAL
from ..cells.cells import CellDetector
from ..cells.detector import BARE_CHANCE, TILES, Survey
from ..cells.exposure import Exposure
from ..cells.network import FIRST_MODEL, MODEL, USUAL_SIZE, CellNetwork, Maps, Predictor, Target
from ..cells.parting import Style
from ..cells.sizing import FEW_CELLS, LEAST_STEP, Lattice, Prober, Sizing, search
from ..detector_file import Header, check_like_training, read, write
from ..network import Network

OUTPUTS = 11  # for each square of four pixels: foreground and boundary in each, the direction, and the depth
CLOSE, FAR = OUTPUTS + 12 + 32, 48 + 96 + 64
SAME_SIZE = 0.2  # an image's cells must seem to differ by more than this logarithm for the scale to follow


class Features(NamedTuple):
    """What the head sees of a plane."""

    maps: Maps
    close: Array  # (CLOSE, y/2, x/2), of which the first are the cell network's own outputs
    far: Array  # (FAR, y/4, x/4)

    @classmethod
    def of(cls, plane: Array, network: CellNetwork) -> Features:
        names = ("fine", "coarse", "half", "quarter", "eighth", "early")
        fine, coarse, half, quarter, eighth, early = (each[0] for each in network(plane[None], names))
        pixels = folded(np.broadcast_to(plane, (3, *plane.shape[1:])))
        close = np.concatenate([folded(fine), coarse[:3], pixels, half])
        return cls(Maps(fine, coarse), close, np.concatenate([quarter, _doubled(eighth), early]))

    def at(self, places: Array) -> Array:
        """(places, CLOSE + FAR), for flat indices on the grid of `close`."""
        far = _doubled(np.ascontiguousarray(np.moveaxis(self.far, 0, -1)), axes=(0, 1))
        return np.hstack([self.close.reshape(CLOSE, -1).take(places, axis=1).T, far.reshape(-1, FAR)[places]])

    def corrections(self, head: Network) -> Array:
        """(OUTPUTS, y/2, x/2). The far features are weighed before they are enlarged, which costs less."""
        first, *rest = head.layers
        near = Network((np.column_stack([first[:, :CLOSE], np.zeros(len(first), np.float32)]),))
        hidden = near(self.close.reshape(CLOSE, -1))
        far = Network((first[:, CLOSE:],))(self.far.reshape(FAR, -1))
        hidden += _doubled(far.reshape(-1, *self.far.shape[1:])).reshape(hidden.shape)
        return Network(tuple(rest))(np.maximum(hidden, 0, out=hidden)).reshape(OUTPUTS, *self.close.shape[1:])


def corrected(maps: Maps, corrections: Array) -> Maps:
    _, height, width = corrections.shape
    fine = corrections[:8].reshape(2, 2, 2, height, width).transpose(0, 3, 1, 4, 2).reshape(maps.fine.shape)
    return Maps(maps.fine + fine, np.concatenate([maps.coarse[:3] + corrections[8:], maps.coarse[3:]]))


def predict(head: Network, network: CellNetwork, planes: Array) -> list[Array]:
    """The cell network's answer, with the head's corrections."""
    features = (Features.of(plane, network) for plane in planes)
    answers = [corrected(each.maps, each.corrections(head)) for each in features]
    return [np.stack(maps) for maps in zip(*answers, strict=True)]


def folded(maps: Array) -> Array:
    """(C, y, x) as (4 C, y/2, x/2)."""
    count, height, width = len(maps), maps.shape[1] // 2, maps.shape[2] // 2
    return maps.reshape(count, height, 2, width, 2).transpose(0, 2, 4, 1, 3).reshape(-1, height, width)


def _doubled(maps: Array, axes: tuple[int, int] = (2, 1)) -> Array:
    for axis in axes:
        maps = resampled(maps, axis, np.arange(2 * maps.shape[axis]) / 2 - 0.25)
    return maps


class Setup(NamedTuple):
    """How the cell network is used."""

    target: Target
    inverted: bool
    groups: tuple[tuple[int, ...], ...]  # the image's channels in each of the network's
    width: float  # the scale on the labelled images
    apparent: float | None  # the size that the network saw there; None if its own search was right

    def exposure(self, image: Image, by_percentiles: bool = False) -> Exposure:
        exposure = Exposure.of(image, by_percentiles).regrouped(self.groups)
        return exposure.inverted() if self.inverted else exposure


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that was fitted or chosen. The scores are on labels that the head was not fitted to."""

    ndim: int
    channels: int
    setup: Setup
    style: Style
    head: Network | None  # None where the cell network did as well without one
    vi: float
    score: float  # higher is better, and 1 is full agreement
    shipped_score: float  # that of `cells`
    names: tuple[str, ...] = ()  # of the channels, if they had any

    @property
    def width(self) -> float:
        return self.setup.width

    @property
    def level(self) -> float:
        return self.style.level

    def __repr__(self) -> str:
        return (
            f"<{self.ndim}D model: {'no head' if self.head is None else 'a head'}, level {self.level:.3g}, "
            f"held-out VI {self.vi:.3g}, agreement {self.score:.2f} (`cells`: {self.shipped_score:.2f})>"
        )


@dataclass(frozen=True)
class Learned(CellDetector):
    """`scale` is the diameter of a typical cell; by default it is found, starting from `model.width`."""

    model: Model = field(kw_only=True, metadata=INTERNAL)

    version: ClassVar[int] = 3  # of its file

    @property
    def takes_planes(self) -> bool:
        return self.model.ndim == 2

    @property
    def network_target(self) -> Target:
        return self.model.setup.target

    @property
    def style(self) -> Style:
        # Where the network alone needs a head to see cells, its finding few says nothing.
        bare = self.survey and self.survey.bare and self.model.head is None
        return self.model.style._replace(least_chance=BARE_CHANCE) if bare else self.model.style

    @property
    def fuses(self) -> bool:
        """A head, or a size that the labels gave, is for one magnification."""
        return super().fuses and self.model.head is None and self.model.setup.apparent is None

    def exposure_of(self, image: Image) -> Exposure:
        model = self.model
        has_extra_nuclei = self.nuclei == model.channels == len(image.channels) - 1
        check_like_training(image, model.ndim, model.channels, spare=has_extra_nuclei)
        return model.setup.exposure(image, by_percentiles=self.version == 2)

    def predictor(self, sections: bool) -> Predictor:
        head, network = self.model.head, self.network(sections)
        return network if head is None else partial(predict, head, network)

    def sizing(self, image: Image, exposure: Exposure) -> Sizing:
        setup = self.model.setup
        prober, step = Prober(image, exposure, self.network()), setup.width / USUAL_SIZE
        if setup.apparent is None:
            return search(prober, step)
        for _ in range(3):
            probe = prober(step)
            ratio = probe.wanted / step * USUAL_SIZE / setup.apparent
            if abs(math.log(ratio)) < SAME_SIZE or probe.cells < 1:
                break
            step = min(max(step * ratio, LEAST_STEP), min(prober.shape) / 8 + 1)
        return Sizing(step, probe.cells * probe.sureness < FEW_CELLS)

    def save(self, path: PathLike) -> None:
        """Write a `.ucmdetector` file, whose path then serves as a detector's name.

        Parameters
        ----------
        path : str or Path
            It must end in `.ucmdetector`.
        """
        model = self.model
        header = {name: getattr(model, name) for name in ("ndim", "channels", "vi", "score", "shipped_score")}
        header |= {"setup": model.setup._asdict(), "style": model.style._asdict(), "names": model.names}
        arrays = {} if model.head is None else model.head.arrays("head")
        header |= {"version": self.version, "network": _fingerprint(self.network().weights)}
        write(path, {**header, "nuclei": self.nuclei, "max_distance": self.max_distance}, arrays)


@dataclass(frozen=True)
class Version2(Learned):
    """Gives what it gave in the release that wrote its file: by the first weights, at one magnification."""

    version: ClassVar[int] = 2

    def network(self, sections: bool = False) -> CellNetwork:
        return CellNetwork(self.network_target, sections, FIRST_MODEL)

    def tile_side(self, shape: Sequence[int]) -> int:
        return TILES[len(shape)][0]

    def settled(self, sample: Iterable[Image]) -> Self:
        return self

    def measured(self, image: Image) -> Self:
        if self.scale and self.survey:
            return self
        exposure = self.exposure_of(image)
        step, bare, _ = Sizing(1) if self.scale or exposure.blank else self.sizing(image, exposure)
        if self.model.setup.apparent is None:
            step = max(step, min(1, 1.3 * step) if image.ndim == 3 else 0, LEAST_STEP)
        scale = self.scale or min(round(step * USUAL_SIZE, 2), 999)
        pixels = math.prod(Lattice.over(image.shape, image.spacing, self._step(scale)).shape)
        return replace(self, scale=scale, survey=Survey(exposure, min(max(400_000 // pixels, 1), 4), bare))


def load_detector(path: PathLike) -> Learned | version_1.Version1:
    """Read a `.ucmdetector` file of any version."""
    return read(path, {1: version_1.from_contents, 2: _from_contents, 3: _from_contents})


@cache
def _fingerprint(weights: Path) -> int:
    return zlib.crc32(weights.read_bytes())


def _from_contents(header: Header, arrays: dict[str, Array]) -> Learned | version_1.Version1:
    head = Network.from_arrays(arrays, "head") if arrays else None
    kind, weights = (Version2, FIRST_MODEL) if header["version"] == 2 else (Learned, MODEL)
    if head and header["network"] != _fingerprint(weights):
        raise ValueError("it was learned on another release's cell network, so learn it again")
    setup, style = Setup(**header["setup"]), Style(**header["style"])
    setup = setup._replace(groups=tuple(tuple(map(int, group)) for group in setup.groups))
    ndim, channels = int(header["ndim"]), int(header["channels"])
    names = tuple(map(str, header.get("names", ())))
    fits = [
        len(set(names)) in (0, channels),
        head is None or (head.inputs, len(head.layers[-1])) == (CLOSE + FAR, OUTPUTS),
        ndim in (2, 3) and setup.target in get_args(Target) and len(setup.groups) in (1, 3),
        all(0 <= channel < channels for group in setup.groups for channel in group),
        setup.width > 0 and (setup.apparent is None or setup.apparent > 0),
        all(0 <= value < math.inf for value in style),
    ]
    if not all(fits):
        raise ValueError("its settings do not fit together")
    vi, score, shipped_score = (float(header[name]) for name in ("vi", "score", "shipped_score"))
    model = Model(ndim, channels, setup, style, head, vi, score, shipped_score, names)
    return kind(model=model, nuclei=header.get("nuclei"), max_distance=header.get("max_distance"))
