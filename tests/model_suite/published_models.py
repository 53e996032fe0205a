"""Published models without dropout, a few small batches for each, and PyTorch's steps on them."""

from pathlib import Path

import torch
import transformers
from torch import Tensor, nn
from transformers import AutoConfig, AutoTokenizer

from exporting import without_dropout
from oracle import cached
from reference import in_precision, loss_of

STEPS, BATCHES = 20, 4
WORDS = (Path(__file__).parents[1] / "published" / "prose.txt").read_text().split()
Batch = dict[str, Tensor]


def sentences(name: str, index: int, length: int) -> Batch:
    """Two rows of English, of which the second is padded."""
    rows = [" ".join(WORDS[30 * index + at :][:count]) for at, count in ((0, 20), (20, 6))]
    tokenizer = AutoTokenizer.from_pretrained(name)
    options = {"padding": "max_length", "truncation": True, "max_length": length}
    return dict(tokenizer(rows, return_tensors="pt", **options))


def smooth(*shape: int) -> Tensor:
    """Noise with features some 16 elements wide, which is nearer to an image or a spectrum."""
    coarse = torch.randn(*shape[:-2], shape[-2] // 16, shape[-1] // 16)
    return nn.functional.interpolate(coarse, shape[-2:], mode="bicubic") + 0.1 * torch.randn(shape)


def masked_words(name: str, index: int) -> Batch:
    batch = sentences(name, index, 16)
    ids = batch["input_ids"]
    is_hidden = (torch.arange(16) % 3 == 1) & (batch["attention_mask"] == 1)
    mask = AutoTokenizer.from_pretrained(name).mask_token_id
    return batch | {"input_ids": ids.where(~is_hidden, mask), "labels": ids.where(is_hidden, -100)}


def labels_of(batch: Batch) -> Tensor:
    return batch["input_ids"].where(batch["attention_mask"] == 1, -100)


def continuations(name: str, index: int) -> Batch:
    return sentences(name, index, 16) | {"labels": labels_of(sentences(name, index + 1, 12))}


def transcript(name: str, index: int) -> Batch:
    spectrum = 0.4 * smooth(1, 1, 80, 3000)[0]
    return {"input_features": spectrum, "labels": labels_of(sentences(name, index, 16))[1:]}


def images(count: int, side: int):
    def batch(name: str, index: int) -> Batch:
        return {
            "pixel_values": smooth(count, 3, side, side),
            "labels": torch.randint(1000, (count,)),
        }

    return batch


MODELS = {
    "google-bert/bert-base-uncased": ("MaskedLM", masked_words),
    "microsoft/resnet-50": ("ImageClassification", images(4, 128)),
    "google/vit-base-patch16-224": ("ImageClassification", images(1, 224)),
    "google-t5/t5-small": ("Seq2SeqLM", continuations),
    "openai/whisper-tiny": ("SpeechSeq2Seq", transcript),
}


def rate_of(name: str) -> float:
    """At 2e-5, PyTorch's own ResNet in f32 strays 0.2 from f64, which would bound little."""
    return 2e-6 if "resnet" in name else 2e-5


def load(name: str) -> tuple[nn.Module, list[Batch]]:
    head, batch = MODELS[name]
    config = without_dropout(AutoConfig.from_pretrained(name, use_cache=False))
    kind = getattr(transformers, f"AutoModelFor{head}")
    module = kind.from_pretrained(name, config=config, dtype=torch.float32).train()
    torch.manual_seed(0)
    return module, [batch(name, index) for index in range(BATCHES)]


@torch.no_grad()
def evaluate(module: nn.Module, batch: Batch, precision: str) -> float:
    """In evaluation mode, so that running statistics count."""
    return loss_of(module.eval(), batch, precision).item()


@cached
def pytorch_losses(name: str, precision: str) -> list[float]:
    """Each step's, and then that of an evaluation."""
    module, batches = load(name)
    module = in_precision(module, precision)
    optimizer = torch.optim.AdamW(module.parameters(), lr=rate_of(name), fused=True)
    losses = []
    for step in range(STEPS):
        loss = loss_of(module, batches[step % BATCHES], precision)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return [*losses, evaluate(module, batches[0], precision)]
