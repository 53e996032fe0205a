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


def check_chat_replies(build: Path, folder: Path, _scratch: Path) -> str:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if not tokenizer.chat_template:
        return "it has no chat template"
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    system = "Answer in one sentence."
    questions = ["What is the capital of France?", "And of Japan?", "Which of them is larger?"]
    flags = ["--model", folder, "--system", system, "--temperature", "0", "--json"]
    flags += ["--tokens", str(TOKENS)]
    lines = subprocess.check_output(
        [build / "bin/ingot", "chat", *flags], input="\n".join(questions), text=True
    )
    turns = [json.loads(line) for line in lines.splitlines()]
    messages = [{"role": "system", "content": system}]
    for question, turn in zip(questions, turns, strict=True):
        messages.append({"role": "user", "content": question})
        ids = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        whole = model.generate(**ids, max_new_tokens=TOKENS, do_sample=False)
        reply = tokenizer.decode(whole[0, ids.input_ids.shape[1] :], skip_special_tokens=True)
        assert turn["reply"] == reply, f"{turn['reply']!r}, not {reply!r}"
        messages.append({"role": "assistant", "content": reply})
    once = [build / "bin/ingot", "generate", "--chat", "--prompt", questions[0], *flags]
    assert json.loads(subprocess.check_output(once))["sample"] == turns[0]["reply"]
    counts = [f"{turn['computed_tokens']} for {turn['prompt_tokens']}" for turn in turns]
    return f"{len(turns)} greedy replies equal transformers'; tokens computed: {', '.join(counts)}"
