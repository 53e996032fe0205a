"""Where the benchmark finds and keeps things."""

import os
from pathlib import Path

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ingot-dev"
PEER_CODE = CACHE / "peer-code"
RESULTS = ROOT / "build" / "bench" / "results.json"
