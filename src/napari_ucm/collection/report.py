"""What a run says of all images together: the table, the summary, the report, and a few lines of text."""

import csv
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import replacing
from ..io.write.tables import as_text, write_csv
from .cards import NEAR, SCORES, Card, Outcome
from .collection import Collection
from .members import Member
from .recipe import described

FEWEST_IMAGES = 5  # with fewer, nothing is usual
UNUSUAL = 3.5  # robust standard deviations from the median
LEAST_SPREAD = 0.15  # of a logarithm, so that near copies do not flag every difference
MAD_TO_DEVIATION = 1.4826
MOST_PICTURES = 1000  # about 50 MB; browsers struggle with much more
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
SCORE_TITLES = dict(zip(SCORES, ("object F1", "covering", "VI", "Rand error"), strict=True))


def cards_of(outcomes: Sequence[Outcome]) -> dict[str, Card]:
    return {outcome.title: outcome.card for outcome in outcomes if outcome.card}


def ranked(cards: Mapping[str, Card]) -> dict[str, list[str]]:
    """Warnings by title: unusual images first, then the least sure, and corrected or done ones last."""
    warnings = {title: list(card.warnings) for title, card in cards.items()}
    oddness = {title: UNUSUAL if card.warnings else 0.0 for title, card in cards.items()}
    filled = {title: card for title, card in cards.items() if card.count}
    for title in cards.keys() - filled.keys():
        warnings[title].append("Nothing found")
        oddness[title] = np.inf
    figures = {
        ("few", "many"): [card.count / card.pixels for card in filled.values()],
        ("small", "large"): [card.median_size for card in filled.values()],
    }
    for words, values in figures.items() if len(filled) >= FEWEST_IMAGES else ():
        offsets = np.log(values) - np.median(np.log(values))
        scores = offsets / max(MAD_TO_DEVIATION * np.median(np.abs(offsets)), LEAST_SPREAD)
        for title, score in zip(filled, scores, strict=True):
            if abs(score) > UNUSUAL:
                warnings[title].append(f"Unusually {words[int(score > 0)]} regions")
                oddness[title] = max(oddness[title], abs(score))

    def place(title: str) -> tuple[float, ...]:
        return cards[title].corrected or cards[title].done, -oddness[title], -cards[title].doubt

    return {title: warnings[title] for title in sorted(cards, key=place)}


def mean_scores(cards: Mapping[str, Card]) -> str:
    """A sentence, or nothing if no image has a truth."""
    if not (scored := [card.scores for card in cards.values() if card.scores]):
        return ""
    means = [
        f"{title} {statistics.mean(one[name] for one in scored):.3f}" for name, title in SCORE_TITLES.items()
    ]
    return f"Mean of the {len(scored):,} of {len(cards):,} images with a truth: {', '.join(means)}."


def in_words(outcomes: Sequence[Outcome], out: Path) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    lines = [
        f"{counts['written']} written to {out}, {counts['skipped']} done already, {counts['failed']} failed."
    ]
    if guess := next((outcome.guess for outcome in outcomes if outcome.guess), None):
        lines.append(f"It looks like {guess.words}, so the detector is {guess.detector}.")
    for title, names in (
        ("Ignored", [outcome.name for outcome in outcomes if outcome.status == "ignored"]),
        ("Check", [outcome.name for outcome in outcomes if outcome.warnings]),
        ("Failed", [outcome.name for outcome in outcomes if outcome.status == "failed"]),
    ):
        if names:
            lines.append(f"{title}: {', '.join(names)}")
    return "\n".join(filter(None, [*lines, mean_scores(cards_of(outcomes))]))


def _naming(member: Member) -> dict[str, str]:
    """The values that name an image in a table."""
    scene = {} if member.scene is None else {"scene": str(member.scene), "scene_name": member.scene_name}
    return {"file": member.name} | scene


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
    with (
        replacing(path) as partial,
        partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as joined,
    ):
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
        row: dict[str, Any] = {
            name: text.encode(errors="backslashreplace").decode() for name, text in _naming(member).items()
        }
        if card := outcome.card:
            row |= {"regions": card.count} | {
                f"regions_{name}": card.classes.get(name, 0) for name in classes
            }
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
        "in the median image": round(statistics.median(counts or [0])),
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
    lines += [note for note in card.notes if note not in warnings]
    if card.shows and with_picture:
        lines.append(f"The picture shows {card.shows}.")
    return (
        f"<figure>{picture}<figcaption><h3>{escape(name)}</h3>{' '.join(tags)}"
        f"<p><b>{card.count:,} region{'' if card.count == 1 else 's'}</b>{doubt}<p>{figures}"
        + "".join(f"<p class=faint>{escape(line)}" for line in lines if line)
        + "</figcaption></figure>"
    )
