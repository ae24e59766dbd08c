"""What every export takes: labels with their classes and their place, from an array or a piece of work."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, as_labels, check_shape
from ..core.files import PathLike
from ..core.progress import Progress, checkpoint, silent
from ..editing.document import Document
from ..editing.measuring import readable
from ..editing.records import Origin
from ..hierarchy.tree import Tree
from ..image.axes import Axes, Frame
from ..image.geometry import Geometry
from ..io.class_list import ClassList
from ..io.objects.drawing import Placement
from ..io.objects.outlines import Categories, Objects, find_objects
from .measurable import document_of, frames_of, layout_of, layout_of_labels, position_of

NOT_ANNOTATED = "of the cut that nobody picked or gave a class"


class Meaning(NamedTuple):
    """The class of each label of a frame, and the labels that are no object."""

    names: dict[int, str]
    skipped: set[int]


@dataclass(eq=False)
class Labelled:
    """`labels` is an array or a document. The other fields are as in `export`.

    `written` and `left_out` count objects as their planes or frames are handed out.
    """

    labels: Any
    layout: Axes
    geometry: Geometry
    names: dict[int, str]
    classes: Any = None
    background: int | None = None
    regions: bool = True
    class_list: ClassList = field(default_factory=ClassList)
    written: Counter[str | None] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(
        cls,
        labels: Any,
        names: Mapping[int, str] | None = None,
        axes: str | None = None,
        slices: bool = False,
        geometry: Geometry | None = None,
        **others: Any,
    ) -> "Labelled":
        if (document := single_document(labels)) is None:
            labels = readable(labels)
            layout = layout_of_labels(labels.shape, axes, slices)
        else:
            labels, geometry = document, geometry or document.source.geometry
            layout = layout_of_labels(labels.shape, axes, slices) if axes else layout_of(document)
        names = {int(label): str(name) for label, name in (names or {}).items() if name}
        names.pop(others.get("background") or 0, None)
        return cls(labels, layout, geometry or Geometry(), names, **others)

    def categories(self) -> Categories:
        """With every class that has a name, whether or not an object has it."""
        own = used_classes(self.labels) if isinstance(self.labels, Document) else []
        return Categories(self.class_list, [*self.names.values(), *own])

    def planes(self, split: bool = False) -> Iterator[tuple[dict[str, int], Objects]]:
        """The objects of each plane, after its place along the other axes of the image's file."""
        space, layout = self.layout.space, self.layout
        offset, step, _ = self.geometry.in_file(layout.letters, layout.shape)
        in_file = {axis.lower(): pair for axis, *pair in zip(layout.letters, offset, step, strict=True)}
        for frame in layout.frame_layout.frames:
            names, skipped = self._meaning(frame)
            volume = self._pixels(frame).transpose([space.index(axis) for axis in "ZYX" if axis in space])
            place = Placement(volume.shape[-2:], *self.geometry.in_file("YX", volume.shape[-2:]))
            seen: set[int] = set()
            for z, plane in enumerate(volume if "Z" in space else [volume]):
                checkpoint()
                ids, labels = find_objects(as_labels(plane, "labels"), skipped, split)
                self.written.update(names.get(label) for label in labels if split or label not in seen)
                seen.update(labels)
                position = position_of(layout, frame) | ({"z": z} if "Z" in space else {})
                position = {
                    axis: int(in_file[axis][0] + in_file[axis][1] * at) for axis, at in position.items()
                }
                yield position, Objects(ids, labels, [names.get(label) for label in labels], place)

    def plane(self, split: bool, format_name: str) -> Objects:
        if len(self.layout.shape) != 2:
            raise ValueError(
                f"{format_name} describes 2D images, but the labels have shape {self.layout.shape}. "
                "Export one plane, or use .geojson, .zip or .tif."
            )
        return next(self.planes(split))[1]

    def image(self, by_class: Categories | None = None, progress: Progress = silent) -> Any:
        """The labels of all frames with 0 for all that is no object; or each object's class id."""

        def of_frame(frame: Frame) -> Any:
            pixels, (names, skipped) = self._pixels(frame), self._meaning(frame)
            if isinstance(self.labels, Document):
                self.written.update(
                    names.get(id) for id in self.labels.result(frame).ids.tolist() if id not in skipped
                )
            if by_class is not None:
                kept = sorted(set(np.asarray(np.unique(pixels)).tolist()) - skipped)
                return _looked_up(pixels, kept, [by_class.id_of(names.get(label)) for label in kept])
            return pixels if skipped == {0} else pixels * ~np.isin(pixels, list(skipped))

        if isinstance(self.labels, Document):
            return self.labels.stack(of_frame, progress)
        if self.background is None and by_class is None:
            return self.labels
        labels = self.labels.astype(np.uint16) if by_class else self.labels.copy()
        for frame in self.layout.frame_layout.frames:
            labels[self.layout.frame_layout.index(frame)] = of_frame(frame)
        return labels

    def _pixels(self, frame: Frame) -> Any:
        if not isinstance(self.labels, Document):
            return self.labels[self.layout.frame_layout.index(frame)]
        return self.labels.result(frame).image()

    def _meaning(self, frame: Frame) -> Meaning:
        names, skipped = self.names, {0, self.background or 0}
        if self.classes is not None:
            names, skipped = self._by_majority(frame)
        elif isinstance(self.labels, Document):
            names = self.labels.result(frame).classes | names
        if isinstance(self.labels, Document) and not self.regions and self.labels.fill == "cut":
            result = self.labels.result(frame)
            made = result.object_ids[result.records["origin"] != Origin.CORRECTED]
            others = set(result.ids.tolist()) - set(made.tolist()) - names.keys() - skipped
            self.left_out[NOT_ANNOTATED] += len(others)
            skipped = skipped | others
        current = {name: self.class_list.current(name) for name in set(names.values())}
        return Meaning({label: current[name] for label, name in names.items()}, skipped)

    def _by_majority(self, frame: Frame) -> Meaning:
        classes = readable(self.classes)
        check_shape(classes, self.layout.shape, "class image")
        (measured,) = frames_of(self._pixels(frame), classes=classes[self.layout.frame_layout.index(frame)])
        assert measured.classes is not None
        regions = measured.regions()
        kinds = dict(
            zip(
                regions.ids.tolist(),
                regions.most_covering(measured.classes, zero=True)[0].tolist(),
                strict=True,
            )
        )
        names = {label: self.names.get(kind, f"class {kind}") for label, kind in kinds.items() if kind}
        return Meaning(names, {0, *(label for label, kind in kinds.items() if kind == self.background)})


