"""The hardware under test: what it is, and which CPUs we use."""

import os
import platform
from pathlib import Path

from process import BenchError


def cpu_property(name: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def cpu_name() -> str:
    return cpu_property("model name") or platform.machine()


def has_native_bf16() -> bool:
    features = (cpu_property("flags") or cpu_property("Features")).split()
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(features)


def available_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def confine_to(threads: int) -> None:
    """Pins this process, and so every engine that it starts, to the same CPUs."""
    cpus = available_cpus()
    if threads > len(cpus):
        raise BenchError(f"--threads {threads} is more than the {len(cpus)} CPUs available")
    os.sched_setaffinity(0, cpus[:threads])
