"""What the report says of one image: a few figures, and a picture of its outlines."""

import base64
import io
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..core.runs import slices
from ..editing.document import Document
from ..image.axes import Frame

SIDE = 480  # of the picture, in pixels
NARROWEST_REGION = 10  # in the picture; where regions would be less, it shows only the image's middle
WIDEST_WINDOW = 8192  # that is read for it
NEAR = 1.25  # the factor by which the level is moved, to see what changes
ON_DARK, ON_BRIGHT, BRIGHT = (255, 214, 0), (230, 0, 0), 150  # the outlines' colours
TINTS = np.array([(0, 1, 0), (1, 0, 1), (0, 0.6, 1)])  # of the first channels, unless they are colours


@dataclass(frozen=True)
class Card:
    """`count` and `pixels` are of all frames, and the rest of the middle one.

    `doubt` is the share of the segmented pixels that change region at a slightly other level.
    """

    count: int
    pixels: int
    median_size: float
    covered: float
    doubt: float
    classes: dict[str, int]
    detector: str
    corrected: bool
    notes: list[str]
    picture: str  # a JPEG file in Base64
    shows: str

    @classmethod
    def of(cls, document: Document, notes: tuple[str, ...], corrected: bool) -> "Card":
        count, classes = 0, dict[str, int]()
        for result in map(document.result, document.frames):
            count += result.count
            for name in result.classes.values():
                classes[name] = classes.get(name, 0) + 1
        frame = tuple(side // 2 for side in document.frame_shape)
        result = document.result(frame)
        sizes = result.labelling.sizes(result.tree)[1]
        median = float(np.median(sizes)) if len(sizes) else 0.0
        picture, shows = _picture(document, frame, median)
        return cls(
            count,
            math.prod(document.shape),
            median,
            float(sizes.sum()) / math.prod(document.space_shape),
            doubt_of(document, frame),
            classes,
            Path(document.source.settings.detector or "").name,
            corrected,
            list(notes),
            picture,
            shows,
        )

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> "Card":
        return cls(**json.loads(path.read_bytes()))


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
