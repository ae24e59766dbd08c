"""Segment many files with the same settings."""

import hashlib
import json
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..core.atomic import PathLike
from ..core.memory import free_memory
from ..core.progress import Progress, silent
from ..core.threads import limit_threads, parallel_map, thread_count
from ..detectors.registry import get_detector
from ..editing.settings import Settings
from ..io.read.image_file import Header
from ..io.settings_file import as_json, checked, detector_file
from .files import distinct_images, find_inputs, masks_by_stem, output_stems, stem_of
from .job import BYTES_A_PIXEL, Job, Outcome
from .records import FOLDER, Record, fingerprint, is_due, read_record

LABEL_FORMATS = {"tif": ".tif", "png": ".png", "zarr": ".ome.zarr"}
EXPORTS = LABEL_FORMATS | {
    "csv": ".csv",
    "coco": ".json",
    "geojson": ".geojson",
    "mat": ".mat",
    "ucm": ".ucm",
}


def segment_files(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    settings: Settings | None = None,
    *,
    labels: str | None = None,
    exports: Sequence[str] = (),
    mask: PathLike | None = None,
    unit: str | None = None,
    overwrite: bool = False,
    update: bool = False,
    store: PathLike | None = None,
    scheduler: str | None = None,
    report: Callable[[Outcome], None] = lambda outcome: None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write the labels of each image to `out/<stem>.tif`, and return what became of each.

    A result that an earlier run made from the same image and settings is skipped. A file that fails
    stops no other.

    Parameters
    ----------
    inputs : paths
        Files, folders and patterns.
    settings : Settings, optional
        Each file's own axes and spacing apply where these have None.
    labels : str, optional
        "tif", "png" or "zarr". By default "zarr" for an OME-Zarr image, and "tif" for any other.
    exports : sequence of str
        More files for each image: those three, "csv", "coco", "geojson", "mat" or "ucm".
    mask : path, optional
        One mask for all, or a folder with a mask of each image's stem.
    unit : str, optional
        That of the settings' spacing.
    overwrite, update : bool
        Make every result anew, whatever is there; or replace only this batch's own out-of-date ones.
    store : path, optional
        As in `segment`, for images that are built in blocks.
    scheduler : str, optional
        The address of a Dask cluster whose workers see the same files.
    report : callable, optional
        Called with each outcome as it comes, from one thread at a time.
    """
    settings = _validated(settings or Settings())
    for names, known in (([labels] if labels else [], LABEL_FORMATS), (exports, EXPORTS)):
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"There is no format {unknown[0]!r}. Choose from: {', '.join(known)}.")
    if mask is not None and not Path(mask).exists():
        raise FileNotFoundError(f"There is no mask {mask}.")
    found, empty = find_inputs([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    folder = Path(out).resolve()
    progress("Checking files", 0)
    headers = distinct_images([path.absolute() for path in found if not _is_result(path.resolve(), folder)])
    sources = list(headers)
    if not sources:
        raise FileNotFoundError(f"Found no image in {', '.join(map(str, empty)) or 'the files given'}.")
    batch = _Batch(
        headers,
        folder,
        settings,
        labels,
        exports,
        mask and Path(mask).absolute(),
        unit,
        overwrite,
        update,
        store,
    )
    tally = _Tally(len(sources) + len(empty), report, progress)
    with _connected(scheduler) as client:
        (folder / FOLDER).mkdir(parents=True, exist_ok=True)
        for path in empty:
            tally.add(Outcome(path, "failed", error="No image was found there."))
        jobs = []
        for planned in parallel_map(
            lambda named: batch.plan(*named), list(zip(sources, output_stems(sources), strict=True))
        ):
            jobs.append(planned) if isinstance(planned, Job) else tally.add(planned)
        _run(jobs, client, tally)
    order = {source: index for index, source in enumerate(sources)}
    return sorted(tally.outcomes, key=lambda outcome: order.get(outcome.source, -1))


def _validated(settings: Settings) -> Settings:
    """A wrong setting is named once, and not for every file."""
    settings = checked(settings)
    if settings.detector is not None:
        try:
            get_detector(settings.detector, **settings.options)
        except TypeError as error:
            raise ValueError(f"A value among {settings.options} is of the wrong kind: {error}") from error
    if learned := detector_file(settings):
        return replace(settings, detector=str(learned.absolute()))
    return settings


def _is_result(path: Path, out: Path) -> bool:
    """So that results written among their images are not taken for images by the next run."""
    return path.parent == out and _made_from(path) is not None


def _made_from(output: Path) -> str | None:
    """The image of a batch's result, if it is there and nobody has changed it."""
    record = read_record(output) if output.exists() else None
    return record.source if record is not None and record.output == fingerprint(output) else None


def _connected(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    from ..blockwise.cluster import connected

    return connected(scheduler)


@dataclass
class _Batch:
    headers: dict[Path, Header]
    out: Path
    settings: Settings
    labels: str | None
    exports: Sequence[str]
    mask: Any
    unit: str | None
    overwrite: bool
    update: bool
    store: PathLike | None

    def plan(self, source: Path, stem: str) -> Job | Outcome:
        """The job that makes what is missing, or why there is none."""
        named = {name: self.out / (stem + end).replace(".ome.ome.", ".ome.") for name, end in EXPORTS.items()}
        origin = os.path.relpath(source, self.out) if source.anchor == self.out.anchor else str(source)
        formats = [self.labels or ("zarr" if source.is_dir() else "tif"), *self.exports]
        if self.update or self.overwrite:  # or an earlier run's exports would lie stale beside the new labels
            formats += [name for name, output in named.items() if _made_from(output) == origin]
        outputs = tuple(named[name] for name in dict.fromkeys(formats))
        try:
            for output in outputs:
                if output.exists() and _identity(output) in self._inputs:
                    raise ValueError(
                        f"Its result would replace the input {output}. Choose another output folder."
                    )
            mask = self._mask_of(source)
            recipe = json.dumps([self._recipe, mask and fingerprint(mask)], sort_keys=True)
            content = " ".join(map(fingerprint, self.headers[source].files))
            record = Record(origin, content, hashlib.sha256(recipe.encode()).hexdigest())
            due = tuple(output for output in outputs if self.overwrite or is_due(output, record, self.update))
        except (ValueError, OSError) as error:
            return Outcome.of_error(source, error)
        if not due:
            return Outcome(source, "skipped", outputs)
        store = None if self.store is None else Path(self.store).absolute() / stem
        memory = math.inf if self.store else self.headers[source].pixels * BYTES_A_PIXEL
        return Job(source, due, record, self.settings, mask, self.unit, store, memory)

    @cached_property
    def _recipe(self) -> list[Any]:
        learned = detector_file(self.settings)
        settings = replace(self.settings, detector=fingerprint(learned)) if learned else self.settings
        return [version("napari-ucm"), as_json(settings), self.unit]

    @cached_property
    def _masks(self) -> dict[str, list[Path]] | None:
        is_folder = self.mask and self.mask.is_dir() and self.mask.suffix.lower() != ".zarr"
        return masks_by_stem(self.mask) if is_folder else None

    @cached_property
    def _inputs(self) -> set[tuple[int, int]]:
        masks = [path for paths in (self._masks or {}).values() for path in paths]
        images = [path for header in self.headers.values() for path in header.files]
        return {_identity(path) for path in [*images, *masks, self.mask] if path and path.exists()}

    def _mask_of(self, source: Path) -> Path | None:
        if self._masks is None:
            return self.mask
        found = self._masks.get(stem_of(source), [])
        if len(found) != 1:
            raise ValueError(f"{self.mask} needs one mask named {stem_of(source)}, but has {len(found)}.")
        return found[0]


def _identity(path: Path) -> tuple[int, int]:
    """The same through a link, or in another case of letters."""
    status = path.stat()
    return status.st_dev, status.st_ino


class _Tally:
    def __init__(self, total: int, report: Callable[[Outcome], None], progress: Progress) -> None:
        self.outcomes: list[Outcome] = []
        self._total, self._report, self._progress, self._lock = total, report, progress, threading.Lock()

    def add(self, outcome: Outcome) -> None:
        with self._lock:
            self.outcomes.append(outcome)
            self._report(outcome)
            self.within("", 0)

    def within(self, step: str, done: float) -> None:
        """The progress callback of a file that has the machine to itself."""
        count = len(self.outcomes)
        self._progress(
            f"{count} of {self._total} files" + (step and f": {step}"), (count + done) / self._total
        )


def _run(jobs: list[Job], client: Any, tally: _Tally) -> None:
    """Files that fit in memory side by side get a core each. Then each larger one gets the whole machine."""
    share = free_memory() / thread_count() if client is None else _share_on(client)
    small = [job for job in jobs if job.memory <= share]
    if client is not None:
        for outcome in _on_cluster(small, client):
            tally.add(outcome)
    elif len(small) >= max(2, thread_count() // 2):
        parallel_map(lambda job: tally.add(job.run()), small)
    else:
        small = []
    done = {job.source for job in small}
    for job in jobs:
        if job.source not in done:
            tally.add(job.run(tally.within))


def _share_on(client: Any) -> float:
    """The memory of one thread on the smallest worker."""
    workers = client.scheduler_info()["workers"].values()
    shares = [(worker["memory_limit"] or free_memory()) / worker["nthreads"] for worker in workers]
    return min(shares, default=free_memory() / thread_count())


def _on_cluster(jobs: list[Job], client: Any) -> Iterator[Outcome]:
    from distributed import as_completed

    futures = dict(zip(client.map(_run_on_worker, jobs, pure=False), jobs, strict=True))
    for future in as_completed(futures):
        try:
            outcome = future.result()
        except Exception as error:  # the workers that tried it died, or lack this package
            outcome = Outcome.of_error(futures[future].source, error)
        yield outcome


def _run_on_worker(job: Job) -> Outcome:
    with limit_threads(1):
        return job.run()
