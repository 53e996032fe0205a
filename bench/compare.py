"""Times a training step in Ingot, PyTorch and JAX, and prints a Markdown table."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import machine
from engines import ENGINES, Ingot, Peer
from locations import ROOT
from peer_environments import version_of
from process import BenchError
from report import Report, Rounds, summarise
from workloads import WORKLOADS, Workload, custom_workload

ENVIRONMENT_HELP = """environment: INGOT_BINARY names an ingot to time instead of building one;
INGOT_TORCH_PYTHON and INGOT_JAX_PYTHON name interpreters to use instead of installing the peers."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def shape(text: str) -> Workload:
    try:
        return custom_workload(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__, epilog=ENVIRONMENT_HELP)
    add = parser.add_argument
    # Emulated bf16 is many times slower than f32, so it is no peer's best form.
    engines = [
        name
        for name, engine in ENGINES.items()
        if isinstance(engine, Ingot) or engine.precision == "f32" or machine.has_native_bf16()
    ]
    add(
        "--workloads",
        nargs="+",
        choices=WORKLOADS,
        default=[],
        metavar="NAME",
        help="any of %(choices)s (default: all, unless --shape is given)",
    )
    add(
        "--shape",
        type=shape,
        action="append",
        default=[],
        metavar="KEY=N,...",
        help="a GPT of your own: gpt-tiny with other layers, heads, width, vocab, seq, batch or"
        " dropout (repeatable)",
    )
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        default=engines,
        metavar="NAME",
        help="any of %(choices)s (default: all; a peer's bf16 only if the CPU has it)",
    )
    add("--threads", type=positive, default=len(machine.available_cpus()), help="default: all CPUs")
    add(
        "--rounds", type=positive, default=1, help="turns that each engine takes, to even out noise"
    )
    add("--steps", type=positive, help="timed steps in a round (default: 5; 40 for gpt-tiny)")
    add("--json", type=Path, metavar="FILE", help="also write the results, with every step's time")
    return parser.parse_args()


def chosen_workloads(options: argparse.Namespace) -> list[Workload]:
    named = [WORKLOADS[name] for name in options.workloads]
    workloads = named + options.shape or WORKLOADS.values()
    return [replace(workload, steps=options.steps or workload.steps) for workload in workloads]


def install(engines: list[Ingot | Peer]) -> dict[str, str]:
    """Builds or installs the engines; returns the peers' versions."""
    needs_build = any(isinstance(e, Ingot) for e in engines) and not os.environ.get("INGOT_BINARY")
    if needs_build and subprocess.call([ROOT / "scripts" / "build"], stdout=sys.stderr) != 0:
        raise BenchError("Ingot did not build")
    libraries = dict.fromkeys(engine.library for engine in engines if isinstance(engine, Peer))
    return {library: version_of(library) for library in libraries}


def take_turns(workload: Workload, options: argparse.Namespace) -> Rounds:
    """Interleaves the engines, so that a slow spell of the machine falls on all of them."""
    rounds: Rounds = {name: [] for name in options.engines}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(options.rounds):
            for name, measurements in rounds.items():
                scratch = Path(folder) / name
                scratch.mkdir(exist_ok=True)
                measurements.append(ENGINES[name].measure(workload, options.threads, scratch))
                median = statistics.median(measurements[-1].step_ms)
                print(f"{workload.name}, {name}: {median:.1f} ms", file=sys.stderr)
    return rounds


def compare(options: argparse.Namespace) -> Report:
    versions = install([ENGINES[name] for name in options.engines])
    machine.confine_to(options.threads)
    results, ceilings = [], []
    with tempfile.TemporaryDirectory() as folder:
        probe = machine.build_ceiling_probe(Path(folder))
        for workload in chosen_workloads(options):
            ceilings.append(machine.measure_ceiling(probe, options.threads))
            results.append((workload, take_turns(workload, options)))
    # A ceiling taken in a slow spell would flatter every share, so the highest counts.
    ceiling = max(ceilings)
    rows = [row for workload, rounds in results for row in summarise(workload, rounds, ceiling)]
    return Report(machine.cpu_name(), options.threads, options.rounds, ceiling, versions, rows)


def main() -> None:
    options = parse_options()
    try:
        report = compare(options)
        print(report.to_markdown())
        if options.json:
            options.json.write_text(report.to_json() + "\n")
    except (BenchError, OSError) as error:
        sys.exit(f"bench/run: {error}")


if __name__ == "__main__":
    main()
