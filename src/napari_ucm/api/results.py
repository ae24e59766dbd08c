"""Take a file or an array as what `evaluate` scores: a hierarchy, a contour image, or label images."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeGuard

import numpy as np

from ..core.arrays import Array
from ..core.files import PathLike
from ..hierarchy.tree import Tree
from ..image.axes import Axes, Frame
from ..io.read.images import read_image
from ..io.read.labels import read_labels, read_mat, read_seg
from ..io.read.pairs import pair_files
from ..metrics.looks import crests, labels_or_contours, middle_plane
from .faces import Series
from .pipeline import open_work

Kind = Literal["labels", "contours"]

OWN_SUFFIXES = (".mat", ".seg", ".ucm")
VOTES = 5


class Pair(NamedTuple):
    """A result and its truths: paths, or what is in memory."""

    name: str
    result: Any
    truths: Sequence[Any]


def is_path(place: object) -> TypeGuard[PathLike]:
    return isinstance(place, str | os.PathLike)


def pair_results(results: Any, truth: Any, hierarchies: bool) -> list[Pair]:
    if is_path(results) and is_path(truth):
        return [Pair(*pair) for pair in pair_files(results, truth, hierarchies)]
    if not all(isinstance(each, list | tuple | Mapping) for each in (results, truth)):
        raise TypeError(
            "evaluate takes two folders, two lists or two dicts. For one label image use compare, "
            "and for one hierarchy use sweep."
        )
    ours, theirs = (each if isinstance(each, Mapping) else dict(enumerate(each)) for each in (results, truth))
    if not ours or len(ours) != len(theirs):
        raise ValueError(f"There are {len(ours)} results and {len(theirs)} truths. Give one for each image.")
    if alone := [name for name in ours if name not in theirs]:
        raise ValueError(f"There is no truth named {alone[0]!r}.")
    return [
        Pair(str(name), Path(one) if is_path(one) else one, [Path(other) if is_path(other) else other])
        for name, one in ours.items()
        for other in [theirs[name]]
    ]


class Result(NamedTuple):
    """One frame. A `ucm2` has both a tree and contours; its boundaries are scored from the map as it is."""

    frame: Frame = ()
    within_truth: tuple[Any, ...] = ()
    tree: Tree | None = None
    contours: Array | None = None
    family: Sequence[Any] = ()

    @property
    def top(self) -> float:
        """The highest threshold that changes anything."""
        if self.contours is not None:
            return float(np.fmax.reduce(self.contours, None, initial=0))
        return 0.0 if self.tree is None else float(self.tree.heights.max(initial=0))


class Reading(NamedTuple):
    """How to take the images among the results."""

    kind: Kind | None
    nms: bool
    invert: bool | None
    slices: bool

    def read(self, path: Any, shape: tuple[int, ...]) -> Iterator[Result]:
        """Each frame of the result, a path or what is in memory, for a truth of this shape."""
        suffix = path.suffix.lower() if isinstance(path, Path) else ""
        if isinstance(path, Tree):
            _check_shape(path.shape, shape)
            yield Result(tree=path)
        elif suffix == ".ucm" or isinstance(path, Series):
            document = path.document if isinstance(path, Series) else open_work(path)
            _check_shape(document.shape, shape)
            for frame in document.frames:
                yield Result(frame, document.index(frame), tree=document.tree(frame))
        elif suffix == ".seg":
            yield Result(family=[read_seg(path)])
        elif suffix == ".mat":
            variable, arrays = read_mat(path)
            yield _of_map(arrays[0], shape) if variable == "ucm2" else Result(family=arrays)
        elif self.kind == "contours":
            strength, axes = self._strength(path)
            for frame, index in self._frames(strength.shape, axes, shape):
                result = _of_map(strength[index], shape if not frame else strength[index].shape)
                thin = crests(strength[index]) if self.nms and result.tree is None else result.contours
                yield result._replace(frame=frame, within_truth=index, contours=thin)
        else:
            labels = read_labels(path) if is_path(path) else np.asarray(path)
            axes = _pixels(path, lazy=True)[1] if labels.ndim > 2 else None
            for frame, index in self._frames(labels.shape, axes, shape):
                yield Result(frame, index, family=[labels[index]])

    def _strength(self, path: Any) -> tuple[Array, str | None]:
        data, axes = _pixels(path)
        values = np.asarray(_first_sample(data, axes))
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise ValueError("it holds infinity.")
        strength = values / (255 if values.dtype == np.uint8 and values.max() > 1 else 1)
        white = max(1.0, float(np.fmax.reduce(strength, None)))
        if self.invert is None and np.mean(strength > 0.75 * white) > 0.6:
            raise ValueError(
                "it is mostly bright. If its contours are dark, give --invert; else --no-invert."
            )
        return white - strength if self.invert else strength, axes

    def _frames(
        self, shape: tuple[int, ...], axes: str | None, truth_shape: tuple[int, ...]
    ) -> list[tuple[Frame, tuple[Any, ...]]]:
        letters = axes.replace("S", "") if axes else "TZYX"[-len(shape) :]
        layout = Axes.of(shape, letters, self.slices).frame_layout
        if layout.frame_axes:
            _check_shape(shape, truth_shape)
        return [(frame, layout.index(frame)) for frame in layout.frames]


def guess_kind(results: Sequence[Any]) -> Kind | None:
    """From the first few images that are not blank; None if there are no images."""
    images = [
        each
        for each in results
        if (
            Path(each).suffix.lower() not in OWN_SUFFIXES
            if is_path(each)
            else not isinstance(each, Tree | Series)
        )
    ]
    votes = dict[str, str]()
    for index, path in enumerate(images):
        data, axes = _pixels(path, lazy=True)
        grey = _first_sample(data, axes)
        coloured = (
            grey is not data and np.ptp(np.moveaxis(data, (axes or "").index("S"), 0)[:3], axis=0).any()
        )
        look = labels_or_contours(middle_plane(read_labels(path) if coloured else grey))
        if look != "blank":
            votes[Path(path).name if is_path(path) else f"result {index}"] = look
        if len(votes) == VOTES:
            break
    looks = set(votes.values()) - {"either"} or set(votes.values())
    if len(looks) > 1 or "either" in looks:
        raise ValueError(
            f"Cannot tell whether {', '.join(votes)} are label images "
            "or contour images. Give --kind labels or --kind contours."
        )
    return None if not images else "contours" if "contours" in looks else "labels"


def _pixels(result: Any, lazy: bool = False) -> tuple[Any, str | None]:
    """And their axes, if a file names them."""
    if not is_path(result):
        return np.asarray(result), None
    file = read_image(result, lazy=lazy)
    return file.data, file.axes


def _first_sample(data: Any, axes: str | None) -> Any:
    """A grey image that was saved as RGB."""
    return data[(slice(None),) * axes.index("S") + (0,)] if axes and "S" in axes else data


def _of_map(strength: Array, shape: tuple[int, ...]) -> Result:
    if strength.shape == tuple(2 * side + 1 for side in shape):
        corners = np.ascontiguousarray(strength[(slice(2, None, 2),) * strength.ndim])
        return Result(tree=Tree.from_ucm(strength), contours=corners)
    _check_shape(strength.shape, shape)
    return Result(contours=strength)


def _check_shape(shape: tuple[int, ...], truth_shape: tuple[int, ...]) -> None:
    if shape != truth_shape:
        raise ValueError(f"The truth has shape {truth_shape}, but the result has shape {shape}.")
