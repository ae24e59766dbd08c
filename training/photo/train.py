"""Train the photo network on BSDS `train`, and export it. An interrupted run resumes.

A tenth of the photos are held out for the first 12,000 steps: stop there with `--steps` to choose the
detector's settings on them. The last steps use every photo.
"""

import argparse
import math
import random
import time
from pathlib import Path

import torch
from crops import Batch, random_crop, read_people, read_photo, stack
from export import SHIPPED, export
from network import PhotoNetwork
from teacher import teacher_features
from torch import Tensor
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

SEED, BATCH, HOLD_OUT_EVERY = 0, 4, 10
MAIN_STEPS, LAST_STEPS = 12_000, 1_500
BOUNDARY_WEIGHTS = torch.tensor([4.0, 2.0]).view(2, 1, 1)


def region_loss(embedding: Tensor, regions: Tensor) -> Tensor:
    """Two cells are near in the embedding when people put them in one region, however far apart."""
    chosen = torch.randperm(embedding[0, 0].numel())[:256]
    points, labels = embedding.flatten(2)[..., chosen].mT, regions.flatten(2)[..., chosen]
    together = (labels[..., None] == labels[..., None, :]).float().mean(1)
    lengths = points.square().sum(2, keepdim=True)
    distances = lengths + lengths.mT - 2 * points @ points.mT
    return F.binary_cross_entropy_with_logits(3 - distances, together)


def losses(outputs: dict[str, Tensor], batch: Batch) -> Tensor:
    contours = F.binary_cross_entropy_with_logits(
        outputs["contours"], batch.contours, batch.inside, pos_weight=BOUNDARY_WEIGHTS
    )
    on_contour = F.avg_pool2d(batch.contours[:, 1:] * batch.inside, 2).sqrt()
    tangent = ((outputs["tangent"] - batch.tangent).square() * on_contour).mean()
    imitation = 1 - F.cosine_similarity(outputs["teacher"], batch.teacher).mean()
    regions = region_loss(outputs["embedding"], batch.regions)
    return torch.stack([contours, 0.5 * tangent, 0.25 * imitation, 0.15 * regions])


def schedule(step: int) -> float:
    """The share of the peak learning rate."""
    if step > MAIN_STEPS:
        return 0.25 * min((step - MAIN_STEPS) / 100, 1.05 - (step - MAIN_STEPS) / LAST_STEPS)
    return min(step / 200, 0.51 + 0.49 * math.cos(math.pi * step / MAIN_STEPS))


def train(bsds: Path, work: Path, steps: int) -> None:
    paths = sorted((bsds / "images/train").glob("*.jpg"))
    held_out = paths[::HOLD_OUT_EVERY]
    main = len(paths) - len(held_out)
    paths = [path for path in paths if path not in held_out] + held_out
    photos = [read_photo(path) for path in paths]
    people = [read_people(bsds / f"groundTruth/train/{path.stem}.mat") for path in paths]
    if not (work / "teacher.pt").exists():
        torch.save(teacher_features(photos, main), work / "teacher.pt")
    examples = list(zip(photos, people, torch.load(work / "teacher.pt"), strict=True))

    torch.manual_seed(SEED)
    network = PhotoNetwork().to(memory_format=torch.channels_last)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99), use_buffers=True)
    encoder = [p for p in network.encoder.parameters() if p.requires_grad]
    decoder = [p for name, p in network.named_parameters() if not name.startswith("encoder")]
    peak_rates = (2e-4, 2e-3)
    optimiser = torch.optim.AdamW([{"params": encoder}, {"params": decoder}], weight_decay=0.05, fused=True)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    checkpoint, first = work / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    started, history = time.perf_counter(), []
    for step in range(first + 1, steps + 1):
        random.seed(SEED + step)  # so that a resumed run sees the same crops
        torch.default_generator.manual_seed(SEED + step)
        # The photos that come late are drawn four times as often.
        pool = examples[:main] if step <= MAIN_STEPS else examples + 3 * examples[main:]
        batch = stack([random_crop(*example) for example in random.sample(pool, BATCH)])
        for group, rate in zip(optimiser.param_groups, peak_rates, strict=True):
            group["lr"] = rate * schedule(step)
        with torch.autocast("cpu", torch.bfloat16):
            outputs = network(batch.rgb.contiguous(memory_format=torch.channels_last))
        loss = losses({name: output.float() for name, output in outputs.items()}, batch)
        optimiser.zero_grad()
        loss.sum().backward()
        torch.nn.utils.clip_grad_norm_(encoder + decoder, 1.0, foreach=True)
        optimiser.step()
        history.append(loss.detach())
        if step % 10 == 0:
            average.update_parameters(network)
        if step % 250 == 0 or step == steps:
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save({"step": step, **state}, work / "partial.pt")
            (work / "partial.pt").replace(checkpoint)
            print(step, f"{time.perf_counter() - started:.0f} s", torch.stack(history).mean(0), flush=True)
            history.clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bsds", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=MAIN_STEPS + LAST_STEPS)
    parser.add_argument("--to", type=Path, default=SHIPPED)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    train(options.bsds, options.work, options.steps)
    export(options.work, options.to)
