"""What every engine trains: the models' shapes and the optimizer's settings."""

import math
import random
from dataclasses import dataclass, fields
from typing import ClassVar

LEARNING_RATE = 1e-4
BETAS = (0.9, 0.95)
EPSILON = 1e-8
WEIGHT_DECAY = 0.1
CLIP = 1.0
INIT_STD = 0.02
BALANCE_WEIGHT = 0.01
CAPACITY_FACTOR = 1.25
RESNET_WIDTHS = (64, 64, 128, 128, 256, 256, 512, 512)  # of its blocks


@dataclass(frozen=True)
class GptShape:
    """A model in GPT-2's form, and the batch it trains on."""

    layers: int
    heads: int
    width: int
    vocab: int
    seq: int
    batch: int
    dropout: float = 0.0

    is_causal: ClassVar = True
    has_tanh_gelu: ClassVar = True
    norm_epsilon: ClassVar = 1e-5

    @property
    def residual_std(self) -> float:
        return INIT_STD / math.sqrt(2 * self.layers)

    @property
    def flops(self) -> int:
        """A step's useful work, the same for every engine; causal attention counts as half."""
        matrix_weights = 12 * self.layers * self.width**2 + self.vocab * self.width
        attention = self.layers * self.seq * self.width
        return 6 * self.batch * self.seq * (matrix_weights + attention)


@dataclass(frozen=True)
class LlamaShape:
    """A model in Llama's form. With experts, each SwiGLU is a mixture of limited capacity."""

    layers: int
    heads: int
    kv_heads: int
    width: int
    hidden: int
    vocab: int
    seq: int
    batch: int
    rope_base: int = 10000
    tied_head: bool = False
    experts: int = 0
    top_k: int = 2

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def capacity(self) -> int:
        """The most tokens that one expert takes."""
        share = int(self.top_k * CAPACITY_FACTOR * self.batch * self.seq / self.experts)
        return share + share % 2

    @property
    def flops(self) -> int:
        """As a GPT's. A token counts in the experts that it chose; their empty rows do not."""
        projections = 2 * (self.heads + self.kv_heads) * self.head_size
        mlp = 3 * self.hidden * (self.top_k if self.experts else 1) + self.experts
        per_token = self.width * (self.layers * (projections + mlp + self.seq) + self.vocab)
        return 6 * self.batch * self.seq * per_token


@dataclass(frozen=True)
class MixtralShape(LlamaShape):
    """A Llama whose experts drop no token. Its peer is transformers."""


