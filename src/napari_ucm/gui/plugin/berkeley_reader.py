"""Open Berkeley's files: each person's truth as a labels layer, and a `ucm2` as a live hierarchy."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...api.faces import Hierarchy
from ...io.read.truth import mat_variable, read_mat, read_seg
from ..layers.layer_data import TRUTH_OF
from .readers import live_layers


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[Any]] | None:
    """None for a .mat file with other variables, so that another plugin can open it."""
    return read if all(file.suffix.lower() == ".seg" or mat_variable(file) for file in _files(path)) else None


def read(path: str | list[str]) -> list[Any]:
    return [layer for file in _files(path) for layer in _layers_of(file)]


def _files(path: str | list[str]) -> list[Path]:
    return [Path(one) for one in (path if isinstance(path, list) else [path])]


def _layers_of(path: Path) -> list[Any]:
    if path.suffix.lower() == ".seg":
        image, _, person = path.stem.rpartition("_") if "_" in path.stem else (path.stem, "", "")
        options = {"name": f"{image} truth {person}".strip(), "metadata": {TRUTH_OF: image}}
        return [(read_seg(path), options, "labels")]
    variable, arrays = read_mat(path)
    if variable == "ucm2":
        return live_layers(Hierarchy.from_ucm(arrays[0]).document, path.stem)
    role, metadata = ("truth", {TRUTH_OF: path.stem}) if variable == "groundTruth" else ("result", {})
    # Only the top one is shown, since they would hide each other.
    return [
        (
            labels,
            {
                "name": f"{path.stem} {role} {number}",
                "metadata": dict(metadata),
                "visible": number == len(arrays),
            },
            "labels",
        )
        for number, labels in enumerate(arrays, 1)
    ]
