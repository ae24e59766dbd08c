"""Generated tissues of many kinds, with bright walls, to fit the merge rule of the wall detectors on."""

import numpy as np
from scipy.spatial import KDTree

from napari_ucm.image.filters import gaussian, pixel_sigmas


class Tissue:
    """One seed fixes every choice: the cells, their walls, their contents and the optics."""

    def __init__(self, seed: int, ndim: int) -> None:
        self.random = np.random.default_rng([seed, ndim])
        self.width = self.between(0.7, 3.5 if ndim == 2 else 2.2)  # σ of a wall
        self.cell = float(np.clip(self.width * self.between(7, 28), 12, 70 if ndim == 2 else 36))
        side = int(np.clip(8 * self.cell, 160, 340)) if ndim == 2 else 84
        self.spacing = (1.0, 1.0) if ndim == 2 else (float(self.random.choice([1, 1.5, 2, 3])), 1.0, 1.0)
        self.shape = (side, side) if ndim == 2 else (int(48 / self.spacing[0] ** 0.7), side, side)
        self.crowded = self.random.random() < 0.3  # as in electron micrographs
        self.labels = self._cells()
        self.image = self._photographed(self._walls() + self._contents())

    def between(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def sometimes(self, chance: float, most: float) -> float:
        return self.random.uniform(0, most) if self.random.random() < chance else 0.0

    def blurred(self, values: np.ndarray, sigma: float) -> np.ndarray:
        return gaussian(values.astype(np.float32), pixel_sigmas(sigma, self.spacing))

    def drift(self, sigma: float) -> np.ndarray:
        smooth = self.blurred(self.random.standard_normal(self.shape, np.float32), sigma)
        return (smooth - smooth.mean()) / smooth.std()

    def spots(self, count: float, sigma: float) -> np.ndarray:
        """Gaussian blobs that peak at about 1."""
        points = self.random.random(self.shape) < count / np.prod(self.shape)
        return self.blurred(points, sigma) * np.prod(np.maximum(2.5 * sigma / np.array(self.spacing), 1))

    def _cells(self) -> np.ndarray:
        random, ndim = self.random, len(self.shape)
        warp = random.uniform(0.02, 0.14) * self.cell
        places = np.stack(
            [
                axis * size + warp * self.drift(self.cell / 2.5)
                for axis, size in zip(np.indices(self.shape), self.spacing, strict=True)
            ],
            axis=-1,
        )
        turn = np.linalg.qr(random.normal(size=(ndim, ndim)))[0]
        places = places @ turn * np.exp(random.normal(0, self.sometimes(0.6, 0.45), ndim)) / self.cell
        low, high = places.reshape(-1, ndim).min(axis=0), places.reshape(-1, ndim).max(axis=0)
        lattice = np.indices(np.ceil(high - low).astype(int) + 1).reshape(ndim, -1).T + low
        centres = lattice + random.normal(0, random.uniform(0.15, 0.5), lattice.shape)
        owners = np.arange(len(centres))
        for _ in range(
            int((0.25 if self.crowded else self.sometimes(0.6, 0.2)) * len(centres))
        ):  # large cells among small ones
            seed = random.integers(len(centres))
            reach = 0.7 + random.exponential(0.3 + 0.1 * self.crowded)
            owners[np.linalg.norm(centres - centres[seed], axis=1) < reach] = seed
        if random.random() < 0.2:  # the tissue ends
            owners[centres[:, 0] > np.quantile(centres[:, 0], random.uniform(0.45, 0.8))] = len(centres)
        nearest = owners[KDTree(centres).query(places)[1]]
        return np.unique(nearest, return_inverse=True)[1].reshape(self.shape).astype(np.int32) + 1

    def _walls(self) -> np.ndarray:
        count = self.labels.max() + 1
        by_pair = np.exp(self.random.normal(0, self.random.uniform(0.03, 0.3), (count, count)))
        sheets = np.zeros(self.shape, np.float32)
        for axis, size in enumerate(self.spacing):
            labels, out = np.moveaxis(self.labels, axis, 0), np.moveaxis(sheets, axis, 0)
            low, high = np.minimum(labels[:-1], labels[1:]), np.maximum(labels[:-1], labels[1:])
            faces = (low != high) * by_pair[low, high] / size
            out[:-1] += faces
            out[1:] += faces
        sheets *= np.exp(self.random.uniform(0.03, 0.35) * self.drift(self.width * self.between(1, 4)))
        if self.random.random() < 0.4:  # gaps
            sheets *= 1 - 0.8 * (self.drift(2 * self.width) > self.random.uniform(1.3, 2.3))
        walls = self.blurred(sheets, self.width) * self.width
        if self.random.random() < 0.3:  # walls that are cut at a slant are wide and faint
            slant = np.clip(self.drift(self.cell / 3), 0, 1)
            walls += slant * (self.blurred(sheets, 2 * self.width) * 1.6 * self.width - walls)
        haze = self.blurred(walls, 4 * self.width)
        return walls + (self.sometimes(0.3, 3) - self.sometimes(0.2, 0.7)) * haze

    def _contents(self) -> np.ndarray:
        random, count = self.random, int(self.labels.max())
        cells = np.prod(self.shape) * self.spacing[0] / self.cell ** len(self.shape)
        by_cell = random.exponential(1, count + 1)[self.labels]
        out = self.sometimes(0.6, 0.15) * self.blurred(by_cell, self.width)
        grain = self.drift(self.width * self.between(0.5, 2))
        out += (
            (0.1 * self.crowded + self.sometimes(0.8, 0.14))
            * grain
            * (np.minimum(by_cell, 2) if random.random() < 0.5 else 1)
        )
        out += self.sometimes(0.5, 1) * self.spots(
            cells * self.between(0.3, 4), self.width * self.between(0.8, 2)
        )
        inner = self.blurred(self._rims(self.labels), self.cell / 8) < 0.004
        if random.random() < 0.3 + 0.6 * self.crowded:  # nuclei and mitochondria
            bodies = (self.drift(self.cell / 3) > random.uniform(0, 1.2)) & inner
            out += self.blurred(bodies, self.width) * random.uniform(0.1, 0.7) * (1 + 0.2 * grain)
            out += self.sometimes(0.5, 0.6) * self.width * self.blurred(self._rims(bodies), self.width)
        if random.random() < 0.1 + 0.6 * self.crowded:  # vesicles
            vesicles = self.spots(cells * self.between(2, 12), 1.8 * self.width) > 0.45
            rings = self.blurred(self._rims(vesicles & (by_cell > 1)), 0.7 * self.width)
            out += random.uniform(0.2, 0.7) * self.width * rings
        return out

    @staticmethod
    def _rims(labels: np.ndarray) -> np.ndarray:
        return sum(slope != 0 for slope in np.gradient(labels.astype(np.float32))) > 0

    def _photographed(self, scene: np.ndarray) -> np.ndarray:
        random = self.random
        light = np.exp(self.sometimes(0.6, 0.15 if self.crowded else 0.6) * self.drift(self.shape[-1] / 6))
        scene = np.maximum(scene + 0.15 + self.sometimes(0.4, 0.3) * light, 0) * light
        if len(self.shape) == 3 and random.random() < 0.5:
            scene = gaussian(scene, (self.width * random.uniform(0.5, 1.2) / self.spacing[0], 0, 0))
        if self.crowded or random.random() < 0.2:  # a stain or a camera that saturates
            scene = np.tanh(scene * random.uniform(0.7, 1.8))
        noise = self.drift(self.sometimes(0.4, 0.6) * self.width + 0.1)
        shot = np.sqrt(scene / scene.mean()) if random.random() < 0.5 else 1
        return (scene + self.between(0.03, 0.9) * scene.std() * noise * shot).astype(np.float32)
