"""Driving a real napari window with Qt's own mouse and key events."""

import time

import numpy as np
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QMessageBox

from napari_ucm.gui.work.tasks import is_working

LEFT, NO_BUTTON, PLAIN = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


def settle(is_busy=bool):
    """Run the event loop until no job is left, and something else is no longer busy."""
    quiet, deadline = 0, time.monotonic() + 400
    while quiet < 8:  # a result comes in over several turns
        assert time.monotonic() < deadline, "a background job never finished"
        QApplication.processEvents()
        quiet = 0 if is_working() or is_busy() else quiet + 1
        time.sleep(0.002)


def finish_deleting():
    """Outside a running event loop, Qt would leave closed windows to whichever test starts one next."""
    settle()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def press(button):
    QTest.mouseClick(button.native, LEFT)
    settle()


def click(widget, place=None, twice=False):
    """Through the window system, so the focus moves, and only a widget that is in view can be hit."""
    widget = getattr(widget, "native", widget)
    settle()
    assert not widget.visibleRegion().isEmpty()
    window, place = widget.window(), widget.rect().center() if place is None else place
    send = QTest.mouseDClick if twice else QTest.mouseClick
    send(window.windowHandle(), LEFT, PLAIN, widget.mapTo(window, place))
    settle()


def click_cell(table, row, column, twice=False):
    """At the left, where a tick box is."""
    cell = table.visualRect(table.model().index(row, column))
    click(table.viewport(), QPoint(cell.left() + 9, cell.center().y()), twice)


def click_tab(dock, title):
    bar = dock.tabs.tabBar()
    click(bar, bar.tabRect([bar.tabText(at) for at in range(bar.count())].index(title)).center())


def question(viewer):
    """The message box that is open, if any."""
    return next((box for box in viewer.window._qt_window.findChildren(QMessageBox) if box.isVisible()), None)


def answer(viewer, text):
    next(button for button in question(viewer).buttons() if button.text().replace("&", "") == text).click()
    settle()


class Mouse:
    """Positions are (y, x) in the world."""

    def __init__(self, viewer):
        self.viewer, self.canvas = viewer, viewer.window._qt_viewer.canvas.native
        self.held, self.position, self.modifiers = NO_BUTTON, QPointF(), PLAIN

    def _send(self, kind, button, point=None):
        if point is not None:
            camera = self.viewer.scene.camera
            y, x = (np.array(point) - camera.center[-2:]) * camera.zoom
            self.position = QPointF(self.canvas.width() / 2 + x, self.canvas.height() / 2 + y)
        time.sleep(0.02)  # vispy and napari drop moves that come faster
        event = QMouseEvent(
            kind, self.position, self.canvas.mapToGlobal(self.position), button, self.held, self.modifiers
        )
        QApplication.sendEvent(self.canvas, event)
        QApplication.processEvents()

    def move(self, point):
        self._send(QEvent.Type.MouseMove, NO_BUTTON, point)
        QTest.qWait(30)

    def down(self, point):
        self.move(point)
        self.held = LEFT
        self.canvas.setFocus()
        self._send(QEvent.Type.MouseButtonPress, LEFT)

    def up(self):
        self.held = NO_BUTTON
        self._send(QEvent.Type.MouseButtonRelease, LEFT)
        settle()

    def drag(self, start, *points):
        self.down(start)
        for point in points:
            self.move(point)
        self.up()

    def shift_wheel(self, notches):
        shift, phase = Qt.KeyboardModifier.ShiftModifier, Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(
            self.position, self.position, QPoint(), QPoint(0, 120 * notches), NO_BUTTON, shift, phase, False
        )
        QApplication.sendEvent(self.canvas, event)

    def key(self, key, modifiers=PLAIN):
        """To the widget that has the focus, as the window system would send it."""
        QTest.keyClick(self.canvas.window().windowHandle(), key, modifiers)
        settle()

    def type(self, text):
        for letter in text:
            self.key(Qt.Key.Key_Return if letter == "\r" else letter)
