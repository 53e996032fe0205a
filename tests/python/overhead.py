"""Times the same program's steps from Python and from C++. Usage: overhead.py TIME_STEPS"""

import statistics
import subprocess
import sys
import time

import torch

import ingot

STEPS, ROUNDS, MOST_MICROSECONDS = 2000, 7, 50


class Tagger(torch.nn.Module):
    """As little work as the batch of a transformer allows."""

    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(128))

    def forward(self, input_ids, attention_mask, labels):
        return ((input_ids * self.scale - labels) * attention_mask).square().mean()


def median_step(trainer, batch):
    times = []
    for _ in range(STEPS):
        start = time.perf_counter()
        trainer.step(batch)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main():
    names = ("input_ids", "attention_mask", "labels")
    batch = {name: torch.zeros(8, 128, dtype=torch.int64) for name in names}
    batches = {"PyTorch": batch, "NumPy": {name: batch[name].numpy() for name in names}}
    trainer = ingot.compile(Tagger(), batch, threads=1)
    trainer.program.save("step.ingot")
    trainer.save("weights")

    times = {name: [] for name in ("C++", *batches)}
    for _ in range(ROUNDS):
        command = [sys.argv[1], "step.ingot", "weights", str(STEPS)]
        times["C++"].append(float(subprocess.check_output(command)))
        for name, each in batches.items():
            times[name].append(median_step(trainer, each))
    medians = {name: statistics.median(each) for name, each in times.items()}
    print(", ".join(f"{name}: {median:.1f} us" for name, median in medians.items()))
    if max(medians.values()) - medians["C++"] > MOST_MICROSECONDS:
        sys.exit(f"Python adds more than {MOST_MICROSECONDS} microseconds to a step")


if __name__ == "__main__":
    main()
