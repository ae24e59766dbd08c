"""Every example in the manual and in a docstring runs."""

import doctest
import importlib
import re
from pathlib import Path

import napari
import pytest
from windows import settle

import napari_ucm as ucm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_DOCTESTS = [path for path in (ROOT / "src").rglob("*.py") if ">>> " in path.read_text("utf-8")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch, qtbot):
    monkeypatch.chdir(tmp_path)
    try:
        exec(
            compile("\n".join(EXAMPLE.findall(page.read_text("utf-8"))), page.name, "exec"),
            {"__name__": "example"},
        )
    finally:
        napari.Viewer.close_all()
        settle()


@pytest.mark.parametrize("path", sorted(WITH_DOCTESTS), ids=lambda path: path.name)
def test_the_examples_in_docstrings(path):
    name = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted > failed == 0


def test_links_between_pages_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_api_reference_covers_every_public_name():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in ucm.__all__ if getattr(ucm, name) and f"`{name}" not in reference] == []
