"""Random training crops of BSDS photos, with their targets."""

import math
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy.io import loadmat
from torch import Tensor
from torch.nn import functional as F

CROP = 256
PEOPLE = 5  # drawn for each crop's region target, so that crops stack


class Batch(NamedTuple):
    rgb: Tensor
    contours: Tensor  # the share of people with a boundary at, and near, each pixel
    tangent: Tensor  # (cos 2a, sin 2a) at half size, scaled by how sure it is
    inside: Tensor  # false where the crop leaves the photo
    teacher: Tensor
    regions: Tensor  # people's labels at an eighth of the size


def read_photo(path: Path) -> Tensor:
    return torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1) / 255


def read_people(path: Path) -> Tensor:
    """`Segmentation`, because `Boundaries` lie half a pixel off and would not survive a flip."""
    people = loadmat(path)["groundTruth"][0]
    return torch.from_numpy(np.stack([one["Segmentation"][0, 0] for one in people]).astype(np.float32))


def random_grid(height: int, width: int) -> Tensor:
    """Where a randomly scaled, turned and mirrored crop samples the photo."""
    zoom = math.exp(random.uniform(math.log(0.7), math.log(1.45)))
    stretch = math.exp(random.uniform(-0.15, 0.15))
    angle = random.uniform(-math.pi, math.pi) if random.random() < 0.3 else random.gauss(0, 0.12)
    cos, sin = math.cos(angle), math.sin(angle)
    reach = torch.tensor([random.choice((-1, 1)) * stretch, 1 / stretch]) * CROP / zoom
    linear = torch.tensor([[cos, -sin], [sin, cos]]) * reach / torch.tensor([[width], [height]])
    slack = [max(0.05, 1 - 0.8 * CROP / zoom / side) for side in (width, height)]
    centre = torch.tensor([[random.uniform(-room, room)] for room in slack])
    return F.affine_grid(torch.cat([linear, centre], 1)[None], [1, 1, CROP, CROP], align_corners=False)


def recolour(rgb: Tensor) -> Tensor:
    grey = rgb.mean(0, keepdim=True)
    saturation = 0 if random.random() < 0.08 else random.uniform(0.6, 1.4)
    if random.random() < 0.15:
        rgb = rgb[torch.randperm(3)]
    rgb = (grey + saturation * (rgb - grey)) * (1 + 0.06 * torch.randn(3, 1, 1))
    rgb = (rgb - 0.45) * random.uniform(0.7, 1.3) + 0.45 + random.uniform(-0.1, 0.1)
    return rgb.clamp(0, 1) ** math.exp(random.uniform(-0.3, 0.3))


def boundary_targets(people: Tensor) -> tuple[Tensor, Tensor]:
    """Both pixels beside a crack count as boundary, so the ridge is centred on the crack."""
    across, down = people.diff(dim=2) != 0, people.diff(dim=1) != 0
    at = F.pad(across, (1, 0)) | F.pad(across, (0, 1)) | F.pad(down, (0, 0, 1, 0)) | F.pad(down, (0, 0, 0, 1))
    near = at
    for _ in range(2):
        wide = F.pad(near, (1, 1, 1, 1))
        near = near | wide[:, 2:, 1:-1] | wide[:, :-2, 1:-1] | wide[:, 1:-1, 2:] | wide[:, 1:-1, :-2]
    contours = torch.stack([at.float().mean(0), near.float().mean(0)])
    dy, dx = torch.gradient(contours.mean(0))
    structure = F.avg_pool2d(torch.stack([dy * dy - dx * dx, -2 * dx * dy, dx * dx + dy * dy]), 2)
    structure = F.avg_pool2d(structure, 5, 1, 2)
    return contours, structure[:2] / (structure[2] + 1e-6)


def random_crop(photo: Tensor, people: Tensor, teacher: Tensor) -> Batch:
    grid = random_grid(*photo.shape[1:])

    def sample(source: Tensor, mode: str, step: int = 1) -> Tensor:
        points = F.avg_pool2d(grid.permute(0, 3, 1, 2), step).permute(0, 2, 3, 1) if step > 1 else grid
        return F.grid_sample(source[None], points, mode, "reflection", align_corners=False)[0]

    labels = sample(people, "nearest")
    return Batch(
        recolour(sample(photo, "bicubic")),
        *boundary_targets(labels),
        (grid.abs().amax(-1) <= 1).float(),
        sample(teacher, "bilinear", 16),
        labels[torch.randperm(PEOPLE * 2)[:PEOPLE] % len(labels), 4::8, 4::8],
    )


def stack(crops: list[Batch]) -> Batch:
    return Batch(*(torch.stack(parts) for parts in zip(*crops, strict=True)))
