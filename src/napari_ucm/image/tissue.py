"""Generated tissue with its ground truth, for samples, tests and benchmarks."""

import numpy as np
import scipy

from ..core.arrays import Array, as_spacing
from .filters import gaussian, pixel_sigmas


def generate_tissue(
    shape: tuple[int, ...],
    cell: float = 28,
    spacing: tuple[float, ...] | None = None,
    noise: float = 0.08,
    seed: int = 0,
) -> tuple[Array, Array]:
    """An image of cells with bright and uneven walls, and their labels.

    Parameters
    ----------
    shape : tuple of int
        2D or 3D.
    cell : float
        The width of a typical cell, in pixels.
    spacing : tuple of float, optional
        The pixel size along each axis.
    noise : float
        How noisy the image is; 0 is clean.
    seed : int
        The same seed gives the same tissue.

    Returns
    -------
    image : uint8 array
    labels : array of int

    Examples
    --------
    >>> image, labels = generate_tissue((64, 80))
    >>> image.shape == labels.shape == (64, 80)
    True
    """
    random = np.random.default_rng(seed)
    sizes = as_spacing(spacing, len(shape))
    steps = np.array(sizes) / min(sizes)

    def drift(width: float) -> Array:
        smooth = gaussian(random.standard_normal(shape, np.float32), pixel_sigmas(width, sizes))
        return smooth / smooth.std()

    lattice = np.indices(np.ceil(shape * steps / cell).astype(int) + 1).reshape(len(shape), -1).T
    centres = (lattice + random.uniform(-0.42, 0.42, lattice.shape)) * cell
    axes = zip(np.indices(shape), steps, strict=True)
    places = np.stack([axis * step + 0.05 * cell * drift(cell / 2) for axis, step in axes], axis=-1)
    distances, nearest = scipy.spatial.KDTree(centres).query(places, k=2, workers=-1)
    walls = np.exp(-0.5 * ((distances[..., 1] - distances[..., 0]) / 2.4) ** 2)
    walls *= np.clip(0.5 + 0.12 * drift(cell / 3), 0.15, 1)
    image = 0.15 + walls + 0.02 * drift(2) + noise * random.standard_normal(shape)
    labels = np.unique(nearest[..., 0], return_inverse=True)[1].reshape(shape) + 1
    return (255 * image.clip(0, 1)).astype(np.uint8), labels.astype(np.int32)
