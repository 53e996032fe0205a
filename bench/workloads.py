"""What every engine trains: the GPT shapes and the optimizer's settings."""

from dataclasses import dataclass, fields

LEARNING_RATE = 1e-4
BETAS = (0.9, 0.95)
EPSILON = 1e-8
WEIGHT_DECAY = 0.1
CLIP = 1.0
INIT_STD = 0.02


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

    @property
    def flops(self) -> int:
        """A step's useful work, the same for every engine; causal attention counts as half."""
        matrix_weights = 12 * self.layers * self.width**2 + self.vocab * self.width
        attention = self.layers * self.seq * self.width
        return 6 * self.batch * self.seq * (matrix_weights + attention)


@dataclass(frozen=True)
class Workload:
    name: str
    preset: str  # Ingot's --model
    shape: GptShape
    steps: int = 5  # timed in each round
    warmup: int = 2


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("gpt-tiny", "gpt-tiny", GptShape(4, 4, 128, 256, 64, 12), steps=40, warmup=10),
        Workload("gpt-baby", "gpt-baby", GptShape(6, 6, 384, 256, 256, 4, dropout=0.2)),
        Workload("gpt2-short", "gpt2", GptShape(12, 12, 768, 50257, 64, 4)),
        Workload("gpt2-long", "gpt2", GptShape(12, 12, 768, 50257, 1024, 1)),
        Workload("layer-126m", "layer-126m", GptShape(1, 12, 768, 256, 2048, 1, dropout=0.1)),
    )
}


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
