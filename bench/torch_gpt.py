"""GPT-2 and its training step in PyTorch, for the benchmark and for the tests' reference values.

Modules are named so that a parameter's name maps directly to its path in Ingot.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from workloads import BETAS, CLIP, EPSILON, INIT_STD, WEIGHT_DECAY, BlockShape, GptShape


def linear(inputs: int, outputs: int, std: float = INIT_STD) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)
    return layer


class Attention(nn.Module):
    def __init__(self, shape: BlockShape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.options = {"dropout_p": shape.dropout, "is_causal": shape.is_causal}
        self.qkv = linear(shape.width, 3 * shape.width)
        self.out = linear(shape.width, shape.width, shape.residual_std)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (  # each [batch, heads, seq, head size]
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in self.qkv(x).chunk(3, dim=-1)
        )
        y = functional.scaled_dot_product_attention(q, k, v, **self.options)
        return self.out(y.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self, shape: BlockShape) -> None:
        super().__init__()
        self.up = linear(shape.width, 4 * shape.width)
        self.gelu = nn.GELU("tanh" if shape.has_tanh_gelu else "none")
        self.down = linear(4 * shape.width, shape.width, shape.residual_std)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.gelu(self.up(x)))


class Block(nn.Module):
    def __init__(self, shape: BlockShape) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.attn = Attention(shape)
        self.norm2 = nn.LayerNorm(shape.width, shape.norm_epsilon)
        self.mlp = Mlp(shape)
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.attn(self.norm1(x)))
        return x + self.dropout(self.mlp(self.norm2(x)))


class Gpt(nn.Module):
    def __init__(self, shape: GptShape) -> None:
        super().__init__()
        self.tokens = nn.Embedding(shape.vocab, shape.width)
        self.positions = nn.Embedding(shape.seq, shape.width)
        self.dropout = nn.Dropout(shape.dropout)
        self.block = nn.Sequential(*(Block(shape) for _ in range(shape.layers)))
        self.norm = nn.LayerNorm(shape.width)
        nn.init.normal_(self.tokens.weight, std=INIT_STD)
        nn.init.normal_(self.positions.weight, std=INIT_STD)

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        """The mean cross-entropy over the labels that are not -100."""
        x = self.dropout(self.tokens(ids) + self.positions.weight)
        return self.loss(self.block(x), labels)

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        logits = functional.linear(self.norm(x), self.tokens.weight)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def adamw(model: nn.Module, learning_rate: float) -> torch.optim.AdamW:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=learning_rate, betas=BETAS, eps=EPSILON, fused=True)


def clip_and_update(model: nn.Module, optimizer: torch.optim.Optimizer) -> Tensor:
    """Applies and clears the gradients; returns their norm before clipping."""
    norm = nn.utils.clip_grad_norm_(model.parameters(), CLIP, foreach=True)
    optimizer.step()
    optimizer.zero_grad()
    return norm
