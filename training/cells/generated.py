"""Generated images: label images drawn as fluorescence, stains, phase contrast, DIC or bright field."""

import cv2
import numpy as np
from shapes import GRID, SIDE, layout, noise
from targets import Example, example, grown, scaled


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)


class Specimen:
    """The parts of some cells, from which each kind of microscope makes its picture."""

    def __init__(self, rng: np.random.Generator, cells: Example) -> None:
        self.rng, self.labels = rng, np.maximum(cells.labels, 0)
        self.inside, self.depth = (self.labels > 0).astype(np.float32), cells.fields[..., 2]
        square = np.ones((2, 2) if rng.random() < 0.3 else (3, 3), np.uint8)
        self.rim = (cv2.dilate(self.labels, square) != cv2.erode(self.labels, square)).astype(np.float32)
        self.from_rim = cv2.distanceTransform((self.rim == 0).view(np.uint8), cv2.DIST_L2, 3)
        self.nuclei = self._nuclei(cells.sizes)

    def _nuclei(self, sizes: np.ndarray) -> np.ndarray:
        rng, flat = self.rng, self.labels.ravel()
        weight = (self.depth**4 * np.exp(rng.uniform(0, 1.5) * noise(rng, 14))).ravel()
        total = np.bincount(flat, weight) + 1e-9
        y, x = (axis - (np.bincount(flat, weight * axis.ravel()) / total)[self.labels] for axis in GRID)
        stretch = self.each(0.2)
        far = np.hypot(y * stretch + x * np.log(self.each(0.3)), x / stretch)
        return (far < sizes[self.labels] * rng.uniform(0.16, 0.36) * self.each(0.12)) & (
            self.from_rim * self.inside > 0
        )

    def each(self, spread: float) -> np.ndarray:
        """A random factor for each cell."""
        return np.exp(self.rng.normal(0, spread, self.labels.max() + 1)).astype(np.float32)[self.labels]

    def texture(self, most: float) -> np.ndarray:
        rng = self.rng
        mixed = sum(rng.random() * noise(rng, grain * rng.uniform(0.7, 1.4)) for grain in (2, 4, 10))
        return np.exp(rng.uniform(0.05, 1) * most * (np.abs(mixed) - 0.6 if rng.random() < 0.25 else mixed))

    def granules(self) -> np.ndarray:
        rng = self.rng
        return np.clip(2 * (noise(rng, rng.uniform(2, 6)) - rng.uniform(1, 2.4)), 0, 1) * (rng.random() < 0.5)

    def walls(self) -> np.ndarray:
        rng = self.rng
        width = rng.uniform(0.4, 1.8) * np.exp(rng.uniform(0, 0.4) * noise(rng, 25))
        strength = np.clip(1 + rng.uniform(0.1, 0.6) * noise(rng, rng.uniform(4, 25)), 0.05, 3)
        return np.exp(-(np.minimum(self.from_rim, 5 * width) ** 2) / width**2) * strength

    def body(self) -> np.ndarray:
        rng = self.rng
        dome = np.maximum(self.depth, 1e-3) ** (rng.uniform(0, 1) ** 2) * self.each(rng.uniform(0.05, 0.5))
        nucleus = blur(self.nuclei, 1) * rng.choice([0, rng.uniform(-0.9, 0), rng.uniform(0, 1.5)])
        seam = 1 - rng.uniform(0, 0.7) * np.minimum(self.walls(), 1)
        return (
            self.inside
            * dome
            * (1 + nucleus)
            * seam
            * (self.texture(0.35) + rng.uniform(-0.6, 1.5) * self.granules())
        )

    def stained_nuclei(self) -> np.ndarray:
        return blur(self.nuclei * self.each(0.3) * self.texture(0.3), self.rng.uniform(0.5, 1.2))

    def membranes(self) -> np.ndarray:
        rng = self.rng
        return (
            self.walls() * self.each(rng.uniform(0, 0.3)) * self.texture(0.25)
            + rng.uniform(0, 0.6) * self.body()
        )

    def transmitted(self) -> np.ndarray:
        rng = self.rng
        path = blur(
            self.body() + rng.uniform(0, 0.6) * self.granules() * (rng.random() < 0.3), rng.uniform(0.5, 1.2)
        )
        kind = rng.integers(3)
        if kind == 0:  # phase contrast: dark cells in a halo, of which the thickest turn bright
            image = blur(path, rng.uniform(2, 6)) * rng.uniform(0.7, 1.1) - path
            return (
                image + rng.uniform(0, 0.5) * self.walls() + (self.each(1) > 4) * path * rng.uniform(0, 1.5)
            )
        if kind == 1:  # DIC
            turn = rng.uniform(0, 7)
            dy, dx = np.gradient(path)
            return np.cos(turn) * dy + np.sin(turn) * dx + rng.normal(0, 0.04) * path
        sigma = rng.uniform(0.6, 2)  # bright field, a little out of focus
        rings = (blur(path, sigma) - blur(path, 1.6 * sigma)) * rng.choice([-4, 4])
        return rings - rng.uniform(0, 0.4) * path - rng.uniform(0, 0.6) * blur(self.walls(), 0.7)


