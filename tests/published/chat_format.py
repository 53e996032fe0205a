"""Puts requests to chat_format.cpp."""

import json
import subprocess
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def answers(build: Path, tokenizer: Path, requests: list[Json]) -> list[Json]:
    printed = subprocess.check_output(
        [build / "tests/published/published-chat-format", tokenizer],
        input="".join(json.dumps(request) + "\n" for request in requests).encode(),
    )
    return [json.loads(line) for line in printed.splitlines()]
