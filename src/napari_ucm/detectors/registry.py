"""The one list of detectors, which feeds the API, the widget and the command."""

import os
from dataclasses import fields, replace
from importlib import import_module
from typing import Any, NamedTuple

from .base import Detector

LEARNED_SUFFIX = ".ucmdetector"


class Entry(NamedTuple):
    location: str  # imported on first use, since some detectors need large libraries
    title: str
    summary: str

    def load(self) -> type[Detector]:
        module, name = self.location.split(":")
        detector: type[Detector] = getattr(import_module(f".{module}", __package__), name)
        return detector


DETECTORS = {
    "photo": Entry("photo:Photo", "A photo", "A small network that finds the outlines people would draw."),
    "bright-walls": Entry(
        "walls:BrightWalls", "Cells with bright walls", "Fluorescent membranes or junctions, in 2D and 3D."
    ),
    "dark-walls": Entry(
        "walls:DarkWalls", "Cells with dark walls", "Stained membranes or electron microscopy, in 2D and 3D."
    ),
    "objects": Entry(
        "objects:Objects",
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
}


def default_detector(colour: bool, ndim: int) -> str:
    return "photo" if colour and ndim == 2 else "gradient"


def get_detector(detector: str | Detector, **options: Any) -> Detector:
    """A detector by name, from a learned detector's file, or the one given, with some settings changed."""
    if not isinstance(detector, Detector) and os.fspath(detector).lower().endswith(LEARNED_SUFFIX):
        from .learned import load_detector

        detector = load_detector(detector)
    if not isinstance(detector, Detector):
        if detector not in DETECTORS:
            raise ValueError(f"There is no detector {detector!r}. Choose from: {', '.join(DETECTORS)}.")
        detector = DETECTORS[detector].load()()
    known = [field.name for field in fields(detector)]
    if unknown := sorted(options.keys() - known):
        raise ValueError(
            f"This detector has no setting {unknown[0]!r}. It has: {', '.join(known) or 'none'}."
        )
    return replace(detector, **options) if options else detector
