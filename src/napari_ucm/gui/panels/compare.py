"""The "Compare methods" widget: the papers' rivals beside our hierarchy, at one region count."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Container, SpinBox, Table
from napari.layers import Image, Labels, Layer
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QStyledItemDelegate

from ... import baselines
from ...api.building import segment
from ...api.hierarchy import Hierarchy
from ...api.scoring import compare
from ...core.arrays import Array
from ...core.progress import Progress
from ...editing.source import Source
from ...image.geometry import Geometry
from ...metrics.measures import MEASURES
from ...metrics.truth import Truth
from ...papers.rivals import MOST_REGIONS, check_size
from ..layers.geometry import TRUTH_OF, finest, geometry_of, on_grid, require_labels, unwrapped
from ..layers.owner import Connections, is_result, may_hold_labels
from ..showing import add_view, new_view
from ..view import find_view
from ..work.tasks import Runner
from ..work.warm_up import warm_display
from .controls import LayerChoice, button, form, narrow, note, row, when_destroyed
from .score_displays import ARROWS, TruthMenu
from .scores import TRUTH_NAME

Method = Callable[[Array, int], Array | Hierarchy]

OURS, ALL = "Ours", "All four"
RIVALS: dict[str, Method] = {
    "Mean Shift": baselines.mean_shift,
    "Felzenszwalb": baselines.felzenszwalb_regions,
    "Normalized Cuts": baselines.normalized_cuts,
    "Borůvka pyramid": lambda photo, _: baselines.boruvka_pyramid(photo),
}
COLUMNS = {"covering": "Cover", "pri": "PRI", "vi": "VI", "boundary_f": "F"}
RUN_HELP = (
    "Add a layer for the rival, and one for ours: the image's live hierarchy, or else the photo detector's."
)
_MADE_HERE = "_ucm_compared"


class Result(NamedTuple):
    labels: Array  # as made, whatever happens to the layer afterwards
    layer: Labels


class CompareMethods(Container):
    """`results` holds each method's labels and layer, and `scores` what the table shows."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(labels=False)
        self.viewer = unwrapped(napari_viewer)
        self.results: dict[str, Result] = {}
        self.scores: dict[str, dict[str, float]] = {}
        self._runner, self._scorer, self._user_chose_truth = Runner(), Runner(), False
        self._data: Any = None
        self._problem = ""
        self._build()
        self.image.changed.connect(self._image_changed)
        self.regions.changed.connect(self._start_over)
        self.truth.ticked.connect(self._truth_ticked)
        self.ignore_zero.changed.connect(self._score)
        self.table.native.cellClicked.connect(lambda line, _: self._show_only(list(self.results)[line]))
        self._runner.progressed.connect(lambda step: self._say(f"{step}…"), max_args=1)
        self._runner.busy_changed.connect(self._show_busy)
        events = self.viewer.layers.events
        self._links = Connections(
            *((each, self._layers_changed) for each in (events.inserted, events.removed, events.renamed))
        )
        when_destroyed(self, self._stop)
        self._image_changed()

    def _build(self) -> None:
        self.image = LayerChoice(
            self.viewer, _is_photo, follows_data=True, name="image", label="Image", tooltip="A 2D image."
        )
        self.truth = TruthMenu()
        self.method = narrow(ComboBox(name="method", label="Rival", choices=[ALL, *RIVALS]))
        self.regions = SpinBox(name="regions", label="Regions", value=20, min=1, max=MOST_REGIONS)
        self.regions.tooltip = "Every method is asked for this many. Felzenszwalb can only come near it."
        self.ignore_zero = CheckBox(name="ignore_zero", text="Ignore the truth's 0")
        self.run_button = button("Compare", RUN_HELP, self._run_or_cancel)
        self.table, self.note = Table(name="table"), note()
        table = self.table.native
        table.setItemDelegate(QStyledItemDelegate(table))  # magicgui's would reformat the numbers
        table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        table.horizontalHeader().setMinimumSectionSize(20)
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        table.verticalHeader().sectionClicked.connect(lambda line: table.cellClicked.emit(line, 0))
        table.setMinimumWidth(table.fontMetrics().horizontalAdvance("Normalized Cuts" + "  Regions  " * 5))
        line_height = table.fontMetrics().height() + 6
        table.verticalHeader().setMinimumSectionSize(line_height)
        table.verticalHeader().setDefaultSectionSize(line_height)
        table.setMinimumHeight((len(RIVALS) + 2) * line_height + 8)
        choices = form(self.image, row(self.truth, label="Truth"), self.method, self.regions)
        self.extend([choices, self.ignore_zero, self.run_button, self.note, self.table])

    @property
    def busy(self) -> bool:
        return self._runner.busy or self._scorer.busy

    def run(self) -> None:
        """Run the chosen rival and ours, in the background."""
        layer, regions = self.image.value, self.regions.value
        if layer is None:
            raise ValueError("Open a 2D image first.")
        data, view = finest(layer), find_view(layer)
        check_size(tuple(data.shape[:2]))
        if data is not self._data:
            self._data = data
            self._start_over()
        live = view.tree if view and view.is_ready and view.document.shape == tuple(data.shape[:2]) else None
        methods: dict[str, Method] = {OURS: lambda photo, n: (live or segment(photo, "photo")).cut(regions=n)}
        methods |= {name: rival for name, rival in RIVALS.items() if self.method.value in (name, ALL)}

        def work(progress: Progress) -> dict[str, tuple[Array, Hierarchy | None]]:
            photo, made = np.asarray(data), {}
            for done, (name, method) in enumerate(methods.items()):
                progress(name, done / len(methods))
                found = method(photo, regions)
                tree = found if isinstance(found, Hierarchy) else None
                made[name] = np.asarray(found if tree is None else tree.cut(regions=regions)), tree
            warm_display()
            return made

        self._runner.start(work, lambda made: self._add(layer, made))

    def _run_or_cancel(self) -> None:
        if self._runner.busy:
            self._runner.cancel()
        else:
            self.run()

    def _add(self, image: Image, made: dict[str, tuple[Array, Hierarchy | None]]) -> None:
        for name, (labels, tree) in made.items():
            if name in self.results and np.array_equal(labels, self.results[name].labels):
                continue
            count, geometry = int(labels.max()), geometry_of(image)
            if tree is None:
                layer = Labels(labels.copy(), name=f"{name} ({count})", opacity=0.45, **geometry)
                setattr(layer, _MADE_HERE, True)  # before the list of truths hears of it
                self.viewer.add_layer(layer)
            else:
                tree.source = Source(name, geometry=Geometry.of_layer("YX", geometry))
                tree.annotations.regions = count
                layer = add_view(new_view(tree.document, self.viewer, None)).regions_layer
                setattr(layer, _MADE_HERE, True)
            self.results[name] = Result(labels, layer)
        self._show_only(list(made)[-1])
        self._score()

    def _show_only(self, name: str) -> None:
        """Labels on top of each other cannot be read."""
        view = find_view(self.image.value)
        for layer in self.viewer.layers:
            if hasattr(layer, _MADE_HERE) or layer in (*self.truth.chosen, view and view.regions_layer):
                layer.visible = layer is self.results[name].layer

    def _score(self) -> None:
        results, truths, image = dict(self.results), self.truth.chosen, self.image.value
        ignore = 0 if self.ignore_zero.value else None

        def work(_: Progress) -> dict[str, dict[str, float]]:
            truth = Truth(people, ignore)
            return {name: compare(result.labels, truth).to_dict(COLUMNS) for name, result in results.items()}

        self._scorer.cancel()
        self._problem = ""
        self._show_scores({})
        if results and truths:
            try:
                people = [
                    on_grid(require_labels(one), geometry_of(image), finest(image).shape[:2])
                    for one in truths
                ]
            except ValueError as error:
                self._problem = str(error)
                self._show_busy()
            else:
                self._scorer.start(work, self._show_scores)

    def _show_scores(self, scores: dict[str, dict[str, float]]) -> None:
        self.scores = scores
        self.table.value = {
            "data": [
                [str(result.labels.max()), *(f"{scores[name][m]:.3f}" if scores else "–" for m in COLUMNS)]
                for name, result in self.results.items()
            ],
            "index": list(self.results),
            "columns": [
                "Count",
                *(f"{title} {ARROWS[MEASURES[m].better]}" for m, title in COLUMNS.items()),
            ],
        }
        for column, measure in enumerate(COLUMNS, 1):
            self.table.native.horizontalHeaderItem(column).setToolTip(MEASURES[measure].meaning)
        self._show_busy()

    def _show_busy(self) -> None:
        self.run_button.text = "Cancel" if self._runner.busy else "Compare"
        if self._runner.busy:
            return
        if self.image.value is None:
            self._say("Open a 2D image.")
        elif not self.truth.chosen:
            self._say("For scores, choose labels layers as the truth.")
        else:
            self._say(self._problem or ("Click a row to see its layer." if self.results else ""))

    def _say(self, text: str) -> None:
        self.note.value = text

    def _start_over(self) -> None:
        """Scores at another count, or of another image, cannot be compared. Their layers stay."""
        self._runner.cancel()
        self.results = {}
        self._score()

    def _image_changed(self) -> None:
        self._user_chose_truth = False
        self._offer_truths()
        self._start_over()

    def _truth_ticked(self) -> None:
        self._user_chose_truth = True
        self._score()

    def _layers_changed(self) -> None:
        before = list(self.results), self.truth.chosen
        self.results = {name: one for name, one in self.results.items() if one.layer in self.viewer.layers}
        self._offer_truths()
        if before != (list(self.results), self.truth.chosen):
            self._score()

    def _offer_truths(self) -> None:
        """Until the user ticks others: this image's people, or else the layers that are named as truth."""
        image = self.image.value
        offered = [
            layer
            for layer in self.viewer.layers
            if may_hold_labels(layer) and layer is not image and not hasattr(layer, _MADE_HERE)
        ]
        people = [layer for layer in offered if image and layer.metadata.get(TRUTH_OF) == image.name]
        named = [
            layer for layer in offered if TRUTH_OF not in layer.metadata and TRUTH_NAME.search(layer.name)
        ]
        renamed = self.truth.chosen if self.results else []
        self.truth.offer(
            offered, self.truth.chosen if self._user_chose_truth else people or named[-1:] or renamed
        )

    def _stop(self) -> None:
        self._links.clear()
        self._runner.busy_changed.disconnect()
        self._runner.cancel()
        self._scorer.cancel()


def _is_photo(layer: Layer) -> bool:
    return isinstance(layer, Image) and layer.ndim == 2 and not is_result(layer)
