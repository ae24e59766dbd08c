"""Image layers, made from files and from saved work, and what their axes and channels are.

A layer that shows one channel of a file stands for all of them: its axes and levels are the whole stack's.
"""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image, Layer

from ...core.arrays import Array
from ...editing.source import Source
from ...image.axes import CHANNELS, SPACE, Axes, channel_ending, is_alpha, label_letters, letters_for
from ...image.geometry import Geometry
from ...io.read.image_file import ImageFile
from ...io.read.images import read_header, read_image
from ...io.read.kinds import FORMATS, suffix_of
from .geometry import Transforms, finest, levels_of

# In a layer's metadata.
AXES_KEY, PATH_KEY, ORIGIN_KEY, STACK_KEY = "axes", "path", "origin", "stack"
TYPED_KEY = "voxel size typed"  # the file's no longer counts
COLOURS = ("magenta", "green", "cyan", "yellow", "red", "blue")  # for channels to which the file gives none
NAMED_COLOURS = {
    "#ffffff": "gray",
    "#ff0000": "red",
    "#00ff00": "green",
    "#0000ff": "blue",
    "#00ffff": "cyan",
    "#ff00ff": "magenta",
    "#ffff00": "yellow",
    "#000000": "gray",
}


class Origin(NamedTuple):
    """What a layer's pixels were when it was made. `transforms` are those that it was given."""

    geometry: Geometry
    transforms: Transforms
    channels: tuple[str, ...] = ()
    scene: int | None = None


class Stack(NamedTuple):
    """The image at each level, as it was read, for a layer that shows it rearranged or one channel of it."""

    levels: list[Any]
    letters: str
    channel: int | None
    shown: Any

    def __repr__(self) -> str:
        return f"<{self.letters} of shape {self.levels[0].shape}>"

    def __deepcopy__(self, _: Any) -> "Stack":
        return self


def stack_of(layer: Layer) -> Stack | None:
    """None also once the layer has been given other pixels."""
    stack = layer.metadata.get(STACK_KEY)
    return stack if isinstance(stack, Stack) and stack.shown is finest(layer) else None


def origin_of(layer: Layer) -> Origin | None:
    origin = layer.metadata.get(ORIGIN_KEY)
    return origin if isinstance(origin, Origin) else None


def path_of(layer: Layer) -> Path | None:
    """The image's own file. Saved work that holds a copy of the image is not that."""
    path = layer.metadata.get(PATH_KEY) or layer.source.path
    return Path(path) if path and Path(path).suffix.lower() != ".ucm" else None


def layer_of_source(source: Source) -> Image:
    """One layer for all channels. napari lines layers up by their last axes, so all but RGB come first."""
    axes = source.axes
    order = sorted(range(len(axes.letters)), key=lambda axis: (axes.letters[axis] in CHANNELS) == axes.colour)
    ordered = "".join(axes.letters[axis] for axis in order)
    extra = 0 if axes.colour else len(ordered) - len(axes.label_letters)
    transforms = source.geometry.layer_options(axes.label_letters)
    metadata: dict[str, Any] = {
        AXES_KEY: axes.letters,
        ORIGIN_KEY: Origin(source.geometry, transforms, source.channels, source.scene),
    }
    shown = source.image
    if ordered != axes.letters:
        shown = shown.transpose(order)
        metadata[STACK_KEY] = Stack([source.image], axes.letters, None, shown)
    return Image(
        shown,
        rgb=axes.colour,
        name=source.name or "image",
        metadata=metadata | ({PATH_KEY: source.path} if source.path else {}),
        **_with_leading_axes(transforms, ordered[:extra]),
    )


def _with_leading_axes(transforms: Transforms, letters: str) -> Transforms:
    """napari pads a rotation, shear or affine itself."""
    if not letters:
        return transforms
    fillers: dict[str, list[Any]] = {
        "scale": [1] * len(letters),
        "translate": [0] * len(letters),
        "units": ["pixel"] * len(letters),
        "axis_labels": list(letters),
    }
    kept = {key: value for key, value in transforms.items() if key != "shear" or np.any(value)}
    return kept | {key: [*filler, *transforms[key]] for key, filler in fillers.items() if key in transforms}


def layers_of_file(file: ImageFile) -> list[Image]:
    return [Image(data, **options) for data, options in layer_data_of(file)]


