"""The contours of one frame, with what only the user's own arrays can give: their dtype, and labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import frozen
from ..detectors.base import Detector, Function
from ..detectors.given import LabelImage
from ..detectors.registry import get_detector
from ..editing.source import Source
from ..hierarchy.contours import Contours
from ..hierarchy.votes import as_labellings, shape_contours
from ..image.axes import Frame


def contours_of(source: Source, frame: Frame, detector: Detector) -> Contours:
    axes, settings = source.axes, source.settings
    image = axes.image(source.image, frame, settings.channel, settings.spacing, source.mask)
    if settings.channel is not None and (nuclei := getattr(detector, "nuclei", None)) is not None:
        stained = axes.image(source.image, frame, nuclei).channels  # beside the one channel of the cells
        both = [image.channels] if nuclei == settings.channel else [image.channels, stained]
        image = replace(image, channels=frozen(np.concatenate(both)))
        detector = get_detector(detector, nuclei=len(both) - 1)
    if isinstance(detector, Function):
        detector = replace(detector, frame=_as_given(source, frame))
    if not source.labels:
        return detector(image)
    labels = tuple(
        as_labellings([axes.of_labels.channels(each, frame)[0] for each in source.labels], image.shape)
    )
    if isinstance(detector, LabelImage):
        found = Contours(shape_contours(labels, image.spacing), spacing=image.spacing)
    else:
        found = detector(image)
    # The labels say what is background, and the detector's idea of it must not hide any of them.
    return replace(found, labels=labels, mask=None if source.mask is None else image.mask, leaves=None)


def _as_given(source: Source, frame: Frame) -> Any:
    axes = source.axes
    if source.settings.channel is not None:
        return np.asarray(axes.channels(source.image, frame, source.settings.channel)[0])
    positions = {axes.label_letters[axis]: at for axis, at in zip(axes.frame_axes, frame, strict=True)}
    return source.image[tuple(positions.get(letter, slice(None)) for letter in axes.letters)]
