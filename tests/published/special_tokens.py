"""Special tokens and exported tokenizers, against what transformers makes of the same folders."""

import json
import shutil
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from fine_tuning import SAMPLE
from mixed_text import mixed_text
from session import Session

TINY = ("--set", "layers=1", "--set", "width=16", "--set", "heads=2", "--seq", 8, "--batch", 1)
PRESETS = {
    "gpt2": ("--model", "gpt-tiny"),
    "llama": ("--model", "llama-tiny"),
    "qwen2": ("--model", "llama-tiny", "--set", "qkv_bias=true"),
}
TEXT = mixed_text(1 << 14)


def change(file: Path, **fields: Any) -> None:
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def copy_without_weights(folder: Path, copy: Path) -> Path:
    return Path(shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*.safetensors")))


def ids_of(session: Session, *arguments: object) -> list[int]:
    return [int(word) for word in session.run("tokenize", *arguments).split()]


def stored_document(session: Session, tokenizer: Path, record: dict[str, str]) -> list[int]:
    (session.scratch / "one.jsonl").write_text(json.dumps(record))
    session.run("tokenize", "--tokenizer", tokenizer, "--data", "one.jsonl", "-o", "one.bin")
    return ids_of(session, "--data", "one.bin")


def check_special_tokens(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, SAMPLE)
    theirs = AutoTokenizer.from_pretrained(folder)
    text = f"<|im_start|>assistant\nHi{theirs.eos_token}\n"
    ours = stored_document(session, folder, {"text": text})
    assert ours == theirs(text).input_ids, f"a document that spells its end has the ids {ours}"

    copy = copy_without_weights(folder, scratch / "copy")
    table = json.loads((copy / "tokenizer_config.json").read_text()).get("added_tokens_decoder", {})
    table[str(len(theirs))] = {"content": "<tool>", "special": True}
    change(copy / "tokenizer_config.json", added_tokens_decoder=table, pad_token="<pad>")
    text = "a <tool> b<pad>"
    (scratch / "added.txt").write_text(text)
    ours = ids_of(session, "--tokenizer", copy, "--data", "added.txt")
    assert ours == AutoTokenizer.from_pretrained(copy)(text).input_ids, f"{text} has the ids {ours}"

    stage = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    change(copy / "tokenizer.json", pre_tokenizer=stage)
    ours = stored_document(session, copy, {"prompt": "A:\n", "completion": "yes"})
    whole = Tokenizer.from_file(str(copy / "tokenizer.json")).encode("A:\nyes").ids
    assert ours == [*whole, theirs.eos_token_id], f"a prompt and its completion have the ids {ours}"
    return "a spelt end token, tokens of tokenizer_config.json and add_prefix_space agree"


def check_exported_tokenizers(build: Path, folder: Path, scratch: Path) -> str:
    """Each kind of preset, with the folder's tokenizer and with its tokenizer.json alone."""
    session = Session(build, folder, scratch, SAMPLE)
    source = copy_without_weights(folder, scratch / "source")
    theirs = AutoTokenizer.from_pretrained(source)
    stops = [theirs.eos_token_id, 13]
    change(source / "generation_config.json", eos_token_id=stops)
    bare = Path(shutil.copy(folder / "tokenizer.json", scratch / "bare.json"))
    trained = Tokenizer.from_file(str(bare)).encode(TEXT).ids
    for kind, model in PRESETS.items():
        for tokenizer in (source, bare):
            name = f"{kind}-{tokenizer.stem}"
            flags = ("--tokenizer", tokenizer, "--data", SAMPLE.text, "--steps", 1, "--out", name)
            session.run("train", *model, *TINY, *flags)
            out = scratch / f"{name}-export"
            session.run("export", "--weights", name, "-o", out)
            config, exported = AutoConfig.from_pretrained(out), AutoTokenizer.from_pretrained(out)
            inputs = exported(TEXT, verbose=False)
            assert config.model_type == kind, f"{name} is a {config.model_type}"
            assert "token_type_ids" not in inputs, f"{name} gives token_type_ids"
            # A class that the source names may split otherwise than its tokenizer.json.
            keeps_class = tokenizer == source and type(exported) is type(theirs)
            expected = theirs(TEXT, verbose=False).input_ids if keeps_class else trained
            assert inputs.input_ids == expected, f"{name} gives other ids"
            if tokenizer == source:
                assert exported.chat_template == theirs.chat_template, f"{name} lost its template"
                assert GenerationConfig.from_model_config(config).eos_token_id == stops, name
                for file in ("vocab.json", "merges.txt"):
                    assert (out / file).read_bytes() == (source / file).read_bytes(), file
    return f"{2 * len(PRESETS)} exports give the same {len(trained)} ids in transformers"
