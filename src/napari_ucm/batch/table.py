"""One table for all images."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..core.files import replacing
from ..io.write.tables import as_text

Part = tuple[Mapping[str, str], Path]  # the values that name an image, and the CSV file of its rows


def join_tables(path: Path, parts: Sequence[Part]) -> None:
    """Copy the rows as text, one image at a time. A column that an image lacks stays empty."""
    columns = dict.fromkeys(["file", *(name for names, _ in parts for name in names)])
    plain = all(text.isascii() for names, _ in parts for text in names.values())
    for _, rows in parts:
        with rows.open(encoding="utf-8", newline="") as file:
            marked = file.read(1) == "\ufeff"
            file.seek(3 if marked else 0)
            columns |= dict.fromkeys(next(csv.reader(file), []))
        plain = plain and not marked
    # Excel needs the byte order mark to read anything but ASCII.
    options = {"encoding": "ascii" if plain else "utf-8-sig", "errors": "backslashreplace"}
    with replacing(path) as partial, partial.open("w", newline="", **options) as joined:  # type: ignore[call-overload]
        writer = csv.DictWriter(joined, columns)
        writer.writeheader()
        for names, rows in parts:
            first = {name: as_text(text) for name, text in names.items()}
            with rows.open(encoding="utf-8-sig", newline="") as file:
                writer.writerows(row | first for row in csv.DictReader(file))
