"""Image layers, made from files and from saved work, and what their axes and channels are.

A layer that shows one channel of a file stands for all of them: its axes and levels are the whole stack's.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Layer

from ...core.arrays import Array
from ...editing.result import readable
from ...editing.source import Source
from ...image.axes import CHANNELS, SPACE, Axes, channel_ending, is_alpha, label_letters, letters_for
from ...image.geometry import Geometry
from ...io.read.image_file import ImageFile
from ...io.read.images import read_header, read_image
from ...io.read.kinds import FORMATS, suffix_of
from .geometry import Transforms, finest, levels_of

# In a layer's metadata.
AXES_KEY, PATH_KEY, ORIGIN_KEY, STACK_KEY = "axes", "path", "origin", "stack"
_FILE = "_ucm_file"  # an attribute of a layer, since metadata is copied and handed to writers
TYPED_KEY = "voxel size typed"  # the file's no longer counts
COLOURS = ("magenta", "green", "cyan", "yellow", "red", "blue")  # for channels to which the file gives none
DYES = {  # by their names, and by the wavelengths that excite them
    "blue": r"dapi|hoechst|bfp|blue|405",
    "cyan": r"cfp|cerulean|turquoise|cyan",
    "green": r"gfp|fitc|neon|green|cy2|488",
    "yellow": r"yfp|venus|citrine|yellow|514",
    "magenta": r"cy5|draq5|irfp|far.?red|magenta|633|64[07]",
    "red": r"rfp|cherry|tomato|scarlet|tritc|rhodamine|cy3|red\b|555|56[18]|594",
    "gray": r"bright.?field|phase|trans|\b(bf|dic|gr[ae]y)\b",
}
NAMED_COLOURS = {"#ffffff": "gray", "#000000": "gray", "#ff0000": "red", "#00ff00": "green"}
NAMED_COLOURS |= {"#0000ff": "blue", "#00ffff": "cyan", "#ff00ff": "magenta", "#ffff00": "yellow"}


class LayerOrigin(NamedTuple):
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

    def __deepcopy__(self, _: Any) -> Stack:
        return self


def stack_of(layer: Layer) -> Stack | None:
    """None also once the layer has been given other pixels."""
    stack = layer.metadata.get(STACK_KEY)
    return stack if isinstance(stack, Stack) and stack.shown is finest(layer) else None


def is_one_image(layer: Layer, other: Layer | None) -> bool:
    """Whether two layers are the same, or show channels of one file."""
    one, two = stack_of(layer), None if other is None else stack_of(other)
    return layer is other or (one is not None and two is not None and one.levels[0] is two.levels[0])


def origin_of(layer: Layer) -> LayerOrigin | None:
    origin = layer.metadata.get(ORIGIN_KEY)
    return origin if isinstance(origin, LayerOrigin) else None


def path_of(layer: Layer) -> Path | None:
    """The image's own file. Saved work that holds a copy of the image is not that."""
    path = layer.metadata.get(PATH_KEY) or layer.source.path
    return Path(path) if path and Path(path).suffix.lower() != ".ucm" else None


def layers_of_source(source: Source) -> list[Image]:
    """One for each channel. Each stands for the whole image."""
    colours, letters = tuple[str, ...](), source.axes.letters
    if source.path and "C" in letters:
        with suppress(ValueError, OSError):
            colours = read_image(source.path, scene=source.scene, lazy=True).colours
    return [Image(data, **options) for data, options in _layer_data(source, [source.image], letters, colours)]


def layers_of_file(file: ImageFile) -> list[Image]:
    return [Image(data, **options) for data, options in layer_data_of(file)]


def layer_data_of(file: ImageFile) -> list[tuple[Any, dict[str, Any]]]:
    """The data and the options of a layer for each channel, with the file's pyramid and voxel size."""
    shape = file.data.shape
    ending = channel_ending(shape)
    if file.axes is None and len(shape) - len(ending) > 3:
        letters = ("Q" * len(shape) + SPACE[1:] + ending)[-len(shape) :]
    else:
        letters = Axes.of_array(file.data, file.axes).letters
    coarser = range(1, file.levels if file.path else 1)
    levels = [read_image(file.path or "", scene=file.scene, level=at, lazy=True).data for at in coarser]
    layers = _layer_data(file, [file.data, *levels], letters, file.colours)
    for _, options in layers if file.axes is None and len(layers[0][1]["scale"]) > 2 else ():
        del options["axis_labels"], options["metadata"][AXES_KEY]  # the widget then says what it assumes
    return layers


