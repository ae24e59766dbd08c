"""A file or folder is replaced whole, or not at all."""

import errno
from pathlib import Path

import pytest

from napari_ucm.core.files import replacing


def make(path, kind, text):
    if kind == "folder":
        path.mkdir()
        path = path / text
    path.write_text(text)


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_text() for path in folder.rglob("*")}


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_the_new_one_takes_the_place_of_the_old_and_leaves_nothing_else(tmp_path, kind):
    make(tmp_path / "a.zarr", kind, "old")
    with replacing(tmp_path / "a.zarr") as partial:
        assert partial.suffix == ".zarr"
        make(partial, kind, "new")
    folder = {Path("a.zarr"): False, Path("a.zarr/new"): "new"}
    assert contents(tmp_path) == (folder if kind == "folder" else {Path("a.zarr"): "new"})


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_full_disk_leaves_the_old_one(tmp_path, kind):
    def write():
        with replacing(tmp_path / "a") as partial:
            make(partial, kind, "new")
            raise OSError(errno.ENOSPC, "No space left")

    make(tmp_path / "a", kind, "old")
    before = contents(tmp_path)
    with pytest.raises(OSError, match=r"Cannot write .*a: No space left"):
        write()
    assert contents(tmp_path) == before


def test_a_file_never_replaces_a_folder(tmp_path):
    make(tmp_path / "a", "folder", "old")
    before = contents(tmp_path)
    with pytest.raises(OSError, match="Cannot write"), replacing(tmp_path / "a") as partial:
        partial.write_text("new")
    assert contents(tmp_path) == before
