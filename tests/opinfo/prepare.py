"""Exports the samples, and computes PyTorch's results, where the cache lacks them."""

import argparse
import ast
import fnmatch
import hashlib
import inspect
import logging
import shutil
import time
import warnings

import torch

import archives
import database
import own_samples
import sample
from locations import CACHE

FOLDER = CACHE / "opinfo"


def key_of(source):
    """Comments and layout do not count."""
    code = [ast.dump(ast.parse(inspect.getsource(each))) for each in (archives, sample, source)]
    return hashlib.sha256(repr([torch.__version__, code]).encode()).hexdigest()


def prepare(name, source, key):
    folder = FOLDER / name
    stamp = folder / "key"
    if stamp.exists() and stamp.read_text() == key:
        return
    start = time.process_time()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    archives.write_entry(folder, *source.samples_of(name))
    stamp.write_text(key)
    print(f"{name} in {time.process_time() - start:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", default=["*"], help="names or patterns; default: all")
    patterns = parser.parse_args().entries
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    for folder in FOLDER.glob("*"):
        if folder.name not in database.ENTRIES | own_samples.ENTRIES:
            shutil.rmtree(folder)
    for source in (database, own_samples):
        key = key_of(source)
        for name in source.ENTRIES:
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns):
                prepare(name, source, key)


if __name__ == "__main__":
    main()
