"""Bring all outputs of a collection up to date, on all cores or on a cluster."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.files import PathLike
from ..core.memory import free_memory
from ..core.progress import Progress, silent
from ..core.threads import limit_threads, parallel_map, thread_count
from ..editing.settings import Settings
from ..io.settings_file import detector_file
from .cards import Card, Outcome, message_of
from .collection import Collection
from .job import Job, Planner
from .members import Member
from .report import join_tables, write_report, write_summary


def _unheard(outcome: Outcome) -> None:
    """Report nothing."""


def segment_files(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    settings: Settings | None = None,
    *,
    labels: str | None = None,
    exports: Sequence[str] = (),
    table: PathLike | None = None,
    summary: PathLike | None = None,
    properties: Sequence[str] = (),
    html: PathLike | None = None,
    truth: PathLike | None = None,
    scene: int | str | None = None,
    stacks: bool = False,
    mask: PathLike | None = None,
    unit: str | None = None,
    corrections: bool = True,
    overwrite: bool = False,
    update: bool = False,
    store: PathLike | None = None,
    scheduler: str | None = None,
    report: Callable[[Outcome], None] = _unheard,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write the labels of each image to `out/<stem>.tif`, and return what became of each.

    An image's result is its file, the settings and its own marks. What an earlier run made from the same
    is skipped. A file that fails stops no other.

    Parameters
    ----------
    inputs : paths
        Files, folders and patterns.
    out : path
        The folder for the results.
    settings : Settings, optional
        Each file's own axes and spacing apply where these have None. Without a detector, all images get
        the one that a sample of them suggests.
    labels : str, optional
        "tif", "png" or "zarr". By default "zarr" for an OME-Zarr image, and "tif" for any other.
    exports : sequence of str
        More files for each image: those three, "csv", "coco", "geojson", "imagej", "ply", "mat" or "ucm".
    table, summary : path, optional
        CSV files with a row for each region of all images, and with a row for each image. By default the
        summary lies beside the table: `all-summary.csv` for `all.csv`.
    properties : sequence of str
        More columns for the tables, as in `region_table`.
    html : path, optional
        A report in one file: the settings, and a count and a picture for each image.
    truth : path, optional
        A folder with labels of each image's name, against which the summary and the report score it.
    scene : int or str, optional
        Of a file that holds several images, only this one. By default, each.
    stacks : bool
        Read each folder as one volume of numbered slices.
    mask : path, optional
        One mask for all, or a folder with a mask of each image's name.
    unit : str, optional
        In place of the settings' own.
    corrections : bool
        Use the marks in `a.tif.ucm` beside an image, or in `out/a.ucm`.
    overwrite, update : bool
        Make every result anew, whatever is there; or replace only those of other settings or pixels.
    store : path, optional
        As in `segment`, for images that are built in blocks.
    scheduler : str, optional
        The address of a Dask cluster whose workers see the same files.
    report : callable, optional
        Called with each outcome as it comes, from one thread at a time.
    progress : callable, optional
        Called with the step and the share done. Raise from it to cancel.

    Returns
    -------
    list of Outcome
        With `source`, `scene`, `status`, `outputs`, `notes` and `error`. The status is "written",
        "skipped", "failed", or "ignored" for a file that was not taken for an image.

    Examples
    --------
    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/a.npy", np.eye(8))
    ...     (outcome,) = segment_files(folder, f"{folder}/labels", Settings("contour-map"))
    >>> outcome.status, outcome.outputs[0].name
    ('written', 'a.tif')
    """
    recipe, out = settings or Settings(), Path(out).resolve()
    if learned := detector_file(recipe):
        recipe = replace(recipe, detector=str(learned.absolute()))
    if table is not None and summary is None:
        summary = summary_beside(Path(table))
    paths = {"mask": mask, "truth": truth, "store": store, "table": table, "summary": summary, "html": html}
    collection = Collection(
        tuple(map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs)),
        out,
        out,
        replace(recipe, unit=unit or recipe.unit),
        labels,
        tuple(exports),
        tuple(properties),
        scene=scene,
        stacks=stacks,
        corrections=corrections,
        **{name: None if path is None else Path(path).absolute() for name, path in paths.items()},
    )
    return run(collection, progress, report, overwrite=overwrite, update=update, scheduler=scheduler)


def summary_beside(table: Path) -> Path:
    return table.with_name(f"{table.stem}-summary.csv")


