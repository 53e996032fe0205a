"""The engines under comparison, each timed in a process of its own."""

import json
import os
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

from locations import BENCH, ROOT
from peer_environments import python_with
from peer_job import PeerJob
from process import BenchError, run
from workloads import BETAS, CLIP, LEARNING_RATE, WEIGHT_DECAY, Workload


@dataclass(frozen=True)
class Measurement:
    """One process's run of one workload."""

    step_ms: list[float]  # after warm-up, without skipped steps
    last_loss: float
    peak_rss_bytes: int
    compile_seconds: float  # Ingot: all of `ingot plan`; a peer: its first step
    form: str = ""
    plan: dict[str, int] | None = None


def read_log(log: Path, workload: Workload, peak_rss_bytes: int) -> Measurement:
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    steps = [line for line in lines if "step_ms" in line]
    # A step that overflowed in f16 skips its update, so it would flatter the time.
    timed = [step for step in steps[workload.warmup :] if not step["skipped"]]
    if not timed:
        raise BenchError(f"every timed step of {workload.name} was skipped")
    step_ms = [step["step_ms"] for step in timed]
    return Measurement(step_ms, timed[-1]["loss"], peak_rss_bytes, steps[0]["step_ms"] / 1e3)


@dataclass(frozen=True)
class Ingot:
    precision: str

    def measure(self, workload: Workload, threads: int, scratch: Path) -> Measurement:
        tool = os.environ.get("INGOT_BINARY") or ROOT / "build" / "bin" / "ingot"
        shape = workload.shape
        model = ["--model", workload.preset, "--seq", str(shape.seq), "--batch", str(shape.batch)]
        # The whole shape is spelled out, so that a changed preset cannot skew the comparison.
        for key in ("layers", "heads", "width", "vocab", "dropout"):
            model += ["--set", f"{key}={getattr(shape, key)}"]
        model += ["--precision", self.precision, "--threads", str(threads)]

        log = scratch / "log.jsonl"
        log.unlink(missing_ok=True)
        training = ["--data", "random", "--val-fraction", "0", "--log", str(log)]
        training += ["--steps", str(workload.warmup + workload.steps), "--lr", str(LEARNING_RATE)]
        training += ["--beta1", str(BETAS[0]), "--beta2", str(BETAS[1])]
        training += ["--clip", str(CLIP), "--weight-decay", str(WEIGHT_DECAY)]
        if self.precision == "f16":
            training += ["--loss-scale", "1024"]

        environment = {"INGOT_CACHE_MIB": "0"}  # A cache would spare later rounds the compile.
        planned = run([tool, "plan", "--json", *model], environment)
        trained = run([tool, "train", *model, *training], environment)
        measurement = read_log(log, workload, trained.peak_rss_bytes)
        return replace(
            measurement, compile_seconds=planned.seconds, plan=json.loads(planned.stdout)
        )


@dataclass(frozen=True)
class Peer:
    library: str
    forms: tuple[str, ...]  # all are timed, and the fastest counts
    precision: str = "f32"

    def measure(self, workload: Workload, threads: int, scratch: Path) -> Measurement:
        # JAX's library attention cannot drop probabilities, so it would do less work.
        forms = [form for form in self.forms if not (form == "library" and workload.shape.dropout)]
        measurements = [self.measure_form(form, workload, threads, scratch) for form in forms]
        return min(measurements, key=lambda measurement: statistics.median(measurement.step_ms))

    def measure_form(
        self, form: str, workload: Workload, threads: int, scratch: Path
    ) -> Measurement:
        log = scratch / "log.jsonl"
        job = PeerJob(workload.shape, form, workload.warmup + workload.steps, threads, str(log))
        environment = {
            "OMP_NUM_THREADS": str(threads),
            "TORCHINDUCTOR_CACHE_DIR": str(scratch / "cache"),
            "JAX_PLATFORMS": "cpu",
        }
        script = BENCH / f"{self.library}_peer.py"
        trained = run([python_with(self.library), script, job.to_argument()], environment)
        return replace(read_log(log, workload, trained.peak_rss_bytes), form=form)


ENGINES: dict[str, Ingot | Peer] = {
    "ingot-f32": Ingot("f32"),
    "ingot-bf16": Ingot("bf16"),
    "ingot-f16": Ingot("f16"),
    "torch-eager": Peer("torch", ("eager",)),
    "torch-compile": Peer("torch", ("compile",)),
    "torch-compile-bf16": Peer("torch", ("compile-bf16",), "bf16"),
    "jax": Peer("jax", ("matmul", "library")),
}
