"""What a view knows of the files that its work has been in."""

from pathlib import Path
from typing import Any

from ...core.atomic import PathLike
from ...editing.series import Series

State = tuple[Any, ...]


def state_of(series: Series) -> State:
    """What a file holds apart from the marks, which know for themselves whether they are saved."""
    notes = series.annotations
    return series, notes.threshold, notes.regions, notes.limit, notes.appearance


class Saves:
    def __init__(self) -> None:
        self._versions: set[tuple[Any, ...]] = set()
        self._latest: tuple[Path, State] | None = None

    def note(self, path: PathLike, state: State) -> None:
        """The file, as it is now, was read or written with this state. If there is none, none is needed."""
        self._versions.add(_version(path))
        self.pass_over(path, state)

    def pass_over(self, path: PathLike, state: State) -> None:
        """This state need not be written to this file."""
        self._latest = Path(path).resolve(), state

    def is_up_to_date(self, path: PathLike, state: State) -> bool:
        return self._latest == (Path(path).resolve(), state)

    def holds_other_work(self, path: PathLike) -> bool:
        """Such as another person's, or that of a second view of the same image."""
        return Path(path).exists() and _version(path) not in self._versions


def _version(path: PathLike) -> tuple[Any, ...]:
    file = Path(path).resolve()
    return (file, file.stat().st_mtime_ns, file.stat().st_size) if file.exists() else ()
