"""The tool bar, with the hint and the options of the tool that is on."""

from collections.abc import Callable
from functools import partial
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, FloatSpinBox, Label, LineEdit, SpinBox
from napari.layers import Labels, Points
from napari.utils.notifications import show_error

from ...detectors.clicks.models import TITLES
from ..layers.owner import is_result
from ..tools.drawing import Brush
from ..tools.pick import MODELS
from ..tools.pointer import TOOLS
from ..tools.regions import Assign
from ..view import View
from ..work.tasks import report_error
from .controls import LayerChoice, ViewPanel, button, folded, form, narrow, note, quietly, row


class PickOptions(Container):
    def __init__(self) -> None:
        self.model = ComboBox(
            label="Model",
            choices=[(title, name) for name, title in TITLES.items()],
            value=MODELS.name,
            tooltip="SAM 2.1 takes fewer clicks. It needs the sam extra, a download, and more time.",
        )
        self.notice = note("")
        super().__init__(widgets=[form(self.model), self.notice], labels=False)
        self.margins, self.notice.visible = (0, 0, 0, 0), False
        self.model.changed.connect(self._choose)
        MODELS.changed.connect(self._show_model)
        MODELS.announced.connect(self._announce)
        self.native.destroyed.connect(self._unlink)

    def _unlink(self) -> None:
        MODELS.changed.disconnect(self._show_model)
        MODELS.announced.disconnect(self._announce)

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


ROWS = ("split", "merge", "cut", "delete"), ("pick", "brush", "erase", "release")
IDLE_HELP = "Edited regions become objects, outlined in white. The slider leaves them as they are."


class EditPanel(ViewPanel):
    def __init__(self) -> None:
        self.tools = {
            name: button(tool.title, tool.help, partial(self._toggle, name), checkable=True)
            for name, tool in TOOLS.items()
            if any(name in names for names in ROWS)
        }
        self.help = note(IDLE_HELP)
        self.brush_size = SpinBox(label="Size", min=1, max=2000, step=1, tooltip="The diameter, in pixels.")
        self._brush_row, self.pick_options = form(self.brush_size), PickOptions()
        self.undo = button(
            "Undo", "Ctrl+Z. One history covers pixels, classes and filters.", lambda: self.view.undo()
        )
        self.redo = button("Redo", "Ctrl+Shift+Z", lambda: self.view.redo())
        self.clear_all = button(
            "Clear",
            "Release all objects that are not locked. This can be undone.",
            lambda: self.view.clear("objects"),
        )
        rows = (row(*(self.tools[name] for name in names if name in self.tools)) for names in ROWS)
        super().__init__(
            *rows, self.help, self._brush_row, self.pick_options, row(self.undo, self.redo, self.clear_all)
        )
        self._brush_row.visible = self.pick_options.visible = False
        self.brush_size.changed.connect(lambda size: setattr(self.view.pointer, "brush_size", size))

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [(view.pointer.tool_changed, self._show_tool), (view.marks_changed, self._show_history)]

    def _toggle(self, name: str) -> None:
        self._show_tool()  # as it stays, if the tool is refused
        self.view.pointer.tool = None if self.view.pointer.tool == name else name

    def _show_tool(self) -> None:
        pointer = self.view.pointer
        for name, control in self.tools.items():
            control.native.setChecked(name == pointer.tool)
        self.help.value = TOOLS[pointer.tool].help if pointer.tool in self.tools else IDLE_HELP
        self._brush_row.visible = isinstance(pointer.active, Brush)
        self.pick_options.visible = pointer.tool == "pick"
        with quietly(self.brush_size):
            self.brush_size.value = min(pointer.brush_size, self.brush_size.max)

    def _show_history(self) -> None:
        work = self.view.annotations
        self.undo.enabled, self.redo.enabled = bool(work.done), bool(work.undone)
        self.clear_all.enabled = work.has("objects", "shelved")


SEEDS_HELP = "Label things with a few strokes, or with a click each."
PAINT_HELP = "Give each thing a stroke of its own label, and the background too. M: new label. Ctrl+Z: undo."


