"""The optimizers, which are compiled into the step.

In each, `clip` is the largest global L2 norm of the gradients, and 0 turns clipping off.
"""

from dataclasses import KW_ONLY, asdict, dataclass

from ingot import _core


@dataclass(frozen=True)
class AdamW:
    """`torch.optim.AdamW`, with its defaults. Without `decay_vectors`, only matrices decay."""

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.01
    _: KW_ONLY
    decay_vectors: bool = True
    clip: float = 0.0


@dataclass(frozen=True)
class SGD:
    """`torch.optim.SGD`, with its defaults. Without `decay_vectors`, only matrices decay."""

    lr: float = 1e-3
    momentum: float = 0.0
    _: KW_ONLY
    weight_decay: float = 0.0
    decay_vectors: bool = True
    clip: float = 0.0


@dataclass(frozen=True)
class Muon:
    """Muon for the hidden layers' matrices, scaled to share `lr` with AdamW, which has the rest."""

    lr: float = 1e-3
    _: KW_ONLY
    momentum: float = 0.95
    weight_decay: float = 0.1
    clip: float = 0.0


Optimizer = AdamW | SGD | Muon


def rule_of(optimizer: Optimizer) -> _core.Optimizer:
    match optimizer:
        case AdamW():
            return _core.adamw(**asdict(optimizer))
        case SGD():
            return _core.sgd(**asdict(optimizer))
        case Muon():
            return _core.muon(**asdict(optimizer))
    kind = type(optimizer)
    raise TypeError(
        f"the optimizer must be ingot.AdamW, ingot.SGD or ingot.Muon, not {kind.__module__}."
        f"{kind.__name__}: it is compiled into the step"
    )
