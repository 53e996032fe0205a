"""Times a pipeline of two stages, each on one core, beside one rank on one core."""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from engines import INGOT
from options import positive
from process import Command, run
from report import table

MODELS = {
    "gpt-tiny": "--model gpt-tiny",
    "GPT, 8 layers of 256": "--model gpt-tiny --set layers=8 --set width=256 --set vocab=8192 "
    "--seq 128 --batch 2",
    "llama-tiny": "--model llama-tiny",
    "t5-tiny": "--model t5-tiny",
    "unet-tiny": "--model unet-tiny",
}
SCHEDULES = ["1f1b", "interleaved", "zero-bubble"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
WARM_STEPS = 1


def milliseconds_of(command: Command, steps: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log.jsonl"
        run([*command, "--steps", str(WARM_STEPS + steps), "--log", log])
        records = [json.loads(line) for line in log.read_text().splitlines()]
    return [record["step_ms"] for record in records if "step_ms" in record][WARM_STEPS:]


def row_of(model: str, options: argparse.Namespace) -> list[str]:
    alone = [str(INGOT), "train", *MODELS[model].split()]
    alone += ["--data", "random", "--threads", "1", "--accumulate", str(options.micro_batches)]
    staged = [*MPIRUN, *alone, "--pipeline-parallel", "2", "--pipeline-schedule"]
    commands = [alone, *([*staged, schedule] for schedule in SCHEDULES)]
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(options.rounds):
        for command, own in zip(commands, times, strict=True):
            own += milliseconds_of(command, options.steps)
    one, *others = map(statistics.median, times)
    return [model, f"{one:.0f}", *(f"{one / other:.2f}" for other in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--micro-batches", type=positive, default=16)
    parser.add_argument("--steps", type=positive, default=3)
    parser.add_argument("--rounds", type=positive, default=3)
    options = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("two stages need two cores")
    rows = [row_of(model, options) for model in options.models]
    print(table(["Model", "One core, ms", *SCHEDULES], ["---"] + ["--:"] * 4, rows))


if __name__ == "__main__":
    main()
