"""Times the same models in Ingot and under torch.compile."""

import importlib.util
import json
import statistics
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path

from processes import (
    BUNDLE,
    RUNNER,
    Process,
    StageError,
    UnavailableError,
    finish,
    kill,
    run,
    start,
)
from workloads import GptShape, LlamaShape

FAMILIES = {"gpt": GptShape, "llama": LlamaShape}
PEERS = {"torch": ["gpt", "llama"], "torch-fp8": ["llama-fp8"]}  # the models of each stage
MODES = ["default", "max-autotune-no-cudagraphs"]  # the peer captures a graph of its own
# A GPU at its power limit runs its first second faster, and then varies its clock from step to
# step. So the time is the mean over some seconds, after that one.
WARMUP_STEPS = 50
TIMED_STEPS = 150
REHEARSED_STEPS = 2


def family_of(model: str) -> str:
    return model.partition("-")[0]


def shape_of(model: str) -> GptShape | LlamaShape:
    shape: GptShape | LlamaShape = FAMILIES[family_of(model)](
        **json.loads((BUNDLE / f"benchmark/{model}.json").read_text())
    )
    return shape


class Benchmark(AbstractContextManager["Benchmark"]):
    def __init__(self, simulated: bool) -> None:
        self.simulated = simulated
        self.timed_steps = REHEARSED_STEPS if simulated else TIMED_STEPS
        self.steps = str(self.timed_steps + (1 if simulated else WARMUP_STEPS))
        self.scratch = tempfile.TemporaryDirectory()
        self.peers: dict[tuple[str, str], Process] = {}
        self.torch_ms: dict[str, float] = {}  # by model, in its fastest mode
        self.own_ms: dict[str, float] = {}  # by model, with Ingot's own kernels as they are

    def __exit__(self, *_: object) -> None:
        for peer in self.peers.values():
            kill(peer)
        self.scratch.cleanup()

    def summarize(self, model: str, step_ms: list[float]) -> tuple[float, str]:
        timed = step_ms[-self.timed_steps :]
        mean = statistics.mean(timed)
        return mean, (
            f"{mean:.2f} ms a step (the mean of {len(timed)}, from {min(timed):.2f} to "
            f"{max(timed):.2f}), {shape_of(model).flops / mean / 1e9:.3g} TFLOP/s."
        )

    def start_peers(self, stage: str) -> None:
        """They compile at once, and then each waits for its turn."""
        # PyTorch cannot use the simulated GPU, so a rehearsal only shows that the peer starts.
        modes = ["cpu"] if self.simulated else MODES
        for model in PEERS[stage] if importlib.util.find_spec("torch") else []:
            for mode in modes if (BUNDLE / f"benchmark/{model}.json").exists() else []:
                arguments = [model, mode, self.steps, str(self.ready_file(model, mode))]
                self.peers[model, mode] = start(
                    [sys.executable, str(BUNDLE / "torch_step.py"), *arguments]
                )

    def ready_file(self, model: str, mode: str) -> Path:
        return Path(self.scratch.name) / f"{model}-{mode}"

    def time_torch(self, stage: str, seconds: float) -> str:
        if not importlib.util.find_spec("torch"):
            raise UnavailableError("this Python has no PyTorch")
        own = {key: peer for key, peer in self.peers.items() if key[0] in PEERS[stage]}
        if not own:
            raise UnavailableError("fp8 needs a bundle for sm_89 or later")
        deadline = time.monotonic() + seconds
        turns = 15 * len(self.peers)  # seconds
        for key, peer in self.peers.items():
            while peer.poll() is None and not self.ready_file(*key).exists():
                if time.monotonic() > deadline - turns:
                    kill(peer)
                time.sleep(0.2)
        lines, has_failed = [], False
        for (model, mode), peer in own.items():
            try:
                result = json.loads(finish(peer, deadline - time.monotonic()).splitlines()[-1])
                if "absent" in result:
                    raise UnavailableError(result["absent"])
                mean, summary = self.summarize(model, result["step_ms"])
                lines.append(f"- {model}, {mode}: {summary} {result['setting']}")
                if not self.simulated:
                    self.torch_ms[model] = min(mean, self.torch_ms.get(model, mean))
            except StageError as error:
                log = self.ready_file(model, mode).with_suffix(".log")
                ending = log.read_text(errors="replace")[-2000:] if log.exists() else ""
                lines.append(f"- {model}, {mode}: {error}\n\n```\n{ending}```")
                has_failed = True
        if has_failed:
            raise StageError("\n".join(lines))
        return "\n".join(lines)

    def time_ingot(self, seconds: float, folder: str = "benchmark") -> str:
        programs = sorted(BUNDLE.glob(f"{folder}/*.ingot"))
        return "\n\n".join(self.time_program(each, seconds / len(programs)) for each in programs)

    def time_tuned(self, seconds: float) -> str:
        """The comparison stores its choices, and the timing then takes those."""
        deadline = time.monotonic() + seconds
        programs = sorted(BUNDLE.glob("benchmark/*.ingot"))
        comparison = [RUNNER, "--tune", "compare", *map(str, [BUNDLE / "text.txt", *programs])]
        parts = [run(comparison, seconds)]
        parts += [
            self.time_program(program, deadline - time.monotonic(), tunes=True)
            for program in programs
        ]
        return "\n\n".join(parts)

    def try_variants(self, variants: list[Path], seconds: float) -> str:
        """Each is a folder with edited kernels, as MODEL/KERNEL.cu. A wrong one is not timed."""
        if not variants:
            raise UnavailableError("--variants names none")
        deadline = time.monotonic() + seconds
        parts, has_failed = [], False
        for variant in variants:
            models = sorted({kernel.parent.name for kernel in variant.glob("*/*.cu")})
            if not models:
                raise StageError(f"{variant} has no MODEL/KERNEL.cu.")
            for model in models:
                try:
                    text = self.try_variant(variant / model, deadline)
                except StageError as error:
                    text, has_failed = str(error), True
                parts.append(f"### {variant / model}\n\n{text}")
        if has_failed:
            raise StageError("\n\n".join(parts))
        return "\n\n".join(parts)

    def try_variant(self, kernels: Path, deadline: float) -> str:
        original = BUNDLE / f"benchmark/{kernels.name}.ingot"
        program = Path(tempfile.mkdtemp(dir=self.scratch.name)) / original.name
        program.with_suffix(".twin").symlink_to(original.with_suffix(".twin"))
        commands: list[list[str | Path]] = [
            [sys.executable, BUNDLE / "variants.py", original, program, *kernels.glob("*.cu")],
            [RUNNER, "compare", BUNDLE / "text.txt", program],
        ]
        parts = [run([*map(str, command)], deadline - time.monotonic()) for command in commands]
        return "\n".join([*parts, self.time_program(program, deadline - time.monotonic())])

    def time_program(self, program: Path, seconds: float, tunes: bool = False) -> str:
        model = program.stem
        flags = ["--tune"] if tunes else []
        times = json.loads(run([RUNNER, *flags, "time", str(program), self.steps], seconds))
        mean, summary = self.summarize(model, times["step_ms"])
        if program.parent == BUNDLE / "benchmark" and not tunes:
            self.own_ms[model] = mean
        elif model in self.own_ms:
            summary += f" The stage `ingot` took {self.own_ms[model]:.2f} ms."
        if torch_ms := self.torch_ms.get(family_of(model)):
            summary += f" That is {torch_ms / mean:.2f} times PyTorch's best speed in bf16."
        if model != family_of(model) and (torch_ms := self.torch_ms.get(model)):
            summary += f" It is {torch_ms / mean:.2f} times PyTorch's best speed in fp8."
        kernels = sorted(times["kernels"], key=lambda kernel: -kernel["ms"])
        total = sum(kernel["ms"] for kernel in kernels)
        return "\n".join(
            [
                f"### {model}: {shape_of(model)}\n",
                f"{summary} It allocates {times['peak_bytes'] / 2**30:.3g} GiB. The roofline "
                f"estimate for the {times['roofline_gpu']} is "
                f"{times['roofline_estimate_ms']:.3g} ms.\n",
                f"With events around each launch, its kernels take {total:.2f} ms:\n",
                "| Kernel | Launches | ms | Share | TFLOP/s | TB/s |\n|---|---|---|---|---|---|",
                *(
                    f"| {k['name']} | {k['launches']:.3g} | {k['ms']:.3f} | "
                    f"{k['ms'] / total:.1%} | "
                    f"{k['flops'] / k['ms'] / 1e9:.0f} | {k['bytes'] / k['ms'] / 1e9:.2f} |"
                    for k in kernels
                    if k["ms"] > 0
                ),
            ]
        )
