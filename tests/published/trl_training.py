"""Twenty steps on chats, beside TRL's SFTTrainer on the same chats and labels."""

import itertools
import json
from pathlib import Path

import datasets
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

from peft import LoraConfig, get_peft_model
from pytorch_training import BETAS, CLIP, STEPS, WEIGHT_DECAY
from random_chats import draw_chats, write_chats
from session import run_tool

TOLERANCE = 1e-3
RATES = {"whole": 2e-5, "lora": 2e-4}
ROWS = ["--seq", 256, "--val-fraction", 0, "--seed", 0]


def chats_of(row):
    """A packed row as transformers has its chats: apart, and with labels that are not shifted."""
    places = zip(row["documents"], row["ids"], row["labels"], strict=True)
    for _, chat in itertools.groupby(places, lambda place: place[0]):
        _, ids, labels = map(list, zip(*chat, strict=True))
        if max(labels) >= 0:
            yield {"input_ids": ids + [labels[-1]] * (labels[-1] >= 0), "labels": [-100, *labels]}


def trl_losses(model, tokenizer, steps, rate, scratch):
    pad = DataCollatorForLanguageModeling(tokenizer.pad_token_id)

    def collate(items):
        chats = steps[items[0]["step"]]
        return pad([{**c, "labels": c["labels"][: len(c["input_ids"])]} for c in chats])

    config = SFTConfig(
        scratch / "trl",
        use_cpu=True,
        bf16=False,
        max_steps=STEPS,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        dataset_kwargs={"skip_prepare_dataset": True},
        remove_unused_columns=False,
        gradient_checkpointing=False,
        learning_rate=rate,
        lr_scheduler_type="constant",
        adam_beta2=BETAS[1],
        weight_decay=WEIGHT_DECAY,
        max_grad_norm=CLIP,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    numbers = datasets.Dataset.from_dict({"step": range(STEPS), "input_ids": [[0]] * STEPS})
    trainer = SFTTrainer(model, config, collate, train_dataset=numbers, processing_class=tokenizer)
    trainer.callback_handler.callbacks = trainer.callback_handler.callbacks[:1]
    trainer.train()
    return [line["loss"] for line in trainer.state.log_history if "loss" in line]


def check_chat_training(build: Path, folder: Path, scratch: Path) -> str:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if not tokenizer.chat_template:
        return "the model has no chat template"
    chats = draw_chats(80, most_words=110)
    write_chats(chats, scratch / "chats.jsonl")
    table = datasets.Dataset.from_list([{"messages": chat} for chat in chats])
    table.to_parquet(scratch / "chats.parquet")

    def ingot(*arguments):
        return run_tool(build, scratch, *arguments, "--model", folder, *ROWS)

    def train(job, data):
        name = f"{job}-{data}"
        flags = ["--lr", RATES[job], "--warmup", 0, "--schedule", "constant", "--steps", STEPS]
        flags += ["--weights", "adapter"] if job == "lora" else []
        ingot("train", "--data", data, "--log", f"{name}.log", "--out", f"{name}.run", *flags)
        lines = map(json.loads, (scratch / f"{name}.log").read_text().splitlines())
        weights = [file.read_bytes() for file in scratch.glob(f"{name}.run/*/weights*")]
        assert weights
        return [line["loss"] for line in lines], hash(tuple(weights))

    rows = ingot("tokenize", "--data", "chats.jsonl", "--show", "--json").splitlines()
    steps = [list(chats_of(json.loads(row))) for row in rows[:STEPS]]
    # The final newline is no input, and no label.
    theirs = [tokenizer.apply_chat_template(chat, return_dict=False)[:-1] for chat in chats]
    assert all(chat["input_ids"] in theirs for step in steps for chat in step)

    found = []
    for job, rate in RATES.items():
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        if job == "lora":
            torch.manual_seed(0)
            model = get_peft_model(
                model, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
            )
            model.save_pretrained(scratch / "adapter")
        losses, weights = train(job, "chats.jsonl")
        assert train(job, "chats.parquet") == (losses, weights), "Parquet gives other bits"
        expected = trl_losses(model, tokenizer, steps, rate, scratch)
        worst = max(abs(a - b) for a, b in zip(losses, expected, strict=True))
        assert worst <= TOLERANCE, f"{job}: {losses} against {expected}"
        found.append(f"{job}: {losses[0]:.3f} to {losses[-1]:.3f}, within {worst:.1e} of TRL")
    return "; ".join(found) + "; Parquet gives the same bits"
