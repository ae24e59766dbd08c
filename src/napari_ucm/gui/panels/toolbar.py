"""The tool bar, with the hint and the options of the tool that is on."""

from functools import partial
from typing import Any

from magicgui.widgets import Label, Widget
from napari.layers import Points
from qtpy.QtCore import Qt

from ...detectors.clicks.models import TITLES
from ..layers.owner import may_hold_labels
from ..tools.drawing import Polygon, has_nuclei
from ..tools.pick import MODELS
from ..tools.pointer import TOOLS, is_drawable
from ..tools.tool import Keys
from ..view import View
from . import controls as ui

TARGETS = {
    False: ("Cells", "The tools correct the cells."),
    True: ("Nuclei", "Show the nuclei that the cells grew from, and correct those. The table follows."),
}
LINKING = ("link", "divide", "unlink")
BUTTON_OF: dict[str | None, str] = {"assign": "seeds", "divide": "link", "unlink": "link"}
HINT_WIDTH = 352  # in the narrowest dock
FIRST_ROW = 6  # buttons; the tools that change regions come before those that make objects


class ToolBar(ui.Panel):
    """`options_of` has the controls that are shown while a tool is on."""

    def __init__(self, viewer: Any) -> None:
        tips = {name: (tool.title, f"{tool.title} ({tool.key})\n{tool.help}") for name, tool in TOOLS.items()}
        named = [(name, tip) for name, tip in tips.items() if TOOLS[name].key]
        self._rows = [ui.Toggles(dict(part), self.take) for part in (named[:FIRST_ROW], named[FIRST_ROW:])]
        self.buttons = self._rows[0].buttons | self._rows[1].buttons
        self.target, self.hint = ui.Toggles(TARGETS, self.setter("pointer.on_nuclei")), ui.Note()
        self.hint.native.setAlignment(Qt.AlignmentFlag.AlignTop)
        tip = "The diameter, in pixels. Keys: [ and ]"
        self.brush_size = ui.number(tip, self.setter("pointer.brush_size"), min=1, max=2000)
        self.pick, self.seeds = PickOptions(), SeedOptions(viewer)
        modes = {mode: (text, "") for mode, text in Polygon.MODES.items()}
        self.polygon = ui.Toggles(modes, self._choose_mode)
        self.linking = ui.Toggles({name: (TOOLS[name].title, "") for name in LINKING}, self.take)
        self.options_of: dict[str | None, Widget] = {
            "pick": self.pick,
            "polygon": self.polygon.row,
            **dict.fromkeys(("brush", "erase"), ui.form({"Size": self.brush_size})),
            **dict.fromkeys(("seeds", "assign"), self.seeds),
            **dict.fromkeys(LINKING, self.linking.row),
        }
        rows = (each.row for each in (self.target, *self._rows))
        super().__init__(*rows, self.hint, *dict.fromkeys(self.options_of.values()))

    def bind(self, view: View) -> None:
        view.pointer.listen(self.native.isVisible)
        chosen = view.viewer.layers.selection.events.active
        self.follow(self._show, view.pointer.tool_changed, view.tree_changed, view.tracking.changed, chosen)

    def appeared(self) -> None:
        """The hint gets the height of the longest, in the theme's font, so that all below it holds still."""
        label, shown, heights = self.hint.native, self.hint.value, []
        for tool in TOOLS.values():
            label.setText(tool.help)
            heights.append(label.heightForWidth(HINT_WIDTH))
        label.setFixedHeight(max(heights))
        label.setText(shown)

    def unlink(self) -> None:
        if self._view is not None:
            self._view.pointer.listen(None)
        super().unlink()

    def keys(self) -> Keys:
        view = self.view
        offered = (name for name in self.buttons if TOOLS[name].suits(view))
        keys: Keys = {TOOLS[name].key: partial(self.take, name) for name in offered}
        if view.pointer.tool is None:
            keys["Esc"] = view.pointer.active.deselect
        return keys | {"Ctrl+Z": view.undo, "Ctrl+Shift+Z": view.redo} | view.pointer.active.keys()

    def take(self, name: str | None) -> None:
        view = self.view
        if name not in view.pointer.tools:
            raise ValueError(f"{TOOLS[name].title} works on the cells. Choose Cells above the tool bar.")
        view.pointer.take_keys()
        view.pointer.tool = name
        is_photo = view.document.source.settings.detector == "photo" and name != "brush"
        draws_objects = name in ("pick", "polygon", "brush") and (view.current_class or is_photo)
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
            each.show(BUTTON_OF.get(pointer.tool, pointer.tool))
        self.linking.show(pointer.tool)
        for name, control in self.buttons.items():
            control.native.setHidden(not TOOLS[name].suits(view))
            control.enabled = name in pointer.tools
        self.target.row.visible = pointer.on_nuclei or has_nuclei(view)
        self.target.show(pointer.on_nuclei)
        self.hint.value = pointer.active.hint
        if is_drawable(active):
            self.hint.value = f"napari has the keys while {active.name} is active. Click a tool for ours."
        for options in self.options_of.values():
            options.native.setVisible(options is self.options_of.get(pointer.tool))
        self.polygon.show(pointer.active.mode if isinstance(pointer.active, Polygon) else None)
        ui.put(self.brush_size, min(pointer.brush_size, self.brush_size.max))


