"""Trains one workload in PyTorch. Forms: `eager`, `compile` and `compile-bf16` (autocast)."""

import torch

from peer_job import PeerJob
from torch_gpt import Gpt, adamw, clip_and_update
from workloads import LEARNING_RATE


def main() -> None:
    job = PeerJob.from_command_line()
    shape = job.shape
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    model = Gpt(shape).to(job.device)
    optimizer = adamw(model, LEARNING_RATE)
    forward = model if job.form == "eager" else torch.compile(model, fullgraph=True, dynamic=False)
    size = (2, job.steps, shape.batch, shape.seq)
    ids, labels = torch.randint(shape.vocab, size, device=job.device)

    def step(index: int) -> float:
        with torch.autocast(job.device, torch.bfloat16, enabled=job.form == "compile-bf16"):
            loss = forward(ids[index], labels[index])
        loss.backward()
        clip_and_update(model, optimizer)
        return float(loss.item())

    job.run(step)


if __name__ == "__main__":
    main()
