"""`Picker`: an object from a few clicks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_mask
from ..core.public import Public
from ..detectors.clicks.models import check_image, check_model, click_model
from ..detectors.clicks.prompts import Patch, Rect
from ..editing.picking import Pick, clicks_along
from ..hierarchy.tree import Tree
from ..io.read.image_file import as_array, axes_of


class Picker(Public):
    """Outline one object at a time in a 2D image, by clicks or a box.

    The first click finds an object. Each later one only adds or only removes, and only around itself.
    `click`, `stroke`, `box` and `undo` each return the `mask` that they leave. Positions are (row, column).

    Parameters
    ----------
    image : array or ImageFile
        Grey, RGB(A), or with any channels if `axes` names them. At most 150 megapixels. NaN is never picked.
    model : {"builtin", "sam2"}
        Our own small network, or SAM 2.1 tiny. That needs the `sam` extra, downloads its weights once, uses
        a GPU if there is one, and starts to encode the image in the background.
    tree : Hierarchy, optional
        A hierarchy of this image, which saves building one.
    axes : str, optional
        A letter for each axis, such as "CYX".

    Examples
    --------
    >>> rows, columns = np.ogrid[:120, :160]
    >>> disc = np.hypot(rows - 60, columns - 70) < 30
    >>> picker = Picker(np.where(disc[..., None], [200, 60, 50], [70, 130, 190]))
    >>> mask = picker.click((60, 70))
    >>> bool(mask[40, 70]), bool(mask[10, 70])
    (True, False)
    """

    shape: tuple[int, ...]

    def __init__(
        self, image: ArrayLike, model: str = "builtin", *, tree: Tree | None = None, axes: str | None = None
    ) -> None:
        layout = axes_of(image, axes)
        self.shape = layout.label_shape
        if len(self.shape) != 2:
            raise ValueError(
                f"Picking works on one 2D image, but the axes are {layout.letters}. "
                'Take one plane, or name the channels\' axis, such as axes="CYX".'
            )
        check_image(self.shape)
        check_model(model)
        if tree is not None and tree.shape != self.shape:
            raise ValueError(f"The tree has shape {tree.shape}, but the image has {self.shape}.")
        frame = layout.image(as_array(image))
        self._model, self._inside = click_model(model, frame, tree), frame.mask
        self._whole = Rect(0, 0, *self.shape)
        self.reset()

    def __repr__(self) -> str:
        return f"<Picker {self.shape}: {int(self.mask.sum()):,} pixels picked>"

    @property
    def mask(self) -> Array:
        """The object so far, as a new bool array."""
        mask = self._steps[-1].mask
        return np.zeros(self.shape, bool) if mask is None else mask.pixels(self._whole)

    def click(self, pixel: Sequence[float], positive: bool = True) -> Array:
        """Add to the object around a pixel; or, if `positive` is False, remove from it."""
        return self.stroke([pixel], positive)

    def stroke(self, pixels: ArrayLike, positive: bool = True) -> Array:
        """`click` along the line through an (n, 2) array of positions, as one step."""
        points = self._positions(pixels)
        if len(outside := points[((points < 0) | (points >= self.shape)).any(axis=1)]):
            raise ValueError(f"There is no pixel {tuple(outside[0].tolist())} in an image of {self.shape}.")
        self._steps.append(self._steps[-1].clicked(self._model, clicks_along(points, positive), self._taken))
        return self.mask

    def box(self, corner: ArrayLike, opposite: Sequence[float] | None = None) -> Array:
        """Start the object afresh, as the one that fills a box.

        Give two opposite corners, both inside the box; or (top, left, bottom, right) alone. What lies beyond
        the image is cut off.
        """
        corners = np.ravel(corner if opposite is None else [*np.ravel(corner), *opposite])
        if len(corners) != 4:
            raise ValueError("Give a box as two opposite corners, each (row, column).")
        box = Rect.holding(self._positions(corners.reshape(2, 2))).within(self._whole)
        if box is None:
            raise ValueError(f"The box {corners.tolist()} lies outside the image, of shape {self.shape}.")
        self._steps.append(Pick.boxed(self._model, box, self._taken))
        return self.mask

    def undo(self) -> Array:
        """Take back the last click, stroke or box, if there is one."""
        if len(self._steps) > 1:
            self._steps.pop()
        return self.mask

    def reset(self, mask: ArrayLike | None = None, *, avoid: ArrayLike | None = None) -> None:
        """Go on to another object.

        Parameters
        ----------
        mask : bool array, optional
            An object to mend, instead of starting from nothing.
        avoid : array, optional
            Not zero on the other objects, whose pixels are then never picked.
        """
        start = None if mask is None else Patch(self._whole, as_mask(mask, self.shape)).trimmed()
        self._avoid = None if avoid is None else as_mask(avoid, self.shape).copy()
        self._steps = [Pick.of(start)]

    def _taken(self, window: Rect) -> Array:
        taken = np.zeros(window.shape, bool)
        if self._avoid is not None:
            taken |= self._avoid[window.slices]
        if self._inside is not None:
            taken |= ~self._inside[window.slices]
        return taken

    @staticmethod
    def _positions(pixels: ArrayLike) -> Array:
        points = np.asarray(pixels, np.float64)
        if points.ndim != 2 or points.shape[1] != 2 or not len(points) or not np.isfinite(points).all():
            raise ValueError(f"Give each position as two numbers, (row, column), not {pixels!r}.")
        return np.rint(points.clip(-(2**40), 2**40)).astype(np.int64)
