"""PNG, JPEG, HEIC and the other everyday formats, read as a person sees them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageMode, ImageSequence
from PIL.ImageFile import ImageFile as PictureFile

from ....core.arrays import Array
from ..scenes import ORIENTATIONS, Contents, Level, Rendering, Scene

WITH_PREVIEWS = ("MPO", "HEIF")  # a phone's further pictures are no frames
LARGEST_EXIF = 2**16  # bytes
_opening = threading.Lock()


@contextmanager
def open_pictures(path: Path, labels: bool) -> Iterator[Contents]:
    """Upright, and grey or RGB(A). With `labels`, a palette's indices are kept."""
    with _open(path) as picture:
        if labels and picture.format in ("JPEG", "MPO", "HEIF"):
            raise ValueError("JPEG compression changes values, so it cannot hold labels. Use PNG or TIFF.")
        count = 1 if picture.format in WITH_PREVIEWS else getattr(picture, "n_frames", 1)
        is_deep = picture.format == "PNG" and picture.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B")
        frames = (count,) if count > 1 and not is_deep else ()
        mode = ImageMode.getmode(picture.mode)
        # A later frame of a GIF may bring colour.
        is_grey = mode.basemode == "L" and not (frames and picture.format == "GIF")
        samples = () if is_grey else (4,) if picture.mode == "RGBA" else (3,)
        shape = (*frames, picture.height, picture.width, *samples)
        level = Level(shape, lambda: _deep_png(path) if is_deep else _frames(picture, count, labels))
        orientation = _exif(picture, path).get(ExifTags.Base.Orientation, 1)
        is_turned = orientation in ORIENTATIONS and orientation > 1 and picture.format != "TIFF"
        axes = ("Q" if picture.format == "TIFF" else "T") * len(frames) + "YX" + "S" * len(samples)
        shown = Rendering(len(frames), orientation) if is_turned else None
        dtype = np.uint16 if is_deep else mode.typestr
        yield Contents.of(Scene([level], dtype, axes, has_alpha=True, shown=shown))


def _open(path: Path) -> PictureFile:
    """Pillow's fixed limit on pixels would refuse a scan that fits; the check of memory takes its place."""
    if path.suffix.lower() in (".heic", ".heif"):
        import pi_heif

        pi_heif.register_heif_opener()
    with _opening:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _exif(picture: PictureFile, path: Path) -> Image.Exif:
    """Pillow decodes a PNG to look for EXIF behind the pixels, so look at the file's end first."""
    if picture.format == "PNG":
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - LARGEST_EXIF))
            if b"eXIf" not in file.read():
                return Image.Image.getexif(picture)
    return picture.getexif()


def _frames(picture: Image.Image, count: int, labels: bool) -> Array:
    if count == 1:
        return _pixels(picture, labels)
    frames = [_pixels(frame, labels) for frame in ImageSequence.Iterator(picture)]
    if any(frame.ndim == 3 for frame in frames):
        frames = [np.broadcast_to(np.atleast_3d(frame)[..., :3], (*frame.shape[:2], 3)) for frame in frames]
    return np.stack(frames)


def _pixels(picture: Image.Image, labels: bool) -> Array:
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
