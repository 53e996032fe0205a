"""Starts and ends the check's processes."""

import importlib.util
import os
import re
import signal
import subprocess
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
RUNNER = str(BUNDLE / "gpu-check-runner")

Process = subprocess.Popen[str]

notes: list[str] = []  # of the runners that succeeded; a failure shows all that was printed


class StageError(Exception):
    """Its text goes into the report."""


class UnavailableError(Exception):
    """This machine lacks what the stage needs."""


def environment() -> dict[str, str]:
    """Adds the bundle's libraries, and the cuBLASLt, cuDNN and NCCL of PyTorch's wheels."""
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), str(BUNDLE / "lib")]
    if wheels := importlib.util.find_spec("nvidia"):
        for root in wheels.submodule_search_locations or []:
            folders += [f"{root}/cu13/lib", f"{root}/cudnn/lib", f"{root}/nccl/lib"]
    return os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}


def start(command: list[str]) -> Process:
    return subprocess.Popen(
        command,
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    )


def kill(process: Process) -> None:
    """With all that it started."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


def finish(process: Process, seconds: float) -> str:
    """Closes its input, and returns what it printed. At the limit it is killed."""
    try:
        out, err = process.communicate(timeout=seconds)
        ending = f"Exit status {process.returncode}."
    except subprocess.TimeoutExpired:
        kill(process)
        out, err = process.communicate()
        ending = f"Stopped after {seconds:.0f} s."
    if process.returncode != 0:
        raise StageError(f"{ending}\n\n```\n{out[:8000]}{err[-4000:]}```")
    notes.extend(re.findall(r"^gpu-check-runner: note: (.*)", err, re.MULTILINE))
    return out


def run(command: list[str], seconds: float) -> str:
    return finish(start(command), seconds)
