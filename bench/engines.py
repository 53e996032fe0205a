"""The engines under comparison, each timed in a process of its own."""

import hashlib
import json
import os
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from locations import BENCH, ROOT
from peer_environments import python_with
from peer_job import PeerJob
from process import BenchError, Command, Finished, run
from results import CompileTime, Measurement
from turns import Logged, take_turns
from workloads import (
    BETAS,
    CLIP,
    LEARNING_RATE,
    WEIGHT_DECAY,
    ExportedShape,
    LstmShape,
    MixtralShape,
    Workload,
)

INGOT = os.environ.get("INGOT_BINARY") or ROOT / "build" / "bin" / "ingot"
NO_CACHE = {"INGOT_CACHE_MIB": "0"}
# By default glibc gives large blocks back to the system, and a peer then spends up to a third of
# each step on page faults. With these it keeps them, in huge pages as Ingot does.
PEER_MALLOC = ("mmap_max=0", f"trim_threshold={2**40}", "hugetlb=1")
PEER_TUNABLES = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{each}" for each in PEER_MALLOC)}
# Until then a peer's heap grows.
PEER_SETTLING_STEPS = 3


@dataclass(frozen=True)
class Trial:
    """What every engine is given."""

    workload: Workload
    parameters: int
    steps: int  # timed
    threads: int
    scratch: Path
    peer_cache: Path
    settling_steps: int = 1

    @property
    def warmup(self) -> int:
        return self.settling_steps + self.steps // 6

    def measurement(self, logged: Logged) -> Measurement:
        lines = [json.loads(line) for line in logged.log.splitlines()]
        steps = [line for line in lines if "step_ms" in line]
        # A step that overflowed in f16 skips its update, so it would flatter the time.
        timed = [step for step in steps[self.warmup :] if not step["skipped"]]
        if not timed:
            raise BenchError("every timed step was skipped")
        step_ms = [step["step_ms"] for step in timed]
        first_seconds = steps[0]["step_ms"] / 1e3
        return Measurement(step_ms, first_seconds, timed[-1]["loss"], logged.process.peak_rss_bytes)


def model_flags(workload: Workload) -> list[str]:
    """The whole shape is spelled out, so that a changed preset cannot skew the comparison."""
    flags = ["--model", workload.preset]
    if isinstance(workload.shape, ExportedShape):
        return flags
    for key, value in asdict(workload.shape).items():
        flags += ["--set", f"{key}={json.dumps(value)}"]
    return flags


def data_of(workload: Workload) -> str:
    if isinstance(workload.shape, ExportedShape):
        return str(Path(workload.preset).with_suffix(".safetensors"))
    return "random"


def plan(flags: list[str], threads: int) -> Finished:
    """Compiles on an empty cache."""
    return run([INGOT, "plan", "--json", "--threads", str(threads), *flags], NO_CACHE)


def time_compiling(preset: str, layers: int, threads: int) -> CompileTime:
    def seconds(count: int) -> float:
        return plan(["--model", preset, "--set", f"layers={count}"], threads).seconds

    return CompileTime(statistics.median(seconds(layers) for _ in range(3)), seconds(10 * layers))


def measure_ceilings(threads: int, scratch: Path) -> tuple[float, float, float]:
    """GFLOP/s of multiply-adds and of bf16 dot products and GB/s of a copy, from any profile."""
    trace = scratch / "trace.json"
    flags = ["--data", "random", "--val-fraction", "0", "--steps", "1", "--threads", str(threads)]
    run([INGOT, "train", *flags, "--profile", trace], {"INGOT_CACHE_DIR": str(scratch / "small")})
    profile = json.loads(trace.read_text())["ingot"]
    bf16 = profile.get("ceiling_bf16_gflops", 0)  # An earlier release measures none.
    return profile["ceiling_gflops"], bf16, profile["ceiling_gb_per_s"]


@dataclass(frozen=True)
class Ingot:
    title: str
    precision: str = "f32"
    threads: int | None = None  # if not the trial's
    binary: str | Path = INGOT
    workload: Workload | None = None  # if not the trial's

    def runs(self, workload: Workload) -> bool:
        return workload.is_core or not self.threads

    def command(self, trial: Trial) -> Command:
        flags = ["--precision", self.precision, "--threads", str(self.threads or trial.threads)]
        workload = self.workload or trial.workload
        flags += ["--data", data_of(workload), "--val-fraction", "0"]
        flags += ["--steps", str(trial.warmup + trial.steps), "--lr", str(LEARNING_RATE)]
        flags += ["--beta1", str(BETAS[0]), "--beta2", str(BETAS[1])]
        flags += ["--clip", str(CLIP), "--weight-decay", str(WEIGHT_DECAY)]
        if self.precision == "f16":
            flags += ["--loss-scale", "1024"]
        return [self.binary, "train", *model_flags(workload), *flags]


