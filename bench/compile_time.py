"""Measures how the time to compile grows with the graph.

Usage: python3 bench/compile_time.py, after scripts/build. It fails if ten times the size takes more
than twelve times as long, or 1.5 times for the steps of a scan.
"""

import sys

from plans import plan

MOST_GROWTH = 12
MOST_SCAN_GROWTH = 1.5
GRU = "--model lstm-tiny --set gru=true --seq {}"
NARROW = "--set width=32 --set heads=2"
# Flags with a place for the size, and the smaller size.
GRAPHS = {
    "layers": (NARROW + " --precision bf16 --set layers={}", 40),
    "buckets": (NARROW + " --ranks 2 --zero 3 --bucket-size 1KiB --set layers={}", 40),
    "layers of experts": ("--model moe-tiny --set layers={}", 20),
    "layers with state": ("--model resnet-tiny --set layers={}", 10),
}


def growth(name: str, flags: str, size: int) -> float:
    small, large = (plan(flags.format(n).split()).seconds for n in (size, 10 * size))
    print(f"{size} and {10 * size} {name}: {small:.1f} and {large:.1f} s, {large / small:.1f} x")
    return large / small


def main() -> int:
    print(f"lstm-timit: {plan(['--model', 'lstm-timit']).seconds:.1f} s")
    scan = growth("steps of a GRU", GRU, 300)
    worst = max(growth(name, flags, size) for name, (flags, size) in GRAPHS.items())
    return int(scan > MOST_SCAN_GROWTH or worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
