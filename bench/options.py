"""The command line of bench/run."""

import argparse
from pathlib import Path

import machine
from engines import OURS, PEERS, peers_for
from locations import PEER_CODE, RESULTS
from workloads import RANDOM_NAMES, WORKLOADS, Workload, custom_workload, random_workloads

DESCRIPTION = "Times a training step in Ingot, PyTorch and JAX, and judges Ingot by its targets."
ENVIRONMENT_HELP = """environment: INGOT_BINARY names an ingot to time instead of building one;
INGOT_TORCH_PYTHON and INGOT_JAX_PYTHON name interpreters to use instead of installing the peers."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def shape(text: str) -> Workload:
    try:
        return custom_workload(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", description=DESCRIPTION, epilog=ENVIRONMENT_HELP
    )
    add = parser.add_argument
    add(
        "--workloads",
        nargs="+",
        choices=[*WORKLOADS, *RANDOM_NAMES],
        default=[],
        metavar="NAME",
        help="any of %(choices)s (default: all, unless --shape or --random is given)",
    )
    add(
        "--shape",
        type=shape,
        action="append",
        default=[],
        metavar="KEY=N,...",
        help="a GPT of your own: gpt-tiny with other layers, heads, width, vocab, seq, batch or"
        " dropout (repeatable)",
    )
    add(
        "--engines",
        nargs="+",
        choices=[*OURS, *PEERS],
        default=[*OURS, *peers_for(machine.has_native_bf16())],
        metavar="NAME",
        help="any of %(choices)s (default: all; a peer's bf16 only if the CPU has it)",
    )
    add(
        "--baseline",
        type=Path,
        metavar="INGOT",
        help="another build of ingot, whose f32 takes turns with this one's",
    )
    add("--threads", type=positive, default=len(machine.available_cpus()), help="default: all CPUs")
    add("--rounds", type=positive, default=1, help="times to measure it all, to even out noise")
    add("--steps", type=positive, help="timed steps in a process (default: by their flops)")
    add(
        "--random",
        type=positive,
        metavar="N",
        help="GPTs of odd sizes drawn at random (default: 3, unless workloads are named)",
    )
    add("--seed", type=int, help="of that draw (default: a new one, which is printed)")
    add(
        "--json",
        type=Path,
        default=RESULTS,
        metavar="FILE",
        help="the results so far; the tables (.md) and the chart (.svg) lie beside it"
        " (default: build/bench/results.json)",
    )
    add("--resume", action="store_true", help="measure only what that file lacks")
    add(
        "--again",
        action="store_true",
        help="measure the chosen engines on the chosen workloads anew, and keep the file's rest",
    )
    add(
        "--peer-cache",
        type=Path,
        default=PEER_CODE,
        metavar="DIR",
        help="where the peers keep compiled code; their compile times are reported only for what"
        " is not there yet (default: %(default)s)",
    )
    return parser.parse_args()


def chosen_workloads(options: argparse.Namespace, seed: int) -> list[Workload]:
    known = WORKLOADS | {each.name: each for each in random_workloads(len(RANDOM_NAMES), seed)}
    drawn = random_workloads(options.random or 0, seed)
    named = [known[name] for name in options.workloads] + options.shape + drawn
    return list(dict.fromkeys(named or known.values()))
