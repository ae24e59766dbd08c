"""`napari-ucm export`, `import` and `boxes`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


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
    from .progress import progress_bar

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
    from ..collection.datasets import import_folder
    from ..io.settings_file import load_settings
    from .progress import progress_bar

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
    from ..collection.datasets import outline_boxes
    from .progress import progress_bar

    with progress_bar() as progress:
        report = outline_boxes(folder, model, progress=progress)
    typer.echo(report)
    raise typer.Exit(1 if report.failed else 0)
