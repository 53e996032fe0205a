"""The Python environments that hold PyTorch and JAX, created on first use."""

import os
import shutil
import sys
from pathlib import Path

from locations import CACHE
from process import BenchError, Command, run

PACKAGES = {
    "torch": ["pytorch-cpu=2.14", "numpy", "safetensors"],  # safetensors: for tests/fixtures
    "transformers": ["pytorch-cpu=2.14", "transformers"],  # also for scripts/check-models
    "model-suite": ["pytorch-cpu=2.14", "transformers=5.9", "pillow"],  # for imported models
    "llama-cli": ["llama.cpp=*=cpu*"],  # for scripts/check-models; too slow to be timed
    "jax": ["jax=0.10", "jaxlib=*=cpu*"],
}
# From PyPI, after those.
PIP_PACKAGES = {
    "transformers": [
        "trl==1.21.0",
        "peft==0.22.0",
        "datasets",
        "bitsandbytes",
        "sentencepiece",
        "expecttest",
    ],
    "model-suite": ["diffusers==0.44.0", "nanobind-backend==1.0.0"],  # the latter for `ingot`
}
# Last, and without their dependencies, which would bring a CUDA build of PyTorch.
MODEL_LIBRARIES = {"model-suite": ["timm==1.1.0", "torchvision==0.29.2", "torchaudio==2.11.1"]}


def drop_compiled_ops(prefix: Path) -> None:
    """PyPI's torchvision and torchaudio link CUDA. Their models are plain Python, and stay."""
    packages = next(prefix.glob("lib/python3*/site-packages"))
    for library in packages.glob("torchaudio/lib/*.so"):
        library.unlink()
    (packages / "torchvision" / "_meta_registrations.py").write_text("")


def variable_of(library: str) -> str:
    return f"INGOT_{library.upper().replace('-', '_')}_PYTHON"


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
                f" or set {variable_of(library)} to a Python that has the library."
            )
        print(f"installing {library} in {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(["micromamba", "create", "--yes", "--prefix", prefix, *channel, *packages])
        stamp.write_text("\n".join(packages))
    python = prefix / "bin" / "python"
    stamp = prefix / "pip-packages.txt"
    packages, models = PIP_PACKAGES.get(library, []), MODEL_LIBRARIES.get(library, [])
    if packages and (not stamp.exists() or stamp.read_text().split() != packages + models):
        install: Command = [python, "-m", "pip", "install", "--quiet"]
        run([*install, *packages])
        if models:
            run([*install, "--no-deps", *models])
            drop_compiled_ops(prefix)
        stamp.write_text("\n".join(packages + models))
    return python.parent


def python_with(library: str) -> Path:
    """An interpreter that can import `library`; INGOT_TORCH_PYTHON or INGOT_JAX_PYTHON if set."""
    chosen = os.environ.get(variable_of(library))
    return Path(chosen) if chosen else programs_of(library) / "python"


def version_of(library: str) -> str:
    script = f"import {library}; print({library}.__version__)"
    return run([python_with(library), "-c", script]).stdout.strip()
