"""Matches a batch, shaped like the arguments of `forward`, with a program's inputs."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from ingot._core import InputError, Program

Tensor = Any
"""Of any library that speaks DLPack."""
Batch = Any
"""A mapping of keyword arguments, a tuple or list of positional ones, or a lone tensor."""

# Keys with this prefix may differ between a checkpoint and its program.
KEY = "run.arguments"


def split(batch: Batch) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """The positional and the keyword arguments."""
    if isinstance(batch, tuple | list):
        return tuple(batch), {}
    return ((), batch) if isinstance(batch, Mapping) else ((batch,), {})


def leaves(items: Iterable[tuple[object, Any]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """All that is no tuple, list or mapping, under paths such as "targets.0.boxes"."""
    for key, value in items:
        if isinstance(value, tuple | list):
            yield from leaves(enumerate(value), f"{prefix}{key}.")
        elif not hasattr(value, "__dlpack__") and isinstance(value, Mapping):
            yield from leaves(value.items(), f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@dataclass(frozen=True)
class Arguments:
    """Those of the example. A program keeps them in its metadata."""

    positional: list[str]
    # By path: each tensor's name in the program, and the `repr` of each other value.
    tensors: dict[str, str]
    constants: dict[str, str]

    @classmethod
    def named(cls, inputs: list[str]) -> Self:
        return cls(inputs, {name: name for name in inputs}, {})

    def metadata(self) -> dict[str, str]:
        return {KEY: json.dumps(asdict(self))}


class Feeder:
    def __init__(self, program: Program) -> None:
        self._inputs = program.inputs
        stored = program.metadata.get(KEY)
        self._arguments = (
            Arguments(**json.loads(stored))
            if stored
            else Arguments([], {name: name for name in self._inputs}, {})
        )

    def __call__(self, batch: Batch) -> dict[str, Any]:
        """The batch's tensors by input, without those that the program never reads."""
        arguments = self._arguments
        values, keywords = split(batch)
        if len(values) > len(arguments.positional):
            raise InputError(
                f"the program takes {len(arguments.positional)} arguments by position, but the "
                f"batch has {len(values)}; a dict may name {self._names()}"
            )
        tensors = {}
        for path, value in leaves(keywords.items() or zip(arguments.positional, values)):  # noqa: B905
            if path in arguments.constants:
                if repr(value) != arguments.constants[path]:
                    raise InputError(
                        f"'{path}' is {value!r} in the batch, but was compiled in as "
                        f"{arguments.constants[path]}; only tensors may change"
                    )
            elif value is not None:
                name = arguments.tensors.get(path)
                if name is None:
                    raise InputError(self._unknown(path))
                if name in self._inputs:
                    tensors[name] = value
        return tensors

    def _unknown(self, path: str) -> str:
        for tensor in self._arguments.tensors:
            if path.startswith(f"{tensor}."):
                return f"'{tensor}' is a list or the like in the batch, and must be one tensor"
        return f"the program has no input '{path}'; it has {self._names()}"

    def _names(self) -> str:
        return ", ".join(map(repr, self._arguments.tensors))
