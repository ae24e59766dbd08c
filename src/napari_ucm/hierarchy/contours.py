"""What a detector finds, and `build` starts from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_float32
from ..core.jit import kernel
from ..core.threads import map_spans
from .affinities import Affinities
from .merging.rules import Merge


@dataclass(frozen=True, eq=False, repr=False)
class Contours:
    """The strength of a boundary at each pixel, with its direction if known.

    Attributes
    ----------
    strength : 2D or 3D array
        High on boundaries; the greatest strength over all angles.
    stack, angles : (H, W, K) and (K,) arrays, optional
        The strength at K tangent angles, in radians from +x (columns) towards +y (rows).
    tensor : (3, H, W) or (6, D, H, W) array, optional
        The compact alternative to a stack: the upper triangle of a tensor T whose leading
        eigenvector is the contour's normal in physical space. A boundary with unit normal n gets
        `strength * sqrt(nᵀ T n / largest eigenvalue)`.
    relief : array, optional
        The map to flood, if not `strength`. Thin contours with gaps need one.
    mask : bool array, optional
        False where there is nothing to segment.
    spacing : tuple of float, optional
        The pixel size along each axis.
    merge : str, function or MergeRule
        How regions merge, and at which level to cut first.
    min_size : int
        Smaller leaves join a neighbour before merging starts.
    leaves : array, optional
        The detector's own finest partition, in place of the watershed.
    features : (C, ...) float32 array, optional
        A coarse map over the image, alike within one object. Seeds that weigh appearance use it.
    drop_small : bool
        Whether an island of the mask that is under `min_size` becomes 0.
    affinities : optional
        Set by `from_affinities`.
    labels : tuple of arrays
        Labellings that the hierarchy starts from, as in `from_labels`.
    nuclei : array, optional
        Labels of the nuclei inside the regions, for the table.
    """

    strength: Array
    stack: Array | None = None
    angles: Array | None = None
    tensor: Array | None = None
    relief: Array | None = None
    mask: Array | None = None
    spacing: tuple[float, ...] | None = None
    merge: Merge = "mean"
    min_size: int = 0
    leaves: Array | None = None
    features: Array | None = None
    drop_small: bool = False
    affinities: Affinities | None = None
    labels: tuple[Array, ...] = ()
    nuclei: Array | None = None

    @classmethod
    def from_affinities(cls, affinities: ArrayLike, offsets: ArrayLike) -> Contours:
        """From `(C, *space)` values from 0 to 1: [c, p] is high if p and p + `offsets[c]` belong together."""
        links = Affinities.of(affinities, offsets)
        return cls(links.strength(), affinities=links)

    @classmethod
    def from_stack(cls, stack: ArrayLike, angles: ArrayLike) -> Contours:
        """From (H, W, K) strengths at K angles. Negative values are shifted to start at 0."""
        stack, angles = as_float32(stack, "oriented contour map"), np.asarray(angles, np.float64)
        if stack.ndim != 3 or angles.shape != stack.shape[-1:]:
            raise ValueError(
                "An oriented contour map has shape (H, W, K) with K angles, "
                f"but this one has shape {stack.shape} with {angles.size} angles."
            )
        if not (np.abs(angles) <= 2 * np.pi + 1e-6).all():
            raise ValueError(f"Angles are in radians, from 0 to π, but these are {angles}.")
        rows, strength = stack.reshape(-1, len(angles)), np.empty(stack.shape[:2], np.float32)
        least = min(map_spans(lambda a, b: _strongest(rows[a:b], strength.reshape(-1)[a:b]), len(rows)))
        if least == -np.inf:
            raise ValueError("The oriented contour map holds infinity.")
        if least < 0:
            stack, strength = stack - np.float32(least), strength - np.float32(least)
        return cls(strength, stack, angles)

    def require_blockwise(self) -> None:
        if self.affinities is not None or self.labels:
            raise ValueError(
                "Affinities, existing labels and cells from nuclei are built in memory. "
                "Leave out store and blockwise."
            )

    def __repr__(self) -> str:
        kind = "plain" if self.stack is None and self.tensor is None else "oriented"
        return f"<Contours {self.strength.shape}, {kind}>"


@kernel
def _strongest(rows: Array, out: Array) -> float:
    """Write each row's maximum, or NaN if it holds one, and return the least value of all."""
    least = np.float32(0)
    for pixel in range(len(rows)):
        high, low, missing = rows[pixel, 0], rows[pixel, 0], False
        for angle in range(rows.shape[1]):
            value = rows[pixel, angle]
            high, low = value if value > high else high, value if value < low else low
            missing |= value != value
        out[pixel] = np.nan if missing else high
        least = low if low < least else least
    return float(least)
