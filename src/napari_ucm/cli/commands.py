"""The commands, and their options. Each parses, calls and prints."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar
from typer import Argument, Context, Option

import napari_ucm as ucm

from ..core.progress import Progress

if TYPE_CHECKING:
    from ..collection.outcomes import Outcome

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


DETECTORS = (
    "cells, photo, contour-map, labels, bright-walls, dark-walls, objects, gradient, canny, mpb, gpb, "
    "oriented-map, affinities, or a learned detector's file. Default: judged from a sample of the images."
)
EXPORTS = "csv,coco,geojson,imagej,ply,mat,ucm,tif,png,zarr,lineage,geff,trackmate"
# The options that are settings, or arguments of `segment_files`, under the same name.
AS_SETTINGS = ("detector", "merge", "min_size", "min_depth", "axes", "unit", "slices", "fill_holes")
AS_ARGUMENTS = ("table", "summary", "truth", "stacks", "mask", "corrections", "overwrite", "update", "store")


def _panel(title: str) -> Callable[..., Any]:
    """Makes the options under one heading of the help."""

    def option(text: str, metavar: str | None = None, *names: str, default: Any = None, **more: Any) -> Any:
        more |= {"help": text, "metavar": metavar, "rich_help_panel": title, "show_default": False}
        return Option(default, *names, **more)

    return option


setting, filtering, tracking = _panel("Settings"), _panel("Filters"), _panel("Tracking")
output, large = _panel("Output"), _panel("Large jobs")


def segment(
    context: Context,
    files: list[Path] = Argument(help="Images, folders, and patterns such as 'plate/**/*.tif'."),
    out: Path = output("The folder for the results.", "DIR", "--out", "-o", default=...),
    settings: Path | None = setting("A file saved by the widget. Other options change it.", "FILE"),
    detector: str | None = setting(DETECTORS, "NAME"),
    scale: float | None = setting("The detector's scale, in pixels."),
    option: list[str] | None = setting("Another setting of the detector, such as invert=true.", "NAME=VALUE"),
    merge: str | None = setting("mean, depth, volume or contrast; the detector's own by default.", "RULE"),
    min_size: int | None = setting("Join leaves of fewer pixels first.", min=0),
    threshold: float | None = setting("Cut at this height, not at the suggested one."),
    regions: int | None = setting("Cut into this many regions.", min=1),
    axes: str | None = setting("Such as TYX or ZCYX, in place of the file's; S is RGB."),
    channel: str | None = setting("Use this channel alone: its name, or its number from 0."),
    nuclei: str | None = setting("Make one cell for each nucleus in this channel.", "CHANNEL"),
    scene: str | None = setting("Of files with several images, only this one: a number or a name."),
    stacks: bool = setting(
        "Read each folder as a volume of numbered slices.", None, "--stacks", default=False
    ),
    slices: bool | None = setting("Segment each Z slice by itself."),
    spacing: str | None = setting("The pixel size in place of the file's, such as 2,0.5,0.5.", "Z,Y,X"),
    unit: str | None = setting("The unit of the spacing, filters and tables, such as um."),
    mask: Path | None = setting(
        "Segment only where it is not 0: a file, or a folder with one for each image."
    ),
    corrections: bool = setting("Use the marks in a.tif.ucm beside an image, or in DIR/a.ucm.", default=True),
    column: list[str] | None = filtering("A column such as 'ratio=a/b'. May be repeated.", "NAME=EXPRESSION"),
    keep: list[str] | None = filtering(
        "Keep only regions with COLUMN=VALUE or COLUMN=LOW:HIGH, such as pixels=80: or touches_edge=0.",
        "RANGE",
    ),
    fill_holes: bool | None = filtering("Give each region the background that it encloses."),
    track: bool | None = tracking("Follow the objects of each movie: labels and tables get track numbers."),
    track_option: list[str] | None = tracking(
        "Such as max_distance=20, gap=2, divisions=false, mend=false or min_length=5.", "NAME=VALUE"
    ),
    format: str | None = output("tif, png or zarr. OME-Zarr gives zarr by default, all else tif."),
    export: list[str] | None = output(f"Also write any of {EXPORTS}.", "FORMATS"),
    table: Path | None = output("Write one CSV table of the regions of all images.", "FILE"),
    summary: Path | None = output("Write a CSV row for each image. Default: beside the table.", "FILE"),
    truth: Path | None = output("Score each image against the labels of its name here.", "DIR"),
    measure: list[str] | None = output("More columns for tables, such as solidity,intensity_std.", "NAMES"),
    report: Path | None = output("Write one HTML file with a count and a picture for each image.", "FILE"),
    update: bool = output(
        "Replace results whose image or settings changed.", None, "--update", default=False
    ),
    overwrite: bool = output(
        "Make every result anew, whatever is there.", None, "--overwrite", default=False
    ),
    threads: int | None = large("Use no more cores than this.", min=1),
    store: Path | None = large("Build in blocks, and keep them in this folder.", "DIR"),
    min_depth: float | None = large("Join shallower basins first, to save memory.", min=0),
    scheduler: str | None = large("Run on this Dask cluster, which must see the same files.", "ADDRESS"),
) -> None:
    """Segment images, and write their labels to DIR/<stem>.tif.

    Run it again to resume. The exit status is 1 if any file failed.
    """
    from ..collection.outcomes import in_words
    from ..collection.records import stamp_of
    from ..collection.run import summary_beside
    from ..core.threads import thread_count
    from ..measure.formulas import by_name

    saved = ucm.Settings() if settings is None else ucm.load_settings(settings)
    values = saved.values() | _given(**{name: context.params[name] for name in AS_SETTINGS})
    values |= _given(channel=_number_or_name(channel), spacing=None if spacing is None else _sizes(spacing))
    values["options"] |= dict(map(_setting, option or []))
    values["options"] |= _given(scale=scale, nuclei=_number_or_name(nuclei))
    if threshold is not None or regions is not None:
        values |= {"threshold": threshold, "regions": regions, "best": None}
    if track is False:
        values["tracking"] = None
    elif track or track_option:
        values["tracking"] = (values["tracking"] or {}) | dict(map(_setting, track_option or []))
    ranges = [ucm.Keep.parse(text) for text in keep or []]
    values["keep"] = [old for old in saved.keep if old.column not in {new.column for new in ranges}] + ranges
    values["columns"] = tuple(map(str, by_name([*saved.columns, *(column or [])]).values()))

    arguments = {name: context.params[name] for name in (*AS_ARGUMENTS, "scheduler")}
    arguments |= {"labels": format, "html": report, "scene": _number_or_name(scene), "report": _print}
    arguments["exports"] = [name.strip(".").lower() for name in _listed(export)]
    arguments["properties"] = _listed(measure)
    tables = {
        path: stamp_of(path) for path in (table, summary or (table and summary_beside(table)), report) if path
    }
    with progress_bar() as progress, ucm.limit_threads(threads or thread_count()):
        outcomes = ucm.segment_files(files, out, ucm.Settings.of(values), **arguments, progress=progress)
    said = [f"{'Did not write' if stamp_of(path) == was else 'Wrote'} {path}" for path, was in tables.items()]
    text = "\n".join([in_words(outcomes, out), *said])
    encoding = sys.stdout.encoding or "utf-8"  # a log file on Windows cannot hold every name
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(1)


def _print(outcome: "Outcome") -> None:
    result = [f"FAILED. {outcome.error}"] if outcome.error else []
    if outcome.status in ("skipped", "ignored"):
        result.append("done already" if outcome.status == "skipped" else "ignored")
    elif not (outcome.outputs or outcome.error):
        result.append("wrote its rows")
    elif outcome.outputs:
        result.append(f"wrote {', '.join(path.name for path in outcome.outputs)}")
    text = f"{outcome.name}: " + "\n  ".join([*result, *outcome.notes])
    console.print(text, style="red" if outcome.error else None)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _listed(texts: list[str] | None) -> list[str]:
    return [name.strip() for text in texts or [] for name in text.split(",")]


def _number_or_name(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.isdecimal() else text


def _sizes(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not like 2,0.5,0.5", param_hint="--spacing") from None


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter(f"{text!r} is not like invert=true", param_hint="--option")
    words = {"true": True, "yes": True, "false": False, "no": False, "none": None}
    try:
        return name.replace("-", "_"), words[value.lower()] if value.lower() in words else json.loads(value)
    except ValueError:
        return name.replace("-", "_"), value
