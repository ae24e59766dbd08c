"""Small parts that the panels share."""

import html
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakMethod

from magicgui.widgets import ComboBox, Container, Label, PushButton, Widget
from napari.layers import Layer
from psygnal import Signal
from qtpy.QtCore import QAbstractTableModel, QEvent, QModelIndex, QSize, Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QCheckBox,
    QComboBox,
    QFrame,
    QGraphicsOpacityEffect,
    QHeaderView,
    QLabel,
    QMenu,
    QScrollArea,
    QSizePolicy,
    QTableView,
    QTabWidget,
    QWidget,
    QWidgetAction,
)

from ..layers.geometry import unwrapped
from ..layers.owner import Connection, Connections
from ..tools.tool import Keys
from ..view import View
from ..work.tasks import report_error

# When a worker thread's garbage collection takes a widget, it empties the widget's slots at once, but Qt
# deletes the widget later. Calling an emptied function crashes Python, so these stay reachable.
_awaiting_destruction: set[Callable[[], None]] = set()


def narrow(combo: Any) -> Any:
    """A long layer name does not widen the dock, and scrolling a page does not change the choice."""
    combo.native.wheelEvent = lambda event: event.ignore()
    combo.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.native.setMinimumContentsLength(4)
    combo.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return combo


def when_destroyed(widget: Widget, method: Callable[[], None]) -> None:
    """Call a method once Qt has deleted a widget, unless the method's owner or Python itself is going too."""
    weak = WeakMethod(method)

    def call() -> None:
        _awaiting_destruction.discard(call)
        if threading.main_thread().is_alive() and (alive := weak()):
            alive()

    _awaiting_destruction.add(call)
    widget.native.destroyed.connect(call)


class LayerChoice(ComboBox):
    """A choice among the viewer's layers that keeps up as they are added, removed and renamed.

    With `follows_data`, new data in the chosen layer counts as a new choice.
    """

    value: Any

    def __init__(
        self,
        viewer: Any,
        accepts: Callable[[Layer], bool],
        optional: bool | str = False,
        follows_data: bool = False,
        **options: Any,
    ) -> None:
        layers = unwrapped(viewer).layers
        nothing = [(optional if isinstance(optional, str) else "None", None)] if optional else []

        def choices(_: Any) -> list[tuple[str, Layer | None]]:
            return [*nothing, *((layer.name, layer) for layer in layers if accepts(layer))]

        super().__init__(choices=choices, **options)
        narrow(self)
        events = layers.events
        self._links = Connections(
            *((event, self._refill) for event in (events.inserted, events.removed, events.renamed))
        )
        if follows_data:
            self._links.add((events, self._announce_data))
        when_destroyed(self, self._links.clear)

    def _announce_data(self, event: Any) -> None:
        if event.type == "data" and self.value in event.sources:
            self.changed.emit(self.value)

    def _refill(self) -> None:
        """magicgui would announce a change, and lose a renamed layer."""
        chosen = self.value
        with self.changed.blocked():
            self.reset_choices()
            if chosen in self.choices:
                self.value = chosen
        if self.value is not chosen:
            self.changed.emit(self.value)


def note(text: str = "") -> Label:
    """Wrapped text, never read as markup."""
    label = Label(value=text, label="")
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    faded = QGraphicsOpacityEffect(label.native)  # a fixed grey would not suit both themes
    faded.setOpacity(0.7)
    label.native.setGraphicsEffect(faded)
    return label


def choice(choices: Any, tooltip: str = "", **options: Any) -> Any:
    return narrow(ComboBox(choices=choices, tooltip=tooltip, **options))


def row(*widgets: Widget, label: str = "") -> Container:
    return _tight(Container(widgets=widgets, layout="horizontal", labels=False, label=label))


def form(*widgets: Widget) -> Container:
    """One control a line, each after its label."""
    container = _tight(Container(widgets=widgets))
    for widget in widgets:
        if widget.label and (label := widget.native.parentWidget().findChild(QLabel)):
            label.setFixedWidth(label.fontMetrics().horizontalAdvance("Voxel size") + 10)
    return container


