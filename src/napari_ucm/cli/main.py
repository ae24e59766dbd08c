"""The entry point: `napari-ucm [IMAGE]`, and its subcommands."""

import sys

import typer

from .annotations import export, import_
from .evaluate import evaluate
from .experiments import experiments
from .segment import segment
from .view import view

COMMANDS = {
    command.__name__.rstrip("_"): command
    for command in (view, segment, evaluate, export, import_, experiments)
}

app = typer.Typer(
    help="Hierarchical segmentation. Without a command, `view` runs.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in COMMANDS.items():
    app.command(name)(command)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or arguments[0] not in {"-h", "--help", *COMMANDS}:
        arguments = ["view", *arguments]
    try:
        app(arguments, prog_name="napari-ucm")
    except (ValueError, OSError, MemoryError) as error:
        raise SystemExit(f"Error: {error}") from error
