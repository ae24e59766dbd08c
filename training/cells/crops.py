"""Batches of turned, rescaled, recoloured and dirtied crops."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import sets
from generated import empty_field, generate, generate_nucleated, generate_section, generate_spots
from shapes import SIDE
from targets import USUAL_SIZE, Example, example

CROP = 192
GENERATED_SHARE, EMPTY_SHARE = 0.18, 0.025
FAR_SHARE = 0.3  # of the crops are far from the usual size, so that the network can tell how far
POOL = 200  # generated examples at hand; one is replaced in every second batch
OFFSETS = np.mgrid[:CROP, :CROP].astype(np.float32) - (CROP - 1) / 2


class Crops:
    def __init__(self, data: Path, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.real = {name: sets.read(data, name) for name in sets.SETS}
        self.noise = self.rng.standard_normal((2 * CROP, 2 * CROP, 3), np.float32)
        self.pool = [generate(self.rng) for _ in range(40)]

    def _pick(self, examples: list[Example]) -> Example:
        """One of two examples, more often the one with more cells."""
        one, other = (examples[i] for i in self.rng.integers(len(examples), size=2))
        return one if self.rng.random() < 1 / (1 + np.sqrt(len(other.sizes) / len(one.sizes))) else other

    def _generate(self) -> Example:
        if self.rng.random() < 0.14:
            return generate_section(self.rng)
        if self.rng.random() < 0.16:
            return generate_spots(self.rng)
        if self.rng.random() < 0.2:
            return generate_nucleated(self.rng)
        if self.rng.random() < 0.3:
            name = self.rng.choice(
                [
                    "cells/cellpose_cyto",
                    "cells/deepcell_phase_nuclei",
                    "cells/deepcell_ecoli",
                    "cells_more/hpa_cells",
                ]
            )
            real = self._pick(self.real[name])
            zoom = max(USUAL_SIZE / real.size, (SIDE + 1) / min(real.labels.shape))
            labels = cv2.resize(real.labels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
            y, x = self.rng.integers(np.array(labels.shape) - SIDE)
            return generate(self.rng, labels[y : y + SIDE, x : x + SIDE].copy())
        return generate(self.rng)

    def _empty(self) -> Example:
        """The background of a real image of nuclei, stretched as if it were the whole image."""
        rng, real = self.rng, self._pick(self.real["cells/dsb2018_more"])
        free = cv2.distanceTransform(np.pad(real.labels == 0, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
        places = np.argwhere(free[::4, ::4] >= max(26, 0.6 * free.max())) * 4
        if len(places) and rng.random() < 0.75:
            y, x = rng.choice(places)
            half = min(int(free[y, x]) - rng.integers(2, 8), 128)
            image = real.image[y - half : y + half, x - half : x + half]
        else:
            image = empty_field(rng)
        empty = example(image, np.zeros(image.shape[:2], np.int16), sets.NUCLEI)
        return replace(empty, section=rng.random() < 0.15, size=USUAL_SIZE * np.exp(rng.uniform(-1.1, 0.4)))

    def batch(self, count: int) -> list[np.ndarray]:
        rng = self.rng
        if len(self.pool) < POOL or rng.random() < 0.6:
            self.pool = [*self.pool[1 - POOL :], self._generate()]
        shares = np.array([share for share, _ in sets.SETS.values()])
        crops = []
        for draw in (np.arange(count) + rng.random(count)) / count:
            if draw < EMPTY_SHARE:
                chosen = self._empty()
            elif draw < EMPTY_SHARE + GENERATED_SHARE:
                chosen = self.pool[rng.integers(len(self.pool))]
            else:
                chosen = self._pick(self.real[rng.choice(list(sets.SETS), p=shares / shares.sum())])
            crops.append(self._crop(chosen))
        return [np.stack(part) for part in zip(*crops, strict=True)]

    def _place(self, source: Example) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matrix from crop to image, and the place in the image of each pixel of the crop."""
        rng, shape = self.rng, np.array(source.labels.shape)
        usual = (
            rng.normal(0.3, 0.35) if source.section else rng.normal(0.03, 0.27)
        )  # a volume is not enlarged
        step = (
            source.size / USUAL_SIZE * np.exp(rng.uniform(-1.8, 1.2) if rng.random() < FAR_SHARE else usual)
        )
        turn = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
        stretch = np.exp(rng.normal(0, 0.12))
        matrix = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        matrix = (matrix @ np.diag([stretch, rng.choice([-1, 1]) / stretch]) * step).astype(np.float32)
        centre = rng.uniform(0, shape)
        if len(source.inside) and rng.random() < 0.7:
            centre = np.unravel_index(rng.choice(source.inside), shape) + rng.normal(0, 30 * step, 2)
        margin = np.minimum(step * CROP / 2, shape / 2)
        centre = np.clip(centre, margin, shape - margin).astype(np.float32)
        y, x = (matrix[i, 0] * OFFSETS[0] + matrix[i, 1] * OFFSETS[1] + centre[i] for i in range(2))
        if rng.random() < 0.4:
            for axis in y, x:
                bend = rng.normal(0, 2.5 * step, (6, 6)).astype(np.float32)
                axis += cv2.resize(bend, (CROP, CROP), interpolation=cv2.INTER_CUBIC)
        return matrix, y, x

    def _crop(self, source: Example) -> tuple[np.ndarray, ...]:
        matrix, y, x = self._place(source)
        step = np.sqrt(abs(np.linalg.det(matrix)))
        image = cv2.GaussianBlur(source.image, (0, 0), 0.35 * step) if step > 1.5 else source.image
        image = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        labels = cv2.remap(source.labels, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
        if step < 0.75:
            labels = cv2.medianBlur(labels, 3)  # rounds the enlarged pixels
        square = np.ones((3, 3), np.uint8)
        lowest = cv2.erode(labels, square)
        fine = np.stack([labels > 0, cv2.dilate(labels, square) != lowest, lowest >= 0])
        if source.size / step > 1.4 * USUAL_SIZE and self.rng.random() < 0.6:
            image = self._with_organelles(image, (labels > 0) & ~fine[1], source.size / step)

        y, x = (cv2.resize(axis, (CROP // 2, CROP // 2)) for axis in (y, x))
        fields = cv2.remap(source.fields, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        labels = cv2.remap(source.labels, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
        mirrored = [
            np.floor((axis + 0.5) / side).astype(np.int32) & 1
            for axis, side in zip((y, x), source.labels.shape, strict=True)
        ]
        back = np.linalg.inv(matrix) * step
        dy, dx = (fields[..., i] * (1 - 2 * mirrored[i]) for i in range(2))
        size = np.log(np.maximum(source.sizes, 1) / step / USUAL_SIZE)[labels]
        known = labels >= 0
        if np.mean(mirrored[0] | mirrored[1]) > 0.02:  # a cell and its mirror image have no one centre
            known &= ~(source.at_edge[labels] & (labels > 0))
        coarse = [
            back[0, 0] * dy + back[0, 1] * dx,
            back[1, 0] * dy + back[1, 1] * dx,
            fields[..., 2],
            size,
            known,
            labels,
        ]
        target = self.rng.choice(source.targets)
        image = self._dirtied(self._recoloured(image, may_invert=target != 2))
        if np.array_equal(image[::16, ::16, 0], image[::16, ::16, 1]) and self.rng.random() < 0.05:
            image = self._beside_noise(image, step)
        section = source.section or (1 not in source.targets and self.rng.random() < 0.04)
        conditions = np.float32([*np.eye(3)[target], section])
        return image, conditions, fine, np.array(coarse, np.float32)

    def _recoloured(self, image: np.ndarray, may_invert: bool) -> np.ndarray:
        rng = self.rng
        probe = image[::16, ::16]
        grey, two = np.array_equal(probe[..., 0], probe[..., 1]), not probe[..., 2].any()
        if rng.random() < 0.5:
            image = np.copysign(cv2.pow(np.abs(image) + 1e-4, np.exp(rng.normal(0, 0.3))), image)
        mix, offset = np.eye(3), np.zeros(3)
        if grey and rng.random() < 0.12:  # in colour, or beside a channel that shows nothing
            mix = np.diag(np.append(1, rng.uniform(0, 1.2, 2) * rng.integers(2, size=2)))
            image = image + self._some_noise() * np.float32([0, rng.uniform(0, 0.2), 0])
        elif not grey and rng.random() < 0.22:
            weights = np.array([1, 1, not two]) * rng.uniform(0.2, 1, 3)
            mix = np.tile(weights / weights.sum(), (3, 1))
        elif not grey:
            mix = np.diag(np.exp(rng.normal(0, 0.2, 3))) + rng.normal(0, 0.1, (3, 3)) * (rng.random() < 0.4)
        if may_invert and rng.random() < 0.2:
            mix, offset = -mix, 1.0 * mix.any(1) * ([1, 1, not two] if not grey else 1)
        gain = np.exp(rng.normal(0, 0.25) if rng.random() < 0.85 else rng.uniform(-1.2, 1.1))
        affine = np.column_stack([mix * gain, (offset - 0.3) * gain + 0.3 * gain**0.5 + rng.normal(0, 0.07)])
        return cv2.transform(image, affine[rng.permutation(3)].astype(np.float32))

    def _with_organelles(self, image: np.ndarray, inside: np.ndarray, size: float) -> np.ndarray:
        """An enlarged cell is smooth, where one that was photographed so large shows its parts."""
        rng, side = self.rng, int(CROP / (size * self.rng.uniform(0.03, 0.14))) + 2
        field = cv2.resize(self._some_noise()[:side, :side, 0], (CROP, CROP), interpolation=cv2.INTER_CUBIC)
        parts = np.clip(rng.uniform(1, 5) * (field - rng.uniform(0.5, 1.8)), 0, 1) * inside
        strength = np.float32(rng.choice([-0.6, 0.6, 1.5]) * rng.uniform(0.3, 1))
        return image * (1 + strength * cv2.GaussianBlur(parts.astype(np.float32), (0, 0), 0.8)[..., None])

    def _beside_noise(self, image: np.ndarray, step: float) -> np.ndarray:
        """One channel of a grey image. The others are blank, or noise that is stretched like a signal."""
        rng, side = self.rng, int(np.clip(CROP * step, 16, CROP))
        grain = self._some_noise()[:side, :side]
        grain = np.float32(grain > rng.uniform(0, 2)) if rng.random() < 0.4 else 0.47 + 0.2 * grain
        others = cv2.resize(grain, (CROP, CROP)) * rng.integers(2, size=3)
        return np.dstack([image[..., 0], others[..., 1:]])[..., rng.permutation(3)].astype(np.float32)

    def _some_noise(self) -> np.ndarray:
        y, x = self.rng.integers(CROP, size=2)
        return self.noise[y : y + CROP, x : x + CROP]

    def _dirtied(self, image: np.ndarray) -> np.ndarray:
        rng = self.rng
        grey = np.array_equal(image[::16, ::16, 0], image[::16, ::16, 1])
        if rng.random() < 0.25:  # unequal on the two axes, as in a section along z
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.6), sigmaY=rng.uniform(0.4, 1.6))
        elif rng.random() < 0.1:
            image = 2 * image - cv2.GaussianBlur(image, (0, 0), 1.5)
        if rng.random() < 0.3:
            light = cv2.resize(
                rng.normal(0, 0.2, (3, 3, 2)).astype(np.float32), (CROP, CROP), interpolation=cv2.INTER_CUBIC
            )
            image = image * np.exp(light[..., :1]) + 0.4 * light[..., 1:]
        if rng.random() < 0.35:
            grain = self._some_noise()
            if rng.random() < 0.3:
                grain = 2 * cv2.GaussianBlur(grain, (0, 0), 0.8)
            image = image + np.float32(np.exp(rng.uniform(-4.2, -1.8))) * (grain[..., :1] if grey else grain)
        if rng.random() < 0.03:
            y, x = rng.integers(CROP, size=2)
            image[np.s_[:, x] if rng.random() < 0.5 else np.s_[y : y + rng.integers(1, 4), x : x + 2]] = (
                rng.uniform(1, 4)
            )
        return np.clip(image, -1, 4).astype(np.float32, copy=False)
