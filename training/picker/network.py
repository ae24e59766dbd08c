"""The picker's network: three stages of a ResNet-18, attention, and a light decoder."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from napari_ucm.detectors.clicks.builtin import BEFORE, DOTS, PLANES, RGB

BACKBONE = "timm/resnet18.a1_in1k"
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)


def normed(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, (size - stride + 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=0.03))


class Residual(nn.Module):
    """Its parts are named as in the pretrained weights."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = normed(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = normed(outputs, outputs)
        self.downsample = nn.Identity() if stride == 1 else normed(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = normed(3, 64, 7, 2)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Residual(inputs, outputs), Residual(outputs, outputs))
            for inputs, outputs in ((64, 64), (64, 128), (128, 256))
        )
        weights = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
        # The first stage's backward pass is the dearest, and its filters are generic.
        self.frozen = [self.conv1, self.bn1, self.layer1]
        for part in self.frozen:
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> Backbone:
        super().train(mode)
        for part in self.frozen:
            part.eval()
        return self

    def first_stage(self, rgb: Tensor) -> Tensor:
        return self.layer1(F.max_pool2d(self.bn1(self.conv1(rgb)), 3, 2, 1).relu_())


class Attention(nn.Module):
    """Carries a click across the whole window."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.split, self.join = normed(width, 3 * width, 1), normed(width, width, 1)
        self.mix = nn.Sequential(normed(width, width), nn.ReLU(), normed(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            self.split(x).flatten(2).reshape(len(x), 3 * self.heads, -1, x[0, 0].numel()).chunk(3, 1)
        )
        weights = (key.transpose(2, 3) @ query * query.shape[2] ** -0.5).softmax(2)
        x = x + self.join((value @ weights).reshape(x.shape).contiguous(memory_format=torch.channels_last))
        return x + self.mix(x)


class Likeness(nn.Module):
    """Adds how much each place looks like the clicked places, the mask, and the rest."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.describe, self.tell = nn.Conv2d(width, 32, 1), normed(4, width, 1)

    def forward(self, x: Tensor, places: Tensor) -> Tensor:
        looks = self.describe(x).flatten(2).transpose(1, 2)
        looks = looks * (looks.square().sum(2, keepdim=True) + 1e-4).rsqrt()
        places = places.flatten(2)
        typical = (places / (places.sum(2, keepdim=True) + 1e-2)) @ looks
        likeness = (looks @ typical.transpose(1, 2)).transpose(1, 2)
        return x + self.tell(likeness.reshape(len(x), 4, *x.shape[2:]))


def places(dots: Tensor, mask: Tensor) -> Tensor:
    return torch.cat([dots, mask, 1 - mask], 1)


def doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")


class PickerNetwork(nn.Module):
    """From `planes` to the object's logits, at full size and at an eighth of it."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.prompt4 = nn.Sequential(normed(PLANES, 32, 4, 4), nn.ReLU())
        self.prompt8 = nn.Sequential(normed(32, 64, 3, 2), nn.ReLU())
        self.prompt16 = normed(64, 128, 3, 2)
        self.into4, self.into8 = normed(32, 64, 1), normed(64, 128, 1)
        for inlet in (self.into4, self.into8):  # begin near the pretrained features
            nn.init.constant_(inlet[1].weight, 0.1)
        self.top = normed(256, 128, 1)
        self.attend = nn.Sequential(Attention(128), Attention(128))
        self.up8, self.skip8 = nn.Conv2d(128, 96, 1), normed(128 + 64, 96, 1)
        self.up4, self.skip4 = nn.Conv2d(96, 48, 1), normed(64 + 32, 48, 1)
        self.up2, self.skip2 = nn.Conv2d(48, 16, 1), normed(PLANES, 16, 2, 2)
        self.like16, self.like8, self.like4 = Likeness(128), Likeness(96), Likeness(48)
        self.mix8, self.mix4 = Residual(96, 96), Residual(48, 48)
        self.mix2 = nn.Sequential(normed(16, 16), nn.ReLU(inplace=True))
        self.coarse, self.fine = nn.Conv2d(96, 1, 1), nn.Conv2d(16, 4, 3, padding=1)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        rgb = (planes[:, RGB] - IMAGENET_MEAN) / IMAGENET_STD
        dots4 = F.avg_pool2d(planes[:, DOTS : DOTS + 2], 4)
        places8 = places(F.avg_pool2d(dots4, 2), F.avg_pool2d(planes[:, BEFORE : BEFORE + 1], 8))
        prompt4 = self.prompt4(planes)
        prompt8 = self.prompt8(prompt4)
        at4 = self.backbone.first_stage(rgb.contiguous(memory_format=torch.channels_last))
        at8 = self.backbone.layer2(at4 + self.into4(prompt4))
        x = self.top(self.backbone.layer3(at8 + self.into8(prompt8))) + self.prompt16(prompt8)
        x = self.attend(self.like16(x, F.avg_pool2d(places8, 2)))
        x = doubled(self.up8(x)) + self.skip8(torch.cat([at8, prompt8], 1))
        x = self.mix8(self.like8(x, places8).relu_())
        coarse = self.coarse(x)
        x = doubled(self.up4(x)) + self.skip4(torch.cat([at4, prompt4], 1))
        x = self.mix4(self.like4(x, places(dots4, doubled(coarse.detach()).sigmoid())).relu_())
        x = self.mix2((doubled(self.up2(x)) + self.skip2(planes)).relu_())
        return F.pixel_shuffle(self.fine(x), 2), coarse
