"""The cell network: three stages of ResNet-18 and a stage for context, under a U-Net decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CONDITIONS = ("cells", "nuclei", "walls", "is a section of a volume")


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Residual(nn.Module):
    """ResNet's basic block, with timm's names for its weights."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = conv(outputs, outputs)
        self.downsample = conv(inputs, outputs, 1, stride) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class Rise(nn.Module):
    """Doubles the resolution and adds the encoder's features of that resolution."""

    def __init__(self, deep: int, skipped: int, outputs: int, residual: bool = True) -> None:
        super().__init__()
        self.deep, self.skipped = conv(deep, outputs, 1), conv(skipped, outputs, 1)
        self.mix = (
            Residual(outputs, outputs) if residual else nn.Sequential(conv(outputs, outputs), nn.ReLU(True))
        )

    def forward(self, deep: Tensor, skipped: Tensor) -> Tensor:
        return self.mix((F.interpolate(self.deep(deep), scale_factor=2.0) + self.skipped(skipped)).relu_())


class Judge(nn.Module):
    """Tells how well the object that the maps draw at each place matches a true one."""

    def __init__(self) -> None:
        super().__init__()
        self.maps, self.down = conv(7, 24, 3, 2), conv(24, 48, 3, 2)
        self.deep, self.mix = conv(96, 48, 1), Residual(48, 48)
        self.rise, self.head = Rise(48, 72, 24, residual=False), nn.Conv2d(24, 1, 1)

    def forward(self, maps: Tensor, wide: Tensor, deep: Tensor) -> Tensor:
        direction, chances = maps[:, 8:10], maps[:, [0, 4, 10]].sigmoid()
        drawn = torch.cat([chances, direction, direction.square().sum(1, keepdim=True), maps[:, 11:]], 1)
        near = self.maps(drawn.detach()).relu_()
        far = self.mix((self.down(near) + self.deep(deep)).relu_())
        return F.interpolate(self.head(self.rise(far, torch.cat([near, wide], 1))), scale_factor=2.0)


class CellNetwork(nn.Module):
    """Maps three scaled channels and the conditions, each 0 or 1, to maps and features.

    `fine`, at full resolution, holds the logits of foreground and boundary. `coarse`, at half
    resolution, holds the direction to the cell's centre (y, x), the logit of the depth inside the
    cell, the logarithm of its size over the usual size, and the logit of the chance that the object
    drawn there is a true one. `learn` builds on the rest.
    """

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(3, 64, 7, 2)
        self.layer1 = nn.Sequential(Residual(64, 64), Residual(64, 64))
        self.layer2 = nn.Sequential(Residual(64, 128, 2), Residual(128, 128))
        self.layer3 = nn.Sequential(Residual(128, 256, 2), Residual(256, 256))
        self.context = nn.Sequential(Residual(256, 160, 2), Residual(160, 160))
        self.target2 = nn.Linear(len(CONDITIONS), 128, bias=False)
        self.target3 = nn.Linear(len(CONDITIONS), 256, bias=False)
        self.rise4, self.rise3 = Rise(160, 256, 128), Rise(128, 128, 96)
        self.rise2, self.rise1 = Rise(96, 64, 48), Rise(48, 64, 32, residual=False)
        self.head = nn.Conv2d(32, 12, 3, padding=1)
        self.judge = Judge()

    def forward(self, image: Tensor, target: Tensor) -> tuple[Tensor, ...]:
        half = self.bn1(self.conv1((image - 0.4) * 3)).relu_()
        quarter = self.layer1(F.max_pool2d(half, 2))
        eighth = self.layer2(quarter) + self.target2(target)[:, :, None, None]
        sixteenth = self.layer3(eighth) + self.target3(target)[:, :, None, None]
        deep = self.rise3(self.rise4(self.context(sixteenth), sixteenth), eighth)
        wide = self.rise2(deep, quarter)
        near = self.rise1(wide, half)
        maps = self.head(near)
        coarse = torch.cat([maps[:, 8:], self.judge(maps, wide, deep)], 1)
        return F.pixel_shuffle(maps[:, :8], 2), coarse, near, wide, deep, quarter
