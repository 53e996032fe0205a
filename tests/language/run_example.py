"""Runs an example, which must reach its quality and begin with PyTorch's losses."""

import json
import re
import subprocess
import sys
from pathlib import Path

# Adam's first updates follow the signs of gradients, so a tiny one's rounding shows in the loss.
TOLERANCE = 2e-4

example = Path(sys.argv[1])
output = subprocess.run([example], check=False, capture_output=True, text=True)
print(output.stdout + output.stderr)
reference = Path(__file__).parents[1] / "fixtures" / "examples_reference.json"
expected = json.loads(reference.read_text())[example.name]
losses = [float(loss) for loss in re.findall(r"step \d: loss (\S+)", output.stdout)]
size = max(map(abs, expected))
if any(abs(a - b) > TOLERANCE * size for a, b in zip(losses, expected, strict=True)):
    sys.exit(f"PyTorch's first losses are {expected}")
sys.exit(output.returncode)
