"""The short commands: view, evaluate, experiments, export and import."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar
from typer import Argument, Option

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


class Kind(StrEnum):
    labels = "labels"
    contours = "contours"


def evaluate(
    results: Annotated[
        Path,
        Argument(help="A folder of .ucm files, ucm2 or segs .mat files, contour images or label images."),
    ],
    truth: Annotated[Path, Argument(help="A folder of BSDS .mat files, .seg files or label images.")],
    thresholds: Annotated[
        int, Option(min=1, max=100_000, metavar="N", help="How many thresholds to score.")
    ] = 99,
    ignore: Annotated[int | None, Option(metavar="LABEL", help="A truth label that does not count.")] = None,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the figures and curves.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write a row for each image.")] = None,
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="Write the plots, and by_image.csv unless --csv is given.")
    ] = None,
    kind: Annotated[
        Kind | None, Option(help="What result images hold. Default: told from their content.")
    ] = None,
    nms: Annotated[bool, Option("--nms", help="Thin thick contours by non-maximum suppression.")] = False,
    invert: Annotated[bool | None, Option(help="Contours are dark on bright.", show_default=False)] = None,
    slices: Annotated[bool, Option("--slices", help="Score each plane of a stack as an image.")] = False,
    boundaries: Annotated[bool, Option(help="Run the boundary measure.")] = True,
    tolerance: Annotated[
        float, Option(min=0, max=0.25, help="How far boundaries may be apart, as a share of the diagonal.")
    ] = 0.0075,
) -> None:
    """Score results against ground truth, paired by name, as the Berkeley benchmark does."""
    from ..api import evaluation

    with progress_bar() as progress:
        summary = evaluation.evaluate(
            results,
            truth,
            thresholds=thresholds,
            ignore=ignore,
            kind=None if kind is None else kind.value,
            nms=nms,
            invert=invert,
            slices=slices,
            boundaries=boundaries,
            tolerance=tolerance,
            json=json,
            csv=csv,
            plots=plots,
            progress=progress,
        )
    typer.echo(repr(summary))


def experiments(
    bsds: Annotated[Path, Argument(help="The BSDS500 folder that holds images and groundTruth.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the tables, figures and scores go.")] = Path(
        "experiments"
    ),
    part: Annotated[
        str, Option(metavar="NAME", help="The part of the data set. The papers report on val.")
    ] = "val",
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this row, such as gpb. May be repeated.")
    ] = None,
    redo: Annotated[
        list[str] | None, Option(metavar="NAME", help="Score this row afresh. May be repeated.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N photos.")] = None,
) -> None:
    """Reproduce the tables and figures of the two papers. Run it again to resume."""
    from ..papers.experiments import run_experiments

    with progress_bar() as progress:
        report = run_experiments(
            bsds, out, part=part, methods=method, redo=redo or (), limit=limit, progress=progress
        )
    typer.echo(f"{report!r}\n\nThe tables and figures are in {out}.")


def export(
    work: Annotated[Path, Argument(help="A folder of saved work, or one .ucm file.")],
    format: Annotated[
        str | None,
        Option(metavar="NAME", help="coco (the default), coco-masks, yolo, labelme, png, imagej or geojson."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Default: in FOLDER_export, beside the folder. For one file without --format, "
            "the suffix names the format.",
        ),
    ] = None,
    tolerance: Annotated[
        float, Option(min=0, metavar="PIXELS", help="Simplify polygons, moving none farther than this.")
    ] = 0,
    regions: Annotated[
        bool, Option(help="Take the regions of the cut that nobody picked or gave a class.")
    ] = True,
    only_done: Annotated[bool, Option("--only-done", help="Only the images marked as done.")] = False,
    split: Annotated[bool, Option("--split", help="Make an object of each connected part.")] = False,
    validation: Annotated[
        float, Option(metavar="SHARE", help="Set this share of the images aside, the same ones each time.")
    ] = 0,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="A class list. Default: the folder's ucm-classes.json.")
    ] = None,
) -> None:
    """Write saved work as a data set for a trainer, and say what was written and left out."""
    from ..api import exporting, pipeline
    from ..collection import datasets

    with progress_bar() as progress:
        if work.is_file() and out and not format:
            report = exporting.export(
                out,
                pipeline.open_work(work),
                class_list=classes,
                regions=regions,
                split=split,
                tolerance=tolerance,
                progress=progress,
            )
        else:
            report = datasets.export_folder(
                work,
                format or "coco",
                out,
                regions=regions,
                only_done=only_done,
                class_list=classes,
                split=split,
                tolerance=tolerance,
                validation=validation,
                progress=progress,
            )
    typer.echo(report)


def import_(
    annotations: Annotated[
        Path,
        Argument(help="A COCO file, or a folder of labelme, YOLO, VOC, GeoJSON, ImageJ or label files."),
    ],
    images: Annotated[Path, Argument(help="A folder of images; or one image, which takes any one file.")],
    settings: Annotated[
        Path | None, Option(metavar="FILE", help="How each image is segmented when it is opened.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace work that has marks.")] = False,
) -> None:
    """Save another tool's annotations beside their images, as objects that can be edited."""
    from ..collection.imports import import_folder
    from ..io.settings_file import load_settings

    chosen = load_settings(settings) if settings else None
    with progress_bar() as progress:
        report = import_folder(images, annotations, chosen, overwrite=overwrite, progress=progress)
    typer.echo(report)
    raise typer.Exit(1 if report.failed else 0)


def boxes(
    folder: Annotated[Path, Argument(help="A folder of images, into which boxes were imported.")],
    model: Annotated[str, Option(metavar="NAME", help="builtin, or sam2 with the sam extra.")] = "builtin",
) -> None:
    """Turn every imported box into the object that fills it."""
    from ..collection.imports import outline_boxes

    with progress_bar() as progress:
        report = outline_boxes(folder, model, progress=progress)
    typer.echo(report)
    raise typer.Exit(1 if report.failed else 0)
