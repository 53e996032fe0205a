"""The ratios by which results are judged, and the verdict on each of Ingot's targets."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from engines import BF16, F16, F32, ONE_THREAD, PEERS
from results import Results, Row
from workloads import WORKLOADS

# Preset, its layers, and the most seconds that it may take to compile.
COMPILE_TARGETS = (("gpt-tiny", 4, 1.5), ("gpt2", 12, 4.0))
F32_PEERS = [name for name, peer in PEERS.items() if peer.precision == "f32"]


def over(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def least(values: Iterable[float | None]) -> float | None:
    return min(filter(None, values), default=None)


def speedup(row: Row, engine: str = F32) -> float | None:
    """Over the fastest of the peers that have run in f32."""
    return over(least(map(row.step_ms, F32_PEERS)), row.step_ms(engine))


def bound_ms(results: Results, row: Row) -> float:
    """A quarter more than the flops take at the ceiling, and the update at the rate of a copy."""
    nanoseconds = row.flops / results.fma_gflops + 32 * row.parameters / results.copy_gb_per_s
    return 1.25 * nanoseconds / 1e6


def leanest_peer_bytes(row: Row) -> float | None:
    return least(map(row.peak_rss_bytes, PEERS))


def thread_speedup(row: Row) -> float | None:
    return over(row.step_ms(ONE_THREAD), row.step_ms(F32))


@dataclass(frozen=True)
class Target:
    text: str
    values: dict[str, float | None]  # by workload; None if it was not measured
    limit: float
    is_minimum: bool = False

    def misses(self) -> dict[str, float]:
        return {
            name: value
            for name, value in self.values.items()
            if value and (value < self.limit if self.is_minimum else value > self.limit)
        }

    def verdict(self) -> str:
        if misses := self.misses():
            each = (f"{name} {value:.2f}".strip() for name, value in misses.items())
            return f"**missed**: {', '.join(each)}"
        if not any(self.values.values()):
            return "not measured"
        lacking = [name for name, value in self.values.items() if not value]
        return f"met, but not measured on {', '.join(lacking)}" if lacking else "met"


def targets(results: Results) -> list[Target]:
    rows = {row.name: row for row in results.rows}
    everything = list(dict.fromkeys([*WORKLOADS, *rows]))
    core = [name for name, workload in WORKLOADS.items() if workload.is_core]
    others = [name for name in everything if name not in core]

    def on(names: list[str], ratio: Callable[[Row], float | None]) -> dict[str, float | None]:
        return {name: ratio(rows[name]) if name in rows else None for name in names}

    speedups = on(core, speedup)
    known = [value for value in speedups.values() if value]
    mean = statistics.geometric_mean(known) if len(known) == len(core) else None
    found = [
        Target("f32 speed over the fastest peer's, first five", speedups, 1.45, is_minimum=True),
        Target("Their geometric mean", {"": mean}, 2, is_minimum=True),
        Target(
            "Or, in place of those two: f32 time over the bound",
            on(core, lambda row: over(row.step_ms(F32), bound_ms(results, row))),
            1,
        ),
        Target(
            "bf16 time over f32's", on(core, lambda r: over(r.step_ms(BF16), r.step_ms(F32))), 1.1
        ),
        Target(
            "f16 time over f32's", on(core, lambda r: over(r.step_ms(F16), r.step_ms(F32))), 1.1
        ),
        Target(
            "f32 speed over the fastest peer's, the rest", on(others, speedup), 1.3, is_minimum=True
        ),
        Target(
            "Peak RSS over the leanest peer's",
            on(everything, lambda row: over(row.peak_rss_bytes(F32), leanest_peer_bytes(row))),
            1,
        ),
        Target(
            f"Speed on {results.threads} threads over that on one",
            on(core, thread_speedup),
            0.9 * results.threads,
            is_minimum=True,
        ),
    ]
    growths = {}
    for preset, _, limit in COMPILE_TARGETS:
        time = results.compile_times.get(preset)
        seconds = time.seconds if time else None
        found.append(Target(f"Cold compile of `{preset}`, s", {"": seconds}, limit))
        growths[preset] = over(time.seconds_at_ten_times_the_layers, seconds) if time else None
    return [*found, Target("Its growth with ten times the layers", growths, 10)]
