"""Finds what changes a module's backward pass. An export holds only the forward pass."""

from collections.abc import Iterable, Iterator

import torch

_REWRITE = "write it with plain ops and detach(), as in x + (f(x) - x).detach()"
_CHECKPOINTING = "turn gradient checkpointing off, and give ingot.compile a memory_budget"


def name_of(function: object) -> str:
    return str(getattr(function, "__qualname__", None) or type(function).__qualname__)


def hooks_of(module: torch.nn.Module) -> Iterator[str]:
    every = torch.nn.modules.module
    holders = [("every module", [every._global_backward_hooks, every._global_backward_pre_hooks])]
    for name, part in module.named_modules():
        holder = f"'{name}'" if name else "the module"
        holders.append((holder, [part._backward_hooks, part._backward_pre_hooks]))
    for name, weight in module.named_parameters():
        holders.append((f"'{name}'", [weight._backward_hooks, weight._post_accumulate_grad_hooks]))
    for holder, tables in holders:
        for hook in (hook for table in tables if table for hook in table.values()):
            yield f"the backward hook {name_of(hook)} on {holder}: remove it"


def _autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return int(torch.autocast_decrement_nesting())


class GradMode:
    """The mode that an export records. It misses inference_mode, and a change inside autocast."""

    def __init__(self) -> None:
        self._depth = _autocast_depth()
        self._recorded = True

    def note_change(self) -> None:
        if _autocast_depth() == self._depth and not torch.is_inference_mode_enabled():
            self._recorded = torch.is_grad_enabled()

    def missed(self) -> str | None:
        if torch.is_inference_mode_enabled() and self._recorded:
            return "torch.inference_mode() in forward: use torch.no_grad()"
        if torch.is_grad_enabled() != self._recorded:
            return "no_grad() or enable_grad() inside autocast: move it outside, or use detach()"
        return None


def nodes_behind(tensors: Iterable[torch.Tensor]) -> Iterator[str]:
    """The nodes of autograd's graph that are the user's, or have hooks."""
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
            yield f"the autograd.Function {function.__module__}.{name_of(function)}: {way_out}"
        for register in (node.register_hook, node.register_prehook):
            # Only a hook's handle leads to the table of a node's hooks.
            with register(name_of) as handle:
                hooks = [hook for hook in handle.hooks_dict_ref().values() if hook is not name_of]
            yield from (f"the hook {name_of(hook)} on {node.name()}: remove it" for hook in hooks)
