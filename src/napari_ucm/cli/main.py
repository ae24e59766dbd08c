"""The entry point: `napari-ucm [IMAGE]`, and its subcommands."""

import atexit
import gc
import sys
import threading

import typer

from .annotations import export, import_
from .evaluate import evaluate
from .experiments import experiments
from .segment import segment
from .view import view

START_SECONDS = 2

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


def _start_and_exit_quickly() -> None:
    """Searching newly imported libraries for garbage, and again at exit, takes a quarter of a short run."""
    gc.disable()
    timer = threading.Timer(START_SECONDS, gc.enable)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        arguments = sys.argv[1:]
        _start_and_exit_quickly()
    if not arguments or arguments[0] not in {"-h", "--help", *COMMANDS}:
        arguments = ["view", *arguments]
    try:
        app(arguments, prog_name="napari-ucm")
    except (ValueError, OSError, MemoryError) as error:
        raise SystemExit(f"Error: {error}") from error
