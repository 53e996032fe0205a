"""The timeline's estimate against steps that NVIDIA measured with Megatron's kernels on H100s.

Usage: published_steps.py INGOT. The steps are from NVIDIA/dgxc-benchmarking at 0b71cfd. The rate of
matmuls is fitted on the first and the third row, and the other rows are predicted.
"""

import json
import statistics
import subprocess
import sys

# Megatron's sharded optimizer.
COMMON = "--arch h100 --precision bf16 --zero 1 --reduction native --batch 1"
LLAMA = "--model llama-8b --seq 8192 --context-parallel 2"
GPT = "--model gpt2 --seq 2048 --set vocab=51200 --set dropout=0"
# Megatron runs a tensor group's collectives beside the matmuls that they belong to. Ingot waits for
# them, so its programs stand for Megatron's only where a node's links take no time.
HIDDEN = "--node-bandwidth 1e6"
TOLERANCE = 0.15


def sizes(**settings):
    return " ".join(f"--set {key}={value}" for key, value in settings.items())


def layout(tensor, stages, chunks):
    return (
        f"--tensor-parallel {tensor} --sequence-parallel --pipeline-parallel {stages} "
        f"--pipeline-schedule interleaved --pipeline-chunks {chunks}"
    )


# The name, the ranks, the sequences in a step, its seconds, and the other flags.
ROWS = [
    ("Llama 3.1 8B", 8, 128, 12.78, LLAMA),
    ("Llama 3.1 8B", 128, 2048, 13.16, LLAMA),
    (
        *("Llama 3.1 70B", 64, 128, 14.61),
        f"{LLAMA} {sizes(layers=80, width=8192, heads=64, hidden=28672)} {layout(4, 4, 5)}",
    ),
    (
        *("Llama 3.1 405B", 576, 252, 17.50),
        f"{LLAMA} {sizes(layers=126, width=16384, heads=128, kv_heads=16, hidden=53248)} "
        + layout(8, 9, 7),
    ),
    (
        *("GPT-3 175B", 128, 256, 8.309),
        f"{GPT} {sizes(layers=96, width=12288, heads=96)} {layout(4, 8, 12)}",
    ),
]


def seconds_of(row, tflops, links=HIDDEN):
    _, ranks, sequences, _, flags = row
    flags += f" {COMMON} --ranks {ranks} --accumulate {sequences} --tflops {tflops} {links} --json"
    plan = json.loads(subprocess.check_output([sys.argv[1], "plan", *flags.split()]))
    return plan["step_estimate_ms"] / 1e3


def fit(row):
    """A step is close to linear in the time of a flop."""
    slow, quick = 550, 750
    longest, shortest = seconds_of(row, slow), seconds_of(row, quick)
    share = (row[3] - shortest) / (longest - shortest)
    return 1 / (share / slow + (1 - share) / quick)


def main():
    tflops = round(statistics.harmonic_mean([fit(ROWS[0]), fit(ROWS[2])]))
    print(f"--tflops {tflops}")
    print("model            GPUs  measured  estimate   error  with the default links")
    errors = []
    for row in ROWS:
        name, ranks, _, measured, _ = row
        step, ours = seconds_of(row, tflops), seconds_of(row, tflops, links="")
        errors.append(step / measured - 1)
        print(f"{name:15}{ranks:6}{measured:10.2f}{step:10.2f}{errors[-1]:+8.1%}{ours:10.2f}")
    assert max(map(abs, errors)) <= TOLERANCE, "an estimate is too far off"


if __name__ == "__main__":
    main()
