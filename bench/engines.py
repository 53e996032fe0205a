"""The engines under comparison, each timed in a process of its own."""

import json
import os
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from locations import BENCH, ROOT
from peer_environments import python_with
from peer_job import PeerJob
from process import BenchError, Finished, run
from results import CompileTime, Measurement
from workloads import BETAS, CLIP, LEARNING_RATE, WEIGHT_DECAY, Workload

INGOT = os.environ.get("INGOT_BINARY") or ROOT / "build" / "bin" / "ingot"
NO_CACHE = {"INGOT_CACHE_MIB": "0"}


@dataclass(frozen=True)
class Trial:
    """What every engine is given."""

    workload: Workload
    parameters: int
    steps: int  # timed
    threads: int
    log: Path
    peer_cache: Path

    @property
    def warmup(self) -> int:
        return 1 + self.steps // 4

    def read_log(self, process: Finished) -> Measurement:
        lines = [json.loads(line) for line in self.log.read_text().splitlines()]
        self.log.unlink()
        steps = [line for line in lines if "step_ms" in line]
        # A step that overflowed in f16 skips its update, so it would flatter the time.
        timed = [step for step in steps[self.warmup :] if not step["skipped"]]
        if not timed:
            raise BenchError("every timed step was skipped")
        step_ms = [step["step_ms"] for step in timed]
        first_seconds = steps[0]["step_ms"] / 1e3
        return Measurement(step_ms, first_seconds, timed[-1]["loss"], process.peak_rss_bytes)


def model_flags(workload: Workload) -> list[str]:
    """The whole shape is spelled out, so that a changed preset cannot skew the comparison."""
    flags = ["--model", workload.preset]
    for key, value in asdict(workload.shape).items():
        flags += ["--set", f"{key}={json.dumps(value)}"]
    return flags


def plan(flags: list[str], threads: int) -> Finished:
    """Compiles on an empty cache."""
    return run([INGOT, "plan", "--json", "--threads", str(threads), *flags], NO_CACHE)


def time_compiling(preset: str, layers: int, threads: int) -> CompileTime:
    def seconds(count: int) -> float:
        return plan(["--model", preset, "--set", f"layers={count}"], threads).seconds

    return CompileTime(statistics.median(seconds(layers) for _ in range(3)), seconds(10 * layers))


def measure_ceilings(threads: int, scratch: Path) -> tuple[float, float]:
    """GFLOP/s of multiply-adds and GB/s of a copy, which any profile measures."""
    trace = scratch / "trace.json"
    flags = ["--data", "random", "--val-fraction", "0", "--steps", "1", "--threads", str(threads)]
    run([INGOT, "train", *flags, "--profile", trace], {"INGOT_CACHE_DIR": str(scratch)})
    profile = json.loads(trace.read_text())["ingot"]
    return profile["ceiling_gflops"], profile["ceiling_gb_per_s"]


@dataclass(frozen=True)
class Ingot:
    precision: str = "f32"
    threads: int | None = None  # if not the trial's

    def measure(self, trial: Trial) -> Measurement:
        flags = ["--precision", self.precision, "--threads", str(self.threads or trial.threads)]
        flags += ["--data", "random", "--val-fraction", "0", "--log", str(trial.log)]
        flags += ["--steps", str(trial.warmup + trial.steps), "--lr", str(LEARNING_RATE)]
        flags += ["--beta1", str(BETAS[0]), "--beta2", str(BETAS[1])]
        flags += ["--clip", str(CLIP), "--weight-decay", str(WEIGHT_DECAY)]
        if self.precision == "f16":
            flags += ["--loss-scale", "1024"]
        # Without the cache, the compiler counts in the peak.
        return trial.read_log(run([INGOT, "train", *model_flags(trial.workload), *flags], NO_CACHE))


@dataclass(frozen=True)
class Peer:
    title: str
    library: str
    form: str
    precision: str = "f32"

    def measure(self, trial: Trial) -> Measurement:
        steps = trial.warmup + trial.steps
        job = PeerJob(trial.workload.shape, self.form, steps, trial.threads, str(trial.log))
        environment = {
            "OMP_NUM_THREADS": str(trial.threads),
            "TORCHINDUCTOR_CACHE_DIR": str(trial.peer_cache / "torch"),
            "JAX_COMPILATION_CACHE_DIR": str(trial.peer_cache / "jax"),
            "JAX_PLATFORMS": "cpu",
        }
        script = BENCH / f"{self.library}_peer.py"
        process = run([python_with(self.library), script, job.to_argument()], environment)
        parameters = json.loads(process.stdout.splitlines()[-1])["parameters"]
        if parameters != trial.parameters:
            raise BenchError(f"its model has {parameters} parameters, ours {trial.parameters}")
        return trial.read_log(process)


F32, BF16, F16, ONE_THREAD = "ingot-f32", "ingot-bf16", "ingot-f16", "ingot-one-thread"
PEERS = {
    "torch-eager": Peer("PyTorch eager", "torch", "eager"),
    "torch-compile": Peer("torch.compile", "torch", "compile"),
    "torch-compile-bf16": Peer("torch.compile, bf16", "torch", "compile-bf16", "bf16"),
    "jax": Peer("JAX", "jax", "jit"),
}
# In the order of their turns. Ours stands next to each thing that it is compared with.
ENGINES: dict[str, Ingot | Peer] = {
    ONE_THREAD: Ingot(threads=1),
    BF16: Ingot("bf16"),
    F16: Ingot("f16"),
    F32: Ingot(),
    **PEERS,
}
CORE_ONLY = (ONE_THREAD, BF16, F16, "torch-compile-bf16")
