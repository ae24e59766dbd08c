"""Reading beside each format's own library, and exports beside the usual recipes.

python benchmarks/files.py [reading] [exports]
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import czifile
import dask.array
import h5py
import imagecodecs
import liffile
import mrcfile
import nd2
import nibabel
import nrrd
import numpy as np
import pandas as pd
import pi_heif
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage
from skimage.measure import regionprops_table
from timing import data_folder, mosaic, print_table, seconds

import napari_ucm as ucm


def with_pillow(path: Path) -> np.ndarray:
    with Image.open(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        return np.array(picture)


def with_h5py(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return file["raw"][()]


LIBRARIES: dict[str, Callable[[Path], object]] = {
    **dict.fromkeys((".jpg", ".png", ".heic", ".webp"), with_pillow),
    **dict.fromkeys((".tif", ".tiff", ".lsm", ".svs"), tifffile.imread),
    **dict.fromkeys((".nii", ".gz"), lambda path: np.asarray(nibabel.load(path, mmap=False).dataobj)),
    "": lambda path: tifffile.imread(sorted(path.iterdir())),
    ".czi": lambda path: czifile.imread(str(path)),
    ".nd2": nd2.imread,
    ".lif": liffile.imread,
    ".mrc": mrcfile.read,
    ".h5": with_h5py,
    ".nrrd": lambda path: nrrd.read(str(path)),
    ".npy": np.load,
    ".zarr": lambda path: dask.array.from_zarr(path / "0").compute(),
}


def usual_files(folder: Path) -> list[Path]:
    """A 2048² photo, and a stack of 48 planes of 512² cut from it, in each format that Python can write."""
    photo = mosaic(2048)
    stack = np.moveaxis(photo.reshape(4, 512, 4, 512, 3), (1, 3), (3, 4)).reshape(48, 512, 512) * np.uint16(
        16
    )
    about = {"metadata": {"axes": "ZYX"}}
    Image.fromarray(photo).save(folder / "photo.jpg")
    (folder / "photo.png").write_bytes(imagecodecs.png_encode(photo, level=1))
    tifffile.imwrite(folder / "imagej.tif", stack, imagej=True, **about)
    tifffile.imwrite(folder / "plain.ome.tif", stack, **about)
    tifffile.imwrite(folder / "tiled_zstd.ome.tif", stack, tile=(256, 256), compression="zstd", **about)
    (folder / "slices").mkdir()
    for number, plane in enumerate(stack):
        tifffile.imwrite(folder / f"slices/z{number:02}.tif", plane)
    mrcfile.write(folder / "stack.mrc", stack)
    nibabel.Nifti1Image(stack.T, np.eye(4)).to_filename(folder / "stack.nii")
    nrrd.write(str(folder / "stack.nrrd"), stack.T, {"encoding": "raw"})
    np.save(folder / "stack.npy", stack)
    with h5py.File(folder / "stack.h5", "w") as file:
        file.create_dataset("raw", data=stack, compression="lzf")
    ucm.export(folder / "stack.zarr", stack)
    return sorted(folder.iterdir())


def in_turn(*functions: Callable[[], object], budget: float = 0.5) -> list[float]:
    """The median milliseconds of each, taking turns so that all meet the same load."""
    times: list[list[float]] = [[] for _ in functions]
    while len(times[0]) < 4 or sum(map(sum, (own[1:] for own in times))) < budget:
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [1000 * float(np.median(own[1:])) for own in times]


def reading(folder: Path) -> None:
    pi_heif.register_heif_opener()
    real = (
        "arrow.heic",
        "two_images.czi",
        "cluster.nd2",
        "xz.lif",
        "plantseg_ovule.h5",
        "test.lsm",
        "small.svs",
    )
    rows = []
    for path in (*usual_files(folder), *(data_folder() / "formats_more" / name for name in real)):
        ours, theirs = in_turn(
            partial(lambda path: np.asarray(ucm.read_image(path).data), path),
            partial(LIBRARIES[path.suffix], path),
        )
        rows.append([path.name, ucm.read_image(path).data.nbytes / 1e6, ours, theirs, ours / theirs])
    print_table(["File", "MB of pixels", "read_image, ms", "Its library, ms", "Ratio"], rows)


def table_with_skimage(path: Path, labels: np.ndarray, image: np.ndarray) -> None:
    measures = ["label", "area", "centroid", "intensity_mean"]
    pd.DataFrame(regionprops_table(labels, image, measures)).to_csv(path)


def outlines_with_opencv(path: Path, labels: np.ndarray, image: np.ndarray) -> None:
    """Each region in its own box. It does less: it follows pixel centres, and writes coordinates alone."""
    import cv2

    shapes = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        inside = (labels[rows, columns] == label).view(np.uint8)
        rings, _ = cv2.findContours(
            inside, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=(columns.start, rows.start)
        )
        shapes.append([ring[:, 0].tolist() for ring in rings])
    path.write_text(json.dumps(shapes))


def exports(folder: Path) -> None:
    image = mosaic(2048)
    tree, rows = ucm.segment(image, "gradient"), []
    peers = {
        ".tif": None,
        ".png": None,
        ".csv": table_with_skimage,
        ".json": outlines_with_opencv,
        ".geojson": outlines_with_opencv,
    }
    for regions in (10_000, 50_000):
        labels, times = tree.cut(regions=regions), {None: "-"}
        for suffix, peer in peers.items():
            path = folder / f"regions{suffix}"
            if peer not in times:
                times[peer] = seconds(partial(peer, path, labels, image), 1, warm=False)
            ours = seconds(partial(ucm.export, path, labels, image=image), 3)
            rows.append([f"{regions:,}", suffix, ours, times[peer], path.stat().st_size / 1e6])
    print_table(["Regions at 2048²", "Format", "Seconds", "Usual recipe", "MB"], rows)


if __name__ == "__main__":
    for part in (reading, exports):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