def _layer_data(of: Source | ImageFile, stored: list[Any], letters: str, colours: Sequence[str]) -> list[Any]:
    name, channels, path = of.name or "image", of.channels, of.path and str(of.path)
    order = sorted(range(len(letters)), key=lambda axis: {"C": -1, "S": 1}.get(letters[axis], 0))
    is_as_stored = order == sorted(order) and "C" not in letters
    levels = stored if is_as_stored else [readable(level).transpose(order) for level in stored]
    transforms = of.geometry.layer_options("".join(letter for letter in letters if letter not in CHANNELS))
    origin = LayerOrigin(of.geometry, transforms, channels, of.scene)
    metadata = {PATH_KEY: path, AXES_KEY: letters, ORIGIN_KEY: origin}
    options = transforms | {"rgb": "S" in letters, "multiscale": len(levels) > 1, "name": name}

    def layer(own: list[Any], channel: int | None, look: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        stack = {} if own is stored else {STACK_KEY: Stack(stored, letters, channel, own[0])}
        return own if len(own) > 1 else own[0], options | look | {"metadata": metadata | stack}

    if "C" not in letters:
        return [layer(levels, None, {})]
    count = len(levels[0])
    names = channels if len(channels) == count else [f"channel {at}" for at in range(count)]
    layers = []
    for at, colour in enumerate(channel_colours(names, colours)):
        look = {"name": f"{name} {names[at]}", "colormap": colour, "visible": count <= len(COLOURS) or at < 3}
        look["blending"] = "additive" if at else "translucent_no_depth"
        layers.append(layer([level[at] for level in levels], at, look))
    return layers


def channel_colours(names: Sequence[str], given: Sequence[str]) -> list[str]:
    """The file's, if they tell the channels apart. Else those of the dyes, and unused ones for the rest."""
    if len(given) == len(names) and len(set(given)) >= min(len(given), 2):
        return [NAMED_COLOURS.get(colour, colour) for colour in given]
    colours: list[str | None] = []
    for name in names:
        fitting = (colour for colour, dyes in DYES.items() if re.search(dyes, name, re.IGNORECASE))
        colours.append(next((colour for colour in fitting if colour not in colours), None))
    spare = chain((colour for colour in COLOURS if colour not in colours), cycle(COLOURS))
    return [colour or next(spare) for colour in colours]


def _path(layer: Layer) -> Path | None:
    path = Path(layer.source.path) if layer.source.path and origin_of(layer) is None else None
    return path if path and suffix_of(path) in FORMATS and path.exists() else None


def described_by(layer: Layer) -> ImageFile | None:
    """The file's axes, voxel size and channels, if the layer has its shape. No pixel is decoded."""
    if not hasattr(layer, _FILE):
        setattr(layer, _FILE, None)
        if (path := _path(layer)) and FORMATS[suffix_of(path)] not in ("pictures", "npy"):
            with suppress(ValueError, OSError):
                if _sides(read_header(path).shape) == _sides(finest(layer).shape):
                    setattr(layer, _FILE, read_image(path, lazy=True))
    file: ImageFile | None = getattr(layer, _FILE)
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
    return bool(path and FORMATS.get(suffix_of(path)) == "pictures" and shape[2:] in ((3,), (4,)))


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
    sides = [side for side, letter in zip(axes.shape, axes.letters, strict=True) if letter in CHANNELS]
    count = int(np.prod(sides)) if sides else 0
    known = known_channels(layer, axes)
    return list(known or (("red", "green", "blue") if axes.colour else map(str, range(count))))


def known_channels(layer: Layer, axes: Axes) -> tuple[str, ...]:
    names = known.channels if (known := origin_of(layer) or described_by(layer)) else ()
    return names if "C" in axes.letters and len(names) == axes.shape[axes.letters.index("C")] else ()


def label_axes(layer: Layer, axes: Axes) -> list[int]:
    """Which of the layer's axes a labelling has."""
    if stack := stack_of(layer):
        if [one in CHANNELS for one in axes.letters] != [one in CHANNELS for one in stack.letters]:
            raise ValueError(f"The layer's channels lie as in {stack.letters}, unlike {axes.letters}.")
        return list(range(layer.ndim - len(axes.label_letters), layer.ndim))
    if is_rgb(layer) and axes.letters[-1] not in CHANNELS:
        raise ValueError(f"The layer is in colour, so the axes end in S or C, unlike {axes.letters}.")
    return [axis for axis, letter in enumerate(axes.letters) if letter not in CHANNELS]
