"""Labels from any file that holds some."""

from pathlib import Path

from ...core.arrays import Array
from ...core.files import PathLike
from .images import labels_of, read_label_file
from .kinds import suffix_of
from .objects import is_object_file, read_object_labels
from .truth import read_truth


def read_labels(
    path: PathLike,
    *,
    scene: int | str | None = None,
    shape: tuple[int, ...] | None = None,
    image: str | None = None,
) -> Array:
    """Read a label image, or draw one from a file of outlines.

    Parameters
    ----------
    path : path
        Any image that `read_image` opens, with whole numbers, a palette's indices, or colours, each of
        which becomes the label 0xRRGGBB. Or COCO, labelme, GeoJSON, YOLO or ImageJ's ROIs. Or Berkeley's
        .mat or .seg.
    scene : int or str, optional
        As in `read_image`; for Berkeley's .mat, the person, counted from 0.
    shape : tuple of int, optional
        The image's shape, for outlines in a format that does not record it.
    image : str, optional
        The image's file name, for a COCO file of several images.

    Returns
    -------
    array of int
        A Dask array if it is too large for memory.

    Examples
    --------
    >>> import tempfile
    >>> from napari_ucm import export
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = export(f"{folder}/coco.json", [[1, 0, 1, 2]])
    ...     read_labels(f"{folder}/coco.json").tolist()
    [[1, 0, 1, 2]]
    """
    path = Path(path).absolute()
    if suffix_of(path) in (".mat", ".seg"):
        people = read_truth(path)
        if scene not in (None, *range(len(people))):
            raise ValueError(f"{path} has no scene {scene!r}: it holds {len(people)}, counted from 0.")
        return people[int(scene or 0)]
    if is_object_file(path):
        return read_object_labels(path, shape, image)
    return labels_of(read_label_file(path, scene))
