"""Builds a timed program again with edited kernels, on a machine that has NVRTC and no compiler.

Usage: variants.py PROGRAM OUTPUT KERNEL.cu... It is a process of its own so that it finds NVRTC
where the runner finds cuBLASLt.
"""

import ctypes
import subprocess
import sys
from pathlib import Path

from processes import RUNNER

OPTIONS = "// nvrtc "  # starts the first line of a dumped kernel


def compile_kernel(nvrtc: ctypes.CDLL, source: Path, stem: Path) -> None:
    """Writes STEM.cubin and STEM.ptx."""
    text = source.read_text()
    if not text.startswith(OPTIONS):
        sys.exit(f"{source} must keep the first line of the kernel that it is a variant of")
    options = text.splitlines()[0].removeprefix(OPTIONS).encode().split()
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), bytes(source), 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )

    def output(kind: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return buffer.raw

    log = output("ProgramLog").rstrip(b"\0").decode(errors="replace")
    if failed:
        sys.exit(log)
    usage = (
        line.rpartition(":")[2].strip()
        for line in log.splitlines()
        if "spill" in line or "registers" in line
    )
    print(f"- {source.name}: {'; '.join(usage)}")
    stem.with_suffix(".cubin").write_bytes(output("CUBIN"))
    stem.with_suffix(".ptx").write_bytes(output("PTX").rstrip(b"\0"))


def main() -> None:
    program, output, *sources = map(Path, sys.argv[1:])
    nvrtc = ctypes.CDLL("libnvrtc.so.13")
    stems = [output.with_name(source.stem) for source in sources]
    for source, stem in zip(sources, stems, strict=True):
        compile_kernel(nvrtc, source, stem)
    sys.exit(subprocess.call([RUNNER, "replace", program, output, *stems]))


if __name__ == "__main__":
    main()
