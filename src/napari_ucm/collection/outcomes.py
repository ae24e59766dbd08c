"""What became of each image of a run: its outcome, and a card with its figures and its picture."""

import base64
import io
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..core.runs import slices
from ..detectors.guess import Guess
from ..editing.document import Document
from ..image.axes import Frame
from ..io.read.labels import read_truth
from .members import Member

FEWEST_IMAGES = 5  # with fewer, nothing is usual
UNUSUAL = 3.5  # robust standard deviations from the median
LEAST_SPREAD = 0.15  # of a logarithm, so that near copies do not flag every difference
MAD_TO_DEVIATION = 1.4826
SIDE = 480  # of the picture, in pixels
NARROWEST_REGION = 10  # in the picture; where regions would be less, it shows only the image's middle
WIDEST_WINDOW = 8192  # that is read for it
NEAR = 1.25  # the factor by which the level is moved, to see what changes
ON_DARK, ON_BRIGHT, BRIGHT = (255, 214, 0), (230, 0, 0), 150  # the outlines' colours
TINTS = np.array([(0, 1, 0), (1, 0, 1), (0, 0.6, 1)])  # of the first channels, unless they are colours
SCORES = {"object_f1": "object F1", "covering": "covering", "vi": "VI", "rand_error": "Rand error"}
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
    card: Card | None = field(default=None, repr=False)

    @classmethod
    def of(cls, member: Member, status: Status, **details: Any) -> Outcome:
        return cls(member.path, status, scene=member.scene, title=member.title, **details)

    def noting(self, card: Card) -> Outcome:
        return replace(self, notes=(*card.notes, *card.warnings), warnings=tuple(card.warnings))

    @property
    def name(self) -> str:
        return self.source.name if self.scene is None else f"{self.source.name}, scene {self.scene}"


def error_text(error: BaseException) -> str:
    """Bad input speaks for itself. Any other error is named by its kind."""
    is_expected = isinstance(error, ValueError | OSError)
    return (is_expected and str(error)) or f"{type(error).__name__}: {error}"


@dataclass
class Card:
    """`pixels` is the image's size. `doubt` and the picture are of its middle frame.

    `doubt` is the share of the segmented pixels that change region at a slightly other level.
    """

    count: int = 0
    pixels: int = 0
    median_size: float = 0.0
    covered: float = 0.0
    doubt: float = 0.0
    corrected: bool = False
    done: bool = False
    classes: dict[str, int] = field(default_factory=dict)
    averages: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # besides the warnings
    warnings: list[str] = field(default_factory=list)
    picture: str = ""  # a JPEG file in Base64
    shows: str = ""

    def filled(self, document: Document, table: Any, truth: Path | None) -> Card:
        """With its figures. Objects are added up over the frames, and the other scores averaged."""
        frame, sizes = tuple(side // 2 for side in document.frame_shape), table["pixels"]
        card = replace(self, count=len(table), pixels=math.prod(document.shape))
        card.median_size = float(sizes.median()) if len(table) else 0.0
        card.covered, card.doubt = float(sizes.sum()) / card.pixels, doubt_of(document, frame)
        card.picture, card.shows = _picture(document, frame, card.median_size)
        card.classes, card.averages = dict(Counter(filter(None, table.get("class", ())))), {}
        for name, values in table.select_dtypes("number").replace([-np.inf, np.inf], np.nan).items():
            for kind in () if _NOT_AVERAGED.match(name) else ("mean", "median"):
                card.averages[f"{name}_{kind}"] = float(values.agg(kind) if values.count() else math.nan)
        card.averages |= {
            name: next(iter(table[name]), "") for name in ("unit", "time_unit") if name in table
        }
        if truth is not None:
            from ..api.scoring import compare

            try:
                objects = (scores := compare(document, read_truth(truth))).objects()
                card.scores = {name: scores[name] for name in SCORES} | {"object_f1": float(objects.f1)}
                card.scores |= {name: int(count) for name, count in objects._asdict().items()}
            except (ValueError, OSError) as error:
                card.warnings = [*card.warnings, f"It was not scored against {truth.name}. {error}"]
        return card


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
    scales = zip((height, width), labels.shape, strict=True)
    shown = labels[np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for new, old in scales))]
    source, pixels = document.source, np.zeros((height, width, 3), np.uint8)
    if source.image is not None:
        channels = np.asarray(source.axes.channels(source.image, frame)[:, *slices(window)], np.float32)
        colours = _colours(channels.reshape(-1, *labels.shape), source.axes.colour, source.settings.channel)
        pixels = np.array(Image.fromarray(colours).resize((width, height), Image.Resampling.BILINEAR))
    edges = np.diff(shown, axis=0, append=shown[-1:]) | np.diff(shown, axis=1, append=shown[:, -1:])
    pixels[edges != 0] = ON_BRIGHT if np.median(pixels) > BRIGHT else ON_DARK
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=70, subsampling=0)

    shows = [f"frame {', '.join(map(str, frame))}"] if frame else []
    shows += [f"plane {shape[0] // 2}"] if len(shape) == 3 else []
    if reach < max(shape[-2:]):
        shows.append(f"the middle {min(reach, shape[-1])} × {min(reach, shape[-2])} pixels")
    return base64.b64encode(file.getvalue()).decode(), ", ".join(shows)


