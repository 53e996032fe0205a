"""Checks Ingot on this machine's GPU and writes one report.

It runs from an unpacked bundle, beside the runner, the programs and the PyTorch peer.
"""

import argparse
import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmark import PEERS, Benchmark
from processes import BUNDLE, RUNNER, StageError, UnavailableError, notes, run

TOTAL_SECONDS = 590  # leaves ten seconds of the ten minutes for Python itself
ON_REQUEST = [
    "torch-fp8",
    "tune",
]  # the others may need all of that time; a rehearsal has these too


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: int  # its own limit
    action: Callable[[float], str]  # from the seconds that it has to its Markdown


def comparison(pattern: str, kind: str = "compare") -> list[str]:
    programs = sorted(str(program) for program in BUNDLE.glob(f"{pattern}.ingot"))
    return [RUNNER, kind, str(BUNDLE / "text.txt"), *programs]


def compare_apart(pattern: str, seconds: float) -> str:
    """An illegal access spoils its process, so after a failure each program gets its own."""
    deadline = time.monotonic() + seconds
    try:
        return run(comparison(pattern), seconds)
    except StageError as together:
        parts = [str(together)]
        for name in re.findall(r"^\| (\S+) \| FAILED: ", parts[0], re.MULTILINE)[1:]:
            alone = comparison(f"{Path(pattern).parent}/{name}")
            parts.append(attempt(Stage(name, TOTAL_SECONDS, partial(run, alone)), deadline)[1])
        raise StageError("\n\nAlone: ".join(parts)) from together


def check_cudnn(benchmark: Benchmark, seconds: float) -> str:
    deadline = time.monotonic() + seconds
    probe = [RUNNER, "time", str(BUNDLE / "cudnn/conformance/llama-bf16.ingot"), "1"]
    if '"cuDNN ' not in run(probe, seconds):
        raise UnavailableError("it needs cuDNN 9.19 or later, and a bundle for sm_90 or later")
    parts = [
        compare_apart("cudnn/conformance/*", deadline - time.monotonic()),
        run(comparison("cudnn/plans/*", "plans"), deadline - time.monotonic()),
        benchmark.time_ingot(deadline - time.monotonic(), "cudnn/benchmark"),
    ]
    return "\n\n".join(parts)


def sanitize(tool: str, pattern: str, simulated: bool, seconds: float) -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ.get('PATH', '')}:{toolkit}")
    if simulated or not sanitizer:
        raise UnavailableError("it needs compute-sanitizer and a real GPU")
    # A refused cubin is an error of the driver's API that the runtime expects.
    flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    if tool != "memcheck":
        flags += ["--kernel-name", "regex=^k[0-9]+_"]  # ours, and not cuBLASLt's
    return run([sanitizer, *flags, *comparison(pattern)], seconds).splitlines()[-1].strip("= ")


def collectives(launcher: list[str], seconds: float) -> str:
    try:
        return run([*launcher, RUNNER, "collectives"], seconds)
    except StageError as error:
        if lack := re.search(r"cannot (use several GPUs|run on several ranks): .*", str(error)):
            raise UnavailableError(lack[0]) from error
        raise


def collectives_on_all_gpus(simulated: bool, seconds: float) -> str:
    # Each process has a simulated GPU of its own.
    ranks = 2 if simulated else int(run([RUNNER, "gpus"], seconds))
    if ranks < 2 or not shutil.which("mpirun"):
        raise UnavailableError("it needs several GPUs and Open MPI's mpirun")
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(ranks)]
    # This machine alone, even inside a cluster's allocation.
    settings = {"plm": "isolated", "ras": "^slurm", "oob_tcp_if_include": "lo"}
    for name, value in (settings | {"pml": "ob1", "btl": "self,vader", "osc": "sm"}).items():
        launcher += ["--mca", name, value]
    return collectives(launcher, seconds)


