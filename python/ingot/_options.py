"""Keyword arguments that stand for the command line's flags of the same names."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

StrPath = str | os.PathLike[str]


class TrainerOptions(TypedDict, total=False):
    seed: int
    threads: int
    loss_scale: float
    scale_interval: int
    max_skips: int
    tune: bool
    timeout: float


class Options(TrainerOptions, total=False):
    precision: str
    fp32: Sequence[str]
    frozen: str
    device: str
    arch: str
    cudnn: bool
    memory_budget: str | int | None
    recompute: Literal["none", "selective", "full"]
    offload: str | bool
    host_arch: str
    layout: Literal["manual", "auto"]
    accumulate: int
    device_memory: str | int
    zero: int
    tensor_parallel: int
    sequence_parallel: bool
    context_parallel: int
    pipeline_parallel: int
    pipeline_schedule: Literal["1f1b", "interleaved", "zero-bubble"]
    pipeline_chunks: int
    gpus_per_node: int
    reduction: Literal["ordered", "native"]
    bucket_size: str | int
    fusion: bool
    dump_ir: StrPath
    verify_passes: bool


def flags_of(options: Mapping[str, object], known: frozenset[str]) -> list[tuple[str, str]]:
    flags = []
    for name, given in options.items():
        if name not in known:
            raise TypeError(f"unknown option '{name}'; the options are {', '.join(sorted(known))}")
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, bool):
                value = (("off", "on") if name in ("cudnn", "fusion") else ("false", "true"))[value]
            if value is not None:
                flags.append(("--" + name.replace("_", "-"), str(value)))
    return flags
