"""ResNet-18 in PyTorch."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from workloads import RESNET_WIDTHS, ResNetShape


def normed_convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.first = normed_convolution(inputs, width, 3, stride)
        self.second = normed_convolution(width, width, 3)
        self.shortcut = (
            normed_convolution(inputs, width, 1, stride) if stride > 1 else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, shape: ResNetShape) -> None:
        super().__init__()
        widths = (RESNET_WIDTHS[0], *RESNET_WIDTHS)
        self.stem = normed_convolution(3, widths[0], 7, stride=2)
        self.block = nn.Sequential(*(Block(*pair) for pair in pairwise(widths)))
        self.head = nn.Linear(widths[-1], shape.classes)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        x = functional.max_pool2d(self.stem(images).relu_(), 3, stride=2, padding=1)
        x = functional.adaptive_avg_pool2d(self.block(x), 1).flatten(1)
        return functional.cross_entropy(self.head(x), labels)
