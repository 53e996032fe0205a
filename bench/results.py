"""All that a run has measured so far, as it is kept in JSON."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from process import BenchError


@dataclass(frozen=True)
class Measurement:
    """One process's run of one workload."""

    step_ms: list[float]  # after warm-up, without skipped steps
    first_step_seconds: float | None  # None if a cache may have held the compiled code
    last_loss: float
    peak_rss_bytes: int


@dataclass
class Row:
    """A workload, and every engine's rounds on it."""

    name: str
    shape: dict[str, float]
    flops: int
    parameters: int
    planned_bytes: int
    compile_seconds: float  # Ingot's, in f32
    rounds: dict[str, list[Measurement]] = field(default_factory=dict)

    def step_ms(self, engine: str) -> float | None:
        times = [ms for measurement in self.rounds.get(engine, []) for ms in measurement.step_ms]
        return statistics.median(times) if times else None

    def peak_rss_bytes(self, engine: str) -> int | None:
        return max((each.peak_rss_bytes for each in self.rounds.get(engine, [])), default=None)


@dataclass(frozen=True)
class CompileTime:
    seconds: float
    seconds_at_ten_times_the_layers: float


@dataclass
class Results:
    cpu: str
    has_native_bf16: bool
    has_fast_bf16: bool
    threads: int
    seed: int
    versions: dict[str, str]
    fma_gflops: float = 0
    bf16_gflops: float = 0  # of dot products, if the CPU has them
    copy_gb_per_s: float = 0
    compile_times: dict[str, CompileTime] = field(default_factory=dict)  # by preset
    rows: list[Row] = field(default_factory=list)

    def row_named(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.name == name), None)

    def save(self, file: Path) -> None:
        """An interruption leaves the earlier file whole."""
        draft = file.with_name(file.name + ".new")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(file)

    @staticmethod
    def load(file: Path) -> "Results":
        try:
            values = json.loads(file.read_text())
            for row in values["rows"]:
                for engine, rounds in row["rounds"].items():
                    row["rounds"][engine] = [Measurement(**each) for each in rounds]
            values["rows"] = [Row(**row) for row in values["rows"]]
            for preset, times in values["compile_times"].items():
                values["compile_times"][preset] = CompileTime(**times)
            return Results(**values)
        except (ValueError, KeyError, TypeError) as error:
            raise BenchError(f"{file} does not hold results of bench/run: {error!r}") from error
