"""The commands `ingot` and `ingot-run`, whose programs the package brings along."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ingot import _core


def _become(tool: str) -> NoReturn:
    # Python ignores this signal, and the tool would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(_core.__file__).parent / "bin" / tool, [tool, *sys.argv[1:]])


def ingot() -> NoReturn:
    _become("ingot")


def ingot_run() -> NoReturn:
    _become("ingot-run")


if __name__ == "__main__":
    ingot()
