import io
import json
import shutil
import zipfile
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import smooth_noise

import napari_ucm as ucm

VERSION_1 = Path(__file__).parent / "version-1.ucm"


def rewritten(path, changes):
    with zipfile.ZipFile(VERSION_1) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, changes.get(name, source.read(name)))
    return path


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_a_version_1_file_opens_whole():
    tree = ucm.load(VERSION_1)
    assert tree.heights.tolist() == [2, 5, 9]
    assert tree.leaves.tolist() == [[1, 1, 2, 2, 3, 3, 4]] * 2
    assert tree.spacing == (2, 0.5)
    assert tree.source.image.tolist() == [[0, 2, 0, 9, 0, 5, 0]] * 2
    assert (tree.source.name, tree.source.settings.detector, tree.source.geometry.spacing("YX")) == (
        "ridges",
        "contour-map",
        (2, 0.5),
    )
    notes = tree.annotations
    assert (notes.threshold, notes.names, notes.background, notes.limit) == (
        1,
        {7: "=1+1", 300: "<b>é</b>"},
        7,
        6,
    )
    assert ucm.Editor(tree).regions().tolist() == [[1, 1, 3, 3, 3, 3, 2]] * 2
    assert ucm.Editor(tree).seeded().tolist() == [[7, 7, 7, 7, 0, 0, 300]] * 2


@pytest.mark.parametrize("axes", ["ZYX", "TYX", "YTX"])
def test_saving_and_loading_changes_nothing(tmp_path, axes):
    volume = smooth_noise((12, 14, 30), 1)
    tree = ucm.segment(volume, "gradient", axes=axes, mask=volume > 0.1, merge="depth")
    editor = ucm.Editor(tree)
    editor.annotations.regions = 3
    editor.split((6, 6, 6))
    editor.assign((3, 3, 20), 2**31 + 5)
    tree.save(tmp_path / "wörk.ucm")
    assert not tree.annotations.unsaved
    again = ucm.Editor(ucm.load(tmp_path / "wörk.ucm"))
    assert np.array_equal(again.regions(), editor.regions())
    assert np.array_equal(again.seeded(), editor.seeded())
    for one, other in ((editor.document.tree(f), again.document.tree(f)) for f in editor.document.frames):
        assert np.array_equal(one.ucm(), other.ucm())
        assert np.array_equal(one.remerged("mean").cut(), other.remerged("mean").cut())


def test_work_on_a_store_survives_moving_both_and_names_a_missing_store(tmp_path):
    (tmp_path / "here").mkdir()
    tree = ucm.build(da.from_array(smooth_noise((60, 60)), 32), store=tmp_path / "here/leaves.zarr")
    expected = np.asarray(tree.cut())
    tree.save(tmp_path / "here/work.ucm")
    (tmp_path / "here").rename(tmp_path / "there")
    assert np.array_equal(ucm.load(tmp_path / "there/work.ucm").cut().compute(), expected)
    shutil.rmtree(tmp_path / "there/leaves.zarr")
    with pytest.raises((OSError, ValueError), match=r"leaves\.zarr"):
        ucm.load(tmp_path / "there/work.ucm")


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    tree = ucm.load(path)
    tree.annotations.names[1] = "new"

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    with pytest.raises(OSError, match=r"version-1\.ucm: No space"):
        tree.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == VERSION_1.read_bytes()
    assert tree.annotations.unsaved


def test_cut_short_foreign_newer_and_pickled_files_are_refused(tmp_path):
    path, document = tmp_path / "bad.ucm", json.loads(zipfile.Path(VERSION_1, "work.json").read_bytes())
    for content in (b"", b"hello", VERSION_1.read_bytes()[:900]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.ucm is not a \.ucm file, or is damaged"):
            ucm.load(path)
    with pytest.raises(ValueError, match="newer napari-ucm"):
        ucm.load(rewritten(path, {"work.json": json.dumps(document | {"version": 4})}))
    with pytest.raises(ValueError, match="allow_pickle"):
        ucm.load(rewritten(path, {"0/leaves.npy": npy(np.array([{}]))}))


@given(st.data())
def test_any_altered_value_gives_a_working_tree_or_a_clear_error(tmp_path, data):
    with zipfile.ZipFile(VERSION_1) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = data.draw(st.sampled_from([*members, *["work.json"] * 8]))
    if name == "work.json":
        document = json.loads(members[name])
        part = data.draw(st.sampled_from([document, document["frames"][0], document["settings"]]))
        part[data.draw(st.sampled_from(sorted(part)))] = data.draw(
            st.sampled_from([None, -1, 2.5, 10**12, "x", [], [10**9] * 2, {}])
        )
        content = json.dumps(document)
    else:
        array = np.load(io.BytesIO(members[name]))
        array.flat[data.draw(st.integers(0, array.size - 1))] = np.array(
            data.draw(st.sampled_from([-1, 0, 3, 2**30]))
        ).astype(array.dtype)
        content = npy(
            data.draw(
                st.sampled_from(
                    [array, array[1:], array[None], array.astype("f2" if array.max() < 99 else "f8")]
                )
            )
        )
    try:
        editor = ucm.Editor(ucm.load(rewritten(tmp_path / "odd.ucm", {name: content})))
    except (ValueError, OSError) as error:
        assert "odd.ucm" in str(error)  # noqa: PT017
    else:
        assert editor.regions().shape == editor.seeded().shape == editor.document.tree().ucm().shape == (2, 7)
