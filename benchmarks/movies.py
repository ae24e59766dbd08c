"""Movies with a true lineage: those of the data folder, and simulated ones.

A movie is its image, labels in which a cell keeps its id until it divides, and the Cell Tracking Challenge's
rows of id, first frame, last frame and parent. Seeds below 100 are reported; the others are for tuning.
"""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import tifffile
from scipy import ndimage
from scipy.spatial import KDTree
from timing import data_folder


class Movie(NamedTuple):
    image: np.ndarray
    labels: np.ndarray
    lineage: np.ndarray
    spacing: tuple[float, ...]


@dataclass(frozen=True)
class Culture:
    """Lengths are in radii of a typical cell, and times in frames."""

    side: int = 384
    frames: int = 40
    cells: int = 45
    radius: float = 10  # in pixels
    elongation: float = 1.35
    step: float = 0.25
    flow: float = 0.1  # the part of a step that neighbours share
    drift: float = 0.0  # of the stage
    persistence: float = 0.4
    cycle: int = 36
    leap: float = 1.2  # of each daughter from her mother
    phase: bool = False


NUCLEI = Culture()
PHASE = Culture(256, 50, 50, 4.5, 2.0, 0.4, 0.0, 0.0, 0.7, 34, 0.7, True)
CULTURES = {
    "nuclei": NUCLEI,
    "phase": PHASE,
    "fast": replace(NUCLEI, frames=20, step=1.0, flow=0.9, persistence=0.6),
    "drift": replace(NUCLEI, frames=20, drift=2.5),
}
CELL = [(name, float) for name in ("id", "parent", "age", "cycle", "size", "long", "angle", "light", "pace")]
CELL += [("place", float, 2), ("velocity", float, 2)]
MARGIN = 3  # cells live this far beyond the field of view, so they come and go


def load(name: str) -> Movie:
    """A folder of `movies`, or a culture and a seed, such as "nuclei-1"."""
    if "-" in name:
        culture, seed = name.split("-")
        return simulate(CULTURES[culture], int(seed))
    folder = data_folder() / "movies" / name
    image, labels = (tifffile.imread(folder / f"{part}.tif") for part in ("image", "labels"))
    spacing = tuple(json.loads((folder / "meta.json").read_text())["spacing"])
    return Movie(image, labels, np.loadtxt(folder / "tracks.txt", int, ndmin=2), spacing)


def simulate(culture: Culture, seed: int) -> Movie:
    random = np.random.default_rng(seed)
    cells = np.zeros(culture.cells, CELL)
    cells["id"], cells["cycle"] = np.arange(len(cells)) + 1, culture.cycle * spread(random, 0.15, len(cells))
    cells["age"] = random.uniform(0, cells["cycle"] - 2).round()
    cells["size"], cells["pace"] = spread(random, 0.2, len(cells)), spread(random, 0.5, len(cells))
    cells["long"] = 1 + (culture.elongation - 1) * spread(random, 0.5, len(cells))
    cells["light"] = spread(random, 0.25 if culture.phase else 0.8, len(cells))
    cells["angle"] = random.uniform(0, np.pi, len(cells))
    width = culture.side / culture.radius
    cells["place"] = random.uniform(-1, width + 1, (len(cells), 2))
    waves, stage = random.normal(0, 4 / width, (2, 2)), np.zeros(2)
    frames, parents = [], {}
    for time in range(culture.frames):
        cells = divided(cells, culture, random)
        move(cells, culture, random, np.sin(cells["place"] @ waves + time / 8) * 1.4)
        cells["place"] = cells["place"].clip(-MARGIN, width + MARGIN)
        stage = 0.6 * stage + random.normal(0, culture.drift / 1.4, 2)
        frames.append(render(cells, culture, random, stage))
        parents |= dict(cells[["id", "parent"]].tolist())
    image, labels = map(np.stack, zip(*frames, strict=True))
    return Movie(image, *as_seen(labels, parents), (1, 1))


def spread(random: np.random.Generator, sigma: float, count: int) -> np.ndarray:
    return np.exp(random.normal(0, sigma, count))


def divided(cells: np.ndarray, culture: Culture, random: np.random.Generator) -> np.ndarray:
    cells["age"] += 1
    due = cells["age"] >= cells["cycle"]
    young = np.repeat(cells[due], 2)
    young["parent"], young["id"] = young["id"], cells["id"].max() + 1 + np.arange(len(young))
    young["age"], young["cycle"] = 0, culture.cycle * spread(random, 0.15, len(young))
    young["size"] = np.sqrt(young["size"]) * spread(random, 0.1, len(young))
    young["light"] *= spread(random, 0.1, len(young))
    across = young["angle"] + np.pi / 2 + np.repeat(random.normal(0, 0.5, due.sum()), 2)
    leap = culture.leap * np.repeat(spread(random, 0.3, due.sum()), 2) * np.resize([1, -1], len(young))
    young["place"] += leap[:, None] * np.column_stack([np.sin(across), np.cos(across)])
    return np.concatenate([cells[~due], young])


