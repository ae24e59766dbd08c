"""The Pick tool's choice of model, and what it is waiting for."""

from magicgui.widgets import ComboBox, Container
from napari.utils.notifications import show_error

from ...detectors.clicks.models import TITLES
from ..tools.pick_models import MODELS
from .controls import form, note, quietly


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
