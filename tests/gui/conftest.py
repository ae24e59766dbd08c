import napari
import pytest
from napari.components import ViewerModel
from napari.utils.notifications import notification_manager
from windows import finish_deleting

from napari_ucm.gui.launch import open_dock


@pytest.fixture
def model(qtbot):
    """A viewer without a window."""
    viewer = ViewerModel()
    yield viewer
    viewer.layers.clear()
    finish_deleting()


@pytest.fixture
def window(qtbot):
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    viewer.window._qt_window.activateWindow()
    yield viewer
    viewer.close()
    finish_deleting()


@pytest.fixture
def dock(window):
    return open_dock(window)


@pytest.fixture
def messages():
    """The texts of napari's notifications."""
    texts = []

    def record(notification):
        texts.append(notification.message)

    notification_manager.notification_ready.connect(record)
    yield texts
    notification_manager.notification_ready.disconnect(record)
