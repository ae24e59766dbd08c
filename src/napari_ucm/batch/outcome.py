"""What became of one input of a batch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..detectors.guess import Guess


@dataclass(frozen=True)
class Outcome:
    """What became of one image, or of a file that was not taken for one.

    Attributes
    ----------
    source : Path
    status : str
        "written"; "skipped" if an earlier run did it; "failed"; or "ignored" if it is no input.
    outputs : tuple of Path
    notes : tuple of str
        What was assumed, or why the file was ignored.
    error : str
    scene : int or None
        Which image of the file it is, if that holds several.
    guess : Guess or None
        The detector that was chosen for the image, if the settings name none.
    """

    source: Path
    status: Literal["written", "skipped", "failed", "ignored"]
    outputs: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    error: str = ""
    scene: int | None = None
    guess: Guess | None = None

    @property
    def name(self) -> str:
        return self.source.name if self.scene is None else f"{self.source.name}, scene {self.scene}"


def summary_of(outcomes: Sequence[Outcome], out: Path) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    lines = [
        f"{counts['written']} written to {out}, {counts['skipped']} done already, {counts['failed']} failed."
    ]
    for status in ("ignored", "failed"):
        if names := [outcome.name for outcome in outcomes if outcome.status == status]:
            lines.append(f"{status.capitalize()}: {', '.join(names)}")
    if len(guesses := Counter(outcome.guess.detector for outcome in outcomes if outcome.guess)) > 1:
        listed = ", ".join(f"{name} for {count}" for name, count in guesses.most_common())
        lines.append(f"The images got different detectors: {listed}. Name one if they are to be compared.")
    return "\n".join(lines)


def message_of(error: BaseException) -> str:
    """Bad input speaks for itself. Any other error is named by its kind."""
    is_expected = isinstance(error, ValueError | OSError)
    return (is_expected and str(error)) or f"{type(error).__name__}: {error}"
