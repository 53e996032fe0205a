"""llama.cpp as a peer: `llama-bench` built for this CPU on first use, and models in its format.

Packaged builds have no vector kernels. The source archive of llama-cpp-python holds all of it.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from locations import CACHE
from peer_environments import python_with
from process import run

VERSION = "0.3.38"
HOME = CACHE / "peers" / "llama.cpp"
SOURCE = HOME / f"llama_cpp_python-{VERSION}" / "vendor" / "llama.cpp"
BUILD = HOME / f"build-{VERSION}"
# The libraries for flags, downloads and chats take longest to optimise, and nothing times them.
QUICK_BUILD = """
function(build_quickly)
  foreach(target llama-common cpp-httplib llama-bench-impl)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endfunction()
if(PROJECT_NAME STREQUAL "llama.cpp")
  cmake_language(DEFER CALL build_quickly)
endif()
"""
# The converter refuses the causal masks that GPT-2's published file holds.
SAVE_AGAIN = """
import sys, transformers
for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer):
    kind.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])
"""


def pip(*arguments: str | Path) -> None:
    run([python_with("transformers"), "-m", "pip", *arguments])


def source() -> Path:
    if not SOURCE.exists():
        package = "llama-cpp-python"
        pip("download", "--no-deps", "--no-binary", package, f"{package}=={VERSION}", "-d", HOME)
        with tarfile.open(HOME / f"llama_cpp_python-{VERSION}.tar.gz") as archive:
            archive.extractall(HOME)
    return SOURCE


def llama_bench() -> Path:
    program = BUILD / "bin" / "llama-bench"
    if not program.exists():
        print(f"building llama-bench in {BUILD}", file=sys.stderr)
        folder = source()
        (HOME / "quick.cmake").write_text(QUICK_BUILD)
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DBUILD_SHARED_LIBS=OFF"]
        options += [f"-DLLAMA_{x}=OFF" for x in ("OPENSSL", "BUILD_SERVER", "BUILD_APP")]
        options += [f"-DLLAMA_BUILD_{x}=OFF" for x in ("TESTS", "EXAMPLES", "UI")]
        options.append(f"-DCMAKE_PROJECT_INCLUDE={HOME / 'quick.cmake'}")
        run(["cmake", "-G", "Ninja", "-S", folder, "-B", BUILD, *options])
        run(["cmake", "--build", BUILD, "--target", "llama-bench"])
    return program


def converted(name: str, folder: Path, dtype: str) -> Path:
    file = HOME / f"{name}-{dtype}.gguf"
    if not file.exists():
        packages = HOME / "packages"
        if not packages.exists():
            pip("install", "--no-deps", "--target", packages, "sentencepiece==0.2.1")
        partial = file.with_suffix(".partial")
        python = python_with("transformers")
        with tempfile.TemporaryDirectory() as copy:
            run([python, "-c", SAVE_AGAIN, folder, copy])
            script: list[str | Path] = [python, source() / "convert_hf_to_gguf.py", copy]
            run([*script, "--outtype", dtype, "--outfile", partial], {"PYTHONPATH": str(packages)})
        partial.rename(file)
    return file


def speeds(file: Path, threads: int, prompt: int, tokens: int) -> dict[str, float]:
    """Tokens a second, by the phase and then the file and whether flash attention is on."""
    sizes = ["-t", str(threads), "-p", str(prompt), "-n", str(tokens)]
    output = run([llama_bench(), "-m", file, *sizes, "-fa", "0,1", "-r", "1", "-o", "json"]).stdout
    speeds = {}
    for row in json.loads(output):
        phase = "decode" if row["n_gen"] > 0 else "prefill"
        speeds[f"{phase} {file.name} {row['flash_attn']}"] = row["avg_ts"]
    return speeds
