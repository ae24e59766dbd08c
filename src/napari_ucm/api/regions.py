"""A labelling with its geometry and classes: the source of tables and of lists of objects."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import as_labels, check_shape
from ..core.lazy import as_dask, is_lazy
from ..image.axes import Axes
from ..image.frames import Frame
from ..io.read.image_file import unit_symbol
from ..io.read.images import label_geometry
from ..io.write.objects import Objects, class_labels, find_objects

if TYPE_CHECKING:
    import pandas as pd


class Regions:
    """The arguments are those of `region_table`."""

    def __init__(
        self,
        labels: Any,
        names: Mapping[int, str] | None = None,
        classes: Any = None,
        background: int | None = None,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        unit: str | None = None,
        slices: bool = False,
    ) -> None:
        self.labels = _readable(labels)
        if self.labels.size == 0:
            raise ValueError(f"The labels are empty: their shape is {self.labels.shape}.")
        self.classes = None if classes is None else _readable(classes)
        if self.classes is not None:
            check_shape(self.classes, self.labels.shape, "class image")
        self.names = {
            int(label): str(name) for label, name in (names or {}).items() if name and label != background
        }
        self.background, self.image_axes, self.unit = background, axes, unit_symbol(unit)
        letters, self.sizes = label_geometry(self.labels.shape, axes, spacing, slices)
        self.layout = Axes(letters, self.labels.shape, slices)
        self.frames, self._index = self.layout.frame_layout.frames, self.layout.frame_layout.index

    def _position(self, frame: Frame) -> dict[str, int]:
        letters = (self.layout.letters[axis].lower() for axis in self.layout.frame_axes)
        return dict(zip(letters, frame, strict=True))

    def _measure(self, frame: Frame, channels: Sequence[Any] = ()) -> "pd.DataFrame":
        from ..io.write.tables import measure

        index = self._index(frame)
        return measure(self.labels[index], None if self.classes is None else self.classes[index], channels)

    def _name(self, kind: int) -> str | None:
        return self.names.get(kind, f"class {kind}" if kind and self.classes is not None else None)

    def _meanings(self, frame: Frame) -> tuple[dict[int, str], set[int]]:
        """The name of each label of a frame, and the labels that are no object."""
        if self.classes is None:
            return self.names, {0, self.background or 0}
        kinds = self._measure(frame)["class"].to_dict()
        names = {label: name for label, kind in kinds.items() if (name := self._name(kind))}
        return names, {0, *(label for label, kind in kinds.items() if kind == self.background)}

    def foreground(self) -> Any:
        """The labels, with 0 for the background."""
        if self.background is None:
            return self.labels
        labels = self.labels.copy()
        for frame in self.frames:
            part = self.labels[self._index(frame)]
            labels[self._index(frame)] = part * ~np.isin(part, list(self._meanings(frame)[1]))
        return labels

    def planes(self, split: bool | None = None) -> Iterator[tuple[dict[str, int], Objects]]:
        """The objects of each plane, after its place along the other axes."""
        space = self.layout.space
        by_class = class_labels(self.names) if split is None and self.classes is None else set()
        classes = [name for _, name in sorted(self.names.items())]
        for frame in self.frames:
            names, skipped = self._meanings(frame)
            volume = self.labels[self._index(frame)].transpose([space.index(a) for a in "ZYX" if a in space])
            for z, plane in enumerate(volume if "Z" in space else [volume]):
                ids, labels = find_objects(as_labels(plane, "labels"), skipped, None if split else by_class)
                objects = Objects(ids, labels, [names.get(label) for label in labels], classes)
                yield self._position(frame) | ({"z": z} if "Z" in space else {}), objects

    def table(self, image: Any = None) -> "pd.DataFrame":
        import pandas as pd

        pixels = None if image is None else _readable(image)
        layout = None if pixels is None else self._layout_of(pixels)
        return pd.concat(
            [self._frame_table(frame, pixels, layout) for frame in self.frames], ignore_index=True
        )

    def _layout_of(self, image: Any) -> Axes:
        same = image.shape == self.labels.shape
        layout = Axes.of(image.shape, self.layout.letters if same else self.image_axes, self.layout.slices)
        if layout.label_shape != self.labels.shape:
            raise ValueError(
                f"The image has shape {image.shape}, but the labels have shape {self.labels.shape}. "
                'If it has channels, name its axes, such as "CYX".'
            )
        return layout

    def _frame_table(self, frame: Frame, image: Any, layout: Axes | None) -> "pd.DataFrame":
        import pandas as pd

        channels = [] if layout is None else list(layout.channels(image, frame))
        found = self._measure(frame, channels)
        found = found[(found.index != 0) & (found["class"] != self.background)]
        columns: dict[str, Any] = {"index": found.index.astype(np.int64), **self._position(frame)}
        if self.names or self.classes is not None:
            names = [self._name(kind) or "" for kind in found["class"].tolist()]
            columns["class"] = pd.Series(names, found.index, dtype=str)
        sizes = [self.sizes.get(letter, 1.0) for letter in self.layout.space]
        columns["pixels"] = found["pixels"]
        columns["area" if len(sizes) == 2 else "volume"] = found["pixels"] * math.prod(sizes)
        for axis, letter in enumerate(self.layout.space):
            columns[f"centroid_{letter.lower()}"] = found[f"centre_{axis}"] * sizes[axis]
        endings = (
            ["_red", "_green", "_blue"]
            if layout and layout.colour
            else [f"_{i}" for i in range(len(channels))]
        )
        for channel, ending in enumerate([""] if len(channels) == 1 else endings):
            columns[f"mean_intensity{ending}"] = found[f"mean_{channel}"]
        columns["unit"] = (self.unit or "") if self.sizes else "pixel"
        return pd.DataFrame(columns)


def _readable(array: Any) -> Any:
    """A numpy array, or a Dask array for anything kept in chunks."""
    return as_dask(array) if is_lazy(array) else np.asarray(array)
