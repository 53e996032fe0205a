"""Times imported models beside the modules that they were exported from, and three of them beside
Ingot's own. Measures only what the results lack."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import machine
from engines import BF16, F32, PEERS, Ingot, Peer, Trial, measure_in_turns
from locations import BENCH, CACHE, PEER_CODE, RESULTS
from options import positive
from peer_environments import python_with
from process import BenchError, run
from report import table
from results import Results, Row
from workloads import WORKLOADS, ExportedShape, GptShape, Workload

LIBRARY = "model-suite"
MODELS = ["gpt2", "smollm2-135m", "bert-base", "t5-small", "whisper-tiny", "vit-base", "swin-tiny"]
MODELS += ["resnet18", "resnet-50", "efficientnet-b0"]
# The same models and batches, from the zoo.
NATIVE = {
    "gpt2": Workload("gpt2", "gpt2", GptShape(12, 12, 768, 50257, 256, 2, dropout=0.1)),
    "smollm2-135m": WORKLOADS["smollm2-135m"],
    "resnet18": WORKLOADS["resnet18"],
}
OURS = {F32: "f32", BF16: "bf16"}
OWN = {f"native-{precision}": precision for precision in OURS.values()}
TORCH = {
    name: Peer(peer.title, LIBRARY, peer.form, "imported_peer.py")
    for name, peer in PEERS.items()
    if peer.library == "torch"
}


def exported(model: str) -> tuple[Workload, int]:
    """With its number of parameters."""
    archive = CACHE / "imported" / f"{model}.pt2"
    counts, script = archive.with_suffix(".json"), BENCH / "imported_models.py"
    if not counts.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        run([python_with(LIBRARY), script, model, archive])
    workload = Workload(model, str(archive), ExportedShape(model))
    return workload, json.loads(counts.read_text())["parameters"]


def measure(model: str, options: argparse.Namespace, results: Results, scratch: Path) -> None:
    workload, parameters = exported(model)
    row = results.row_named(model)
    if not row:
        row = Row(model, {}, 0, parameters, 0, 0)
        results.rows.append(row)
    lacking = [name for name in options.engines if options.again or name not in row.rounds]
    trial = Trial(workload, parameters, options.steps, results.threads, scratch, PEER_CODE)
    engines = {name: Ingot(name, precision) for name, precision in OURS.items()}
    if model in NATIVE:
        engines |= {name: Ingot(name, each, workload=NATIVE[model]) for name, each in OWN.items()}
    chosen = {name: engine for name, engine in engines.items() if name in lacking}
    for name, outcome in measure_in_turns(chosen, trial):
        if isinstance(outcome, BenchError):
            raise outcome
        row.rounds[name] = [outcome]
    results.save(options.json)
    for name in filter(TORCH.__contains__, lacking):
        row.rounds[name] = [TORCH[name].measure(trial)]
        results.save(options.json)


def best(row: Row, engines: Iterable[str]) -> float | None:
    return min(filter(None, map(row.step_ms, engines)), default=None)


def lead(row: Row) -> float | None:
    ours, theirs = best(row, OURS), best(row, TORCH)
    return theirs / ours if ours and theirs else None


def cell(value: float | None, form: str) -> str:
    return format(value, form) if value else ""


def against_pytorch(rows: list[Row]) -> str:
    titles = ["Ingot f32", "Ingot bf16", *(peer.title for peer in TORCH.values())]
    heads = ["Model", *titles, "Best against best"]
    lines = [
        [row.name]
        + [cell(row.step_ms(name), ".0f") for name in [*OURS, *TORCH]]
        + [cell(lead(row), ".2f")]
        for row in rows
    ]
    text = table(heads, ["---"] + ["--:"] * (len(heads) - 1), lines)
    if leads := list(filter(None, map(lead, rows))):
        text += f"\n\nThe geometric mean of {len(leads)} is {statistics.geometric_mean(leads):.2f}."
    return text


def against_native(rows: list[Row]) -> str:
    def ratios(row: Row) -> list[str]:
        pairs = [
            (of(ours), of(own))
            for of in (row.step_ms, row.peak_rss_bytes)
            for ours, own in zip(OURS, OWN, strict=True)
        ]
        return [cell(ours / own if ours and own else None, ".2f") for ours, own in pairs]

    heads = ["Imported over native", "Step, f32", "Step, bf16", "Peak RSS, f32", "Peak RSS, bf16"]
    lines = ([row.name, *ratios(row)] for row in rows if row.name in NATIVE)
    return table(heads, ["---"] + ["--:"] * 4, lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, engines = parser.add_argument, [*OURS, *OWN, *TORCH]
    usable = [each for each in engines if machine.has_native_bf16() or "bf16" not in each]
    add("--models", nargs="+", choices=MODELS, default=MODELS, metavar="NAME", help="%(choices)s")
    add("--engines", nargs="*", choices=engines, default=usable, metavar="NAME", help="%(choices)s")
    add("--again", action="store_true", help="measure the chosen engines and models anew")
    add("--steps", type=positive, default=5, help="timed steps (default: %(default)s)")
    add("--threads", type=positive, default=len(machine.available_cpus()), help="default: all CPUs")
    add("--json", type=Path, default=RESULTS.with_name("imported.json"), help="%(default)s")
    return parser.parse_args()


def compare(options: argparse.Namespace) -> None:
    options.json.parent.mkdir(parents=True, exist_ok=True)
    bf16 = (machine.has_native_bf16(), machine.has_fast_bf16())
    results = Results(machine.cpu_name(), *bf16, options.threads, 0, {})
    if options.json.exists():
        results = Results.load(options.json)
    if (results.cpu, results.threads) != (machine.cpu_name(), options.threads):
        raise BenchError(f"{options.json} is of {results.threads} threads of {results.cpu}")
    machine.confine_to(options.threads)
    with tempfile.TemporaryDirectory() as scratch:
        for model in options.models:
            print(model, file=sys.stderr)
            measure(model, options, results, Path(scratch))
    rows = sorted(results.rows, key=lambda row: MODELS.index(row.name))
    print(f"{against_pytorch(rows)}\n\n{against_native(rows)}")


if __name__ == "__main__":
    try:
        compare(parse_options())
    except (BenchError, OSError) as error:
        sys.exit(f"bench/imported.py: {error}")
