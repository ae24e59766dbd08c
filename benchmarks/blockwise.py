"""Time and memory of the blockwise path, on a local cluster.

    python benchmarks/blockwise.py volume      1024³ voxels, about 2 million leaves
    python benchmarks/blockwise.py slide       32,768² pixels, about 2 million leaves
    python benchmarks/blockwise.py scaling     one worker against two, on an eighth of each
    python benchmarks/blockwise.py seams       how far detectors on blocks differ from in memory

The generated images are kept in --folder, and are not timed.
"""

import argparse
import math
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import zarr
from distributed import Client, LocalCluster
from timing import print_table, seconds

import napari_ucm as ucm
from napari_ucm.core.arrays import look_up
from napari_ucm.core.grid import Grid
from napari_ucm.core.jit import kernel
from napari_ucm.core.threads import parallel_map
from napari_ucm.image.tissue import generate_tissue

# The whole image, the eighth that is timed in memory and for scaling, and the width of a cell.
CASES = {
    "volume": ((1024, 1024, 1024), (512, 512, 512), 8),
    "slide": ((32768, 32768), (8192, 16384), 23),
}
SERIAL_STEPS = ("Estimating the size", "Joining the graph", "Merging regions")


@kernel
def _draw_cells(out: np.ndarray, origin: tuple[int, int, int], cell: tuple[int, int, int]) -> None:
    """Each lattice box has a centre at a place hashed from its position, so any chunk can be made alone.

    A pixel is the ratio of its distances to the two nearest centres, times its cell's brightness.
    """
    size, flat = cell[0] * cell[1] * cell[2], cell[0] == 1
    zs, ys, xs = np.empty((3, size), np.float32)
    for i in range(size):
        zs[i], ys[i], xs[i] = i // (cell[1] * cell[2]), i // cell[2] % cell[1], i % cell[2]
    nearest, second, brightness = (
        np.empty(size, np.float32),
        np.empty(size, np.float32),
        np.empty(size, np.float32),
    )
    for box in np.ndindex(out.shape[0] // cell[0], out.shape[1] // cell[1], out.shape[2] // cell[2]):
        nearest[:], second[:] = np.inf, np.inf
        for dz, dy, dx in np.ndindex(1 if flat else 3, 3, 3):
            bits = np.uint64(
                (origin[0] + box[0] + dz) << 40 | (origin[1] + box[1] + dy) << 20 | origin[2] + box[2] + dx
            )
            for _ in range(3):
                bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
            draws = np.int64(bits >> np.uint64(24))
            z = np.float32(0 if flat else (dz - 0.9 + (draws & 255) / 320) * cell[0])
            y = np.float32((dy - 0.9 + (draws >> 8 & 255) / 320) * cell[1])
            x = np.float32((dx - 0.9 + (draws >> 16 & 255) / 320) * cell[2])
            bright = np.float32(128 + (draws >> 24 & 127))
            for i in range(size):
                distance, best, shade = (
                    (zs[i] - z) ** 2 + (ys[i] - y) ** 2 + (xs[i] - x) ** 2,
                    nearest[i],
                    brightness[i],
                )
                brightness[i] = bright if distance < best else shade
                second[i], nearest[i] = min(second[i], max(best, distance)), min(best, distance)
        for i in range(size):
            at = box[0] * cell[0] + int(zs[i]), box[1] * cell[1] + int(ys[i]), box[2] * cell[2] + int(xs[i])
            out[at] = brightness[i] * np.sqrt(nearest[i] / second[i])


def tissue_in(box: tuple[slice, ...], width: int) -> np.ndarray:
    cell, sides = (1, width, width) if len(box) == 2 else (width,) * 3, (slice(0, 1), *box)[-3:]
    origin = tuple(side.start // step for side, step in zip(sides, cell, strict=True))
    covered = [
        -(-side.stop // step) * step - side.start // step * step
        for side, step in zip(sides, cell, strict=True)
    ]
    out = np.empty(covered, np.uint8)
    _draw_cells(out, origin, cell)
    crop = [
        slice(s.start % step, s.start % step + s.stop - s.start) for s, step in zip(sides, cell, strict=True)
    ]
    return out[tuple(crop)].reshape([side.stop - side.start for side in box])


def generated(folder: Path, shape: tuple[int, ...], width: int) -> zarr.Array:
    path = folder / f"tissue-{'x'.join(map(str, shape))}.zarr"
    if not path.exists():
        chunks = (128,) * 3 if len(shape) == 3 else (2048,) * 2
        partial, grid = path.with_suffix(".partial"), Grid.regular(shape, chunks)
        codec = zarr.codecs.BloscCodec(cname="lz4")
        array = zarr.create_array(
            partial, shape=shape, chunks=chunks, dtype=np.uint8, compressors=codec, overwrite=True
        )
        parallel_map(
            lambda box: array.set_basic_selection(box, tissue_in(box, width)), [*map(grid.box, grid)]
        )
        partial.rename(path)
    return zarr.open_array(path, mode="r")


def _keep_to_core(core: int) -> None:
    """Else Zarr's own threads would lend a single worker the idle core."""
    process = psutil.Process()
    for thread in process.threads():
        with suppress(psutil.Error, AttributeError):  # macOS has no affinity
            psutil.Process(thread.id).cpu_affinity([core])


@contextmanager
def cluster(workers: int, ndim: int, pinned: bool = False) -> Iterator[None]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(
            n_workers=workers, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as local,
        Client(local) as client,
    ):
        for core, address in enumerate(client.nthreads() if pinned else ()):
            client.run(_keep_to_core, core, workers=[address])
        ucm.build(
            tissue_in((slice(0, 96),) * ndim, 8), block=32, orient=False
        )  # each process loads its kernels
        yield


class Run:
    """Build, noting the seconds of each step and the peak resident memory of all processes together."""

    def __init__(self, image: zarr.Array, store: Path | None = None) -> None:
        self.steps: dict[str, float] = {}
        self.peak, self._step, self._since, self._running = 0, "Starting", time.perf_counter(), True
        watcher = threading.Thread(target=self._watch)
        watcher.start()
        try:
            self.tree = ucm.build(image, store=store, progress=self._note, orient=False)
            self._note("Done", 1)
        finally:
            self._running = False
            watcher.join()
        self.seconds = sum(self.steps.values())
        self.block_seconds = self.seconds - sum(self.steps[step] for step in SERIAL_STEPS)

    def _note(self, step: str, _: float) -> None:
        now = time.perf_counter()
        self.steps[self._step] = self.steps.get(self._step, 0) + now - self._since
        self._step, self._since = step, now

    def _watch(self) -> None:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        while self._running:
            self.peak = max(self.peak, sum(process.memory_info().rss for process in processes))
            time.sleep(0.02)


def slider_steps(tree: ucm.Hierarchy) -> tuple[float, float]:
    """Seconds for a cut of a 1024² view: when it has moved, and when only the level has."""
    level, places = tree.store.levels[0], iter(range(1, 100))

    def step(place: int) -> None:
        window = (97 * place,) * (level.ndim - 2) + (slice(100 * place * (level.ndim == 2), None),) * 2
        view = tuple(slice(at.start, at.start + 1024) if isinstance(at, slice) else at for at in window)
        look_up(tree.table(regions=tree.n_leaves // 3), level[view])

    return seconds(lambda: step(next(places))), seconds(lambda: step(1))


def large(folder: Path, case: str) -> None:
    shape, part, width = CASES[case]
    image = generated(folder, shape, width)
    with cluster(2, len(shape)):
        run = Run(image)
    print_table(["Step", "Seconds"], list(run.steps.items()))
    tree, pixels = run.tree, math.prod(shape)
    on_disk = sum(file.stat().st_size for file in tree.store.folder.rglob("*"))
    moved, still = slider_steps(tree)
    crop = image[tuple(map(slice, part))]
    in_memory = (
        min(seconds(lambda: ucm.build(crop, orient=False), repeats=1, warm=False) for _ in range(3))
        / crop.size
    )
    rows = {
        "Leaves": f"{tree.n_leaves:,}",
        "Boundaries": f"{len(tree.graph.boundaries):,}",
        "Seconds": run.seconds,
        "ns a pixel": 1e9 * run.seconds / pixels,
        "ns a pixel in memory": 1e9 * in_memory,
        "Ratio": run.seconds / pixels / in_memory,
        "Peak GB, all processes": run.peak / 1e9,
        "Leaves on disk, GB": on_disk / 1e9,
        "Slider step, ms": 1e3 * still,
        "Slider step in a new view, ms": 1e3 * moved,
    }
    print_table(["", case], list(rows.items()))


def scaling(folder: Path) -> None:
    rows = []
    for _, shape, width in CASES.values():
        image, runs = generated(folder, shape, width), []
        for workers in (1, 2):
            with cluster(workers, len(shape), pinned=True):
                runs.append(Run(image))
        one, two = (run.block_seconds for run in runs)
        rows.append(["×".join(map(str, shape)), one, two, one / two, runs[1].seconds])
    print_table(["Image", "Block phase, one worker, s", "Two workers, s", "Speed-up", "Whole run, s"], rows)


def seams() -> None:
    rows = []
    flat, local = generate_tissue((1536, 1536))[0], ("contour-map", "gradient", "canny")
    dimming = np.linspace(0.6, 1, 4608, dtype=np.float32)
    cases = [
        ("1536² tissue", flat, 512, (*local, "bright-walls", "objects")),
        ("96×160×160 tissue", generate_tissue((96, 160, 160))[0], 80, (*local, "bright-walls")),
        ("1536², cells 200 wide", tissue_in((slice(0, 1536),) * 2, 200), 512, local[:1]),
        ("4608², unevenly lit", np.pad(flat, 1536, "symmetric") * dimming, None, ("bright-walls",)),
    ]
    for name, image, block, detectors in cases:
        for detector in detectors:
            whole, lazy = (
                ucm.segment(image, detector),
                ucm.segment(image, detector, blockwise=True, block=block),
            )
            same = np.array_equal(whole.leaves, np.asarray(lazy.leaves))
            change = np.abs(whole.graph.means - lazy.graph.means) / whole.graph.means.max() if same else None
            differ = (
                ["", ""] if change is None else [f"{(change > 0).mean():.2%}", f"{100 * change.max():.2g}%"]
            )
            vi = ucm.compare(np.asarray(lazy.cut(whole.suggested)), whole.cut()).vi
            rows.append([name, detector, "yes" if same else "no", *differ, f"{vi:.4f}"])
    print_table(
        [
            "Image",
            "Detector",
            "Same leaves",
            "Boundaries that differ",
            "Most, of the strongest",
            "VI of the cuts, bits",
        ],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=[*CASES, "scaling", "seams"])
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "napari-ucm-benchmark")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    if arguments.what == "seams":
        seams()
    elif arguments.what == "scaling":
        scaling(arguments.folder)
    else:
        large(arguments.folder, arguments.what)


if __name__ == "__main__":
    main()
