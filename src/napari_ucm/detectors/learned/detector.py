"""The detector that `learn` returns."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, get_args

from ...core.arrays import Array
from ...core.files import PathLike
from ...image.image import Image
from .. import version_1
from ..cells.cells import CellDetector
from ..cells.detector import BARE_CHANCE, TILES, Survey
from ..cells.exposure import Exposure
from ..cells.network import FIRST_MODEL, MODEL, USUAL_SIZE, CellNetwork, Predictor, Target
from ..cells.parting import Style
from ..cells.sizing import FEW_CELLS, LEAST_STEP, Lattice, Prober, Sizing, search
from ..detector_file import Header, read, write
from ..network import Network
from .head import CLOSE, FAR, OUTPUTS, predict

SAME_SIZE = 0.2  # an image's cells must seem to differ by more than this logarithm for the scale to follow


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

    rule = "mean"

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

    model: Model = field(kw_only=True, metadata={"internal": True})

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
        model, count = self.model, len(image.channels)
        beside = (
            self.nuclei == model.channels == count - 1
        )  # the nuclei, beside the one channel that was chosen
        if (image.ndim, count - beside) != (model.ndim, model.channels):
            advice = " Segment the stack slice by slice." if image.ndim > model.ndim else ""
            raise ValueError(
                f"This detector learned from {model.ndim}D images with {model.channels} channel(s), "
                f"but this one is {image.ndim}D with {count}.{advice}"
            )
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
        header |= {"setup": model.setup._asdict(), "style": model.style._asdict()}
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


def load_detector(path: PathLike) -> Learned | version_1.Learned:
    """Read a `.ucmdetector` file of any version."""
    return read(path, {1: version_1.from_contents, 2: _from_contents, 3: _from_contents})


@cache
def _fingerprint(weights: Path) -> int:
    return zlib.crc32(weights.read_bytes())


def _from_contents(header: Header, arrays: dict[str, Array]) -> Learned | version_1.Learned:
    head = Network.from_arrays(arrays, "head") if arrays else None
    kind, weights = (Version2, FIRST_MODEL) if header["version"] == 2 else (Learned, MODEL)
    if head and header["network"] != _fingerprint(weights):
        raise ValueError("it was learned on another release's cell network, so learn it again")
    setup, style = Setup(**header["setup"]), Style(**header["style"])
    setup = setup._replace(groups=tuple(tuple(map(int, group)) for group in setup.groups))
    ndim, channels = int(header["ndim"]), int(header["channels"])
    fits = [
        head is None or (head.inputs, len(head.layers[-1])) == (CLOSE + FAR, OUTPUTS),
        ndim in (2, 3) and setup.target in get_args(Target) and len(setup.groups) in (1, 3),
        all(0 <= channel < channels for group in setup.groups for channel in group),
        setup.width > 0 and (setup.apparent is None or setup.apparent > 0),
        all(0 <= value < math.inf for value in style),
    ]
    if not all(fits):
        raise ValueError("its settings do not fit together")
    scores = (float(header[name]) for name in ("vi", "score", "shipped_score"))
    model = Model(ndim, channels, setup, style, head, *scores)
    return kind(model=model, nuclei=header.get("nuclei"), max_distance=header.get("max_distance"))