def _photographed(rng: np.random.Generator, signal: np.ndarray) -> np.ndarray:
    signal = signal / (np.percentile(np.abs(signal[::4, ::4]), 99) + 0.02)
    signal = blur(signal, rng.uniform(0.4, 1.3)) + rng.uniform(0, 0.8) ** 2 * blur(signal, 5)
    signal += rng.uniform(0, 0.35) ** 2 * noise(rng, rng.uniform(30, 200)) + rng.uniform(0, 0.2) ** 2 * noise(
        rng, 6
    )
    shot = np.sqrt(np.abs(signal) * rng.random() + 0.3)
    return signal + np.exp(rng.uniform(-4.5, -1.6)) * shot * noise(rng, rng.choice([1, 1, 1.5, 2]))


def generate(rng: np.random.Generator, drawn: np.ndarray | None = None) -> Example:
    """An example with generated shapes, or with those `drawn` by a person."""
    labels, filled = layout(rng) if drawn is None else (drawn, False)
    cells = example(np.zeros((SIDE, SIDE)), labels, (0,))
    specimen = Specimen(rng, cells)
    kinds = ["body", "membranes", "transmitted", "stain"]
    kind = rng.choice(kinds, p=[0.1, 0.6, 0.1, 0.2] if filled else [0.28, 0.12, 0.42, 0.18])
    with_nuclei = rng.random() < (0.5 if kind == "stain" else 0.25)
    if kind == "stain":
        outline = specimen.walls() * (
            rng.uniform(0.5, 1.5) * rng.choice([-0.6, 1]) if filled else rng.random() ** 2
        )
        dyes = [specimen.body() + outline, specimen.stained_nuclei() * with_nuclei * rng.uniform(0.6, 2)]
        dyes.append(specimen.texture(0.5) * rng.uniform(0, 0.2) + 0.5 * specimen.granules())
        image = np.exp(-blur(np.dstack(dyes), rng.uniform(0.4, 1.1)) @ rng.uniform(0.15, 1, (3, 3)))
        image += rng.uniform(0, 0.025) * noise(rng, 1.5)[..., None]
    else:
        signals = [getattr(specimen, kind)()] + [specimen.stained_nuclei()] * with_nuclei
        if with_nuclei and rng.random() < 0.3:
            signals.append(specimen.membranes() if rng.random() < 0.5 else specimen.body())
        image = np.dstack([_photographed(rng, signal) for signal in signals])
    if with_nuclei and rng.random() < 0.25:
        return example(image, specimen.labels * specimen.nuclei, (1,))
    if kind == "membranes" and not with_nuclei and filled:
        image, cells.targets = -image, (0, 2)
    cells.image = scaled(image)
    return cells


def generate_nucleated(rng: np.random.Generator) -> Example:
    """One channel that shows both cells and their nuclei, so that only the target tells which is meant."""
    cells = example(np.zeros((SIDE, SIDE)), layout(rng, "blob")[0], (0,))
    specimen = Specimen(rng, cells)
    nuclei = specimen.nuclei & (specimen.depth > rng.uniform(0, 0.6))
    body = specimen.inside * specimen.each(0.3) * (specimen.texture(0.3) + 0.5 * specimen.granules())
    signal = blur(body + nuclei * specimen.each(0.2) * rng.uniform(0.6, 2.5), rng.uniform(0.4, 0.8))
    signal = np.exp(-rng.uniform(0.2, 0.6) * signal) if rng.random() < 0.6 else signal / 3
    image = signal + rng.uniform(0, 0.02) * noise(rng, 1)
    return (
        example(image, specimen.labels * nuclei, (1,))
        if rng.random() < 0.65
        else example(image, cells.labels, (0,))
    )


