"""The contract between the driver and a peer's process: a job goes in, a step log comes out."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_args

from workloads import Shape


@dataclass(frozen=True)
class PeerJob:
    shape: Shape
    form: (
        str  # which of the peer's ways of writing the step to use; with "-bf16", in mixed precision
    )
    steps: int
    threads: int
    log: str
    device: str = "cpu"

    @property
    def is_compiled(self) -> bool:
        return not self.form.startswith("eager")

    @property
    def is_bf16(self) -> bool:
        return self.form.endswith("-bf16")

    def to_argument(self) -> str:
        return json.dumps(asdict(self) | {"family": type(self.shape).__name__})

    @staticmethod
    def from_command_line() -> "PeerJob":
        values = json.loads(sys.argv[1])
        family = {family.__name__: family for family in get_args(Shape)}[values.pop("family")]
        return PeerJob(**values | {"shape": family(**values["shape"])})

    def run(self, step: Callable[[int], float], parameters: int) -> None:
        """Times `step`, which returns its loss once the update is done, into a log like Ingot's."""
        print(json.dumps({"parameters": parameters}))
        with Path(self.log).open("w") as log:
            for index in range(self.steps):
                start = time.perf_counter()
                loss = step(index)
                step_ms = 1e3 * (time.perf_counter() - start)
                print(json.dumps({"loss": loss, "step_ms": step_ms, "skipped": False}), file=log)
