"""bf16 and f16: the loss against f32's, and logits and gradients against those of autocast."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from oracle import MultiplyInF32, load, logits_of, losses_of, rms
from session import Sample, Session

TEXT = Path(__file__).with_name("prose.txt")
# Ingot's bits do not depend on the CPU, so these need no yardstick.
LOSS_BOUNDS = {"f16": 0.002, "bf16": 0.02}
# Times the error of autocast, which keeps the residual stream in fp32.
FACTORS = {"rounded": 3.0, "fp32": 1.5}
FIRST_LOSS_SCALE = 65536


def check_half_loss(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, Sample(TEXT, seq=128, windows=3))
    exact = session.evaluate(folder)
    errors = {p: session.evaluate(folder, "--precision", p) - exact for p in LOSS_BOUNDS}
    found = f"loss {exact:.4f} in f32, " + ", ".join(
        f"{error:+.4f} in {p} (bound {LOSS_BOUNDS[p]})" for p, error in errors.items()
    )
    assert all(abs(error) <= LOSS_BOUNDS[p] for p, error in errors.items()), found
    return found


@dataclass
class Step:
    logits: torch.Tensor
    gradients: list[torch.Tensor]

    def errors(self, exact: "Step") -> tuple[float, float]:
        """The RMS errors of the logits and of all gradients together, over their own RMS."""
        pairs = list(zip(self.gradients, exact.gradients, strict=True))
        wrong = sum((a.double() - b).square().sum().item() for a, b in pairs)
        whole = sum(b.square().sum().item() for _, b in pairs)
        return rms(self.logits - exact.logits) / rms(exact.logits), (wrong / whole) ** 0.5


def pytorch_step(session: Session, precision: str) -> Step:
    model = load(session.folder, precision)
    logits = logits_of(model, precision, session.tokens, session.seq)
    loss = losses_of(logits, session.tokens).mean()
    # As a loss scaler does, and Ingot's.
    scale = FIRST_LOSS_SCALE if precision == "f16" else 1
    while scale >= 1:
        with MultiplyInF32():
            scaled = torch.autograd.grad(loss * scale, list(model.parameters()), retain_graph=True)
        if all(gradient.isfinite().all() for gradient in scaled):
            return Step(logits.detach(), [gradient.div_(scale) for gradient in scaled])
        scale //= 2
    raise AssertionError(f"PyTorch's gradients overflow in {precision}")


def our_step(session: Session, precision: str, residuals: str) -> Step:
    out = session.scratch / "step"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    session.tokens.numpy().astype("<i4").tofile(out / "tokens")
    arguments = (session.folder, out / "tokens", session.seq, precision, residuals, out)
    session.run(*arguments, program="tests/published/published-step")
    logits = torch.from_numpy(np.fromfile(out / "logits", "<f4")).view(len(session.tokens) - 1, -1)
    return Step(logits, [p.detach() for p in load(out / "gradients").parameters()])


def check_against_autocast(build: Path, folder: Path, scratch: Path) -> str:
    session = Session(build, folder, scratch, Sample(TEXT, seq=128, windows=1))
    exact = pytorch_step(session, "f64")
    lines, passed = ["relative RMS errors against f64"], True
    for precision in ("bf16", "f16"):
        theirs = pytorch_step(session, precision).errors(exact)
        lines.append(f"{precision}, autocast: logits {theirs[0]:.2e}, gradients {theirs[1]:.2e}")
        for residuals, factor in FACTORS.items():
            ours = our_step(session, precision, residuals).errors(exact)
            logits, gradients = (a / b for a, b in zip(ours, theirs, strict=True))
            lines.append(
                f"{precision}, {residuals} residuals: {logits:.2f} and {gradients:.2f} times those"
                f" (bound {factor})"
            )
            passed &= logits <= factor and gradients <= factor
    found = "\n          ".join(lines)
    assert passed, found
    return found
