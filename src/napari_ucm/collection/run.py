"""Bring all outputs of a collection up to date, on all cores or on a cluster."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.files import PathLike
from ..core.memory import free_memory
from ..core.progress import Progress, silent
from ..core.threads import limit_threads, parallel_map, thread_count
from ..editing.settings import Settings
from ..io.settings_file import located
from .collection import Collection
from .job import Job, Planner, parts_of
from .members import Member
from .outcomes import Outcome, error_text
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
        One for each image, and for each file that was not taken for one.

    Examples
    --------
    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/a.npy", np.eye(8))
    ...     (outcome,) = segment_files(folder, f"{folder}/labels", Settings("contour-map"))
    >>> outcome.status, outcome.outputs[0].name
    ('written', 'a.tif')
    """
    recipe, out = located(settings or Settings(), Path()), Path(out).resolve()
    if table is not None and summary is None:
        summary = summary_beside(Path(table))
    paths = {"mask": mask, "truth": truth, "store": store, "table": table, "summary": summary, "html": html}
    given: dict[str, Any] = {name: path and Path(path).absolute() for name, path in paths.items()}
    given |= {"labels": labels, "exports": tuple(exports), "properties": tuple(properties)}
    given |= {"scene": scene, "stacks": stacks, "corrections": corrections}
    places = tuple(map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs))
    collection = Collection(places, out, out, replace(recipe, unit=unit or recipe.unit), **given)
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
    finished, total, lock = dict[Member, Outcome](), len(listing.members), threading.RLock()
    kept: list[Member] = []  # whose earlier results may not be replaced

    def tell(step: str = "", done: float = 0) -> None:
        with lock:
            text = f"{len(finished)} of {total} files"
            progress(f"{text}: {step}" if step else text, (len(finished) + done) / total)

    def finish(member: Member, outcome: Outcome) -> None:
        with lock:
            finished[member] = outcome
            report(outcome)
            tell()

    def plan(member: Member) -> Job | Outcome:
        progress("Checking files", 0)
        try:
            job = planner.plan(member)
        except (ValueError, OSError) as error:
            kept.extend([member] * isinstance(error, FileExistsError))
            return Outcome.of(member, "failed", error=error_text(error))
        return job if job.due else job.run(silent)

    connection: AbstractContextManager[Any] = nullcontext()
    if scheduler is not None:
        from ..blockwise.tasks import connected

        connection = connected(scheduler)
    with connection as client:
        for outcome in others:
            report(outcome)
        plans = parallel_map(plan, listing.members)
        if len(kept) < total:
            collection.save(collection.out)
        for member, planned in zip(listing.members, plans, strict=True):
            if isinstance(planned, Outcome):
                finish(member, planned)
        # Files that fit in memory side by side get a core each. Then each larger one gets the whole machine.
        jobs, share = [job for job in plans if isinstance(job, Job)], _memory_share(client)
        small = [job for job in jobs if job.memory <= share]
        if client is not None:
            _run_on_cluster(small, client, finish)
        elif len(small) >= max(2, thread_count() // 2):
            # The steps of several files would flicker, but each must hear of a cancel.
            parallel_map(lambda job: finish(job.spec.member, job.run(lambda *_: tell())), small)
        for job in jobs:
            if job.spec.member not in finished:
                finish(job.spec.member, job.run(tell))

    progress("Writing the tables", 1)
    outcomes = {member: finished[member] for member in listing.members}
    if len(kept) == total:  # their recipe and their tables stay too
        return [*others, *outcomes.values()]
    if collection.table is not None:
        rows = {member: parts_of(member, collection.out)[0] for member in outcomes if outcomes[member].card}
        join_tables(collection.table, rows)
    if collection.summary is not None:
        write_summary(collection.summary, outcomes)
    if collection.html is not None:
        write_report(collection.html, collection, [*others, *outcomes.values()])
    return [*others, *outcomes.values()]


def current_outcomes(collection: Collection, progress: Progress = silent) -> list[Outcome] | None:
    """Those of the last run, or None if any of its results is out of date. Nothing is written."""
    planner, outcomes = Planner(collection, overwrite=False, update=True), []
    for member in collection.members:
        progress("Checking files", 0)
        with suppress(ValueError, OSError):  # a run would name it, and change nothing
            job = planner.plan(member)
            if job.due and any(path.exists() for path in job.wanted):
                return None
            outcomes += [] if job.due else [job.run()]
    return outcomes


def _memory_share(client: Any) -> float:
    """That of one thread: here, or on a cluster's smallest worker."""
    workers = () if client is None else client.scheduler_info()["workers"].values()
    shares = [(worker["memory_limit"] or free_memory()) / worker["nthreads"] for worker in workers]
    return min(shares, default=free_memory() / thread_count())


def _run_on_cluster(jobs: list[Job], client: Any, finish: Callable[[Member, Outcome], None]) -> None:
    from distributed import as_completed

    members = {client.submit(partial(_run_on_worker, job), pure=False): job.spec.member for job in jobs}
    for future in as_completed(members):
        try:
            outcome = future.result()
        except Exception as error:  # the workers that tried it died, or lack this package
            outcome = Outcome.of(members[future], "failed", error=error_text(error))
        finish(members[future], outcome)


def _run_on_worker(job: Job) -> Outcome:
    if not job.out.is_dir():
        error = f"A worker cannot see {job.out}. Use a file system that all workers share."
        return Outcome.of(job.spec.member, "failed", error=error)
    with limit_threads(1):
        return job.run()
