"""The samples of PyTorch's OpInfo database, and harder ones that are made of them."""

import re

import torch
from torch.testing._internal import common_methods_invocations as invocations
from torch.utils import _pytree as pytree

from sample import Sample

# Families that PyTorch cannot export, or of which no op is imported.
UNMAPPED = re.compile(
    r"fft\.|jiterator|sparse|to_sparse|special\.(.*polynomial|.*bessel|airy|zeta|polygamma|i[01])"
    r"|linalg\.(?!cross|diagonal|vecdot|multi_dot|norm|matrix_norm|vector_norm)"
    r"|svd|pca_|cholesky|lu($|_)|ormqr|geqrf|triangular_solve|pinverse|logdet|matrix_exp|norm\.nuc"
    r"|polygamma|i?stft|c(double|float|half)|complex|polar|view_as_(real|complex)|imag$|histogram"
    r"|unique|nonzero$|argwhere|masked_select|bincount|torch\._scaled_mm|.*_backward|_segment"
    r"|torch\.ops\.aten\._.*attention|.*\.chunked|cov|corrcoef|.*(ctc|gaussian_nll)_loss|hash_|igamma"
)
# Their results' elements are undefined.
UNDEFINED = re.compile(r"(new_)?empty|resize_")
# Of equal elements, or of several NaN, these may pick any.
ANY_OF_EQUALS = re.compile(r"topk|(arg|m)?sort|quantile|kthvalue|(nan|masked\.)?median|mode")
# These wrap dozens of ops that have entries of their own, so a few samples are enough.
COMPOSITE = re.compile(
    r"masked\.|nn\.functional\.(linear_cross|multi_head|poisson)|signal|.*tensor_overload"
)
MOST_ELEMENTS = 100_000
NON_FINITE = torch.tensor([float("nan"), float("inf"), -float("inf"), 0.0])

# The wrapper that seeds random ops cannot be exported. Entries look it up as they are called.
invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

ENTRIES = {op.full_name: op for op in invocations.op_db if not UNMAPPED.match(op.full_name)}


def spread(items, count):
    """At most `count`, of which the last is one."""
    count = min(count, len(items))
    return [items[(i + 1) * len(items) // count - 1] for i in range(count)]


def own_samples_of(op, dtype):
    if not op.supports_dtype(dtype, "cpu"):
        return []
    torch.manual_seed(0)
    is_marked = dtype.is_floating_point and op.supports_autograd
    compares = "nothing" if UNDEFINED.match(op.name) else "all"
    samples = [
        Sample(f"{str(dtype)[6:]} {i}", op.op, (given.input, *given.args), given.kwargs, compares)
        for i, given in enumerate(op.sample_inputs("cpu", dtype, requires_grad=is_marked))
    ]
    return [s for s in samples if all(x.numel() <= MOST_ELEMENTS for x in s.tensors)]


def with_ties(x):
    """Small whole numbers, which meet each other and most kinks."""
    return (x / 2).round() + 0.0 if x.abs().max() > 1 else (x * 2).round() / 2 + 0.0


def with_non_finite(x):
    chosen = NON_FINITE[torch.randint(len(NON_FINITE), x.shape)].to(x.dtype)
    return torch.where(torch.rand(x.shape) < 0.2, chosen, x)


def with_repeats(sample, axis):
    """Its floats and booleans are expanded along one axis, as a model's masks and tables are."""

    def repeated(x):
        is_fit = x.dim() and (x.is_floating_point() or x.dtype == torch.bool)
        return x.narrow(axis, 0, 1).expand(x.shape) if is_fit else x

    def function(*args, **kwargs):
        args, kwargs = pytree.tree_map_only(torch.Tensor, repeated, (args, kwargs))
        return sample.function(*args, **kwargs)

    return Sample(f"{sample.label} with ties, expanded", function, sample.args, sample.kwargs)


def other_spellings(op):
    for alias in op.aliases:
        yield alias.name, alias.op
    if op.inplace_variant:
        yield "in place", lambda x, *args, **kwargs: op.inplace_variant(x.clone(), *args, **kwargs)
    if getattr(op, "operator_variant", None):
        yield "operator", op.operator_variant


def samples_of(name):
    """Those that are exported as they are, and those that are also decomposed."""
    op = ENTRIES[name]
    floats, integers, flags = (
        own_samples_of(op, dtype) for dtype in (torch.float32, torch.int64, torch.bool)
    )
    if COMPOSITE.match(name):
        floats, integers, flags = spread(floats, 12), spread(integers, 3), spread(flags, 3)
    first = floats or integers or flags
    full = [s for s in first if s.tensors and all(x.numel() > 1 for x in s.tensors[:1])]
    full = [s for s in full if all(x.numel() for x in s.tensors)]
    made = [
        Sample(f"{s.label} {label}", function, s.args, s.kwargs, s.compares)
        for label, function in other_spellings(op)
        for s in spread(full, 2)
    ]
    if floats and not UNDEFINED.match(name) and not ANY_OF_EQUALS.match(name):
        made += [s.changed("with ties", with_ties) for s in spread(full, 4)]
        made += [s.changed("non-finite", with_non_finite, "values") for s in spread(full, 2)]
        made += [with_repeats(s, axis) for s, axis in zip(spread(full, 2), (0, -1), strict=False)]
    return floats + integers + flags + made, spread(floats, 8) + spread(integers, 2)
