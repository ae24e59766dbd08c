"""The tool bar, with the hint and the options of the tool that is on."""

from functools import partial
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, Label, LineEdit, SpinBox, Widget
from napari.layers import Points
from napari.utils.notifications import show_error
from qtpy.QtCore import Qt

from ...detectors.clicks.models import TITLES
from ..layers.owner import Connection, Connections, may_hold_labels
from ..tools.drawing import Polygon
from ..tools.nuclei import has_nuclei
from ..tools.pick import MODELS
from ..tools.pointer import TOOLS, is_drawable
from ..tools.tool import Keys
from ..view import View
from ..work.tasks import report_error
from .controls import (
    Column,
    Fold,
    LayerChoice,
    Toggles,
    ViewPanel,
    button,
    choice,
    form,
    note,
    quietly,
    row,
    when_destroyed,
)

TARGETS = {
    False: ("Cells", "The tools correct the cells."),
    True: ("Nuclei", "Show the nuclei that the cells grew from, and correct those. The table follows."),
}
LINKING = ("link", "divide", "unlink")
FIRST_ROW = 6  # buttons; the tools that change regions come before those that make objects


class ToolBar(ViewPanel):
    """`options_of` has the controls that are shown while a tool is on."""

    def __init__(self, viewer: Any) -> None:
        named = [
            (name, (tool.title, f"{tool.title} ({tool.key})\n{tool.help}"))
            for name, tool in TOOLS.items()
            if tool.key
        ]
        self._rows = [Toggles(dict(part), self.take) for part in (named[:FIRST_ROW], named[FIRST_ROW:])]
        self.buttons = self._rows[0].buttons | self._rows[1].buttons
        self.target = Toggles(TARGETS, lambda on_nuclei: setattr(self.view.pointer, "on_nuclei", on_nuclei))
        self.hint = note()
        self.hint.native.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.hint.native.setMinimumHeight(
            2 * self.hint.native.fontMetrics().lineSpacing()
        )  # so the tabs hold still
        self.brush_size = SpinBox(
            label="Size", min=1, max=2000, tooltip="The diameter, in pixels. Keys: [ and ]"
        )
        self.pick, self.seeds, size = PickOptions(), SeedOptions(viewer), form(self.brush_size)
        self.polygon = Toggles({mode: (text, "") for mode, text in Polygon.MODES.items()}, self._choose_mode)
        self.linking = Toggles({name: (TOOLS[name].title, "") for name in LINKING}, self.take)
        self.options_of: dict[str | None, Widget] = {
            "pick": self.pick,
            "brush": size,
            "erase": size,
            "polygon": self.polygon.row,
            "seeds": self.seeds,
            "assign": self.seeds,
            **dict.fromkeys(LINKING, self.linking.row),
        }
        super().__init__(
            self.target.row,
            *(each.row for each in self._rows),
            self.hint,
            *dict.fromkeys(self.options_of.values()),
        )
        self.brush_size.changed.connect(lambda size: setattr(self.view.pointer, "brush_size", size))

    def set_view(self, view: View | None) -> None:
        super().set_view(view)
        self.seeds.set_view(view)

    def links(self, view: View) -> list[Connection]:
        view.pointer.listen(self.native.isVisible)
        signals = view.pointer.tool_changed, view.tree_changed, view.viewer.layers.selection.events.active
        return [(signal, self._show) for signal in (*signals, view.tracking.changed)]

    def unlink(self) -> None:
        if self._view is not None:
            self._view.pointer.listen(None)
        self.seeds.unlink()
        super().unlink()

    def keys(self) -> Keys:
        view = self.view
        keys: Keys = {
            TOOLS[name].key: partial(self.take, name) for name in self.buttons if TOOLS[name].suits(view)
        }
        if view.pointer.tool is None:
            keys["Esc"] = partial(setattr, view, "selected", None)
        return keys | {"Ctrl+Z": view.undo, "Ctrl+Shift+Z": view.redo} | view.pointer.active.keys()

    def take(self, name: str | None) -> None:
        view = self.view
        if name not in view.pointer.tools:
            raise ValueError(f"{TOOLS[name].title} works on the cells. Choose Cells above the tool bar.")
        view.pointer.take_keys()
        view.pointer.tool = name
        is_photo = view.document.source.settings.detector == "photo"
        draws_objects = name in ("pick", "polygon", "brush") and (
            view.current_class or (is_photo and name != "brush")
        )
        is_untouched = view.is_ready and view.annotations.fill is None and not view.annotations.has_marks
        if draws_objects and is_untouched and not view.result.tree.has_background:
            view.fill = "nothing"  # regions that cover a whole photo are no objects

    def _choose_mode(self, mode: str) -> None:
        if isinstance(tool := self.view.pointer.active, Polygon):
            tool.mode = mode
        self._show()

    def _show(self) -> None:
        view, pointer, active = self.view, self.view.pointer, self.view.viewer.layers.selection.active
        for each in self._rows:
            each.show(
                "seeds" if pointer.tool == "assign" else "link" if pointer.tool in LINKING else pointer.tool
            )
        self.linking.show(pointer.tool)
        for name, control in self.buttons.items():
            control.native.setHidden(not TOOLS[name].suits(view))
            control.enabled = name in pointer.tools
        self.target.row.visible = pointer.on_nuclei or has_nuclei(view)
        self.target.show(pointer.on_nuclei)
        self.hint.value = pointer.active.help
        if is_drawable(active):
            self.hint.value = (
                f"The keys are napari's while the layer {active.name} is active. Click a tool to take them."
            )
        for options in self.options_of.values():
            options.native.setVisible(options is self.options_of.get(pointer.tool))
        self.polygon.show(pointer.active.mode if isinstance(pointer.active, Polygon) else None)
        with quietly(self.brush_size):
            self.brush_size.value = min(pointer.brush_size, self.brush_size.max)


