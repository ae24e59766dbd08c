"""`napari-ucm segment`: label files, folders and patterns."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import napari_ucm as ucm

from .commands import console, progress_bar

if TYPE_CHECKING:
    from ..collection.report import Outcome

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
        return typer.Option(default, *names, **more)

    return option


setting, filtering, tracking = _panel("Settings"), _panel("Filters"), _panel("Tracking")
output, large = _panel("Output"), _panel("Large jobs")


def segment(
    context: typer.Context,
    files: list[Path] = typer.Argument(help="Images, folders, and patterns such as 'plate/**/*.tif'."),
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
    from ..collection.report import in_words
    from ..collection.run import summary_beside
    from ..core.threads import thread_count
    from ..measure.formulas import by_name

    saved = ucm.Settings() if settings is None else ucm.load_settings(settings)
    values = saved.values() | _given(**{name: context.params[name] for name in AS_SETTINGS})
    values |= _given(channel=_number_or_name(channel), spacing=None if spacing is None else _sizes(spacing))
    values["options"] |= dict(map(_setting, option or [])) | _given(
        scale=scale, nuclei=_number_or_name(nuclei)
    )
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
    arguments |= {
        "exports": [name.strip(".").lower() for name in _listed(export)],
        "properties": _listed(measure),
    }
    with progress_bar() as progress, ucm.limit_threads(threads or thread_count()):
        outcomes = ucm.segment_files(files, out, ucm.Settings.of(values), **arguments, progress=progress)
    written = (path for path in (table, summary or (table and summary_beside(table)), report) if path)
    text = "\n".join([in_words(outcomes, out), *(f"Wrote {path}" for path in written)])
    encoding = sys.stdout.encoding or "utf-8"  # a log file on Windows cannot hold every name
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(1)


def _print(outcome: "Outcome") -> None:
    result = [f"FAILED. {outcome.error}"] if outcome.error else []
    if outcome.status in ("skipped", "ignored"):
        result.append("done already" if outcome.status == "skipped" else "ignored")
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
