"""transformers on PyTorch: in f64 for the truth, and in f32 or under autocast for the yardstick."""

import functools
import hashlib
import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ingot-dev" / "oracle"
TYPES = {"f64": torch.float64, "f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


class StayInF64(TorchFunctionMode):
    """transformers computes norms, softmaxes and rotary angles in f32, even in a model of f64."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is torch.Tensor.float:
            return args[0].double()

        def widen(x: Any) -> Any:
            return torch.float64 if x is torch.float32 else x

        return func(*map(widen, args), **{key: widen(x) for key, x in (kwargs or {}).items()})


class MultiplyInF32(TorchDispatchMode):
    """Runs a 16-bit matmul by the f32 kernel, and rounds its result, as a tensor core does.

    Autocast still decides every rounding. PyTorch's own 16-bit kernels are very slow on a CPU that
    lacks such instructions.
    """

    PRODUCTS = (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.bmm)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func.overloadpacket in self.PRODUCTS and args[0].element_size() == 2:
            return func(*(x.float() for x in args), **(kwargs or {})).to(args[0].dtype)
        return func(*args, **(kwargs or {}))


def load(folder: Path, precision: str = "f32", attention: str = "sdpa") -> Any:
    """The model without dropout. Its weights are f32, unless the precision is f64."""
    model, report = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float64 if precision == "f64" else torch.float32,
        attn_implementation=attention,
        output_loading_info=True,
        trust_remote_code=False,
    )
    assert not report["missing_keys"], f"{folder} lacks {report['missing_keys']}"
    return model


def arithmetic_of(precision: str) -> AbstractContextManager[Any]:
    stack = ExitStack()
    if precision == "f64":
        stack.enter_context(StayInF64())
    elif precision != "f32":
        stack.enter_context(torch.autocast("cpu", TYPES[precision]))
        stack.enter_context(MultiplyInF32())
    return stack


def logits_of(model: Any, precision: str, tokens: torch.Tensor, seq: int) -> torch.Tensor:
    """[tokens - 1, vocabulary], over consecutive windows, in the type of the weights."""
    with arithmetic_of(precision):
        logits = model(tokens[:-1].view(-1, seq), use_cache=False).logits
    return logits.flatten(0, 1).to(model.dtype)


def losses_of(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits, tokens[1:], reduction="none")


def rms(x: torch.Tensor) -> float:
    return x.double().square().mean().sqrt().item()


def cached(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps a result, as JSON, while the arguments, the libraries and the code stay the same."""

    @functools.wraps(function)
    def wrapper(*arguments: object) -> Any:
        sources = [Path(file).read_text() for file in (__file__, function.__code__.co_filename)]
        versions = [torch.__version__, transformers.__version__]
        key = repr([function.__name__, arguments, sources, versions])
        file = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
        if not file.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            part = file.with_suffix(f".{os.getpid()}")
            part.write_text(json.dumps(function(*arguments)))
            part.rename(file)
        return json.loads(file.read_text())

    return wrapper
