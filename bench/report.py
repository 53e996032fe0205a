"""Results as Markdown."""

from collections.abc import Callable, Iterable
from functools import partial

from engines import BF16, F16, F32, PEERS
from results import Results, Row
from targets import (
    F32_PEERS,
    Target,
    bound_ms,
    leanest_peer_bytes,
    over,
    speedup,
    targets,
    thread_speedup,
)
from workloads import WORKLOADS

# What a column shows of a row, and in which format.
Columns = dict[str, tuple[Callable[[Row], float | None], str]]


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
    def ceiling_share(row: Row) -> float | None:
        return over(row.flops / results.fma_gflops / 1e6, row.step_ms(F32))

    titles = {F32: "Ingot f32", BF16: "bf16", F16: "f16"}
    titles |= {name: peer.title for name, peer in PEERS.items()}
    columns: Columns = {
        title: (partial(Row.step_ms, engine=name), ".0f") for name, title in titles.items()
    }
    columns["f32 speed / fastest peer"] = (speedup, ".2f")
    columns["Of the ceiling"] = (ceiling_share, ".0%")
    columns["Bound"] = (partial(bound_ms, results), ".0f")
    columns[f"{results.threads} threads / one"] = (thread_speedup, ".2f")
    return by_workload(results, columns)


def memory_and_compiling(results: Results) -> str:
    def first_step(row: Row, engine: str) -> float | None:
        # From a kept cache it would say nothing about compiling.
        is_cold = results.was_peer_cache_empty and engine in row.rounds
        return row.rounds[engine][0].first_step_seconds if is_cold else None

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
        for peer in F32_PEERS
        if peer not in row.rounds
    ]
    return f"{text}\n\nThe verdicts lack {', '.join(absent)}." if absent else text


def other_shapes(results: Results) -> list[str]:
    lines = [
        f"- {row.name}: {', '.join(f'{key} {value}' for key, value in row.shape.items())}"
        for row in results.rows
        if row.name not in WORKLOADS
    ]
    return [f"Further shapes (`--seed {results.seed}`):", "\n".join(lines)] if lines else []


def to_markdown(results: Results) -> str:
    versions = "".join(f"; {name} {version}" for name, version in results.versions.items())
    parts = [
        f"{results.cpu}, {results.threads} threads{versions}.\n"
        f"The FMA ceiling was {results.fma_gflops:.0f} GFLOP/s, "
        f"and a copy moved {results.copy_gb_per_s:.1f} GB/s.",
        "## A training step, in milliseconds",
        step_times(results),
        *other_shapes(results),
        "## Memory and compile time, in f32",
        memory_and_compiling(results),
        "## Targets",
        verdicts(results),
    ]
    return "\n\n".join(parts) + "\n"
