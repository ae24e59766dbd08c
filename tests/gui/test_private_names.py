import ast
import re
import sys
from pathlib import Path

import numpy as np
from oracles import smooth_noise
from windows import Mouse, answer, press

from napari_ucm.gui import private
from napari_ucm.gui.launch import open_dock


def test_the_widget_works_with_a_napari_that_lacks_every_private_name(window, monkeypatch):
    # napari needs those names itself, so it is our side that asks for others.
    renamed, originals = {"__package__": private.__package__, "__name__": "renamed"}, dict(vars(private))
    exec(re.sub(r"\b_(?=[a-z])", "_gone_", Path(private.__file__).read_text(encoding="utf-8")), renamed)
    for module in [module for name, module in sys.modules.items() if name.startswith("napari_ucm.gui")]:
        for name, value in list(vars(module).items()):
            if callable(value) and value is originals.get(name) and value.__module__ == private.__name__:
                monkeypatch.setattr(module, name, renamed.get(name, value))
    dock, mouse = open_dock(window), Mouse(window)
    window.add_image(smooth_noise((50, 60)))
    dock.inputs.detector.value = "gradient"
    press(dock.inputs.run)
    view, dock.level.regions.value, dock.level.outlines.value = dock.view, 6, True
    assert hasattr(view.regions_layer, "_gone_calculate_contour")
    assert np.array_equal(view.regions_layer.data, view.tree.cut(regions=6))
    assert 0 < np.mean(view.regions_layer._slice.image.view > 0) < 0.5
    press(dock.toolbar.buttons["seeds"])
    mouse.drag((10, 10), (15, 15))
    view.seeding.drop_unfinished_stroke()
    assert (view.regions_layer.data == 1).all()
    press(dock.toolbar.buttons["erase"])
    mouse.drag((30, 30), (35, 35))
    assert view.regions_layer.data[32, 32] == 0
    window.layers.clear()
    answer(window, "Discard")


def test_no_other_file_reaches_into_an_object():
    not_naparis, found = {"_replace", "_asdict", "_fields", "_make", "_internal"}, []
    for path in set(Path(private.__file__).parent.rglob("*.py")) - {Path(private.__file__)}:
        for node in ast.walk(ast.parse(text := path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                if (
                    node.attr not in not_naparis
                    and f"self.{node.attr}" not in text
                    and f"def {node.attr}" not in text
                ):
                    found.append(f"{path.name}: {ast.unparse(node)}")
            elif isinstance(node, ast.ImportFrom) and re.match(r"napari\b.*\._", node.module or ""):
                found.append(f"{path.name}: {node.module}")
    assert found == []
