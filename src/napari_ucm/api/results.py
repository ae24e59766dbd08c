"""Read a result file as what `evaluate` scores: a hierarchy, a contour image, or label images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..hierarchy.tree import Tree
from ..image.axes import Axes
from ..image.frames import Frame
from ..io.read.images import read_image, read_labels
from ..io.read.truth import read_mat, read_seg
from ..metrics.looks import labels_or_contours, middle_plane
from ..metrics.ridges import crests

Kind = Literal["labels", "contours"]

OWN_SUFFIXES = (".mat", ".seg", ".ucm")
VOTES = 5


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

    def read(self, path: Path, shape: tuple[int, ...]) -> Iterator[Result]:
        """Each frame of the result for a truth of this shape."""
        suffix = path.suffix.lower()
        if suffix == ".ucm":
            from .pipeline import open_work

            series = open_work(path)
            _check_shape(series.shape, shape)
            for frame in series.frames:
                yield Result(frame, series.index(frame), tree=series.tree(frame))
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
            labels = read_labels(path)
            axes = read_image(path, lazy=True).axes if labels.ndim > 2 else None
            for frame, index in self._frames(labels.shape, axes, shape):
                yield Result(frame, index, family=[labels[index]])

    def _strength(self, path: Path) -> tuple[Array, str | None]:
        file = read_image(path)
        values = np.asarray(_first_sample(file.data, file.axes))
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise ValueError("it holds infinity.")
        strength = values / (255 if values.dtype == np.uint8 and values.max() > 1 else 1)
        white = max(1.0, float(np.fmax.reduce(strength, None)))
        if self.invert is None and np.mean(strength > 0.75 * white) > 0.6:
            raise ValueError(
                "it is mostly bright. If its contours are dark, give --invert; else --no-invert."
            )
        return white - strength if self.invert else strength, file.axes

    def _frames(
        self, shape: tuple[int, ...], axes: str | None, truth_shape: tuple[int, ...]
    ) -> list[tuple[Frame, tuple[Any, ...]]]:
        letters = axes.replace("S", "") if axes else "TZYX"[-len(shape) :]
        layout = Axes.of(shape, letters, self.slices).frame_layout
        if layout.frame_axes:
            _check_shape(shape, truth_shape)
        return [(frame, layout.index(frame)) for frame in layout.frames]


def guess_kind(paths: Sequence[Path]) -> Kind | None:
    """From the first few images that are not blank; None if there are no images."""
    images, votes = [path for path in paths if path.suffix.lower() not in OWN_SUFFIXES], dict[Path, str]()
    for path in images:
        file = read_image(path, lazy=True)
        grey = _first_sample(file.data, file.axes)
        coloured = (
            grey is not file.data
            and np.ptp(np.moveaxis(file.data, (file.axes or "").index("S"), 0)[:3], axis=0).any()
        )
        look = labels_or_contours(middle_plane(read_labels(path) if coloured else grey))
        if look != "blank":
            votes[path] = look
        if len(votes) == VOTES:
            break
    looks = set(votes.values()) - {"either"} or set(votes.values())
    if len(looks) > 1 or "either" in looks:
        raise ValueError(
            f"Cannot tell whether {', '.join(path.name for path in votes)} are label images "
            "or contour images. Give --kind labels or --kind contours."
        )
    return None if not images else "contours" if "contours" in looks else "labels"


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
