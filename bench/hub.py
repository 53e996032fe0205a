"""The published models that the benchmarks download."""

from pathlib import Path

from peer_environments import python_with
from process import run

MODELS = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
FILES = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]


def download(model: str) -> Path:
    script = "from huggingface_hub import snapshot_download as get;"
    script += f"print(get({MODELS[model]!r}, allow_patterns={FILES!r}))"
    return Path(run([python_with("transformers"), "-c", script]).stdout.strip())
