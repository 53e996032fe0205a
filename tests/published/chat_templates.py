"""The real chat templates in TRL's package, against transformers and jinja2."""

import datetime
import re
from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

from chat_format import Json, answers
from sample_chats import CHATS

# What templates spell as special tokens, and the added tokens that messages may hold.
SPECIAL = r"<[|\uff5c][^<>\s'+]+>|<\w+\|>|\[/?[A-Z_]{4,}\]|</?s>|<(?:start|end)_of_\w+>"
ADDED = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
TAG = r"(\{%-?\s*)(end)?generation(\s*-?%\})"
LEAST_SHARE = 0.9


@dataclass
class Case:
    template: str
    chat: str
    request: Json
    # What transformers gives. Without a mask, `starts` has the length of each reply's prompt, where
    # that is a prefix of the text.
    text: str | None = None
    ids: list[int] | None = None
    mask: list[int] | None = None
    starts: list[int | None] | None = None


def sources() -> dict[str, str]:
    spec = find_spec("trl")
    assert spec and spec.origin, "TRL is not installed"
    files = sorted(Path(spec.origin).with_name("chat_templates").glob("*.jinja"))
    return {file.stem: file.read_text() for file in files}


def without_tags(source: str) -> str:
    return re.sub(TAG, lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], source)


def expect(tokenizer: Any, source: str, case: Case) -> None:
    record, prompts = case.request["record"], case.request["prompts"]

    def apply(messages: list[Json], **options: bool) -> Any:
        more = record.get("chat_template_kwargs", {})
        return tokenizer.apply_chat_template(
            messages, tools=record.get("tools"), chat_template=source, **options, **more
        )

    def start_of(index: int) -> int | None:
        prompt = apply(messages[:index], tokenize=False, add_generation_prompt=True)
        return len(prompt) if case.text and case.text.startswith(prompt) else None

    messages = record["messages"]
    try:
        case.text = apply(messages, tokenize=False, add_generation_prompt=prompts)
    except Exception:  # A template can raise anything.
        return
    masks = not prompts and bool(re.search(TAG, source))
    encoded = apply(messages, add_generation_prompt=prompts, return_assistant_tokens_mask=masks)
    case.ids, case.mask = encoded["input_ids"], encoded.get("assistant_masks")
    if not prompts and not masks:
        case.starts = [
            start_of(i) for i, turn in enumerate(messages) if turn["role"] == "assistant"
        ]


def make_cases(folder: Path, scratch: Path) -> list[Case]:
    """Saves a tokenizer with every template's special tokens in `scratch`."""
    from transformers import AutoTokenizer

    templates = sources()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    special = {token for source in templates.values() for token in re.findall(SPECIAL, source)}
    tokenizer.add_special_tokens({"extra_special_tokens": sorted(special)})
    tokenizer.add_tokens(ADDED)
    # ByteLevel's trimmed offsets would hide a reply's first space from transformers' mask.
    tokenizer.backend_tokenizer.post_processor.trim_offsets = False
    tokenizer.save_pretrained(scratch)
    cases = []
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = datetime.datetime(2024, 7, 26)
        for name, source in templates.items():
            for chat, record in CHATS.items():
                for prompts in (False, True):
                    messages = record["messages"][: -1 if prompts else None]
                    request = {"record": {**record, "messages": messages}, "prompts": prompts}
                    cases.append(Case(name, chat, request))
                    expect(tokenizer, source, cases[-1])
    return cases


def ask(build: Path, folder: Path, cases: list[Case], templates: dict[str, str]) -> list[Json]:
    requests: list[Json] = []
    places = []
    for index, case in enumerate(cases):
        if index == 0 or case.template != cases[index - 1].template:
            requests.append({"template": templates[case.template]})
            parsed = len(requests) - 1
        places.append((parsed, len(requests)))
        requests.append(case.request)
    found = answers(build, folder, requests)
    return [found[parsed] | found[place] for parsed, place in places]


def mask_of(answer: Json) -> list[int]:
    ranges = answer["learnt"]
    return [int(any(a <= i < b for a, b in ranges)) for i in range(len(answer["ids"]))]


def judge(case: Case, answer: Json, decode: Any) -> str:
    """What the case shows. It starts with "wrong" for a fault."""
    if case.text is None:
        # Ingot gives a template the form of content and of arguments that it takes.
        has_other_form = case.chat == "parts" or "tools" in case.request["record"]
        return "raised by jinja2" if "error" in answer or has_other_form else "wrong success"
    # Given the wrong form of content, a template prints a Python list or nothing.
    if 'content" that is a string' in answer.get("error", "") and "No." not in case.text:
        return "content in the wrong form"
    if "error" in answer:
        return "refused"
    if answer["text"] != case.text:
        loses_parts = "'text'" in case.text or "Answer briefly" not in case.text
        loses_parts |= "What is 2" not in case.text or "It is 4" not in case.text
        return "content in the wrong form" if case.chat == "parts" and loses_parts else "wrong text"
    if answer["ids"] != case.ids:
        return "wrong ids"
    if case.mask is not None:
        return "equal masks" if mask_of(answer) == case.mask else "wrong mask"
    if case.starts is None:
        return "equal prompts"
    # A token may straddle the end of a prompt, and replies that touch are one range.
    ids, mask = answer["ids"], mask_of(answer)
    firsts = [(len(decode(ids[:a])), len(decode(ids[: a + 1]))) for a, _ in answer["learnt"]]
    if len(firsts) != len(case.starts):
        return "equal texts" if any(mask) else "wrong start"
    fits = (s is None or a <= s < b for s, (a, b) in zip(case.starts, firsts, strict=True))
    return "equal starts" if all(fits) else "wrong start"


def check_chat_templates(build: Path, folder: Path, scratch: Path) -> str:
    from tokenizers import Tokenizer

    cases = make_cases(folder, scratch)
    tokenizer = Tokenizer.from_file(str(scratch / "tokenizer.json"))
    templates = sources()
    verdicts = [
        judge(case, answer, lambda ids: tokenizer.decode(ids, skip_special_tokens=False))
        for case, answer in zip(cases, ask(build, scratch, cases, templates), strict=True)
    ]
    judged = list(zip(cases, verdicts, strict=True))
    wrong = [f"{c.template} on '{c.chat}': {v}" for c, v in judged if v.startswith("wrong")]
    assert not wrong, f"{len(wrong)} cases differ: {'; '.join(wrong[:10])}"
    refused = {case.template for case, verdict in judged if verdict == "refused"}
    whole = {case.template for case, verdict in judged if verdict.startswith("equal")} - refused
    assert len(whole) >= LEAST_SHARE * len(templates), f"refused: {', '.join(sorted(refused))}"
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())
    return f"{len(whole)} of {len(templates)} templates agree on every chat; cases: {counts}"
