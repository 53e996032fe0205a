"""Watches a module while torch.export traces it, for what an export drops without a trace."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ingot._backward import GradMode, hooks_of, name_of, nodes_behind
from ingot._batches import leaves, split
from ingot._core import InputError

_MODULES_OWN = frozenset(vars(torch.nn.Module()))


def _has_tensor(result: object) -> bool:
    return any(isinstance(value, torch.Tensor) for _, value in leaves([("", result)]))


class _Calls(TorchFunctionMode):
    """Sees each of PyTorch's calls. It holds the tensors whose ids it keeps, so none is reused."""

    def __init__(self) -> None:
        super().__init__()
        self.dropped: list[str] = []
        # The ids of the module's tensors, and of those that something was computed from.
        self.watched: set[int] = set()
        self.read: set[int] = set()
        self.trained: set[int] = set()
        # What `.data` gave of tensors with gradients, and its version then.
        self.data: list[tuple[torch.Tensor, int]] = []
        self._grad_mode = GradMode()
        self._uniform: dict[int, torch.Tensor] = {}
        self._false: dict[int, torch.Tensor] = {}

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if name == "__bool__" and id(args[0]) in self._false and args[0]._version == 0:
            return False
        if name == "__set__" and function == torch.Tensor.data.__set__:
            self.dropped.append("an assignment to .data: use copy_() on a buffer")
            return None
        if name == "__get__" and function == torch.Tensor.data.__get__:
            # An export fails on `.data` itself.
            result = args[0].detach()
            if args[0].requires_grad:
                self.data.append((result, result._version))
        else:
            result = function(*args, **kwargs)

        sets_flag = name == "requires_grad_" or (
            name == "__set__" and function == torch.Tensor.requires_grad.__set__
        )
        if sets_flag and id(args[0]) in self.trained and not args[0].requires_grad:
            self.dropped.append("a parameter's requires_grad_(False) in forward: use detach()")
        if name == "register_hook":
            hook = args[1] if len(args) > 1 else kwargs.get("hook")
            self.dropped.append(f"the hook {name_of(hook)} on a tensor: remove it")
        elif name == "_set_grad_enabled":
            self._grad_mode.note_change()
        elif name == "__setitem__" or _has_tensor(result):
            self._note_operands(name, [operand for _, operand in leaves(enumerate((args, kwargs)))])
        self._follow_layer_drop(function, args, result)
        return result

    def _note_operands(self, name: str, operands: list[object]) -> None:
        tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
        # A conversion gives the same in every call, even if its result takes its operand's place.
        if name not in ("to", "type_as"):
            self.read |= self.watched & set(map(id, tensors))
        missed = self._grad_mode.missed()
        if missed and name != "detach" and any(tensor.requires_grad for tensor in tensors):
            self.dropped.append(missed)

    def _follow_layer_drop(self, function: object, args: tuple[Any, ...], result: object) -> None:
        """A LayerDrop of 0 asks `if torch.rand([]) < 0`, which an export cannot decide."""
        if function is torch.rand:
            self._uniform[id(result)] = result
        elif function in (torch.lt, torch.Tensor.lt, torch.Tensor.__lt__) and len(args) == 2:
            draw, bound = args
            is_uniform = id(draw) in self._uniform and draw._version == 0 and draw.numel() == 1
            if is_uniform and isinstance(bound, int | float) and bound <= 0:
                self._false[id(result)] = result


