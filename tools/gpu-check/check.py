"""Checks Ingot on this machine's GPU and writes one report. Usage: python3 check.py [REPORT.md]

It runs from an unpacked bundle, beside the runner, the programs and the PyTorch peer.
"""

import importlib.util
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from peer_job import PeerJob
from workloads import GptShape

BUNDLE = Path(__file__).resolve().parent
RUNNER = str(BUNDLE / "gpu-check-runner")
TOTAL_SECONDS = 470  # leaves ten of the eight minutes for Python itself
WARMUP_STEPS = 5
TIMED_STEPS = 20


class StageError(Exception):
    """Its text goes into the report."""


class UnavailableError(Exception):
    """This machine lacks what the stage needs."""


@dataclass(frozen=True)
class Stage:
    title: str
    seconds: int  # its own limit
    action: Callable[[float], str]  # from the seconds that it has to its Markdown


def environment() -> dict[str, str]:
    """Adds the bundle's libraries, and the cuBLASLt and NCCL that come with PyTorch's wheels."""
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), str(BUNDLE / "lib")]
    if wheels := importlib.util.find_spec("nvidia"):
        for root in wheels.submodule_search_locations or []:
            folders += [f"{root}/cu13/lib", f"{root}/nccl/lib"]
    return os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}


def run(command: list[str], seconds: float) -> str:
    """Returns what the command printed. At the limit it is killed, with all that it started."""
    with subprocess.Popen(
        command,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=seconds)
            ending = f"Exit status {process.returncode}."
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            out, err = process.communicate()
            ending = f"Stopped after {seconds:.0f} s."
    if process.returncode != 0:
        raise StageError(f"{ending}\n\n```\n{out[:8000]}{err[-4000:]}```")
    return out


def comparison(pattern: str, kind: str = "compare") -> list[str]:
    programs = sorted(str(program) for program in BUNDLE.glob(f"{pattern}.ingot"))
    return [RUNNER, kind, str(BUNDLE / "text.txt"), *programs]


def sanitize(tool: str, pattern: str, simulated: bool, seconds: float) -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ.get('PATH', '')}:{toolkit}")
    if simulated or not sanitizer:
        raise UnavailableError("it needs compute-sanitizer and a real GPU")
    # A refused cubin is an error of the driver's API that the runtime expects.
    flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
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


class Benchmark:
    """The same model in Ingot and then under torch.compile."""

    def __init__(self) -> None:
        self.shape = GptShape(**json.loads((BUNDLE / "benchmark.json").read_text()))
        self.ingot_ms: float | None = None

    def summarize(self, step_ms: list[float]) -> tuple[float, str]:
        timed = step_ms[WARMUP_STEPS:]
        median = statistics.median(timed)
        return median, (
            f"{self.shape} in bf16: {median:.2f} ms a step (the median of {len(timed)}, from "
            f"{min(timed):.2f} to {max(timed):.2f}), {self.shape.flops / median / 1e9:.3g} TFLOP/s."
        )

    def time_ingot(self, seconds: float) -> str:
        program = str(BUNDLE / "benchmark.ingot")
        times = json.loads(run([RUNNER, "time", program, str(WARMUP_STEPS + TIMED_STEPS)], seconds))
        self.ingot_ms, summary = self.summarize(times["step_ms"])
        kernels = sorted(times["kernels"], key=lambda kernel: -kernel["ms"])
        total = sum(kernel["ms"] for kernel in kernels)
        return "\n".join(
            [
                f"{summary} It allocates {times['peak_bytes'] / 2**30:.3g} GiB. The roofline "
                f"estimate for the {times['roofline_gpu']} is "
                f"{times['roofline_estimate_ms']:.3g} ms.\n",
                f"With events around each launch, its kernels take {total:.2f} ms:\n",
                "| Kernel | Launches | ms | Share |\n|---|---|---|---|",
                *(
                    f"| {k['name']} | {k['launches']} | {k['ms']:.3f} | {k['ms'] / total:.1%} |"
                    for k in kernels
                ),
            ]
        )

    def time_torch(self, simulated: bool, seconds: float) -> str:
        if not importlib.util.find_spec("torch"):
            raise UnavailableError("this Python has no PyTorch")
        # PyTorch cannot use the simulated GPU, so a rehearsal only shows that the peer starts.
        form, device = ("eager", "cpu") if simulated else ("compile-bf16", "cuda")
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch) / "log.jsonl"
            steps = WARMUP_STEPS + TIMED_STEPS
            job = PeerJob(self.shape, form, steps, os.cpu_count() or 1, str(log), device)
            run([sys.executable, str(BUNDLE / "torch_peer.py"), job.to_argument()], seconds)
            step_ms = [json.loads(line)["step_ms"] for line in log.read_text().splitlines()]
        if simulated:
            return f"The peer ran {len(step_ms)} steps, on the CPU and uncompiled."
        median, summary = self.summarize(step_ms)
        summary += f" The first step, which compiles, took {step_ms[0] / 1e3:.0f} s."
        if self.ingot_ms:
            summary += f" Ingot's step takes {self.ingot_ms / median:.2f} times as long."
        return summary


def stages(simulated: bool) -> list[Stage]:
    """The slow and the doubtful come last, so that they cannot starve the others of time."""
    benchmark = Benchmark()
    limit = TOTAL_SECONDS if simulated else 60
    return [
        Stage("Conformance", limit, partial(run, comparison("conformance/*"))),
        Stage("Training", limit, partial(run, comparison("training/*"))),
        Stage("Offload", limit, partial(run, comparison("offload/*", "offload"))),
        Stage("Ingot's step", limit, benchmark.time_ingot),
        Stage("NCCL on one GPU", 30, partial(collectives, [])),
        Stage("NCCL on all GPUs", 60, partial(collectives_on_all_gpus, simulated)),
        Stage("torch.compile's step", 200, partial(benchmark.time_torch, simulated)),
        Stage("memcheck", 90, partial(sanitize, "memcheck", "conformance/*", simulated)),
        Stage("synccheck", 60, partial(sanitize, "synccheck", "conformance/*bf16", simulated)),
        Stage("racecheck", 150, partial(sanitize, "racecheck", "conformance/*bf16", simulated)),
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


def main() -> int:
    report = Path(sys.argv[1] if len(sys.argv) > 1 else "gpu-report.md")
    deadline = time.monotonic() + TOTAL_SECONDS
    result, gpu = attempt(Stage("GPU", 30, partial(run, [RUNNER, "describe"])), deadline)
    simulated = gpu.startswith("Simulated")
    head = [f"# Ingot on a GPU\n\n{gpu.strip()}\n\nBundle: {(BUNDLE / 'origin.txt').read_text()}"]
    if simulated:
        head.append("**Every result here is simulated, and the times say nothing of any GPU.**\n")
    head.append("| Stage | Result | Seconds |\n|---|---|---|")
    results, sections = [result], []
    report.write_text("\n".join(head))
    for stage in stages(simulated) if result == "passed" else []:
        start = time.monotonic()
        result, text = attempt(stage, deadline)
        results.append(result)
        head.append(f"| {stage.title} | {result} | {time.monotonic() - start:.0f} |")
        sections.append(f"\n## {stage.title}\n\n{text.strip()}")
        # After each stage, in case the machine is taken away.
        report.write_text("\n".join([*head, *sections, ""]))
        print(f"{stage.title}: {result}", file=sys.stderr)
    if not sections:
        print(gpu, file=sys.stderr)
    print(report)
    return 1 if "FAILED" in results else 0


if __name__ == "__main__":
    sys.exit(main())
