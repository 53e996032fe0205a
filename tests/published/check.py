"""Compares Ingot with Hugging Face's libraries on published models. scripts/check-models runs it.

Usage: check.py INGOT
"""

import sys
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import snapshot_download

from fine_tuning import check_fine_tuning, check_lora, check_loss
from token_ids import check_token_ids

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
FILES = ["config.json", "model.safetensors", "tokenizer*.json", "special_tokens_map.json"]
# Each takes the `ingot` tool and a model's folder. It says what it found, or fails an assertion.
CHECKS: list[Callable[[Path, Path], str]] = [
    check_token_ids,
    check_loss,
    check_fine_tuning,
    check_lora,
]


def main() -> int:
    ingot = Path(sys.argv[1])
    failures = 0
    for model in MODELS:
        folder = Path(snapshot_download(model, allow_patterns=FILES))
        for check in CHECKS:
            try:
                print(f"ok      {model}: {check(ingot, folder)}", flush=True)
            except AssertionError as error:
                print(f"FAILED  {model}: {error}", flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
