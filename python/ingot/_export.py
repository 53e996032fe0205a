"""Turns a module into archives, and leaves it as it was."""

import inspect
import os
import random
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument
from torch.utils import _pytree as pytree

from ingot._archives import Archives
from ingot._batches import Arguments, Batch, leaves, split
from ingot._core import InputError
from ingot._options import StrPath
from ingot._tracing import refuse_shared, watched


def save_archives(
    model: torch.nn.Module | ExportedProgram,
    example: Batch,
    evaluation: bool | ExportedProgram | StrPath,
    folder: Path,
) -> Archives:
    if not isinstance(model, torch.nn.Module | ExportedProgram):
        raise TypeError(
            "the model must be a torch.nn.Module, an ExportedProgram or the path of a .pt2 file, "
            f"not {type(model).__name__}"
        )
    exported = model if isinstance(model, ExportedProgram) else _export(model, example)
    archives = Archives(folder / "module.pt2", None, _arguments_of(exported), _outputs_of(exported))
    archives.has_distinct_tensors = exported is not model
    torch.export.save(exported, archives.training)

    if isinstance(evaluation, bool) and not isinstance(model, ExportedProgram):
        if not any(part.training for part in model.modules()):
            return archives
        if not evaluation:
            archives.no_evaluation = "the module was compiled with evaluation=False"
            return archives
        try:
            with _evaluating(model):
                evaluation = _export(model, example, is_trained=False)
            if _outputs_of(evaluation) != archives.outputs:
                raise InputError(f"it returns {_outputs_of(evaluation)}, not {archives.outputs}")
        except Exception as error:
            archives.no_evaluation = f"the module cannot be used after eval(): {error}"
            warnings.warn(f"the trainer will only train: {archives.no_evaluation}", stacklevel=3)
            return archives
    if isinstance(evaluation, ExportedProgram):
        archives.evaluation = folder / "evaluation.pt2"
        torch.export.save(evaluation, archives.evaluation)
    elif isinstance(evaluation, str | os.PathLike):
        archives.evaluation = evaluation
    return archives


def _export(module: torch.nn.Module, example: Batch, is_trained: bool = True) -> ExportedProgram:
    if example is None:
        raise TypeError("a module needs an example batch: ingot.compile(module, example)")
    # Under no_grad an export would lose the module's own no_grad regions.
    with (
        _random_states_kept(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        args, kwargs = _copy(split(example))
        try:
            inspect.signature(module.forward).bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(
                f"the example does not fit {type(module).__name__}.forward: {error}. A tuple holds "
                "its arguments and a dict its keyword arguments, so wrap one that is a single "
                "argument in a tuple"
            ) from None
        with watched(module, is_trained):
            exported = torch.export.export(module, args, kwargs, strict=False)
    refuse_shared(module, exported.constants.values())
    return exported


def _copy(value: Batch) -> Batch:
    """A tensor that stands twice in an example, as ids and as labels, would become one input."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone(memory_format=torch.contiguous_format)
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    if isinstance(value, Mapping):
        return {key: _copy(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(_copy, value))
    return value


@contextmanager
def _random_states_kept() -> Iterator[None]:
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    trained = [(weight, weight.requires_grad) for weight in module.parameters()]
    # A layer with a `train` of its own may merge its adapters there, which no export shows.
    own = [
        (weight, weight.detach().clone())
        for part, _ in modes
        if type(part).train is not torch.nn.Module.train
        for weight in part.parameters(recurse=False)
    ]
    try:
        module.eval()
        if not all(torch.equal(weight, value) for weight, value in own):
            raise InputError("eval() changes its weights")
        yield
    finally:
        # Parents come first, and set their children too.
        for part, was_training in modes:
            if part.training != was_training:
                part.train(was_training)
        for part, was_training in modes:
            part.training = was_training
        for weight, value in own:
            if not torch.equal(weight, value):
                weight.data.copy_(value)
        for weight, was_trained in trained:
            weight.requires_grad_(was_trained)


def _arguments_of(exported: ExportedProgram) -> Arguments:
    specs = exported.graph_signature.input_specs
    inputs = [spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT]
    args, kwargs = pytree.tree_unflatten(inputs, exported.call_spec.in_spec)
    names = exported.module_call_graph[0].signature.forward_arg_names
    arguments = Arguments(list(map(str, names or range(len(args))))[: len(args)], {}, {})
    for path, value in leaves([*zip(arguments.positional, args, strict=True), *kwargs.items()]):
        if isinstance(value, TensorArgument):
            arguments.tensors[path] = value.name
        elif isinstance(value, ConstantArgument):
            arguments.constants[path] = repr(value.value)
        else:
            raise InputError(
                f"the argument '{path}' is a {type(value).__name__}; a batch holds tensors and "
                "constants, in tuples, lists and dicts"
            )
    return arguments


def _outputs_of(exported: ExportedProgram) -> list[str] | None:
    """None if they stand in something else than tuples, lists and mappings."""
    specs = exported.graph_signature.output_specs
    outputs = [spec.arg for spec in specs if spec.kind == OutputKind.USER_OUTPUT]
    values, keywords = split(pytree.tree_unflatten(outputs, exported.call_spec.out_spec))
    found = leaves([*enumerate(values), *keywords.items()])
    paths = [path for path, value in found if isinstance(value, TensorArgument)]
    return paths if len(paths) == sum(isinstance(arg, TensorArgument) for arg in outputs) else None
