"""Runs clang-tidy in parallel on the sources that have changed since they last passed.

Usage: tidy.py CACHE_FOLDER SOURCE...

A pass is recorded under a hash of the source, its flags, the configuration and clang-tidy's
version. The record lists the project headers that the run read, and holds while they are the same.
Paths are relative to the root, so that checkouts share the cache.

tidy_scope.cpp keeps the checks out of precompiled headers, so each of those is a source of its own.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
# For sources that CMake does not build, and that use the public headers and clang's at most.
STANDALONE_FLAGS = [
    "-std=c++20",
    "-isystem/usr/lib/llvm-22/include",
    *(f"-I{folder}" for folder in sorted(ROOT.glob("*/include"))),
]


def digest(text: str) -> str:
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def digest_of_file(name: str) -> str | None:
    path = ROOT / name
    return digest(path.read_text(errors="replace")) if path.exists() else None


def project_files_in(depfile: Path) -> list[str]:
    _target, *names = shlex.split(depfile.read_text().replace("\\\n", " "))
    paths = (Path(os.path.normpath(BUILD / name)) for name in names)
    return [
        str(p.relative_to(ROOT)) for p in paths if p.is_relative_to(ROOT) and p.suffix != ".pch"
    ]


def built_plugin(cache: Path, version: str) -> Path:
    source = ROOT / "scripts" / "tidy_scope.cpp"
    plugin = cache / f"{digest(version + source.read_text())}.so"
    if not plugin.exists():
        draft = plugin.with_suffix(f".{os.getpid()}")
        flags = [*STANDALONE_FLAGS, "-shared", "-fPIC", "-o", str(draft)]
        subprocess.run(["clang++-22", *flags, str(source)], check=True)
        draft.replace(plugin)
    return plugin


@dataclass(frozen=True)
class Tidy:
    cache: Path
    # Its name stands for its source and for clang-tidy's version.
    plugin: Path
    commands: dict[Path, str]

    def record_of(self, source: Path) -> Path:
        configs = [
            folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)
        ]
        contents = [path.read_text() for path in [source, *configs] if path.exists()]
        command = self.commands.get(source) or shlex.join(STANDALONE_FLAGS)
        return self.cache / digest("\0".join([self.plugin.name, str(source), command, *contents]))

    def passes(self, source: Path) -> bool:
        record = self.record_of(source)
        if record.exists():
            headers = json.loads(record.read_text())
            if all(digest_of_file(name) == known for name, known in headers.items()):
                return True

        with tempfile.TemporaryDirectory(dir=self.cache) as folder:
            depfile, draft = Path(folder) / "source.d", Path(folder) / "record"
            flags = ["-p", str(BUILD)] if source in self.commands else ["--", *STANDALONE_FLAGS]
            # clang-tidy strips a plain -MD, but not one handed to the preprocessor.
            options = ["--quiet", f"--load={self.plugin}", f"--extra-arg=-Wp,-MD,{depfile}"]
            command = [CLANG_TIDY, *options, str(source), *flags]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout + result.stderr, end="", flush=True)
                return False
            draft.write_text(json.dumps({n: digest_of_file(n) for n in project_files_in(depfile)}))
            draft.replace(record)
            return True


def main() -> None:
    cache, *sources = (Path(argument).resolve() for argument in sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
    tidy = Tidy(cache, built_plugin(cache, version), commands)
    sources += [
        header
        for header in commands
        if header.name == "cmake_pch.hxx.cxx"
        and any(str(header.with_suffix("")) in commands.get(source, "") for source in sources)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(tidy.passes, sources))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
