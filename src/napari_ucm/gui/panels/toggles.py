"""A row of buttons, of which at most one is down."""

from collections.abc import Callable, Mapping
from functools import partial

from .controls import button, row


class Toggles:
    """`choices` gives a text and a tooltip for each value. A click only asks: `show` presses the button."""

    def __init__(self, choices: Mapping[str, tuple[str, str]], choose: Callable[[str], None]) -> None:
        self.buttons = {
            value: button(text, tooltip, partial(choose, value), checkable=True)
            for value, (text, tooltip) in choices.items()
        }
        self.row = row(*self.buttons.values())
        self.row.native.layout().setSpacing(2)

    def show(self, value: str | None) -> None:
        for each, widget in self.buttons.items():
            widget.native.setChecked(each == value)
