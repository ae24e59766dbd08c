"""What a user of `napari-ucm segment` waits for, and whether the report's doubt points at poor results.

python benchmarks/batch.py start           one photo, over the import of the libraries that it needs
python benchmarks/batch.py many            100 and 1,000 small images, with a table and a report
python benchmarks/batch.py doubt DIR...    folders of image_NN and labels_NN files
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy.stats import spearmanr
from skimage import data
from timing import print_table

import napari_ucm as ucm
from napari_ucm.collection.outcomes import doubt_of

LIBRARIES = "import numba, onnxruntime, PIL.Image, tifffile"
COMMAND = "from napari_ucm.cli.main import main; main()"


def start(folder: Path, repeats: int = 5) -> None:
    Image.fromarray(data.astronaut()[:321, :481]).save(photo := folder / "photo.jpg")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    lines = [[LIBRARIES], [COMMAND, "segment", str(photo), "--out", str(folder / "out"), "--overwrite"]]

    def run(line: list[str]) -> tuple[float, float]:
        wall, cpu = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run([sys.executable, "-c", *line], env=environment, check=True, capture_output=True)
        return time.perf_counter() - wall, sum(os.times()[2:4]) - cpu

    libraries, command = np.median([[run(line) for line in lines] for _ in range(repeats + 1)][1:], axis=0)
    rows = [
        [kind, libraries[at], command[at], command[at] / libraries[at]]
        for at, kind in enumerate(("Wall", "CPU"))
    ]
    print_table(["Seconds", "The libraries", "The command", "Ratio"], rows)


def many(folder: Path) -> None:
    rows, image = [], ucm.generate_tissue((128, 128))[0]
    for count in (2, 100, 1000):
        (images := folder / f"{count}").mkdir()
        for index in range(count):
            tifffile.imwrite(images / f"{index}.tif", np.roll(image, index))
        options, times = {"table": folder / "all.csv", "html": folder / "all.html"}, []
        for _ in ("first", "again"):
            began = time.perf_counter()
            ucm.segment_files(images, folder / f"{count} out", ucm.Settings("contour-map"), **options)
            times.append(1e3 * (time.perf_counter() - began) / count)
        rows.append([count, *times])
    print_table(["Images", "ms an image", "When done already"], rows[1:])


def doubt(folders: list[Path]) -> None:
    rows = []
    for folder in folders:
        doubts, errors = [], []
        for path in sorted(folder.glob("image_*")):
            file, truth = (
                ucm.read_image(path),
                next(folder.glob(f"labels{path.stem.removeprefix('image')}.*")),
            )
            tree = ucm.segment(file.data, "cells", axes=file.axes)
            doubts.append(doubt_of(tree.document))
            errors.append(ucm.compare(tree.cut(), ucm.read_labels(truth)).vi)
        rows.append([folder.name, len(doubts), spearmanr(doubts, errors).statistic])
    rows.append(["Mean", "", statistics.mean(row[2] for row in rows)])
    print_table(["Set", "Images", "Rank correlation of doubt and VI"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["start", "many", "doubt"])
    parser.add_argument("folders", nargs="*", type=Path)
    arguments = parser.parse_args()
    if arguments.what == "doubt":
        doubt(arguments.folders)
        return
    with tempfile.TemporaryDirectory() as folder:
        {"start": start, "many": many}[arguments.what](Path(folder))


if __name__ == "__main__":
    main()
