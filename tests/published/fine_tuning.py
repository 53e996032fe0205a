"""Losses, fine-tuning and export against transformers, all in f32 and without dropout."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXT = Path(__file__).with_name("sample.txt")
SEQ, WINDOWS, STEPS = 64, 4, 20
RATE, LORA_RATE, BETAS, WEIGHT_DECAY, CLIP = 5e-5, 1e-3, (0.9, 0.99), 0.1, 1.0
LOSS_BOUND, STEP_BOUND = 1e-4, 1e-3


def split_mix(x: int) -> int:
    x %= 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def offset_of(step: int, tokens: int) -> int:
    """Where a step's only window starts with seed 0, as `TextData` draws it."""
    golden = 0x9E3779B97F4A7C15
    key = split_mix(split_mix(split_mix(0) + (step + 1) * golden))
    return split_mix(key + golden) % (tokens - SEQ)


def tokens_of(folder: Path) -> torch.Tensor:
    ids = AutoTokenizer.from_pretrained(folder)(TEXT.read_text(), verbose=False).input_ids
    return torch.tensor(ids[: SEQ * WINDOWS + 1])


def load(folder: Path) -> Any:
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"], f"{folder} lacks {report['missing_keys']}"
    return model


def loss_of(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    """Over the consecutive windows of the tokens."""
    logits = model(tokens[:-1].view(-1, SEQ), use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[1:])


def pytorch_losses(folder: Path, tokens: torch.Tensor) -> list[float]:
    model = load(folder)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE, betas=BETAS, fused=True)
    losses = []
    for step in range(STEPS):
        offset = offset_of(step, len(tokens))
        loss = loss_of(model, tokens[offset : offset + SEQ + 1])
        optimizer.zero_grad()
        loss.backward()
        # `sum` adds pairwise, so this loses less than a running f32 total would.
        norm = sum(p.grad.square().sum().item() for p in model.parameters()) ** 0.5
        torch.nn.utils.clip_grads_with_norm_(model.parameters(), CLIP, torch.tensor(norm))
        optimizer.step()
        losses.append(loss.item())
    return losses


class Session:
    """Runs `ingot` in a scratch folder, on the start of TEXT."""

    def __init__(self, ingot: Path, folder: Path, scratch: str) -> None:
        self.ingot, self.folder, self.scratch = ingot.resolve(), folder, Path(scratch)
        self.tokens = tokens_of(folder)
        self.tokens.numpy().astype("<u2").tofile(self.scratch / "tokens.bin")

    def run(self, *arguments: object) -> str:
        command = [str(word) for word in (self.ingot, *arguments)]
        done = subprocess.run(command, cwd=self.scratch, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def on_tokens(self, *arguments: object) -> str:
        return self.run(*arguments, "--data", "tokens.bin", "--seq", SEQ, "--set", "dropout=0")

    def train(self, steps: int, rate: float, *flags: object) -> list[float]:
        self.on_tokens(
            *("train", "--model", self.folder, "--steps", steps, "--val-fraction", 0),
            *("--lr", rate, "--min-lr", rate, "--beta1", BETAS[0], "--beta2", BETAS[1]),
            *("--weight-decay", WEIGHT_DECAY, "--clip", CLIP, "--log", "log", "--out", "run"),
            *flags,
        )
        lines = (self.scratch / "log").read_text().splitlines()
        return [json.loads(line)["loss"] for line in lines]

    def compare(self, weights: Path, folder: Path) -> str:
        """Our loss with `weights`, and that of transformers with `folder`."""
        ours = json.loads(self.on_tokens("eval", "--weights", weights, "--json"))["loss"]
        with torch.no_grad():
            theirs = loss_of(load(folder), self.tokens).item()
        found = f"loss {ours:.6f}, {abs(ours - theirs):.1e} from transformers'"
        assert abs(ours - theirs) <= LOSS_BOUND, found
        return found

    def compare_export(self) -> str:
        self.run("export", "--weights", "run", "-o", "exported")
        exported = self.scratch / "exported"
        assert tokens_of(exported).equal(self.tokens), "the exported tokenizer gives other ids"
        old, new = (AutoTokenizer.from_pretrained(path) for path in (self.folder, exported))
        assert new.chat_template == old.chat_template, "the export has another chat template"
        return self.compare(self.scratch / "run", exported)


def check_loss(ingot: Path, folder: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        return Session(ingot, folder, scratch).compare(folder, folder)


def check_fine_tuning(ingot: Path, folder: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(ingot, folder, scratch)
        ours = session.train(STEPS, RATE)
        theirs = pytorch_losses(folder, session.tokens)
        worst = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
        found = f"{STEPS} steps from {ours[0]:.3f} to {ours[-1]:.3f}, {worst:.1e} from PyTorch's"
        found += f"; exported, {session.compare_export()}"
        assert worst <= STEP_BOUND, f"{found}; the steps: {ours} and {theirs}"
        return found


def check_lora(ingot: Path, folder: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(ingot, folder, scratch)
        session.train(STEPS // 4, LORA_RATE, "--lora", 8, "--lora-alpha", 16)
        return f"LoRA merged and exported, {session.compare_export()}"
