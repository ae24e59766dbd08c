"""What an export or an import did."""

from collections import Counter
from pathlib import Path

from ..io.class_list import ClassList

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
        Imported objects that lost pixels to others, since a pixel belongs to one object.
    notes : list of str
    """

    def __init__(self, done: str) -> None:
        super().__init__()
        self._done, self.images = done, 0
        self.objects, self.left_out = Counter[str | None](), Counter[str]()
        self.skipped: dict[Path, str] = {}
        self.failed: dict[Path, str] = {}
        self.classes, self.overlapped = ClassList(), 0
        self.notes: list[str] = []

    def skip(self, path: Path, reason: str) -> None:
        self.append(path)
        self.skipped[path] = reason

    def fail(self, path: Path, error: Exception) -> None:
        self.append(path)
        self.failed[path] = str(error)

    def __repr__(self) -> str:
        overlaps = [f"{counted(self.overlapped, 'object')} lost pixels to others on top."] * bool(
            self.overlapped
        )
        return "\n".join([self._headline(), *self._omissions(), *overlaps, *self.notes])

    def _headline(self) -> str:
        if not self.images and not self:
            return f"{self._done}."
        named = [f"{count:,} {name or 'without a class'}" for name, count in self.objects.most_common()]
        kinds = f" ({_listed(named)})" if self.objects.keys() - {None} else ""
        images = f" in {counted(self.images, 'image')}" if self.images > 1 or self else ""
        return f"{self._done}: {counted(self.objects.total(), 'object')}{kinds}{images}."

    def _omissions(self) -> list[str]:
        lines = [
            f"Left out {counted(count, 'object')} {reason}." for reason, count in (+self.left_out).items()
        ]
        for reason in dict.fromkeys(self.skipped.values()):
            names = [path.name for path, own in self.skipped.items() if own == reason]
            lines.append(f"Left out {counted(len(names), 'file')} {reason}: {_listed(names)}.")
        failures = [f"Left out {path.name}. {error}" for path, error in self.failed.items()]
        more = [f"{len(failures) - NAMED:,} more could not be read."] * (len(failures) > NAMED)
        return lines + failures[:NAMED] + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(items: list[str]) -> str:
    return ", ".join(items[:NAMED]) + f" and {len(items) - NAMED:,} more" * (len(items) > NAMED)