class PickOptions(ui.Panel):
    needs_view = False

    def __init__(self) -> None:
        tip = "SAM 2.1 takes fewer clicks. It needs the sam extra, a download, and more time."
        self.model = ui.choice([(title, name) for name, title in TITLES.items()], tip, self._choose)
        self.notice = ui.Note()
        super().__init__(ui.form({"Model": self.model}), self.notice)
        self.lasting.on(self._show, MODELS.changed)
        self.lasting.on(self.notice.say, MODELS.announced)
        self.notice.say("")
        self._show()

    def _choose(self, name: str) -> None:
        try:
            MODELS.choose(name)
        except ImportError as error:
            self._show()
            raise ValueError(str(error)) from error

    def _show(self) -> None:
        ui.put(self.model, MODELS.name)


class SeedOptions(ui.Panel):
    def __init__(self, viewer: Any) -> None:
        self.click = ui.check("Click regions", "Label whole regions, with no spreading.", self._take)
        self.number = ui.number("The label to paint with. 0 erases.", self.setter("seeding.label"))
        self.number.max_width, self.swatch = 80, Label()
        self.swatch.native.setFixedSize(18, 18)
        self.new = ui.button("New", "Take an unused label.", lambda: self.view.seeding.new_label())
        self.class_name = ui.line("The label's class. Enter finishes it.", "class name", self._rename)
        self.background = ui.check("Background", "This label is 0 in the result.", self._set_background)
        self.method = ui.choice(
            [("To the nearest seed", False), ("By appearance too", True)],
            "The nearest seed in the hierarchy suits cells. Appearance is much better on photos.",
            self.setter("annotations.appearance"),
        )
        tip = "Leave regions unlabelled that are farther than this height from every seed."
        self.limit = ui.number(tip, self._set_limit, zero="None", max=1e30, step=0.01)
        self.limit.native.setDecimals(3)
        self.limit.max_width = 400
        tip = "Also take seeds from points, or from labels such as detected nuclei."
        self.source = ui.LayerChoice(viewer, _may_hold_seeds, tip, self._follow, none="The brush only")
        clear = ui.button("Clear", "Remove all seeds. This can be undone.", lambda: self.view.clear("seeds"))
        more = ui.form({"Spread": self.method, "Limit": self.limit, "From": self.source})
        self.more = ui.Fold("Options", more, beside=[self.class_name, self.click])
        super().__init__(ui.row(self.swatch, self.number, self.new, self.background, clear), self.more)
        self.class_name.native.returnPressed.connect(self.native.setFocus)  # keys go to the canvas again
        self.class_name.native.editingFinished.connect(self._end_name)

    def bind(self, view: View) -> None:
        ui.refill(self.source, view.seeding.link.layer, None)
        self.follow(self._show_choices, view.tree_changed)
        changes = view.seeding.label_changed, view.marks_changed, view.pointer.tool_changed
        self.follow(self._show_label, *changes)

    def _rename(self, name: str) -> None:
        """The letters of one name are one undo step, which ends when the box is left."""
        work, label = self.view.annotations, self.view.seeding.label
        named = work.names | {label: name.strip()}
        with work.step(stroke=True):
            work.change(names={other: text for other, text in named.items() if text})

    def _end_name(self) -> None:
        if self._view is not None:
            self._view.annotations.end_step()

    def _take(self, is_clicking: bool) -> None:
        self.view.pointer.tool = "assign" if is_clicking else "seeds"

    def _set_background(self, is_background: bool) -> None:
        self.view.set_background(self.view.seeding.label, is_background)

    def _set_limit(self, limit: float) -> None:
        self.view.annotations.limit = limit or None

    def _follow(self, layer: Any) -> None:
        try:
            if self._view is not None:
                self._view.seeding.follow(layer)
        except ValueError:
            self.source.value = None
            raise

    def _show_choices(self) -> None:
        ui.put(self.method, self.view.document.weighs_appearance)
        ui.put(self.limit, self.view.annotations.limit or 0)
        self.method.enabled = self.view.document.has_image

    def _show_label(self) -> None:
        view, label = self.view, self.view.seeding.label
        ui.put(self.click, view.pointer.tool == "assign")
        ui.put(self.number, min(label, self.number.max))
        ui.put(self.background, label in view.annotations.backgrounds)
        if (name := view.annotations.names.get(label, "")) != self.class_name.value.strip():
            ui.put(self.class_name, name)  # not otherwise, or a space could not be typed
        self.class_name.enabled = self.background.enabled = label > 0
        red, green, blue, alpha = (round(255 * part) for part in view.seeding.colour)
        style = f"background: rgba({red}, {green}, {blue}, {alpha}); border-radius: 3px;"
        if style != self.swatch.native.styleSheet():
            self.swatch.native.setStyleSheet(style)


def _may_hold_seeds(layer: Any) -> bool:
    return isinstance(layer, Points) or may_hold_labels(layer)
