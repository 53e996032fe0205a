"""Runs Ingot's programs in a scratch folder, on the start of a text."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoTokenizer


@dataclass(frozen=True)
class Sample:
    """The first `windows` times `seq` tokens of a text, and the one that follows."""

    text: Path
    seq: int
    windows: int

    def tokens(self, folder: Path) -> torch.Tensor:
        ids = AutoTokenizer.from_pretrained(folder)(self.text.read_text(), verbose=False).input_ids
        return torch.tensor(ids[: self.seq * self.windows + 1])


def run_tool(build: Path, folder: Path, *arguments: object, program: str = "bin/ingot") -> str:
    command = [str(word) for word in (build / program, *arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Session:
    def __init__(self, build: Path, folder: Path, scratch: Path, sample: Sample) -> None:
        self.build, self.folder, self.scratch, self.seq = build, folder, scratch, sample.seq
        self.tokens = sample.tokens(folder)
        self.tokens.numpy().astype("<u2").tofile(scratch / "tokens.bin")

    def run(self, *arguments: object, program: str = "bin/ingot") -> str:
        return run_tool(self.build, self.scratch, *arguments, program=program)

    def on_tokens(self, *arguments: object) -> str:
        return self.run(*arguments, "--data", "tokens.bin", "--seq", self.seq, "--set", "dropout=0")

    def evaluate(self, weights: Path, *flags: object) -> float:
        return json.loads(self.on_tokens("eval", "--weights", weights, "--json", *flags))["loss"]
