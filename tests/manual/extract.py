"""Writes the manual's C++ snippets as FOLDER/PAGE_N.inc, for snippets.cpp to include.

Usage: extract.py FOLDER. It fails on a snippet that no test would run: one that is neither included
there nor quoted from an example.
"""

import sys
from pathlib import Path

from pages import PAGES, ROOT, blocks

EXAMPLES = list((ROOT / "examples").glob("*.cpp"))
INCLUDERS = [Path(__file__).with_name(name) for name in ("snippets.cpp", "readme.cpp")]


def is_quoted(code):
    """Comments apart, its lines must all be those of one file."""

    def lines(text):
        return {" ".join(line.split("//")[0].split()) for line in text.splitlines()} - {""}

    return any(lines(code) <= lines(file.read_text()) for file in EXAMPLES)


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    includers = "".join(file.read_text() for file in INCLUDERS)
    for page in PAGES:
        for number, code in enumerate(blocks(page, "cpp"), 1):
            file = folder / f"{page.stem}_{number}.inc"
            if f'"{file.name}"' not in includers and not is_quoted(code):
                sys.exit(f"{page}: no test runs C++ block {number}; include {file.name}")
            # An edit of the prose then compiles nothing.
            if not file.exists() or file.read_text() != code:
                file.write_text(code)


if __name__ == "__main__":
    main()
