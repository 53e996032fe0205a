"""The timeline's estimate against steps measured on two CPU ranks, each on a host of its own.

Usage: measured_steps.py INGOT [LAYOUT...]. It needs two idle cores. The kernels' rates come from a
profile of one rank, and the link's from a plain TCP connection. No measured layout enters them.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hosts import SUBNET, Hosts, isolate, skip

MODEL = """--model llama-tiny --set layers=4 --set width=256 --set heads=4 --set kv_heads=4
    --set hidden=768 --seq 256 --threads 1"""
MEGABITS = 800
# Every step has 16 sequences.
LAYOUTS = {
    "pipeline": "--batch 1 --accumulate 16 --pipeline-parallel 2",
    "bubble": "--batch 16 --accumulate 1 --pipeline-parallel 2",
    "zero1": "--batch 2 --accumulate 8 --zero 1 --reduction native",
    "zero3": "--batch 2 --accumulate 8 --zero 3",
    "tensor": "--batch 2 --accumulate 8 --tensor-parallel 2",
}
CALIBRATION = "--batch 2 --accumulate 8"
STEPS = 6
TOLERANCE = 0.15

ADDRESS = (f"{SUBNET}.2", 5000)
# The bytes of a swap, and the number of swaps: for the latency, and for the bandwidth.
SWAPS = [(1, 200), (4 << 20, 20)]


def time_swaps(peer):
    """Both ends send at once, as ranks do, and so each one's data holds up its acknowledgements."""
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    inbox, outbox = (memoryview(bytearray(SWAPS[1][0])) for _ in range(2))

    def seconds_of(size):
        start = time.perf_counter()
        sending = sender.submit(peer.sendall, outbox[:size])
        peer.recv_into(inbox, size, socket.MSG_WAITALL)
        sending.result()
        return time.perf_counter() - start

    with ThreadPoolExecutor(1) as sender:
        short, long = (statistics.mean(map(seconds_of, [size] * count)) for size, count in SWAPS)
    return {"--network-bandwidth": SWAPS[1][0] / long / 1e9, "--network-latency": short * 1e6}


def answer():
    with socket.create_server(ADDRESS) as server:
        print("ready", flush=True)
        time_swaps(server.accept()[0])


def ask():
    print(json.dumps(time_swaps(socket.create_connection(ADDRESS))))


def link_rates(hosts):
    script = [sys.executable, "-B", Path(sys.path[0], "measured_steps.py")]
    with subprocess.Popen([*hosts.on("node1"), *script, "answer"], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        return json.loads(subprocess.check_output([*hosts.on("node0"), *script, "ask"]))


def output_of(words, flags):
    result = subprocess.run([*words, *f"{MODEL} {flags}".split()], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def kernel_rates(ingot):
    """Kernels without products give the bandwidth, and the others' remaining time their rates."""
    output_of([ingot, "train"], f"{CALIBRATION} --data random --steps 3 --profile one.json")
    kinds = json.loads(Path("one.json").read_text())["ingot"]["kinds"]

    def sums(is_chosen):
        rows = [row for row in kinds if is_chosen(row["kind"])]
        return [sum(row[key] for row in rows) for key in ("ms", "flops", "bytes")]

    milliseconds, _, moved = sums(lambda kind: kind not in ("matmul", "attention"))
    bandwidth = moved / milliseconds
    # The kernels' times include their launches.
    rates = {"--memory-bandwidth": bandwidth / 1e6, "--launch-latency": 1e-3}
    for flag, kind in (("--f32-tflops", "matmul"), ("--attention-tflops", "attention")):
        milliseconds, flops, moved = sums(kind.__eq__)
        rates[flag] = flops / (milliseconds - moved / bandwidth) / 1e9
    return rates


def measure(ingot, hosts, name):
    """The median, after a first step that touches the memory."""
    flags = f"{LAYOUTS[name]} --data random --steps {STEPS} --log {name}.log"
    output_of([*hosts.mpirun(2), ingot, "train"], flags)
    lines = [json.loads(line) for line in Path(f"{name}.log").read_text().splitlines()]
    return statistics.median([line["step_ms"] for line in lines if "step_ms" in line][1:])


def main():
    if len(os.sched_getaffinity(0)) < 2:
        skip("two ranks need two cores to be timed")
    isolate("tc qdisc add dev near root tbf rate 1mbit burst 32k limit 1m")
    ingot = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.setdefault("INGOT_CACHE_DIR", f"{folder}/cache")
        hosts = Hosts(Path(folder), 2)
        hosts.throttle(MEGABITS)
        trials = [{**kernel_rates(ingot), **link_rates(hosts)} for _ in range(3)]
        # Noise only adds time.
        rates = {
            flag: (min if "latency" in flag else max)(trial[flag] for trial in trials)
            for flag in trials[0]
        }
        cluster = " ".join(f"{flag} {value:.4g}" for flag, value in rates.items())
        print(f"{cluster}\nlayout    measured  estimate   error  compute  exposed     idle")
        steps, errors = [], []
        for name in sys.argv[2:] or LAYOUTS:
            flags = f"{LAYOUTS[name]} --ranks 2 --gpus-per-node 1 {cluster} --json"
            plan = json.loads(output_of([ingot, "plan"], flags))
            steps.append(measure(ingot, hosts, name))
            errors.append(plan["step_estimate_ms"] / steps[-1] - 1)
            parts = [plan[f"{part}_estimate_ms"] for part in ("compute", "exposed", "idle")]
            print(
                f"{name:9}{steps[-1]:9.0f}{plan['step_estimate_ms']:10.0f}{errors[-1]:+8.1%}"
                + "".join(f"{part:9.0f}" for part in parts)
            )
        assert max(map(abs, errors)) <= TOLERANCE, "an estimate is too far off"
        assert sys.argv[2:] or max(steps) >= 2 * min(steps), "the steps are too much alike"


if __name__ == "__main__":
    {"answer": answer, "ask": ask}.get(sys.argv[1], main)()
