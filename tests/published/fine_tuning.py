"""Losses, fine-tuning and export in f32, without dropout, against transformers in f64.

Each bound is a multiple of the error of PyTorch in f32 on the same machine. The error of a mean
can be near zero by luck, so the yardstick is the RMS error of the tokens' losses, which bounds it.
"""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from oracle import load, logits_of, losses_of, rms
from pytorch_training import BETAS, CLIP, RATE, STEPS, WEIGHT_DECAY, pytorch_losses
from session import Sample, Session

SAMPLE = Sample(Path(__file__).with_name("sample.txt"), seq=64, windows=4)
LORA_RATE = 1e-3
FACTOR = 3


def train(session: Session, steps: int, rate: float, *flags: object) -> list[float]:
    session.on_tokens(
        *("train", "--model", session.folder, "--steps", steps, "--val-fraction", 0),
        *("--lr", rate, "--min-lr", rate, "--beta1", BETAS[0], "--beta2", BETAS[1]),
        *("--weight-decay", WEIGHT_DECAY, "--clip", CLIP, "--log", "log", "--out", "run"),
        *("--warmup", 0),
        *flags,
    )
    lines = (session.scratch / "log").read_text().splitlines()
    return [json.loads(line)["loss"] for line in lines]


@torch.no_grad()
def compare_with(session: Session, ours: float, model: Any) -> str:
    """Our loss, and that of a model in f32, which is left in f64."""
    tokens = session.tokens
    theirs = losses_of(logits_of(model, "f32", tokens, session.seq), tokens)
    exact = losses_of(logits_of(model.double(), "f64", tokens, session.seq), tokens)
    error, bound = abs(ours - exact.mean().item()), FACTOR * rms(theirs - exact)
    found = f"loss {ours:.6f}, {error:.1e} from f64 (bound {bound:.1e})"
    assert error <= bound, found
    return found


def compare(session: Session, weights: Path, folder: Path) -> str:
    """Our loss with `weights`, and that of transformers with `folder`."""
    return compare_with(session, session.evaluate(weights), load(folder))


def compare_export(session: Session) -> str:
    session.run("export", "--weights", "run", "-o", "exported")
    exported = session.scratch / "exported"
    assert SAMPLE.tokens(exported).equal(session.tokens), "the exported tokenizer gives other ids"
    old, new = (AutoTokenizer.from_pretrained(path) for path in (session.folder, exported))
    assert new.chat_template == old.chat_template, "the export has another chat template"
    return compare(session, session.scratch / "run", exported)


def check_loss(build: Path, folder: Path, scratch: Path) -> str:
    return compare(Session(build, folder, scratch, SAMPLE), folder, folder)


def check_fine_tuning(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, SAMPLE)
    ours = torch.tensor(train(session, STEPS, RATE), dtype=torch.float64)
    exact, theirs = (
        torch.tensor(
            pytorch_losses(folder, session.tokens.tolist(), session.seq, precision, "sdpa"),
            dtype=torch.float64,
        )
        for precision in ("f64", "f32")
    )
    errors = (ours - exact.mean(1)).abs()
    # Training amplifies rounding, so each step has the bound of PyTorch's worst step so far.
    bounds = FACTOR * torch.tensor([rms(step) for step in theirs - exact]).cummax(0).values
    found = f"{STEPS} steps from {ours[0]:.3f} to {ours[-1]:.3f}, up to {errors.max():.1e} from f64"
    found += f" (bounds from {bounds[0]:.1e} to {bounds[-1]:.1e},"
    found += f" at most {(errors / bounds).max():.0%} used); exported, {compare_export(session)}"
    assert (errors <= bounds).all(), f"{found}; errors {errors.tolist()}, bounds {bounds.tolist()}"
    return found


def check_lora(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, SAMPLE)
    train(session, STEPS // 4, LORA_RATE, "--lora", 8, "--lora-alpha", 16)
    return f"merged and exported, {compare_export(session)}"
