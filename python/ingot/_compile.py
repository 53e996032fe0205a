import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from ingot import _core
from ingot._archives import Archives
from ingot._batches import Arguments, Batch
from ingot._optimizers import AdamW, Optimizer, rule_of
from ingot._options import Options, StrPath, TrainerOptions, flags_of
from ingot._trainer import Trainer

if TYPE_CHECKING:
    from torch.export import ExportedProgram
    from torch.nn import Module


def compile(
    model: "Module | ExportedProgram | StrPath",
    example: Batch = None,
    *,
    optimizer: Optimizer | None = AdamW(),  # noqa: B008 (it is immutable)
    evaluation: "bool | ExportedProgram | StrPath" = True,
    predict: bool = True,
    **options: Unpack[Options],
) -> Trainer:
    """Compiles a training step, and gives a trainer that starts from a copy of the weights.

    `model` is a module whose first output is the scalar loss, an export of one, or a .pt2 file.
    A module trains in the mode that it is in, and is left as it was.
    `example` is a batch, which fixes a module's shapes; an export has its shapes already.
    Without an `optimizer` the trainer only predicts, and no output need be a loss.
    `evaluation` is the same model exported after `eval()`, which `evaluate` and `predict` follow.
    For a module True makes that export, and False saves the time.
    Without `predict`, only the loss is compiled.
    """
    flags = flags_of(options, Options.__optional_keys__)
    if "accumulate" in options and options.get("layout") != "auto":
        raise TypeError("`accumulate` only tells layout='auto' what to choose for")
    _core.check_flags(flags)
    rule = None if optimizer is None else rule_of(optimizer)
    with ExitStack() as stack:
        if isinstance(model, str | os.PathLike):
            if not isinstance(evaluation, bool | str | os.PathLike):
                raise TypeError("beside a .pt2 file, `evaluation` must be a file too")
            archives = Archives(model, None if isinstance(evaluation, bool) else evaluation)
        else:
            from ingot._export import save_archives  # Only this needs PyTorch.

            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ingot-")))
            archives = save_archives(model, example, evaluation, folder)

        imported = _core.Import(
            archives.training, archives.evaluation, archives.has_distinct_tensors
        )
        arguments = archives.arguments or Arguments.named(imported.inputs)
        metadata = arguments.metadata()
        if archives.no_evaluation:
            metadata[_core.NO_EVALUATION] = archives.no_evaluation
        names = archives.outputs or [str(position) for position in range(imported.outputs)]
        predictions = dict(enumerate(names[: imported.outputs])) if predict else {}
        if rule is not None:
            predictions.pop(0, None)
        program = imported.compile(rule, predictions, flags, metadata)
        if imported.choice and _core.rank() == 0:
            print(imported.choice, file=sys.stderr)
        del imported

        own = {
            key: value for key, value in options.items() if key in TrainerOptions.__annotations__
        }
        return Trainer(program, archives.training, **cast("TrainerOptions", own))