class Column(Container):
    """Controls under each other, with no labels and no margins."""

    def __init__(self, *widgets: Widget) -> None:
        super().__init__(widgets=widgets, labels=False)
        _tight(self)


def column(*widgets: Widget) -> Container:
    return Column(*widgets)


def _tight(container: Container) -> Container:
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(4)
    for child in container:
        child.native.parentWidget().layout().setContentsMargins(0, 0, 0, 0)
    return container


def button(text: str, tooltip: str, action: Callable[[], object], checkable: bool = False) -> PushButton:
    """Bad input to `action` is reported as a message."""

    widget = PushButton(text=text, tooltip=tooltip)
    widget.native.setCheckable(checkable)
    if checkable:
        widget.native.setStyleSheet("QPushButton:checked { background-color: #0a74d6; color: white; }")
    widget.changed.connect(lambda: reported(action)())
    return widget


class Fold(Column):
    """Controls that appear when their title is clicked. The title may share its line with others."""

    def __init__(self, title: str, *widgets: Widget, beside: Sequence[Widget] = ()) -> None:
        self.title, self.is_open, self.content = title, False, column(*widgets)
        self.header = button("", "Show or hide these controls.", lambda: self.open(not self.is_open))
        self.header.native.setStyleSheet("QPushButton { text-align: left; background: transparent; }")
        super().__init__(row(*beside, self.header), self.content)
        self.open(False)

    def open(self, is_open: bool) -> None:
        self.is_open = self.content.visible = is_open
        self.header.text = f"{'▾' if is_open else '▸'} {self.title.replace('&', '&&')}"


@contextmanager
def quietly(*widgets: Widget) -> Iterator[None]:
    """Show the model's state without it being taken for the user's choice."""
    with ExitStack() as stack:
        for widget in widgets:
            stack.enter_context(widget.changed.blocked())
        yield


class Toggles:
    """A row of buttons, of which at most one is down.

    `choices` gives a text and a tooltip for each value. A click only asks: `show` presses the button.
    """

    def __init__(self, choices: Mapping[Any, tuple[str, str]], choose: Callable[[Any], object]) -> None:
        self._shown: Any = ...
        self.buttons = {
            value: button(text, tooltip, partial(self._clicked, choose, value), checkable=True)
            for value, (text, tooltip) in choices.items()
        }
        self.row = row(*self.buttons.values())
        self.row.native.layout().setSpacing(2)

    def show(self, value: Any) -> None:
        self._shown = value
        for each, widget in self.buttons.items():
            widget.native.setChecked(each == value)

    def _clicked(self, choose: Callable[[Any], object], value: Any) -> None:
        self.show(self._shown)  # as it stays, if the choice is refused
        choose(value)


class Scroll(QScrollArea):
    """It asks for the height of its content, and scrolls if it gets less."""

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def sizeHint(self) -> QSize:
        height = self.widget().heightForWidth(
            self.width() - 2 * self.frameWidth()
        )  # -1 unless it has wrapped text
        return QSize(0, (self.widget().sizeHint().height() if height < 0 else height) + 2 * self.frameWidth())

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)

    def event(self, event: Any) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return bool(super().event(event))


class Tabs(QTabWidget):
    """They take the room that is left. A list or a plot that was added with a stretch fills its page."""

    def __init__(self, panels: Mapping[str, Container]) -> None:
        super().__init__()
        self._titles = list(panels)
        self.setStyleSheet("QTabBar::tab { padding: 3px 5px; }")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(100)
        for title, panel in panels.items():
            panel.margins = (2, 6, 2, 2)
            panel.native.layout().addStretch(0)
            self.addTab(Scroll(panel.native), title)

    def open(self, title: str) -> None:
        self.setCurrentIndex(self._titles.index(title))

    def offer(self, title: str, is_offered: bool) -> None:
        self.setTabVisible(self._titles.index(title), is_offered)


Role = Qt.ItemDataRole
NO_PARENT = QModelIndex()


