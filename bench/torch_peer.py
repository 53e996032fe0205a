"""Trains one workload in PyTorch. Forms: `eager` and `compile`, each also under bf16 autocast."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from peer_job import PeerJob
from torch_gpt import Gpt, adamw, clip_and_update
from torch_llama import Llama
from torch_lstm import Lstm
from torch_resnet import ResNet
from torch_vit import Vit
from workloads import LEARNING_RATE, ExportedShape, GptShape, LstmShape, ResNetShape, VitShape


def model_and_data(job: PeerJob) -> tuple[nn.Module, Tensor, Tensor]:
    """The inputs and the labels have a first axis of steps."""
    shape = job.shape
    if isinstance(shape, ExportedShape):
        raise TypeError(f"{shape} is imported_peer.py's")
    if isinstance(shape, LstmShape):
        times = (job.steps, shape.seq, shape.batch)
        return Lstm(shape), torch.randn(*times, shape.features), torch.randint(shape.classes, times)
    if isinstance(shape, ResNetShape | VitShape):
        images = torch.randn(job.steps, shape.batch, shape.image, shape.image, 3)
        labels = torch.randint(shape.classes, (job.steps, shape.batch))
        if isinstance(shape, VitShape):
            return Vit(shape), images, labels
        return ResNet(shape).to(memory_format=torch.channels_last), images.movedim(-1, 2), labels
    ids, labels = torch.randint(shape.vocab, (2, job.steps, shape.batch, shape.seq))
    model = Gpt(shape) if isinstance(shape, GptShape) else Llama(shape, job.is_compiled)
    return model, ids, labels


def compile_in_place(model: nn.Module, device: str) -> None:
    options = {"fullgraph": True, "dynamic": False}
    if isinstance(model, ResNet) or device != "cpu":
        model.compile(**options)
        return
    # Equal blocks share one compilation. On a CPU a call's overhead is nothing beside its work.
    for block in model.block:
        block.compile(**options)
    model.loss = torch.compile(model.loss, **options)  # type: ignore[method-assign, unused-ignore]


def start_job() -> PeerJob:
    job = PeerJob.from_command_line()
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    return job


def train(job: PeerJob, model: nn.Module, loss_of_step: Callable[[int], Tensor]) -> None:
    optimizer = adamw(model, LEARNING_RATE)

    def step(index: int) -> float:
        with torch.autocast(job.device, torch.bfloat16, enabled=job.is_bf16):
            loss = loss_of_step(index)
        loss.backward()
        clip_and_update(model, optimizer)
        return float(loss.item())

    job.run(step, sum(parameter.numel() for parameter in model.parameters()))


def main() -> None:
    job = start_job()
    model, inputs, labels = (part.to(job.device) for part in model_and_data(job))
    if job.is_compiled:
        compile_in_place(model, job.device)
    train(job, model, lambda index: model(inputs[index], labels[index]))


if __name__ == "__main__":
    main()
