"""Fine-tunes published models through the Python package, and compares with PyTorch in f64."""

import argparse
import sys

import transformers

import ingot
from exporting import no_layer_dropped
from published_models import BATCHES, MODELS, STEPS, evaluate, load, pytorch_losses, rate_of

FACTOR = 2


def our_losses(name: str) -> list[float]:
    """Each step's, and then PyTorch's evaluation of the weights that were loaded back."""
    module, batches = load(name)
    optimizer = ingot.AdamW(rate_of(name))
    with no_layer_dropped():
        trainer = ingot.compile(
            module, batches[0], optimizer=optimizer, evaluation=False, predict=False
        )
    losses = [trainer.step(batches[step % BATCHES]).loss for step in range(STEPS)]
    module.load_state_dict(trainer.state_dict())
    return [*losses, evaluate(module, batches[0], "f32")]


def passes(name: str) -> bool:
    """One step's error can be near zero by luck, so the worst counts on both sides."""
    exact = pytorch_losses(name, "f64")
    ours, theirs = (
        [abs(loss - truth) for loss, truth in zip(losses, exact, strict=True)]
        for losses in (our_losses(name), pytorch_losses(name, "f32"))
    )
    is_close = all(error <= FACTOR * max(theirs) for error in ours)
    verdict = "ok" if is_close else "FAILED"
    print(
        f"{verdict:7} {name}: from {exact[0]:.2f} to {exact[STEPS - BATCHES]:.2f}"
        f" on one batch; up to {max(ours[:-1]):.1e} from f64, and {ours[-1]:.1e} when loaded back;"
        f" PyTorch's f32 {max(theirs[:-1]):.1e} and {theirs[-1]:.1e}",
        flush=True,
    )
    return is_close


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", choices=MODELS, metavar="MODEL", help="%(choices)s")
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    verdicts = [passes(name) for name in parser.parse_args().models or MODELS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
