"""Takes the place of a tool that the manual's commands call, under that tool's name.

Ingot's own tools really run, on less work. The model hub and Slurm are imitated.
"""

import os
import shutil
import sys
from pathlib import Path

BUILD = Path(os.environ["MANUAL_BUILD"])
SMALLER = {"--steps": "3", "--warmup": "1", "--ranks": "2", "--tokens": "4"}
SMALLER_MODELS = {"gpt2": "gpt-tiny", "llama-8b": "llama-tiny"}
# What the simulated GPU can train in seconds.
TINY = ["--set", "layers=1", "--set", "width=16", "--seq", "8", "--batch", "1"]


def without(flag, words):
    at = words.index(flag) if flag in words else len(words)
    return words[:at] + words[at + 2 :]


def shrunk(tool, words):
    # The tests' small vocabulary makes the guide's chats longer.
    if "examples/orders.jsonl" in words:
        words = [*words, "--overlong", "skip"]
    trains = tool == "ingot-run" or words[0] == "train"
    if not trains and words[0] not in ("compile", "generate"):
        return words
    words = [
        SMALLER.get(flag, SMALLER_MODELS.get(word, word) if flag == "--model" else word)
        for flag, word in zip(["", *words], words, strict=False)
    ]
    if "--accumulate" in words and tool == "ingot-run":
        words = without("--accumulate", words)
    if "cuda" in words:
        words = without("--batch", without("--seq", words)) + TINY
    has_length = "--steps" in words or "--epochs" in words
    return [*words, "--steps", "3"] if trains and not has_length else words


def main():
    tool, words = Path(sys.argv[0]).name, sys.argv[1:]
    if tool == "hf":
        shutil.copytree(
            "smollm2" if "SmolLM2" in words[1] else "gpt2", words[words.index("--local-dir") + 1]
        )
    elif tool == "srun":
        os.execvp("mpirun", ["mpirun", "-n", SMALLER["--ranks"], *words[1:]])
    else:
        os.execv(BUILD / "bin" / tool, [tool, *shrunk(tool, words)])


if __name__ == "__main__":
    main()
