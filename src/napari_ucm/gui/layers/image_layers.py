"""Image layers on which results can lie, made from files and from saved work."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Layer

from ...editing.source import Source
from ...image.axes import CHANNELS, SPACE, Axes, channel_ending
from ...image.geometry import Geometry
from ...io.read.image_file import ImageFile
from ...io.read.images import read_image
from .geometry import Transforms
from .layer_data import finest

# In a layer's metadata.
AXES_KEY, PATH_KEY, FILE_SCALE_KEY, ORIGIN_KEY, STACK_KEY = "axes", "path", "scale in file", "origin", "stack"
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


def note_file(layer: Layer, path: Path) -> None:
    # Not `|=`: napari empties the old dictionary before it takes the new one.
    layer.metadata.update({PATH_KEY: str(path), FILE_SCALE_KEY: list(layer.scale)})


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
        FILE_SCALE_KEY: transforms["scale"],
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
