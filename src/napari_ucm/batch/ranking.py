"""Which images of a batch to look at first: the unusual ones, and then the least sure."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .cards import Card

FEWEST_IMAGES = 5  # with fewer, nothing is usual
UNUSUAL = 3.5  # robust standard deviations from the batch's median
LEAST_SPREAD = 0.15  # of a logarithm, so that a batch of near copies does not flag every difference
MAD_TO_DEVIATION = 1.4826


class Rank(NamedTuple):
    card: int  # its index
    warnings: list[str]


def ranked(cards: Sequence[Card]) -> list[Rank]:
    """Images that the user has corrected come last."""
    warnings: list[list[str]] = [[] if card.count else ["Nothing found"] for card in cards]
    oddness = np.array([0 if card.count else np.inf for card in cards])
    filled = [index for index, card in enumerate(cards) if card.count]
    figures = {
        ("Unusually few regions", "Unusually many regions"): [
            cards[i].count / cards[i].pixels for i in filled
        ],
        ("Unusually small regions", "Unusually large regions"): [cards[i].median_size for i in filled],
    }
    for words, values in figures.items() if len(filled) >= FEWEST_IMAGES else ():
        logs = np.log(np.maximum(values, 1e-12))
        offsets = logs - np.median(logs)
        scores = offsets / max(MAD_TO_DEVIATION * np.median(np.abs(offsets)), LEAST_SPREAD)
        for index, score in zip(filled, scores, strict=True):
            if abs(score) > UNUSUAL:
                warnings[index].append(words[int(score > 0)])
                oddness[index] = max(oddness[index], abs(score))
    detectors = Counter(card.detector for card in cards)
    for index, card in enumerate(cards):
        if card.detector != detectors.most_common(1)[0][0]:
            warnings[index].append(f"Another detector: {card.detector}")
            oddness[index] = max(oddness[index], UNUSUAL)
    order = sorted(range(len(cards)), key=lambda i: (cards[i].corrected, -oddness[i], -cards[i].doubt))
    return [Rank(index, warnings[index]) for index in order]
