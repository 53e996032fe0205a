"""Twenty steps of AdamW in PyTorch, on the windows that `ingot train` draws."""

from pathlib import Path

import torch

from oracle import cached, load, logits_of, losses_of

STEPS, RATE, BETAS, WEIGHT_DECAY, CLIP = 20, 5e-5, (0.9, 0.99), 0.1, 1.0


def split_mix(x: int) -> int:
    x %= 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def offset_of(step: int, tokens: int, seq: int) -> int:
    """Where a step's only window starts with seed 0, as `TextData` draws it."""
    golden = 0x9E3779B97F4A7C15
    key = split_mix(split_mix(split_mix(0) + (step + 1) * golden))
    return split_mix(key + golden) % (tokens - seq)


@cached
def pytorch_losses(
    folder: Path, tokens: list[int], seq: int, precision: str, attention: str
) -> list[list[float]]:
    """The loss of each token in each step."""
    model = load(folder, precision, attention)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE, betas=BETAS, fused=True)
    steps = []
    for step in range(STEPS):
        offset = offset_of(step, len(tokens), seq)
        window = torch.tensor(tokens[offset : offset + seq + 1])
        losses = losses_of(logits_of(model, precision, window, seq), window)
        optimizer.zero_grad()
        losses.mean().backward()
        # `sum` adds pairwise, so this loses less than a running f32 total would.
        norm = sum(p.grad.square().sum().item() for p in model.parameters()) ** 0.5
        norm = torch.tensor(norm, dtype=model.dtype)
        torch.nn.utils.clip_grads_with_norm_(model.parameters(), CLIP, norm)
        optimizer.step()
        steps.append(losses.tolist())
    return steps
