"""The photo network: an EfficientNet-B0 encoder under a light U-Net decoder."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

BACKBONE = "timm/efficientnet_b0.ra_in1k"
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)
STAGES = [(1, 1), (2, 2), (2, 2), (3, 2), (3, 1), (4, 2), (1, 1)]  # (blocks, stride)
SKIPPED_STAGES = (0, 1, 2, 4, 6)  # the last stage at each of the strides 2 to 32
FROZEN_STAGES = 2  # their backward pass is the dearest, and their filters are generic
TEACHER_CHANNELS = 64
EMBEDDING_CHANNELS = 16

Weights = dict[str, Tensor]


class PretrainedConv(nn.Module):
    """A convolution with its batch normalisation held fixed and folded in."""

    def __init__(self, weights: Weights, conv: str, norm: str, stride: int = 1) -> None:
        super().__init__()
        kernel = weights[f"{conv}.weight"]
        gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5).sqrt()
        self.weight = nn.Parameter(kernel)
        self.bias = nn.Parameter(weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"])
        self.gain = nn.Buffer(gain.view(-1, 1, 1, 1))
        self.stride, self.padding = stride, kernel.shape[-1] // 2
        self.groups = len(kernel) if kernel.shape[1] == 1 else 1
        # On a CPU, the gradient of a depthwise kernel costs as much as all the rest of a step.
        self.requires_grad_(self.groups == 1)

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight * self.gain
        return F.conv2d(x, kernel, self.bias, self.stride, self.padding, groups=self.groups)


def pretrained_pointwise(weights: Weights, name: str) -> nn.Conv2d:
    outputs, inputs = weights[f"{name}.weight"].shape[:2]
    conv = nn.Conv2d(inputs, outputs, 1)
    conv.load_state_dict({key: weights[f"{name}.{key}"] for key in ("weight", "bias")})
    return conv


class InvertedResidual(nn.Module):
    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        super().__init__()
        expands = f"{name}.conv_pwl.weight" in weights
        convs = ["conv_pw", "conv_dw", "conv_pwl"] if expands else ["conv_dw", "conv_pw"]
        self.convs = nn.ModuleList(
            PretrainedConv(weights, f"{name}.{conv}", f"{name}.bn{i}", stride if conv == "conv_dw" else 1)
            for i, conv in enumerate(convs, 1)
        )
        self.squeeze = pretrained_pointwise(weights, f"{name}.se.conv_reduce")
        self.excite = pretrained_pointwise(weights, f"{name}.se.conv_expand")
        self.residual = not name.endswith(".0")

    def forward(self, x: Tensor) -> Tensor:
        *widening, projection = self.convs
        y = x
        for conv in widening:
            y = F.silu(conv(y))
        y = y * self.excite(F.silu(self.squeeze(y.mean((2, 3), keepdim=True)))).sigmoid()
        y = projection(y)
        if not self.residual:
            return y
        if self.training and y.requires_grad:  # stochastic depth
            y = y * F.dropout(y.new_ones(len(y), 1, 1, 1), 0.15)
        return x + y


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        weights = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
        self.stem = PretrainedConv(weights, "conv_stem", "bn1", 2).requires_grad_(False)
        self.stages = nn.ModuleList(
            nn.Sequential(
                *(InvertedResidual(weights, f"blocks.{s}.{b}", 1 if b else stride) for b in range(blocks))
            )
            for s, (blocks, stride) in enumerate(STAGES)
        )
        self.stages[:FROZEN_STAGES].requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        x, skips = F.silu(self.stem(x)), []
        for index, stage in enumerate(self.stages):
            x = stage(x)
            if index in SKIPPED_STAGES:
                skips.append(x)
        return skips


def conv_block(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=0.03), nn.ReLU(inplace=True))


class Upward(nn.Module):
    """One decoder step: double the resolution and mix in the encoder's features."""

    def __init__(self, coarse: int, skip: int, width: int, depth: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(coarse, width, 1, bias=False)
        self.skip = conv_block(skip, width, 1)[:2]
        self.mix = nn.Sequential(*(conv_block(width, width) for _ in range(depth)))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        enlarged = F.interpolate(self.coarse(coarse), scale_factor=2, mode="bilinear")
        return self.mix(F.relu(enlarged + self.skip(skip)))


class PhotoNetwork(nn.Module):
    """RGB in 0..1, with sides that divide by 32, to contour logits and orientation.

    `contours` has two channels at full size: a person drew a boundary at this pixel, and near it.
    `tangent` is (cos 2a, sin 2a) at half size. The other outputs only serve as training signals.
    """

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.detail = conv_block(3, 16, 4, stride=2)
        self.top = conv_block(320, 128, 1)
        self.up16 = Upward(128, 112, 96, 2)
        self.up8 = Upward(96, 40, 64, 2)
        self.up4 = Upward(64, 24, 32, 2)
        self.up2 = Upward(32, 32, 16, 1)
        self.head = nn.Conv2d(16, 10, 3, padding=1)
        self.teacher = nn.Conv2d(96, TEACHER_CHANNELS, 1)
        self.embedding = nn.Conv2d(64, EMBEDDING_CHANNELS, 1)
        nn.init.constant_(self.head.bias[:8], -2.5)

    def forward(self, rgb: Tensor) -> dict[str, Tensor]:
        x = (rgb - IMAGENET_MEAN) / IMAGENET_STD
        skip2, skip4, skip8, skip16, skip32 = self.encoder(x)
        at16 = self.up16(self.top(skip32), skip16)
        at8 = self.up8(at16, skip8)
        at2 = self.up2(self.up4(at8, skip4), torch.cat([skip2, self.detail(x)], 1))
        head = self.head(at2)
        return {
            "contours": F.pixel_shuffle(head[:, :8], 2),
            "tangent": head[:, 8:],
            "teacher": self.teacher(at16),
            "embedding": self.embedding(at8),
        }
