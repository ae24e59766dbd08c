import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from napari_ucm.gui.work import warm_up

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure can take five minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Windows on one screen take the focus from each other, so one process gets all that open any."""
    for item in items:
        if item.path.parent.name == "gui" or "qapp" in item.fixturenames:
            item.add_marker("xdist_group")


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets."""
    folder = os.environ.get("NAPARI_UCM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set NAPARI_UCM_DATA to the folder of real data sets")
    return Path(folder)


@pytest.fixture(autouse=True)
def no_rehearsal(monkeypatch):
    """A dock would start a second process, which outlives the test."""
    monkeypatch.setattr(warm_up, "compile_elsewhere", lambda *_: None)


@pytest.fixture(autouse=True)
def autosaves(tmp_path_factory, monkeypatch):
    """Each test has its own folder of autosaved work."""
    folder = tmp_path_factory.mktemp("autosave")
    monkeypatch.setenv("NAPARI_UCM_AUTOSAVE", str(folder))
    return folder