class _Slots:
    """The buffers and the other tensor attributes of a module, as `forward` finds them."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._root = module
        self._slots = [
            (f"{path}.{name}".lstrip("."), part, table, name, tensor)
            for path, part in module.named_modules()
            for table in (part._buffers, vars(part))
            for name, tensor in table.items()
            if isinstance(tensor, torch.Tensor)
        ]
        self._listed = self._in_containers()

    def _in_containers(self) -> dict[str, torch.Tensor]:
        held = [
            (f"{path}.{name}".lstrip("."), value)
            for path, part in self._root.named_modules()
            for name, value in vars(part).items()
            if type(value) in (list, tuple, dict) and name not in _MODULES_OWN
        ]
        return {key: value for key, value in leaves(held) if isinstance(value, torch.Tensor)}

    def ids(self) -> set[int]:
        return {id(tensor) for *_, tensor in [*self._slots, *self._listed.items()]}

    def settle(self, read: set[int]) -> list[str]:
        """Turns `self.buffer = new` into a copy, and names the assignments that would be lost."""
        copies, dropped = [], []
        for key, part, table, name, old in self._slots:
            new = table.get(name)
            if new is old or not isinstance(new, torch.Tensor):
                continue
            if table is part._buffers and (new.shape, new.dtype) == (old.shape, old.dtype):
                # An export does this itself, but only for the outermost module.
                if part is not self._root:
                    copies.append((old, new.detach().clone()))
                    table[name] = old
            elif id(old) in read:
                dropped.append(f"the assignment to '{key}': make it a buffer of one shape and type")
        dropped += [
            f"the assignment to '{key}': make it a buffer"
            for key, new in self._in_containers().items()
            if self._listed.get(key, new) is not new and id(self._listed[key]) in read
        ]
        for old, new in copies:
            old.copy_(new)
        return dropped


def _tensors_of(output: object) -> dict[str, torch.Tensor]:
    """By path, with a "loss" first. An export would fail on the rest, such as a cache."""
    if dataclasses.is_dataclass(output) and not isinstance(output, dict):
        output = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    values, keywords = split(output)
    found = leaves([*enumerate(values), *keywords.items()])
    tensors = [(path, value) for path, value in found if isinstance(value, torch.Tensor)]
    return dict(sorted(tensors, key=lambda item: item[0] != "loss"))


def _refuse(dropped: Iterable[str]) -> None:
    if lines := "".join(f"\n  {line}" for line in dict.fromkeys(dropped)):
        raise InputError(f"training would differ from PyTorch's, since torch.export drops:{lines}")


def refuse_shared(module: torch.nn.Module, constants: Iterable[object]) -> None:
    """An export merges parameters that lie at one address, and copies those that it finds outside
    the module's own tables."""
    trained = [(key, weight) for key, weight in module.named_parameters() if weight.requires_grad]
    first: dict[int, str] = {}
    dropped = [
        f"the difference of '{first[weight.data_ptr()]}' and '{key}': tie them, or clone() one"
        for key, weight in trained
        if weight.data_ptr() and first.setdefault(weight.data_ptr(), key) != key
    ]
    owners = {weight.untyped_storage().data_ptr(): key for key, weight in trained if weight.numel()}
    dropped += [
        f"the link to '{key}' of a tensor in a plain list or attribute: read it from its module"
        for constant in constants
        if isinstance(constant, torch.Tensor)
        and (key := owners.get(constant.untyped_storage().data_ptr(), ""))
    ]
    _refuse(dropped)


@contextmanager
def watched(module: torch.nn.Module, is_trained: bool) -> Iterator[None]:
    """Meanwhile the module returns a flat dict of tensors."""
    if is_trained:
        _refuse(hooks_of(module))
    calls = _Calls()
    slots: list[_Slots] = []

    def before(_module: torch.nn.Module, _args: object) -> None:
        slots.append(_Slots(module))
        calls.watched |= slots[-1].ids()
        calls.trained |= {id(weight) for weight in module.parameters() if weight.requires_grad}
        # Inside the export's own modes, so as to see each call first.
        if len(slots) == 1:
            forward.enter_context(calls)

    def after(_module: torch.nn.Module, _args: object, output: object) -> object:
        if len(slots) > 1:
            return output  # The module has called itself.
        forward.close()
        tensors = _tensors_of(output)
        calls.dropped += slots[0].settle(calls.read)
        if any(data._version != version for data, version in calls.data):
            calls.dropped.append("a write through .data to a tensor with a gradient: remove it")
        if is_trained:
            calls.dropped += nodes_behind(list(tensors.values())[:1])
        _refuse(calls.dropped)
        return tensors

    def leave(_module: torch.nn.Module, _args: object, _output: object) -> None:
        del slots[-1:]
        if not slots:
            forward.close()

    with (
        ExitStack() as forward,
        module.register_forward_pre_hook(before, prepend=True),
        module.register_forward_hook(after),
        # After an error too, this mode must end before the export's own.
        module.register_forward_hook(leave, always_call=True),
    ):
        yield
