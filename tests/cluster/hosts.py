"""A cluster on this machine: each host is a network namespace with a name of its own.

`isolate` starts the script again in user, network, mount and process namespaces of its own. The
bridge lies there, so the hosts reach only each other, and whatever the script starts ends with it.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

# CMakeLists.txt tells CTest.
SKIPPED = 77
UNSHARE = ["unshare", "--map-root-user", "--net", "--uts", "--mount", "--pid", "--mount-proc"]
UNSHARE += ["--kill-child"]
# RFC 5737 keeps these addresses for examples.
SUBNET = "192.0.2"


def skip(reason):
    print(f"Skipped: {reason}")
    sys.exit(SKIPPED)


def run(command):
    subprocess.run(shlex.split(command), check=True)


def isolate(*probes):
    """Returns inside the namespaces. `probes` are further shell commands that must work there."""
    if os.environ.get("INGOT_TEST_ISOLATED") and os.getpid() == 1:
        return
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.environ["INGOT_TEST_ISOLATED"] = "1"
    if missing := [tool for tool in ("unshare", "ip", "tc", "mpirun") if not shutil.which(tool)]:
        sys.exit(f"{missing} must be installed; run scripts/install test long-cluster")
    needs = ["ip link add name hub type bridge", "ip link add name near type veth peer name far"]
    script = " && ".join([*needs, *probes])
    probe = subprocess.run([*UNSHARE, "sh", "-c", script], capture_output=True, text=True)
    if probe.returncode != 0:
        skip(f"this machine does not allow the test's network namespaces: {probe.stderr.strip()}")
    os.execvp("unshare", [*UNSHARE, sys.executable, *sys.argv])


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)


class Hosts:
    """They share the file system, as a cluster's hosts share a run's folder."""

    def __init__(self, folder, count):
        self.folder = folder
        self.names = [f"node{number}" for number in range(count)]
        self.holders = {}
        addresses = {name: f"{SUBNET}.{number + 1}" for number, name in enumerate(self.names)}
        lines = [f"{address} {name}\n" for name, address in addresses.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        run(f"mount --bind {shlex.quote(str(folder / 'hosts'))} /etc/hosts")
        run("ip link add name hub up type bridge")
        for name, address in addresses.items():
            self.add(name, address)

        # mpirun calls it as it would ssh: with a host, and the words of a shell command.
        self.agent = folder / "agent"
        cases = "".join(
            f'{name}) exec {shlex.join(self.on(name))} sh -c "$*" ;;\n' for name in self.names
        )
        self.agent.write_text(f"#!/bin/sh\nhost=$1\nshift\ncase $host in\n{cases}esac\nexit 255\n")
        self.agent.chmod(0o755)

    def add(self, name, address):
        # mpirun waits for a lost host until TCP gives up: after 13 s, in place of 15 minutes.
        script = f"hostname {name} && echo 5 >/proc/sys/net/ipv4/tcp_retries2"
        # Unlike BBR, Reno keeps a steady rate, and every kernel has it.
        script += " && echo reno >/proc/sys/net/ipv4/tcp_congestion_control"
        script += " && echo ready && exec sleep infinity"
        holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", script], stdout=subprocess.PIPE
        )
        assert holder.stdout.readline() == b"ready\n"
        self.holders[name] = holder
        run(f"ip link add name {name} up master hub type veth peer name eth0 netns {holder.pid}")
        for command in ("link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up"):
            subprocess.run([*self.on(name), "ip", *command.split()], check=True)

    def on(self, name):
        """The words that run what follows them on a host."""
        return ["nsenter", "--target", str(self.holders[name].pid), "--net", "--uts"]

    def mpirun(self, count, ranks_each=1):
        """The same for a job on the first `count` hosts."""
        settings = {
            "plm": "rsh",
            "plm_rsh_agent": self.agent,
            "ras": "^slurm",
            "oob_tcp_if_include": "eth0",
            "pml": "ob1",
            "btl": "self,vader,tcp",
            "btl_tcp_if_include": "eth0",
            "btl_vader_single_copy_mechanism": "none",
            "osc": "sm",
            # A rank in MPI_Abort waits for its launcher, which would pause twice between signals.
            "odls_base_sigkill_timeout": 0,
            # The hosts share one /tmp and one /dev/shm.
            "orte_tmpdir_base": self.folder,
            "btl_vader_backing_directory": self.folder,
        }
        slots = ",".join(f"{name}:{ranks_each}" for name in self.names[:count])
        words = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--host", slots]
        words += [word for key, value in settings.items() for word in ("--mca", key, str(value))]
        return [*self.on(self.names[0]), *words, "-n", str(count * ranks_each)]

    def cut(self, name):
        """Its packets vanish, and it is not told: its own link stays up."""
        run(f"ip link set {name} nomaster")

    def mend(self, name):
        run(f"ip link set {name} master hub")

    def throttle(self, megabits):
        """Limits what each host sends."""
        shape = f"qdisc replace dev eth0 root tbf rate {megabits}mbit burst 32k limit 4m"
        for name in self.names:
            subprocess.run([*self.on(name), "tc", *shape.split()], check=True)

    def bytes_sent(self, name):
        lines = Path(f"/proc/{self.holders[name].pid}/net/dev").read_text().splitlines()
        counters = next(line for line in lines if "eth0:" in line).split(":")[1].split()
        return int(counters[8])
