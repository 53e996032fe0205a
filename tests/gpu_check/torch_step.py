"""PyTorch's fastest step on a GPU. Usage: python3 torch_step.py MODEL MODE STEPS READY_FILE

The model is compiled under bf16 autocast, with its vocabulary padded to a multiple of 64 and the
faster of PyTorch's two attention kernels. The whole step, with clipping and fused AdamW, is one
CUDA graph. It creates READY_FILE once it has compiled, and is timed when its input closes.
The mode "cpu" runs the same step uncompiled, for a rehearsal. The model "llama-fp8" has the
linear layers of torch_fp8.py.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmark import shape_of
from torch_fp8 import multiply_in_fp8
from torch_gpt import Gpt, adamw, clip_and_update
from torch_llama import Llama
from workloads import LEARNING_RATE, GptShape, LlamaShape

Step = Callable[[], Tensor]


def captured(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def milliseconds(step: Step) -> float:
    start = time.perf_counter()
    if not step().isfinite():
        raise ArithmeticError("the result is not finite")
    return 1e3 * (time.perf_counter() - start)


def fastest_attention(shape: GptShape | LlamaShape) -> SDPBackend:
    groups = shape.kv_heads if isinstance(shape, LlamaShape) else shape.heads
    q, k, v = (
        torch.randn(shape.batch, shape.seq, heads, shape.width // shape.heads, device="cuda")
        .bfloat16()
        .transpose(1, 2)
        .requires_grad_()
        for heads in (shape.heads, groups, groups)
    )

    def attend() -> Tensor:
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return torch.autograd.grad(y, (q, k, v), y)[0][0, 0, 0, 0]

    def least_time(backend: SDPBackend) -> float:
        with sdpa_kernel(backend):
            attend()
            replay = captured(attend)
        return min(milliseconds(replay) for _ in range(200))

    return min([SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION], key=least_time)


def main() -> None:
    name, mode, steps, ready = sys.argv[1:]
    # Nobody reads the pipes while it compiles, and autotuning would fill them.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    with Path(ready).with_suffix(".log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())

    in_fp8 = name.endswith("fp8")
    if in_fp8 and not hasattr(torch, "_scaled_mm"):
        lack = f"PyTorch {torch.__version__} has no torch._scaled_mm"
        print(json.dumps({"absent": lack}), file=output, flush=True)
        return

    on_gpu = mode != "cpu"
    device = "cuda" if on_gpu else "cpu"
    shape = shape_of(name)
    padded = replace(shape, vocab=-(-shape.vocab // 64) * 64)
    if on_gpu:
        torch.cuda.set_stream(torch.cuda.Stream())  # a capture cannot meet the default stream
    with torch.device(device):
        model = Gpt(padded) if isinstance(padded, GptShape) else Llama(padded, is_static=True)
    if in_fp8:
        multiply_in_fp8(model)
    optimizer = adamw(model, LEARNING_RATE)
    batches = torch.randint(shape.vocab, (int(steps), 2, shape.batch, shape.seq), device=device)
    batch = batches[0].clone()
    attention = fastest_attention(shape) if on_gpu else SDPBackend.MATH

    def step() -> Tensor:
        with sdpa_kernel(attention), torch.autocast(device, torch.bfloat16, cache_enabled=False):
            loss: Tensor = model(*batch)
        loss.backward()
        clip_and_update(model, optimizer)
        return loss.detach()

    if on_gpu:
        for group in optimizer.param_groups:
            group["capturable"] = True
        model.compile(fullgraph=True, dynamic=False, mode=mode)
        for _ in range(3):
            step().item()
        torch.cuda.empty_cache()
    Path(ready).touch()
    sys.stdin.read()

    timed = captured(step) if on_gpu else step
    step_ms = []
    for fresh in batches:
        batch.copy_(fresh)
        step_ms.append(milliseconds(timed))
    setting = f"PyTorch {torch.__version__}, {attention.name}."
    print(json.dumps({"step_ms": step_ms, "setting": setting}), file=output, flush=True)


if __name__ == "__main__":
    main()
