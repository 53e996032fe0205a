"""The Vision Transformer in PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from torch_gpt import Block, linear
from workloads import INIT_STD, VitShape


class Vit(nn.Module):
    def __init__(self, shape: VitShape) -> None:
        super().__init__()
        self.patch = shape.patch
        self.patches = linear(3 * shape.patch**2, shape.width)
        self.class_token = nn.Parameter(torch.zeros(shape.width))
        self.positions = nn.Parameter(INIT_STD * torch.randn(shape.seq, shape.width))
        self.block = nn.Sequential(*(Block(shape) for _ in range(shape.layers)))
        self.norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.head = linear(shape.width, shape.classes)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """`images` are [batch, side, side, 3]."""
        batch, side = len(images), images.shape[1] // self.patch
        grid = images.view(batch, side, self.patch, side, -1).transpose(2, 3)
        patches = self.patches(grid.reshape(batch, side * side, -1))
        x = torch.cat([self.class_token.expand(batch, 1, -1), patches], dim=1) + self.positions
        return self.loss(self.block(x), labels)

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.head(self.norm(x[:, 0])), labels)
