"""Small parts that the panels share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakMethod

from magicgui.widgets import ComboBox, Container, Label, PushButton, Widget
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QGraphicsOpacityEffect, QLabel, QSizePolicy

from ..layers.geometry import unwrapped
from ..work.tasks import report_error

# When a worker thread's garbage collection takes a widget, it empties the widget's slots at once, but Qt
# deletes the widget later. Calling an emptied function crashes Python, so these stay reachable.
_awaiting_destruction: set[Callable[[], None]] = set()


def narrow(combo: Any) -> Any:
    """Keep a long layer name from widening the dock."""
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
        self._links: list[tuple[Any, Any]] = [
            (event, self._refill) for event in (events.inserted, events.removed, events.renamed)
        ]
        self._links += [(events, self._announce_data)] * follows_data
        for event, slot in self._links:
            event.connect(slot)
        when_destroyed(self, self._let_go)

    def _let_go(self) -> None:
        for event, slot in self._links:
            event.disconnect(slot)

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


def row(*widgets: Widget, label: str = "") -> Container:
    return _tight(Container(widgets=widgets, layout="horizontal", labels=False, label=label))


def form(*widgets: Widget) -> Container:
    """One control a line, each after its label."""
    container = _tight(Container(widgets=widgets))
    for widget in widgets:
        if widget.label and (label := widget.native.parentWidget().findChild(QLabel)):
            label.setFixedWidth(label.fontMetrics().horizontalAdvance("Voxel size") + 10)
    return container


def column(*widgets: Widget) -> Container:
    return _tight(Container(widgets=widgets, labels=False))


def _tight(container: Container) -> Container:
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(4)
    for child in container:
        child.native.parentWidget().layout().setContentsMargins(0, 0, 0, 0)
    return container


def button(text: str, tooltip: str, action: Callable[[], object], checkable: bool = False) -> PushButton:
    """Bad input to `action` is reported as a message."""

    def act() -> None:
        try:
            action()
        except (ValueError, OSError) as error:
            report_error(error)

    widget = PushButton(text=text, tooltip=tooltip)
    widget.native.setCheckable(checkable)
    if checkable:
        widget.native.setStyleSheet("QPushButton:checked { background-color: #0a74d6; color: white; }")
    widget.changed.connect(act)
    return widget


def folded(title: str, *widgets: Widget) -> Container:
    """Controls that appear when their title is clicked."""
    content = column(*widgets)

    def toggle() -> None:
        is_open = header.native.isChecked()
        content.visible, header.text = is_open, f"{'▾' if is_open else '▸'} {title}"

    header = button(f"▸ {title}", "Show or hide more controls.", toggle, checkable=True)
    header.native.setStyleSheet("QPushButton { text-align: left; border: none; background: transparent; }")
    both = column(header, content)
    content.visible = False
    return both


@contextmanager
def quietly(*widgets: Widget) -> Iterator[None]:
    """Show the model's state without it being taken for the user's choice."""
    with ExitStack() as stack:
        for widget in widgets:
            stack.enter_context(widget.changed.blocked())
        yield
