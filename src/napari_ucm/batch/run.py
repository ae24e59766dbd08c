"""Segment many files with the same settings."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from ..core.files import PathLike
from ..core.memory import free_memory
from ..core.progress import Progress, silent
from ..core.threads import limit_threads, parallel_map, thread_count
from ..editing.settings import Settings
from .job import Job
from .outcome import Outcome, message_of
from .plan import Plan
from .records import FOLDER, Version, version_of
from .request import Request

Report = Callable[[Outcome], None]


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
    properties: Sequence[str] = (),
    html: PathLike | None = None,
    scene: int | str | None = None,
    stacks: bool = False,
    mask: PathLike | None = None,
    unit: str | None = None,
    overwrite: bool = False,
    update: bool = False,
    store: PathLike | None = None,
    scheduler: str | None = None,
    report: Report = _unheard,
    progress: Progress = silent,
) -> list[Outcome]:
    """Write the labels of each image to `out/<stem>.tif`, and return what became of each.

    A result that an earlier run made from the same image and settings is skipped. A file that fails
    stops no other. Where the user has corrected `out/<stem>.ucm`, the image's other results follow it.

    Parameters
    ----------
    inputs : paths
        Files, folders and patterns.
    out : path
        The folder for the results.
    settings : Settings, optional
        Each file's own axes and spacing apply where these have None. Without a detector, each image gets
        the one that its pixels suggest.
    labels : str, optional
        "tif", "png" or "zarr". By default "zarr" for an OME-Zarr image, and "tif" for any other.
    exports : sequence of str
        More files for each image: those three, "csv", "coco", "geojson", "imagej", "ply", "mat" or "ucm".
    table : path, optional
        One CSV file with the regions of all images, and a `file` column.
    properties : sequence of str
        More columns for the tables, as in `region_table`.
    html : path, optional
        A report in one file: the settings, and a count and a picture for each image.
    scene : int or str, optional
        Of a file that holds several images, only this one. By default, each.
    stacks : bool
        Read each folder as one volume of numbered slices.
    mask : path, optional
        One mask for all, or a folder with a mask of each image's name.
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
    paths = {"mask": mask, "store": store, "table": table, "html": html}
    request = Request(
        tuple(map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs)),
        Path(out).resolve(),
        settings or Settings(),
        labels,
        tuple(exports),
        unit=unit,
        properties=tuple(properties),
        scene=scene,
        stacks=stacks,
        **{name: None if path is None else Path(path).absolute() for name, path in paths.items()},
    )
    progress("Checking files", 0)
    batch = Batch(request)
    batch.run(overwrite=overwrite, update=update, scheduler=scheduler, report=report, progress=progress)
    return batch.outcomes


