"""Measures what plans cost: recompute under a budget, a second rank, planning and starting.

Usage: python3 bench/plans.py [--rounds N], after scripts/build. The second rank needs mpirun.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from locations import ROOT
from process import Finished, run

INGOT = str(ROOT / "build" / "bin" / "ingot")
INGOT_RUN = f"{INGOT}-run"
GPT2_LONG = ["--model", "gpt2", "--seq", "1024", "--batch", "1", "--threads", "2"]
LLAMA = ["--model", "llama-8b", "--seq", "8192", "--device", "cuda", "--arch", "sm_90a"]
LLAMA += ["--ranks", "64", "--zero", "3", "--memory-budget", "70GiB"]
NO_CACHE = {"INGOT_CACHE_MIB": "0"}
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "btl", "self,vader"]


def plan(flags: Sequence[str], environment: Mapping[str, str] = NO_CACHE) -> Finished:
    return run([INGOT, "plan", "--json", *flags], environment)


def median_step_ms(
    commands: Sequence[Sequence[str]], steps: int, rounds: int, folder: Path
) -> list[float]:
    """The commands take turns, so that a slow minute of the machine falls on all alike."""
    log = folder / "log.jsonl"
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, own in zip(commands, times, strict=True):
            log.unlink(missing_ok=True)
            training = ["--data", "random", "--val-fraction", "0", "--steps", str(steps + 1)]
            run([*command, *training, "--log", str(log)], {"INGOT_CACHE_DIR": str(folder)})
            own += [json.loads(line)["step_ms"] for line in log.read_text().splitlines()[1:]]
    return [statistics.median(own) for own in times]


def measure_budgets(rounds: int, folder: Path) -> None:
    free = json.loads(plan(GPT2_LONG).stdout)
    shares = [1, 2, 4]
    budgets = [
        [*GPT2_LONG, "--memory-budget", str(free["state_bytes"] + free["activation_bytes"] // n)]
        for n in shares
    ]
    times = median_step_ms([[INGOT, "train", *flags] for flags in budgets], 3, rounds, folder)
    for share, flags, time in zip(shares, budgets, times, strict=True):
        planned = plan(flags)
        print(
            f"gpt2-long, 1/{share} of the activations: "
            f"{json.loads(planned.stdout)['activation_bytes'] / 2**20:.0f} MiB, {time:.0f} ms "
            f"({time / times[0] - 1:+.1%}), planned and compiled in {planned.seconds:.1f} s"
        )


def measure_ranks(rounds: int, folder: Path) -> None:
    alone = [INGOT, "train", "--model", "gpt-baby", "--threads", "1"]
    stages = range(4)
    jobs = [[*MPIRUN, "-n", "2", *alone, "--zero", str(stage)] for stage in stages]
    one, *twos = median_step_ms([alone, *jobs], 6, rounds, folder)
    print(f"gpt-baby, one rank of one thread: {one:.0f} ms")
    for stage, two in zip(stages, twos, strict=True):
        print(f"gpt-baby, two ranks at ZeRO {stage}: {two:.0f} ms, {2 * one / two:.2f} x as fast")


def measure_waits(folder: Path) -> None:
    cached = {"INGOT_CACHE_DIR": str(folder)}
    plan(GPT2_LONG, cached)
    print(f"GPT-2 124M from the cache: {plan(GPT2_LONG, cached).seconds:.2f} s")
    program = str(folder / "tiny.ingot")
    run([INGOT, "compile", "-o", program], NO_CACHE)
    first = run([INGOT_RUN, program, "--data", "random", "--val-fraction", "0", "--steps", "1"])
    print(f"ingot-run through gpt-tiny's first step: {first.seconds:.2f} s")
    llama = plan(LLAMA)
    print(f"llama-8b on 64 GPUs: {llama.seconds:.1f} s, {llama.peak_rss_bytes / 2**20:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns of each run (default: 3)")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        measure_budgets(rounds, Path(folder))
        measure_ranks(rounds, Path(folder))
        measure_waits(Path(folder))


if __name__ == "__main__":
    main()
