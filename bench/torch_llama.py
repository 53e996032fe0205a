"""Llama in PyTorch, with or without experts. Projections of one input are one matrix."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from workloads import BALANCE_WEIGHT, INIT_STD, LlamaShape

Product = Callable[[Tensor, Tensor], Tensor]  # of activations and a weight; fp8 replaces it


def weight(*size: int, std: float = INIT_STD) -> nn.Parameter:
    return nn.Parameter(torch.empty(size).normal_(std=std))


def residual_weight(shape: LlamaShape, *size: int) -> nn.Parameter:
    return weight(*size, std=INIT_STD / math.sqrt(2 * shape.layers))


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class Attention(nn.Module):
    def __init__(self, shape: LlamaShape) -> None:
        super().__init__()
        self.heads = [shape.heads, shape.kv_heads, shape.kv_heads]
        self.qkv = weight(sum(self.heads) * shape.head_size, shape.width)
        self.out = residual_weight(shape, shape.width, shape.width)
        self.linear: Product = functional.linear

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        parts = self.linear(x, self.qkv).unflatten(-1, (sum(self.heads), -1))
        q, k, v = parts.split(self.heads, dim=2)  # each [batch, seq, heads, head size]
        q, k, v = (part.transpose(1, 2) for part in (rotate(q, cos, sin), rotate(k, cos, sin), v))
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return self.linear(y.transpose(1, 2).flatten(2), self.out)


class SwiGlu(nn.Module):
    """`stack` is the number of experts, if it is several of them at once."""

    def __init__(self, shape: LlamaShape, *stack: int) -> None:
        super().__init__()
        self.gate_and_up = weight(*stack, shape.width, 2 * shape.hidden)
        self.down = residual_weight(shape, *stack, shape.hidden, shape.width)
        self.matmul: Product = torch.matmul

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.matmul(x, self.gate_and_up).chunk(2, dim=-1)
        return self.matmul(functional.silu(gate) * up, self.down)


class RaggedExperts(nn.Module):
    """Each expert multiplies only the rows that it got, which no static graph can."""

    def __init__(self, shape: LlamaShape) -> None:
        super().__init__()
        self.capacity = shape.capacity
        self.experts = nn.ModuleList(SwiGlu(shape) for _ in range(shape.experts))

    def forward(self, x: Tensor, joins: Tensor, shares: Tensor) -> Tensor:
        queues = [column.nonzero()[: self.capacity, 0] for column in joins.T]
        kept = torch.cat(queues)
        tokens = kept % len(x)
        parts = x.index_select(0, tokens).split([len(queue) for queue in queues])
        y = torch.cat([expert(part) for expert, part in zip(self.experts, parts, strict=True)])
        return torch.zeros_like(x).index_add_(0, tokens, (y * shares[kept]).to(x.dtype))


class BatchedExperts(nn.Module):
    """Every expert multiplies its whole capacity, in one batched product."""

    def __init__(self, shape: LlamaShape) -> None:
        super().__init__()
        self.capacity = shape.capacity
        self.experts = SwiGlu(shape, shape.experts)

    def forward(self, x: Tensor, joins: Tensor, shares: Tensor) -> Tensor:
        (tokens, width), experts = x.shape, joins.shape[1]
        place = ((joins.cumsum(0) - 1) * joins).sum(1)
        kept = (place < self.capacity)[:, None]
        slot = joins.argmax(1) * self.capacity + place.clamp(max=self.capacity - 1)
        rows = x.repeat(len(joins) // tokens, 1) * kept
        queues = x.new_zeros(experts * self.capacity, width).index_add(0, slot, rows)
        y = self.experts(queues.view(experts, -1, width)).view(-1, width)[slot]
        return (y * (shares * kept)).view(-1, tokens, width).sum(0)


class Block(nn.Module):
    def __init__(self, shape: LlamaShape, is_static: bool) -> None:
        super().__init__()
        self.shape = shape
        self.norm1 = nn.RMSNorm(shape.width, eps=1e-5)
        self.attn = Attention(shape)
        self.norm2 = nn.RMSNorm(shape.width, eps=1e-5)
        if shape.experts:
            self.gate = weight(shape.width, shape.experts, std=math.sqrt(0.1 / shape.width))
            self.experts = BatchedExperts(shape) if is_static else RaggedExperts(shape)
        else:
            self.mlp = SwiGlu(shape)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor | float]:
        """Also returns the balancing loss."""
        x = x + self.attn(self.norm1(x), cos, sin)
        rows = self.norm2(x).flatten(0, 1)
        y, balance = self.mix(rows) if self.shape.experts else (self.mlp(rows), 0.0)
        return x + y.view_as(x), balance

    def mix(self, x: Tensor) -> tuple[Tensor, Tensor]:
        experts = self.shape.experts
        probabilities = (x @ self.gate).softmax(-1)
        shares, chosen = probabilities.topk(self.shape.top_k)
        # A row for each choice of each token; all first choices queue before any second one.
        joins = (chosen.T.reshape(-1, 1) == torch.arange(experts, device=x.device)).int()
        shares = (shares / shares.sum(-1, keepdim=True)).T.reshape(-1, 1)
        balance = (probabilities.mean(0) * joins.sum(0)).sum() * experts / len(joins)
        return self.experts(x, joins, shares), BALANCE_WEIGHT * balance


class Llama(nn.Module):
    def __init__(self, shape: LlamaShape, is_static: bool) -> None:
        super().__init__()
        self.tokens = weight(shape.vocab, shape.width)
        self.block = nn.ModuleList(Block(shape, is_static) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, eps=1e-5)
        self.head = self.tokens if shape.tied_head else weight(shape.vocab, shape.width)
        rates = shape.rope_base ** -(torch.arange(0, shape.head_size, 2) / shape.head_size)
        angles = torch.arange(shape.seq)[:, None, None] * rates
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x, balances = functional.embedding(ids, self.tokens), []
        for block in self.block:
            x, balance = block(x, self.cos, self.sin)
            balances.append(balance)
        return self.loss(x, labels) + sum(balances)

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        logits = functional.linear(self.norm(x), self.head)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
