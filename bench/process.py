"""Runs a child process to its end, and says what it cost."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


class BenchError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass(frozen=True)
class Finished:
    stdout: str
    seconds: float
    peak_rss_bytes: int


def run(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Finished:
    """Runs `command` with `environment` added to ours. Its stderr is shown only if it fails."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        try:
            child = subprocess.Popen(
                command, stdout=stdout, stderr=stderr, env={**os.environ, **(environment or {})}
            )
        except OSError as error:
            raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error
        # Only wait4 gives the peak of this one child rather than of all children so far.
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            raise BenchError(
                f"{command[0]} ended with status {child.returncode}:\n{stderr.read()[-4000:]}"
            )
        return Finished(stdout.read(), seconds, usage.ru_maxrss * 1024)
