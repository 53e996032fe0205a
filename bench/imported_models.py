"""Models of transformers, timm and torchvision in their published sizes, with random weights.

As a program: `imported_models.py NAME FILE.pt2` exports one, and writes its batch beside it.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn

from exporting import export


@dataclass
class Model:
    module: nn.Module
    batch: dict[str, Tensor]
    has_equal_layers: bool = True
    has_feature_maps: bool = False


class Classifier(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixel_values: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.network(pixel_values), labels)


def from_config(head: str, family: str, **settings: int) -> nn.Module:
    config = transformers.AutoConfig.for_model(family, use_cache=False, **settings)
    return getattr(transformers, f"AutoModelFor{head}").from_config(config)


def decoder(family: str, **settings: int) -> Model:
    module = from_config("CausalLM", family, **settings)
    ids = torch.randint(module.config.vocab_size, (2, 256))
    return Model(module, {"input_ids": ids, "labels": ids.clone()})


def padded_text() -> dict[str, Tensor]:
    is_real = torch.arange(128) < torch.tensor([[128], [120], [104], [96]])
    return {
        "input_ids": torch.randint(1, 30000, (4, 128)) * is_real,
        "attention_mask": is_real.long(),
    }


def images(count: int) -> dict[str, Tensor]:
    return {
        "pixel_values": torch.randn(count, 3, 224, 224),
        "labels": torch.randint(1000, (count,)),
    }


def bert() -> Model:
    labels = torch.randint(2, (4,))
    return Model(from_config("SequenceClassification", "bert"), padded_text() | {"labels": labels})


def t5() -> Model:
    module = from_config("Seq2SeqLM", "t5", decoder_start_token_id=0)
    return Model(module, padded_text() | {"labels": torch.randint(30000, (4, 32))})


def whisper() -> Model:
    batch = {"input_features": torch.randn(1, 80, 3000), "labels": torch.randint(50000, (1, 64))}
    return Model(from_config("SpeechSeq2Seq", "whisper"), batch)


def image_classifier(family: str) -> nn.Module:
    return from_config("ImageClassification", family, num_labels=1000)


def convolutional(module: nn.Module, count: int) -> Model:
    return Model(module, images(count), has_equal_layers=False, has_feature_maps=True)


def resnet18() -> Model:
    import torchvision

    return convolutional(Classifier(torchvision.models.resnet18()), 16)


def efficientnet() -> Model:
    import timm

    return convolutional(Classifier(timm.create_model("efficientnet_b0")), 16)


# transformers' default sizes are those of gpt2, bert-base, t5-small, whisper-tiny, vit-base,
# swin-tiny and resnet-50.
MODELS: dict[str, Callable[[], Model]] = {
    "gpt2": lambda: decoder("gpt2"),
    "smollm2-135m": lambda: decoder(
        "llama",
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        hidden_size=576,
        intermediate_size=1536,
        vocab_size=49152,
        tie_word_embeddings=True,
    ),
    "bert-base": bert,
    "t5-small": t5,
    "whisper-tiny": whisper,
    "vit-base": lambda: Model(image_classifier("vit"), images(4)),
    "swin-tiny": lambda: Model(image_classifier("swin"), images(4), has_equal_layers=False),
    "resnet18": resnet18,
    "resnet-50": lambda: convolutional(image_classifier("resnet"), 8),
    "efficientnet-b0": efficientnet,
}


def main() -> None:
    torch.manual_seed(0)
    model, archive = MODELS[sys.argv[1]](), Path(sys.argv[2])
    torch.export.save(export(model.module.train(), model.batch), archive)
    save_file(model.batch, archive.with_suffix(".safetensors"))
    parameters = sum(parameter.numel() for parameter in model.module.parameters())
    archive.with_suffix(".json").write_text(json.dumps({"parameters": parameters}))


if __name__ == "__main__":
    main()
