"""Chats of mixed lengths, made of stretches of a text."""

import json
import random
from pathlib import Path

from locations import ROOT

TEXT = ROOT / "tests" / "published" / "prose.txt"

Chat = list[dict[str, str]]


def draw_chats(count: int, most_words: int, seed: int = 0) -> list[Chat]:
    """Lengths are log-normal, a chat has one to three replies, and those hold 70% of its words."""
    draws, words = random.Random(seed), TEXT.read_text().split()

    def turn(role: str, length: float) -> dict[str, str]:
        start = draws.randrange(len(words))
        stretch = (words[(start + i) % len(words)] for i in range(1 + int(length)))
        return {"role": role, "content": " ".join(stretch)}

    chats = []
    for _ in range(count):
        replies = draws.randint(1, 3)
        length = most_words * min(draws.lognormvariate(-1.6, 0.8), 1) / replies
        chat = [turn("system", 8)] if draws.random() < 0.5 else []
        for _ in range(replies):
            chat += [turn("user", 0.3 * length), turn("assistant", 0.7 * length)]
        chats.append(chat)
    return chats


def write_chats(chats: list[Chat], file: Path) -> None:
    file.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
