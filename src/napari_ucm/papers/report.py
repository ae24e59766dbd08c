"""The tables and figures of the experiments, with the published figures beside ours."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.atomic import replacing
from ..metrics.figures import consistency_figure, precision_recall_figure, save_figure
from ..metrics.summary import Summary
from .rows import ROWS

Column = tuple[str, str]
Published = dict[str, tuple[str, ...]]

ARBELAEZ_COLUMNS = {
    "Boundary F": ("boundary", "ods"),
    "Covering ODS": ("covering", "ods"),
    "Covering OIS": ("covering", "ois"),
    "Covering best": ("covering", "best"),
    "PRI": ("pri", "ods"),
    "VI": ("vi", "ods"),
}
ARBELAEZ: Published = {
    "people": ("", "0.73", "0.73", "", "0.87", "1.16"),
    "gpb": ("0.71", "0.58", "0.64", "0.74", "0.81", "1.68"),
    "mean-shift": ("0.63", "0.54", "0.58", "0.64", "0.78", "1.83"),
    "felzenszwalb": ("", "0.51", "0.58", "0.68", "0.77", "2.15"),
    "canny": ("", "0.48", "0.56", "0.67", "0.77", "2.11"),
    "ncuts": ("0.62", "0.44", "0.53", "0.66", "0.75", "2.18"),
}
HAXHIMUSA_COLUMNS = {
    "Regions": ("at_peoples_count", "regions"),
    "GCE": ("at_peoples_count", "gce"),
    "LCE": ("at_peoples_count", "lce"),
    "Size variation": ("at_peoples_count", "size_variation"),
}
HAXHIMUSA: Published = {
    "people": ("", "", "", "0.1537"),
    "grey-ncuts": ("", "about 0.25", "", "0.0392"),
    "grey-pyramid": ("", "about 0.25", "", "0.0893"),
}
PUBLISHED_PART = "val"  # the test set of BSDS300
OWT_UCM = "-owt-ucm"


@dataclass(frozen=True, repr=False)
class Report:
    """`summaries[row]["result"]`, and `["contours"]` for a detector's thin edges. Prints as Markdown."""

    part: str
    summaries: dict[str, dict[str, Summary]]

    def __repr__(self) -> str:
        photos = len(next(iter(self.summaries.values()))["result"].images)
        published = self.part == PUBLISHED_PART
        head = f"BSDS `{self.part}`, {photos} photo{'s' * (photos != 1)}."
        sections = {
            "Arbeláez et al.": self._table(
                self._rows(grey=False), ARBELAEZ_COLUMNS, ARBELAEZ if published else {}
            ),
            "Boundary F before and after OWT-UCM": _markdown(
                ("Detector", "Thin contours", "After OWT-UCM"),
                [
                    (
                        ROWS[name].title.removesuffix(OWT_UCM),
                        *(f"{kinds[kind]['boundary']['ods']:.3f}" for kind in ("contours", "result")),
                    )
                    for name, kinds in self.summaries.items()
                    if "contours" in kinds
                ],
            ),
            "Haxhimusa et al.: grey photos at the people's region count": self._table(
                self._rows(grey=True), HAXHIMUSA_COLUMNS, HAXHIMUSA if published else {}
            ),
        }
        tables = [f"## {title}\n\n{table}" for title, table in sections.items() if table]
        return "\n\n".join([head + " Published figures, for all 100, are in brackets." * published, *tables])

    def write(self, folder: Path) -> None:
        """`tables.md`, `results.json` and the figures that there are rows for."""
        with replacing(folder / "tables.md") as partial:
            partial.write_text(f"{self!r}\n", "utf-8")
        plain = {
            name: {kind: one.to_dict() for kind, one in kinds.items()}
            for name, kinds in self.summaries.items()
        }
        with replacing(folder / "results.json") as partial:
            partial.write_text(json.dumps({"version": 1, "part": self.part, "rows": plain}))
        before_and_after = {
            title: self._with_people(kinds[kind])
            for name, kinds in self.summaries.items()
            if "contours" in kinds
            for kind, title in (
                ("result", ROWS[name].title),
                ("contours", ROWS[name].title.removesuffix(OWT_UCM)),
            )
        }
        for name, draw, summaries in (
            ("precision_recall", precision_recall_figure, self._by_title(grey=False)),
            ("before_and_after", precision_recall_figure, before_and_after),
            ("consistency", consistency_figure, self._by_title(grey=True)),
        ):
            if summaries:
                save_figure(draw(summaries), folder / f"{name}.png")

    def _rows(self, grey: bool) -> list[str]:
        return [name for name in self.summaries if name == "people" or name.startswith("grey-") == grey]

    def _with_people(self, summary: Summary) -> Summary:
        return replace(summary, people=self.summaries.get("people", {}).get("result"))

    def _by_title(self, grey: bool) -> dict[str, Summary]:
        names = [name for name in self._rows(grey) if name != "people"]
        return {ROWS[name].title: self._with_people(self.summaries[name]["result"]) for name in names}

    def _table(self, names: list[str], columns: dict[str, Column], published: Published) -> str:
        def cells(name: str) -> list[str]:
            ours, theirs = self.summaries[name]["result"], published.get(name, ("",) * len(columns))
            return [
                f"{ours[measure][figure]:.{1 if figure == 'regions' else 3}f}" + f" ({other})" * bool(other)
                for (measure, figure), other in zip(columns.values(), theirs, strict=True)
            ]

        return _markdown(("Method", *columns), [(ROWS[name].title, *cells(name)) for name in names])


def _markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal. Empty without rows."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows] if rows else []
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
