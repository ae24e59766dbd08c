"""The accuracy of the microscopy detectors and of `learn`, beside tuned peers.

    NAPARI_UCM_DATA=... python benchmarks/microscopy.py [PART ...]

The parts are the names in PARTS. Without any, all but `all_peers` run.
"""

import sys
from contextlib import suppress

import numpy as np
from microscopy_peers import PEERS, otsu_and_distance
from microscopy_sets import FLAT_SETS, WALLS, Case, cases
from scipy import ndimage
from skimage.measure import label
from timing import data_folder, print_table

import napari_ucm as ucm

WALL_SETS = ["isbi2012", "cornea_alizarine_2d", "epicure_epithelium_2d", "gala_fibsem"]


def mean_f1(detector: object, some: list[Case]) -> float:
    return float(np.mean([case.f1(case.segment(detector)) for case in some]))


def mean_vi(detector: object, some: list[Case]) -> float:
    return float(np.mean([case.vi(case.segment(detector)) for case in some]))


def learned(some: list[Case]) -> object:
    return ucm.learn([case.image for case in some], [case.truth for case in some], **some[0].layout)


def with_mean(rows: list[list]) -> list[list]:
    return [*rows, ["Mean", "", *np.mean([row[2:] for row in rows], axis=0).tolist()]]


def held_out() -> None:
    """Images that were not trained on, of kinds that were."""
    sets = {name: cases(name, held_out=True) for name in FLAT_SETS}
    print_table(
        ["Set", "Images", "F1"],
        with_mean([[name, len(some), mean_f1("cells", some)] for name, some in sets.items()]),
    )


def never_seen() -> None:
    """Nuclei of a familiar kind, of which no image was trained on."""
    nuclei = cases("dsb2018_nuclei")
    rows = [[f"dsb2018_nuclei, {name}", mean_f1(name, nuclei)] for name in ("cells", "objects")]
    usual = np.mean([case.f1(otsu_and_distance(case.image)) for case in nuclei])
    rows.append(["dsb2018_nuclei, Otsu and a distance watershed", float(usual)])
    print_table(["", "F1"], rows)


def unseen_sets() -> dict[str, list[Case]]:
    """Up to 8 images of each. Nothing was trained or chosen on them."""
    return {
        path.name: cases(f"cells_unseen/{path.name}")[:8]
        for path in sorted(data_folder().glob("cells_unseen/*/"))
    }


def unseen() -> None:
    rows = [[name, len(some), mean_f1("cells", some)] for name, some in unseen_sets().items()]
    print_table(["Set", "Images", "F1"], with_mean(rows))


def unseen_learned() -> None:
    """`learn` gets the first image of each set, and the next four are scored."""
    rows = [
        [name, len(others[:4]), mean_f1("cells", others[:4]), mean_f1(learned([first]), others[:4])]
        for name, (first, *others) in unseen_sets().items()
    ]
    print_table(["Set", "Images", "F1", "F1 after learn"], with_mean(rows))


def volumes() -> None:
    names = ("gonuclear_3d", "cells/embryo_nuclei_3d")
    print_table(["3D", "F1"], [[name, mean_f1("cells", cases(name))] for name in names])


def empty() -> None:
    """The largest square of background in each image of nuclei, as an image of its own."""
    counts = []
    for case in cases("dsb2018_nuclei"):
        free = ndimage.distance_transform_cdt(np.pad(case.truth == 0, 1))[1:-1, 1:-1]
        (y, x), half = np.unravel_index(free.argmax(), free.shape), min(free.max() - 5, 64)
        if half >= 20:
            counts.append(
                ucm.segment(case.image[y - half : y + half, x - half : x + half], "cells").cut().max()
            )
    print(f"Objects were found in {np.count_nonzero(counts)} of {len(counts)} empty fields.\n")


def parting() -> None:
    """Two touching nuclei get one label, and Split must give both back. Up to two pairs an image."""
    parted = []
    for case in cases("dsb2018_nuclei"):
        whole = np.bincount(case.truth.ravel()) > 60
        sides = np.sort([case.truth[:, 1:].ravel(), case.truth[:, :-1].ravel()], axis=0)
        pairs = np.unique(sides[:, (sides[0] > 0) & (sides[0] != sides[1]) & whole[sides].all(0)], axis=1)
        for one, other in pairs.T[:2]:
            editor = ucm.Editor(ucm.from_labels(np.where(case.truth == other, one, case.truth), case.image))
            pair = np.isin(case.truth, (one, other))
            with suppress(ValueError):  # a refusal counts as a failure
                editor.split(np.argwhere(pair)[0])
            parted.append(case._replace(truth=case.truth * pair).f1(editor.labels() * pair) == 1)
    print(f"Split parted {sum(parted)} of {len(parted)} pairs.\n")


def split(name: str) -> tuple[list[Case], list[Case]]:
    """To tune or learn on, and to score: three images and the held-out ones, or the halves of a volume."""
    found = cases(name)
    if found[0].truth.ndim == 2:
        return found[:3], cases(name, held_out=True)
    images, truths = (np.split(volume, 2, axis=-1) for volume in found[0][1:])
    return [Case(name, images[0], label(truths[0]))], [Case(name, images[1], label(truths[1]))]


def tuned_peer(peer: str, training: list[Case], test: list[Case]) -> float:
    (prepare, settings), sign = PEERS[peer], -1.0 if WALLS[test[0].name] == "dark-walls" else 1.0
    prepared = [(case, prepare(sign * case.image)) for case in training]
    best = min(settings, key=lambda setting: sum(case.vi(segment(setting)) for case, segment in prepared))
    return float(np.mean([case.vi(prepare(sign * case.image)(best)) for case in test]))


def walls(peers: tuple[str, ...] = ("usual recipe",)) -> None:
    rows = []
    for name in WALL_SETS:
        training, test = split(name)
        ours = [mean_vi(detector, test) for detector in (WALLS[name], learned(training))]
        rows.append([name, *(tuned_peer(peer, training, test) for peer in peers), *ours])
    print_table(["VI", *(f"{peer}, tuned" for peer in peers), "Walls detector", "learn"], rows)


def all_peers() -> None:
    walls(tuple(PEERS))


def learn() -> None:
    """Whether a learned level survives a change in the image."""
    slices = cases("isbi2012")
    detector, case = learned(slices[0:11:5]), slices[12]
    image = case.image.astype(np.float32)
    changes = {
        "As it is": image,
        "Noise of 0.05 of the range": image + np.random.default_rng(0).normal(0, 0.05 * 255, image.shape),
        "Blurred by σ 1": ndimage.gaussian_filter(image, 1),
        "Sharpened": 2 * image - ndimage.gaussian_filter(image, 1.5),
        "Gamma 1.5, a tenth as bright": (image / 255) ** 1.5 * 25,
    }
    rows = []
    for title, changed in changes.items():
        tree = ucm.segment(changed, detector)
        rows.append(
            [title, case.vi(tree.cut()), min(case.vi(tree.cut(level)) for level in np.arange(0.1, 1, 0.05))]
        )
    print_table(["ISBI slice 12", "VI", "VI of the best cut"], rows)


PARTS = (unseen, unseen_learned, held_out, never_seen, volumes, empty, parting, walls, learn, all_peers)

if __name__ == "__main__":
    parts = {part.__name__: part for part in PARTS}
    for chosen in sys.argv[1:] or list(parts)[:-1]:
        parts[chosen]()