def measure_in_turns(
    engines: Mapping[str, Ingot], trial: Trial
) -> Iterator[tuple[str, Measurement | BenchError]]:
    # A program's first process compiles it, so the compiler counts in the peak.
    cache = {"INGOT_CACHE_DIR": str(trial.scratch / "programs")}
    commands = {name: engine.command(trial) for name, engine in engines.items()}
    for name, outcome in take_turns(commands, cache):
        try:
            yield name, trial.measurement(outcome) if isinstance(outcome, Logged) else outcome
        except BenchError as error:
            yield name, error


@dataclass(frozen=True)
class Peer:
    title: str
    library: str
    form: str
    script: str | None = None  # if not named after the library

    @property
    def is_bf16(self) -> bool:
        return self.form.endswith("-bf16")

    def runs(self, workload: Workload) -> bool:
        if isinstance(workload.shape, MixtralShape) != (self.library == "transformers"):
            return False
        # torch.compile leaves an LSTM to the eager kernel.
        return not (self.form.startswith("compile") and isinstance(workload.shape, LstmShape))

    def measure(self, trial: Trial) -> Measurement:
        trial = replace(trial, settling_steps=PEER_SETTLING_STEPS)
        steps, log = trial.warmup + trial.steps, trial.scratch / "log.jsonl"
        job = PeerJob(trial.workload.shape, self.form, steps, trial.threads, str(log))
        environment = {
            "OMP_NUM_THREADS": str(trial.threads),
            "TORCHINDUCTOR_CACHE_DIR": str(trial.peer_cache / "torch"),
            "JAX_COMPILATION_CACHE_DIR": str(trial.peer_cache / "jax"),
            "JAX_PLATFORMS": "cpu",
            **PEER_TUNABLES,
        }
        is_cold = self.is_new_to_cache(trial)
        script = BENCH / (self.script or f"{self.library}_peer.py")
        process = run([python_with(self.library), script, job.to_argument()], environment)
        parameters = json.loads(process.stdout.splitlines()[-1])["parameters"]
        if parameters != trial.parameters:
            raise BenchError(f"its model has {parameters} parameters, ours {trial.parameters}")
        measurement = trial.measurement(Logged(log.read_text(), process))
        return measurement if is_cold else replace(measurement, first_step_seconds=None)

    def is_new_to_cache(self, trial: Trial) -> bool:
        """Only the first time that it is asked."""
        job = repr((self.form, trial.workload.shape, trial.threads))
        mark = trial.peer_cache / "seen" / hashlib.sha256(job.encode()).hexdigest()
        is_new = not mark.exists()
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
        return is_new


F32, BF16, F16 = "ingot-f32", "ingot-bf16", "ingot-f16"
ONE_THREAD, BASELINE = "ingot-one-thread", "baseline"
OURS = {
    F32: Ingot("Ingot f32"),
    BF16: Ingot("Ingot bf16", "bf16"),
    F16: Ingot("Ingot f16", "f16"),
    ONE_THREAD: Ingot("Ingot f32, one thread", threads=1),
}
PEERS = {
    "torch-eager": Peer("PyTorch eager", "torch", "eager"),
    "torch-eager-bf16": Peer("PyTorch eager, bf16", "torch", "eager-bf16"),
    "torch-compile": Peer("torch.compile", "torch", "compile"),
    "torch-compile-bf16": Peer("torch.compile, bf16", "torch", "compile-bf16"),
    "jax": Peer("JAX", "jax", "jit"),
    "jax-bf16": Peer("JAX, bf16", "jax", "jit-bf16"),
}
# Its `batched_mm` has no working backward pass, and copies an expert's weights for each row.
TRANSFORMERS = {
    f"transformers-{form}-{experts}{suffix}": Peer(
        f"transformers {experts}{mode}{precision}", "transformers", f"{form}-{experts}{suffix}"
    )
    for experts in ("eager", "grouped_mm")
    for form, mode in (("eager", ""), ("compile", ", compiled"))
    for suffix, precision in (("", ""), ("-bf16", ", bf16"))
}
PEERS |= TRANSFORMERS


def peers_for(has_native_bf16: bool) -> list[str]:
    """Emulated bf16 is many times slower than f32, so it is no peer's best form."""
    return [name for name, peer in PEERS.items() if has_native_bf16 or not peer.is_bf16]
