"""A detector from the user's own labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from ..core.arrays import Array, as_labels
from ..core.progress import Progress, cancellable, silent
from ..detectors.learned import Learned
from ..detectors.learned.fitting import fit_detector
from ..detectors.learned.labels import DELETED, Marks, check_strokes, walls_as_gaps
from ..detectors.microscopy import cleaned, without_flat_axis
from ..editing.document import Document
from ..editing.result import FrameResult
from ..editing.settings import channel_number
from ..image.image import Image
from ..io.read.image_file import as_array, source_of
from .pipeline import channels_named, image_of, names_in
from .result import as_label_array


def learn(
    images: ArrayLike | Sequence[ArrayLike],
    truths: ArrayLike | Sequence[ArrayLike],
    ignore: int | Literal["auto"] | None = "auto",
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    progress: Progress = silent,
    *,
    channel: int | str | None = None,
    slices: bool = False,
    mask: ArrayLike | Sequence[ArrayLike] | None = None,
    strokes: bool = False,
    deleted: ArrayLike | Sequence[ArrayLike] | None = None,
    nuclei: int | str | None = None,
) -> Learned:
    """Fit a detector to labelled images, a few labelled cells, or strokes.

    It chooses how to use the network of `cells`, and fits a small head that corrects it. The head is
    judged on labels that it was not fitted to, and is dropped unless it helps.

    Parameters
    ----------
    images, truths : array or ImageFile, or a list of them
        2D or 3D images and their labels, which need not cover them. One array is one image; for a
        stack of separate 2D images, pass a list, `axes="TYX"` or `slices=True`. Channels that have
        names are matched by them, here and wherever the detector is used.
    ignore : "auto", int or None
        The label of unlabelled pixels. With "auto", negative labels are unlabelled, and 0 is background
        unless it holds more cells like the labelled ones. With any other value but 0, label 0 is
        background. A thin gap between the cells of a tissue is a boundary, unless it is surely background.
    spacing, axes, channel, slices, progress
        As in `segment`.
    mask : bool array, or list of arrays, optional
        Nothing is learned where it is False.
    strokes : bool
        The truths are strokes: 1 inside cells, 2 on boundaries, 3 on the background, and 0 elsewhere.
    deleted : bool array, or list of arrays, optional
        True on false objects, such as dust. They are learned as background, however few they are.
    nuclei : int or str, optional
        The detector keeps this setting of `cells`.

    Returns
    -------
    Learned
        A detector, to use in place of a name. `detector.save("cells.ucmdetector")` keeps it.

    Examples
    --------
    >>> import napari_ucm as ucm
    >>> image, truth = ucm.generate_tissue((96, 96))
    >>> detector = ucm.learn(image, truth)
    >>> ucm.segment(image, detector).cut().shape
    (96, 96)
    """
    if isinstance(ignore, str) and ignore != "auto":
        raise ValueError(f'ignore is a label, None or "auto", not {ignore!r}.')
    images, truths = _as_list(images), _as_list(truths)
    if len(images) != len(truths) or not images:
        raise ValueError(
            f"Give one truth for each image. There are {len(images)} images and {len(truths)} truths."
        )
    masks, deletions = _as_list(mask), _as_list(deleted)
    for name, given in ("mask", masks), ("array of deleted pixels", deletions):
        if len(given) not in (1, len(images)):
            raise ValueError(f"Give one {name}, or one for each image. There are {len(given)}.")
    unlabelled = 0 if strokes or ignore == "auto" else ignore
    frames: list[Image] = []
    labels: list[Array] = []
    names: tuple[str, ...] = ()  # of the channels, in the order of the first image that has any
    stain = None
    for named, drawing, inside, false in zip(images, truths, cycle(masks), cycle(deletions)):
        source = source_of(named, axes=axes, slices=slices, channel=channel, spacing=spacing)
        layout, settings, truth = source.axes, source.settings, as_array(as_label_array(drawing))
        own, source = names_in(source), replace(source, mask=inside)
        names = names or (own if settings.channel is None else own[settings.channel :][:1])
        stain = channel_number(nuclei, source.channels) if stain is None else stain
        stain = own[stain] if isinstance(stain, int) and 0 <= stain < len(own) else stain
        work = getattr(drawing, "document", drawing)
        is_work = isinstance(work, Document) and work.frame_axes == layout.frame_layout.frame_axes
        for name, array in ("truth", truth), ("array of deleted pixels", false):
            if array is not None and (shape := np.shape(array)) != layout.label_shape:
                raise ValueError(f"The {name} has shape {shape}, but its image needs {layout.label_shape}.")
        for frame in layout.frame_layout.frames:
            drawn = as_labels(layout.of_labels.channels(truth, frame)[0], "truth")
            if drawn.min() != drawn.max():  # so the unlabelled frames of a long movie are never read
                image = image_of(source, frame, channels_named(source, names))
                drawn = taught_by(work.result(frame), ignore) if is_work and not strokes else drawn
                frames.append(cleaned(without_flat_axis(image)))
                drawn = drawn.reshape(frames[-1].shape)
                if strokes:
                    check_strokes(drawn)
                elif unlabelled is not None:
                    drawn = walls_as_gaps(drawn, unlabelled)
                if false is not None:
                    gone = np.reshape(layout.of_labels.channels(as_array(false), frame), drawn.shape)
                    drawn = np.where(gone, 3 if strokes else DELETED, drawn.astype(np.int64))
                labels.append(drawn)
    kinds = {f"{frame.ndim}D with {len(frame.channels)} channel(s)" for frame in frames}
    if len(kinds) > 1:
        raise ValueError(f"The images must be alike, but some are {' and some are '.join(sorted(kinds))}.")
    if not frames:
        raise ValueError("The truth holds a single label, so there is no boundary to learn from.")
    read = Marks.of_strokes if strokes else partial(Marks.of_labels, ignore=ignore)
    marked = [
        (each > 0) | (each == DELETED) if ignore == "auto" else (each != 0) & (each != ignore)
        for each in labels
    ]
    # On matrices this small, BLAS's threads gain nothing, and they spin while they wait for a busy machine.
    with threadpool_limits(1, "blas"), cancellable(progress) as report:
        model = fit_detector(frames, labels, marked, read, report).model
    return Learned(model=replace(model, names=names if len(names) == model.channels else ()), nuclei=stain)


def taught_by(result: FrameResult, ignore: int | str | None) -> Array:
    """Its labels. What a filter dropped is no background: it is unlabelled, or else a cell."""
    shown, whole = (np.asarray(each.image(result.tree)) for each in (result.labelling, result.unfiltered))
    dropped = whole if ignore is None else np.int64(-1 if ignore == "auto" else ignore)
    return np.where((shown == 0) & (whole != 0), dropped, shown)


def _as_list(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, Sequence) and not isinstance(arrays, str) else [arrays]
