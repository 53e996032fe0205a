"""Trains PyTorch modules as compiled programs.

trainer = ingot.compile(module, example_batch, optimizer=ingot.AdamW(3e-4), precision="bf16")
for batch in loader:
    print(trainer.step(batch).loss)
module.load_state_dict(trainer.state_dict())
"""

from ingot._compile import compile
from ingot._core import (
    Checkpoint,
    DamageError,
    DivergenceError,
    Error,
    Evaluation,
    InputError,
    Plan,
    Program,
    StepResult,
    rank,
    world_size,
)
from ingot._core import version as __version__
from ingot._optimizers import SGD, AdamW, Muon
from ingot._trainer import Trainer

__all__ = [
    "SGD",
    "AdamW",
    "Checkpoint",
    "DamageError",
    "DivergenceError",
    "Error",
    "Evaluation",
    "InputError",
    "Muon",
    "Plan",
    "Program",
    "StepResult",
    "Trainer",
    "__version__",
    "compile",
    "rank",
    "world_size",
]
