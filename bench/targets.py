"""The ratios by which results are judged, and the verdict on each of Ingot's targets."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from engines import BASELINE, BF16, F16, F32, ONE_THREAD, PEERS
from results import Results, Row
from workloads import RANDOM_NAMES, WORKLOADS

# Preset, its layers, and the most seconds that it may take to compile.
COMPILE_TARGETS = (("gpt-tiny", 4, 1.5), ("gpt2", 12, 4.0))
LARGER_GPTS = ["gpt-baby", "gpt2-short", "gpt2-long", "layer-126m"]
# With fast bf16, the least best against best: of these workloads, and of any other.
OWN_FLOORS, FLOOR = {"resnet18": 1.15, "mixtral": 2, "mixtral-64": 2}, 1.3

Ratio = Callable[[Row], float | None]


def over(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def least(values: Iterable[float | None]) -> float | None:
    return min(filter(None, values), default=None)


def time_over(above: str, below: str) -> Ratio:
    return lambda row: over(row.step_ms(above), row.step_ms(below))


@dataclass(frozen=True)
class Best:
    engine: str
    step_ms: float


def fastest(row: Row, engines: Iterable[str]) -> Best | None:
    measured = [Best(name, ms) for name in engines if (ms := row.step_ms(name))]
    return min(measured, key=lambda best: best.step_ms, default=None)


def contest(row: Row) -> tuple[Best, Best] | None:
    """Our better precision, and the fastest peer in its better one. No peer runs in f16."""
    ours, theirs = fastest(row, (F32, BF16)), fastest(row, PEERS)
    return (ours, theirs) if ours and theirs else None


def best_against_best(row: Row) -> float | None:
    pair = contest(row)
    return pair[1].step_ms / pair[0].step_ms if pair else None


def mean_of_a_whole_run(results: Results) -> float | None:
    """Best against best; None unless every workload and every draw has been measured."""
    rows = [results.row_named(name) for name in [*WORKLOADS, *RANDOM_NAMES]]
    ratios = [ratio for row in rows if row and (ratio := best_against_best(row))]
    return statistics.geometric_mean(ratios) if len(ratios) == len(rows) else None


def leanest_peer_bytes(row: Row) -> float | None:
    return least(map(row.peak_rss_bytes, PEERS))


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


def on(results: Results, names: Iterable[str], ratio: Ratio) -> dict[str, float | None]:
    return {name: ratio(row) if (row := results.row_named(name)) else None for name in names}


def speed_targets(results: Results, everything: list[str]) -> list[Target]:
    def lead(text: str, names: list[str], limit: float) -> Target:
        return Target(text, on(results, names, best_against_best), limit, is_minimum=True)

    if not results.has_fast_bf16:
        return [
            lead("Best against best", everything, 1),
            Target("bf16 time over f32's", on(results, everything, time_over(BF16, F32)), 1.05),
            Target("f16 time over f32's", on(results, everything, time_over(F16, F32)), 1.05),
        ]
    gains = on(results, LARGER_GPTS, time_over(F32, BF16))
    mean = {"": mean_of_a_whole_run(results)}
    others = [name for name in everything if name not in OWN_FLOORS]
    return [
        Target("bf16 speed over f32's, the four larger GPTs", gains, 1.6, is_minimum=True),
        Target("Best against best, geometric mean", mean, 2.2, is_minimum=True),
        *(lead(f"Best against best, {name}", [name], low) for name, low in OWN_FLOORS.items()),
        lead("Best against best, the rest", others, FLOOR),
    ]


def targets(results: Results) -> list[Target]:
    names = [*WORKLOADS, *RANDOM_NAMES, *(row.name for row in results.rows)]
    everything = list(dict.fromkeys(names))
    core = [name for name, workload in WORKLOADS.items() if workload.is_core]

    def memory(row: Row) -> float | None:
        return over(row.peak_rss_bytes(F32), leanest_peer_bytes(row))

    found = speed_targets(results, everything)
    if any(BASELINE in row.rounds for row in results.rows):
        slowdowns = on(results, everything, time_over(F32, BASELINE))
        found.append(Target("f32 time over the baseline's", slowdowns, 1))
    found += [
        Target("Peak RSS over the leanest peer's", on(results, everything, memory), 1),
        Target(
            f"Speed on {results.threads} threads over that on one",
            on(results, core, time_over(ONE_THREAD, F32)),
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
