"""Runs a child process, and says what it cost."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[str | Path]


class BenchError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass(frozen=True)
class Finished:
    stdout: str
    seconds: float
    peak_rss_bytes: int


@dataclass(frozen=True)
class Child:
    command: Command
    process: subprocess.Popen[bytes]
    stdout: IO[str]
    stderr: IO[str]
    start: float

    def finish(self) -> Finished:
        """Waits for its end. Its stderr is shown only if it fails."""
        # Only wait4 gives the peak of this one child rather than of all children so far.
        _, status, usage = os.wait4(self.process.pid, 0)
        seconds = time.perf_counter() - self.start
        code = self.process.returncode = os.waitstatus_to_exitcode(status)
        self.stdout.seek(0)
        self.stderr.seek(0)
        if code != 0:
            raise BenchError(
                f"{self.command[0]} ended with status {code}:\n{self.stderr.read()[-4000:]}"
            )
        return Finished(self.stdout.read(), seconds, usage.ru_maxrss * 1024)


@contextmanager
def started(
    command: Command, environment: Mapping[str, str] | None = None, pass_fds: Sequence[int] = ()
) -> Iterator[Child]:
    """Starts `command` with `environment` added to ours, and kills it if it is left unfinished."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        variables = {**os.environ, **(environment or {})}
        try:
            process = subprocess.Popen(
                command, stdout=stdout, stderr=stderr, env=variables, pass_fds=pass_fds
            )
        except OSError as error:
            raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error
        try:
            yield Child(command, process, stdout, stderr, start)
        finally:
            process.kill()
            process.wait()


def run(command: Command, environment: Mapping[str, str] | None = None) -> Finished:
    with started(command, environment) as child:
        return child.finish()
