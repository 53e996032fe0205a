"""Runs the guide to chats as it is typed, with transformers, PEFT and llama.cpp."""

import os
import re
import subprocess
import sys
from pathlib import Path

import llama_cpp
from locations import ROOT
from peer_environments import programs_of

GUIDE = (ROOT / "docs" / "chat-guide.md").read_text()


def check_guide(build: Path, folder: Path, scratch: Path) -> str:
    if "SmolLM2" not in str(folder):
        return "the guide is about another model"
    (scratch / "build").symlink_to(build)
    (scratch / "examples").symlink_to(ROOT / "examples")
    (scratch / "llama.cpp").symlink_to(llama_cpp.source())
    path = [build / "bin", Path(sys.executable).parent, programs_of("llama-cli"), os.getenv("PATH")]
    reply = re.search(r"The reply is `(.*?)`", GUIDE)[1]
    replies = 0
    for kind, code in re.findall(r"^```(sh|python)\n(.*?)^```$", GUIDE, re.MULTILINE | re.DOTALL):
        # The tools are built already.
        script = re.sub(r"^scripts/.*", "", code, flags=re.MULTILINE)
        done = subprocess.run(
            ["bash", "-ec", script] if kind == "sh" else [sys.executable, "-c", code],
            cwd=scratch,
            env={**os.environ, "PATH": ":".join(map(str, path))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-2000:]
        if "green lamps" in code:
            assert reply in done.stdout, done.stdout
            replies += 1
    assert replies == 3
    return "Ingot, transformers and llama.cpp give the guide's reply"
