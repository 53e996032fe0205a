"""Times ops and layers, forward and backward, beside eager PyTorch, and checks that both agree.

Build it first: scripts/build ingot-suite. docs/performance.md has the method, and
bench/suite/case.h says how to add a case.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from engines import PEER_TUNABLES
from locations import BENCH, ROOT
from machine import available_cpus, confine_to, cpu_name
from peer_environments import python_with
from process import BenchError, run, started

SIZES = ("small", "large", "odd")
ROUND_SECONDS = 0.005
# A case whose name ends so shares the cores with a spinning process, for many time slices.
BESIDE_BUSY, BUSY_ROUND_SECONDS = "_beside_busy", 0.06


class Torch:
    """One process for all cases. It is stopped between them, or its idle threads would spin."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.version = self.answer()["version"]

    def answer(self) -> Any:  # noqa: ANN401
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise BenchError("PyTorch's process has ended")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def seconds(self, job: dict[str, Any]) -> float:
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(job), file=self.process.stdin, flush=True)
        answer = self.answer()
        if "error" in answer:
            raise BenchError(answer["error"])
        return float(answer["seconds"])


@contextmanager
def started_torch(threads: int) -> Iterator[Torch]:
    command = [str(python_with("torch")), str(BENCH / "suite_torch.py"), str(threads)]
    pipe, environment = subprocess.PIPE, {**os.environ, **PEER_TUNABLES}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True) as process:
        try:
            yield Torch(process)
        finally:
            process.kill()


def measure(options: argparse.Namespace, torch: Torch, name: str, sizes: str) -> dict[str, Any]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
        round_seconds = ROUND_SECONDS
        if name.endswith(BESIDE_BUSY):
            stack.enter_context(started([sys.executable, "-c", "while True: pass"]))
            round_seconds = BUSY_ROUND_SECONDS
        seed = zlib.crc32(f"{options.seed} {name} {sizes}".encode())
        arguments = [name, sizes, str(seed), str(options.threads), str(round_seconds), folder]
        with started([options.runner, *arguments, *["--profile"] * options.profile]) as child:
            job: dict[str, Any] = json.loads(child.finish().stdout)
            job |= {"name": name, "folder": folder, "round_seconds": round_seconds}
            job["profile"] = child.stderr.read()
        job["torch_seconds"] = torch.seconds(job)
        return job


def measure_all(options: argparse.Namespace, torch: Torch, names: list[str]) -> bool:
    """Returns whether both sides agreed in every case."""
    ratios, failures = {}, []
    print(f"{'Case':36}{'Ingot, us':>11}{'PyTorch, us':>13}{'Ratio':>7}  Operands")
    for name in names:
        for sizes in options.sizes:
            try:
                job = measure(options, torch, name, sizes)
            except BenchError as error:
                print(f"{name} {sizes}: FAILED: {error}", flush=True)
                failures.append(f"{name} {sizes}")
                continue
            label = f"{name} {sizes}" if job["drawn"] else name
            ours, theirs = 1e6 * job["seconds"], 1e6 * job["torch_seconds"]
            ratios[label] = ours / theirs
            shapes = " ".join("x".join(map(str, shape)) for _, _, shape in job["operands"][:3])
            print(f"{label:36}{ours:11.1f}{theirs:13.1f}{ours / theirs:7.2f}  {shapes}")
            print(job["profile"], end="", flush=True)
            if not job["drawn"]:
                break
    print(f"\n{len(ratios)} timings of {len(names)} cases. The geometric mean of the ratios:")
    for sizes in ("", *options.sizes):
        if own := [ratio for label, ratio in ratios.items() if label.endswith(sizes)]:
            print(f"  {sizes or 'all':6}{statistics.geometric_mean(own):.2f}")
    worst = sorted(ratios, key=ratios.__getitem__, reverse=True)[:10]
    print("The worst:", ", ".join(f"{label} {ratios[label]:.2f}" for label in worst))
    if failures:
        print("Failed:", ", ".join(failures))
    return not failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="cases, or patterns like 'conv*'")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: new")
    parser.add_argument("--threads", type=int, default=len(available_cpus()))
    parser.add_argument("--profile", action="store_true", help="also list Ingot's kernels")
    parser.add_argument("--runner", type=Path, default=ROOT / "build" / "bench" / "ingot-suite")
    options = parser.parse_args()
    try:
        known = run([options.runner]).stdout.split()
        for pattern in options.names:
            if not any(fnmatch(name, pattern) for name in known):
                raise BenchError(f"no case is named '{pattern}'; there are {', '.join(known)}")
        names = [name for name in known if any(fnmatch(name, own) for own in options.names)]
        confine_to(options.threads)
        with started_torch(options.threads) as torch:
            print(f"{cpu_name()}; torch {torch.version}", end="; ")
            print(f"--threads {options.threads} --seed {options.seed}")
            sys.exit(0 if measure_all(options, torch, names) else 1)
    except BenchError as error:
        sys.exit(f"bench/suite.py: {error}")


if __name__ == "__main__":
    main()
