"""`ingot tokenize` against the tokenizers library."""

import subprocess
from itertools import zip_longest
from pathlib import Path

from tokenizers import Tokenizer

from mixed_text import mixed_text

TEXT_BYTES = 1 << 20


def check_token_ids(build: Path, folder: Path, scratch: Path) -> str:
    text = mixed_text(TEXT_BYTES)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    expected = tokenizer.encode(text, add_special_tokens=False)
    file = scratch / "text.txt"
    file.write_bytes(text.encode())
    printed = subprocess.check_output(
        [build / "bin/ingot", "tokenize", "--model", folder, "--data", file]
    )
    ids = [int(word) for word in printed.split()]
    for index, (ours, theirs) in enumerate(zip_longest(ids, expected.ids)):
        if ours != theirs:
            start = expected.offsets[min(index, len(expected.ids) - 1)][0]
            context = text[max(start - 20, 0) : start + 20]
            raise AssertionError(f"token {index} is {ours}, not {theirs}, in {context!r}")
    return f"{len(ids)} ids equal the tokenizers library's on {len(text.encode())} bytes"
