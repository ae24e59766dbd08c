"""A real cluster on this machine, whose workers run in another folder."""

import os
import sys
import threading

import dask.array as da
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from oracles import smooth_noise

import napari_ucm as ucm
from napari_ucm.blockwise.tasks import connected

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")  # a killed worker's sockets stay open

VALUES = (smooth_noise((48, 64)) * 40).astype(np.uint8)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    scheduler = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, scheduler_kwargs=scheduler, **options) as cluster:
        with connected(cluster.scheduler_address) as client:
            client.run(os.chdir, tmp_path_factory.mktemp("elsewhere"))
        yield cluster.scheduler_address


@pytest.fixture
def client(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with connected(address) as client:
        assert str(tmp_path) not in client.run(os.getcwd).values()
        yield client


def assert_right(tree):
    expected = ucm.build(VALUES, orient=False)
    np.testing.assert_array_equal(tree.leaves, expected.leaves)
    np.testing.assert_array_equal(tree.heights, expected.heights)


OPENERS = {
    "read_image": lambda: ucm.read_image("a.zarr").data,
    "zarr": lambda: zarr.open_array("a.zarr", mode="r"),
    "dask": lambda: da.from_zarr("a.zarr") + 0,
}


@pytest.mark.parametrize("opener", OPENERS)
def test_a_relative_path_gives_the_same_tree(client, opener):
    zarr.create_array("a.zarr", data=VALUES, chunks=(24, 32))
    assert_right(ucm.build(OPENERS[opener](), block=(48, 32), store="leaves.zarr", orient=False))


@pytest.mark.parametrize("opener", OPENERS)
def test_an_input_that_a_worker_cannot_see_is_refused(client, tmp_path, opener):
    zarr.create_array("a.zarr", data=VALUES, chunks=(24, 32))
    opened = OPENERS[opener]()
    (tmp_path / "a.zarr").rename(tmp_path / "b.zarr")
    with pytest.raises(FileNotFoundError, match=r"a\.zarr"):
        ucm.build(opened, orient=False)


def test_as_many_zarr_results_as_threads(client, address, tmp_path):
    """A task that waited for tasks of its own would find no thread left for them."""
    for name, image in (("a", VALUES), ("b", VALUES.T)):
        tifffile.imwrite(f"{name}.tif", image)
    settings = ucm.Settings("contour-map")
    (tmp_path / "c.tif").write_text("junk")
    watchdog = threading.Timer(120, client.restart)  # which ends a deadlock
    watchdog.start()
    try:
        outcomes = ucm.segment_files(".", "out", settings, labels="zarr", scheduler=address)
    finally:
        watchdog.cancel()
    assert [outcome.status for outcome in outcomes] == ["written", "written", "failed"]
    for name, image in (("a", VALUES), ("b", VALUES.T)):
        written = ucm.read_image(f"out/{name}.ome.zarr").data
        np.testing.assert_array_equal(written, ucm.segment(image, "contour-map").cut())
    assert any(client.run(lambda: "napari_ucm.collection.job" in sys.modules).values())


def test_a_cancel_or_a_killed_worker_costs_only_time(client):
    def halfway_through(step, act):
        calls = []

        def progress(name, done):
            calls.append(name)
            if name == step and calls.count(step) == 6:
                act()

        return {"progress": progress, "block": 16, "store": "leaves.zarr"}

    def cancel():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ucm.build(VALUES, **halfway_through("Finding basins", cancel), orient=False)
    kill = psutil.Process(min(client.run(os.getpid).values())).kill
    tree = ucm.build(VALUES, **halfway_through("Weighing boundaries", kill), orient=False)
    assert_right(tree)
    np.testing.assert_array_equal(tree.ucm(), ucm.build(VALUES, orient=False).ucm())
    assert any(client.run(lambda: "napari_ucm.blockwise.weighing" in sys.modules).values())
