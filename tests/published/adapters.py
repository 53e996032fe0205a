"""PEFT folders in and out, and llama.cpp's converters."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

import llama_cpp
import peft
from fine_tuning import LORA_RATE, SAMPLE, compare_with, train
from oracle import load
from session import Session

STEPS = 3
LORA = ("--lora", 8, "--lora-alpha", 16)


def adapted(folder: Path, adapter: Path) -> Any:
    return peft.PeftModel.from_pretrained(load(folder), adapter).eval()


def check_our_adapter(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, SAMPLE)
    losses = train(session, STEPS, LORA_RATE, *LORA, "--lora-dropout", 0.1)
    session.run("export", "--adapter", "--weights", "run", "-o", "adapter")
    # The adapter names its model, so PEFT finds it.
    model = peft.AutoPeftModelForCausalLM.from_pretrained(scratch / "adapter", dtype=torch.float32)
    found = compare_with(session, session.evaluate(scratch / "run"), model.eval())
    return f"trained from {losses[0]:.3f}; in PEFT, {found}"


def check_peft_adapter(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, SAMPLE)
    torch.manual_seed(0)
    patterns = {"rank_pattern": {"v_proj|c_fc": 4}, "alpha_pattern": {r"3\.mlp\..*": 2}}
    config = peft.LoraConfig(
        task_type="CAUSAL_LM", target_modules="all-linear", use_rslora=True, **patterns
    )
    model = peft.get_peft_model(load(folder), config)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.01)
    model.save_pretrained(scratch / "adapter")
    ours = session.evaluate(scratch / "adapter", "--model", folder)
    assert abs(ours - session.evaluate(folder)) > 1e-3, "the adapter changes nothing"
    return compare_with(session, ours, adapted(folder, scratch / "adapter"))


def convert(script: str, *arguments: object) -> None:
    command = [str(word) for word in (sys.executable, llama_cpp.source() / script, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def tensors_in(file: Path) -> int:
    """The count in a GGUF file's header."""
    with file.open("rb") as opened:
        return int.from_bytes(opened.read(16)[8:], "little")


def check_gguf(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, SAMPLE)
    train(session, 1, LORA_RATE, *LORA)
    session.run("export", "--weights", "run", "-o", "merged")
    session.run("export", "--adapter", "--weights", "run", "-o", "adapter")
    merged, adapter = scratch / "merged.gguf", scratch / "adapter.gguf"
    convert("convert_hf_to_gguf.py", scratch / "merged", "--outfile", merged)
    convert("convert_lora_to_gguf.py", scratch / "adapter", "--base", folder, "--outfile", adapter)
    with (scratch / "adapter/adapter_model.safetensors").open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    count = len(header.keys() - {"__metadata__"})
    assert tensors_in(adapter) == count, f"the converter kept {tensors_in(adapter)} of {count}"
    return f"{tensors_in(merged)} tensors of the merged model, and {count} of the adapter"
