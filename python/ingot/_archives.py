from dataclasses import dataclass

from ingot._batches import Arguments
from ingot._options import StrPath


@dataclass
class Archives:
    """A model as .pt2 files, with what only Python knows of it."""

    training: StrPath
    evaluation: StrPath | None = None
    arguments: Arguments | None = None
    # The paths of the tensors that `forward` returns.
    outputs: list[str] | None = None
    # Why the training export cannot stand in for one in evaluation mode.
    no_evaluation: str | None = None
    # No tensor stood twice in the example.
    has_distinct_tensors: bool = False
