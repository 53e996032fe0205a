"""Exports a module for training, with what transformers' models need for that."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from transformers import PreTrainedConfig


def without_dropout(config: PreTrainedConfig) -> PreTrainedConfig:
    """Sets every such probability of a configuration of transformers to 0."""
    for key, value in vars(config).items():
        if "drop" in key and isinstance(value, float):
            setattr(config, key, 0.0)
        elif isinstance(value, PreTrainedConfig):
            without_dropout(value)
    return config


@contextmanager
def no_layer_dropped() -> Iterator[None]:
    """Many models branch on `torch.rand([]) < layerdrop`, which no graph can hold."""
    rand = torch.rand

    def draw(*sizes: object, **options: object) -> Tensor | float:
        return 1.0 if sizes == ([],) else rand(*sizes, **options)

    with mock.patch("torch.rand", draw):
        yield


def export(module: nn.Module, batch: Mapping[str, Tensor]) -> ExportedProgram:
    with torch.enable_grad(), no_layer_dropped():
        return torch.export.export(module, (), dict(batch))