class SeedsPanel(ViewPanel):
    def __init__(self, viewer: Any) -> None:
        self.paint = button(
            "Paint seeds", "Strokes spread to the regions nearest to them.", self._paint, checkable=True
        )
        self.click = button(
            "Click regions", "Give whole regions a label, which does not spread.", self._click, checkable=True
        )
        self.number = SpinBox(
            min=0, max=2**31 - 1, value=1, step=1, tooltip="The label to paint with. 0 erases."
        )
        self.number.max_width = 90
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
        self.method = narrow(
            ComboBox(
                label="Spread",
                choices=[("To the nearest seed", False), ("By appearance too", True)],
                tooltip="The nearest seed in the hierarchy suits cells. Appearance is much better on photos.",
            )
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
            lambda layer: isinstance(layer, Points | Labels) and not is_result(layer),
            optional="The brush only",
            label="From",
            tooltip="Also take seeds from points, or from labels such as detected nuclei.",
        )
        self.help = note(SEEDS_HELP)
        self.clear_all = button(
            "Clear", "Remove all seeds. This can be undone.", lambda: self.view.clear("seeds")
        )
        controls = form(
            row(self.swatch, self.number, self.new, self.clear_all, label="Label"),
            row(self.class_name, self.background, label="Name"),
        )
        self._details = controls
        self._has_begun = False
        super().__init__(
            row(self.paint, self.click),
            self.help,
            self._details,
            folded("Options", form(self.method, self.limit, self.source)),
        )
        self._details.visible = False
        self.number.changed.connect(lambda label: setattr(self.view.seeding, "label", label))
        self.class_name.changed.connect(self._rename)
        self.class_name.native.returnPressed.connect(self.native.setFocus)  # keys go to the canvas again
        self.class_name.native.editingFinished.connect(self._end_name)
        self.background.changed.connect(self._set_background)
        self.method.changed.connect(lambda appearance: self._choose("appearance", appearance))
        self.limit.changed.connect(lambda limit: self._choose("limit", limit or None))
        self.source.changed.connect(self._follow)

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        with quietly(self.source):
            followed = view.seeding.followed
            self.source.value = followed if followed in self.source.choices else None
        tools = (
            view.pointer.tool_changed,
            view.seeding.brush_changed,
            view.viewer.layers.selection.events.active,
        )
        return [
            (view.tree_changed, self._show_choices),
            (view.seeding.brush_changed, self._show_label),
            (view.marks_changed, self._show_label),
            *((signal, self._show_tool) for signal in tools),
        ]

    def _paint(self) -> None:
        if self.paint.native.isChecked():
            self.view.seeding.start_painting()
        else:
            self.view.seeds_layer.mode = "pan_zoom"

    def _click(self) -> None:
        if self.click.native.isChecked():
            self.view.seeding.start_clicking()
        else:
            self.view.pointer.tool = None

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
        with quietly(self.number, self.class_name, self.background):
            self.number.value, name = min(label, self.number.max), view.annotations.names.get(label, "")
            if name != self.class_name.value.strip():  # or a space could not be typed
                self.class_name.value = name
            self.background.value = label in view.annotations.backgrounds
        self.class_name.enabled = self.background.enabled = label > 0
        red, green, blue, alpha = (round(255 * part) for part in view.seeding.colour)
        style = f"background: rgba({red}, {green}, {blue}, {alpha}); border-radius: 3px;"
        if style != self.swatch.native.styleSheet():
            self.swatch.native.setStyleSheet(style)

    def _show_tool(self) -> None:
        clicking = self.view.pointer.tool == "assign"
        self.paint.native.setChecked(self.view.seeding.is_painting)
        self.click.native.setChecked(clicking)
        self._has_begun |= clicking or self.view.seeding.layer is not None  # a newcomer sees two buttons
        self._details.visible = self._has_begun
        self.help.value = Assign.help if clicking else PAINT_HELP if self._has_begun else SEEDS_HELP
