"""Watches a module while torch.export traces it.

An export holds only the forward pass. It drops hooks on gradients and the `backward` of a
torch.autograd.Function without a trace, so a module that has any is refused.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ingot._batches import leaves, split
from ingot._core import InputError

_REWRITE = "write it with plain ops and detach(), as in x + (f(x) - x).detach()"
_CHECKPOINTING = "turn gradient checkpointing off, and give ingot.compile a memory_budget"


def _name_of(function: object) -> str:
    return str(getattr(function, "__qualname__", None) or type(function).__qualname__)


def _hooks_of(module: torch.nn.Module) -> Iterator[str]:
    every = torch.nn.modules.module
    holders = [("every module", [every._global_backward_hooks, every._global_backward_pre_hooks])]
    for name, part in module.named_modules():
        holders.append(
            (
                f"'{name}'" if name else "the module",
                [part._backward_hooks, part._backward_pre_hooks],
            )
        )
    for name, weight in module.named_parameters():
        holders.append((f"'{name}'", [weight._backward_hooks, weight._post_accumulate_grad_hooks]))
    for holder, tables in holders:
        for hook in (hook for table in tables if table for hook in table.values()):
            yield f"the backward hook {_name_of(hook)} on {holder}: remove it"


def _functions_behind(tensors: Iterable[torch.Tensor]) -> Iterator[str]:
    pending = [tensor.grad_fn for tensor in tensors]
    seen = {None}
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        pending += [earlier for earlier, _ in node.next_functions]
        if function := getattr(node, "_forward_cls", None):
            way_out = _CHECKPOINTING if function.__name__ == "CheckpointFunction" else _REWRITE
            yield f"the autograd.Function {function.__module__}.{_name_of(function)}: {way_out}"


def _tensors_of(output: object) -> dict[str, torch.Tensor]:
    """By path, with a "loss" first. An export would fail on the rest, such as a cache."""
    if dataclasses.is_dataclass(output) and not isinstance(output, dict):
        output = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    values, keywords = split(output)
    found = leaves([*enumerate(values), *keywords.items()])
    tensors = [(path, value) for path, value in found if isinstance(value, torch.Tensor)]
    return dict(sorted(tensors, key=lambda item: item[0] != "loss"))


class _Calls(TorchFunctionMode):
    """Notes hooks on tensors, and decides the `if torch.rand([]) < 0` of a LayerDrop of 0."""

    def __init__(self) -> None:
        super().__init__()
        self.hooks: list[str] = []
        # Tensors by their ids, which stay theirs while they are held here.
        self._uniform: dict[int, torch.Tensor] = {}
        self._false: dict[int, torch.Tensor] = {}

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        name = getattr(function, "__name__", "")
        if name == "__bool__" and id(args[0]) in self._false and args[0]._version == 0:
            return False
        result = function(*args, **(kwargs or {}))
        if name == "register_hook":
            hook = args[1] if len(args) > 1 else (kwargs or {}).get("hook")
            self.hooks.append(f"the hook {_name_of(hook)} on a tensor: remove it")
        elif function is torch.rand and result.numel() == 1:
            self._uniform[id(result)] = result
        elif name in ("lt", "__lt__") and len(args) == 2 and id(args[0]) in self._uniform:
            draw, bound = args
            if draw._version == 0 and isinstance(bound, int | float) and bound <= 0:
                self._false[id(result)] = result
        return result


def _refuse(dropped: Iterable[str]) -> None:
    if lines := "".join(f"\n  {line}" for line in dict.fromkeys(dropped)):
        raise InputError(f"the gradients would be wrong, since torch.export drops:{lines}")


@contextmanager
def watched(module: torch.nn.Module, is_trained: bool) -> Iterator[None]:
    """Meanwhile the module returns a flat dict of tensors."""
    if is_trained:
        _refuse(_hooks_of(module))
    calls = _Calls()
    functions: list[str] = []

    def before(_module: torch.nn.Module, _args: object) -> None:
        # Inside the export's own modes, so as to see each call first.
        forward.enter_context(calls)

    def after(_module: torch.nn.Module, _args: object, output: object) -> object:
        forward.close()
        tensors = _tensors_of(output)
        functions.extend(_functions_behind(list(tensors.values())[:1]))
        return tensors

    with (
        ExitStack() as forward,
        module.register_forward_pre_hook(before, prepend=True),
        module.register_forward_hook(after, always_call=True),
    ):
        yield
    if is_trained:
        _refuse(functions + calls.hooks)
