"""The models that answer clicks, and the 8-bit photo that they see."""

import math
from typing import Protocol

import numpy as np
from PIL import Image as Pillow

from ...hierarchy.construct import construct
from ...hierarchy.tree import Tree
from ...image.image import Image
from ..photo.detector import Photo
from .builtin import Builtin
from .prompts import Patch, Prompts
from .sam2 import DOWNLOAD_NOTICE, Sam2, needs_download, require_extra

MOST_PIXELS = 150_000_000
TITLES = {"builtin": "Built-in", "sam2": "SAM 2.1"}
PERCENTILES = 0.2, 99.8
SAMPLED_SIDE = 512


class ClickModel(Protocol):
    photo: Pillow.Image

    def answer(self, prompts: Prompts, mask: Patch | None, earlier: Patch | None) -> Patch:
        """The chance that each place belongs to the object, given its mask so far and the last answer."""


def check_model(name: str) -> None:
    if name not in TITLES:
        raise ValueError(f"There is no model {name!r}. Choose from: {', '.join(TITLES)}.")
    if name == "sam2":
        require_extra()


def check_image(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_PIXELS:
        raise ValueError(f"Picking takes up to {MOST_PIXELS:,} pixels, but the shape is {shape}. Crop it.")


def preparing_notice(name: str) -> str:
    """What to tell the user while the model gets ready for an image."""
    if name != "sam2":
        return ""
    return DOWNLOAD_NOTICE if needs_download() else "SAM 2.1 is reading the image. Clicks wait for it."


def click_model(name: str, image: Image, tree: Tree | None = None) -> ClickModel:
    photo = as_photo(image)
    if name == "sam2":
        return Sam2(photo)
    if tree is None:
        rgb = Image.from_channels(np.asarray(photo).transpose(2, 0, 1), colour=True)
        tree = construct(Photo()(rgb))
    return Builtin(photo, tree)


def as_photo(image: Image) -> Pillow.Image:
    """Colour as it is. Other channels are each stretched, and dealt out to red, green and blue."""
    step = -(-max(image.shape) // SAMPLED_SIDE)
    levels = image.levels() if image.colour else None
    bands = []
    for channel in image.channels:
        black, white = levels or np.percentile(channel[::step, ::step], PERCENTILES)
        if white <= black:  # a few specks on flat ground
            black, white = channel.min(), channel.max()
        scaled = (channel - np.float32(black)) * np.float32(255 / ((white - black) or 1))
        bands.append(np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8))
    dealt = [np.maximum.reduce(bands[index % len(bands) :: 3]) for index in range(3)]
    return Pillow.merge("RGB", [Pillow.fromarray(band) for band in dealt])
