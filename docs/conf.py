"""Sphinx's settings. The site is the README, the changelog and this folder."""

import re
import shutil
from pathlib import Path
from typing import Any

project = "napari-ucm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst"]
myst_heading_anchors = 4
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
html_theme, html_title = "furo", project
html_show_copyright = html_copy_source = False


def add_contents(_: Any, page: str, text: list[str]) -> None:
    """The sidebar lists the pages in the order of the README's table."""
    if page == root_doc:
        pages = dict.fromkeys(re.findall(r"\]\(([\w/-]+)\.(?:md|rst)\)", text[0].partition("## Manual")[2]))
        text[0] += "\n".join(["\n```{toctree}", ":hidden:", *pages, "```\n"])


def add_front_page(app: Any, error: Exception | None) -> None:
    if error is None:
        shutil.copyfile(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app: Any) -> None:
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_front_page)
