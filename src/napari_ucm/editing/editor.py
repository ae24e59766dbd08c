"""Everything that a user can do to a hierarchy, without any window."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, label_dtype
from ..core.progress import Progress, silent
from ..core.runs import Runs
from ..hierarchy.labelling import Labelling
from ..hierarchy.tree import Hierarchy
from ..image.axes import Axes
from ..image.image import Image
from . import corrections
from .annotations import KINDS, Annotations, Frame, Kind
from .seeds import nearest_seed
from .series import Series


class Editor:
    """Applies a hierarchy's annotations to it, and adds to them.

    Pixels are positions in the labels of all frames, so in a movie they start with the time.
    """

    def __init__(self, tree: Hierarchy | Series) -> None:
        self.series = Series.of(tree)
        self._appearance: tuple[Hierarchy, Any] | None = None

    @property
    def annotations(self) -> Annotations:
        return self.series.annotations

    def count(self, frame: Frame) -> int:
        return self.series.get(frame).count(self.annotations.threshold, self.annotations.regions)

    def regions_of(self, frame: Frame) -> Labelling:
        """The cut, with its corrections."""
        return corrections.corrected_cut(
            self.series.get(frame), self.count(frame), self.annotations.get(frame, "corrected")
        )

    def seeded_of(self, frame: Frame) -> Labelling:
        """What the seeds spread to, under the regions that were given a label outright."""
        tree, seeds, limit = (
            self.series.get(frame),
            self.annotations.get(frame, "seeds"),
            self.annotations.limit,
        )
        if self.weighs_appearance and not seeds.empty:
            from .appearance import Appearance

            cached = self._appearance
            if cached is None or cached[0] is not tree:
                cached = self._appearance = tree, Appearance(tree, self.image_of(frame))
            labelling = cached[1].label(seeds, limit)
        else:
            labelling = nearest_seed(tree, seeds, limit)
        assigned = self.annotations.get(frame, "assigned")
        return labelling if assigned.empty else labelling.covered(assigned).covered(seeds)

    @property
    def has_image(self) -> bool:
        return self.series.source.image is not None and not self.series.is_stored

    @property
    def weighs_appearance(self) -> bool:
        return self.annotations.appearance and self.has_image

    @property
    def axes(self) -> Axes:
        source = self.series.source
        return Axes.of(source.image.shape, source.settings.axes, source.settings.slices)

    def image_of(self, frame: Frame) -> Image:
        return self.axes.image(self.series.source.image, frame)

    def regions(self, progress: Progress = silent) -> Any:
        """The corrected cut of every frame, labelled 1..n in each."""
        return self._all_frames(
            lambda frame: _without_gaps(self.series.get(frame), self.regions_of(frame)), progress
        )

    def seeded(self, progress: Progress = silent) -> Any:
        """The seeded labelling of every frame."""
        return self._all_frames(self.seeded_of, progress)

    def _all_frames(self, labelling: Any, progress: Progress) -> Any:
        if self.series.frame_axes:
            return self.series.stack(lambda frame, tree: labelling(frame).image(tree), progress)
        return labelling(()).image(self.series.get(()))

    def region_around(self, pixel: Sequence[int], steps: int = 0) -> Labelling:
        frame, position = self._locate(pixel)
        return corrections.region_around(
            self.series.get(frame), self.regions_of(frame), self.count(frame), position, steps
        )

    def assign(self, pixel: Sequence[int], label: int, steps: int = 0) -> None:
        """Label the region at a pixel, grown or shrunk by `steps` along the tree. 0 unlabels it."""
        if not 0 <= label < 2**32:
            raise ValueError(f"A label is from 0 to {2**32 - 1}, not {label}.")
        frame, _ = self._locate(pixel)
        region = Runs.of_array(
            corrections.pixels_of(self.series.get(frame), self.region_around(pixel, steps))
        )
        seeds = self.annotations.get(frame, "seeds").under(region).nonzero()
        overruled = seeds.select((seeds.values != label) & (label > 0)).with_value(0)
        self.apply({(frame, "assigned"): region.with_value(label), (frame, "seeds"): overruled})

    def split(self, pixel: Sequence[int]) -> None:
        """Split the region at a pixel into its two children."""
        frame, position = self._locate(pixel)
        tree = self.series.get(frame)
        self._correct(
            frame,
            corrections.split_in_children(
                tree, self.regions_of(frame), int(np.ravel_multi_index(position, tree.shape))
            ),
        )

    def merge(self, pixels: ArrayLike) -> None:
        """Merge the regions at these pixels."""
        frame, points = self._locate_path(pixels)
        tree = self.series.get(frame)
        self._correct(
            frame,
            corrections.merged(tree, self.regions_of(frame), corrections.flat_indices(points, tree.shape)),
        )

    def split_along(self, path: ArrayLike) -> None:
        """Split a region along the line through these points, even where the tree has no boundary."""
        frame, points = self._locate_path(path)
        self._correct(frame, corrections.split_along(self.series.get(frame), self.regions_of(frame), points))

    def release(self, pixel: Sequence[int]) -> None:
        """Hand a corrected region back to the threshold."""
        frame, position = self._locate(pixel)
        corrected = self.annotations.get(frame, "corrected")
        number = corrected.at(np.array([np.ravel_multi_index(position, self.series.get(frame).shape)]))
        self.apply({(frame, "corrected"): corrected.select(corrected.values == number).with_value(0)})

    def clear(self, *kinds: Kind) -> None:
        """Remove these kinds of mark, or all, from every frame. It can be undone."""
        self.apply(
            {
                key: runs.with_value(0)
                for key, runs in self.annotations.marks.items()
                if key[1] in (kinds or KINDS)
            }
        )

    def apply(self, patches: dict[tuple[Frame, Kind], Runs]) -> None:
        """As one undo step."""
        self.annotations.end_step()
        for (frame, kind), patch in patches.items():
            self.annotations.edit(frame, kind, patch)
        self.annotations.end_step()
        self.marks_changed({kind for _, kind in patches})

    def undo(self) -> None:
        self.marks_changed({edit.kind for edit in self.annotations.undo()})

    def redo(self) -> None:
        self.marks_changed({edit.kind for edit in self.annotations.redo()})

    def marks_changed(self, kinds: set[Kind]) -> None:
        """For a subclass that shows the results."""

    def replace_tree(self, tree: Hierarchy | Series) -> None:
        """Carry the annotations over to another hierarchy of the same pixels."""
        old, new, annotations = self.series, Series.of(tree), self.annotations
        if new.shape != old.shape:
            raise ValueError(
                f"The annotations are for shape {old.shape}, but the new hierarchy has shape {new.shape}."
            )
        if new.frame_axes != old.frame_axes:
            annotations.replace_marks(
                {
                    (frame, kind): runs
                    for kind in KINDS
                    for frame, runs in new.runs_by_frame(
                        *old.positions({f: r for (f, k), r in annotations.marks.items() if k == kind})
                    ).items()
                }
            )
        tree.annotations = new.annotations = annotations
        self.series = new

    def _correct(self, frame: Frame, regions: Runs) -> None:
        used = max(self.annotations.labels("corrected"), default=0)
        self.apply({(frame, "corrected"): regions._replace(values=regions.values + used)})

    def _locate(self, pixel: Sequence[int]) -> tuple[Frame, tuple[int, ...]]:
        frame, points = self._locate_path([pixel])
        position = tuple(int(at) for at in np.floor(points[0] + 0.5))
        self.series[frame].leaf_at(position)  # names a pixel that is out of range
        return frame, position

    def _locate_path(self, pixels: ArrayLike) -> tuple[Frame, Array]:
        points, axes = np.asarray(pixels, np.float64), list(self.series.frame_axes)
        if points.ndim != 2 or points.shape[1] != len(self.series.shape) or not len(points):
            raise ValueError(f"Give each pixel as a position in the labels, of shape {self.series.shape}.")
        frames = np.unique(np.rint(points[:, axes]).astype(int), axis=0) if axes else np.empty((1, 0), int)
        if len(frames) > 1 or tuple(frames[0]) not in self.series.frames:
            raise ValueError(f"A correction stays within one of the {len(self.series)} frames.")
        return tuple(frames[0].tolist()), np.delete(points, axes, axis=1)


def _without_gaps(tree: Hierarchy, labelling: Labelling) -> Labelling:
    """Renumber a corrected cut, whose corrections may hide whole regions."""
    if labelling.patch.empty:
        return labelling
    hidden = np.bincount(tree.leaves_at(labelling.patch.pixels()[0]), minlength=tree.n_leaves + 1)
    visible = labelling.table[hidden < tree.graph.basins["size"]]
    used = np.unique(np.concatenate([[0], visible, labelling.patch.values]))
    table = np.searchsorted(used, labelling.table).astype(label_dtype(len(used) - 1))
    return Labelling(table, labelling.patch._replace(values=np.searchsorted(used, labelling.patch.values)))
