"""`Hierarchy` and `Series`: a document as users hold it."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..core.public import Public
from ..editing.annotations import Annotations
from ..editing.document import Document, Trees
from ..editing.seeds import nearest_seed, runs_of
from ..editing.settings import Settings
from ..editing.source import Source
from ..hierarchy.tree import Tree
from ..image.axes import Axes, Frame, FrameLayout, label_letters
from ..io.read.image_file import ImageFile, as_array
from ..io.read.kinds import is_image
from ..io.work.file import save
from .pipeline import open_work


class _OfDocument(Public):
    document: Document
    only_frame: Frame | None = None  # which frame of a series this is; it shares that series' annotations
    _advice: ClassVar = {
        "threshold": "Set `annotations.threshold`, or give it to `cut`.",
        **dict.fromkeys(("regions", "n_regions"), "Set `annotations.regions`, or use `cut(regions=n)`."),
        "merge": "`remerged(rule)` gives the hierarchy under another rule.",
    }

    @property
    def annotations(self) -> Annotations:
        """The level, the marks and all other work, which an `Editor` changes."""
        return self.document.annotations

    @property
    def source(self) -> Source:
        """The settings, and the image's name and geometry."""
        return self.document.source

    @source.setter
    def source(self, source: Source) -> None:
        self.document.source = source

    def remerged(self, merge: Any) -> Any:
        """The same leaves under another rule, with a copy of the annotations. No pixel is visited."""
        return hierarchy_or_series(self._own().remerged(merge))

    def save(self, path: PathLike, progress: Progress = silent, *, every_frame: bool = False) -> None:
        """Write a `.ucm` file, which `load` and napari open.

        That of a series has the frames built so far, and the image that the others are built from. A lazy
        image is not written. `every_frame` builds all frames first, so that the file needs none.
        """
        if Path(path).suffix.lower() != ".ucm" and is_image(Path(path)):
            raise ValueError(f"{Path(path).name} is an image's name. End it with .ucm, or use `export`.")
        save(self._own(), path, progress, every_frame=every_frame)

    def _own(self) -> Document:
        return self.document.only(self.only_frame) if self.only_frame else self.document


class Hierarchy(_OfDocument, Tree):
    """Nested segmentations of one 2D or 3D image, with the user's work on them.

    `build`, `segment` and `load` make one. The tree itself never changes. `cut` gives its plain cuts,
    and an `Editor` gives the result, with the level, seeds and objects in `annotations`.

    Examples
    --------
    >>> from napari_ucm import build
    >>> tree = build(np.array([[0, 2, 0, 7, 0]] * 2))
    >>> tree.n_leaves, tree.cut(regions=2)[0].tolist()
    (3, [1, 1, 1, 1, 2])
    """

    _internal = (
        *("document", "only_frame", "of_tree", "finest", "dendrogram", "branches", "first_merging", "memo"),
        *("boundary_merges", "boundary_index", "draw", "features", "nuclei", "selection", "has_background"),
        "paint",
    )

    def __init__(self, document: Document, frame: Frame = ()) -> None:
        tree = document.tree(frame)
        super().__init__(**{field.name: getattr(tree, field.name) for field in fields(Tree)})
        self.document, self.frame, self.only_frame = document, frame, frame or None

    @classmethod
    def of_tree(cls, tree: Tree) -> Hierarchy:
        spacing = None if set(tree.spacing) == {1} else tree.spacing
        return hierarchy_of(Document(Trees.of(tree), Source(settings=Settings(spacing=spacing))))

    @classmethod
    def from_ucm(cls, ucm2: ArrayLike, spacing: Sequence[float] | None = None) -> Hierarchy:
        """The hierarchy of a double-size map (2H+1, 2W+1), such as Berkeley's."""
        return cls.of_tree(Tree.from_ucm(ucm2, spacing))

    def propagate(
        self,
        seeds: ArrayLike,
        image: ArrayLike | None = None,
        *,
        limit: float | None = None,
        axes: str | None = None,
    ) -> Any:
        """Spread painted labels over the whole image.

        Each leaf takes the label of its nearest seed in the ultrametric, with ties going across the
        weakest boundary. Seeds that share a leaf divide it. A painted pixel always keeps its label,
        and every labelled area is connected to one of its seeds.

        Parameters
        ----------
        seeds : array
            Positive labels, and 0 where nothing is painted.
        image : array, optional
            Also weigh what each label looks like in this image. Much better on photos.
        limit : float, optional
            Leave regions at 0 that are farther than this height from every seed.
        axes : str, optional
            The axes of `image`, if its channels are neither its last axis nor its first.

        Returns
        -------
        array
            The labels; lazy if the leaves are.
        """
        runs = runs_of(seeds, self.shape, "seeds")
        if image is None:
            return nearest_seed(self, runs, limit).image(self)
        if not self.finest.in_memory:
            raise ValueError("Weighing appearance needs a hierarchy in memory. Leave out `image`.")
        from ..editing.appearance import Appearance

        axes = axes or (image.axes if isinstance(image, ImageFile) else None)
        pixels = np.asanyarray(image)
        frame = Axes(label_letters(len(self.shape)), self.shape).of_image(pixels, axes).image(pixels)
        return Appearance(self, frame).label(runs, limit).image(self)