def _colours(channels: Array, colour: bool, chosen: int | None) -> Array:
    """As RGB bytes: the channel that was segmented, or else the first few."""
    channels = np.nan_to_num(channels[:3] if chosen is None else channels[[chosen]], posinf=0, neginf=0)
    colour = colour and chosen is None
    black, white = np.percentile(channels, (0.5, 99.7), axis=None if colour else (1, 2), keepdims=True)
    channels = ((channels - black) / np.maximum(white - black, 1e-30)).clip(0, 1)
    tints = np.eye(3) if colour else np.ones((1, 3)) if len(channels) == 1 else TINTS[: len(channels)]
    return (255 * np.tensordot(channels, tints, (0, 0)).clip(0, 1)).astype(np.uint8)


def cards_of(outcomes: Sequence[Outcome]) -> dict[str, Card]:
    return {outcome.title: outcome.card for outcome in outcomes if outcome.card}


def ranked(cards: Mapping[str, Card]) -> dict[str, list[str]]:
    """Warnings by title: unusual images first, then the least sure, and corrected or done ones last."""
    warnings = {title: list(card.warnings) for title, card in cards.items()}
    oddness = {title: UNUSUAL if card.warnings else 0.0 for title, card in cards.items()}
    filled = {title: card for title, card in cards.items() if card.count}
    for title in cards.keys() - filled.keys():
        warnings[title].append("Nothing found")
        oddness[title] = np.inf
    figures = {
        ("few", "many"): [card.count / card.pixels for card in filled.values()],
        ("small", "large"): [card.median_size for card in filled.values()],
    }
    for words, values in figures.items() if len(filled) >= FEWEST_IMAGES else ():
        offsets = np.log(values) - np.median(np.log(values))
        scores = offsets / max(MAD_TO_DEVIATION * np.median(np.abs(offsets)), LEAST_SPREAD)
        for title, score in zip(filled, scores, strict=True):
            if abs(score) > UNUSUAL:
                warnings[title].append(f"Unusually {words[int(score > 0)]} regions")
                oddness[title] = max(oddness[title], abs(score))

    def place(title: str) -> tuple[float, ...]:
        return cards[title].corrected or cards[title].done, -oddness[title], -cards[title].doubt

    return {title: warnings[title] for title in sorted(cards, key=place)}


def mean_scores(cards: Mapping[str, Card]) -> str:
    """A sentence, or nothing if no image has a truth."""
    if not (scored := [card.scores for card in cards.values() if card.scores]):
        return ""
    means = [f"{title} {np.mean([one[name] for one in scored]):.3f}" for name, title in SCORES.items()]
    return f"Mean of the {len(scored):,} of {len(cards):,} images with a truth: {', '.join(means)}."


def in_words(outcomes: Sequence[Outcome], out: Path) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    written, skipped, failed = counts["written"], counts["skipped"], counts["failed"]
    lines = [f"{written} written to {out}, {skipped} done already, {failed} failed."]
    if guess := next((outcome.guess for outcome in outcomes if outcome.guess), None):
        lines.append(f"It looks like {guess.words}, so the detector is {guess.detector}.")
    for title, names in (
        ("Ignored", [outcome.name for outcome in outcomes if outcome.status == "ignored"]),
        ("Check", [outcome.name for outcome in outcomes if outcome.warnings]),
        ("Failed", [outcome.name for outcome in outcomes if outcome.status == "failed"]),
    ):
        if names:
            lines.append(f"{title}: {', '.join(names)}")
    return "\n".join(filter(None, [*lines, mean_scores(cards_of(outcomes))]))
