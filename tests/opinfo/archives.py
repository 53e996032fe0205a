"""Writes samples as one exported module, with PyTorch's results beside it."""

import json

import torch

from sample import cotangent_of, is_float, reference

HELD_TYPES = {torch.float32, torch.float64, torch.bool, torch.uint8}
HELD_TYPES |= {torch.int8, torch.int16, torch.int32, torch.int64}


class Layer(torch.nn.Module):
    """One sample. Its module path tells its nodes from the others'."""

    def __init__(self, sample):
        super().__init__()
        self.run = sample.__call__

    def forward(self, *tensors):
        return self.run(tensors)


class Samples(torch.nn.Module):
    def __init__(self, samples, counts):
        super().__init__()
        self.sizes = [len(sample.tensors) for sample in samples]
        self.counts = counts
        for i, sample in enumerate(samples):
            self.add_module(str(i), Layer(sample))

    def forward(self, *x):
        results = []
        for i, layer in enumerate(self.children()):
            start = sum(self.sizes[:i])
            try:
                own = layer(*x[start : start + self.sizes[i]])
            except Exception:
                own = []
            self.counts(i, len(own))
            results += own
        return tuple(results)


class Numbers:
    """One file of f64, in which a tensor is its start and its count."""

    def __init__(self):
        self.bytes = bytearray()

    def add(self, x):
        start = len(self.bytes) // 8
        self.bytes += x.double().numpy(force=True).tobytes()
        return [start, x.numel()]


def record_of(sample, numbers):
    """None for what PyTorch cannot run, and for complex numbers and floats of 16 bits."""
    state = torch.get_rng_state()
    try:
        variables, single, exact = reference(sample)
    except Exception:
        return None
    if not single[0] or any(x.dtype not in HELD_TYPES for x in [*sample.tensors, *single[0]]):
        return None
    is_random = not torch.equal(state, torch.get_rng_state())
    results = [
        {"single": numbers.add(y), "exact": numbers.add(z), "is_float": is_float(y)}
        | {"cotangent": numbers.add(cotangent_of(y, i))}
        for i, (y, z) in enumerate(zip(single[0], exact[0], strict=True))
    ]
    return {
        "label": sample.describe(),
        "compares": "nothing" if is_random and sample.compares != "moments" else sample.compares,
        "inputs": [numbers.add(x) for x in sample.tensors],
        "results": results,
        "gradients": [
            {"input": i, "single": numbers.add(g), "exact": numbers.add(h)}
            for i, g, h in zip(variables, single[1], exact[1], strict=True)
        ],
    }


def exported(samples, is_decomposed):
    """The program, and how many results each sample has there: none if it cannot be traced."""
    counts = {}
    inputs = tuple(x for sample in samples for x in sample.copies())
    program = torch.export.export(Samples(samples, counts.__setitem__), inputs, strict=False)
    program.example_inputs = None
    return program.run_decompositions() if is_decomposed else program, counts


def write_form(folder, form, samples, numbers):
    """Gives the archives' names and their samples. A group that fails to export is halved."""
    records = [(sample, record_of(sample, numbers)) for sample in samples]
    groups, archives = [[pair for pair in records if pair[1]]], []
    lost = failures = 0
    while groups:
        if not (group := groups.pop()):
            continue
        name = f"{form}{len(archives)}.pt2"
        try:
            program, counts = exported([sample for sample, _ in group], form == "decomposed")
            torch.export.save(program, folder / name)
        except Exception:
            failures += 1
            if len(group) > 1 and failures < 12:
                groups += [group[len(group) // 2 :], group[: len(group) // 2]]
            else:
                lost += len(group)
            continue
        kept = [record | {"outputs": counts[i]} for i, (_, record) in enumerate(group)]
        archives.append({"file": name, "form": form, "samples": kept})
    return archives, lost


def write_entry(folder, plain, decomposed):
    numbers = Numbers()
    first, lost = write_form(folder, "plain", plain, numbers)
    second, also_lost = write_form(folder, "decomposed", decomposed, numbers)
    (folder / "numbers.f64").write_bytes(numbers.bytes)
    index = {"archives": first + second, "not_exported": lost + also_lost}
    (folder / "index.json").write_text(json.dumps(index))
