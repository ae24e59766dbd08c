"""`napari-ucm evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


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
    from .progress import progress_bar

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
