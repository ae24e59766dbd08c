"""A detector from the user's own labels."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from ..core.arrays import Array, as_labels
from ..core.progress import Progress, silent
from ..detectors.learned import Learned
from ..detectors.learned.fitting import fit_detector
from ..detectors.learned.labels import walls_as_gaps
from ..detectors.microscopy import cleaned, without_flat_axis
from ..image.image import Image
from .building import as_array, axes_of


def learn(
    images: ArrayLike | Sequence[ArrayLike],
    truths: ArrayLike | Sequence[ArrayLike],
    ignore: int | None = 0,
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    progress: Progress = silent,
    *,
    channel: int | None = None,
    slices: bool = False,
) -> Learned:
    """Fit a detector to labelled images: what a boundary looks like, the merge rule and the threshold.

    Parameters
    ----------
    images, truths : array, or list of arrays
        2D or 3D images and their labels, which need not cover them. One array is one image; for a
        stack of separate 2D images, pass a list, `axes="TYX"` or `slices=True`.
    ignore : int or None
        The label of unlabelled pixels. A thin gap of them between two labels is a boundary, and a wide
        area teaches nothing. If it is not 0, then label 0 is a background, which the detector finds too.
    spacing, axes, channel, slices, progress
        As in `segment`.

    Returns
    -------
    A detector, to use in place of a name. `detector.save("cells.ucmdetector")` keeps it.
    """
    images, truths = _as_list(images), _as_list(truths)
    if len(images) != len(truths) or not images:
        raise ValueError(
            f"Give one truth for each image. There are {len(images)} images and {len(truths)} truths."
        )
    frames: list[Image] = []
    labels: list[Array] = []
    for named, drawing in zip(images, truths, strict=True):
        layout, image, truth = axes_of(named, axes, slices), as_array(named), as_array(drawing)
        if truth.shape != layout.label_shape:
            raise ValueError(f"The truth has shape {truth.shape}, but its image needs {layout.label_shape}.")
        for frame in layout.frame_layout.frames:
            drawn = as_labels(layout.of_labels.channels(truth, frame)[0], "truth")
            if drawn.min() != drawn.max():  # so the unlabelled frames of a long movie are never read
                frames.append(cleaned(without_flat_axis(layout.image(image, frame, channel, spacing))))
                drawn = drawn.reshape(frames[-1].shape)
                labels.append(drawn if ignore is None else walls_as_gaps(drawn, ignore))
    kinds = {f"{frame.ndim}D with {len(frame.channels)} channel(s)" for frame in frames}
    if len(kinds) > 1:
        raise ValueError(f"The images must be alike, but some are {' and some are '.join(sorted(kinds))}.")
    if not frames:
        raise ValueError("The truth holds a single label, so there is no boundary to learn from.")
    return fit_detector(frames, labels, ignore, progress)


def _as_list(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, Sequence) and not isinstance(arrays, str) else [arrays]
