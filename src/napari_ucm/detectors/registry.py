"""The one list of detectors, which feeds the API, the widget and the command."""

import inspect
import os
from collections.abc import Callable
from dataclasses import field, fields, make_dataclass, replace
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, NamedTuple, get_args

from .base import INTERNAL, Detector, Function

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
    added: type[Detector] | None = None  # by `add_detector`, in place of a location

    def load(self) -> type[Detector]:
        if self.added is not None:
            return self.added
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


def add_detector[Made: Callable[..., Any]](detector: Made, name: str | None = None) -> Made:
    """Offer a function or a `Detector` class under a name, in the widget and wherever a name is taken.

    It lasts as long as this Python process. Adding a name again replaces it.

    Parameters
    ----------
    detector : function or subclass of Detector
        A function is as in `segment`. Each of its arguments that has a default becomes a setting.
    name : str, optional
        By default its own.

    Returns
    -------
    `detector`, so that this can be a decorator.

    Examples
    --------
    >>> from skimage.filters import sato
    >>> _ = add_detector(sato, "ridges")
    >>> DETECTORS.pop("ridges").title
    'ridges'
    """
    if not callable(detector) or isinstance(detector, Detector):
        raise TypeError(f"Give a function or a subclass of Detector, not {type(detector).__name__}.")
    name = name or getattr(detector, "__name__", "function")
    if name in DETECTORS and DETECTORS[name].added is None:
        raise ValueError(f"There is a detector {name!r} already. Give another name.")
    kind = detector if isinstance(detector, type) and issubclass(detector, Detector) else _class_for(detector)
    summary = (detector.__doc__ or "From the console.").strip().partition("\n")[0]
    DETECTORS[name] = Entry("", name, summary, False, kind)
    return detector


def _class_for(function: Callable[..., Any]) -> type[Detector]:
    """With a field for each argument that has a plain default."""
    _, *arguments = inspect.signature(function).parameters.values()
    taken = {setting.name for setting in fields(Function)}
    settings = [
        (each.name, Any if each.default is None else type(each.default), field(default=each.default))
        for each in arguments
        if isinstance(each.default, bool | int | float | str | tuple | None) and each.name not in taken
    ]
    itself = "function", Any, field(default_factory=lambda: function, metadata=INTERNAL)
    return make_dataclass("Added", [itself, *settings], bases=(Function,), frozen=True)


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
    known = [setting.name for setting in fields(detector)]
    if unknown := sorted(options.keys() - known):
        public = [setting.name for setting in fields(detector) if not setting.metadata.get("internal")]
        raise ValueError(
            f"This detector has no setting {unknown[0]!r}. It has: {', '.join(public) or 'none'}. "
            f"{MISPLACED.get(unknown[0], '')}".strip()
        )
    for setting in fields(detector):
        takes_text = not set(get_args(setting.type) or [setting.type]) <= {bool, int, float, type(None)}
        if isinstance(value := options.get(setting.name), str) and not takes_text:  # "off" would be true
            raise ValueError(f"The setting {setting.name} is of the wrong kind: {value!r} is text.")
    return replace(detector, **options) if options else detector
