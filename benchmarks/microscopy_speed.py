"""The speed and memory of `cells`, beside Cellpose 3's network with random weights.

pip install torch && pip install --no-deps cellpose==3.1.1.2
NAPARI_UCM_DATA=... NUMBA_NUM_THREADS=1 python benchmarks/microscopy_speed.py [speed] [stack] [memory]
"""

import resource
import sys
import time
from functools import partial
from itertools import pairwise

import numpy as np
import psutil
from microscopy_sets import Case, cases
from scipy import ndimage
from timing import print_table, seconds

import napari_ucm as ucm
from napari_ucm.core.threads import thread_count
from napari_ucm.detectors.cells import Cells
from napari_ucm.detectors.cells.network import CellNetwork

IMAGES = ["cells/usiigaci_phase", "cells/cellpose_cyto", "cells/monuseg_he", "cells/sartorius_phase"]


def mirrored(name: str, side: int) -> np.ndarray:
    image = cases(name, held_out=True)[0].image[:side, :side]
    return np.pad(
        image, [(0, side - has) for has in image.shape[:2]] + [(0, 0)] * (image.ndim - 2), "symmetric"
    )


def cellpose_pass() -> float:
    import torch
    from cellpose.resnet_torch import CPnet

    torch.set_num_threads(thread_count())
    peer = CPnet([2, 32, 64, 128, 256], 3, 3).eval()
    with torch.no_grad():
        return seconds(partial(peer, torch.rand(1, 2, 512, 512)), repeats=3)


def speed() -> None:
    peer, plane = cellpose_pass(), np.random.default_rng(0).random((1, 3, 512, 512), np.float32)
    times = {"Cellpose 3's network": peer, "Our network": seconds(partial(CellNetwork("cells"), plane))}
    for name in IMAGES:
        times[f"Image to tree, {name}"] = seconds(partial(ucm.segment, mirrored(name, 512), "cells"), 3)
    rows = [[title, taken, peer / taken] for title, taken in times.items()]
    for name in ("cells/usiigaci_phase", "cells/sartorius_phase"):
        case = cases(name)[0]
        rows.append([f"learn, {name}", seconds(partial(ucm.learn, case.image, case.truth), 1), ""])
    print_table([f"512×512, {thread_count()} thread(s)", "Seconds", "Times faster"], rows)


def nuclei_stack(shape: tuple[int, ...], spacing: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Noisy, textured balls about 12 pixels wide, many of which touch, and their labels."""
    random, centres = np.random.default_rng(0), np.zeros(shape, np.int32)
    places = np.mgrid[tuple(slice(8, side * step - 8, 15) for side, step in zip(shape, spacing, strict=True))]
    places = places.reshape(3, -1)[:, random.random(places[0].size) < 0.5]
    places = (places + random.uniform(-2.5, 2.5, places.shape)) / np.reshape(spacing, (3, 1))
    centres[*places.round().astype(int)] = np.arange(places.shape[1]) + 1
    away, nearest = ndimage.distance_transform_edt(centres == 0, spacing, return_indices=True)
    labels = centres[*nearest]
    labels *= away < random.uniform(5, 7, labels.max() + 1)[labels]
    light = (labels > 0) * random.uniform(20, 50, labels.max() + 1)[labels] * random.gamma(2, 0.5, shape)
    return random.poisson(10 + ndimage.gaussian_filter(light, 1)).astype(np.uint16), labels


def stack() -> None:
    rows = []
    for spacing in (1, 1, 1), (2, 1, 1):
        image, truth = nuclei_stack((60, 256, 256), spacing)
        ucm.segment(image[:20, :40, :40], "cells", spacing=spacing)
        start = time.perf_counter()
        labels = ucm.segment(image, "cells", spacing=spacing).cut()
        taken = time.perf_counter() - start
        building = seconds(partial(ucm.build, ndimage.gaussian_gradient_magnitude(image * 1.0, 1.5)), 3)
        rows.append([str(spacing), taken, taken / building, Case("", image, truth).f1(labels)])
    print_table(["60×256×256, spacing", "Seconds", "Times `build`", "F1"], rows)


def memory() -> None:
    """Run it alone, since the peak is that of the process. It also shows how soon a job can be cancelled."""
    image, reports = mirrored("cells/monuseg_he", 3072), []
    ucm.segment(image[:64, :64], "cells")
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    ucm.segment(image, "cells", progress=lambda *_: reports.append(time.perf_counter()))
    times = [start, *reports, time.perf_counter()]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    longest = max(later - earlier for earlier, later in pairwise(times))
    row = [
        "3072×3072 RGB",
        times[-1] - start,
        longest,
        round(peak / 1e6),
        Cells().working_bytes(image.shape[:2], 3) // 10**6,
    ]
    print_table(["", "Seconds", "Longest wait to cancel", "Peak MB", "Estimated MB"], [row])


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["speed"]:
        {"speed": speed, "stack": stack, "memory": memory}[chosen]()
