"""Trains a model of imported_models.py in PyTorch, in one of torch_peer.py's forms."""

import torch
from torch import Tensor

from imported_models import MODELS, Model
from torch_peer import start_job, train
from workloads import ExportedShape


def compile_in_place(model: Model) -> None:
    module = model.module
    if not model.has_equal_layers:
        module.compile(dynamic=False)
        return
    # Equal layers share one compilation. On a CPU a call's overhead is nothing beside its work.
    layers = [each for each in module.modules() if type(each).__name__ in module._no_split_modules]
    if not layers:
        raise TypeError(f"{type(module).__name__} names none of its layers")
    for layer in layers:
        layer.compile(dynamic=False)
    module.loss_function = torch.compile(module.loss_function, dynamic=False)


def main() -> None:
    job = start_job()
    if not isinstance(job.shape, ExportedShape):
        raise TypeError(f"{job.shape} is not exported")
    model = MODELS[job.shape.model]()
    module, batch = model.module.train(), model.batch
    if model.has_feature_maps:
        module.to(memory_format=torch.channels_last)
        batch["pixel_values"] = batch["pixel_values"].to(memory_format=torch.channels_last)
    if job.is_compiled:
        compile_in_place(model)

    def loss_of_step(_: int) -> Tensor:
        result = module(**batch)
        return result if isinstance(result, Tensor) else result.loss

    train(job, module, loss_of_step)


if __name__ == "__main__":
    main()
