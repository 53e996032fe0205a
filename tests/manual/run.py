"""Runs a page's commands in order, in a folder with the files they name, and then its snippets.

Usage: run.py BUILD_FOLDER PAGE
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from pages import PAGES, ROOT, blocks

# Commands that build, install or pack the checkout, and what runs them instead.
ELSEWHERE = {
    "scripts/test": "it is running",
    "scripts/build": "scripts/test",
    "scripts/install hub": "stand_in.py imitates what it installs",
    "scripts/demo": "LongManual.Demo",
    "cmake --install": "Installation.*",
    "cpack": "LongInstallation.*",
    "scripts/gpu-check": "LongGpuCheck.*",
    "tar xzf gpu-check": "LongGpuCheck.*",
    "python3 gpu-check": "LongGpuCheck.*",
    "python llama.cpp": "scripts/check-models",
    "llama-cli": "scripts/check-models",
}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def shell(script):
    subprocess.run(["bash", "-euxo", "pipefail", "-c", script], check=True)


def install_tools(build):
    tools = Path("build/bin")
    tools.mkdir(parents=True)
    stand_in = Path(__file__).resolve().with_name("stand_in.py")
    for name in ("ingot", "ingot-run", "hf", "srun"):
        (tools / name).write_text(f"#!{sys.executable}\n{stand_in.read_text()}")
        (tools / name).chmod(0o755)
    for name in ("bin/ingot-opt", "examples", "simulated-gpu"):
        (Path("build") / name).symlink_to(build / name)
    for name in ("docs", "examples"):
        Path(name).symlink_to(ROOT / name)
    os.environ.update(
        PATH=f"{tools.resolve()}:{os.environ['PATH']}",
        MANUAL_BUILD=str(build),
        LD_LIBRARY_PATH=str(build / "simulated-gpu"),
        INGOT_SIM_COMPUTE_CAPABILITY="90",
        SCRATCH=str(Path.cwd()),
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        OMPI_MCA_rmaps_base_oversubscribe="1",
        OMPI_MCA_btl="self,vader",
    )


def write_images(file, count=32):
    end = count * 32 * 32 * 3 * 4
    header = {
        "images": {"dtype": "F32", "shape": [count, 32, 32, 3], "data_offsets": [0, end]},
        "labels": {"dtype": "I32", "shape": [count], "data_offsets": [end, end + 4 * count]},
    }
    text = json.dumps(header).encode()
    Path(file).write_bytes(struct.pack("<Q", len(text)) + text + bytes(end + 4 * count))


def write_inputs(text):
    """The model folders are tiny ones of the same families, made only if `text` names them."""
    corpus = (ROOT / "docs" / "tutorial.md").read_text()
    Path("books").mkdir()
    for file in ("corpus.txt", "tinyshakespeare.txt", "books/first.txt"):
        Path(file).write_text(corpus)
    Path("chat.jsonl").write_text(blocks(ROOT / "docs" / "data.md", "json")[0] * 200)
    write_images("train.safetensors")
    write_images("test.safetensors")
    Path("chatml.jinja").write_text(CHATML)
    if "model.pt2" in text:
        archives = ROOT / "tests" / "fixtures" / "pt2"
        Path("model.pt2").symlink_to(archives / "cnn.pt2")
        Path("model_eval.pt2").symlink_to(archives / "cnn_eval.pt2")
        Path("data.safetensors").symlink_to(archives / "cnn_data.safetensors")
    for folder, preset in {"gpt2": "gpt-tiny", "smollm2": "llama-tiny"}.items():
        if folder in text:
            shell(
                f"ingot train --model {preset} --set layers=1 --set width=16 --seq 256 --batch 1"
                f" --tokenizer '{ROOT}/tests/fixtures/tokenizer.json' --data corpus.txt"
                f" --chat-template chatml.jinja --val-fraction 0 --out {folder}.run;"
                f" ingot export --weights {folder}.run -o {folder}"
            )


def run_page(build, page):
    install_tools(build)
    write_inputs("".join(blocks(page, "sh") + blocks(page, "cpp")))
    for script in blocks(page, "sh"):
        # Each block that makes a run's folder starts afresh.
        lines = [line for line in script.splitlines() if not line.startswith(tuple(ELSEWHERE))]
        shell("\n".join(["rm -rf run", *lines]))
    if page.stem == "README":
        shell(f"'{build}/tests/manual/manual-readme'")
    suite = page.stem.title().replace("-", "")
    shell(f"rm -rf run; '{build}/tests/manual/manual-snippets' --gtest_filter='{suite}.*'")


if __name__ == "__main__":
    build = Path(sys.argv[1]).resolve()
    (page,) = (page for page in PAGES if page.stem == sys.argv[2])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        run_page(build, page)
