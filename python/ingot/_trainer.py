import importlib
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Literal, Unpack

from ingot import _core
from ingot._batches import Batch, Feeder, Tensor
from ingot._core import Checkpoint, Evaluation, InputError, Program, StepResult
from ingot._options import StrPath, TrainerOptions, flags_of

Framework = Literal["torch", "numpy"]
# What PyTorch calls the hyperparameters that Ingot has other names for.
_NAMES = {"lr": "rate", "eps": "epsilon"}


def _library(framework: Framework | None) -> ModuleType:
    if framework not in ("torch", "numpy", None):
        raise InputError(f"the framework must be 'torch' or 'numpy', not {framework!r}")
    return importlib.import_module(framework or ("torch" if sys.modules.get("torch") else "numpy"))


class Trainer:
    """A program with its weights and its optimizer's state. Threads may share it, and take turns.

    A batch is a tuple of the module's arguments, or a mapping of its keyword arguments, with the
    example's shapes. Tensors come back as copies: PyTorch's if that has been imported, or else
    NumPy's, unless `framework` chooses.
    """

    def __init__(
        self,
        program: Program | StrPath,
        weights: StrPath | None = None,
        **options: Unpack[TrainerOptions],
    ) -> None:
        """For a saved program, which holds no weights; `weights` is as in `load_weights`."""
        flags = flags_of(options, TrainerOptions.__optional_keys__)
        self._program = program if isinstance(program, Program) else Program.load(program)
        self._feed = Feeder(self._program)
        self._core = _core.Trainer(self._program, flags)
        # A loop that feeds by the process's rank would be wrong under a layout that it did not ask
        # for, and shows by its number of micro-batches.
        self._micro_batches = None
        if self.layout and self.data_ranks < _core.world_size():
            self._micro_batches = int(self._program.metadata["run.accumulate"]) // self.data_ranks
        if weights is not None:
            self.load_weights(weights)

    @property
    def program(self) -> Program:
        return self._program

    @property
    def layout(self) -> str | None:
        """What layout="auto" has chosen, as flags."""
        return self._program.metadata.get(_core.CHOSEN_LAYOUT)

    @property
    def data_ranks(self) -> int:
        """How many groups of processes take different batches."""
        return self._program.data_ranks

    @property
    def data_rank(self) -> int:
        """This process's group. All its processes must be given the same batches."""
        return self._core.data_rank()

    @property
    def steps(self) -> int:
        """The steps so far, those of a loaded checkpoint too."""
        return self._core.steps()

    def step(self, batch: Batch, *, lr: float | None = None) -> StepResult:
        """One update. `lr` is the learning rate from this step on."""
        return self.accumulate([batch], lr=lr)

    def accumulate(self, micro_batches: Iterable[Batch], *, lr: float | None = None) -> StepResult:
        """One update from the gradients of several batches."""
        batches = [self._feed(batch) for batch in micro_batches]
        if self._micro_batches not in (None, len(batches)):
            raise InputError(
                f"under the chosen layout, {self.layout}, a step takes {self._micro_batches} "
                f"micro-batches on each process, not {len(batches)}; choose them by "
                "trainer.data_rank and trainer.data_ranks"
            )
        return self._core.step(batches, lr)

    def evaluate(self, batch: Batch) -> Evaluation:
        """The loss as after `module.eval()`. It changes nothing."""
        return self._core.evaluate(self._feed(batch))

    def predict(
        self, batch: Batch, *, framework: Framework | None = None
    ) -> dict[str | int, Tensor]:
        """The other outputs as after `module.eval()`, by their keys or positions.

        The batch needs only the inputs that they depend on.
        """
        if not self._program.outputs:
            raise InputError(
                "the program has nothing to predict: the module returns only its loss, or was "
                "compiled with predict=False"
            )
        library = _library(framework)
        return {
            int(name) if name.isdecimal() else name: library.from_dlpack(tensor)
            for name, tensor in self._core.predict(self._feed(batch)).items()
        }

    def gradient(self, key: str, *, framework: Framework | None = None) -> Tensor:
        """A parameter's gradient in the latest step, before clipping."""
        return _library(framework).from_dlpack(self._core.gradient(key))

    def state_dict(
        self, *, f32: bool = False, framework: Framework | None = None
    ) -> dict[str, Tensor]:
        """For `module.load_state_dict`, in the module's own types.

        With `f32`, and always in NumPy, floats are the float32 weights that training keeps.
        """
        library = _library(framework)
        tensors = self._core.state_dict(f32 or library.__name__ == "numpy")
        return {key: library.from_dlpack(tensor) for key, tensor in tensors.items()}

    def load_state_dict(self, state_dict: Mapping[str, Tensor], strict: bool = True) -> None:
        """Sets parameters and buffers. The optimizer's state stays."""
        self._core.load_state_dict(dict(state_dict), strict)

    def load_weights(self, path: StrPath, strict: bool = True) -> None:
        """The same from a .pt2 archive, a safetensors file or a checkpoint."""
        self._core.load_weights(path, strict)

    def save(self, path: StrPath, metadata: Mapping[str, str] | None = None) -> Checkpoint:
        """Writes a folder with all that the next steps depend on, whole or not at all."""
        return self._core.save(path, dict(metadata or {}))

    def load(self, path: StrPath) -> Checkpoint:
        """Goes on from a checkpoint, with its seed and hyperparameters."""
        return self._core.load(path)

    def hyperparameter(self, name: str) -> float:
        """One of "lr", "clip" and "weight_decay", or the optimizer's own, such as "beta1"."""
        return self._core.hyperparameter(_NAMES.get(name, name))

    def set_hyperparameter(self, name: str, value: float) -> None:
        """Compiles nothing."""
        self._core.set_hyperparameter(_NAMES.get(name, name), value)
