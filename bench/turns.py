"""Lets several runs of `ingot train` take turns step by step, so that noise falls on all alike.

A run logs each step to a pipe, between that step and the next. When its turn is up, the pipe is
told to answer a write with SIGSTOP. So the run stops itself there, and no step's time has a pause.
"""

import fcntl
import os
import select
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from process import BenchError, Command, Finished, started

# A turn ends with the first step that ends after this. Most short steps then find warm caches.
TURN_SECONDS = 0.4


@dataclass(frozen=True)
class Logged:
    log: str
    process: Finished


class Turns:
    """One run, which starts with its first turn."""

    def __init__(self, command: Command, environment: Mapping[str, str], stack: ExitStack) -> None:
        self.pipe, end = os.pipe()
        stack.callback(os.close, self.pipe)
        try:
            command = [*command, "--log", f"/dev/fd/{end}"]
            self.child = stack.enter_context(started(command, environment, [end]))
        finally:
            os.close(end)
        self.pid = self.child.process.pid
        fcntl.fcntl(self.pipe, fcntl.F_SETOWN, self.pid)
        fcntl.fcntl(self.pipe, fcntl.F_SETSIG, signal.SIGSTOP)
        self.log = b""

    def read(self) -> None:
        """Takes all that the pipe holds."""
        while select.select([self.pipe], [], [], 0)[0] and (lines := os.read(self.pipe, 1 << 16)):
            self.log += lines

    def take(self) -> Logged | None:
        """Returns the result if the run has ended in this turn."""
        fcntl.fcntl(self.pipe, fcntl.F_SETFL, 0)
        os.kill(self.pid, signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        fcntl.fcntl(self.pipe, fcntl.F_SETFL, os.O_ASYNC)
        self.read()  # A run that had filled the pipe would never write again.
        news = os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.read()
        if news and news.si_code == os.CLD_STOPPED:
            return None
        return Logged(self.log.decode(), self.child.finish())


def take_turns(
    commands: Mapping[str, Command], environment: Mapping[str, str]
) -> Iterator[tuple[str, Logged | BenchError]]:
    """Yields each run's name and outcome as it ends."""
    with ExitStack() as stack:
        runs: dict[str, Turns] = {}
        waiting = list(commands)
        while waiting:
            name = waiting.pop(0)
            try:
                if name not in runs:
                    runs[name] = Turns(commands[name], environment, stack)
                outcome: Logged | BenchError | None = runs[name].take()
            except BenchError as error:
                outcome = error
            if outcome:
                yield name, outcome
            else:
                waiting.append(name)
