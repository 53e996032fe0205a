"""Checks that the IR in docs/architecture.md is what examples/lowering.cpp dumps today.

Usage: lowering.py EXAMPLE DEVICE... A block that follows `<!-- DEVICE PATTERN -->` is quoted from
the one file that matches the pattern. Its lines must be lines of that file, in order and without
their locations; "..." stands for any text.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "architecture.md"


def without_locations(line):
    return re.sub(r" loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", "", line)


def check(block, file):
    lines = iter(file.read_text().splitlines())
    for quoted in block.splitlines():
        pattern = ".*".join(map(re.escape, quoted.strip().split("...")))
        forms = (form for line in lines for form in (line, without_locations(line)))
        if quoted.strip(" .") and not any(re.fullmatch(pattern, form.strip()) for form in forms):
            sys.exit(
                f"{PAGE.name} quotes a line that {file.name} lacks:\n{quoted}\n\n{file.read_text()}"
            )


def main():
    example, *devices = sys.argv[1:]
    text = PAGE.read_text()
    quotes = re.findall(r"<!-- (cpu|cuda) (\S+) -->\n```\w+\n(.*?)```", text, re.S)
    if len(quotes) < len(re.findall(r"^```(?:mlir|llvm|cuda)$", text, re.M)) or not quotes:
        sys.exit(f"a block of IR in {PAGE.name} does not say which file it is from")
    for device in devices:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([example, folder, *([device] if device != "cpu" else [])], check=True)
            for _, pattern, block in (quote for quote in quotes if quote[0] == device):
                (file,) = Path(folder).glob(pattern)
                check(block, file)


if __name__ == "__main__":
    main()
