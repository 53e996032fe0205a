"""Each family against transformers, on small models that transformers saves."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import peft
from family_cases import FAMILIES, SIZES, STACKED, Fields
from oracle import MultiplyInF32, arithmetic_of, load, losses_of, rms
from precision import FACTORS, FIRST_LOSS_SCALE, LOSS_BOUNDS

SEQ, WINDOWS, PROMPT, CONTEXT = 32, 8, 10, 32
TOKENS = torch.randint(
    SIZES["vocab_size"], (SEQ * WINDOWS + 1,), generator=torch.Generator().manual_seed(0)
)
F32_BOUND = 1e-4


def randomize(model: Any, is_large: bool) -> None:
    """So that every field shows in the loss, and a large model has the range of published ones."""
    is_gemma = model.config.model_type.startswith("gemma")
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        values = weight.data
        if weight.dim() == 1:
            values.normal_(float("norm" in name and not is_gemma), 0.2)
        else:
            values.normal_(0, weight.shape[-1] ** -0.5)
        if not is_large:
            continue
        if is_gemma and ".post_" in name and "vision" not in name:
            # The gains that end the branches take the residual stream beyond 65504.
            values.add_(1).mul_(10000)
            values[3] = 40000
        elif not is_gemma and name.endswith("embed_tokens.weight"):
            values[::8, 3], values[::8, 10] = 3000, -1500
        elif name.endswith("post_attention_layernorm.weight"):
            values[6] = 10


def write_model(fields: Fields, is_large: bool, scratch: Path) -> tuple[Path, Path]:
    """The model as transformers saves it, and a copy whose config.json has only `fields`."""
    saved, published = scratch / "saved", scratch / "published"
    published.mkdir()
    text = json.dumps({key: value for key, value in fields.items() if key != STACKED})
    (published / "config.json").write_text(text)
    config = AutoConfig.from_pretrained(published, trust_remote_code=False)
    model = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    randomize(model, is_large)
    # Published weights are in bf16.
    model.bfloat16().save_pretrained(saved, save_original_format=STACKED not in fields)
    shutil.copy(saved / "model.safetensors", published)
    return saved, published


def text_weights(model: Any) -> dict[str, torch.Tensor]:
    """By their names in a model that reads no images."""
    return {
        name.replace("language_model.", ""): weight
        for name, weight in model.named_parameters()
        if "vision_tower" not in name and "multi_modal" not in name
    }


@dataclass
class Step:
    loss: float
    logits: torch.Tensor
    gradients: dict[str, torch.Tensor]

    def errors(self, exact: "Step") -> tuple[float, float]:
        """The RMS errors of the logits and of all gradients together, over their own RMS."""
        ours, theirs = (
            torch.cat([step.gradients[name].flatten() for name in exact.gradients])
            for step in (self, exact)
        )
        return rms(self.logits - exact.logits) / rms(exact.logits), rms(ours - theirs) / rms(theirs)

    def worst_gradient(self, exact: "Step") -> float:
        """The largest error of any element, over the largest element of its tensor.

        A gradient that is zero but for rounding, as a key's bias has, counts as a thousandth of
        the largest.
        """
        floor = 1e-3 * max(g.abs().max().item() for g in exact.gradients.values())
        return max(
            (self.gradients[name] - g).abs().max().item() / max(g.abs().max().item(), floor)
            for name, g in exact.gradients.items()
        )


def oracle(folder: Path, precision: str) -> Any:
    # Only eager attention caps its scores, and only the loop over experts takes every type.
    model = load(folder, precision, "eager")
    model.set_experts_implementation("eager")
    return model


def their_step(folder: Path, precision: str) -> Step:
    model = oracle(folder, precision)
    with arithmetic_of(precision):
        result = model(TOKENS[:-1].view(-1, SEQ), use_cache=False)
    logits = result.logits.flatten(0, 1).to(model.dtype)
    if not logits.isfinite().all():
        raise OverflowError(f"PyTorch's logits overflow in {precision}")
    loss = losses_of(logits, TOKENS).mean()
    if result.get("aux_loss") is not None:
        loss = loss + model.config.router_aux_loss_coef * result.aux_loss
    weights = text_weights(model)
    scale = FIRST_LOSS_SCALE if precision == "f16" else 1
    while scale >= 1:
        with MultiplyInF32():
            scaled = torch.autograd.grad(loss * scale, list(weights.values()), retain_graph=True)
        if all(gradient.isfinite().all() for gradient in scaled):
            gradients = {name: g / scale for name, g in zip(weights, scaled, strict=True)}
            return Step(loss.item(), logits.detach(), gradients)
        scale //= 2
    raise AssertionError(f"PyTorch's gradients overflow in {precision}")


def their_tokens(folder: Path) -> list[int]:
    model = oracle(folder, "f32")
    model.config.output_router_logits = False
    prompt = TOKENS[None, :PROMPT]
    options = {"attention_mask": torch.ones_like(prompt), "eos_token_id": None, "do_sample": False}
    tokens: list[int] = model.generate(prompt, max_length=CONTEXT, **options)[0, PROMPT:].tolist()
    return tokens


class Ours:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.build, self.scratch = build, scratch
        TOKENS.numpy().astype("<i4").tofile(scratch / "tokens")

    def run(self, program: str, *arguments: object) -> str:
        command = [str(word) for word in (self.build / program, *arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def step(self, folder: Path, precision: str, residuals: str = "rounded") -> Step:
        out = self.scratch / "step"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        arguments = (folder, self.scratch / "tokens", SEQ, precision, residuals, out)
        loss = float(self.run("tests/published/published-step", *arguments))
        logits = torch.from_numpy(np.fromfile(out / "logits", "<f4")).view(SEQ * WINDOWS, -1)
        weights = text_weights(load(out / "gradients"))
        return Step(loss, logits, {name: weight.detach() for name, weight in weights.items()})

    def tokens(self, folder: Path) -> list[int]:
        prompt = TOKENS[:PROMPT].tolist()
        printed = self.run("tests/published/published-greedy", folder, CONTEXT, *prompt)
        return [int(token) for token in printed.split()]

    def export(self, folder: Path) -> Path:
        out = self.scratch / f"export of {folder.name}"
        self.run("bin/ingot", "export", "--weights", folder, "-o", out)
        return out


def in_f32(ours: Ours, saved: Path, published: Path, exact: Step) -> str:
    step = ours.step(saved, "f32")
    loss, gradients = abs(step.loss - exact.loss), step.worst_gradient(exact)
    found = f"loss {loss:.0e}, gradients {gradients:.0e}"
    assert max(loss, gradients) <= F32_BOUND, found
    for folder in (saved, published):
        exported = their_step(ours.export(folder), "f64").loss
        assert exported == exact.loss, f"the export of '{folder.name}' has the loss {exported}"
    tokens, expected = ours.tokens(published), their_tokens(published)
    assert tokens == expected, f"decodes {tokens}, and not {expected}"
    return found


def in_16_bits(ours: Ours, folder: Path, exact: Step, precision: str, routes: bool) -> str:
    found, passed = precision, True
    try:
        theirs = list(their_step(folder, precision).errors(exact))
    except OverflowError:
        # Autocast rounds the end of Gemma's branches to f16, which has three bits more than bf16.
        theirs = [error / 8 for error in their_step(folder, "bf16").errors(exact)]
        found += " (against an eighth of bf16's)"
    for residuals, factor in FACTORS.items():
        step = ours.step(folder, precision, residuals)
        logits, gradients = (a / b for a, b in zip(step.errors(exact), theirs, strict=True))
        found += f" {residuals} {step.loss - exact.loss:+.4f} {logits:.2f}x {gradients:.2f}x"
        passed &= routes or max(logits, gradients) <= factor
        passed &= abs(step.loss - exact.loss) <= LOSS_BOUNDS[precision]
    assert passed, found
    return found


def with_lora(ours: Ours, folder: Path, exact: Step) -> str:
    """A trained adapter's loss in Ingot, in PEFT, and merged in transformers."""
    data, run, adapter = (ours.scratch / name for name in ("tokens.bin", "run", "adapter"))
    TOKENS.numpy().astype("<u2").tofile(data)
    flags = ("--data", data, "--seq", SEQ, "--batch", WINDOWS)
    lora = ("--lora", 2, "--lr", 0.01, "--steps", 2, "--val-fraction", 0, "--out", run)
    ours.run("bin/ingot", "train", "--model", folder, *flags, *lora)
    ours.run("bin/ingot", "export", "--weights", run, "--adapter", "-o", adapter)
    result = json.loads(ours.run("bin/ingot", "eval", "--weights", adapter, "--json", *flags))
    loss = result["loss"]
    assert loss < exact.loss - 0.01, f"the adapter has not learnt: {loss}"
    adapted = peft.PeftModel.from_pretrained(oracle(folder, "f32"), adapter).eval()
    for name, model in (("PEFT", adapted), ("the merged model", oracle(ours.export(run), "f32"))):
        logits = model(TOKENS[:-1].view(-1, SEQ), use_cache=False).logits.flatten(0, 1)
        theirs = losses_of(logits, TOKENS).mean().item()
        assert abs(theirs - loss) <= F32_BOUND, f"{name} has the loss {theirs}, and not {loss}"
    return "LoRA"


