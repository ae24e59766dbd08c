"""The controls that panels are made of. Most take a tooltip, and the action that a change calls."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakMethod

from magicgui.widgets import CheckBox, ComboBox, Container, Label, LineEdit, PushButton, Widget, create_widget
from napari.layers import Layer
from psygnal import Signal
from qtpy import QtWidgets
from qtpy.QtCore import QEvent, QSize, Qt

from ..layers.owner import Connections, list_events
from ..tools.tool import Keys
from ..view import View
from ..work.tasks import Runner, reported

Action = Callable[..., object]  # it may take the control's new value
Policy = QtWidgets.QSizePolicy.Policy
BLUE = "background-color: #0a74d6; color: white;"

# When a worker thread's garbage collection takes a widget, it empties the widget's slots at once, but Qt
# deletes the widget later. Calling an emptied function crashes Python, so these stay reachable.
_awaiting_destruction: set[Callable[[], None]] = set()


def when_destroyed(widget: Widget, method: Callable[[], None]) -> None:
    """Call a method once Qt has deleted a widget, unless the method's owner or Python itself is going too."""
    weak = WeakMethod(method)

    def call() -> None:
        _awaiting_destruction.discard(call)
        if threading.main_thread().is_alive() and (alive := weak()):
            alive()

    _awaiting_destruction.add(call)
    widget.native.destroyed.connect(call)


def put(widget: Widget, value: Any) -> None:
    """Give a control its value, without it being taken for the user's choice."""
    with widget.changed.blocked():
        widget.value = value


def refill(combo: ComboBox, *wanted: Any) -> None:
    """Quietly ask for its choices again, and take the first of these values that is among them."""
    with combo.changed.blocked():
        combo.reset_choices()
        if offered := [value for value in wanted if value in combo.choices]:
            combo.value = offered[0]


def _wired(widget: Widget, action: Action | None) -> Any:
    """Bad input to the action is reported as a message."""
    if action is not None:
        widget.changed.connect(reported(action))
    return widget


def button(text: str, tooltip: str, action: Callable[[], object], checkable: bool = False) -> PushButton:
    widget = PushButton(text=text, tooltip=tooltip)
    widget.native.setCheckable(checkable)
    if checkable:
        widget.native.setStyleSheet(f"QPushButton:checked {{ {BLUE} }}")
    return _wired(widget, lambda: action())


def check(text: str, tooltip: str = "", action: Action | None = None, value: bool = False) -> CheckBox:
    return _wired(CheckBox(text=text, tooltip=tooltip, value=value), action)


def number(tooltip: str, action: Action | None = None, zero: str = "", suffix: str = "", **more: Any) -> Any:
    """A whole number, unless `step` is a float. `zero` is shown for the least. The action waits for Enter."""
    options = {"min": 0, "max": 2**31 - 1, "step": 1, "tooltip": tooltip} | more
    widget = create_widget(annotation=type(options["step"]), options=options)
    widget.native.setKeyboardTracking(action is None)
    widget.native.setSpecialValueText(zero)
    if suffix:
        widget.native.setSuffix(suffix)
    return _wired(widget, action)


def line(tooltip: str, placeholder: str = "", action: Action | None = None) -> LineEdit:
    widget = LineEdit(tooltip=tooltip)
    widget.native.setPlaceholderText(placeholder)
    return _wired(widget, action)


def choice(choices: Any, tooltip: str = "", action: Action | None = None, **more: Any) -> Any:
    return _wired(_narrow(ComboBox(choices=choices, tooltip=tooltip, **more)), action)


