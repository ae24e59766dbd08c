"""The report of a batch: one HTML file that runs no script and loads nothing."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from ..core.files import replacing
from .cards import NEAR, Card
from .outcome import Outcome
from .ranking import ranked
from .request import Request, described

MOST_PICTURES = 1000  # about 50 MB; browsers struggle with much more
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(
    path: Path, request: Request, cards: Mapping[str, Card], troubles: Sequence[Outcome]
) -> list[str]:
    """`cards` go by their titles. Returns those in the order shown."""
    titles, ranks = list(cards), ranked(list(cards.values()))
    shown = {titles[rank.card]: rank.warnings for rank in ranks}
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(f"{line}\n" for line in _page(request, cards, shown, troubles))
    return list(shown)


def _page(
    request: Request, cards: Mapping[str, Card], shown: dict[str, list[str]], troubles: Sequence[Outcome]
) -> Iterator[str]:
    title, counts = escape(request.out.name), [card.count for card in cards.values()]
    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    yield f'<meta name="viewport" content="width=device-width"><title>{title}: napari-ucm batch</title>'
    yield f"<style>{files(__package__).joinpath('report.css').read_text()}</style>"
    yield f"<h1>{title}</h1><p class=faint>Segmented with napari-ucm {escape(version('napari-ucm'))}</p>"
    totals = {
        "images": len(cards),
        "regions": sum(counts),
        "in the median image": round(statistics.median(counts or [0])),
        "unusual": sum(map(bool, shown.values())),
        "corrected": sum(card.corrected for card in cards.values()),
        "failed": sum(outcome.status == "failed" for outcome in troubles),
    }
    yield (
        "<ul class=totals>"
        + "".join(f"<li><b>{count:,}</b> {name}" for name, count in totals.items())
        + "</ul>"
    )
    given = {"unit": request.unit, "mask": request.mask and request.mask.name, "scene": request.scene}
    if request.settings.detector is None:
        guesses = Counter(card.detector for card in cards.values()).most_common()
        given["guesses"] = ", ".join(f"{name} for {count:,}" for name, count in guesses) or None
    others = [(name, str(value)) for name, value in given.items() if value is not None]
    yield "<h2>Settings</h2>" + _table([*described(request.settings), *others])
    if troubles:
        rows = [(one.name, f"Failed. {one.error}" if one.error else " ".join(one.notes)) for one in troubles]
        yield "<h2>Files that failed or were left out</h2>" + _table(rows)
    yield "<h2>Images</h2><p class=faint>Unusual ones come first, then the least sure, and corrected ones"
    yield f"last. Doubt is the share of pixels that change region from {1 / NEAR:g} to {NEAR:g} times the"
    yield "level."
    yield "<main>"
    for place, (name, warnings) in enumerate(shown.items()):
        yield _figure(name, cards[name], warnings, place < MOST_PICTURES)
    yield "</main></html>"


def _table(rows: Sequence[tuple[str, str]]) -> str:
    return (
        "<table>" + "".join(f"<tr><th>{escape(name)}<td>{escape(text)}" for name, text in rows) + "</table>"
    )


def _figure(name: str, card: Card, warnings: list[str], with_picture: bool) -> str:
    source = f"data:image/jpeg;base64,{escape(card.picture)}"
    picture = f'<img loading=lazy alt="Outlines in {escape(name)}" src="{source}">'
    tags = [f"<mark>{escape(warning)}</mark>" for warning in warnings]
    tags += ["<mark class=good>Corrected</mark>"] * card.corrected
    figures = f"median {card.median_size:,.0f} pixels · {card.covered:.0%} covered"
    doubt = "" if card.corrected else f" · {card.doubt:.0%} doubt"
    lines = [", ".join(f"{count:,} {kind}" for kind, count in card.classes.items()), *card.notes]
    lines += [f"The picture shows {card.shows}."] if card.shows and with_picture else []
    return (
        f"<figure>{picture if with_picture else ''}<figcaption><h3>{escape(name)}</h3>{' '.join(tags)}"
        f"<p><b>{card.count:,} region{'' if card.count == 1 else 's'}</b>{doubt}<p>{figures}"
        + "".join(f"<p class=faint>{escape(line)}" for line in lines if line)
        + "</figcaption></figure>"
    )
