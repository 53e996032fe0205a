"""The committed archives, their samples, and what PyTorch computed from them."""

import functools
import json
import tempfile
import unittest
from pathlib import Path

import numpy as np

import ingot

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "pt2"
ARGUMENTS = {"lm": ("ids", "mask", "labels"), "cnn": ("images", "labels"), "views": ("x",)}
BATCH = 4


def tensors_in(name):
    content = (FOLDER / f"{name}.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    types = {"F32": np.float32, "F64": np.float64, "I32": np.int32, "I64": np.int64}
    return {
        key: np.frombuffer(
            content[start:][slice(*entry["data_offsets"])], types[entry["dtype"]]
        ).reshape(entry["shape"])
        for key, entry in json.loads(content[8:start]).items()
    }


def batch_of(name, index=0):
    samples = tensors_in(f"{name}_data")
    return {key: samples[key][index * BATCH :][:BATCH].copy() for key in ARGUMENTS[name]}


@functools.cache
def program_of(name):
    """With AdamW at a learning rate of 0.01."""
    evaluation = FOLDER / {"cnn": "cnn_eval.pt2", "lm_dropout": "lm.pt2"}.get(name, f"{name}.pt2")
    archive = FOLDER / f"{name}.pt2"
    return ingot.compile(archive, optimizer=ingot.AdamW(0.01), evaluation=evaluation).program


def trainer_of(name, **options):
    return ingot.Trainer(program_of(name), FOLDER / f"{name}.pt2", **options)


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def refuses(self, pattern):
        return self.assertRaisesRegex(ingot.InputError, pattern)
