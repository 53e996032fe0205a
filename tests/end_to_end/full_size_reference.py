"""Has PyTorch compute the full-size transformer layers, and runs the test that compares with them.

usage: full_size_reference.py TEST_PROGRAM

PyTorch is installed on first use, as for the benchmark.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS.parent / "bench"))

from peer_environments import python_with  # noqa: E402


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/full.safetensors"
        generator = TESTS / "fixtures" / "make_transformer_reference.py"
        subprocess.run([python_with("torch"), generator, "--full", file], check=True)
        test = [sys.argv[1], "--gtest_also_run_disabled_tests", "--gtest_filter=*AtFullSizeToo"]
        environment = os.environ | {"INGOT_FULL_REFERENCE": file}
        return subprocess.run(test, cwd=TESTS, env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
