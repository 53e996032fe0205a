"""The hardware under test: what it is, which CPUs we use, and its ceilings."""

import json
import os
import platform
from dataclasses import dataclass
from pathlib import Path

from locations import BENCH
from process import BenchError, run


@dataclass(frozen=True, order=True)
class Ceiling:
    fma_gflops: float
    copy_gb_per_s: float
    vector_bits: int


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


def build_ceiling_probe(folder: Path) -> Path:
    probe = folder / "ceiling"
    flags = ["-std=c++20", "-O2", "-march=native", "-pthread"]
    run(["clang++-22", *flags, BENCH / "ceiling.cpp", "-o", probe])
    return probe


def measure_ceiling(probe: Path, threads: int) -> Ceiling:
    return Ceiling(**json.loads(run([probe, str(threads)]).stdout))
