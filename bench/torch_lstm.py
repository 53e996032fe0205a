"""The speech LSTM in PyTorch. Its sequences are whole, since oneDNN's LSTM takes no others."""

from torch import Tensor, nn
from torch.nn import functional

from workloads import LstmShape


class Lstm(nn.Module):
    def __init__(self, shape: LstmShape) -> None:
        super().__init__()
        self.rnn = nn.LSTM(shape.features, shape.width, shape.layers, bidirectional=True)
        self.head = nn.Linear(2 * shape.width, shape.classes)

    def forward(self, frames: Tensor, labels: Tensor) -> Tensor:
        """`frames` are [seq, batch, features]."""
        logits = self.head(self.rnn(frames)[0])
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
