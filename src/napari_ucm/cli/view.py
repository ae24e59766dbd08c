"""`napari-ucm view`: the viewer, or a figure where there is no display."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def view(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="[IMAGE]",
            help="An image, a folder of them, or saved work. Default: a sample.",
            exists=True,
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="With no display, the folder for the labels and a figure.")
    ] = Path("output"),
) -> None:
    """Open napari with the plugin."""
    if not has_display():
        from ..api.preview import write_preview

        labels, figure = write_preview(path, out)
        print(f"There is no display, so the result is in files:\n  labels: {labels}\n  figure: {figure}")
        return
    if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
        raise ValueError('The viewer needs Qt. Install it with: pip install "napari[pyqt6]"')
    from ..gui.launch import run_viewer

    run_viewer(path)
