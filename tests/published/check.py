"""Compares Ingot with Hugging Face's libraries: on published models, which it downloads, and on
small models of each family. Without --model, --check or --family, on all of them."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import transformers
from huggingface_hub import snapshot_download

from adapters import check_gguf, check_our_adapter, check_peft_adapter
from chat_templates import check_chat_templates
from families import cases_of, check_case
from family_cases import FAMILIES
from fine_tuning import check_fine_tuning, check_lora, check_loss
from generation import check_chat_replies, check_greedy_tokens
from guide import check_guide
from nf4 import check_nf4
from precision import check_against_autocast, check_half_loss
from sentencepiece_models import check_sentencepiece
from special_tokens import check_exported_tokenizers, check_special_tokens
from token_ids import check_token_ids
from trl_training import check_chat_training

BUILD = Path(__file__).resolve().parents[2] / "build"
MODELS = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
FILES = ["config.json", "model.safetensors", "tokenizer*.json", "special_tokens_map.json"]
FILES += ["generation_config.json", "vocab.json", "merges.txt"]
# Each takes the build's folder, a model's and an empty one. It says what it found, or fails an
# assertion.
CHECKS: dict[str, Callable[[Path, Path, Path], str]] = {
    "tokens": check_token_ids,
    "special-tokens": check_special_tokens,
    "exported-tokenizers": check_exported_tokenizers,
    "loss": check_loss,
    "half-loss": check_half_loss,
    "autocast": check_against_autocast,
    "fine-tuning": check_fine_tuning,
    "chat-training": check_chat_training,
    "lora": check_lora,
    "our-adapter": check_our_adapter,
    "peft-adapter": check_peft_adapter,
    "nf4": check_nf4,
    "gguf": check_gguf,
    "guide": check_guide,
    "greedy": check_greedy_tokens,
    "chat": check_chat_replies,
    "chat-templates": check_chat_templates,
    "sentencepiece": check_sentencepiece,
}


def fails(name: str, check: Callable[[Path], str]) -> bool:
    start = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            verdict, found = "ok", check(Path(scratch))
    except AssertionError as error:
        verdict, found = "FAILED", str(error)
    print(f"{verdict:7} {name} ({time.monotonic() - start:.0f} s): {found}", flush=True)
    return verdict != "ok"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-models", description=__doc__)
    parser.add_argument("--model", nargs="+", choices=MODELS, help="default: all")
    parser.add_argument("--check", nargs="+", choices=CHECKS, help="default: all")
    parser.add_argument("--family", nargs="*", choices=FAMILIES, help="without a name: all")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    names_published, names_families = options.model or options.check, options.family is not None
    failures = 0
    for model in (options.model or MODELS) if names_published or not names_families else []:
        folder = Path(snapshot_download(MODELS[model], allow_patterns=FILES))
        for check in options.check or CHECKS:
            failures += fails(f"{model} {check}", partial(CHECKS[check], BUILD, folder))
    for family in (options.family or FAMILIES) if names_families or not names_published else []:
        for case in cases_of(family):
            failures += fails(f"{family}, {case}", partial(check_case, BUILD, family, case))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
