"""Times prefill and decoding of published models, beside llama.cpp and transformers.

docs/generation.md has the method. It downloads the models, and builds llama.cpp on first use.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import llama_cpp
from hub import MODELS, download
from locations import BENCH, ROOT
from machine import available_cpus, confine_to, cpu_name
from peer_environments import python_with
from process import BenchError, run

# llama.cpp gets the better of its two 16-bit types.
GGUF_TYPES = {"f32": ["f32"], "bf16": ["bf16", "f16"]}
ENGINES = ["ingot", "llama.cpp", "transformers"]

Speeds = dict[str, float]


def printed_by(*command: str | Path) -> Speeds:
    speeds: Speeds = json.loads(run(command).stdout)
    return speeds


def engines_for(
    model: str, precision: str, options: argparse.Namespace
) -> dict[str, Callable[[], Speeds]]:
    folder = download(model)
    sizes = (options.threads, options.prompt, options.tokens)
    job = [str(folder), precision, *map(str, sizes)]

    def of_llama_cpp() -> Speeds:
        files = [llama_cpp.converted(model, folder, dtype) for dtype in GGUF_TYPES[precision]]
        return {key: x for file in files for key, x in llama_cpp.speeds(file, *sizes).items()}

    script = BENCH / "decoding_transformers.py"
    engines: dict[str, Callable[[], Speeds]] = {
        "ingot": partial(printed_by, ROOT / "build/bench/bench-decoding", *job),
        "llama.cpp": of_llama_cpp,
        "transformers": partial(printed_by, python_with("transformers"), script, *job),
    }
    return {name: engines[name] for name in options.engine}


def compare(model: str, precision: str, options: argparse.Namespace) -> None:
    engines = engines_for(model, precision, options)
    rounds = [{name: time() for name, time in engines.items()} for _ in range(options.rounds)]

    def median(engine: str, key: str) -> float:
        return statistics.median(each[engine][key] for each in rounds)

    def summary(engine: str, phase: str) -> str:
        """Of the engine's configuration with the best median."""
        keys = [key for key in rounds[0][engine] if key.startswith(phase)]
        best = max(keys, key=partial(median, engine))
        speeds = [each[engine][best] for each in rounds]
        return f"{engine} {median(engine, best):.0f} ({min(speeds):.0f} to {max(speeds):.0f})"

    for phase in ("decode", "prefill"):
        cells = [summary(name, phase) for name in engines]
        if phase == "decode" and "ingot" in engines:
            read, peak = median("ingot", "weights_read"), median("ingot", "bandwidth")
            cells.append(f"Ingot reads {read:.1f} of {peak:.1f} GB/s ({read / peak:.0%})")
        print(f"{model:8} {precision:5} {phase:8} {', '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--precision", nargs="+", choices=GGUF_TYPES, default=GGUF_TYPES)
    parser.add_argument("--engine", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--threads", type=int, default=len(available_cpus()))
    parser.add_argument("--prompt", type=int, default=512, help="tokens to prefill")
    parser.add_argument("--tokens", type=int, default=128, help="tokens to decode")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each engine")
    options = parser.parse_args()
    try:
        run([ROOT / "scripts/build", "bench-decoding"])
        confine_to(options.threads)
        print(f"{cpu_name()}, {options.threads} threads; tokens a second")
        for model in options.model:
            for precision in options.precision:
                compare(model, precision, options)
    except BenchError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
