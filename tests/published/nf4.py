"""Frozen weights in NF4: bitsandbytes' codes and scales, and transformers' loss on their values."""

from pathlib import Path

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from safetensors.torch import load_file
from transformers.pytorch_utils import Conv1D

from fine_tuning import LORA_RATE, SAMPLE, compare_with, train
from oracle import load
from session import Session

# Ingot's layer for each module of a block. Those of one layer are in the order of its rows.
LAYERS = {
    "attn/qkv": ["attn.c_attn", "q_proj", "k_proj", "v_proj"],
    "attn/out": ["attn.c_proj", "o_proj"],
    "mlp/gate": ["gate_proj"],
    "mlp/up": ["c_fc", "up_proj"],
    "mlp/down": ["mlp.c_proj", "down_proj"],
}


@torch.no_grad()
def quantize(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Leaves the model with the values of its codes. Returns the blocks as Ingot stores them."""
    blocks: dict[str, list[torch.Tensor]] = {}
    for name, module in model.named_modules():
        for layer in (layer for layer, ends in LAYERS.items() if name.endswith(tuple(ends))):
            weight = module.weight.T if isinstance(module, Conv1D) else module.weight
            codes, state = quantize_4bit(weight.contiguous(), blocksize=64, quant_type="nf4")
            weight.copy_(dequantize_4bit(codes, state))
            words = [codes.view(-1, 32).view(torch.int32), state.absmax.view(torch.int32)[:, None]]
            path = f"block/{name.split('.')[2]}/{layer}/weight"
            blocks.setdefault(path, []).append(torch.cat(words, 1))
    return {path: torch.cat(parts) for path, parts in blocks.items()}


def check_nf4(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, SAMPLE)
    train(session, 1, LORA_RATE, "--lora", 8, "--frozen", "nf4")
    stored = load_file(scratch / "run/step-00000001/weights.safetensors")
    ours = {path: words for path, words in stored.items() if words.dtype == torch.int32}
    model = load(folder)
    theirs = quantize(model)
    assert ours.keys() == theirs.keys(), f"only one quantises {ours.keys() ^ theirs.keys()}"
    for path, words in theirs.items():
        assert ours[path].equal(words), f"the codes or the scales of {path} differ"
    found = compare_with(session, session.evaluate(folder, "--frozen", "nf4"), model)
    return f"{sum(len(words) for words in ours.values())} equal blocks; {found}"
