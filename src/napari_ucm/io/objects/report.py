"""What an export or an import did."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..class_list import ClassList
from ..read.kinds import listed

NAMED = 5  # files and classes that the text lists by name


class Report(list[Path]):
    """What was written or read, and what was left out. Print it for a few sentences.

    As a list, it holds the files that were left out.

    Attributes
    ----------
    images : int
        How many were written or read.
    objects : Counter
        Their objects by class, with None for those that have none. Not counted for a table, or for a label
        image that is written from an array.
    left_out : Counter
        The objects that were not taken, by reason.
    skipped, failed : dict
        The reason for each file that was left out: on purpose, or because it could not be read.
    classes : ClassList
        Those that an imported file lists or uses.
    overlapped : int
        Imported objects that others cover. Each keeps its whole mask.
    kept : int
        Imported records that are no objects, which an export to the same format writes back.
    dropped : set of str
        What an export's format cannot hold of the objects that it has, such as their locks.
    notes : list of str
    """

    def __init__(self, action: str) -> None:
        super().__init__()
        self.action, self.images = action, 0
        self.objects, self.left_out = Counter[str | None](), Counter[str]()
        self.skipped: dict[Path, str] = {}
        self.failed: dict[Path, str] = {}
        self.classes, self.overlapped = ClassList(), 0
        self.kept, self.dropped = 0, set[str]()
        self.notes: list[str] = []

    def skip(self, path: Path, reason: str) -> None:
        self.append(path)
        self.skipped[path] = reason

    @contextmanager
    def trying(self, path: Path) -> Iterator[None]:
        """A file that cannot be read is noted, and stops nothing."""
        try:
            yield
        except (ValueError, OSError) as error:
            self.append(path)
            self.failed[path] = str(error)

    def __repr__(self) -> str:
        lines = [self._headline(), *self._omissions()]
        if self.kept:
            lines.append(f"An export to the same format writes back {counted(self.kept, 'such record')}.")
        if self.overlapped:
            lines.append(f"Others cover {counted(self.overlapped, 'object')}, whose whole masks are kept.")
        if self.dropped:
            lines.append(f"This format cannot hold: {', '.join(sorted(self.dropped))}.")
        return "\n".join([*lines, *self.notes])

    def _headline(self) -> str:
        if not self.images and not self:
            return f"{self.action}."
        named = [f"{count:,} {name or 'without a class'}" for name, count in self.objects.most_common()]
        kinds = f" ({listed(named, NAMED)})" if self.objects.keys() - {None} else ""
        images = f" in {counted(self.images, 'image')}" if self.images > 1 or self else ""
        return f"{self.action}: {counted(self.objects.total(), 'object')}{kinds}{images}."

    def _omissions(self) -> list[str]:
        lines = [f"Left out {counted(count, 'object')} {why}." for why, count in (+self.left_out).items()]
        for reason in dict.fromkeys(self.skipped.values()):
            names = [path.name for path, own in self.skipped.items() if own == reason]
            lines.append(f"Left out {counted(len(names), 'file')} {reason}: {listed(names, NAMED)}.")
        failures = [f"Left out {path.name}. {error}" for path, error in self.failed.items()]
        if len(failures) > NAMED:
            failures[NAMED:] = [f"{len(failures) - NAMED:,} more could not be read."]
        return lines + failures


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
