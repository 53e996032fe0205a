"""`ingot generate` against transformers' greedy decoding."""

import json
import subprocess
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROSE = Path(__file__).with_name("prose.txt")
TOKENS = 100


def check_greedy_tokens(build: Path, folder: Path, _scratch: Path) -> str:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    counts = []
    # The second prompt takes several calls to prefill.
    for prompt in ("The capital of France is", " ".join(PROSE.read_text().split()[:150])):
        ids = tokenizer(prompt, return_tensors="pt")
        end = tokenizer.eos_token_id
        whole = model.generate(**ids, max_new_tokens=TOKENS, do_sample=False, pad_token_id=end)
        new = [token for token in whole[0, ids.input_ids.shape[1] :].tolist() if token != end]
        expected = prompt + tokenizer.decode(new, clean_up_tokenization_spaces=False)
        flags = ["--prompt", prompt, "--tokens", str(TOKENS), "--temperature", "0", "--json"]
        printed = subprocess.check_output(
            [build / "bin/ingot", "generate", "--model", folder, *flags]
        )
        sample = json.loads(printed)["sample"]
        assert sample == expected, f"{sample[len(prompt) :]!r}, not {expected[len(prompt) :]!r}"
        counts.append(f"{len(new)} after a prompt of {ids.input_ids.shape[1]}")
    return f"the greedy tokens equal transformers': {', and '.join(counts)}"
