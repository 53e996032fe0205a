"""One epoch of TRL's SFTTrainer on chats, for chats.py. Prints its seconds of training.

Usage: chats_trl.py MODEL CHATS OUT SEQ RANK WEIGHTS-BATCHING[-compiled]
"""

import sys
from typing import Any

from datasets import load_dataset
from transformers import AutoTokenizer
from trl import SFTConfig, SFTTrainer

from peft import LoraConfig

# The rows of a micro-batch and the micro-batches of a step, which has about eight chats.
BATCHINGS = {"padded": (8, 1), "grouped": (2, 4), "single": (1, 8), "packed": (1, 2)}
# SmolLM2's format, with the tags that TRL needs to learn the replies alone.
TURNS = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ m.content + '<|im_end|>' }}{% endif %}{{ '\\n' }}{% endfor %}"
)


def main() -> None:
    model, chats, out, seq, rank, form = sys.argv[1:]
    weights, batching, *compiled = form.split("-")
    tokenizer = AutoTokenizer.from_pretrained(model)
    # The model's template writes a system turn where a chat has none.
    usual = tokenizer.apply_chat_template([{"role": "user", "content": ""}], tokenize=False)
    system = usual[: usual.rindex("<|im_start|>")]
    tokenizer.chat_template = (
        "{% if messages[0].role != 'system' %}" + system + "{% endif %}" + TURNS
    )
    rows, micro_batches = BATCHINGS[batching]
    options: dict[str, Any] = {
        "model_init_kwargs": {"dtype": "bfloat16" if weights == "bf16" else "float32"},
        "bf16": weights != "f32",
        "per_device_train_batch_size": rows,
        "gradient_accumulation_steps": micro_batches,
        "packing": batching == "packed",
        "train_sampling_strategy": "group_by_length" if batching == "grouped" else "random",
        "torch_compile": bool(compiled),
    }
    config = SFTConfig(
        out,
        use_cpu=True,
        num_train_epochs=1,
        max_length=int(seq),
        assistant_only_loss=True,
        gradient_checkpointing=False,
        optim="adamw_torch_fused",
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **options,
    )
    lora = LoraConfig(r=int(rank), lora_alpha=int(rank), target_modules="all-linear")
    trainer = SFTTrainer(
        model,
        config,
        train_dataset=load_dataset("json", data_files=chats, split="train", cache_dir=out),
        processing_class=tokenizer,
        peft_config=lora if int(rank) > 0 else None,
    )
    seconds = trainer.train().metrics["train_runtime"]
    trainer.save_model()
    print(seconds)


if __name__ == "__main__":
    main()
