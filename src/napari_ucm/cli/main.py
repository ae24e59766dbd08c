"""The entry point: `napari-ucm [IMAGE]`, and its subcommands."""

import atexit
import gc
import os
import sys
import threading

import typer

from .commands import boxes, evaluate, experiments, export, import_, segment, view

START_SECONDS = 2

COMMANDS = {
    command.__name__.rstrip("_"): command
    for command in (view, segment, evaluate, export, import_, boxes, experiments)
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
    """Without `arguments`, the process is ours, and starts and ends as quickly as it can."""
    if arguments is not None:
        _run(arguments)
        return
    _put_off_collecting()
    status: list[int] = []
    atexit.register(_exit_at_once, status)  # it runs after the handlers of all that is imported later
    try:
        _run(sys.argv[1:])
    except SystemExit as leaving:
        if isinstance(leaving.code, int) and "napari" not in sys.modules:
            status.append(leaving.code)
        raise


def _run(arguments: list[str]) -> None:
    if not arguments or arguments[0] not in {"-h", "--help", *COMMANDS}:
        arguments = ["view", *arguments]
    try:
        app(arguments, prog_name="napari-ucm")
    except (ValueError, OSError, MemoryError) as error:
        raise SystemExit(f"Error: {error}") from error


def _put_off_collecting() -> None:
    """Searching newly imported libraries for garbage takes a fifth of a short run."""
    gc.disable()
    timer = threading.Timer(START_SECONDS, gc.enable)
    timer.daemon = True
    timer.start()


def _exit_at_once(status: list[int]) -> None:
    """Every file is closed by now, and taking the libraries apart is a twelfth of a short run."""
    gc.freeze()
    if status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(*status)
