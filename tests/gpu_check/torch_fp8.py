"""Linear layers in fp8 for the PyTorch peer, with the recipe of docs/precision.md."""

from typing import Any

import torch
from torch import Tensor, nn

from torch_llama import Attention, SwiGlu

Scaled = tuple[Tensor, Tensor]  # the rounded tensor, and the inverse of its scale


def quantized(x: Tensor, dtype: torch.dtype) -> Scaled:
    largest = torch.finfo(dtype).max
    scale = largest / x.abs().amax().float().clamp(min=1e-12)
    return (x.float() * scale).clamp(-largest, largest).to(dtype), scale.reciprocal()


def transposed(x: Scaled) -> Scaled:
    return x[0].t(), x[1]


def product(a: Scaled, b: Scaled, is_fast: bool = False) -> Tensor:
    """Of [m, k] and [n, k]: cuBLASLt needs both contiguous along the sum."""
    left, right = a[0].contiguous(), b[0].contiguous().t()
    return torch._scaled_mm(
        left, right, a[1], b[1], out_dtype=torch.bfloat16, use_fast_accum=is_fast
    )


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        x8, weight8 = (quantized(each, torch.float8_e4m3fn) for each in (x, weight))
        ctx.save_for_backward(*x8, *weight8)
        return product(x8, weight8, is_fast=True)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        x, x_inverse, weight, weight_inverse = ctx.saved_tensors
        dy = quantized(gradients[0], torch.float8_e5m2)
        return (
            product(dy, transposed((weight, weight_inverse))),
            product(transposed(dy), transposed((x, x_inverse))),
        )


def linear(x: Tensor, weight: Tensor) -> Tensor:
    rows: Tensor = Linear.apply(x.flatten(0, -2).bfloat16(), weight.bfloat16())
    return rows.unflatten(0, x.shape[:-1])


def matmul(x: Tensor, weight: Tensor) -> Tensor:
    return linear(x, weight.t())


def multiply_in_fp8(llama: nn.Module) -> None:
    """All its linear layers but the head."""
    for module in llama.modules():
        if isinstance(module, Attention):
            module.linear = linear
        elif isinstance(module, SwiGlu):
            module.matmul = matmul
