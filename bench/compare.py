"""Gives every engine its turn at every workload, and saves the results after each."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

import machine
from chart import to_svg
from engines import (
    BASELINE,
    F32,
    ONE_THREAD,
    OURS,
    PEERS,
    Ingot,
    Trial,
    measure_ceilings,
    measure_in_turns,
    model_flags,
    plan,
    time_compiling,
)
from locations import ROOT
from options import chosen_workloads, parse_options
from peer_environments import version_of
from process import BenchError
from report import to_markdown
from results import Measurement, Results, Row
from targets import COMPILE_TARGETS
from workloads import WORKLOADS, Workload

# A step of fewer flops has a time that differs from one process to the next, so ours get several.
SHORT_STEP_FLOPS = 20e9
PROCESSES_FOR_SHORT_STEPS = 3


def first_results(options: argparse.Namespace) -> Results:
    """Installs the peers that are missing."""
    libraries = dict.fromkeys(PEERS[name].library for name in options.engines if name in PEERS)
    versions = {library: version_of(library) for library in libraries}
    if (options.resume or options.again) and options.json.exists():
        results = Results.load(options.json)
        if (results.cpu, results.threads) != (machine.cpu_name(), options.threads):
            raise BenchError(f"{options.json} is of {results.threads} threads of {results.cpu}")
        if options.seed not in (None, results.seed):
            raise BenchError(f"{options.json} is of --seed {results.seed}")
        results.versions |= versions
        return results
    seed = random.randrange(10**6) if options.seed is None else options.seed
    bf16 = (machine.has_native_bf16(), machine.has_fast_bf16())
    return Results(machine.cpu_name(), *bf16, options.threads, seed, versions)


class Comparison:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.ours = {name: engine for name, engine in OURS.items() if name in options.engines}
        if options.baseline:
            self.ours[BASELINE] = Ingot("Baseline f32", binary=options.baseline.resolve())
        self.peers = {name: peer for name, peer in PEERS.items() if name in options.engines}
        self.results = first_results(options)
        self.start = time.monotonic()
        self.failures = 0

    def run(self) -> None:
        results = self.results
        self.say(f"the random shapes are those of --seed {results.seed}")
        workloads = chosen_workloads(self.options, results.seed)
        if self.options.again:
            self.forget(workloads)
        for workload in workloads:
            try:
                self.measure(workload)
                self.time_compiling(workload.preset)
            except BenchError as error:
                self.fail(workload.name, error)
        self.save()

    def forget(self, workloads: list[Workload]) -> None:
        """All at once, so that --resume can finish an interrupted --again."""
        for workload in workloads:
            if row := self.results.row_named(workload.name):
                for name in [*self.ours, *self.peers]:
                    row.rounds.pop(name, None)
            if F32 in self.ours:
                self.results.compile_times.pop(workload.preset, None)

    def time_compiling(self, chosen: str) -> None:
        times = self.results.compile_times
        for preset, layers, _ in COMPILE_TARGETS:
            if preset == chosen and preset not in times and F32 in self.ours:
                times[preset] = time_compiling(preset, layers, self.results.threads)

    def measure(self, workload: Workload) -> None:
        """Round by round, so that a slow spell of the machine falls on all engines."""
        options = self.options
        row = self.row_of(workload)
        steps = options.steps or workload.steps_for(gflop=200, least=3, most=40)
        cache = options.peer_cache.resolve()
        trial = Trial(workload, row.parameters, steps, options.threads, self.scratch, cache)
        for done in range(options.rounds):
            self.measure_ours(trial, row, done)
            for name, peer in self.peers.items():
                if peer.runs(workload) and len(row.rounds.get(name, [])) <= done:
                    try:
                        self.record(row, name, peer.measure(trial))
                    except BenchError as error:
                        self.record(row, name, error)

    def measure_ours(self, trial: Trial, row: Row, rounds_done: int) -> None:
        """Our precisions are compared within a few percent, so they get more steps than a peer."""
        workload = trial.workload
        processes = PROCESSES_FOR_SHORT_STEPS if row.flops < SHORT_STEP_FLOPS else 1
        steps = self.options.steps or workload.steps_for(gflop=600 / processes, least=5, most=60)
        for done in range(rounds_done * processes, (rounds_done + 1) * processes):
            lacking = {
                name: engine
                for name, engine in self.ours.items()
                if engine.runs(workload) and len(row.rounds.get(name, [])) <= done
            }
            alone = {ONE_THREAD: lacking.pop(ONE_THREAD)} if ONE_THREAD in lacking else {}
            for engines, own in ((alone, trial), (lacking, replace(trial, steps=steps))):
                for name, outcome in measure_in_turns(engines, own):
                    self.record(row, name, outcome)

    def record(self, row: Row, engine: str, outcome: Measurement | BenchError) -> None:
        if isinstance(outcome, BenchError):
            self.fail(f"{row.name}, {engine}", outcome)
            return
        row.rounds.setdefault(engine, []).append(outcome)
        self.say(f"{row.name}, {engine}: {row.step_ms(engine):.1f} ms")
        self.save()

    def row_of(self, workload: Workload) -> Row:
        """Plans the workload, unless its f32 run stays as it is."""
        results = self.results
        earlier = results.row_named(workload.name)
        if earlier and (F32 in earlier.rounds or F32 not in self.ours):
            return earlier
        # A ceiling taken in a slow spell would flatter every share, so the highest counts.
        fma, bf16, copy = measure_ceilings(results.threads, self.scratch)
        results.fma_gflops = max(results.fma_gflops, fma)
        results.bf16_gflops = max(results.bf16_gflops, bf16)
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
            rounds=earlier.rounds if earlier else {},
        )
        rows = {each.name: each for each in [*results.rows, row]}
        results.rows = [rows[name] for name in dict.fromkeys([*WORKLOADS, *rows]) if name in rows]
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