def layer_data_of(file: ImageFile) -> list[tuple[Any, dict[str, Any]]]:
    """The data and the options of a layer for each channel, with the file's pyramid and voxel size."""
    stored, shape = _levels(file), file.data.shape
    ending = channel_ending(shape)
    if file.axes is None and len(shape) - len(ending) > 3:
        letters = ("Q" * len(shape) + SPACE[1:] + ending)[-len(shape) :]
    else:
        letters = Axes.of_array(file.data, file.axes).letters
    order = sorted(range(len(letters)), key=lambda axis: {"C": -1, "S": 1}.get(letters[axis], 0))
    is_in_order = order == sorted(order)
    levels = stored if is_in_order else [level.transpose(order) for level in stored]
    transforms = file.geometry.layer_options("".join(letter for letter in letters if letter not in CHANNELS))
    metadata = {
        PATH_KEY: str(file.path),
        ORIGIN_KEY: Origin(file.geometry, transforms, file.channels, file.scene),
    }
    options = transforms | {"rgb": "S" in letters, "multiscale": len(levels) > 1, "name": file.name}
    if file.axes is None and len(transforms["scale"]) > 2:
        del options["axis_labels"]  # the widget then says what it assumes
    else:
        metadata[AXES_KEY] = letters

    def layer(own: list[Any], channel: int | None, look: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        stack = {} if own is stored else {STACK_KEY: Stack(stored, letters, channel, own[0])}
        return own if len(own) > 1 else own[0], options | look | {"metadata": metadata | stack}

    if "C" not in letters:
        return [layer(levels, None, {})]
    count = len(levels[0])
    return [layer([level[at] for level in levels], at, _look(file, at, count)) for at in range(count)]


def _look(file: ImageFile, channel: int, count: int) -> dict[str, Any]:
    colour = file.colours[channel] if file.colours else COLOURS[channel % len(COLOURS)]
    return {
        "name": f"{file.name} {file.channels[channel] if file.channels else f'channel {channel}'}",
        "colormap": NAMED_COLOURS.get(colour, colour),
        "blending": "additive" if channel else "translucent_no_depth",
        "visible": count <= len(COLOURS) or channel < 3,
    }


def _levels(file: ImageFile) -> list[Any]:
    if file.path is None or file.levels == 1:
        return [file.data]
    coarser = (read_image(file.path, scene=file.scene, level=at, lazy=True) for at in range(1, file.levels))
    return [file.data, *(level.data for level in coarser)]


_files: WeakKeyDictionary[Layer, ImageFile | None] = WeakKeyDictionary()


def _path(layer: Layer) -> Path | None:
    path = Path(layer.source.path) if layer.source.path and origin_of(layer) is None else None
    return path if path and suffix_of(path) in FORMATS and path.exists() else None


def described_by(layer: Layer) -> ImageFile | None:
    """The file's axes, voxel size and channels, if the layer has its shape. No pixel is decoded."""
    if layer not in _files:
        _files[layer] = None
        if (path := _path(layer)) and FORMATS[suffix_of(path)] not in ("pictures", "npy"):
            with suppress(ValueError, OSError):
                if _sides(read_header(path).shape) == _sides(finest(layer).shape):
                    _files[layer] = read_image(path, lazy=True)
    file = _files[layer]
    return file if file and _sides(file.data.shape) == _sides(finest(layer).shape) else None


def _sides(shape: tuple[int, ...]) -> list[int]:
    """Readers differ in the axes of length 1 that they keep."""
    return [side for side in shape if side > 1]


def misread(layer: Layer) -> ImageFile | None:
    """The file as it should be, if napari's own reader left it turned, cut to 8 bits or short of planes."""
    path, shown = _path(layer), finest(layer)
    if path is None or layer.source.reader_plugin != "napari" or not isinstance(shown, np.ndarray):
        return None
    header = read_header(path)
    if (header.shape, header.stored_as) == (shown.shape, shown.dtype.name):
        return None
    try:
        file = read_image(path)
    except ValueError as error:
        raise ValueError(f"{error} To segment the layer as it is, duplicate it.") from error
    is_as_opened = not _same(file.data, shown) and _same(_as_napari_reads(path), shown)
    return file if is_as_opened else None  # the user's own changes are left alone


def _same(one: Any, other: Array) -> bool:
    return np.shape(one) == other.shape and np.array_equal(np.asarray(one), other, equal_nan=True)


def _as_napari_reads(path: Path) -> Any:
    from napari.plugins.io import read_data_with_plugins

    with suppress(Exception):  # whatever its reader raises, the layer did not come from this file
        return np.asarray(read_data_with_plugins([str(path)], plugin="napari")[0][0][0])
    return None


def image_levels(layer: Layer) -> list[Any]:
    return stack.levels if (stack := stack_of(layer)) else levels_of(layer)


def own_channel(layer: Layer) -> int | None:
    return stack.channel if (stack := stack_of(layer)) and not is_rgb(layer) else None


def is_rgb(layer: Layer) -> bool:
    return bool(getattr(layer, "rgb", False))


def _is_picture(layer: Layer) -> bool:
    """Whether it holds the colours of a PNG or the like, which napari takes for planes if it is small."""
    path, shape = path_of(layer), levels_of(layer)[0].shape
    return bool(
        path and FORMATS.get(suffix_of(path)) == "pictures" and len(shape) == 3 and shape[-1] in (3, 4)
    )


def _samples(layer: Layer) -> str:
    """napari shows any four samples as RGBA, but the fourth may be a channel."""
    coarsest, noted = levels_of(layer)[-1], layer.metadata.get(AXES_KEY)
    if not is_rgb(layer):
        return ""
    if isinstance(noted, str) and noted.endswith(tuple(CHANNELS)):
        return noted[-1]
    return "S" if coarsest.shape[-1] == 3 or _is_picture(layer) or is_alpha(coarsest[..., 3]) else "C"


def in_stack(stack: Stack, letters: str) -> str:
    """The stack's channels, among other letters for its remaining axes."""
    others = [letter for letter in letters if letter not in CHANNELS]
    return "".join(own if own in CHANNELS else others.pop(0) if others else "?" for own in stack.letters)


def named_axes(layer: Layer) -> str | None:
    """The axes that the layer or its file names, if any."""
    shape, file, stack = image_levels(layer)[0].shape, described_by(layer), stack_of(layer)
    labels = letters_for(layer.axis_labels)
    if len(labels) == layer.ndim:
        labels = in_stack(stack, labels) if stack else labels + _samples(layer)
    for letters in (labels, layer.metadata.get(AXES_KEY), file and file.axes, _is_picture(layer) and "YXS"):
        with suppress(ValueError):
            if isinstance(letters, str):
                label_axes(layer, axes := Axes.of(shape, letters))
                return axes.letters
    return None


def assumed_axes(layer: Layer, oriented: bool = False) -> str | None:
    """For a layer that names none: all axes are space, but for a short last one, and an oriented map's."""
    shape = image_levels(layer)[0].shape
    if stack := stack_of(layer):
        return in_stack(stack, label_letters(layer.ndim)) if layer.ndim <= 3 else None
    if oriented and len(shape) == 3:
        return "YXC" if shape[-1] < shape[0] else "CYX"
    if isinstance(layer, Image) and not layer.rgb and layer.ndim in (3, 4) and shape[-1] == 2 < shape[-2] - 2:
        return label_letters(layer.ndim - 1) + "C"
    return label_letters(layer.ndim) + _samples(layer) if layer.ndim <= 3 else None


def channel_names(layer: Layer, letters: str) -> list[str]:
    axes = Axes.of(image_levels(layer)[0].shape, letters)
    count = (
        math.prod(axes.shape) // max(math.prod(axes.label_shape), 1)
        if axes.letters != axes.label_letters
        else 0
    )
    known = known_channels(layer, axes)
    return list(known or (("red", "green", "blue") if axes.colour else map(str, range(count))))


def known_channels(layer: Layer, axes: Axes) -> tuple[str, ...]:
    names = known.channels if (known := origin_of(layer) or described_by(layer)) else ()
    return names if "C" in axes.letters and len(names) == axes.shape[axes.letters.index("C")] else ()


def label_axes(layer: Layer, axes: Axes) -> list[int]:
    """Which of the layer's axes a labelling has."""
    if stack := stack_of(layer):
        if [letter in CHANNELS for letter in axes.letters] != [
            letter in CHANNELS for letter in stack.letters
        ]:
            raise ValueError(f"The layer's channels lie as in {stack.letters}, unlike {axes.letters}.")
        return list(range(layer.ndim - len(axes.label_letters), layer.ndim))
    if is_rgb(layer) and axes.letters[-1] not in CHANNELS:
        raise ValueError(
            f"The layer shows its last axis as colour, so the axes end in S or C, unlike {axes.letters}."
        )
    return [axis for axis, letter in enumerate(axes.letters) if letter not in CHANNELS]
