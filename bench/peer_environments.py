"""The Python environments that hold PyTorch and JAX, created on first use."""

import os
import shutil
import sys
from pathlib import Path

from locations import CACHE
from process import BenchError, run

PACKAGES = {
    "torch": ["pytorch-cpu=2.14", "numpy", "safetensors"],  # safetensors: for tests/fixtures
    "transformers": ["pytorch-cpu=2.14", "transformers"],  # also for scripts/check-models
    "llama-cli": ["llama.cpp=*=cpu*"],  # for scripts/check-models; too slow to be timed
    "jax": ["jax=0.10", "jaxlib=*=cpu*"],
}
# From PyPI, after those.
PIP_PACKAGES = {
    "transformers": ["trl==1.21.0", "peft==0.22.0", "datasets", "bitsandbytes", "sentencepiece"],
}


def programs_of(library: str) -> Path:
    """The folder of programs of the environment that has `library`."""
    prefix = CACHE / "peers" / library
    # Written last, so that an interrupted or outdated environment is made again.
    stamp = prefix / "packages.txt"
    packages = PACKAGES[library]
    if not stamp.exists() or stamp.read_text().split() != packages:
        if not shutil.which("micromamba"):
            raise BenchError(
                f"{library} is installed with micromamba, which is not on PATH. Install micromamba,"
                f" or set INGOT_{library.upper()}_PYTHON to a Python that has the library."
            )
        print(f"installing {library} in {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(["micromamba", "create", "--yes", "--prefix", prefix, *channel, *packages])
        stamp.write_text("\n".join(packages))
    python = prefix / "bin" / "python"
    stamp = prefix / "pip-packages.txt"
    packages = PIP_PACKAGES.get(library, [])
    if packages and (not stamp.exists() or stamp.read_text().split() != packages):
        run([python, "-m", "pip", "install", "--quiet", *packages])
        stamp.write_text("\n".join(packages))
    return python.parent


def python_with(library: str) -> Path:
    """An interpreter that can import `library`; INGOT_TORCH_PYTHON or INGOT_JAX_PYTHON if set."""
    chosen = os.environ.get(f"INGOT_{library.upper()}_PYTHON")
    return Path(chosen) if chosen else programs_of(library) / "python"


def version_of(library: str) -> str:
    script = f"import {library}; print({library}.__version__)"
    return run([python_with(library), "-c", script]).stdout.strip()
