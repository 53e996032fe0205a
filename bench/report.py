"""Turns the rounds' measurements into medians and ratios, as Markdown or JSON."""

import json
import statistics
from collections.abc import Callable
from dataclasses import asdict, dataclass

from engines import ENGINES, Ingot, Measurement, Peer
from machine import Ceiling
from workloads import Workload

Rounds = dict[str, list[Measurement]]  # by engine


@dataclass(frozen=True)
class Row:
    workload: str
    engine: str
    step_ms: float
    speedup: float | None  # over the fastest peer
    time_over_f32: float | None
    gflops: float
    ceiling_share: float
    peak_rss_bytes: int
    compile_seconds: float
    rounds: list[Measurement]


def summarise(workload: Workload, rounds: Rounds, ceiling: Ceiling) -> list[Row]:
    medians = {
        name: statistics.median(ms for measurement in measurements for ms in measurement.step_ms)
        for name, measurements in rounds.items()
    }
    rows = []
    for name, measurements in rounds.items():
        engine, step_ms = ENGINES[name], medians[name]
        narrow = engine.precision != "f32"
        # f32 is held against f32, and 16 bits against the peers' best precision.
        rivals = [
            ms
            for rival, ms in medians.items()
            if isinstance(ENGINES[rival], Peer) and (narrow or ENGINES[rival].precision == "f32")
        ]
        f32_ms = medians.get("ingot-f32") if narrow and isinstance(engine, Ingot) else None
        gflops = workload.shape.flops / step_ms / 1e6
        rows.append(
            Row(
                workload=workload.name,
                engine=name,
                step_ms=step_ms,
                speedup=min(rivals) / step_ms if rivals else None,
                time_over_f32=step_ms / f32_ms if f32_ms else None,
                gflops=gflops,
                ceiling_share=gflops / ceiling.fma_gflops,
                peak_rss_bytes=max(measurement.peak_rss_bytes for measurement in measurements),
                # Only the first round finds the compile caches empty.
                compile_seconds=measurements[0].compile_seconds,
                rounds=measurements,
            )
        )
    return rows


def ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def planned_megabytes(row: Row) -> str:
    plan = row.rounds[0].plan
    return f"{plan['peak_bytes'] / 1e6:.0f}" if plan else ""


COLUMNS: dict[str, Callable[[Row], str]] = {
    "Workload": lambda row: row.workload,
    "Engine": lambda row: row.engine,
    "Step, ms": lambda row: f"{row.step_ms:.1f}",
    "Speed / fastest peer": lambda row: ratio(row.speedup),
    "Time / f32": lambda row: ratio(row.time_over_f32),
    "GFLOP/s": lambda row: f"{row.gflops:.0f}",
    "Of ceiling": lambda row: f"{row.ceiling_share:.0%}",
    "Peak RSS, MB": lambda row: f"{row.peak_rss_bytes / 1e6:.0f}",
    "Planned, MB": planned_megabytes,
    "Compile, s": lambda row: f"{row.compile_seconds:.1f}",
}
NAME_COLUMNS = 2


@dataclass(frozen=True)
class Report:
    cpu: str
    threads: int
    rounds: int
    ceiling: Ceiling
    versions: dict[str, str]
    rows: list[Row]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def to_markdown(self) -> str:
        ceiling = self.ceiling
        versions = "".join(f"; {name} {version}" for name, version in self.versions.items())
        rule = ["---"] * NAME_COLUMNS + ["--:"] * (len(COLUMNS) - NAME_COLUMNS)
        body = [[cell(row) for cell in COLUMNS.values()] for row in self.rows]
        return "\n".join(
            [
                f"{self.cpu}; threads: {self.threads}; rounds: {self.rounds}{versions}.",
                f"FMA ceiling {ceiling.fma_gflops:.0f} GFLOP/s ({ceiling.vector_bits}-bit vectors);"
                f" copy {ceiling.copy_gb_per_s:.1f} GB/s.",
                "",
                *(f"| {' | '.join(cells)} |" for cells in [list(COLUMNS), rule, *body]),
                "",
                "Compile: the time of `ingot plan`, or of a peer's first step, on an empty cache.",
            ]
        )
