"""PNG, JPEG and the other everyday formats, read as a person sees them."""

import threading
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence
from PIL.ImageFile import ImageFile as PictureFile

from ...core.arrays import Array
from .image_file import ImageFile, require_memory

_opening = threading.Lock()


def read_picture(path: Path, labels: bool = False) -> ImageFile:
    """Upright, and grey or RGB(A). With `labels`, a palette's indices are kept."""
    with _open(path) as picture:
        if labels and picture.format in ("JPEG", "MPO"):
            raise ValueError("JPEG compression changes values, so it cannot hold labels. Use PNG or TIFF.")
        count = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)  # a phone adds previews
        depth = np.asarray(Image.new(picture.mode, (1, 1))).nbytes
        require_memory((count, picture.height, picture.width), f"V{depth}")
        if picture.format == "PNG" and picture.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B"):
            frames = [_deep_png(path)]
        else:
            frames = [_pixels(ImageSequence.Iterator(picture)[index], labels) for index in range(count)]
    if any(frame.ndim == 3 for frame in frames) and count > 1:
        frames = [np.broadcast_to(np.atleast_3d(frame)[..., :3], (*frame.shape[:2], 3)) for frame in frames]
    axes = "YXS"[: frames[0].ndim]
    if len(frames) == 1:
        return ImageFile(frames[0], axes)
    return ImageFile(np.stack(frames), None if picture.format == "TIFF" else "T" + axes)


def count_picture_pixels(path: Path) -> int:
    with _open(path) as picture:
        return picture.width * picture.height * len(picture.getbands()) * getattr(picture, "n_frames", 1)


def _open(path: Path) -> PictureFile:
    """Pillow's fixed limit on pixels would refuse a scan that fits; `require_memory` takes its place."""
    with _opening:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _pixels(picture: Image.Image, labels: bool) -> Array:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode in ("P", "PA") and labels:
        picture = picture.getchannel(0)
    elif picture.mode in ("P", "PA"):
        colours = np.array(picture.convert("RGBA"))[..., :3]
        return np.ascontiguousarray(colours[..., 0] if (colours == colours[..., :1]).all() else colours)
    elif picture.mode in ("1", "LA") and not (labels and picture.mode == "1"):
        picture = picture.convert("L")
    elif len(picture.getbands()) > 1 and picture.mode not in ("RGB", "RGBA"):
        picture = picture.convert("RGB")
    return np.array(picture)


def _deep_png(path: Path) -> Array:
    """Pillow would keep only the upper 8 of these 16 bits."""
    import imagecodecs

    pixels = imagecodecs.png_decode(path.read_bytes())
    return pixels[..., 0] if pixels.shape[-1] == 2 else pixels
