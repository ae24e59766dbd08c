"""The models that answer clicks, and the 8-bit photo that they see. SAM 2.1 needs the sam extra."""

import ctypes
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np
from PIL import Image as Pillow

from ...core.arrays import Array
from ...hierarchy.construct import construct
from ...hierarchy.tree import Tree
from ...image.image import Image
from ..photo.detector import Photo
from .builtin import Builtin
from .prompts import Patch, Prompts, Rect

WEIGHTS = "facebook/sam2.1-hiera-tiny"
DOWNLOAD_NOTICE = f"Downloading SAM 2.1 ({WEIGHTS}, 156 MB) from Hugging Face. This happens once."
FILES = ("model.safetensors", "config.json")
SIDE, MASK_SIDE = 1024, 256
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SUREST = 1e-5  # a chance is taken as no nearer to 0 or 1 than this


def needs_download() -> bool:
    from huggingface_hub import try_to_load_from_cache

    return not all(isinstance(try_to_load_from_cache(WEIGHTS, name), str) for name in FILES)


class Sam2:
    """The image is encoded in the background, and the first answer waits for that."""

    def __init__(self, photo: Pillow.Image) -> None:
        self.photo, self.whole = photo, Rect(0, 0, photo.height, photo.width)
        self.encoded = _encoder(os.getpid()).submit(_encode, photo)

    def answer(self, prompts: Prompts, mask: Patch | None, earlier: Patch | None) -> Patch:
        """The chance that each place belongs to the object."""
        encoded = self.encoded.result()
        import torch

        model, scale = _model(), SIDE / np.array(self.photo.size)

        def tensor(values: Any, dtype: Any = np.float32) -> Any:
            return torch.from_numpy(np.array(values, dtype)[None]).to(model.device)

        given = {}
        if prompts.clicks:
            given["input_points"] = tensor([[(click.column, click.row) for click in prompts.clicks] * scale])
            given["input_labels"] = tensor([[click.positive for click in prompts.clicks]], np.int64)
        if box := prompts.box:
            given["input_boxes"] = tensor([np.tile(scale, 2) * (box.left, box.top, box.right, box.bottom)])
        if before := earlier or mask:
            chances = before.seen_through(self.whole, (MASK_SIDE, MASK_SIDE)).clip(SUREST, 1 - SUREST)
            given["input_masks"] = tensor([np.log(chances / (1 - chances))])
        ambiguous = len(prompts.clicks) == 1 and not box and not before
        with torch.inference_mode():
            found = model(image_embeddings=encoded, multimask_output=ambiguous, **given)
            logits = found.pred_masks[0, 0, found.iou_scores[0, 0].argmax()]
            return Patch(self.whole, logits.sigmoid().cpu().numpy())


@cache
def _encoder(process: int) -> ThreadPoolExecutor:
    """One image at a time. Keyed by process, because a forked child inherits a pool but not its thread."""
    return ThreadPoolExecutor(1, thread_name_prefix="napari-ucm-sam2")


@cache
def _model() -> Any:
    # Once Mesa's OpenGL has loaded its LLVM, importing Triton, which has another, kills the process.
    # PyTorch does without a Triton that seems not to be installed.
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    import torch
    from transformers import Sam2Config, Sam2Model

    if download := needs_download():
        print(DOWNLOAD_NOTICE, file=sys.stderr)
    try:
        # The published settings are those of the video model, of which this is a part.
        settings, _ = Sam2Config.get_config_dict(WEIGHTS, local_files_only=not download)
        config = Sam2Config.from_dict({**settings, "model_type": Sam2Config.model_type})
        model = Sam2Model.from_pretrained(WEIGHTS, config=config, local_files_only=not download)
    except OSError as error:
        raise OSError(f"Could not get SAM 2.1's weights, {WEIGHTS}: {error}") from error
    return model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()


def _encode(photo: Pillow.Image) -> Any:
    model = _model()
    import torch

    rgb: Array = (np.asarray(photo.resize((SIDE, SIDE), Pillow.Resampling.BILINEAR)) / 255 - MEAN) / DEVIATION
    with torch.inference_mode():
        return model.get_image_embeddings(
            torch.from_numpy(rgb).permute(2, 0, 1)[None].float().to(model.device)
        )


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
    if name == "sam2" and not (find_spec("torch") and find_spec("transformers")):
        raise ImportError('SAM 2.1 needs the sam extra: pip install "napari-ucm[sam]"')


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