class Series(_OfDocument, FrameLayout):
    """A hierarchy for each frame of a movie or slice of a stack, built when it is first asked for.

    `series[3]` is one, or `series[3, 0]` with two frame axes. All share the series' `annotations`.
    """

    shape: tuple[int, ...]
    _internal = ("document", "only_frame", "get", "index", "positions", "runs_by_frame", "stacked")

    def __init__(self, document: Document) -> None:
        super().__init__(document.shape, document.frame_axes)
        self.document = document

    def __repr__(self) -> str:
        return f"<Series {self.shape}: {len(self)} frames, {len(self.document.trees.at_hand)} built>"

    def __iter__(self) -> Iterator[Hierarchy]:
        return map(self.get, self.frames)

    def __getitem__(self, frame: int | Frame) -> Hierarchy:
        frame = frame if isinstance(frame, tuple) else (frame,)
        places = list(zip(frame, self.frame_shape, strict=False))
        if len(frame) != len(self.frame_shape) or not all(-n <= i < n for i, n in places):
            raise IndexError(f"There is no frame {frame} among {self.frame_shape} frames.")
        return self.get(tuple(int(i) % n for i, n in places))

    def get(self, frame: Frame, progress: Progress = silent) -> Hierarchy:
        self.document.tree(frame, progress)
        return hierarchy_of(self.document, frame)

    def cut(
        self, threshold: float | None = None, regions: int | None = None, progress: Progress = silent
    ) -> Any:
        """`Hierarchy.cut` of every frame. Labels start from 1 in each, and are not tracked over time."""
        return self.document.stack(lambda frame: self.document.tree(frame).cut(threshold, regions), progress)


def hierarchy_of(document: Document, frame: Frame = ()) -> Hierarchy:
    """The same object each time, while anything holds it."""
    # It holds its document, so a strong reference back would leave both to the garbage collector.
    held = document.tree(frame).memo.setdefault(Hierarchy, weakref.WeakValueDictionary())
    return held.get(id(document)) or held.setdefault(id(document), Hierarchy(document, frame))


def hierarchy_or_series(document: Document) -> Hierarchy | Series:
    return Series(document) if document.frame_axes else hierarchy_of(document)


def load(path: PathLike, image: ArrayLike | ImageFile | None = None) -> Any:
    """Read a `.ucm` file. Nothing that it holds is computed again.

    Parameters
    ----------
    path : path
    image : array, optional
        For a movie that was read lazily, and whose file is not where it was: the frames that were
        never visited are built from it.

    Returns
    -------
    Hierarchy, or Series if it has frames, with its `annotations`.

    Examples
    --------
    >>> import tempfile
    >>> from napari_ucm import build
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     build(np.array([[0, 2, 0, 7, 0]] * 2)).save(f"{folder}/work.ucm")
    ...     load(f"{folder}/work.ucm").heights.tolist()
    [2.0, 7.0]
    """
    return hierarchy_or_series(open_work(path, None if image is None else as_array(image)))
