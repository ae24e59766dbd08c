"""The short commands: view, evaluate, experiments, export and import."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar
from typer import Argument, Context, Option

import napari_ucm as ucm

from ..core.progress import Progress

LOG_SECONDS = 5  # between lines of progress, where there is no terminal for a bar
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    columns = BarColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    bar = Bar(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, logged = bar.add_task("Starting", total=1), time.monotonic()

    def show(step: str, done: float) -> None:
        nonlocal logged
        bar.update(task, description=step, completed=done)
        if bar.disable and time.monotonic() > logged + LOG_SECONDS:
            logged = time.monotonic()
            console.print(f"{done:.0%}, {step}")

    with bar:
        yield show


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _reported(call: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """Print what a call reports. The exit status is 1 if it could not read some file."""
    with progress_bar() as progress:
        report = call(*arguments, **options, progress=progress)
    typer.echo(repr(report))
    raise typer.Exit(1 if getattr(report, "failed", None) else 0)


def view(
    image: Path | None = Argument(
        None, help="An image, a folder, or saved work. Default: a sample.", exists=True
    ),
    out: Path = Option("output", help="With no display, the folder for the labels and a figure."),
) -> None:
    """Open napari with the plugin."""
    if not has_display():
        from ..api.preview import write_preview

        labels, figure = write_preview(image, out)
        print(f"There is no display, so the result is in files:\n  labels: {labels}\n  figure: {figure}")
        return
    if not any(map(find_spec, ("PyQt6", "PySide6", "PyQt5"))):
        raise ValueError('The viewer needs Qt. Install it with: pip install "napari[pyqt6]"')
    from ..gui.launch import run_viewer

    run_viewer(image)


def evaluate(
    context: Context,
    results: Path = Argument(
        help="A folder of .ucm files, ucm2 or segs .mat files, contour or label images."
    ),
    truth: Path = Argument(help="A folder of BSDS .mat files, .seg files or label images."),
    thresholds: int = Option(99, min=1, max=100_000, metavar="N", help="How many thresholds to score."),
    ignore: int | None = Option(None, metavar="LABEL", help="A truth label that does not count."),
    json: Path | None = Option(None, metavar="FILE", help="Write the figures and curves."),
    csv: Path | None = Option(None, metavar="FILE", help="Write a row for each image."),
    plots: Path | None = Option(
        None, metavar="DIR", help="Write the plots; and without --csv, by_image.csv."
    ),
    kind: str | None = Option(None, help="Result images hold labels, or contours. Default: as they look."),
    nms: bool = Option(False, "--nms", help="Thin thick contours by non-maximum suppression."),
    invert: bool | None = Option(None, help="Contours are dark on bright.", show_default=False),
    slices: bool = Option(False, "--slices", help="Score each plane of a stack as an image."),
    boundaries: bool = Option(True, help="Run the boundary measure."),
    tolerance: float = Option(
        0.0075, min=0, max=0.25, help="Between boundaries, as a share of the diagonal."
    ),
) -> None:
    """Score results against ground truth, paired by name, as the Berkeley benchmark does."""
    _reported(ucm.evaluate, **context.params)


def experiments(
    bsds: Path = Argument(help="The BSDS500 folder that holds images and groundTruth."),
    out: Path = Option("experiments", metavar="DIR", help="Where the tables, figures and scores go."),
    part: str = Option("val", metavar="NAME", help="The part of the data set. The papers report on val."),
    method: list[str] = Option([], metavar="NAME", help="Only this row, such as gpb. May be repeated."),
    redo: list[str] = Option([], metavar="NAME", help="Score this row afresh. May be repeated."),
    limit: int | None = Option(None, min=1, metavar="N", help="Use only the first N photos."),
) -> None:
    """Reproduce the tables and figures of the two papers. Run it again to resume."""
    with progress_bar() as progress:
        report = ucm.run_experiments(
            bsds, out, part=part, methods=method or None, redo=redo, limit=limit, progress=progress
        )
    typer.echo(f"{report!r}\n\nThe tables and figures are in {out}.")


def export(
    work: Path = Argument(help="A folder of saved work, or one .ucm file."),
    format: str | None = Option(
        None, help="coco (default), coco-masks, yolo, labelme, png, imagej or geojson."
    ),
    out: Path | None = Option(
        None,
        help="Default: in FOLDER_export, beside the folder. For one file, its suffix can name the format.",
    ),
    tolerance: float = Option(0, min=0, help="Simplify polygons, moving none by more pixels than this."),
    regions: bool = Option(True, help="Take the regions of the cut that nobody picked or gave a class."),
    only_done: bool = Option(False, "--only-done", help="Only the images marked as done."),
    split: bool = Option(False, "--split", help="Make an object of each connected part."),
    validation: float = Option(0, help="Set this share of the images aside, the same ones each time."),
    classes: Path | None = Option(None, help="A class list. Default: the folder's ucm-classes.json."),
) -> None:
    """Write saved work as a data set for a trainer, and say what was written and left out."""
    options = {"class_list": classes, "regions": regions, "split": split, "tolerance": tolerance}
    if work.is_file() and out and not format:
        _reported(ucm.export, out, ucm.load(work), **options)
    else:
        options |= {"only_done": only_done, "validation": validation}
        _reported(ucm.export_folder, work, format or "coco", out, **options)


def import_(
    annotations: Path = Argument(
        help="A COCO file, or a folder of labelme, YOLO, VOC, GeoJSON, ImageJ or label files."
    ),
    images: Path = Argument(help="A folder of images; or one image, which takes any one file."),
    settings: Path | None = Option(None, metavar="FILE", help="How each image is segmented when opened."),
    overwrite: bool = Option(False, "--overwrite", help="Replace work that has marks."),
) -> None:
    """Save another tool's annotations beside their images, as objects that can be edited."""
    recipe = ucm.load_settings(settings) if settings else None
    _reported(ucm.import_folder, images, annotations, recipe, overwrite=overwrite)


def boxes(
    folder: Path = Argument(help="A folder of images, into which boxes were imported."),
    model: str = Option("builtin", metavar="NAME", help="builtin, or sam2 with the sam extra."),
) -> None:
    """Turn every imported box into the object that fills it."""
    _reported(ucm.outline_boxes, folder, model)