class PickOptions(Column):
    def __init__(self) -> None:
        self.model = ComboBox(
            label="Model",
            choices=[(title, name) for name, title in TITLES.items()],
            value=MODELS.name,
            tooltip="SAM 2.1 takes fewer clicks. It needs the sam extra, a download, and more time.",
        )
        self.notice = note("")
        super().__init__(form(self.model), self.notice)
        self.notice.visible = False
        self.model.changed.connect(self._choose)
        self._links = Connections((MODELS.changed, self._show_model), (MODELS.announced, self._announce))
        when_destroyed(self, self._links.clear)

    def _choose(self, name: str) -> None:
        try:
            MODELS.name = name
        except ImportError as error:
            self._show_model()
            show_error(str(error))

    def _show_model(self) -> None:
        with quietly(self.model):
            self.model.value = MODELS.name

    def _announce(self, text: str) -> None:
        self.notice.value, self.notice.visible = text, bool(text)


class SeedOptions(ViewPanel):
    def __init__(self, viewer: Any) -> None:
        self.click = CheckBox(
            text="Click regions", tooltip="Give whole regions the label, which does not spread."
        )
        self.number = SpinBox(
            min=0, max=2**31 - 1, value=1, step=1, tooltip="The label to paint with. 0 erases."
        )
        self.number.max_width = 80
        self.swatch = Label()
        self.swatch.native.setFixedSize(18, 18)
        self.new = button(
            "New", "Take a label that is not in use yet.", lambda: self.view.seeding.new_label()
        )
        self.class_name = LineEdit(tooltip="A class name for this label, used in exports. Enter finishes it.")
        self.class_name.native.setPlaceholderText("class name")
        self.background = CheckBox(
            text="Background", tooltip="This label is no object, and is 0 in the result."
        )
        self.method = choice(
            [("To the nearest seed", False), ("By appearance too", True)],
            "The nearest seed in the hierarchy suits cells. Appearance is much better on photos.",
            label="Spread",
        )
        self.limit = FloatSpinBox(
            label="Limit",
            min=0,
            max=1e30,
            step=0.01,
            tooltip="Leave regions unlabelled that are farther than this height from every seed.",
        )
        self.limit.native.setSpecialValueText("None")
        self.limit.native.setDecimals(3)
        self.limit.max_width = 400
        self.source = LayerChoice(
            viewer,
            lambda layer: isinstance(layer, Points) or may_hold_labels(layer),
            optional="The brush only",
            label="From",
            tooltip="Also take seeds from points, or from labels such as detected nuclei.",
        )
        self.clear_all = button(
            "Clear", "Remove all seeds. This can be undone.", lambda: self.view.clear("seeds")
        )
        self.more = Fold(
            "Options", form(self.method, self.limit, self.source), beside=[self.class_name, self.click]
        )
        super().__init__(row(self.swatch, self.number, self.new, self.background, self.clear_all), self.more)
        self.click.changed.connect(
            lambda is_on: setattr(self.view.pointer, "tool", "assign" if is_on else "seeds")
        )
        self.number.changed.connect(lambda label: setattr(self.view.seeding, "label", label))
        self.class_name.changed.connect(self._rename)
        self.class_name.native.returnPressed.connect(self.native.setFocus)  # keys go to the canvas again
        self.class_name.native.editingFinished.connect(self._end_name)
        self.background.changed.connect(self._set_background)
        self.method.changed.connect(lambda appearance: self._choose("appearance", appearance))
        self.limit.changed.connect(lambda limit: self._choose("limit", limit or None))
        self.source.changed.connect(self._follow)

    def links(self, view: View) -> list[Connection]:
        with quietly(self.source):
            followed = view.seeding.followed
            self.source.value = followed if followed in self.source.choices else None
        return [
            (view.tree_changed, self._show_choices),
            (view.seeding.label_changed, self._show_label),
            (view.marks_changed, self._show_label),
            (view.pointer.tool_changed, self._show_label),
        ]

    def _rename(self, name: str) -> None:
        """The letters of one name are one undo step, which ends when the box is left."""
        work, label = self.view.annotations, self.view.seeding.label
        named = work.names | {label: name.strip()}
        with work.step(stroke=True):
            work.change(names={other: text for other, text in named.items() if text})

    def _end_name(self) -> None:
        if self._view is not None:
            self._view.annotations.end_step()

    def _set_background(self, is_background: bool) -> None:
        self.view.editor.set_background(self.view.seeding.label, is_background)

    def _choose(self, name: str, value: Any) -> None:
        setattr(self.view.annotations, name, value)

    def _follow(self, layer: Any) -> None:
        if self._view is None:
            return
        try:
            self.view.seeding.follow(layer)
        except ValueError as error:
            self.source.value = None
            report_error(error)

    def _show_choices(self) -> None:
        with quietly(self.method, self.limit):
            self.method.value, self.method.enabled = (
                self.view.document.weighs_appearance,
                self.view.document.has_image,
            )
            self.limit.value = self.view.annotations.limit or 0

    def _show_label(self) -> None:
        view, label = self.view, self.view.seeding.label
        with quietly(self.number, self.class_name, self.background, self.click):
            self.click.value = view.pointer.tool == "assign"
            self.number.value, name = min(label, self.number.max), view.annotations.names.get(label, "")
            if name != self.class_name.value.strip():  # or a space could not be typed
                self.class_name.value = name
            self.background.value = label in view.annotations.backgrounds
        self.class_name.enabled = self.background.enabled = label > 0
        red, green, blue, alpha = (round(255 * part) for part in view.seeding.colour)
        style = f"background: rgba({red}, {green}, {blue}, {alpha}); border-radius: 3px;"
        if style != self.swatch.native.styleSheet():
            self.swatch.native.setStyleSheet(style)
