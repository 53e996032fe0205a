"""Times fine-tuning on chats, from the command to the saved result, beside TRL.

docs/performance.md has the method. It downloads the model.
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from engines import PEER_TUNABLES
from hub import download
from locations import BENCH, ROOT
from machine import available_cpus, confine_to, cpu_name, has_fast_bf16
from peer_environments import python_with
from process import BenchError, Command, run
from random_chats import draw_chats, write_chats

SEQ = 1024
MOST_WORDS = 700
RANKS = {"whole": 0, "lora": 16}
# f32; autocast over f32 weights; and bf16 weights, whose updates are rounded to bf16 too.
TRL_FORMS = [
    f"{weights}-{batching}"
    for weights in ("f32", "autocast", "bf16")
    for batching in ("padded", "grouped", "single", "packed", "packed-compiled")
]


@dataclass(frozen=True)
class Cost:
    seconds: float
    training_seconds: float
    peak_bytes: int


def time_ingot(model: Path, chats: Path, rank: int, scratch: Path) -> Cost:
    """Compiling and tokenising count, since the cache is empty."""
    ingot, log = ROOT / "build/bin/ingot", scratch / "log.jsonl"
    precision = ["--precision", "bf16" if has_fast_bf16() else "f32"]
    train: list[str | Path] = [ingot, "train", "--model", model, "--data", chats, *precision]
    train += ["--epochs", "1", "--seq", str(SEQ), "--accumulate", "2", "--val-fraction", "0"]
    train += ["--log", log, "--out", scratch / "run", *(["--lora", str(rank)] if rank else [])]
    export: Command = [ingot, "export", "--weights", scratch / "run", "-o", scratch / "result"]
    commands = [train, [*export, "--adapter"] if rank else export]
    done = [run(each, {"INGOT_CACHE_DIR": str(scratch / "cache")}) for each in commands]
    steps = [json.loads(line).get("step_ms", 0) for line in log.read_text().splitlines()]
    return Cost(
        sum(each.seconds for each in done),
        sum(steps) / 1000,
        max(each.peak_rss_bytes for each in done),
    )


def time_engine(engine: str, model: Path, chats: Path, rank: int) -> Cost:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        if engine == "ingot":
            return time_ingot(model, chats, rank, Path(scratch))
        script = BENCH / "chats_trl.py"
        form, _, malloc = engine.partition("+")
        job: Command = [model, chats, scratch, str(SEQ), str(rank), form]
        done = run([python_with("transformers"), script, *job], {} if malloc else PEER_TUNABLES)
        return Cost(done.seconds, float(done.stdout.split()[-1]), done.peak_rss_bytes)


def compare(job: str, model: Path, chats: Path, options: argparse.Namespace) -> None:
    rounds = [
        {engine: time_engine(engine, model, chats, RANKS[job]) for engine in options.engine}
        for _ in range(options.rounds)
    ]
    for engine in options.engine:
        seconds = [each[engine].seconds for each in rounds]
        training = statistics.median(each[engine].training_seconds for each in rounds)
        peak = max(each[engine].peak_bytes for each in rounds)
        print(
            f"{job:6} {engine:26} {statistics.median(seconds):6.1f} s"
            f" ({min(seconds):.1f} to {max(seconds):.1f}), steps {training:6.1f} s,"
            f" {peak / 2**20:.0f} MiB",
            flush=True,
        )


def main() -> None:
    engines = ["ingot", *TRL_FORMS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", nargs="+", choices=RANKS, default=RANKS)
    parser.add_argument(
        "--engine",
        nargs="+",
        choices=engines + [f"{form}+plain-malloc" for form in TRL_FORMS],
        default=engines,
        metavar="NAME",
        help=f"of {', '.join(engines)}; with +plain-malloc, TRL returns what it frees",
    )
    parser.add_argument("--chats", type=int, default=160, help="about 8 make a step")
    parser.add_argument("--seed", type=int, default=0, help="of the chats")
    parser.add_argument("--threads", type=int, default=len(available_cpus()))
    parser.add_argument("--rounds", type=int, default=1, help="turns of each engine")
    options = parser.parse_args()
    try:
        run([ROOT / "scripts/build"])
        model = download("smollm2")
        confine_to(options.threads)
        print(f"{cpu_name()}, {options.threads} threads, {options.chats} chats")
        with tempfile.TemporaryDirectory() as scratch:
            chats = Path(scratch) / "chats.jsonl"
            write_chats(draw_chats(options.chats, MOST_WORDS, options.seed), chats)
            for job in options.job:
                compare(job, model, chats, options)
    except BenchError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