def run(
    collection: Collection,
    progress: Progress = silent,
    report: Callable[[Outcome], None] = _unheard,
    *,
    overwrite: bool = False,
    update: bool = False,
    scheduler: str | None = None,
) -> list[Outcome]:
    """Make what is due for each image, and then the tables and the report."""
    progress("Checking files", 0)
    collection.check()
    listing, planner = collection.listing, Planner(collection, overwrite, update)
    others = [Outcome(path, "failed", error="No image was found there.") for path in listing.empty]
    others += [Outcome(path, "ignored", notes=(reason,)) for path, reason in listing.ignored.items()]
    tally = _Tally(len(listing.members), report, progress)

    def plan(member: Member) -> Job | Outcome:
        progress("Checking files", 0)
        return planner.plan(member)

    with _connected(scheduler) as client:
        collection.save(collection.out)
        for outcome in others:
            report(outcome)
        plans = dict(zip(listing.members, parallel_map(plan, listing.members), strict=True))
        for member, planned in plans.items():
            if isinstance(planned, Outcome):
                tally.add(member, planned)
        _run_jobs([job for job in plans.values() if isinstance(job, Job)], client, tally)

    progress("Writing the tables", 1)
    outcomes, rows = [], {}
    for member in listing.members:
        outcome = tally.outcomes[member]
        if parts := planner.parts(member):  # one export that fails leaves an image in the tables
            rows[member], card = parts[0], Card.load(parts[1])
            outcome = replace(outcome, card=card, notes=tuple(card.notes), warnings=tuple(card.warnings))
        outcomes.append(outcome)
    if collection.table is not None:
        join_tables(collection.table, rows)
    if collection.summary is not None:
        write_summary(collection.summary, dict(zip(listing.members, outcomes, strict=True)))
    if collection.html is not None:
        write_report(collection.html, collection, others + outcomes)
    return others + outcomes


def _connected(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    from ..blockwise.tasks import connected

    return connected(scheduler)


class _Tally:
    def __init__(self, total: int, report: Callable[[Outcome], None], progress: Progress) -> None:
        self.outcomes: dict[Member, Outcome] = {}
        self._total, self._report, self._progress, self._lock = total, report, progress, threading.RLock()

    def add(self, member: Member, outcome: Outcome) -> None:
        with self._lock:
            self.outcomes[member] = outcome
            self._report(outcome)
            self.alone("", 0)

    def alone(self, step: str, done: float) -> None:
        """The progress callback of a file that has the machine to itself."""
        with self._lock:
            count = len(self.outcomes)
            self._progress(
                f"{count} of {self._total} files" + (step and f": {step}"), (count + done) / self._total
            )

    def among_others(self, step: str, done: float) -> None:
        """Its steps would flicker, but it must hear of a cancel."""
        self.alone("", 0)


def _run_jobs(jobs: list[Job], client: Any, tally: _Tally) -> None:
    """Files that fit in memory side by side get a core each. Then each larger one gets the whole machine."""
    share = free_memory() / thread_count() if client is None else _share_on(client)
    small = [job for job in jobs if job.memory <= share]
    if client is not None:
        for job, outcome in _on_cluster(small, client):
            tally.add(job.entry.member, outcome)
    elif len(small) >= max(2, thread_count() // 2):
        parallel_map(lambda job: tally.add(job.entry.member, job.run(tally.among_others)), small)
    for job in jobs:
        if job.entry.member not in tally.outcomes:
            tally.add(job.entry.member, job.run(tally.alone))


def _share_on(client: Any) -> float:
    """The memory of one thread on the smallest worker."""
    workers = client.scheduler_info()["workers"].values()
    shares = [(worker["memory_limit"] or free_memory()) / worker["nthreads"] for worker in workers]
    return min(shares, default=free_memory() / thread_count())


def _on_cluster(jobs: list[Job], client: Any) -> Iterator[tuple[Job, Outcome]]:
    from distributed import as_completed

    futures = {client.submit(partial(_run_on_worker, job), pure=False): job for job in jobs}
    for future in as_completed(futures):
        try:
            outcome = future.result()
        except Exception as error:  # the workers that tried it died, or lack this package
            outcome = Outcome.of(futures[future].entry.member, "failed", error=message_of(error))
        yield futures[future], outcome


def _run_on_worker(job: Job) -> Outcome:
    if not job.out.is_dir():
        error = f"A worker cannot see {job.out}. Use a file system that all workers share."
        return Outcome.of(job.entry.member, "failed", error=error)
    with limit_threads(1):
        return job.run()
