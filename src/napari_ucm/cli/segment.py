"""`napari-ucm segment`: label files, folders and patterns."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .commands import console, progress_bar

if TYPE_CHECKING:
    from ..collection.cards import Outcome

SETTINGS, FILTER, TRACK, OUTPUT, SCALE = "Settings", "Filters", "Tracking", "Output", "Large jobs"


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


def segment(
    files: Annotated[
        list[Path], typer.Argument(help="Images, folders, and patterns such as 'plate/**/*.tif'.")
    ],
    out: Annotated[Path, _option(OUTPUT, "The folder for the results.", "--out", "-o", metavar="DIR")],
    settings: Annotated[
        Path | None, _option(SETTINGS, "A file saved by the widget. Other options change it.", metavar="FILE")
    ] = None,
    detector: Annotated[
        str | None,
        _option(
            SETTINGS,
            "cells, photo, contour-map, labels, bright-walls, dark-walls, objects, gradient, canny, "
            "mpb, gpb, oriented-map, affinities, or a learned detector's file. "
            "Default: judged from a sample of the images.",
            metavar="NAME",
        ),
    ] = None,
    scale: Annotated[float | None, _option(SETTINGS, "The detector's scale, in pixels.")] = None,
    option: Annotated[
        list[str] | None,
        _option(SETTINGS, "Another setting of the detector, such as invert=true.", metavar="NAME=VALUE"),
    ] = None,
    merge: Annotated[
        str | None,
        _option(SETTINGS, "mean, depth, volume or contrast; the detector's own by default.", metavar="RULE"),
    ] = None,
    min_size: Annotated[int | None, _option(SETTINGS, "Join leaves of fewer pixels first.", min=0)] = None,
    threshold: Annotated[
        float | None, _option(SETTINGS, "Cut at this height, not at the suggested one.")
    ] = None,
    regions: Annotated[int | None, _option(SETTINGS, "Cut into this many regions.", min=1)] = None,
    axes: Annotated[
        str | None, _option(SETTINGS, "Such as TYX or ZCYX, in place of the file's; S is RGB.")
    ] = None,
    channel: Annotated[
        str | None,
        _option(
            SETTINGS,
            "Use this channel alone: its name, or its number from 0.",
            "--channel",
            metavar="CHANNEL",
        ),
    ] = None,
    nuclei: Annotated[
        str | None,
        _option(
            SETTINGS, "Make one cell for each nucleus in this channel: a number or a name.", metavar="CHANNEL"
        ),
    ] = None,
    scene: Annotated[
        str | None,
        _option(
            SETTINGS,
            "Of files with several images, only this one: a number or a name.",
            "--scene",
            metavar="SCENE",
        ),
    ] = None,
    stacks: Annotated[
        bool, _option(SETTINGS, "Read each folder as one volume of numbered slices.", "--stacks")
    ] = False,
    slices: Annotated[bool | None, _option(SETTINGS, "Segment each Z slice by itself.")] = None,
    spacing: Annotated[
        str | None,
        _option(SETTINGS, "The pixel size in place of the file's, such as 2,0.5,0.5.", metavar="Z,Y,X"),
    ] = None,
    unit: Annotated[
        str | None, _option(SETTINGS, "The unit of the spacing, filters and tables, such as um.")
    ] = None,
    mask: Annotated[
        Path | None,
        _option(
            SETTINGS, "Segment only where it is not 0: one file, or a folder with one of each image's name."
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        _option(
            FILTER, "A column from others, such as 'ratio=a/b'. May be repeated.", metavar="NAME=EXPRESSION"
        ),
    ] = None,
    corrections: Annotated[
        bool, _option(SETTINGS, "Use the marks in a.tif.ucm beside an image, or in DIR/a.ucm.")
    ] = True,
    keep: Annotated[
        list[str] | None,
        _option(
            FILTER,
            "Keep only regions with COLUMN=VALUE or COLUMN=LOW:HIGH, such as pixels=80: or touches_edge=0.",
            metavar="RANGE",
        ),
    ] = None,
    fill_holes: Annotated[
        bool | None, _option(FILTER, "Give each region the background that it encloses.")
    ] = None,
    track: Annotated[
        bool | None, _option(TRACK, "Follow the objects of each movie: labels and tables get track numbers.")
    ] = None,
    track_option: Annotated[
        list[str] | None,
        _option(
            TRACK,
            "Such as max_distance=20, gap=2, divisions=false, mend=false or min_length=5.",
            metavar="NAME=VALUE",
        ),
    ] = None,
    labels: Annotated[
        str | None,
        _option(OUTPUT, "tif, png or zarr. OME-Zarr gives zarr by default, all else tif.", "--format"),
    ] = None,
    export: Annotated[
        list[str] | None,
        _option(
            OUTPUT,
            "Also write any of csv,coco,geojson,imagej,ply,mat,ucm,tif,png,zarr,lineage,geff,trackmate.",
            metavar="FORMATS",
        ),
    ] = None,
    table: Annotated[
        Path | None, _option(OUTPUT, "Write one CSV table of the regions of all images.", metavar="FILE")
    ] = None,
    summary: Annotated[
        Path | None,
        _option(OUTPUT, "Write a CSV row for each image. Default: beside the table.", metavar="FILE"),
    ] = None,
    truth: Annotated[
        Path | None, _option(OUTPUT, "Score each image against the labels of its name here.", metavar="DIR")
    ] = None,
    measure: Annotated[
        list[str] | None,
        _option(OUTPUT, "More columns for tables, such as solidity,intensity_std.", metavar="NAMES"),
    ] = None,
    report: Annotated[
        Path | None,
        _option(OUTPUT, "Write one HTML file with a count and a picture for each image.", metavar="FILE"),
    ] = None,
    update: Annotated[
        bool, _option(OUTPUT, "Replace earlier results whose image or settings have changed.", "--update")
    ] = False,
    overwrite: Annotated[
        bool, _option(OUTPUT, "Make every result anew, replacing any file of its name.", "--overwrite")
    ] = False,
    threads: Annotated[int | None, _option(SCALE, "Use no more cores than this.", min=1)] = None,
    store: Annotated[
        Path | None, _option(SCALE, "Build in blocks, and keep them in this folder.", metavar="DIR")
    ] = None,
    min_depth: Annotated[
        float | None, _option(SCALE, "Join shallower basins first, to save memory.", min=0)
    ] = None,
    scheduler: Annotated[
        str | None,
        _option(SCALE, "Run on this Dask cluster, which must see the same files.", metavar="ADDRESS"),
    ] = None,
) -> None:
    """Segment images, and write their labels to DIR/<stem>.tif.

    Run it again to resume. The exit status is 1 if any file failed.
    """
    from ..collection.report import in_words
    from ..collection.run import segment_files, summary_beside
    from ..core.threads import limit_threads, thread_count
    from ..editing.settings import Settings
    from ..io.settings_file import load_settings
    from ..measure.filters import Keep
    from ..measure.formulas import by_name

    saved = (Settings() if settings is None else load_settings(settings)).values()
    if threshold is not None or regions is not None:
        saved |= {"threshold": threshold, "regions": regions, "best": None}
    given: dict[str, Any] = {
        "detector": detector,
        "merge": merge,
        "min_size": min_size,
        "min_depth": min_depth,
        "axes": axes,
        "channel": _number_or_name(channel),
        "unit": unit,
        "slices": slices,
        "spacing": None if spacing is None else _sizes(spacing),
        "fill_holes": fill_holes,
        "options": saved["options"]
        | dict(map(_setting, option or []))
        | _given(scale=scale, nuclei=_number_or_name(nuclei)),
    }
    if track is False:
        saved["tracking"] = None
    elif track or track_option:
        given["tracking"] = (saved["tracking"] or {}) | dict(map(_setting, track_option or []))
    ranges = [Keep.parse(text) for text in keep or []]
    chosen = Settings.of(saved | _given(**given))
    others = [old for old in chosen.keep if old.column not in {new.column for new in ranges}]
    formulas = tuple(map(str, by_name([*chosen.columns, *(column or [])]).values()))
    chosen = Settings.of(vars(chosen) | {"keep": (*others, *ranges), "columns": formulas})

    with progress_bar() as progress, limit_threads(threads or thread_count()):
        outcomes = segment_files(
            files,
            out,
            chosen,
            labels=labels,
            exports=[name.strip(".").lower() for name in _listed(export)],
            table=table,
            summary=summary,
            truth=truth,
            properties=_listed(measure),
            html=report,
            scene=_number_or_name(scene),
            stacks=stacks,
            mask=mask,
            corrections=corrections,
            overwrite=overwrite,
            update=update,
            store=store,
            scheduler=scheduler,
            report=lambda outcome: console.print(_lines(outcome), style="red" if outcome.error else None),
            progress=progress,
        )
    written = (path for path in (table, summary or (table and summary_beside(table)), report) if path)
    text = "\n".join([in_words(outcomes, out), *(f"Wrote {path}" for path in written)])
    encoding = sys.stdout.encoding or "utf-8"  # a log file on Windows cannot hold every name
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(1)


def _lines(outcome: "Outcome") -> str:
    result = [f"FAILED. {outcome.error}"] if outcome.error else []
    if outcome.status == "skipped":
        result.append("done already")
    elif outcome.status == "ignored":
        result.append("ignored")
    elif outcome.outputs:
        result.append(f"wrote {', '.join(path.name for path in outcome.outputs)}")
    return f"{outcome.name}: " + "\n  ".join([*result, *outcome.notes])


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
