"""A call of an op, and what PyTorch makes of it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.utils import _pytree as pytree

SAME_IN_F64 = {torch.float32: torch.float64}


@dataclass
class Sample:
    label: str
    function: Callable
    args: tuple
    kwargs: dict
    # What is compared: "all", "values" without gradients, a random op's "moments", or "nothing".
    compares: str = "all"

    def __post_init__(self):
        self.leaves, self.structure = pytree.tree_flatten((self.args, self.kwargs))
        self.tensors = [x for x in self.leaves if isinstance(x, torch.Tensor)]

    def __call__(self, tensors, is_exact=False):
        """The tensors among the results, given others in place of `self.tensors`."""
        given = iter(tensors)

        def replaced(leaf):
            if isinstance(leaf, torch.Tensor):
                return next(given)
            return SAME_IN_F64.get(leaf, leaf) if is_exact and type(leaf) is torch.dtype else leaf

        args, kwargs = pytree.tree_unflatten(list(map(replaced, self.leaves)), self.structure)
        results = pytree.tree_leaves(self.function(*args, **kwargs))
        return [x for x in results if isinstance(x, torch.Tensor)]

    def changed(self, label, change, compares="all"):
        """With `change` applied to each floating-point tensor."""

        def apply(x):
            return change(x.detach()).requires_grad_(x.requires_grad) if is_float(x) else x

        args, kwargs = pytree.tree_map_only(torch.Tensor, apply, (self.args, self.kwargs))
        return Sample(f"{self.label} {label}", self.function, args, kwargs, compares)

    def copies(self, is_exact=False):
        return [copy_of(x, is_exact) for x in self.tensors]

    def describe(self):
        def brief(x):
            return f"{str(x.dtype)[6:]}{list(x.shape)}"

        args, kwargs = pytree.tree_map_only(torch.Tensor, brief, (self.args, self.kwargs))
        return f"{self.label}: {args} {kwargs or ''}".replace("'", "")[:300]


def is_float(x):
    return x.is_floating_point()


def copy_of(x, is_exact):
    """With the same strides, over a copy of the whole storage."""
    storage = x.detach().as_strided([x.untyped_storage().nbytes() // x.element_size()], [1], 0)
    storage = storage.to(SAME_IN_F64.get(x.dtype, x.dtype) if is_exact else x.dtype, copy=True)
    return storage.as_strided(x.shape, x.stride(), x.storage_offset()).detach()


def cotangent_of(result, number):
    generator = torch.Generator().manual_seed(number)
    return torch.randn(result.shape, generator=generator, dtype=torch.float32)


def outcome(sample, variables, is_exact):
    """The results, and the gradients of the tensors whose positions are in `variables`."""
    tensors = sample.copies(is_exact)
    for i in variables:
        tensors[i].requires_grad_()
    torch.set_default_dtype(torch.float64 if is_exact else torch.float32)
    try:
        results = sample(tensors, is_exact)
    finally:
        torch.set_default_dtype(torch.float32)
    terms = [(y * cotangent_of(y, i)).sum() for i, y in enumerate(results) if y.requires_grad]
    leaves = [tensors[i] for i in variables]
    if not terms:
        return results, [torch.zeros_like(x) for x in leaves]
    return results, torch.autograd.grad(sum(terms), leaves, materialize_grads=True)


def reference(sample):
    """The variables, and the outcomes in f32 and in f64. Throws if PyTorch cannot run it."""
    floats = [i for i, x in enumerate(sample.tensors) if is_float(x) and x.numel()]
    marked = [i for i in floats if sample.tensors[i].requires_grad]
    # Some arguments, such as running statistics, must not have a gradient.
    for variables in (floats, marked, []) if sample.compares == "all" else ([],):
        try:
            single = outcome(sample, variables, False)
            break
        except (RuntimeError, NotImplementedError):
            if not variables:
                raise
    try:
        exact = outcome(sample, variables, True)
    except (RuntimeError, NotImplementedError):
        exact = single
    is_alike = [y.shape for y in exact[0]] == [y.shape for y in single[0]]
    return variables, single, exact if is_alike else single