def short_table(model: QAbstractTableModel, rows: int, widths: list[int | None]) -> QTableView:
    """It shows this many rows, all of one height, so that Qt measures none. A width of None stretches."""
    table = QTableView()
    model.setParent(table)
    table.setModel(model)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # keys stay with the canvas
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    table.setStyleSheet("QHeaderView::section { padding: 1px 4px; }")
    side, top, height = table.verticalHeader(), table.horizontalHeader(), table.fontMetrics().height() + 6
    side.hide()
    side.setMinimumSectionSize(height)
    side.setDefaultSectionSize(height)
    side.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    top.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    top.setHighlightSections(False)
    top.setFixedHeight(height)
    for column, width in enumerate(widths):
        top.setSectionResizeMode(
            column, QHeaderView.ResizeMode.Stretch if width is None else QHeaderView.ResizeMode.Fixed
        )
        if width is not None:
            top.resizeSection(column, width)
    table.setFixedHeight((rows + 1) * height + 4)
    return table


def show_row(table: QTableView, row: int | None) -> None:
    if row is None or row < 0:
        table.clearSelection()
    else:
        table.selectRow(row)
        table.scrollTo(table.model().index(row, 0))


def tick(is_on: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if is_on else Qt.CheckState.Unchecked


def is_ticked(value: Any) -> bool:
    return Qt.CheckState(value) == Qt.CheckState.Checked


def as_tip(text: str) -> str:
    """Qt would read a name in a tooltip as markup."""
    return f"<span>{html.escape(text)}</span>"


def reported(action: Callable[..., object]) -> Callable[..., None]:
    """For Qt to call. Bad input becomes a message."""

    def act(*arguments: Any) -> None:
        try:
            action(*arguments)
        except (ValueError, OSError) as error:
            report_error(error)

    return act


class ViewPanel(Column):
    """Controls for whichever view is current. Disabled while there is none."""

    def __init__(self, *widgets: Widget) -> None:
        super().__init__(*widgets)
        self._view: View | None = None
        self._links, self.enabled = Connections(), False

    @property
    def view(self) -> View:
        if self._view is None:
            raise ValueError("Segment an image first.")
        return self._view

    def set_view(self, view: View | None) -> None:
        self.unlink()
        self._view, self.enabled = view, view is not None
        self._links.add(*(links := [] if view is None else self.links(view)))
        for slot in dict.fromkeys(slot for _, slot in links):
            slot()

    def unlink(self) -> None:
        self._links.clear()
        self._view = None

    def links(self, view: View) -> Sequence[Connection]:
        """The view's signals, each with the method that shows the new state."""
        return []

    def keys(self) -> Keys:
        """What keys do now, in whichever tab the user is."""
        return {}


class TickMenu(PushButton):
    """`options` gives the titles and the things when the menu opens. It stays open while they are ticked."""

    ticked = Signal()

    def __init__(
        self, options: Callable[[], Sequence[tuple[str, Any]]], chosen: Sequence[Any] = (), **more: Any
    ) -> None:
        super().__init__(**more)
        self._options, self.chosen, self.menu = options, list(chosen), QMenu(self.native)
        self.menu.aboutToShow.connect(self._fill)
        self.native.setMenu(self.menu)
        self.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.native.setMinimumWidth(110)
        self.native.setStyleSheet("QPushButton { text-align: left; padding-left: 10px; }")

    def tick(self, thing: Any, on: bool = True) -> None:
        self.chosen = [other for other in self.chosen if other != thing] + [thing] * on
        self.ticked.emit()

    def _fill(self) -> None:
        self.menu.clear()
        for title, thing in self._options():
            box, action = QCheckBox(title.replace("&", "&&")), QWidgetAction(self.menu)
            box.setChecked(thing in self.chosen)
            box.setStyleSheet("QCheckBox { padding: 2px 10px; }")
            box.toggled.connect(partial(self.tick, thing))
            action.setDefaultWidget(box)
            self.menu.addAction(action)
