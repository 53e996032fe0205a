"""The contract between the driver and a peer's process: a job goes in, a step log comes out."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from workloads import GptShape


@dataclass(frozen=True)
class PeerJob:
    shape: GptShape
    form: str  # which of the peer's ways of writing the step to use
    steps: int
    threads: int
    log: str
    device: str = "cpu"

    def to_argument(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_command_line() -> "PeerJob":
        values = json.loads(sys.argv[1])
        return PeerJob(**values | {"shape": GptShape(**values["shape"])})

    def run(self, step: Callable[[int], float]) -> None:
        """Times `step`, which returns its loss once the update is done, into a log like Ingot's."""
        with Path(self.log).open("w") as log:
            for index in range(self.steps):
                start = time.perf_counter()
                loss = step(index)
                step_ms = 1e3 * (time.perf_counter() - start)
                print(json.dumps({"loss": loss, "step_ms": step_ms, "skipped": False}), file=log)
