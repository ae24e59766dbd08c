"""`napari-ucm segment`: label files, folders and patterns."""

import json
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..editing.settings import Settings

if TYPE_CHECKING:
    from ..batch.job import Outcome

SETTINGS, OUTPUT, SCALE = "Settings", "Output", "Large jobs"
LOG_SECONDS = 5  # between lines of progress, where there is no terminal for a bar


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
            "photo, bright-walls, dark-walls, objects, gradient, canny, mpb, gpb, contour-map, "
            "oriented-map, or a learned detector's file.",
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
        int | None, _option(SETTINGS, "Use this channel alone, counted from 0.", min=0)
    ] = None,
    slices: Annotated[bool | None, _option(SETTINGS, "Segment each Z slice by itself.")] = None,
    spacing: Annotated[
        str | None,
        _option(SETTINGS, "The pixel size in place of the file's, such as 2,0.5,0.5.", metavar="Z,Y,X"),
    ] = None,
    unit: Annotated[str | None, _option(SETTINGS, "The unit of the spacing, such as um.")] = None,
    mask: Annotated[
        Path | None,
        _option(
            SETTINGS, "Segment only where it is not 0: one file, or a folder with one of each image's name."
        ),
    ] = None,
    labels: Annotated[
        str | None,
        _option(OUTPUT, "tif, png or zarr. OME-Zarr gives zarr by default, all else tif.", "--format"),
    ] = None,
    export: Annotated[
        list[str] | None,
        _option(OUTPUT, "Also write any of csv,coco,geojson,mat,ucm,tif,png,zarr.", metavar="FORMATS"),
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
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from ..batch.run import segment_files
    from ..core.threads import limit_threads, thread_count
    from ..io.settings_file import load_settings

    chosen = Settings() if settings is None else load_settings(settings)
    if threshold is not None or regions is not None:
        chosen = replace(chosen, threshold=threshold, regions=regions)
    given: dict[str, Any] = {
        "detector": detector,
        "merge": merge,
        "min_size": min_size,
        "min_depth": min_depth,
        "axes": axes,
        "channel": channel,
        "slices": slices,
    }
    given["spacing"] = None if spacing is None else _sizes(spacing)
    given["options"] = (
        chosen.options | dict(map(_setting, option or [])) | ({} if scale is None else {"scale": scale})
    )
    chosen = replace(chosen, **{name: value for name, value in given.items() if value is not None})

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = BarColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Starting", total=1)
    logged = time.monotonic()

    def show(step: str, done: float) -> None:
        nonlocal logged
        bar.update(task, description=step, completed=done)
        if bar.disable and time.monotonic() > logged + LOG_SECONDS:
            logged = time.monotonic()
            console.print(f"{done:.0%}, {step}")

    with bar, limit_threads(threads or thread_count()):
        outcomes = segment_files(
            files,
            out,
            chosen,
            labels=labels,
            exports=[name.strip(" .").lower() for names in export or [] for name in names.split(",")],
            mask=mask,
            unit=unit,
            overwrite=overwrite,
            update=update,
            store=store,
            scheduler=scheduler,
            report=lambda outcome: console.print(_lines(outcome), style="red" if outcome.error else None),
            progress=show,
        )
    counts = Counter(outcome.status for outcome in outcomes)
    summary = (
        f"{counts['written']} written to {out}, {counts['skipped']} done already, {counts['failed']} failed."
    )
    if failed := [outcome.source.name for outcome in outcomes if outcome.error]:
        summary += f"\nFailed: {', '.join(failed)}"
    encoding = sys.stdout.encoding or "utf-8"  # a log file on Windows cannot hold every name
    print(summary.encode(encoding, "backslashreplace").decode(encoding))
    if failed:
        raise typer.Exit(1)


def _lines(outcome: "Outcome") -> str:
    result = [f"FAILED. {outcome.error}"] if outcome.error else []
    if outcome.status == "skipped":
        result.append("done already")
    elif outcome.outputs:
        result.append(f"wrote {', '.join(path.name for path in outcome.outputs)}")
    return f"{outcome.source.name}: " + "\n  ".join([*result, *outcome.notes])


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
