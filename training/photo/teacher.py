"""Dense DINOv2 features of the training photos, which the network learns to imitate."""

import torch
from huggingface_hub import hf_hub_download
from network import IMAGENET_MEAN, IMAGENET_STD, TEACHER_CHANNELS, Weights
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

TEACHER = "facebook/dinov2-small"
PATCH, WIDTH, HEADS, LAYERS, TRAINED_GRID = 14, 384, 6, 12, 37


def patch_features(weights: Weights, rgb: Tensor) -> Tensor:
    """(3, H, W) in 0..1 to (rows, columns, 384) over the same field of view."""

    def parameters(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def normalise(x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, (WIDTH,), *parameters(name), eps=1e-6)

    grid = [round(side / PATCH) for side in rgb.shape[1:]]
    x = F.interpolate((rgb - IMAGENET_MEAN) / IMAGENET_STD, [n * PATCH for n in grid], mode="bilinear")
    x = F.conv2d(x, *parameters("embeddings.patch_embeddings.projection"), stride=PATCH)
    positions = weights["embeddings.position_embeddings"]
    square = positions[:, 1:].mT.reshape(1, WIDTH, TRAINED_GRID, TRAINED_GRID)
    x = (x + F.interpolate(square, grid, mode="bicubic")).flatten(2).mT
    x = torch.cat([weights["embeddings.cls_token"] + positions[:, :1], x], 1)
    for index in range(LAYERS):
        layer = f"encoder.layer.{index}"
        y = normalise(x, f"{layer}.norm1")
        query, key, value = (
            F.linear(y, *parameters(f"{layer}.attention.attention.{part}"))
            .unflatten(2, (HEADS, -1))
            .transpose(1, 2)
            for part in ("query", "key", "value")
        )
        y = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = x + weights[f"{layer}.layer_scale1.lambda1"] * F.linear(
            y, *parameters(f"{layer}.attention.output.dense")
        )
        y = F.gelu(F.linear(normalise(x, f"{layer}.norm2"), *parameters(f"{layer}.mlp.fc1")))
        x = x + weights[f"{layer}.layer_scale2.lambda1"] * F.linear(y, *parameters(f"{layer}.mlp.fc2"))
    return normalise(x, "layernorm")[0, 1:].unflatten(0, grid).float()


@torch.no_grad()
def teacher_features(photos: list[Tensor], fitted_on: int) -> list[Tensor]:
    """The leading principal components of each photo's features, as (channels, rows, columns).

    The components are those of the first `fitted_on` photos.
    """
    weights = load_file(hf_hub_download(TEACHER, "model.safetensors"))
    with torch.autocast("cpu", torch.bfloat16):
        features = [patch_features(weights, photo) for photo in photos]
    patches = torch.cat([feature.flatten(0, 1) for feature in features[:fitted_on]])
    components = torch.linalg.eigh(patches.T.cov()).eigenvectors[:, -TEACHER_CHANNELS:]
    mean = patches.mean(0)
    return [((feature - mean) @ components).permute(2, 0, 1) for feature in features]
