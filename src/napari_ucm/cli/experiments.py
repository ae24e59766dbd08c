"""`napari-ucm experiments`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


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
    from .progress import progress_bar

    with progress_bar() as progress:
        report = run_experiments(
            bsds, out, part=part, methods=method, redo=redo or (), limit=limit, progress=progress
        )
    typer.echo(f"{report!r}\n\nThe tables and figures are in {out}.")
