"""What became of one image: its outcome, and a card with a few figures and a picture of its outlines."""

import base64
import io
import json
import math
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from ..api.result import as_result
from ..core.arrays import Array
from ..core.runs import slices
from ..detectors.guess import Guess
from ..editing.document import Document
from ..image.axes import Frame
from ..io.read.labels import read_truth
from .members import Member

SIDE = 480  # of the picture, in pixels
NARROWEST_REGION = 10  # in the picture; where regions would be less, it shows only the image's middle
WIDEST_WINDOW = 8192  # that is read for it
NEAR = 1.25  # the factor by which the level is moved, to see what changes
ON_DARK, ON_BRIGHT, BRIGHT = (255, 214, 0), (230, 0, 0), 150  # the outlines' colours
TINTS = np.array([(0, 1, 0), (1, 0, 1), (0, 0.6, 1)])  # of the first channels, unless they are colours
SCORES = ("object_f1", "covering", "vi", "rand_error")
_NOT_AVERAGED = re.compile(r"(index|label|time|track|parent|\w|centroid.*|bbox.*)$")  # names and places
Status = Literal["written", "skipped", "failed", "ignored"]


@dataclass(frozen=True)
class Outcome:
    """What became of one image, or of a file that was not taken for one.

    Attributes
    ----------
    source : Path
    status : str
        "written"; "skipped" if an earlier run did it; "failed"; or "ignored" if it is no input.
    outputs : tuple of Path
    notes, warnings : tuple of str
        What was assumed, or why the file was ignored; and those of the notes that call for a look.
    error : str
    scene : int or None
        Which image of the file it is, if that holds several.
    guess : Guess or None
        The detector that was chosen for all images, if the settings name none.
    card : Card or None
        With its `count` and `scores`, if a table, a report or a truth was asked for.
    """

    source: Path
    status: Status
    outputs: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    error: str = ""
    scene: int | None = None
    guess: Guess | None = None
    warnings: tuple[str, ...] = ()
    title: str = ""
    card: "Card | None" = field(default=None, repr=False)

    @classmethod
    def of(cls, member: Member, status: Status, **details: Any) -> "Outcome":
        return cls(member.path, status, scene=member.scene, title=member.title, **details)

    @property
    def name(self) -> str:
        return self.source.name if self.scene is None else f"{self.source.name}, scene {self.scene}"


def message_of(error: BaseException) -> str:
    """Bad input speaks for itself. Any other error is named by its kind."""
    is_expected = isinstance(error, ValueError | OSError)
    return (is_expected and str(error)) or f"{type(error).__name__}: {error}"


