"""What the suite's models have in common: a module whose first output is its loss, and a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

BATCH, SEQ, VOCAB, CLASSES = 3, 12, 96, 5
LENGTHS = (12, 9, 5)
IGNORED = -100


@dataclass
class Case:
    module: nn.Module
    batch: dict[str, Tensor]


Builder = Callable[[], Case]


class WithLoss(nn.Module):
    """For a model that computes no loss of its own."""

    def __init__(self, model: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, **batch: Tensor) -> Tensor:
        return self.loss(self.model, **batch)


def with_loss(model: nn.Module, loss: Callable[..., Tensor], **batch: Tensor) -> Case:
    return Case(WithLoss(model, loss), batch)


def classes(*shape: int) -> Tensor:
    """One label of the batch is ignored."""
    labels = torch.randint(CLASSES, shape or (BATCH,))
    labels.view(-1)[1] = IGNORED
    return labels


def classifier(model: nn.Module, *shape: int, smoothing: float = 0.0) -> Case:
    def loss(model, images, labels):
        return functional.cross_entropy(model(images), labels, label_smoothing=smoothing)

    return with_loss(model, loss, images=torch.randn(4, *shape), labels=classes(4))


def is_real(seq: int = SEQ, lengths: tuple[int, ...] = LENGTHS) -> Tensor:
    """[batch, seq]: false in the padding at each row's end."""
    return torch.arange(seq) < torch.tensor(lengths)[:, None]


@torch.no_grad()
def perturb(module: nn.Module) -> None:
    """Zero biases, unit gains and near-uniform attention would hide faults."""
    for weight in module.parameters():
        fan_in = max(weight[0].numel(), 4) if weight.ndim > 1 else 25
        weight += torch.randn_like(weight) * 0.5 / fan_in**0.5
    for name, buffer in module.named_buffers():
        if name.endswith(("running_mean", "running_var")):
            buffer += 0.2 * torch.rand_like(buffer)


def built(builder: Builder) -> Case:
    """In training mode, without dropout."""
    torch.manual_seed(0)
    case = builder()
    for layer in case.module.train().modules():
        if isinstance(layer, nn.Dropout | nn.Dropout2d):
            layer.p = 0.0
    perturb(case.module)
    return case
