"""Generated label images: round, long, spiky and bent cells, alone, in colonies or as a tissue."""

import cv2
import numpy as np
from targets import grown

SIDE = 256
GRID = np.mgrid[:SIDE, :SIDE].astype(np.float32)


def noise(rng: np.random.Generator, grain: float) -> np.ndarray:
    """Smooth noise of about unit spread, with features `grain` pixels across."""
    side = max(2, round(SIDE / grain))
    return cv2.resize(
        rng.standard_normal((side, side), np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
    )


def _outline(rng: np.random.Generator, kind: str, length: float, roughness: float) -> np.ndarray:
    """A polygon about one unit in radius."""
    angle = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    if kind == "rod":
        x = np.cos(angle) + np.sign(np.cos(angle)) * (length - 1) * np.minimum(1, np.abs(np.cos(angle)) * 3)
        return np.stack([x, np.sin(angle) + roughness * rng.normal() * x**2 / length], 1) / length**0.3
    waves = np.arange(2, 8)[:, None]
    radius = np.exp(
        roughness
        * (rng.normal(size=(6, 1)) / waves * np.cos(waves * angle + rng.uniform(0, 7, (6, 1)))).sum(0)
    )
    if kind == "spiky":
        for tip in [0, np.pi, *rng.uniform(0, 7, rng.integers(4))][rng.integers(2) :]:
            away = np.abs((angle - tip + rng.normal(0, 0.3) + np.pi) % (2 * np.pi) - np.pi)
            radius += rng.uniform(0.2, 1.3) * np.exp(-away / rng.uniform(0.12, 0.4))
        radius *= 0.8
    return np.stack([radius * np.cos(angle) * length**0.6, radius * np.sin(angle) / length**0.4], 1)


def layout(rng: np.random.Generator, kind: str | None = None) -> tuple[np.ndarray, bool]:
    """Labels, and whether they fill the image."""
    kind = kind or rng.choice(["round", "blob", "spiky", "rod", "tissue"], p=[0.24, 0.2, 0.2, 0.1, 0.26])
    radius, spread = rng.uniform(9, 17), rng.uniform(0.05, 0.45)
    length = {"round": 0.25, "blob": 1, "spiky": 1.5, "rod": 7, "tissue": 2.5 * rng.random() ** 2}[
        kind
    ] * rng.random()
    roughness = rng.uniform(0, 0.07 if kind == "round" else 0.3)
    overlap, aligned = rng.uniform(0.02, 0.3), rng.random() < 0.4
    giants = rng.uniform(0.02, 0.2) * (rng.random() < 0.15)  # the share of much larger cells
    colonies, heading = noise(rng, rng.uniform(50, 140)), noise(rng, 120)
    barren = -9 if kind == "tissue" else rng.uniform(-2, 0.7)
    tries = (SIDE / radius) ** 2 * (1.0 if kind == "tissue" else np.exp(rng.uniform(-2.8, 0.7)))
    labels, count, squeezed = np.zeros((SIDE, SIDE), np.int16), 0, rng.random() < 0.6
    closest = np.zeros((SIDE, SIDE), np.float32)
    for y, x in rng.integers(0, SIDE, (int(tries) + 3, 2)):
        if labels[y, x] or (count and colonies[y, x] < barren):
            continue
        turn = heading[y, x] + rng.normal(0, 0.15) if aligned else rng.uniform(0, 7)
        points = _outline(rng, kind, 1 + length * rng.uniform(0.4, 1.5), roughness)
        points *= radius * (
            0.6 * np.exp(rng.normal(0, 0.06)) if kind == "rod" else np.exp(rng.normal(0, spread))
        )
        if giants:
            points *= rng.uniform(1.5, 3) if rng.random() < giants * (6 if count < 5 else 1) else 0.65
        points = points @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]] + (x, y)
        low, high = (
            np.clip(points.min(0) - 1, 0, SIDE).astype(int),
            np.clip(points.max(0) + 2, 0, SIDE).astype(int),
        )
        box = np.s_[low[1] : high[1], low[0] : high[0]]
        mask = cv2.fillPoly(
            np.zeros(labels[box].shape, np.uint8), [((points - low) * 8).astype(np.int32)], 1, shift=3
        )
        if mask.sum() < 12 or np.count_nonzero(labels[box][mask > 0]) > overlap * mask.sum():
            continue
        depth = np.minimum(cv2.distanceTransform(mask, cv2.DIST_L2, 3), SIDE)
        taken = depth > closest[box] if squeezed else (mask > 0) & (labels[box] == 0)
        count += 1
        labels[box][taken], closest[box][taken] = count, depth[taken]
    filled = kind == "tissue" and rng.random() < 0.7
    if kind == "tissue":
        labels = grown(labels, SIDE if filled else rng.uniform(2, 9))
        if not filled:
            labels[np.isin(labels, labels[colonies < rng.uniform(-2, -0.5)])] = 0
    if kind not in ("round", "rod"):
        grain = rng.uniform(7, 30)
        bend = grain * rng.uniform(0, 0.27 if filled else 0.14)
        y, x = (axis + bend * noise(rng, grain) for axis in GRID)
        labels = cv2.remap(labels, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    return labels, filled
