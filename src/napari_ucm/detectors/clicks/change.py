"""The part of a model's answer that the newest clicks asked for."""

import numpy as np

from .prompts import Click, Patch

# In the model's own pixels.
DAB = 2  # the radius that a click changes even if the model disagrees
SLIVER = 1  # a change no wider than twice this does not carry a click along the outline


def change_at(clicks: tuple[Click, ...], answer: Patch, mask: Patch | None) -> tuple[Patch, Patch]:
    """The answer, made to obey some clicks of one sign; and the change to the mask that they touch."""
    from scipy import ndimage

    window, shape, positive = answer.window, answer.values.shape, clicks[0].positive
    cells = (np.array([click[:2] for click in clicks]) - window[:2] + 0.5) * shape / window.shape
    chances, dabs = answer.values.copy(), np.zeros(shape, bool)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    for row, column in cells.astype(int).clip(0, np.subtract(shape, 1)):
        dab = (rows - row) ** 2 + (columns - column) ** 2 <= DAB**2 + 1
        dabs |= dab
        if (answer.values[row, column] > 0.5) != positive:
            chances[dab] = positive
    change = (chances > 0.5) == positive
    if mask is not None:
        change &= (mask.seen_through(window, shape) > 0.5) != positive
        change = ndimage.binary_opening(change, iterations=SLIVER)
    parts, _ = ndimage.label(change | dabs, np.ones((3, 3)))
    return Patch(window, chances), Patch(window, np.isin(parts, np.unique(parts[dabs])))
