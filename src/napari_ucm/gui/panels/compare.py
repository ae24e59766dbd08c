"""The "Compare methods" widget: the papers' rivals beside our hierarchy, at one region count."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels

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
from ..layers.owner import is_users_image, list_events
from ..showing import add_view, open_view
from ..view import find_view
from ..work.tasks import Runner
from ..work.warm_up import warm_display
from . import controls as ui
from .displays import Cell, ListTable
from .score_displays import ARROWS, TruthMenu

Method = Callable[[Array, int], Array | Hierarchy]

OURS, ALL = "Ours", "All four"
RIVALS: dict[str, Method] = {
    "Mean Shift": baselines.mean_shift,
    "Felzenszwalb": baselines.felzenszwalb_regions,
    "Normalized Cuts": baselines.normalized_cuts,
    "Borůvka pyramid": lambda photo, _: baselines.boruvka_pyramid(photo),
}
COLUMNS = {"covering": "Cover", "pri": "PRI", "vi": "VI", "boundary_f": "F"}
RUN_HELP = "Add a layer for the rival, and one for ours: the live hierarchy, or else the photo detector's."
_MADE_HERE = "_ucm_compared"


class Rival(NamedTuple):
    labels: Array  # as made, whatever happens to the layer afterwards
    layer: Labels


class CompareMethods(ui.Panel):
    """`results` holds each method's labels and layer, and `scores` what the table shows."""

    needs_view = False

    def __init__(self, napari_viewer: Any) -> None:
        self.viewer = viewer = unwrapped(napari_viewer)
        self.results, self.scores = dict[str, Rival](), dict[str, dict[str, float]]()
        self._scorer, self._problem, self.note = Runner(), "", ui.Note()
        self.image = ui.LayerChoice(viewer, lambda one: is_users_image(one) and one.ndim == 2, "A 2D image.")
        self.image.changed.connect(self._image_changed)
        self.image.follow_data()
        self.truth = TruthMenu(viewer, lambda layer: layer is self.image.value or hasattr(layer, _MADE_HERE))
        self.method = ui.choice([ALL, *RIVALS])
        tip = "Every method is asked for this many. Felzenszwalb can only come near it."
        self.regions = ui.number(tip, self._start_over, min=1, max=MOST_REGIONS)
        self.ignore_zero = ui.check("Ignore the truth's 0", action=self._score)
        self.run_button = ui.button("Compare", RUN_HELP, self.run)
        titles = [f"{title} {ARROWS[MEASURES[measure].better]}" for measure, title in COLUMNS.items()]
        self.table = ListTable({"Method": None} | dict.fromkeys(["Count", *titles], 50), len(RIVALS) + 2)
        self.table.setMinimumWidth(360)
        form = {"Image": self.image, "Truth": self.truth, "Rival": self.method, "Regions": self.regions}
        super().__init__(ui.form(form), self.ignore_zero, self.run_button, self.note, self.table)
        self.margins = (6, 4, 6, 4)
        ui.put(self.regions, 20)
        self.table.clicked.connect(lambda index: self._show_only(list(self.results)[index.row()]))
        self.truth.ticked.connect(self._score)
        self.lasting.on(self._show_state, self.runner.changed)
        self.lasting.on(self._layers_changed, *list_events(viewer))
        self._image_changed()

    @property
    def busy(self) -> bool:
        return self.runner.busy or self._scorer.busy

    def let_go(self) -> None:
        super().let_go()
        self._scorer.cancel()

    def run(self) -> None:
        """Run the chosen rival and ours, in the background; or cancel that."""
        layer, regions = self.image.value, self.regions.value
        if self.runner.busy:
            self.runner.cancel()
            return
        if layer is None:
            raise ValueError("Open a 2D image first.")
        data, view = finest(layer), find_view(layer)
        check_size(tuple(data.shape[:2]))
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

        self.runner.start(work, lambda made: self._add(layer, made))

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
                layer = add_view(open_view(tree.document, self.viewer)).regions_layer
                setattr(layer, _MADE_HERE, True)
            self.results[name] = Rival(labels, layer)
        self._show_only(list(made)[-1])
        self._score()

    def _show_only(self, name: str) -> None:
        """Labels on top of each other cannot be read."""
        view = find_view(self.image.value)
        for layer in self.viewer.layers:
            if hasattr(layer, _MADE_HERE) or layer in (*self.truth.chosen, view and view.regions_layer):
                layer.visible = layer is self.results[name].layer

    def _score(self) -> None:
        name = self.image.value and self.image.value.name
        self.truth.update(lambda layer: layer.metadata.get(TRUTH_OF, name) == name)
        results, truths, image = dict(self.results), self.truth.chosen, self.image.value
        ignore, self._problem = 0 if self.ignore_zero.value else None, ""

        def work(_: Progress) -> dict[str, dict[str, float]]:
            truth = Truth(people, ignore)
            return {name: compare(result.labels, truth).to_dict(COLUMNS) for name, result in results.items()}

        self._scorer.cancel()
        try:
            if results and truths:
                grid = geometry_of(image), finest(image).shape[:2]
                people = [on_grid(require_labels(one), *grid) for one in truths]
                self._scorer.start(work, self._show_scores)
        except ValueError as error:
            self._problem = str(error)
        self._show_scores({})

    def _show_scores(self, scores: dict[str, dict[str, float]]) -> None:
        self.scores, results = scores, list(self.results.items())

        def cells(row: int) -> list[Cell]:
            name, result = results[row]
            texts = [Cell(f"{scores[name][m]:.3f}" if scores else "–", MEASURES[m].meaning) for m in COLUMNS]
            return [Cell(name), Cell(str(result.labels.max())), *texts]

        self.table.show_rows(len(results), cells)
        self._show_state()

    def _show_state(self) -> None:
        self.run_button.text = "Cancel" if self.runner.busy else "Compare"
        if self.image.value is None:
            self.note.say("Open a 2D image.")
        elif self.runner.busy:
            self.note.say(f"{self.runner.step}…")
        elif not self.truth.chosen:
            self.note.say("For scores, choose labels layers as the truth.")
        else:
            self.note.say(self._problem or ("Click a row to see its layer." if self.results else ""))

    def _start_over(self) -> None:
        """Scores at another count, or of another image, cannot be compared. Their layers stay."""
        self.runner.cancel()
        self.results = {}
        self._score()

    def _image_changed(self) -> None:
        self.truth.choose([])
        self._start_over()

    def _layers_changed(self) -> None:
        self.results = {name: one for name, one in self.results.items() if one.layer in self.viewer.layers}
        self._score()
