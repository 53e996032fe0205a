"""PyTorch's side of bench/suite.py. Each line of input describes a case that Ingot has just run.

It runs the twin on the same operands, and answers with a line: its time, or else an error.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from suite_cases import TWINS, Step

ROUNDS = 5
# Of the mean difference over the mean magnitude. A mean forgives the few elements that rounding
# puts on the other side of a kink.
TOLERANCE, RANDOM_TOLERANCE = 1e-3, 0.25
# A gradient that is zero but for rounding has no magnitude to compare with.
NOISE = 1e-6


def best_seconds(call: Callable[[], object], round_seconds: float) -> float:
    """The best mean time of a call in a round, after a round of warm-up."""
    means = []
    for _ in range(1 + ROUNDS):
        start, seconds, calls = time.perf_counter(), 0.0, 0
        while seconds < round_seconds:
            call()
            seconds, calls = time.perf_counter() - start, calls + 1
        means.append(seconds / calls)
    return min(means[1:])


class Twin:
    """Images are in PyTorch's order of axes, and in memory their channels come first or last."""

    def __init__(self, job: dict[str, Any], channels_last: bool) -> None:
        self.job, self.channels_last = job, channels_last
        self.image_ranks = {len(shape) for kind, _, shape in job["operands"] if kind == "image"}
        self.declared = {n.replace("/", "_"): (kind, shape) for kind, n, shape in job["operands"]}
        self.operands = {name: self.read(name, *its) for name, its in self.declared.items()}
        self.cotangent = self.operands.pop("cotangent", None)
        self.trained = {
            name: self.operands[name].requires_grad_()
            for name, (kind, _) in self.declared.items()
            if kind in ("tensor", "image", "parameter") and not job["forward_only"]
        }
        twin = TWINS[job["name"]]
        if isinstance(twin, Step) != job["steps"]:
            raise ValueError("only one side has an optimizer")
        self.forward = twin.forward if isinstance(twin, Step) else twin
        self.optimizer = (
            twin.optimizer([*self.trained.values()]) if isinstance(twin, Step) else None
        )
        self.operands |= job["settings"]

    def read(self, file: str, kind: str, shape: list[int]) -> Tensor:
        values = np.fromfile(Path(self.job["folder"]) / file, "i4" if kind == "indices" else "f4")
        x = torch.from_numpy(values).reshape(shape)
        if kind == "indices":
            return x.long()
        if x.dim() not in self.image_ranks:
            return x.clone()  # PyTorch's own memory is aligned.
        if kind == "parameter":  # A filter: [kernel..., inputs, outputs].
            x = x.movedim(-1, 0)
        if self.channels_last:
            return x.clone(memory_format=torch.contiguous_format).movedim(-1, 1)
        return x.movedim(-1, 1).clone(memory_format=torch.contiguous_format)

    def call(self) -> Tensor:
        for x in self.trained.values():
            x.grad = None
        result = self.forward(**self.operands)
        if self.trained:
            result.backward(self.cotangent)
        if self.optimizer:
            self.optimizer.step()
        return result

    def compare(self, name: str, own: Tensor, ingots: Tensor) -> None:
        if own.shape != ingots.shape:
            raise ValueError(f"{name} is {list(own.shape)}, but Ingot's {list(ingots.shape)}")
        magnitude = own.abs().mean()
        if self.job["random"]:
            error, bound = (ingots.abs().mean() - magnitude).abs(), RANDOM_TOLERANCE * magnitude
        else:
            # A scalar is a long sum, whose terms may cancel.
            noise = NOISE if own.dim() > 0 else TOLERANCE
            error, bound = (own - ingots).abs_().mean(), TOLERANCE * magnitude + noise
        if not error <= bound:
            raise ValueError(f"{name} differs by {error:.2g} at a magnitude of {magnitude:.2g}")

    def check(self) -> None:
        """Makes the first call. A step is compared by how much it changes each parameter."""
        result = self.call().detach()
        self.compare("the result", result.float(), self.read("result", "data", self.job["result"]))
        for name, x in self.trained.items():
            after = self.read(f"{name}.after", *self.declared[name])
            if not self.optimizer:
                self.compare(f"the gradient of {name}", x.grad, after)
                continue
            before = self.read(name, *self.declared[name])
            own, ingots = x.detach() - before, after - before
            unit = own.abs().mean()
            self.compare(f"the update of {name}", own / unit, ingots / unit)


def measure(job: dict[str, Any]) -> float:
    has_images = any(kind == "image" for kind, _, _ in job["operands"])
    times = []
    for channels_last in (False, True) if has_images else (False,):
        twin = Twin(job, channels_last)
        with torch.inference_mode(job["forward_only"]):
            twin.check()
            times.append(best_seconds(twin.call, job["round_seconds"]))
    return min(times)


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    print(json.dumps({"version": torch.__version__}), flush=True)
    for line in sys.stdin:
        try:
            print(json.dumps({"seconds": measure(json.loads(line))}), flush=True)
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            print(json.dumps({"error": repr(error)}), flush=True)


if __name__ == "__main__":
    main()