@dataclass(frozen=True)
class ResNetShape:
    """ResNet-18 on square images of three channels."""

    batch: int
    image: int = 224
    classes: int = 1000

    @property
    def flops(self) -> int:
        """Of the convolutions and the head. The images need no gradient."""
        side, inputs = self.image // 4, RESNET_WIDTHS[0]
        stem = (2 * side) ** 2 * 7 * 7 * 3 * inputs
        rest = RESNET_WIDTHS[-1] * self.classes
        for width in RESNET_WIDTHS:
            side, shortcut = (side, 0) if width == inputs else (side // 2, inputs)
            rest += side**2 * width * (9 * inputs + 9 * width + shortcut)
            inputs = width
        return self.batch * (4 * stem + 6 * rest)


@dataclass(frozen=True)
class VitShape:
    """A Vision Transformer on square images of three channels."""

    layers: int
    heads: int
    width: int
    image: int
    patch: int
    classes: int
    batch: int

    is_causal: ClassVar = False
    has_tanh_gelu: ClassVar = False
    norm_epsilon: ClassVar = 1e-6
    residual_std: ClassVar = INIT_STD
    dropout: ClassVar = 0.0

    @property
    def seq(self) -> int:
        """The patches and the class token."""
        return (self.image // self.patch) ** 2 + 1

    @property
    def flops(self) -> int:
        """As a GPT's, with the whole of attention. The images need no gradient."""
        blocks = self.layers * self.seq * (12 * self.width + 2 * self.seq)
        return self.batch * self.width * (6 * (blocks + self.classes) + 4 * 3 * self.image**2)


@dataclass(frozen=True)
class LstmShape:
    """A bidirectional LSTM that classifies each frame of a sequence."""

    layers: int
    width: int  # of each direction
    features: int
    classes: int
    seq: int
    batch: int

    @property
    def flops(self) -> int:
        """Of the gates and the head. The frames need no gradient."""
        gates = 2 * 4 * self.width
        inner = gates * self.width * (3 * self.layers - 2) + 2 * self.width * self.classes
        return self.batch * self.seq * (6 * inner + 4 * gates * self.features)


@dataclass(frozen=True)
class ExportedShape:
    """A model of imported_models.py, which has its sizes."""

    model: str

    flops: ClassVar = 0  # not counted


Shape = GptShape | LlamaShape | MixtralShape | ResNetShape | VitShape | LstmShape | ExportedShape
BlockShape = GptShape | VitShape  # those made of GPT-2's blocks


@dataclass(frozen=True)
class Workload:
    name: str
    preset: str  # Ingot's --model
    shape: Shape
    is_core: bool = False  # one of the five that also run on one thread

    def steps_for(self, gflop: float, least: int, most: int) -> int:
        return min(max(math.ceil(1e9 * gflop / self.shape.flops), least), most)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("gpt-tiny", "gpt-tiny", GptShape(4, 4, 128, 256, 64, 12), is_core=True),
        Workload("gpt-baby", "gpt-baby", GptShape(6, 6, 384, 256, 256, 4, 0.2), is_core=True),
        Workload("gpt2-short", "gpt2", GptShape(12, 12, 768, 50257, 64, 4), is_core=True),
        Workload("gpt2-long", "gpt2", GptShape(12, 12, 768, 50257, 1024, 1), is_core=True),
        Workload("layer-126m", "layer-126m", GptShape(1, 12, 768, 256, 2048, 1, 0.1), is_core=True),
        Workload("gpt-wide", "gpt-tiny", GptShape(2, 11, 1001, 5003, 211, 3)),
        Workload(
            "smollm2-135m",
            "smollm2-135m",
            LlamaShape(30, 9, 3, 576, 1536, 49152, 256, 2, rope_base=100000, tied_head=True),
        ),
        Workload("moe", "moe-tiny", LlamaShape(4, 6, 6, 384, 512, 256, 256, 4, experts=8)),
        Workload(
            "mixtral", "mixtral-tiny", MixtralShape(4, 6, 6, 384, 512, 256, 256, 4, experts=8)
        ),
        Workload(
            "mixtral-64",
            "mixtral-tiny",
            MixtralShape(3, 8, 2, 512, 160, 256, 384, 2, experts=64, top_k=8),
        ),
        Workload("vit-b16", "vit-b16", VitShape(12, 12, 768, 224, 16, 1000, batch=4)),
        Workload("resnet18", "resnet18", ResNetShape(batch=16)),
        Workload("lstm", "lstm-tiny", LstmShape(2, 256, 40, 48, seq=200, batch=16)),
    )
}
RANDOM_NAMES = ["random-1", "random-2", "random-3"]  # the draws of a whole run


def random_workloads(count: int, seed: int) -> list[Workload]:
    """GPTs whose every size but the number of layers is odd, so that no tile divides it."""
    generator = random.Random(seed)

    def odd(least: int, most: int) -> int:
        return generator.randrange(least, most + 1, 2)

    def draw() -> GptShape:
        layers, heads = generator.randint(2, 4), odd(3, 7)
        sizes = (heads * odd(41, 89), odd(1001, 9999), odd(101, 301), odd(3, 5))
        return GptShape(layers, heads, *sizes, dropout=generator.choice([0.0, 0.1]))

    return [Workload(f"random-{number + 1}", "gpt-tiny", draw()) for number in range(count)]


def custom_workload(text: str) -> Workload:
    """Parses `layers=2,width=200,...`; keys left out keep gpt-tiny's values."""
    values = vars(WORKLOADS["gpt-tiny"].shape).copy()
    for item in text.split(","):
        key, _, value = item.partition("=")
        if key not in values:
            known = ", ".join(field.name for field in fields(GptShape))
            raise ValueError(f"unknown key '{key}'; the keys are {known}")
        values[key] = float(value) if key == "dropout" else int(value)
    shape = GptShape(**values)
    if any(value < 1 for key, value in values.items() if key != "dropout"):
        raise ValueError("sizes must be at least 1")
    if not 0 <= shape.dropout < 1:
        raise ValueError("dropout must be in [0, 1)")
    if shape.width % shape.heads:
        raise ValueError(f"width {shape.width} is not a multiple of {shape.heads} heads")
    return Workload(text, "gpt-tiny", shape)
