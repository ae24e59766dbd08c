"""The files about all images of a run: the table, the summary and the HTML report."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import replacing
from ..editing.settings import LEVEL, Settings
from ..io.write.tables import as_text, write_csv
from .collection import Collection
from .members import Member
from .outcomes import NEAR, Card, Outcome, cards_of, mean_scores, ranked
from .recipe import SAMPLED

MOST_PICTURES = 1000  # about 50 MB; browsers struggle with much more
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _naming(member: Member) -> dict[str, str]:
    """The values that name an image in a table."""
    scene = {} if member.scene is None else {"scene": str(member.scene), "scene_name": member.scene_name}
    values = {"file": member.name} | scene
    return {name: text.encode(errors="backslashreplace").decode() for name, text in values.items()}


def join_tables(path: Path, parts: Mapping[Member, Path]) -> None:
    """Copy the rows as text, one image at a time. A column that an image lacks stays empty."""
    columns = dict.fromkeys(["file", *(name for member in parts for name in _naming(member))])
    plain = all(text.isascii() for member in parts for text in _naming(member).values())
    for rows in parts.values():
        with rows.open(encoding="utf-8", newline="") as file:
            marked = file.read(1) == "\ufeff"
            file.seek(3 if marked else 0)
            columns |= dict.fromkeys(next(csv.reader(file), []))
        plain = plain and not marked
    # Excel needs the byte order mark to read anything but ASCII.
    encoding = "ascii" if plain else "utf-8-sig"
    with replacing(path) as partial, partial.open("w", encoding=encoding, newline="") as joined:
        writer = csv.DictWriter(joined, columns)
        writer.writeheader()
        for member, rows in parts.items():
            first = {name: as_text(text) for name, text in _naming(member).items()}
            with rows.open(encoding="utf-8-sig", newline="") as file:
                writer.writerows(row | first for row in csv.DictReader(file))


def write_summary(path: Path, outcomes: Mapping[Member, Outcome]) -> None:
    """A row for each image, also for one that has no regions or that failed."""
    import pandas as pd

    cards = cards_of(list(outcomes.values()))
    warnings, classes = ranked(cards), sorted({name for card in cards.values() for name in card.classes})
    rows = []
    for member, outcome in outcomes.items():
        row: dict[str, Any] = _naming(member)
        if card := outcome.card:
            row["regions"] = card.count
            row |= {f"regions_{name}": card.classes.get(name, 0) for name in classes}
            row |= {"covered": card.covered, **card.averages, **card.scores}
            row |= {"corrected": card.corrected, "done": card.done}
        rows.append(row)
    table = pd.DataFrame(rows, dtype=object)
    problems = ([one.error, *warnings.get(one.title, ())] for one in outcomes.values())
    write_csv(path, table.assign(warnings=["; ".join(filter(None, texts)) for texts in problems]))


def write_report(path: Path, collection: Collection, outcomes: Sequence[Outcome]) -> None:
    """One HTML file that runs no script and loads nothing."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(f"{line}\n" for line in _page(collection, outcomes))


def _page(collection: Collection, outcomes: Sequence[Outcome]) -> Iterator[str]:
    cards, title = cards_of(outcomes), escape(collection.out.name)
    shown, counts = ranked(cards), [card.count for card in cards.values()]
    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    yield f'<meta name="viewport" content="width=device-width"><title>{title}: napari-ucm</title>'
    yield f"<style>{files(__package__).joinpath('report.css').read_text()}</style>"
    yield f"<h1>{title}</h1><p class=faint>Segmented with napari-ucm {escape(version('napari-ucm'))}</p>"
    totals = {
        "images": len(cards),
        "regions": sum(counts),
        "in the median image": round(np.median(counts or [0])),
        "unusual": sum(map(bool, shown.values())),
        "corrected": sum(card.corrected for card in cards.values()),
        "failed": sum(outcome.status == "failed" for outcome in outcomes),
    }
    items = "".join(f"<li><b>{count:,}</b> {name}" for name, count in totals.items())
    yield f"<ul class=totals>{items}</ul>"
    if collection.truth is not None:
        yield f"<h2>Scores against {escape(collection.truth.name)}</h2><p>{mean_scores(cards)}"
    given = {"mask": collection.mask and collection.mask.name, "scene": collection.scene}
    others = [(name, str(value)) for name, value in given.items() if value is not None]
    yield "<h2>Settings</h2>" + _table([*described(collection.settled[0]), *others])
    if troubles := [outcome for outcome in outcomes if outcome.status in ("failed", "ignored")]:
        rows = [(one.name, f"Failed. {one.error}" if one.error else " ".join(one.notes)) for one in troubles]
        yield "<h2>Files that failed or were left out</h2>" + _table(rows)
    yield "<h2>Images</h2><p class=faint>Unusual ones come first, then the least sure, and corrected or done"
    yield f"ones last. Doubt is the share of pixels that change region from {1 / NEAR:g} to {NEAR:g} times"
    yield "the level.<main>"
    for place, (name, warnings) in enumerate(shown.items()):
        yield _figure(name, cards[name], warnings, place < MOST_PICTURES)
    yield "</main></html>"


def _table(rows: Sequence[tuple[str, str]]) -> str:
    cells = "".join(f"<tr><th>{escape(name)}<td>{escape(text)}" for name, text in rows)
    return f"<table>{cells}</table>"


def _figure(name: str, card: Card, warnings: list[str], with_picture: bool) -> str:
    source = f"data:image/jpeg;base64,{escape(card.picture)}"
    picture = f'<img loading=lazy alt="Outlines in {escape(name)}" src="{source}">' if with_picture else ""
    tags = [f"<mark>{escape(warning)}</mark>" for warning in warnings]
    states = {"Corrected": card.corrected, "Done": card.done}
    tags += [f"<mark class=good>{word}</mark>" for word, holds in states.items() if holds]
    figures = f"median {card.median_size:,.0f} pixels · {card.covered:.0%} covered"
    if card.scores:
        figures += "<p>object F1 {object_f1:.3f} · {missed:,} missed · {false:,} false".format(**card.scores)
    doubt = "" if any(states.values()) else f" · {card.doubt:.0%} doubt"
    lines = [", ".join(f"{count:,} {kind}" for kind, count in card.classes.items())]
    lines += card.notes
    if card.shows and with_picture:
        lines.append(f"The picture shows {card.shows}.")
    return (
        f"<figure>{picture}<figcaption><h3>{escape(name)}</h3>{' '.join(tags)}"
        f"<p><b>{card.count:,} region{'' if card.count == 1 else 's'}</b>{doubt}<p>{figures}"
        + "".join(f"<p class=faint>{escape(line)}" for line in lines if line)
        + "</figcaption></figure>"
    )


def described(recipe: Settings) -> list[tuple[str, str]]:
    """For people: the names and values of the settings that differ from the defaults."""
    defaults = Settings().values()
    values = {"detector": "judged from the images"} | recipe.options
    values |= {name: value for name, value in recipe.values().items() if value != defaults[name]}
    values |= {"keep": ", ".join(map(str, recipe.keep)), "options": None} | dict.fromkeys(SAMPLED)
    if all(getattr(recipe, name) is None for name in LEVEL):
        values["level"] = "suggested for each image"
    shown = {name.replace("_", " "): value for name, value in values.items() if value not in (None, "")}
    return [(name, _words(value)) for name, value in shown.items()]


def _words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        value = [part for part in value.values() if part is not None]
    if isinstance(value, list | tuple):
        return ", ".join(map(_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
