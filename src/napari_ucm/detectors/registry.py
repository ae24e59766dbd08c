"""The one list of detectors, which feeds the API, the widget and the command."""

import os
from collections.abc import Callable
from dataclasses import fields, replace
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, NamedTuple, get_args

from .base import Detector, Function

LEARNED_SUFFIX = ".ucmdetector"
ENTRY_POINT_GROUP = "napari_ucm.detectors"
MISPLACED = {
    **dict.fromkeys(("threshold", "level"), "Choose the level afterwards, with cut(threshold)."),
    **dict.fromkeys(("regions", "n_segments"), "Choose their number afterwards, with cut(regions=n)."),
    **dict.fromkeys(("seeds", "markers"), "Spread seeds afterwards, with propagate(seeds)."),
    **dict.fromkeys(("offsets", "angles", "leaves"), "That is an argument of build."),
    "labels": "To start from labels, use from_labels(labels, image).",
    "channel_axis": 'Name the axes instead, such as axes="CYX".',
    "diameter": "Its size is set with `scale`.",
}


class Entry(NamedTuple):
    location: str  # imported on first use, since some detectors need large libraries
    title: str
    summary: str
    built_in: bool = True

    def load(self) -> type[Detector]:
        module, name = self.location.split(":")
        try:
            found = getattr(import_module(f".{module}" if self.built_in else module, __package__), name)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"The detector {self.location} cannot be loaded: {error}") from error
        if not (isinstance(found, type) and issubclass(found, Detector)):
            raise ValueError(f"The detector {self.location} must be a subclass of napari_ucm.Detector.")
        return found


DETECTORS = {
    "photo": Entry("photo:Photo", "A photo", "A small network that finds the outlines people would draw."),
    "cells": Entry(
        "cells:Cells",
        "Cells or particles",
        "A network for any microscope, in 2D and 3D. The background is label 0.",
    ),
    "bright-walls": Entry(
        "walls:BrightWalls",
        "Cells with bright walls",
        "Fluorescent membranes or junctions, in 2D and 3D.",
    ),
    "dark-walls": Entry(
        "cells.presets:DarkWalls",
        "Cells with dark walls",
        "Stained membranes or electron microscopy, in 2D and 3D.",
    ),
    "objects": Entry(
        "cells.presets:Objects",
        "Nuclei or particles",
        "Bright or dark objects on a background, which becomes label 0.",
    ),
    "gradient": Entry(
        "gradient:Gradient", "Any image: gradient", "Steps in brightness or colour, in 2D and 3D."
    ),
    "canny": Entry(
        "canny:Canny", "Any image: Canny", "Thin edges, each at the highest threshold that it survives."
    ),
    "mpb": Entry("pb:Mpb", "A photo: mPb", "The paper's local gradients of brightness, colour and texture."),
    "gpb": Entry(
        "pb:Gpb", "A photo: gPb", "The paper's full detector: mPb with its spectral signal. Takes seconds."
    ),
    "contour-map": Entry("given:ContourMap", "A contour map", "The image is already high on boundaries."),
    "oriented-map": Entry(
        "given:OrientedMap",
        "An oriented contour map",
        "Each channel holds the contours at one angle, evenly spaced from 0 to π.",
    ),
    "affinities": Entry(
        "given:AffinityMap", "Affinities", "Each channel is high where pixels at one offset belong together."
    ),
    "labels": Entry("given:LabelImage", "Existing labels", "A result of another program, to proofread."),
}


def installed_detectors() -> dict[str, Entry]:
    """Those that other packages declare. They are not imported, and cannot replace one of ours."""
    return {
        point.name: Entry(f"{point.module}:{point.attr}", point.name, f"From {point.module}.", False)
        for point in entry_points(group=ENTRY_POINT_GROUP)
        if point.name not in DETECTORS
    }


DETECTORS |= installed_detectors()


def default_detector(colour: bool, ndim: int) -> str:
    return "photo" if colour and ndim == 2 else "gradient"


def get_detector(detector: str | Detector | Callable[..., Any], **options: Any) -> Detector:
    """From a name, a learned detector's file, a function or a detector; with these settings."""
    if isinstance(detector, type) and issubclass(detector, Detector):
        detector = detector()
    if not isinstance(detector, Detector | str | os.PathLike):
        if callable(detector):
            return Function(detector, options)
        raise TypeError(
            f"A detector is a name, a function or a Detector, not {type(detector).__name__}. "
            "For a contour map of your own, use build; for labels, use from_labels."
        )
    if not isinstance(detector, Detector) and os.fspath(detector).lower().endswith(LEARNED_SUFFIX):
        from .learned import load_detector

        detector = load_detector(detector)
    if not isinstance(detector, Detector):
        if detector not in DETECTORS:
            raise ValueError(f"There is no detector {detector!r}. Choose from: {', '.join(DETECTORS)}.")
        detector = DETECTORS[detector].load()()
    known = [field.name for field in fields(detector)]
    if unknown := sorted(options.keys() - known):
        public = [field.name for field in fields(detector) if not field.metadata.get("internal")]
        raise ValueError(
            f"This detector has no setting {unknown[0]!r}. It has: {', '.join(public) or 'none'}. "
            f"{MISPLACED.get(unknown[0], '')}".strip()
        )
    for field in fields(detector):
        takes_text = not set(get_args(field.type) or [field.type]) <= {bool, int, float, type(None)}
        if isinstance(value := options.get(field.name), str) and not takes_text:  # "off" would count as true
            raise ValueError(f"The setting {field.name} is of the wrong kind: {value!r} is text.")
    return replace(detector, **options) if options else detector
