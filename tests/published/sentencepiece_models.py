"""SentencePiece's BPE in the layouts of published models, against transformers' AutoTokenizer."""

import io
import json
import subprocess
from pathlib import Path

import sentencepiece
from transformers import AutoTokenizer

from chat_format import Json, answers
from mixed_text import mixed_text

SPACE = "\u2581"
TEXT_BYTES = 1 << 20
REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE}
PREPEND = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": SPACE}, REPLACE]}
FIRST = {"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "first", "split": False}
GEMMA = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"}
# The model's type, its normalizer, its pre-tokenizer, and its tokenizer_config.json.
LAYOUTS: dict[str, tuple[str, Json | None, Json | None, Json]] = {
    "Llama 2": ("llama", PREPEND, None, {"tokenizer_class": "LlamaTokenizer", "legacy": False}),
    "legacy Llama": ("llama", PREPEND, None, {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
    "Mistral": ("mistral", None, FIRST, {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
    "Mixtral": ("mixtral", PREPEND, None, {"tokenizer_class": "LlamaTokenizer"}),
    "Phi-3": ("phi3", PREPEND, None, {"tokenizer_class": "LlamaTokenizer", "legacy": False}),
    "Gemma 2": ("gemma2", REPLACE, None, {"tokenizer_class": "GemmaTokenizer"}),
    "Gemma 3": ("gemma3_text", REPLACE, {**GEMMA, "invert": False}, {}),
    "split": (
        "llama",
        None,
        {**FIRST, "prepend_scheme": "always", "split": True},
        {"tokenizer_class": "PreTrainedTokenizerFast"},
    ),
}
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]"
    "{% else %}{% generation %} {{ m.content }}<|im_end|>{% endgeneration %}\n\n{% endif %}"
    "{% endfor %}"
)


def train() -> Json:
    """A "model" of tokenizer.json, with the merges that transformers derives from the scores."""
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(mixed_text(300_000, seed=2).splitlines()),
        model_writer=written,
        model_type="bpe",
        vocab_size=8000,
        byte_fallback=True,
        character_coverage=0.98,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        user_defined_symbols=["<pad>", "<mask>", "<|im_end|>"],
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    vocab = {pieces.id_to_piece(i): i for i in range(pieces.vocab_size())}
    pairs = [(piece[:cut], piece[cut:]) for piece in vocab for cut in range(1, len(piece))]
    merges = [pair for pair in pairs if all(part in vocab for part in pair)]
    flags = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    return {"type": "BPE", "vocab": vocab, "merges": merges, **flags}


def write_folder(folder: Path, model: Json, layout: str) -> None:
    kind, normalizer, pre_tokenizer, settings = LAYOUTS[layout]
    flags = dict.fromkeys(["single_word", "lstrip", "normalized"], False)
    added = [
        {"id": model["vocab"][text], "content": text, "special": True, **flags}
        | {"rstrip": layout == "Phi-3" and text == "<|im_end|>"}
        for text in ("<unk>", "<s>", "</s>", "<pad>", "<mask>", "<|im_end|>")
    ]
    stages = {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "added_tokens": added}
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    decoder = {str(token["id"]): {k: v for k, v in token.items() if k != "id"} for token in added}
    files = {
        "tokenizer.json": {"version": "1.0", "model": model, **stages},
        "tokenizer_config.json": {**names, **settings, "added_tokens_decoder": decoder},
        "config.json": {"model_type": kind},
    }
    folder.mkdir()
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))


def check_layout(build: Path, folder: Path, file: Path) -> int:
    theirs = AutoTokenizer.from_pretrained(folder)

    def encode(text: str) -> list[int]:
        return list(theirs(text, add_special_tokens=False, verbose=False).input_ids)

    texts = ["a", " a", "  a  b ", "<s>a</s> b<|im_end|>\n c", f"{SPACE}a", mixed_text(20_000, 3)]
    turns = zip(["user", "assistant"] * 2, ["Hé 🙂", "the word", " so", "\n東京"], strict=True)
    messages = [{"role": role, "content": content} for role, content in turns]
    requests: list[Json] = [{"text": text} for text in texts]
    requests += [{"template": TEMPLATE}, {"record": {"messages": messages}, "prompts": False}]
    *encoded, _, chat = answers(build, folder, requests)
    for text, answer in zip(texts, encoded, strict=True):
        assert answer["ids"] == encode(text), f"{folder.name}: other ids for {text[:30]!r}"
    assert encoded[0]["text"] == "a", f"{folder.name}: 'a' decodes as {encoded[0]['text']!r}"
    expected = theirs.apply_chat_template(
        messages, chat_template=TEMPLATE, return_assistant_tokens_mask=True
    )
    assert chat["ids"] == expected["input_ids"], f"{folder.name}: other ids for a chat"
    learnt = [i for begin, end in chat["learnt"] for i in range(begin, end)]
    mask = expected["assistant_masks"]
    assert learnt == [i for i, bit in enumerate(mask) if bit], f"{folder.name}: another mask"
    command = [build / "bin/ingot", "tokenize", "--tokenizer", folder, "--data", file]
    ids = [int(word) for word in subprocess.check_output(command).split()]
    assert ids == encode(file.read_bytes().decode()), f"{folder.name}: other ids for a long file"
    return len(ids)


def check_sentencepiece(build: Path, _folder: Path, scratch: Path) -> str:
    model = train()
    file = scratch / "text.txt"
    file.write_bytes(mixed_text(TEXT_BYTES).encode())
    count = 0
    for layout in LAYOUTS:
        write_folder(scratch / layout, model, layout)
        count += check_layout(build, scratch / layout, file)
    return f"{count} ids and a chat's mask equal transformers' in the layouts {', '.join(LAYOUTS)}"
