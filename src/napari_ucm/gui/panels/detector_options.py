"""Controls for a detector's settings, made from the types of its dataclass fields."""

import json
from collections.abc import Sequence
from dataclasses import MISSING, Field, fields
from functools import partial
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from magicgui.widgets import CheckBox, ComboBox, LineEdit, Widget, create_widget
from psygnal import Signal

from ...detectors.base import Detector
from .controls import column, form, narrow

AUTOMATIC = "Automatic"
LARGEST = 10**6


class DetectorOptions:
    """`values` holds what was set or loaded, exactly, also for settings that have no control.

    Switches and channels go in `main`, which is in view, and the others in `more`.
    """

    edited = Signal()

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.controls: dict[str, Widget] = {}
        self.main, self.more = column(), column()
        self._shown: object = None

    def show(
        self,
        detector: type[Detector] | None,
        values: dict[str, Any],
        channels: Sequence[str],
        is_colour: bool,
    ) -> None:
        self.values = dict(values)
        if self._shown == (detector, tuple(channels), is_colour, self.values):
            return
        self._shown, self.controls = (detector, tuple(channels), is_colour, dict(values)), {}
        main, more = list[Widget](), list[Widget]()
        for setting in fields(detector) if detector else ():
            is_channel = setting.metadata.get("channel")
            if setting.metadata.get("internal") or not setting.repr or (is_channel and len(channels) < 2):
                continue
            value = values.get(setting.name, None if setting.default is MISSING else setting.default)
            control = _control(setting, get_type_hints(detector)[setting.name], value, channels)
            control.changed.connect(partial(self._changed, setting.name))
            self.controls[setting.name] = control
            (main if isinstance(control, CheckBox) or (is_channel and not is_colour) else more).append(
                control
            )
        for container, controls in ((self.main, main), (self.more, more)):
            for old in list(container):
                container.remove(old)
                old.native.deleteLater()
            if controls:
                container.append(form(*controls))
            container.visible = bool(controls)

    def _changed(self, name: str, value: Any) -> None:
        control, self._shown = self.controls[name], None
        if isinstance(control, LineEdit):
            value = _parsed(value)
        elif hasattr(control.native, "specialValueText") and control.native.text() == AUTOMATIC:
            value = None
        self.values = {key: each for key, each in self.values.items() if key != name}
        if value is not None:
            self.values[name] = value
        self.edited.emit()


def _control(setting: Field[Any], hint: Any, value: Any, channels: Sequence[str]) -> Widget:
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    kind, optional, about = kinds[0], NoneType in kinds, setting.metadata
    title = about.get("label", setting.name.replace("_", " ").capitalize())
    if about.get("channel"):
        value = channels.index(value) if value in channels else value
        control = _choice([("None", None), *((name, index) for index, name in enumerate(channels))], value)
    elif kind is bool and not optional:
        control, title = CheckBox(text=title, value=bool(value)), " "
    elif kind is bool or get_origin(kind) is Literal:
        named = (
            [("Yes", True), ("No", False)] if kind is bool else [(str(one), one) for one in get_args(kind)]
        )
        control = _choice([(AUTOMATIC, None)] * optional + named, value)
    elif kind in (int, float):
        least = about.get("min", 0 if optional or (value or 0) >= 0 else -LARGEST)
        limits = {"min": min(least, value or least), "max": max(about.get("max", LARGEST), value or 0)}
        control = create_widget(kind(least if value is None else value), kind, options=limits)
        control.native.setSpecialValueText(AUTOMATIC if optional else "")
    else:
        control = LineEdit(
            value="" if value is None else value if kind is str else json.dumps(value, default=str)
        )
        control.native.setPlaceholderText(AUTOMATIC)
    control.native.setToolTip(about.get("help", ""))
    if not isinstance(control, CheckBox):
        control.label = title
    return control


def _choice(choices: list[tuple[str, Any]], value: Any) -> ComboBox:
    """`choices` is a function, since magicgui asks for them again whenever the control gets a new parent."""
    control = narrow(ComboBox(choices=lambda _: choices))
    control.native.setCurrentIndex(next((at for at, (_, one) in enumerate(choices) if one == value), 0))
    return control


def _parsed(text: str) -> Any:
    """Numbers and lists as JSON, with round brackets too. Anything else stays text."""
    try:
        return json.loads(text.replace("(", "[").replace(")", "]"))
    except ValueError:
        return text.strip() or None
