"""Measures how the time to compile grows with the graph.

Usage: python3 bench/compile_time.py, after scripts/build. It fails if ten times the size takes more
than twelve times as long.
"""

import sys

from plans import plan

MOST_GROWTH = 12
NARROW = "--set width=32 --set heads=2"
# Flags with a place for the size, and the smaller size.
GRAPHS = {
    "time steps": ("--model lstm-tiny --seq {}", 100),
    "layers": (NARROW + " --precision bf16 --set layers={}", 40),
    "buckets": (NARROW + " --ranks 2 --zero 3 --bucket-size 1KiB --set layers={}", 40),
    "layers of experts": ("--model moe-tiny --set layers={}", 20),
    "layers with state": ("--model resnet-tiny --set layers={}", 10),
}


def main() -> int:
    print(f"lstm-timit: {plan(['--model', 'lstm-timit']).seconds:.1f} s")
    worst = 0.0
    for name, (flags, size) in GRAPHS.items():
        small, large = (plan(flags.format(n).split()).seconds for n in (size, 10 * size))
        print(
            f"{size} and {10 * size} {name}: {small:.1f} and {large:.1f} s, {large / small:.1f} x"
        )
        worst = max(worst, large / small)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
