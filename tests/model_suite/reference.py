"""PyTorch's step in f64, and how far its own steps in f32 and under autocast are from that."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from oracle import StayInF64


class ConvolveInF32(TorchDispatchMode):
    """Rounds the f32 kernel's gradients. oneDNN's for bf16 are garbage for some shapes."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket is not torch.ops.aten.convolution_backward or args[0].itemsize > 2:
            return func(*args, **(kwargs or {}))
        gradients = func(*(x.float() for x in args[:3]), *args[3:])
        return tuple(x if x is None else x.bfloat16() for x in gradients)


def in_precision(module: nn.Module, precision: str) -> nn.Module:
    module = copy.deepcopy(module)
    # `grouped_mm` has no kernel in f64, and `batched_mm` no working backward pass.
    if hasattr(module, "set_experts_implementation"):
        module.set_experts_implementation("eager")
    return module.double() if precision == "f64" else module


@contextmanager
def arithmetic_of(precision: str) -> Iterator[None]:
    if precision != "f64":
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            yield
        return
    torch.set_default_dtype(torch.float64)
    try:
        with StayInF64():
            yield
    finally:
        torch.set_default_dtype(torch.float32)


def loss_of(module: nn.Module, batch: dict[str, Tensor], precision: str) -> Tensor:
    if precision == "f64":
        batch = {name: x.double() if x.is_floating_point() else x for name, x in batch.items()}
    with arithmetic_of(precision):
        result = module(**batch)
    return result if isinstance(result, Tensor) else result[0]


def step(module: nn.Module, batch: dict[str, Tensor], precision: str) -> dict[str, Tensor]:
    """The loss, every parameter's gradient, and the buffers that the step changes."""
    module = in_precision(module, precision)
    before = {name: buffer.clone() for name, buffer in module.named_buffers()}
    loss = loss_of(module, batch, precision)
    loss.backward()
    results = {"loss": loss.detach()}
    for name, weight in module.named_parameters():
        results[f"gradient:{name}"] = (
            torch.zeros_like(weight) if weight.grad is None else weight.grad
        )
    for name, buffer in module.named_buffers():
        if not torch.equal(buffer, before[name]):
            results[f"buffer:{name}"] = buffer.detach()
    return results


def for_ingot(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    def narrowed(x: Tensor) -> Tensor:
        return x.float() if x.is_floating_point() else x if x.dtype is torch.bool else x.int()

    return {name: narrowed(x).contiguous().clone() for name, x in tensors.items()}


def write_reference(module: nn.Module, batch: dict[str, Tensor], folder: Path) -> None:
    with ConvolveInF32():
        exact, single, half = (step(module, batch, each) for each in ("f64", "f32", "bf16"))
    assert all(x.isfinite().all() for x in exact.values()), "PyTorch's step is not finite"
    gradients = [name for name in exact if name.startswith("gradient:")]
    errors = {
        "f32": {name: (single[name] - x).abs().max().item() for name, x in exact.items()},
        "bf16": sum((half[name] - exact[name]).square().sum().item() for name in gradients) ** 0.5,
    }
    norm = sum(exact[name].square().sum().item() for name in gradients) ** 0.5
    assert errors["bf16"] < norm, "autocast's gradients are no yardstick"
    save_file(for_ingot(batch), folder / "batch.safetensors")
    save_file(for_ingot(exact), folder / "exact.safetensors")
    (folder / "errors.json").write_text(json.dumps(errors))