def single_document(work: Any) -> Document | None:
    """None for an array. The hierarchy of one frame of a series stands for that frame alone."""
    document, frame = document_of(work), getattr(work, "only_frame", None)
    return document if document is None or frame is None else document.only(frame)


def finds_objects(tree: Tree) -> bool:
    """Whether it has a background, so that its regions are things and not a partition of the whole image."""
    return bool(tree.graph.basins["size"][0])


def used_classes(document: Document) -> list[str]:
    """Those of the objects and the seed labels."""
    work = document.annotations
    seeds = [name for label, name in work.names.items() if label not in work.backgrounds]
    return [name for name in dict.fromkeys([*work.records["name"][work.values("objects")], *seeds]) if name]


def class_list_for(given: ClassList | PathLike | None, work: Any) -> ClassList:
    """By default, that of the folder which the work's image came from."""
    if given is not None:
        return given if isinstance(given, ClassList) else ClassList.load(given)
    document = document_of(work)
    path = None if document is None else document.source.path
    return ClassList.of_folder(Path(path).parent) if path else ClassList()


def _looked_up(pixels: Any, labels: list[int], values: list[int]) -> Any:
    keys, table = np.array(labels, np.int64), np.array([*values, 0], np.uint16)

    def look_up(block: Array) -> Array:
        return table[np.where(np.isin(block, keys), np.searchsorted(keys, block), -1)]

    return pixels.map_blocks(look_up, dtype=np.uint16) if hasattr(pixels, "map_blocks") else look_up(pixels)
