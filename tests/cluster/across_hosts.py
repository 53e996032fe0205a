"""A job on three hosts has the bits of one rank, ends when a link is cut, and resumes on two.

Usage: across_hosts.py INGOT zero|nodes|pipeline
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hosts import Hosts, isolate, wait_until

TRAIN = """train --set layers=3 --set heads=2 --set width=48 --set dropout=0.2 --seq 16 --batch 2
    --data text.txt --accumulate 12 --threads 1 --lr 0.01 --min-lr 0.01 --val-fraction 0.01"""
# The ranks on each host, and the flags for so many hosts.
LAYOUTS = {
    "zero": (1, "--zero 3"),
    "nodes": (2, "--zero 2 --gpus-per-node 2"),
    "pipeline": (1, "--pipeline-parallel {hosts}"),
}
TIMEOUT = 5
# For a step that was under way, and for a process to exit.
GRACE = 1
# Each rank leaves its host and its process id in a file.
ANNOUNCE = ["sh", "-c", 'echo "$(hostname) $$" >"rank.$OMPI_COMM_WORLD_RANK"; exec "$@"', "-"]


def steps_of(run):
    """The whole lines of the log, without their times."""
    log = Path(f"{run}.log")
    lines = [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []
    return [{**line, "step_ms": 0} for line in lines if "loss" in line]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Jobs:
    def __init__(self, ingot, hosts, layout):
        self.ingot = ingot
        self.hosts = hosts
        self.ranks_each, self.flags = LAYOUTS[layout]

    def command(self, count, run, flags):
        """For a job on `count` hosts; for 0, a single rank without mpirun."""
        words = f"{TRAIN} --out {run} --log {run}.log --resume {flags}".split()
        if count == 0:
            return [self.ingot, *words]
        launcher = self.hosts.mpirun(count, self.ranks_each)
        return [*launcher, *ANNOUNCE, self.ingot, *words, *self.flags.format(hosts=count).split()]

    def train(self, count, run, steps):
        subprocess.run(self.command(count, run, f"--steps {steps}"), check=True, timeout=300)

    def ranks(self, count):
        """The host and the process of each rank of the latest job."""
        return [Path(f"rank.{rank}").read_text().split() for rank in range(count * self.ranks_each)]

    def weights_of(self, run):
        folder = tempfile.mkdtemp(dir=".")
        subprocess.run([self.ingot, "export", "--weights", run, "-o", folder], check=True)
        return Path(folder, "model.safetensors").read_bytes()

    def check_against_one_rank(self, run, steps):
        self.train(0, f"{run}-alone", steps)
        assert len(steps_of(run)) == steps
        assert steps_of(run) == steps_of(f"{run}-alone"), "the logs differ"
        assert self.weights_of(run) == self.weights_of(f"{run}-alone"), "the weights differ"


def check_whole_run(jobs):
    hosts, steps = jobs.hosts, 5
    jobs.train(3, "whole", steps)
    assert [host for host, _ in jobs.ranks(3)[:: jobs.ranks_each]] == hosts.names
    # In each step a host sends at least one micro-batch's activations, of 6 KiB, twelve times.
    assert all(hosts.bytes_sent(name) > steps * 12 * 6144 for name in hosts.names)
    jobs.check_against_one_rank("whole", steps)


def check_cut(jobs, name):
    """Lets the run go on for a few steps, and then cuts a host off."""
    logged = len(steps_of("broken"))
    flags = f"--steps 1000000 --save-every 2 --timeout {TIMEOUT}"
    with Path("errors").open("w") as errors:
        job = subprocess.Popen(jobs.command(3, "broken", flags), stderr=errors)
    wait_until(lambda: job.poll() is not None or len(steps_of("broken")) > logged + 4, "steps")
    processes = [process for _, process in jobs.ranks(3)]
    assert all(map(is_running, processes)), Path("errors").read_text()

    jobs.hosts.cut(name)
    start = time.monotonic()
    wait_until(lambda: not any(map(is_running, processes)), "the ranks to end", TIMEOUT + GRACE)
    ended = time.monotonic() - start
    # A scheduler can start the job again only once mpirun has returned.
    status = job.wait(timeout=60)
    returned = time.monotonic() - start
    print(f"Without {name} the ranks ended after {ended:.1f} s, and mpirun after {returned:.1f} s.")
    assert status == 1, status
    assert f"has waited {TIMEOUT} s for rank" in Path("errors").read_text()
    jobs.hosts.mend(name)


def main():
    isolate()
    ingot = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.setdefault("INGOT_CACHE_DIR", f"{folder}/cache")
        Path("text.txt").write_text("".join(f"{n} squared is {n * n}.\n" for n in range(3000)))
        jobs = Jobs(ingot, Hosts(Path(folder), 3), sys.argv[2])
        check_whole_run(jobs)
        # The first host has mpirun, and the rank that logs.
        for name in ("node0", "node2"):
            check_cut(jobs, name)

        steps = len(steps_of("broken")) + 3
        checkpoint = subprocess.check_output([ingot, "inspect", "--json", "broken"])
        assert 4 <= json.loads(checkpoint)["step"] < steps
        jobs.train(2, "broken", steps)
        jobs.check_against_one_rank("broken", steps)


if __name__ == "__main__":
    main()