@dataclass(frozen=True)
class Card:
    """`pixels` is the image's size. `doubt` and the picture are of its middle frame.

    `doubt` is the share of the segmented pixels that change region at a slightly other level.
    """

    count: int
    pixels: int
    median_size: float
    covered: float
    doubt: float
    corrected: bool = False
    done: bool = False
    classes: dict[str, int] = field(default_factory=dict)
    averages: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    picture: str = ""  # a JPEG file in Base64
    shows: str = ""

    @classmethod
    def of(
        cls, document: Document, table: Any, truth: Path | None, outcome: Outcome, corrected: bool, done: bool
    ) -> "Card":
        frame, pixels = tuple(side // 2 for side in document.frame_shape), math.prod(document.shape)
        median = float(table["pixels"].median()) if len(table) else 0.0
        measured = table.select_dtypes("number")
        averages = {
            f"{name}_{kind}": float(getattr(values, kind)()) if values.notna().any() else math.nan
            for name, values in measured.replace([-np.inf, np.inf], np.nan).items()
            if not _NOT_AVERAGED.match(name)
            for kind in ("mean", "median")
        }
        scores, warnings = {}, list(outcome.warnings)
        try:
            scores = _scores(document, truth) if truth else {}
        except (ValueError, OSError) as error:
            warnings.append(f"It was not scored. {error}")
        return cls(
            len(table),
            pixels,
            median,
            float(table["pixels"].sum()) / pixels,
            doubt_of(document, frame),
            corrected,
            done,
            dict(Counter(filter(None, table.get("class", ())))),
            averages | {"unit": next(iter(table["unit"]), "")},
            scores,
            list(dict.fromkeys([*outcome.notes, *warnings])),
            warnings,
            *_picture(document, frame, median),
        )

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> "Card":
        return cls(**json.loads(path.read_bytes()))


def _scores(document: Document, truth: Path) -> dict[str, float]:
    """Objects are added up over the frames, and the other measures averaged."""
    from ..api.scoring import compare

    people = read_truth(truth)
    if people[0].shape != document.shape:
        raise ValueError(f"{truth.name} has shape {people[0].shape}, but the labels have {document.shape}.")
    frames = [
        compare(found.labels(), [labels[document.index(found.frame)] for labels in people])
        for found in as_result(document)
    ]
    counts = [scores.objects() for scores in frames]
    objects = type(counts[0])(*np.sum(counts, axis=0).tolist())
    means = {name: float(np.mean([scores[name] for scores in frames])) for name in SCORES}
    return means | {"object_f1": float(objects.f1)} | objects._asdict()


def doubt_of(document: Document, frame: Frame = ()) -> float:
    tree, work = document.tree(frame), document.annotations
    level = tree.threshold_for(work.regions) if work.regions is not None else work.threshold
    level = tree.suggested if level is None else level
    first, last = np.searchsorted(tree.heights, [level / NEAR, level * NEAR], side="right")
    moved = int(tree.dendrogram.smaller_sizes[first:last].sum())
    return min(moved / max(int(tree.graph.basins["size"][1:].sum()), 1), 1.0)


def _picture(document: Document, frame: Frame, median_size: float) -> tuple[str, str]:
    """Of the middle plane, with words for what it shows."""
    result, shape = document.result(frame), document.space_shape
    width = median_size ** (1 / len(shape)) or math.inf
    reach = int(min(max(SIDE, SIDE * width / NARROWEST_REGION), WIDEST_WINDOW))
    step = max(1, min(reach, max(shape[-2:])) // SIDE)
    plane = [range(max(side - reach, 0) // 2, min((side + reach) // 2, side), step) for side in shape[-2:]]
    window = (*(range(side // 2, side // 2 + 1) for side in shape[:-2]), *plane)
    labels = result.labelling.draw(result.tree, window).reshape(len(plane[0]), len(plane[1]))

    sides = np.array(labels.shape) * result.tree.spacing[-2:]
    height, width = np.maximum(np.rint(sides * SIDE / sides.max()), 1).astype(int).tolist()
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip((height, width), labels.shape, strict=True)
    )
    source, pixels = document.source, np.zeros((height, width, 3), np.uint8)
    if source.image is not None:
        channels = np.asarray(source.axes.channels(source.image, frame)[:, *slices(window)], np.float32)
        colours = _colours(channels.reshape(-1, *labels.shape), source.axes.colour, source.settings.channel)
        pixels = np.array(Image.fromarray(colours).resize((width, height), Image.Resampling.BILINEAR))
    pixels[_edges(labels[np.ix_(rows, columns)])] = ON_BRIGHT if np.median(pixels) > BRIGHT else ON_DARK
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=70, subsampling=0)

    shows = [f"frame {', '.join(map(str, frame))}"] if frame else []
    shows += [f"plane {shape[0] // 2}"] if len(shape) == 3 else []
    shows += (
        [f"the middle {min(reach, shape[-1])} × {min(reach, shape[-2])} pixels"]
        if reach < max(shape[-2:])
        else []
    )
    return base64.b64encode(file.getvalue()).decode(), ", ".join(shows)


def _colours(channels: Array, colour: bool, chosen: int | None) -> Array:
    """As RGB bytes: the channel that was segmented, or else the first few."""
    channels = np.nan_to_num(
        channels[:3] if chosen is None else channels[chosen : chosen + 1], posinf=0, neginf=0
    )
    colour = colour and chosen is None
    black, white = np.percentile(channels, (0.5, 99.7), axis=None if colour else (1, 2), keepdims=True)
    channels = ((channels - black) / np.maximum(white - black, 1e-30)).clip(0, 1)
    tints = np.eye(3) if colour else np.ones((1, 3)) if len(channels) == 1 else TINTS[: len(channels)]
    return (255 * np.tensordot(channels, tints, (0, 0)).clip(0, 1)).astype(np.uint8)


def _edges(labels: Array) -> Array:
    edges = np.zeros(labels.shape, bool)
    edges[:-1] |= labels[:-1] != labels[1:]
    edges[:, :-1] |= labels[:, :-1] != labels[:, 1:]
    return edges
