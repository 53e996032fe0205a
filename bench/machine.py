"""The hardware under test: what it is, and which CPUs we use."""

import os
import platform
from pathlib import Path

from process import BenchError

# The family and the models of each.
AMD_GENERATIONS = {
    "Zen 3": (0x19, range(0x10), range(0x20, 0x60)),
    "Zen 4": (0x19, range(0x10, 0x20), range(0x60, 0xB0)),
    "Zen 5": (0x1A, range(0x50), range(0x60, 0x80)),
}


def cpu_property(name: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def is_amd() -> bool:
    return cpu_property("vendor_id") == "AuthenticAMD"


def cpu_name() -> str:
    """With the generation of an AMD CPU, which a virtual machine's name for it often lacks."""
    name = cpu_property("model name") or platform.machine()
    if is_amd():
        family, model = int(cpu_property("cpu family")), int(cpu_property("model"))
        for generation, (its_family, *models) in AMD_GENERATIONS.items():
            if family == its_family and any(model in each for each in models):
                return f"{name} ({generation})"
    return name


def has_native_bf16() -> bool:
    features = (cpu_property("flags") or cpu_property("Features")).split()
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(features)


def has_fast_bf16() -> bool:
    """Zen 4 or later. Intel's bf16 dot products are no faster than its f32 multiply-adds."""
    return is_amd() and has_native_bf16()


def available_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def confine_to(threads: int) -> None:
    """Pins this process, and so every engine that it starts, to the same CPUs."""
    cpus = available_cpus()
    if threads > len(cpus):
        raise BenchError(f"--threads {threads} is more than the {len(cpus)} CPUs available")
    os.sched_setaffinity(0, cpus[:threads])