class Batch:
    """A request with the images that it leads to, and what became of each when it was last looked at."""

    def __init__(self, request: Request) -> None:
        self.request, self.plan = request, Plan(request)
        self.latest: dict[int, Outcome] = {}
        self._versions: dict[int, Version] = {}  # of the .ucm files that the table was last made from
        self._order = list(range(len(self.plan.images)))

    @property
    def outcomes(self) -> list[Outcome]:
        return self.plan.others + [self.latest[index] for index in sorted(self.latest)]

    def run(
        self,
        only: Sequence[int] | None = None,
        *,
        overwrite: bool = False,
        update: bool = False,
        scheduler: str | None = None,
        report: Report = _unheard,
        progress: Progress = silent,
    ) -> None:
        """Make what is missing for all images, or `only` for some; and then the table and the report."""
        indices = range(len(self.plan.images)) if only is None else only
        tally = _Tally(self.latest, len(indices), report, progress)

        def plan(index: int) -> Job | Outcome:
            progress("Checking files", 0)
            return self.plan.job(index, overwrite, update)

        versions = {index: self._version(index) for index in indices}
        with _connected(scheduler) as client:
            (self.request.out / FOLDER).mkdir(parents=True, exist_ok=True)
            if only is None:
                self.request.save()
                for outcome in self.plan.others:
                    report(outcome)
            jobs = {}
            for index, planned in zip(indices, parallel_map(plan, indices), strict=True):
                if isinstance(planned, Job):
                    jobs[index] = planned
                else:
                    tally.add(index, planned)
            _run(jobs, client, tally)
        self._summarise(progress)
        for index, version in versions.items():
            is_ours = self.plan.output(index, "ucm") in jobs[index].outputs if index in jobs else False
            self._versions[index] = self._version(index) if is_ours else version

    def follow(self, progress: Progress = silent) -> int:
        """Renew all that comes from the .ucm files that have changed since. Returns how many those are."""
        changed = [index for index, version in self._versions.items() if version != self._version(index)]
        if changed:
            self.run(changed, progress=progress)
        return len(changed)

    def to_review(self) -> list[int]:
        """The images that have a .ucm file of this batch, with those most worth a look first."""
        return [index for index in self._order if self.plan.has_parts(index) and self._version(index)]

    def _version(self, index: int) -> Version:
        return version_of(self.plan.output(index, "ucm"))

    def _summarise(self, progress: Progress) -> None:
        request, plan = self.request, self.plan
        done = [
            index
            for index, outcome in sorted(self.latest.items())
            if outcome.status != "failed" or plan.has_parts(index)
        ]
        if request.table is not None:
            from .table import join_tables

            progress("Writing the table", 1)
            join_tables(request.table, [(plan.columns(index), plan.rows(index)) for index in done])
        if request.html is not None:
            from .cards import Card
            from .report import write_report

            progress("Writing the report", 1)
            titles = [plan.title(index) for index in range(len(plan.images))]
            cards = {titles[index]: Card.load(plan.card(index)) for index in done}
            troubles = [outcome for outcome in self.outcomes if outcome.status in ("failed", "ignored")]
            places = {
                title: place
                for place, title in enumerate(write_report(request.html, request, cards, troubles))
            }
            self._order.sort(key=lambda index: places.get(titles[index], len(places)))


def _connected(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    from ..blockwise.tasks import connected

    return connected(scheduler)


class _Tally:
    def __init__(self, outcomes: dict[int, Outcome], total: int, report: Report, progress: Progress) -> None:
        self._outcomes, self._count, self._total = outcomes, 0, total
        self._report, self._progress, self._lock = report, progress, threading.RLock()

    def add(self, index: int, outcome: Outcome) -> None:
        with self._lock:
            self._outcomes[index] = outcome
            self._count += 1
            self._report(outcome)
            self.alone("", 0)

    def alone(self, step: str, done: float) -> None:
        """The progress callback of a file that has the machine to itself."""
        with self._lock:
            text = f"{self._count} of {self._total} files" + (step and f": {step}")
            self._progress(text, (self._count + done) / self._total)

    def among_others(self, step: str, done: float) -> None:
        """Its steps would flicker, but it must hear of a cancel."""
        self.alone("", 0)


def _run(jobs: dict[int, Job], client: Any, tally: _Tally) -> None:
    """Files that fit in memory side by side get a core each. Then each larger one gets the whole machine."""
    share = free_memory() / thread_count() if client is None else _share_on(client)
    small = {index: job for index, job in jobs.items() if job.memory <= share}
    if client is not None:
        for index, outcome in _on_cluster(small, client):
            tally.add(index, outcome)
    elif len(small) >= max(2, thread_count() // 2):
        parallel_map(lambda index: tally.add(index, jobs[index].run(tally.among_others)), list(small))
    else:
        small = {}
    for index, job in jobs.items():
        if index not in small:
            tally.add(index, job.run(tally.alone))


def _share_on(client: Any) -> float:
    """The memory of one thread on the smallest worker."""
    workers = client.scheduler_info()["workers"].values()
    shares = [(worker["memory_limit"] or free_memory()) / worker["nthreads"] for worker in workers]
    return min(shares, default=free_memory() / thread_count())


def _on_cluster(jobs: dict[int, Job], client: Any) -> Iterator[tuple[int, Outcome]]:
    from distributed import as_completed

    futures = {client.submit(partial(_run_on_worker, job), pure=False): index for index, job in jobs.items()}
    for future in as_completed(futures):
        try:
            outcome = future.result()
        except Exception as error:  # the workers that tried it died, or lack this package
            outcome = jobs[futures[future]].outcome(message_of(error))
        yield futures[future], outcome


def _run_on_worker(job: Job) -> Outcome:
    if not job.request.out.is_dir():
        return job.outcome(
            f"A worker cannot see {job.request.out}. Use a file system that all workers share."
        )
    with limit_threads(1):
        return job.run()