def _narrow(combo: Any) -> Any:
    """A long name does not widen the dock, and scrolling a page does not change the choice."""
    combo.native.wheelEvent = lambda event: event.ignore()
    combo.native.setSizeAdjustPolicy(combo.native.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.native.setMinimumContentsLength(4)
    combo.native.setSizePolicy(Policy.Expanding, Policy.Fixed)
    return combo


class LayerChoice(ComboBox):
    """Among the layers that it `accepts`, as they come and go. `none` is the title of None, if allowed."""

    value: Any

    def __init__(self, viewer: Any, accepts: Any, tip: str, action: Any = None, none: str = "") -> None:
        def choices(_: Any) -> list[tuple[str, Layer | None]]:
            layers = [(layer.name, layer) for layer in viewer.layers if accepts(layer)]
            return [(none, None), *layers] if none else layers

        super().__init__(choices=choices, tooltip=tip)
        _wired(_narrow(self), action)
        self._events, self._links = viewer.layers.events, Connections()
        self._links.on(self._follow_list, *list_events(viewer))
        when_destroyed(self, self._links.clear)

    def follow_data(self) -> None:
        """From now on, new data in the chosen layer counts as a new choice."""
        self._links.on(self._announce_data, self._events)

    def _announce_data(self, event: Any) -> None:
        if event.type == "data" and self.value in event.sources:
            self.changed.emit(self.value)

    def _follow_list(self) -> None:
        refill(self, chosen := self.value)  # magicgui would announce a change, and lose a renamed layer
        if self.value is not chosen:
            self.changed.emit(self.value)


class Note(Label):
    """Wrapped text, never read as markup."""

    def __init__(self, text: str = "") -> None:
        super().__init__(value=text, label="")
        self.native.setTextFormat(Qt.TextFormat.PlainText)
        self.native.setWordWrap(True)
        self.native.setSizePolicy(Policy.Ignored, Policy.Preferred)
        faded = QtWidgets.QGraphicsOpacityEffect(self.native)  # a fixed grey would not suit both themes
        faded.setOpacity(0.7)
        self.native.setGraphicsEffect(faded)

    def say(self, text: str) -> None:
        """With no text, it takes no room."""
        self.value, self.visible = text, bool(text)


def _tight(container: Container) -> Container:
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(4)
    for child in container:
        child.native.parentWidget().layout().setContentsMargins(0, 0, 0, 0)
    return container


def row(*parts: Widget | str) -> Container:
    """A string is a label. Choices and notes share the room that is left."""
    widgets = [Label(value=part) if isinstance(part, str) else part for part in parts]
    container = _tight(Container(widgets=widgets, layout="horizontal", labels=False))
    for place, widget in enumerate(widgets):
        container.native.layout().setStretch(place, isinstance(widget, ComboBox | Note | TickMenu))
    return container


def form(controls: Mapping[str, Widget]) -> Container:
    """One control a line, each after its label. A tick box has its own."""
    for title, control in controls.items():
        if not isinstance(control, CheckBox):
            control.label = title
    container = _tight(Container(widgets=list(controls.values())))
    for control in controls.values():
        if label := control.native.parentWidget().findChild(QtWidgets.QLabel):
            label.setFixedWidth(label.fontMetrics().horizontalAdvance("Learn from") + 14)
    return container


class Column(Container):
    """Controls under each other. Lists and plots, which are Qt's own widgets, share the room that is left."""

    def __init__(self, *parts: Widget | QtWidgets.QWidget) -> None:
        super().__init__(widgets=[part for part in parts if isinstance(part, Widget)], labels=False)
        _tight(self)
        for place, part in enumerate(parts):
            if not isinstance(part, Widget):
                self.native.layout().insertWidget(place, part, 1)

    def refill(self, widgets: Sequence[Widget]) -> None:
        """Show these in place of all others."""
        for old in list(self):
            self.remove(old)
            old.native.deleteLater()
        self.extend(widgets)
        self.visible = bool(widgets)


class Fold(Column):
    """Controls that appear when their title is clicked. The title may share its line with others."""

    toggled = Signal(bool)

    def __init__(self, title: str, *widgets: Widget, beside: Sequence[Widget] = ()) -> None:
        self.title, self.is_open, self.content = title, False, Column(*widgets)
        self.header = button("", "Show or hide these controls.", lambda: self.open(not self.is_open))
        self.header.native.setStyleSheet("QPushButton { text-align: left; background: transparent; }")
        super().__init__(row(*beside, self.header), self.content)
        self.open(False)

    def open(self, is_open: bool) -> None:
        self.is_open = self.content.visible = is_open
        self.header.text = f"{'▾' if is_open else '▸'} {self.title.replace('&', '&&')}"
        self.toggled.emit(is_open)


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


class TickMenu(PushButton):
    """`options` gives the titles and the things when the menu opens. It stays open while they are ticked."""

    ticked = Signal()

    def __init__(self, options: Callable[[], Sequence[tuple[str, Any]]], tooltip: str, *chosen: Any) -> None:
        super().__init__(tooltip=tooltip)
        self._options, self.chosen, self.menu = options, list(chosen), QtWidgets.QMenu(self.native)
        self.menu.aboutToShow.connect(self._fill)
        self.native.setMenu(self.menu)
        self.native.setSizePolicy(Policy.Ignored, Policy.Fixed)
        self.native.setMinimumWidth(110)
        self.native.setStyleSheet("QPushButton { text-align: left; padding-left: 10px; }")

    def tick(self, thing: Any, on: bool = True) -> None:
        self.chosen = [other for other in self.chosen if other != thing] + ([thing] if on else [])
        self.ticked.emit()

    def _fill(self) -> None:
        self.menu.clear()
        for title, thing in self._options():
            box, action = QtWidgets.QCheckBox(title.replace("&", "&&")), QtWidgets.QWidgetAction(self.menu)
            box.setChecked(thing in self.chosen)
            box.setStyleSheet("QCheckBox { padding: 2px 10px; }")
            box.toggled.connect(partial(self.tick, thing))
            action.setDefaultWidget(box)
            self.menu.addAction(action)


class Scroll(QtWidgets.QScrollArea):
    """It asks for the height of its content, and scrolls if it gets less."""

    def __init__(self, content: Widget) -> None:
        super().__init__()
        self.setWidget(content.native)
        self.setWidgetResizable(True)
        self.setFrameShape(QtWidgets.QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def sizeHint(self) -> QSize:
        content, frame = self.widget(), 2 * self.frameWidth()
        height = content.heightForWidth(self.width() - frame)  # -1 unless it has wrapped text
        return QSize(0, (content.sizeHint().height() if height < 0 else height) + frame)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)

    def event(self, event: Any) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self.updateGeometry()
        return bool(super().event(event))


class Panel(Column):
    """Controls for whichever view is current. If it `needs_view`, it is disabled while there is none.

    The job of its `runner` is cancelled when the view changes. `lasting` connections end with the panel.
    """

    needs_view = True

    def __init__(self, *parts: Widget | QtWidgets.QWidget) -> None:
        super().__init__(*parts)
        self._view: View | None = None
        self._links, self.lasting, self.runner = Connections(), Connections(), Runner()
        self.enabled = not self.needs_view
        self.native.showEvent = lambda _: self.appeared()
        when_destroyed(self, self.let_go)

    @property
    def view(self) -> View:
        if self._view is None:
            raise ValueError("Segment an image first.")
        return self._view

    def set_view(self, view: View | None) -> None:
        self.unlink()
        self._view, self.enabled = view, view is not None or not self.needs_view
        if view is not None:
            self.bind(view)

    def setter(self, name: str) -> Action:
        """An action that sets an attribute of the view, such as "outlines" or "pointer.brush_size"."""
        part, _, attribute = name.rpartition(".")
        return lambda value: setattr(getattr(self.view, part) if part else self.view, attribute, value)

    def bind(self, view: View) -> None:
        """The view is new. A panel says here what it will `follow`."""

    def follow(self, show: Callable[[], object], *signals: Any) -> None:
        """Call a method now, and at each of these signals until the view changes."""
        self._links.on(show, *signals)
        show()

    def keys(self) -> Keys:
        """What keys do now, in whichever tab the user is."""
        return {}

    def appeared(self) -> None:
        """It has come into view, and may catch up on what it left undone while hidden."""

    def unlink(self) -> None:
        self._links.clear()
        self.runner.cancel()
        self._view = None

    def let_go(self) -> None:
        """The Qt widgets are gone, so only Python objects may be touched."""
        self.lasting.clear()
        self.unlink()
