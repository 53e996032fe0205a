"""Results as Markdown."""

from collections.abc import Iterable
from functools import partial

from engines import BASELINE, BF16, F16, F32, ONE_THREAD, OURS, PEERS, TRANSFORMERS, peers_for
from results import Results, Row
from targets import (
    Ratio,
    Target,
    best_against_best,
    leanest_peer_bytes,
    mean_of_a_whole_run,
    over,
    targets,
    time_over,
)
from workloads import WORKLOADS

# What a column shows of a row, and in which format.
Columns = dict[str, tuple[Ratio, str]]


def table(heads: list[str], rules: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [heads, rules, *lines])


def by_workload(results: Results, columns: Columns) -> str:
    """Leaves out the columns that are empty."""
    shown = {head: column for head, column in columns.items() if any(map(column[0], results.rows))}

    def cells(row: Row) -> list[str]:
        return [format(value, form) if (value := of(row)) else "" for of, form in shown.values()]

    lines = ([row.name, *cells(row)] for row in results.rows)
    return table(["Workload", *shown], ["---"] + ["--:"] * len(shown), lines)


def step_times(results: Results) -> str:
    titles = {name: OURS[name].title for name in (F32, BF16, F16)}
    titles |= {name: peer.title for name, peer in PEERS.items() if name not in TRANSFORMERS}
    columns: Columns = {
        title: (partial(Row.step_ms, engine=name), ".0f") for name, title in titles.items()
    }
    columns["Best against best"] = (best_against_best, ".2f")
    text = by_workload(results, columns)
    mean = mean_of_a_whole_run(results)
    return f"{text}\n\nBest against best, the geometric mean is {mean:.2f}." if mean else text


def transformers_times(results: Results) -> list[str]:
    """Its many forms stand below each other."""
    rows = [row for row in results.rows if row.rounds.keys() & TRANSFORMERS.keys()]
    lines = (
        [peer.title, *(f"{ms:.0f}" if (ms := row.step_ms(name)) else "" for row in rows)]
        for name, peer in TRANSFORMERS.items()
    )
    heads = ["Peer, by its `experts_implementation`", *(row.name for row in rows)]
    return [table(heads, ["---"] + ["--:"] * len(rows), lines)] if rows else []


def own_ratios(results: Results) -> str:
    def share(engine: str, gflops: float) -> Ratio:
        return lambda row: over(over(row.flops / 1e6, gflops), row.step_ms(engine))

    columns: Columns = {
        "bf16 time / f32": (time_over(BF16, F32), ".2f"),
        "f16 time / f32": (time_over(F16, F32), ".2f"),
        "f32, of the FMA ceiling": (share(F32, results.fma_gflops), ".0%"),
        "bf16, of the bf16 ceiling": (share(BF16, results.bf16_gflops), ".0%"),
        f"Speed on {results.threads} threads / one": (time_over(ONE_THREAD, F32), ".2f"),
    }
    return by_workload(results, columns)


def memory_and_compiling(results: Results) -> str:
    def first_step(row: Row, engine: str) -> float | None:
        return row.rounds[engine][0].first_step_seconds if engine in row.rounds else None

    columns: Columns = {
        "Planned, MB": (lambda row: row.planned_bytes / 1e6, ".0f"),
        "Ingot's peak RSS, MB": (lambda row: over(row.peak_rss_bytes(F32), 1e6), ".0f"),
        "Leanest peer's, MB": (lambda row: over(leanest_peer_bytes(row), 1e6), ".0f"),
        "Ingot compiles, s": (lambda row: row.compile_seconds, ".1f"),
        "torch.compile's first step, s": (partial(first_step, engine="torch-compile"), ".0f"),
        "JAX's, s": (partial(first_step, engine="jax"), ".0f"),
    }
    return by_workload(results, columns)


def verdicts(results: Results) -> str:
    def cells(target: Target) -> list[str]:
        known = sorted(filter(None, target.values.values()))
        ends = dict.fromkeys(f"{value:.2f}" for value in known[:1] + known[-1:])
        limit = f"at {'least' if target.is_minimum else 'most'} {target.limit:g}"
        return [target.text, limit, " to ".join(ends), target.verdict()]

    heads = ["Measure", "Target", "Measured", "Verdict"]
    text = table(heads, ["---"] * len(heads), map(cells, targets(results)))
    absent = [
        f"{PEERS[peer].title} on {row.name}"
        for row in results.rows
        for peer in peers_for(results.has_native_bf16)
        if peer not in row.rounds
        and PEERS[peer].runs(
            WORKLOADS.get(row.name, WORKLOADS["gpt-tiny"])
        )  # Other shapes are GPTs.
    ]
    return f"{text}\n\nThe verdicts lack {'; '.join(absent)}." if absent else text


def other_shapes(results: Results) -> list[str]:
    lines = [
        f"- {row.name}: {', '.join(f'{key} {value}' for key, value in row.shape.items())}"
        for row in results.rows
        if row.name not in WORKLOADS
    ]
    return [f"Further shapes (`--seed {results.seed}`):", "\n".join(lines)] if lines else []


def measurements(results: Results) -> str:
    versions = "".join(f"; {name} {version}" for name, version in results.versions.items())
    bf16 = f"that of bf16 dot products {results.bf16_gflops:.0f}, " if results.bf16_gflops else ""
    parts = [
        f"{results.cpu}, {results.threads} threads{versions}.\n"
        f"The FMA ceiling was {results.fma_gflops:.0f} GFLOP/s, {bf16}"
        f"and a copy moved {results.copy_gb_per_s:.1f} GB/s.",
        "## A training step, in milliseconds",
        step_times(results),
        *transformers_times(results),
        *other_shapes(results),
        "## Precisions, ceilings and threads",
        own_ratios(results),
        "## Memory and compile time, in f32",
        memory_and_compiling(results),
    ]
    return "\n\n".join(parts) + "\n"


def to_markdown(results: Results) -> str:
    """The measurements, and then what only a developer needs: comparisons with the targets."""
    against_baseline = by_workload(
        results, {"f32 time / baseline": (time_over(F32, BASELINE), ".2f")}
    )
    has_baseline = any(BASELINE in row.rounds for row in results.rows)
    parts = ["## Targets", verdicts(results), *([against_baseline] if has_baseline else [])]
    return measurements(results) + "\n" + "\n\n".join(parts) + "\n"
