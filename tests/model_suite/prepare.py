"""Exports the suite's models, and computes PyTorch's results, where the cache lacks them."""

import argparse
import ast
import hashlib
import inspect
import logging
import shutil
import textwrap
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
import transformers

import exporting
import layer_models
import library_models
import reference
import transformers_models
from case import Case, built
from locations import CACHE

MODELS = transformers_models.MODELS | library_models.MODELS | layer_models.MODELS
# The importer was written without a look at these. A new model goes at the end.
UNSEEN = list(MODELS)[2::3]
LIBRARIES = ("torch", "transformers", "timm", "torchvision", "diffusers", "torchaudio")


def code_of(thing) -> str:
    return ast.dump(ast.parse(textwrap.dedent(inspect.getsource(thing))))


def key_of(case: Case) -> str:
    module = case.module
    own = code_of(module.loss) if hasattr(module, "loss") else repr(module.config)
    digest = hashlib.sha256(repr([*map(version, LIBRARIES), module, own]).encode())
    for name, tensor in (module.state_dict() | case.batch).items():
        digest.update(name.encode() + tensor.numpy().tobytes())
    return digest.hexdigest()


def write_archives(case: Case, folder: Path) -> None:
    """A form that PyTorch cannot export leaves its reason in a text file."""
    for old in [*folder.glob("*.pt2"), *folder.glob("*.txt")]:
        old.unlink()
    program = None
    for form in ("plain", "decomposed"):
        try:
            with torch.enable_grad():
                if form == "plain":
                    program = exporting.export(case.module, case.batch)
                torch.export.save(
                    program if form == "plain" else program.run_decompositions(),
                    folder / f"{form}.pt2",
                )
        except Exception as error:
            (folder / f"{form}.pt2").unlink(missing_ok=True)
            reason = f"{type(error).__name__}: {str(error).strip().splitlines()[0]}"
            (folder / f"{form}.txt").write_text(reason)
            print(f"{folder.name} does not export in {form} form: {reason}")
            if program is None:
                shutil.copy(folder / "plain.txt", folder / "decomposed.txt")
                return


def refresh(stamp: Path, key: str, write: Callable[[], None]) -> None:
    if stamp.exists() and stamp.read_text() == key:
        return
    start = time.process_time()
    stamp.unlink(missing_ok=True)
    write()
    stamp.write_text(key)
    print(f"{stamp.parent.name}: {stamp.stem} in {time.process_time() - start:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", choices=MODELS, metavar="MODEL", help="default: all")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    for name in options.models or MODELS:
        prepare(name)


def prepare(name: str, exports: bool = True, refers: bool = True) -> None:
    folder = CACHE / "model-suite" / ("unseen" if name in UNSEEN else "seen") / name
    folder.mkdir(parents=True, exist_ok=True)
    case = built(MODELS[name])
    key = key_of(case)
    if refers:
        code = hashlib.sha256(code_of(reference).encode()).hexdigest()
        write = partial(reference.write_reference, case.module, case.batch, folder)
        refresh(folder / "reference.key", key + code, write)
    if exports:
        refresh(folder / "archives.key", key, partial(write_archives, case, folder))


if __name__ == "__main__":
    main()
