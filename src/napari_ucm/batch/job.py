"""One file of a batch, from reading it to its last export. A job can travel to another machine."""

import math
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..api.building import segment
from ..api.exporting import export
from ..core.arrays import Array
from ..core.memory import free_memory
from ..core.progress import Progress, portion, silent
from ..core.threads import parallel_map, thread_count
from ..editing.series import Series
from ..editing.settings import Settings
from ..editing.source import Source
from ..image.axes import Axes
from ..io.read.image_file import physical_geometry, unit_symbol
from ..io.read.images import read_image, read_labels
from .records import FOLDER, Record, fingerprint, write_record

BYTES_A_PIXEL = 200  # for each channel: room for a detector, the graph of a noisy volume, and the exports


@dataclass(frozen=True)
class Outcome:
    """What became of an input. It is "skipped" if an earlier run did it; `notes` say what was assumed."""

    source: Path
    status: Literal["written", "skipped", "failed"]
    outputs: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    error: str = ""

    @classmethod
    def of_error(cls, source: Path, error: BaseException) -> "Outcome":
        expected = isinstance(error, ValueError | OSError) and str(error)
        return cls(source, "failed", error=expected or f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Job:
    source: Path
    outputs: tuple[Path, ...]
    record: Record
    settings: Settings
    mask: Path | None
    unit: str | None
    store: Path | None
    memory: float  # bytes that it may need; infinite if it works in blocks

    def run(self, progress: Progress = silent) -> Outcome:
        """One bad file, or one export that cannot be made, stops nothing else."""
        try:
            write, notes = self._segment(portion(progress, 0, 0.9))
        except Exception as error:
            return Outcome.of_error(self.source, error)
        written, errors = [], []
        for output in self.outputs:
            progress(f"Writing {output.name}", 0.9)
            try:
                write(output)
                written.append(output)
            except Exception as error:
                # The hidden name that a result is first written under means nothing to the user.
                hidden = rf"{re.escape(FOLDER)}.\w+{re.escape(output.suffix)}"
                message = Outcome.of_error(self.source, error).error
                errors.append(output.name.join(re.split(hidden, message)))
        return Outcome(
            self.source,
            "failed" if errors else "written",
            tuple(written),
            notes,
            " ".join(dict.fromkeys(errors)),
        )

    def _segment(self, progress: Progress) -> tuple[Callable[[Path], None], tuple[str, ...]]:
        file = read_image(self.source)
        try:
            settings, notes = file.complete(self.settings), file.notes
        except ValueError as error:
            raise ValueError(f"{error} The option is --axes.") from error
        if not (file.axes or self.settings.axes) and file.data.ndim > 2:
            shape = " × ".join(map(str, file.data.shape))
            notes += (
                f"The file names no axes, so {shape} was taken as {settings.axes}; --axes names others.",
            )
        measured = file.spacing_for(settings.axes)
        unit = unit_symbol(self.unit) or (file.unit if _same_sizes(settings.spacing, measured) else None)
        mask = None if self.mask is None else read_labels(self.mask)
        tree = segment(file.data, **settings.arguments(), mask=mask, store=self.store, progress=progress)
        labels = cache(partial(_cut, tree, settings, not isinstance(file.data, np.ndarray), progress))
        tree.annotations.threshold, tree.annotations.regions = settings.threshold, settings.regions
        origin = file.origin if unit == file.unit else {}
        letters = Axes.of(file.data.shape, settings.axes).label_letters
        placement = physical_geometry(letters, settings.spacing, unit, origin)
        tree.source = Source(self.source.stem, settings, placement, file.data, self.source.name)

        def write(output: Path) -> None:
            # With its record written first, a result is never there without one, whenever a run is stopped.
            # Folders, and a file that points to one, cannot be moved into place.
            direct = output.suffix == ".zarr" or (output.suffix == ".ucm" and _has_store(tree))
            path = output if direct else output.parent / FOLDER / f"{secrets.token_hex(6)}{output.suffix}"
            if output.suffix == ".ucm":
                tree.save(path)
            else:
                export(
                    path,
                    tree if output.suffix == ".mat" else labels(),
                    image=file.data,
                    axes=settings.axes,
                    spacing=settings.spacing,
                    unit=unit,
                    origin=origin,
                    slices=settings.slices,
                    file_name=self.source.name,
                )
            write_record(output, self.record._replace(output=fingerprint(path)))
            if not direct:
                path.replace(output)

        return write, notes


def _same_sizes(given: tuple[float, ...] | None, measured: tuple[float, ...] | None) -> bool:
    """Whether the file's unit still applies."""
    return bool(given and measured and math.isclose(given[-1], measured[-1], rel_tol=1e-3))


def _has_store(tree: Any) -> bool:
    series = Series.of(tree)
    return series.get(series.frames[0]).store is not None


def _cut(tree: Any, settings: Settings, lazy: bool, progress: Progress) -> Any:
    """The labels of all frames. Frames are built side by side where memory allows."""
    level = settings.threshold, settings.regions
    if not isinstance(tree, Series):
        return tree.cut(*level)
    if lazy:
        from ..blockwise.frames import lazy_cut

        return lazy_cut(tree, *level, progress)
    if math.prod(tree.space_shape) * BYTES_A_PIXEL * thread_count() > free_memory():
        return tree.cut(*level, progress)

    def cut_frame(index: int) -> Array:
        progress(f"Frame {index + 1} of {len(tree)}", index / len(tree))
        return np.asarray(tree[tree.frames[index]].cut(*level))

    frames = np.stack(parallel_map(cut_frame, range(len(tree)))).reshape(tree.frame_shape + tree.space_shape)
    return np.moveaxis(frames, range(len(tree.frame_axes)), tree.frame_axes)