def generate_section(rng: np.random.Generator) -> Example:
    """A noisy confocal section through nuclei or a walled tissue, with the glow from above and below."""
    walled = rng.random() < 0.35
    labels, filled = layout(rng, "tissue" if walled else rng.choice(["round", "round", "blob"]))
    cells = example(np.zeros((SIDE, SIDE)), labels, (0,))
    specimen = Specimen(rng, cells)
    if walled:
        face_on = np.clip(noise(rng, 30) - 1.2, 0, 0.5) * (
            specimen.each(1) > 2
        )  # walls in the section's plane
        signal = specimen.walls() * specimen.each(0.2) + specimen.inside * (
            face_on + rng.uniform(0, 0.2) * specimen.body()
        )
    else:
        height = rng.uniform(-1.45, 1.45, labels.max() + 1)[labels]  # of each centre over the plane, in radii
        rise, glow = np.sqrt(1 - (1 - specimen.depth) ** 2), rng.uniform(0.1, 0.45)
        light = np.tanh((rise - height) / glow) + np.tanh((rise + height) / glow)
        nucleoli = 1 - rng.uniform(0, 0.8) * (specimen.depth > rng.uniform(0.6, 1.3))
        signal = light * specimen.each(rng.uniform(0.1, 0.4)) * specimen.texture(0.25) * nucleoli
        cells = example(signal, labels * (rise > np.abs(height) + 0.03), (0, 1))
    sigma = rng.uniform(0.5, 1.6)
    signal = cv2.GaussianBlur(
        signal.astype(np.float32), (0, 0), sigma, sigmaY=sigma * rng.choice([1, rng.uniform(1, 2.5)])
    )
    signal = signal / (np.percentile(signal, 99) + 0.02) + rng.uniform(0, 0.5) * blur(signal, 7) / (
        signal.max() + 0.02
    )
    signal += rng.uniform(0, 0.12) * np.exp(0.5 * noise(rng, 30))
    signal += (
        np.exp(rng.uniform(-3.8, -1.3)) * np.sqrt(np.abs(signal) + 0.05) * noise(rng, rng.choice([1, 1, 1.6]))
    )
    if filled and rng.random() < 0.7:
        signal, cells.targets = -signal, (2,)
    cells.image, cells.section = scaled(signal), True
    return cells


def generate_spots(rng: np.random.Generator) -> Example:
    """Points of light, or round nuclei of very unequal brightness, which may be few and far between."""
    if rng.random() < 0.5:
        labels, _ = layout(rng, "round")
        labels[np.isin(labels, np.flatnonzero(rng.random(labels.max() + 1) < rng.random()))] = 0
        cells = example(np.zeros((SIDE, SIDE)), labels, (0, 1))
        specimen = Specimen(rng, cells)
        dimmed = np.exp(-rng.uniform(0, 3.3, labels.max() + 1) * rng.integers(2, size=labels.max() + 1))
        signal = specimen.inside * dimmed[labels] * specimen.texture(0.3) * (0.3 + specimen.depth) ** 0.3
        signal, grain = blur(signal, rng.uniform(0.5, 1.2)), dimmed.min() * rng.uniform(0.02, 0.25)
    else:
        sigma, points = rng.uniform(1, 2.5), np.zeros((SIDE, SIDE), np.float32)
        count = int(np.exp(rng.uniform(2, 5.5)))
        points[*rng.integers(SIDE, size=(2, count))] = np.exp(rng.normal(0, 0.25, count))
        labels = grown(np.cumsum(points > 0).reshape(points.shape) * (points > 0), 1.9 * sigma)
        cells = example(points, labels, (0, 1))
        signal, grain = blur(points, sigma) * 2 * np.pi * sigma**2, np.exp(rng.uniform(-4, -1.7))
    cells.image = scaled(signal + grain * (noise(rng, 1) + rng.random() * noise(rng, 100)))
    return cells


def empty_field(rng: np.random.Generator) -> np.ndarray:
    """A camera's noise under uneven light, or a few photons in the dark."""
    if rng.random() < 0.3:
        return rng.poisson(np.exp(rng.uniform(-3.5, 1.5) + rng.uniform(0, 0.3) * noise(rng, 150)))
    field = noise(rng, rng.choice([1, 1, 1.5, 2.5])) + rng.uniform(0, 2) ** 2 * noise(
        rng, rng.uniform(70, 250)
    )
    return np.round(field * np.exp(rng.uniform(-1, 2)) + rng.random() ** 3 * rng.normal(size=(SIDE, 1)))
