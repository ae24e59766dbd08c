"""Draw the pictures of the first tutorial, from the tutorial's own code. It opens a window."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image
from qtpy.QtTest import QTest

from napari_ucm.gui.launch import open_dock

DOCS = Path(__file__).resolve().parents[1] / "docs"

if __name__ == "__main__":
    page = (DOCS / "contours.md").read_text("utf-8")
    names: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), names)
    panels = [colormaps["inferno"](names[name] / names[name].max()) for name in ("edges", "owt", "strengths")]
    panels.append(colormaps["turbo"](names["labels"] * 0.618 % 1))
    strip = np.hstack(
        [np.pad(panel[..., :3], [(0, 0), (2, 2), (0, 0)], constant_values=1) for panel in panels]
    )
    Image.fromarray(np.uint8(255 * strip)).quantize(128).save(DOCS / "images/contours.png", optimize=True)

    view = names["view"]
    view.viewer.window.resize(1366, 768)
    dock = open_dock(view.viewer)
    dock.tabs.open("Correct")
    QTest.qWait(3000)
    view.viewer.reset_view()
    view.maps.step = "UCM"
    view.pointer.pixel = (100, 100)
    view.pointer.hovered.emit()
    QTest.qWait(300)
    shot = view.viewer.screenshot(canvas_only=False, flash=False)[..., :3]
    Image.fromarray(shot).quantize(200).save(DOCS / "images/tree.png", optimize=True)
