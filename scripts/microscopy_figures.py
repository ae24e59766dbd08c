"""Draw the pictures of the membrane and nucleus tutorials, from the tutorials' own code."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"


def variables(page: str) -> dict[str, Any]:
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)
    names: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(blocks), names)
    return names


def outlines(labels: np.ndarray) -> np.ndarray:
    return (np.diff(labels, axis=0, append=labels[-1:]) | np.diff(labels, append=labels[:, -1:])) != 0


def draw(name: str, image: np.ndarray, *cuts: np.ndarray) -> None:
    """The image, and beside it the outlines of each cut."""
    grey = np.interp(image, np.percentile(image, (1, 99.5)), (0, 31)).astype(np.uint8)
    outlined = [np.where(outlines(cut), 32, grey) for cut in cuts]
    panels = [np.pad(panel, [(0, 0), (2, 2)], constant_values=31) for panel in (grey, *outlined)]
    picture = Image.fromarray(np.hstack(panels))
    picture.putpalette([*np.repeat(np.linspace(0, 255, 32).astype(int), 3).tolist(), 255, 170, 0])
    picture.save(DOCS / "images" / name, optimize=True)


if __name__ == "__main__":
    walls, nuclei = variables("tutorial-membranes.md"), variables("tutorial-nuclei.md")
    draw("membranes.png", walls["image"], walls["tree"].cut(0), walls["labels"])
    draw("membranes-learned.png", walls["second"], walls["before"], walls["after"])
    draw("nuclei.png", nuclei["image"], nuclei["tree"].cut(1), nuclei["tree"].cut())