def stages(simulated: bool, benchmark: Benchmark, variants: list[Path]) -> list[Stage]:
    """PyTorch compiles beside the stages before `torch`; nothing runs beside a timing."""
    limit = TOTAL_SECONDS if simulated else 60
    # racecheck reports races in cuBLASLt's kernels, and they fault if it is told to skip them.
    no_matmul = "conformance/attention*bf16"
    return [
        Stage("conformance", limit, partial(compare_apart, "conformance/*")),
        Stage("training", limit, partial(compare_apart, "training/*")),
        Stage("plans", limit, partial(run, comparison("plans/*", "plans"))),
        Stage("nccl", 30, partial(collectives, [])),
        Stage("nccl-all", 60, partial(collectives_on_all_gpus, simulated)),
        Stage("torch", 450, partial(benchmark.time_torch, "torch")),
        Stage("torch-fp8", 450, partial(benchmark.time_torch, "torch-fp8")),
        Stage("large", limit, partial(compare_apart, "benchmark/*")),
        Stage("ingot", limit, benchmark.time_ingot),
        Stage("tune", 4 * limit, benchmark.time_tuned),
        Stage("cudnn", 3 * limit, partial(check_cudnn, benchmark)),
        Stage("variants", TOTAL_SECONDS, partial(benchmark.try_variants, variants)),
        Stage("memcheck", 60, partial(sanitize, "memcheck", "conformance/*", simulated)),
        Stage("synccheck", 30, partial(sanitize, "synccheck", "conformance/*bf16", simulated)),
        Stage("racecheck", 60, partial(sanitize, "racecheck", no_matmul, simulated)),
    ]


def attempt(stage: Stage, deadline: float) -> tuple[str, str]:
    """Returns the stage's result and its part of the report."""
    seconds = min(stage.seconds, deadline - time.monotonic())
    if seconds <= 0:
        return "FAILED", "No time was left."
    try:
        return "passed", stage.action(seconds)
    except StageError as error:
        return "FAILED", str(error)
    except UnavailableError as error:
        return "skipped", f"Skipped: {error}."


def parse_arguments() -> argparse.Namespace:
    names = [stage.name for stage in stages(False, Benchmark(False), [])]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", nargs="?", type=Path, default=Path("gpu-report.md"))
    parser.add_argument(
        "--stages", nargs="+", choices=names, help=f"default: all but {' and '.join(ON_REQUEST)}"
    )
    parser.add_argument(
        "--variants", nargs="+", type=Path, default=[], metavar="DIR", help="edited kernels"
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    report = arguments.report
    deadline = time.monotonic() + TOTAL_SECONDS
    result, gpu = attempt(Stage("GPU", 30, partial(run, [RUNNER, "describe"])), deadline)
    simulated = gpu.startswith("Simulated")
    head = [f"# Ingot on a GPU\n\n{gpu.strip()}\n\nBundle: {(BUNDLE / 'origin.txt').read_text()}"]
    if simulated:
        head.append("**Every result here is simulated, and the times say nothing of any GPU.**\n")
    head.append("| Stage | Result | Seconds |\n|---|---|---|")
    results, sections = [result], []
    report.write_text("\n".join(head))
    with Benchmark(simulated) as benchmark:
        offered = stages(simulated, benchmark, arguments.variants) if result == "passed" else []
        names = arguments.stages or [
            stage.name for stage in offered if simulated or stage.name not in ON_REQUEST
        ]
        chosen = [stage for stage in offered if stage.name in names]
        for stage in chosen:
            if stage.name in PEERS:
                benchmark.start_peers(stage.name)
        for stage in chosen:
            start = time.monotonic()
            result, text = attempt(stage, deadline)
            results.append(result)
            head.append(f"| {stage.name} | {result} | {time.monotonic() - start:.0f} |")
            sections.append(f"\n## {stage.name}\n\n{text.strip()}")
            sections += [f"\nNote: {note}" for note in dict.fromkeys(notes)]
            notes.clear()
            # After each stage, in case the machine is taken away.
            report.write_text("\n".join([*head, *sections, ""]))
            print(f"{stage.name}: {result}", file=sys.stderr)
    if not sections:
        print(gpu, file=sys.stderr)
    print(report)
    return 1 if "FAILED" in results else 0


if __name__ == "__main__":
    sys.exit(main())
