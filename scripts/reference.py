"""Writes docs/ops.md from the dialect's definitions, and docs/passes.md from the passes' files."""

import argparse
import itertools
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "<!-- scripts/reference.py writes this page from {}. -->"

Record = dict[str, Any]


def opening_comment(file: Path) -> str:
    """As Markdown, in which the comment's indented paragraphs are code."""
    lines = itertools.takewhile(lambda line: line.startswith("//"), file.read_text().splitlines())
    paragraphs = "\n".join(line[3:] for line in lines).split("\n\n")
    return "\n\n".join(
        f"```\n{textwrap.dedent(text)}\n```" if text.startswith("  ") else text
        for text in paragraphs
    )


def signature(op: Record, records: dict[str, Record]) -> str:
    def names(part: str, wants_attributes: bool) -> Iterator[str]:
        for constraint, name in op[part]["args"]:
            kinds = set(records[constraint["def"]]["!superclasses"])
            if ("Attr" in kinds) == wants_attributes:
                is_optional = bool(kinds & {"Optional", "OptionalAttr"})
                yield name + ("..." if "Variadic" in kinds else "?" if is_optional else "")

    text = f"{op['opName']}({', '.join(names('arguments', False))})"
    if attributes := ", ".join(names("arguments", True)):
        text += f" {{{attributes}}}"
    if results := ", ".join(names("results", False)):
        text += f" -> {results}"
    return text


def records_of(file: Path, llvm: Path) -> dict[str, Record]:
    tablegen = [llvm / "bin" / "llvm-tblgen", "--dump-json", "-I", ROOT, "-I", llvm / "include"]
    return dict(json.loads(subprocess.check_output([*map(str, tablegen), str(file)])))


def instances(records: dict[str, Record], kind: str) -> list[Record]:
    """In the order of their lines."""
    found = [records[name] for name in records["!instanceof"].get(kind, [])]
    return sorted(found, key=lambda record: int(record["!locs"][0].rpartition(":")[2]))


def attributes_section(llvm: Path) -> Iterator[str]:
    yield "## Attributes"
    yield (
        "An op that a pass derives from another inherits its attributes. `unfused` is an op outside"
        " fusions,\n`producer` one of those with results, and `launched` a fusion, a collective or"
        " a transfer."
    )
    rows = ["| Attribute | On | Required | From the pass | Meaning |", "|---|---|---|---|---|"]
    for key in instances(records_of(ROOT / "ir" / "ods" / "keys.td", llvm), "Key"):
        holders, required = (key[part].replace(" |", ",") for part in ("allowed", "required"))
        required = {"none": "no", holders: "yes"}.get(required, f"on each {required}")
        passes = " until ".join(filter(None, (key["from"], key["until"]))).replace("_", "-")
        rows.append(f"| `{key['name']}` | {holders} | {required} | {passes} | {key['summary']} |")
    yield "\n".join(rows)


def family_section(file: Path, llvm: Path) -> Iterator[str]:
    records = records_of(file, llvm)
    ops = instances(records, "Ingot_Op")
    if not ops:
        return
    yield f"## {file.stem}"
    if introduction := opening_comment(file):
        yield introduction
    rows = ["| Op | Meaning |", "|---|---|"]
    for op in ops:
        meaning = " ".join(f"{op['summary']}. {op['description']}".split()).replace("|", r"\|")
        rows.append(f"| `{signature(op, records)}` | {meaning} |")
    yield "\n".join(rows)


def ops_page(llvm: Path) -> Iterator[str]:
    yield "# Ops"
    yield NOTICE.format("ir/ods/*.td")
    yield (
        "The `ingot` dialect, as dumps show it. Each op is given as `name(operands) {attributes} ->"
        " results`,\nwhere `?` marks what may be absent. Every op rounds to its result type."
    )
    for file in sorted((ROOT / "ir" / "ods").glob("*.td")):
        yield from family_section(file, llvm)
    yield from attributes_section(llvm)


def passes_page() -> Iterator[str]:
    yield "# Passes"
    yield NOTICE.format("the comment that opens each pass's file")
    yield (
        "In the order of `passes/pipeline.cpp`, which runs `simplify` several times. `ingot-opt`"
        " has each as\n`--ingot-NAME`, and all as `--ingot-pipeline`."
    )
    pipeline = (ROOT / "passes" / "pipeline.cpp").read_text()
    pipeline = pipeline.replace("Stage{kLastArithmeticPass", 'Stage{"form-fma"')
    for name in re.findall(r'(?:Stage|kSimplify = )\{"([a-z-]+)"', pipeline):
        yield f"## {name}"
        yield opening_comment(next((ROOT / "passes").rglob(f"{name.replace('-', '_')}.cpp")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a page is out of date")
    parser.add_argument("--llvm", type=Path, default="/usr/lib/llvm-22", help="%(default)s")
    options = parser.parse_args()
    for name, parts in {"ops.md": ops_page(options.llvm), "passes.md": passes_page()}.items():
        page, text = ROOT / "docs" / name, "\n\n".join(parts) + "\n"
        if not options.check:
            page.write_text(text)
        elif page.read_text() != text:
            sys.exit(f"docs/{name} is out of date; run python3 scripts/reference.py")


if __name__ == "__main__":
    main()
