"""TensorBoard's own reader must find in a resumed run's event files just what its log holds.

Usage: tensorboard_check.py INGOT. It installs TensorBoard in an environment of its own.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ENVIRONMENT = (
    Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ingot-dev" / "tensorboard"
)


def enter_environment():
    if Path(sys.prefix) == ENVIRONMENT:
        return
    python = ENVIRONMENT / "bin" / "python"
    if not (ENVIRONMENT / "bin" / "tensorboard").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "tensorboard==2.20.0"], check=True)
    os.execv(python, [python, *sys.argv])


def as_f32(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def check(ingot, folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (folder / "text").write_text("abcdefghi\n" * 200)
    train = [ingot, "train", "--set", "layers=1", "--set", "width=16", "--seq", "8", "--batch", "4"]
    train += ["--data", "text", "--log", "log", "--tensorboard", "--eval-every", "2"]
    train += ["--out", "run", "--save-every", "4", "--resume"]
    subprocess.run([*train, "--steps", "7"], cwd=folder, check=True)
    # As if it had died before its last checkpoint: steps 5 to 7 are then made again, differently.
    shutil.rmtree(max((folder / "run").glob("step-*")))
    subprocess.run([*train, "--steps", "200"], cwd=folder, check=True)

    events = EventAccumulator(str(folder / "log.tensorboard")).Reload()
    lines = [json.loads(line) for line in (folder / "log").read_text().splitlines()]
    of_steps = ("loss", "grad_norm", "lr", "loss_scale", "skipped", "step_ms")
    for tag in (*of_steps, "val_loss", "val_accuracy"):
        logged = [(line["step"], as_f32(line[tag])) for line in lines if tag in line]
        assert len(logged) >= 100, tag
        assert [(event.step, event.value) for event in events.Scalars(tag)] == logged, tag


if __name__ == "__main__":
    enter_environment()
    with tempfile.TemporaryDirectory() as scratch:
        check(sys.argv[1], Path(scratch))