def cases_of(family: str) -> list[str]:
    return ["plain", "large", *FAMILIES[family][1]]


def check_case(build: Path, family: str, case: str, scratch: Path) -> str:
    """The loss and the gradients in f32, the exports of both spellings, and greedy decoding.

    The cases "plain" and "large" also run in 16 bits, where the errors are multiples of autocast's.
    """
    plain, options = FAMILIES[family]
    sizes = {} if "text_config" in plain else SIZES
    fields = {"model_type": family} | sizes | plain | options.get(case, {})
    saved, published = write_model(fields, case == "large", scratch)
    ours, exact = Ours(build, scratch), their_step(saved, "f64")
    found = [in_f32(ours, saved, published, exact)]
    if case not in options:
        experts = plain.get("num_experts") or plain.get("num_local_experts")
        found += [in_16_bits(ours, saved, exact, p, routes=bool(experts)) for p in LOSS_BOUNDS]
        if case == "plain":
            found.append(with_lora(ours, saved, exact))
        # A mixture's errors come from the few tokens that rounding sends to another expert, which
        # differ between any two programs. Its arithmetic shows when each token takes all experts.
        if experts:
            config = json.loads((saved / "config.json").read_text())
            (saved / "config.json").write_text(
                json.dumps(config | {"num_experts_per_tok": experts})
            )
            exact = their_step(saved, "f64")
            found += ["with all experts"]
            found += [in_16_bits(ours, saved, exact, p, routes=False) for p in LOSS_BOUNDS]
    return "; ".join(found)
