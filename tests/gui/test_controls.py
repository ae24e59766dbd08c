import subprocess
import sys

from magicgui.widgets import Container
from qtpy.QtCore import QCoreApplication, QEvent

from napari_ucm.gui.panels.controls import when_destroyed

# Qt puts off deleting a widget that another thread collects, and by then its slots have been emptied.
COLLECTED_BY_A_WORKER = """
import gc, threading
from magicgui.widgets import Container
from qtpy.QtCore import QCoreApplication, QEvent
from napari_ucm.gui.panels.controls import when_destroyed

class Panel(Container):
    def __init__(self):
        super().__init__()
        when_destroyed(self, self.let_go)

    def let_go(self):
        print("called on a dead panel")

gc.disable()
for generation in range(3):
    panel = Panel()
    gc.collect(generation)  # the order of emptying depends on the objects' ages
    del panel
    worker = threading.Thread(target=gc.collect)
    worker.start()
    worker.join()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
"""


def test_an_owner_hears_once_that_its_widget_is_gone(qtbot):
    class Owner:
        calls = 0

        def let_go(self):
            self.calls += 1

    widget, owner = Container(), Owner()
    when_destroyed(widget, owner.let_go)
    widget.native.deleteLater()
    assert owner.calls == 0
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert owner.calls == 1


def test_a_worker_may_collect_a_closed_panel():
    run = subprocess.run([sys.executable, "-c", COLLECTED_BY_A_WORKER], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr
