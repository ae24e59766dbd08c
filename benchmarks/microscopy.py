"""The microscopy detectors and `learn`, beside tuned peers.

    NAPARI_UCM_DATA=... python benchmarks/microscopy.py [peers] [walls] [unseen] [learn] [objects] [speed]

Peers are tuned, and `learn` is fitted, on the first three images of a 2D set or on one half of a volume.
All are scored on the rest, by the VI in bits without truth label 0.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tifffile
from microscopy_peers import PEERS, otsu_and_distance, usual_recipe
from skimage.measure import label
from timing import data_folder, print_table, seconds

import napari_ucm as ucm

sys.path.append(str(Path(__file__).parents[1] / "training"))

Pair = tuple[np.ndarray, np.ndarray]
SETS = {  # the detector, and the spacing of a volume
    "isbi2012": ("dark-walls", None),
    "cornea_alizarine_2d": ("dark-walls", None),
    "epicure_epithelium_2d": ("bright-walls", None),
    "plantseg_ovule_3d": ("bright-walls", (0.235, 0.15, 0.15)),
    "gala_fibsem": ("dark-walls", (1, 1, 1)),
}


def pairs(name: str) -> list[Pair]:
    files = (sorted((data_folder() / name).glob(f"{kind}_*.tif")) for kind in ("image", "labels"))
    found = [(tifffile.imread(image), tifffile.imread(truth)) for image, truth in zip(*files, strict=True)]
    return list(zip(*found[0], strict=True)) if name == "isbi2012" else found


def split(name: str) -> tuple[list[Pair], list[Pair]]:
    found = pairs(name)
    if found[0][0].ndim == 2:
        return found[:3], found[3:]
    images, truths = (np.split(volume, 2, axis=-1) for volume in found[0])
    return [(images[0], label(truths[0]))], [(images[1], label(truths[1]))]


def mean_vi(results: Sequence[np.ndarray], cases: Sequence[Pair]) -> float:
    scores = [ucm.compare(labels, truth, ignore=0) for labels, (_, truth) in zip(results, cases, strict=True)]
    return float(np.mean([score.vi for score in scores]))


def by_set(rows: dict[str, Callable[[str], float]]) -> None:
    print_table(["VI", *SETS], [[title, *map(score, SETS)] for title, score in rows.items()])


def tuned_peer(peer: str, name: str) -> float:
    (prepare, settings), (training, test) = PEERS[peer], split(name)
    sign = -1.0 if SETS[name][0] == "dark-walls" else 1.0
    prepared = [prepare(sign * image) for image, _ in training]
    best = min(settings, key=lambda setting: mean_vi([segment(setting) for segment in prepared], training))
    return mean_vi([prepare(sign * image)(best) for image, _ in test], test)


def ours(learn_from: int, name: str) -> float:
    (detector, spacing), (training, test) = SETS[name], split(name)
    if learn_from > len(training):
        return np.nan
    if learn_from:
        detector = ucm.learn(*zip(*training[:learn_from], strict=True), spacing=spacing)
    return mean_vi([ucm.segment(image, detector, spacing).cut() for image, _ in test], test)


def peers() -> None:
    by_set({f"{peer}, tuned": partial(tuned_peer, peer) for peer in PEERS})


def walls() -> None:
    by_set({"walls, no tuning": partial(ours, 0)})


def unseen() -> None:
    """Each set, with a merge network that was fitted to all the others."""
    import cell_merging

    lessons = cell_merging.gather()

    def held_out(name: str) -> float:
        network = cell_merging.fit(lessons, without=name)
        with patch("napari_ucm.detectors.walls.shipped_network", lambda _: network):
            return ours(0, name)

    by_set({"walls, fitted without this set": held_out})


def learn() -> None:
    by_set({"learn, one image": partial(ours, 1), "learn, three images": partial(ours, 3)})


def objects() -> None:
    """The shipped network has seen these images, so networks that have not are fitted and scored too."""
    import object_pixels

    cases, groups = pairs("dsb2018_nuclei"), object_pixels.gather()
    networks = [object_pixels.fit(groups, fold) for fold in range(object_pixels.FOLDS)]

    def held_out(index: int) -> np.ndarray:
        with patch("napari_ucm.detectors.objects.shipped_network", lambda _: networks[index % len(networks)]):
            return ucm.segment(cases[index][0], "objects").cut()

    rows = []
    for title, segment in {
        "Otsu and a distance watershed": lambda index: otsu_and_distance(cases[index][0]),
        "objects, cross-validated": held_out,
        "objects, as shipped": lambda index: ucm.segment(cases[index][0], "objects").cut(),
    }.items():
        results = [segment(index) for index in range(len(cases))]
        scores = [ucm.compare(labels, case[1]).object_f1 for labels, case in zip(results, cases, strict=True)]
        counts = [
            len(np.unique(one)) + len(np.unique(case[1])) - 2
            for one, case in zip(results, cases, strict=True)
        ]
        rows.append([title, np.mean(scores), np.average(scores, weights=counts)])
    print_table(["F1 at IoU 0.5", "mean over images", "over all objects"], rows)
    image, truth = pairs("gonuclear_3d")[0]
    labels = ucm.segment(image, "objects", (0.284, 0.127, 0.127)).cut()
    print(f"gonuclear_3d: F1 {ucm.compare(labels, truth).object_f1:.3f}\n")


def speed() -> None:
    def mirrored(name: str, shape: tuple[int, ...]) -> np.ndarray:
        image = pairs(name)[0][0]
        return np.pad(
            image, [(0, side - has) for side, has in zip(shape, image.shape, strict=True)], "reflect"
        )

    rows = []
    for name, shape in (("isbi2012", (2048, 2048)), ("gala_fibsem", (64, 256, 256))):
        image = mirrored(name, shape)
        mine = seconds(partial(ucm.segment, image, "dark-walls"), repeats=3)
        theirs = seconds(lambda image=image: usual_recipe(-1.0 * image)(0.45), repeats=1, warm=False)
        rows.append(["×".join(map(str, shape)), mine, theirs, theirs / mine])
    print_table(["seconds", "dark-walls", "usual recipe", "ratio"], rows)

    (training, test), fitted = split("isbi2012"), []
    fitting = seconds(lambda: fitted.append(ucm.learn(*zip(*training, strict=True))), repeats=1, warm=False)
    rows = [
        ["learn from three 512×512 images", fitting],
        ["apply it to one", seconds(lambda: ucm.segment(test[0][0], fitted[0]).cut(), repeats=3)],
        [
            "objects at 2048×2048",
            seconds(partial(ucm.segment, mirrored("dsb2018_nuclei", (2048, 2048)), "objects"), 1),
        ],
    ]
    print_table(["", "seconds"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, walls, unseen, learn, objects, speed)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
