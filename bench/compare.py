"""Gives every engine its turn at every workload, and saves the results after each."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import machine
from chart import to_svg
from engines import (
    CORE_ONLY,
    ENGINES,
    PEERS,
    Trial,
    measure_ceilings,
    model_flags,
    plan,
    time_compiling,
)
from locations import ROOT
from options import chosen_workloads, parse_options
from peer_environments import version_of
from process import BenchError
from report import to_markdown
from results import Results, Row
from targets import COMPILE_TARGETS
from workloads import Workload


def first_results(options: argparse.Namespace, peer_cache: Path) -> Results:
    """Installs the peers that are missing."""
    libraries = dict.fromkeys(PEERS[name].library for name in options.engines if name in PEERS)
    versions = {library: version_of(library) for library in libraries}
    if options.resume and options.json.exists():
        results = Results.load(options.json)
        if (results.cpu, results.threads) != (machine.cpu_name(), options.threads):
            raise BenchError(f"{options.json} is of {results.threads} threads of {results.cpu}")
        if options.seed not in (None, results.seed):
            raise BenchError(f"{options.json} is of --seed {results.seed}")
        results.versions |= versions
        return results
    seed = random.randrange(10**6) if options.seed is None else options.seed
    is_empty = not any(peer_cache.glob("*"))
    return Results(machine.cpu_name(), options.threads, seed, versions, is_empty)


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.peer_cache = (options.peer_cache or scratch / "peers").resolve()
        self.results = first_results(options, self.peer_cache)
        self.start = time.monotonic()
        self.failures = 0

    def run(self) -> None:
        results = self.results
        self.say(f"the random shapes are those of --seed {results.seed}")
        for workload in chosen_workloads(self.options, results.seed):
            try:
                self.take_turns(workload)
            except BenchError as error:
                self.fail(workload.name, error)
            for preset, layers, _ in COMPILE_TARGETS:
                if workload.preset == preset and preset not in results.compile_times:
                    results.compile_times[preset] = time_compiling(preset, layers, results.threads)
        self.save()

    def take_turns(self, workload: Workload) -> None:
        """Interleaves the engines, so that a slow spell of the machine falls on all of them."""
        options = self.options
        row = self.row_of(workload)
        steps = options.steps or workload.steps
        log = self.scratch / "log.jsonl"
        trial = Trial(workload, row.parameters, steps, options.threads, log, self.peer_cache)
        names = [name for name in options.engines if workload.is_core or name not in CORE_ONLY]
        for done in range(options.rounds):
            for name in names:
                if len(row.rounds.get(name, [])) <= done:
                    self.take_turn(name, trial, row)

    def take_turn(self, engine: str, trial: Trial, row: Row) -> None:
        try:
            measurement = ENGINES[engine].measure(trial)
        except BenchError as error:
            self.fail(f"{row.name}, {engine}", error)
            return
        row.rounds.setdefault(engine, []).append(measurement)
        self.say(f"{row.name}, {engine}: {row.step_ms(engine):.1f} ms")
        self.save()

    def row_of(self, workload: Workload) -> Row:
        results = self.results
        for row in results.rows:
            if row.name == workload.name:
                return row
        # A ceiling taken in a slow spell would flatter every share, so the highest counts.
        fma, copy = measure_ceilings(results.threads, self.scratch)
        results.fma_gflops = max(results.fma_gflops, fma)
        results.copy_gb_per_s = max(results.copy_gb_per_s, copy)
        planning = plan(model_flags(workload), results.threads)
        planned = json.loads(planning.stdout)
        row = Row(
            name=workload.name,
            shape=asdict(workload.shape),
            flops=workload.shape.flops,
            parameters=planned["parameters"],
            planned_bytes=planned["peak_bytes"],
            compile_seconds=planning.seconds,
        )
        results.rows.append(row)
        return row

    def save(self) -> None:
        file = self.options.json
        file.parent.mkdir(parents=True, exist_ok=True)
        self.results.save(file)
        file.with_suffix(".md").write_text(to_markdown(self.results))
        file.with_suffix(".svg").write_text(to_svg(self.results))

    def say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.start), 60)
        print(f"[{minutes:2}:{seconds:02}] {text}", file=sys.stderr)

    def fail(self, what: str, error: BenchError) -> None:
        """The other measurements are still worth having."""
        self.failures += 1
        self.say(f"{what} FAILED: {error}")


def compare(options: argparse.Namespace) -> None:
    if options.json.suffix in (".md", ".svg"):
        raise BenchError(f"the tables or the chart would overwrite --json {options.json}")
    if not os.environ.get("INGOT_BINARY") and subprocess.call(
        [ROOT / "scripts" / "build"], stdout=sys.stderr
    ):
        raise BenchError("Ingot did not build")
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
        machine.confine_to(options.threads)
        comparison.run()
    print(to_markdown(comparison.results), end="")
    if comparison.failures:
        raise BenchError(f"{comparison.failures} measurements failed; --resume tries them again")


def main() -> None:
    options = parse_options()
    try:
        compare(options)
    except (BenchError, OSError) as error:
        sys.exit(f"bench/run: {error}")
    except KeyboardInterrupt:
        sys.exit(f"bench/run: interrupted; --resume goes on from {options.json}")


if __name__ == "__main__":
    main()