def figures(cells: np.ndarray, culture: Culture) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Area, elongation and brightness. Around a division, a cell is small and bright."""
    condensed = np.maximum(0.55 ** cells["age"], 0.35 ** np.maximum(cells["cycle"] - cells["age"] - 1, 0))
    area = cells["size"] * 0.7 * 2 ** (cells["age"] / cells["cycle"]) * (1 - 0.4 * condensed)
    long = cells["long"] + condensed * ((1.05 if culture.phase else 1.9) - cells["long"])
    return area, long, cells["light"] * (1 + 0.9 * condensed)


def move(cells: np.ndarray, culture: Culture, random: np.random.Generator, flow: np.ndarray) -> None:
    count, kept = len(cells), culture.persistence
    kicks = random.standard_t(5, (count, 2)) * (culture.step * 0.6 * cells["pace"])[:, None]
    cells["velocity"] = kept * cells["velocity"] + np.sqrt(1 - kept**2) * kicks
    cells["place"] += cells["velocity"] + culture.flow * flow
    cells["angle"] += random.normal(0, 0.2 + 0.2 * culture.step, count)
    if culture.phase:  # a crawling cell turns to where it goes
        cells["angle"] += 0.25 * np.sin(2 * (np.arctan2(*cells["velocity"].T) - cells["angle"]))
    stretch = np.log(np.maximum(cells["long"] - 1, 0.01) / (culture.elongation - 1))
    cells["long"] = 1 + (culture.elongation - 1) * np.exp(0.92 * stretch + random.normal(0, 0.2, count))
    radii = np.sqrt(figures(cells, culture)[0])
    for _ in range(4):
        one, other = KDTree(cells["place"]).query_pairs(4, output_type="ndarray").T
        apart = cells["place"][one] - cells["place"][other] + 1e-6
        distance = np.hypot(*apart.T)
        push = apart * (np.maximum(radii[one] + radii[other] - distance, 0) / distance / 3)[:, None]
        np.add.at(cells["place"], one, push)
        np.subtract.at(cells["place"], other, push)


def render(
    cells: np.ndarray, culture: Culture, random: np.random.Generator, stage: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shape = (culture.side, culture.side)
    labels, depth, light = np.zeros(shape, np.uint16), np.ones(shape), np.zeros(shape)
    for cell, area, long, bright in zip(cells, *figures(cells, culture), strict=True):
        radius = culture.radius * np.sqrt(area * spread(random, 0.1 if culture.phase else 0.04, 1)[0])
        centre, reach = (cell["place"] + stage) * culture.radius, 1.3 * radius * np.sqrt(long)
        box = tuple(
            slice(*np.clip([at - reach, at + reach + 1], 0, culture.side).astype(int)) for at in centre
        )
        y, x = np.mgrid[box] - centre[:, None, None]
        turned = (x + 1j * y) * np.exp(-1j * cell["angle"])
        round_ = turned.real / np.sqrt(long) + 1j * turned.imag * np.sqrt(long)
        far = np.abs(round_) / radius * (1 + 0.06 * np.sin(3 * np.angle(round_) + cell["id"]))
        own = far < depth[box]
        texture = 1 + 0.15 * np.sin(round_.real * 0.7 + cell["id"]) * np.sin(
            round_.imag * 0.9 + 2 * cell["id"]
        )
        labels[box][own], depth[box][own] = cell["id"], far[own]
        light[box][own] = (bright * texture * (1 - (0.6 if culture.phase else 0.3) * far**2))[own]
    if culture.phase:
        shading = ndimage.gaussian_filter(light, 0.8) - 0.9 * ndimage.gaussian_filter(light, 3.5)
        image = 90 + 110 * shading + random.normal(0, 5, shape)
    else:
        image = random.poisson(20 + 35 * ndimage.gaussian_filter(light, 1.2)) + random.normal(0, 2, shape)
    labels[np.bincount(labels.ravel())[labels] < 0.15 * np.pi * culture.radius**2] = 0
    return image.clip(0).astype(np.uint16), labels


def as_seen(labels: np.ndarray, parents: dict[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """A cell that returns is a new one, and a daughter with no sister in view goes on as her mother."""
    rows: list[list[int]] = []
    before: dict[int, int] = {}
    for time, frame in enumerate(labels):
        present, now = np.unique(frame[frame > 0]).tolist(), {}
        mothers = [parents[cell] for cell in present if cell not in before]
        for cell in present:
            mother = before.get(int(parents[cell]), 0)
            if cell in before or (mother and mothers.count(parents[cell]) == 1):
                now[cell] = before.get(cell, mother)
                rows[now[cell] - 1][2] = time
            else:
                rows.append([len(rows) + 1, time, time, mother])
                now[cell] = len(rows)
        table = np.zeros(int(frame.max()) + 1, np.uint16)
        table[list(now)] = list(now.values())
        labels[time], before = table[frame], now
    return labels, np.array(rows)
