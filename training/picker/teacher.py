"""Let SAM 2.1 outline more objects in the training photos: python teacher.py DATA WORK."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from sets import bsds_photos, coco_photos
from torch.nn import functional as F
from transformers import Sam2Config, Sam2Model

TEACHER = "facebook/sam2.1-hiera-tiny"
SIDE = 512  # half of SAM's own, for a fifth of the time; the photos are no larger
LEAST_PIXELS = 500


class Asking(NamedTuple):
    grid: int  # clicks along each side
    margin: float
    least_score: float
    least_stability: float


CLUTTERED = Asking(5, 0.16, 0.7, 0.88)
ONE_SUBJECT = Asking(4, 0.26, 0.55, 0.8)  # SAM is less sure of a whole animal or person than of its parts


def load_teacher() -> Sam2Model:
    config = Sam2Config.from_pretrained(TEACHER)
    config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(TEACHER, config=config).eval()


@torch.inference_mode()
def outline(model: Sam2Model, photo: Image.Image, asking: Asking) -> np.ndarray:
    """The sure and distinct masks that a grid of clicks gives, best first."""
    rgb = torch.tensor(np.asarray(photo.resize((SIDE, SIDE), Image.Resampling.BICUBIC))) / 255
    rgb = (rgb - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    steps = torch.linspace(asking.margin, 1 - asking.margin, asking.grid) * SIDE
    points = torch.cartesian_prod(steps, steps).view(-1, 1, asking.grid, 1, 2)
    with torch.autocast("cpu", torch.bfloat16):
        encoded = model.get_image_embeddings(rgb.permute(2, 0, 1)[None])
        labels = torch.ones(1, asking.grid, 1, dtype=torch.long)
        found = [model(image_embeddings=encoded, input_points=row, input_labels=labels) for row in points]
    logits = torch.cat([each.pred_masks.flatten(0, 2) for each in found]).float()
    scores = torch.cat([each.iou_scores.flatten() for each in found]).float()
    stability = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)
    flat = (logits > 0).flatten(1).float()
    shared = flat @ flat.T
    area = shared.diagonal()
    overlap = shared / (area + area[:, None] - shared).clamp(min=1)
    pixels = flat.mean(1) * photo.width * photo.height
    good = (scores > asking.least_score) & (stability > asking.least_stability) & (pixels > LEAST_PIXELS)
    kept: list[int] = []
    for index in scores.argsort(descending=True).tolist():
        if good[index] and not (overlap[index, kept] > 0.8).any():
            kept.append(index)
    return (F.interpolate(logits[kept][:, None], photo.size[::-1], mode="bilinear")[:, 0] > 0).numpy()


def main(data: Path, work: Path) -> None:
    torch.set_num_threads(1)
    model = load_teacher()
    (work / "teacher").mkdir(parents=True, exist_ok=True)
    for paths, asking in ((bsds_photos(data), ONE_SUBJECT), (coco_photos(data, "train"), CLUTTERED)):
        for path in paths:
            if not (target := work / "teacher" / f"{path.stem}.npy").exists():
                np.save(target, np.packbits(outline(model, Image.open(path).convert("RGB"), asking), axis=-1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
