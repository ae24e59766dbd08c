"""Tables as CSV."""

import re
from typing import TYPE_CHECKING

from ...core.files import PathLike, write_file

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"^(?=\s*[=+\-@])")


def as_text(value: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return _FORMULA.sub("'", value)


def delimited(table: "pd.DataFrame", separator: str = ",") -> str:
    safe = table.replace(_FORMULA.pattern, "'", regex=True)
    return safe.to_csv(index=False, sep=separator, lineterminator="\r\n")


def write_csv(path: PathLike, table: "pd.DataFrame") -> None:
    text = delimited(table)
    # Excel needs the byte order mark to read anything but ASCII.
    write_file(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))
