"""Samples for what OpInfo lacks: recurrent layers, random draws, and ops of other spellings."""

import torch
import transformers.integrations.moe  # noqa: F401, for its op
from torch.nn import functional

from sample import Sample

aten = torch.ops.aten
DRAWS = 20_000


def floats(*shape):
    return torch.randn(shape) * 2


def ids(limit, *shape):
    return torch.randint(limit, shape)


def recurrent():
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        gates = 4 * {"lstm": 4, "gru": 3}.get(name, 1)
        for layers, directions, has_bias, width in (
            (1, 1, False, 4),
            (2, 2, True, 4),
            (2, 2, True, 3),
        ):
            if width < 4 and name != "lstm":
                continue
            weights = []
            for row in range(layers * directions):
                inputs = 5 if row < directions else width * directions
                shapes = [(gates, inputs), (gates, width)] + [(gates,)] * 2 * has_bias
                weights += [floats(*s) / 4 for s in shapes + [(width, 4)] * (width < 4)]
            state = floats(layers * directions, 3, width)
            state = [state, floats(layers * directions, 3, 4)] if name == "lstm" else state
            x = floats(3, 6, 5) if has_bias else floats(6, 3, 5)
            options = has_bias, layers, 0.0, True, directions == 2, has_bias
            yield getattr(torch, name), x, state, weights, *options
        state = [floats(3, 4), floats(3, 4)] if name == "lstm" else floats(3, 4)
        weights = floats(gates, 5) / 4, floats(gates, 4) / 4
        for biases in ((), (floats(gates), floats(gates))):
            yield getattr(torch, f"{name}_cell"), floats(3, 5), state, *weights, *biases


def experts():
    for ends in ([3, 3, 9, 12], [0, 12, 12, 12]):
        ends = torch.tensor(ends, dtype=torch.int32)
        yield torch.ops.transformers.grouped_mm_fallback, floats(12, 8), floats(4, 8, 16), ends
        # PyTorch exports its own op only in bf16, which holds these products exactly.
        rows, matrices = ids(3, 12, 8).float(), ids(3, 4, 16, 8).float()
        yield grouped_in_bf16, rows, matrices, ends


def grouped_in_bf16(rows, matrices, ends):
    return torch._grouped_mm(rows.bfloat16(), matrices.bfloat16().mT, ends).float().detach()


def changing(change):
    """Of a copy, of which a view is taken before and read after."""

    def changed(x, *others):
        x = x.clone()
        view = x.t()[1:]
        change(x, *others)
        return x, view * 1

    return changed


def views():
    x, row = floats(4, 6), floats(6)
    for change in (
        lambda x, y: x[1].mul_(y),
        lambda x, y: x[::2, 1:4].add_(y[:3]),
        lambda x, y: x.t()[2:].copy_(y[:4]),
        lambda x, y: x.view(2, 12)[1, 3:9].sub_(y),
        lambda x, y: x.diagonal(1).add_(y[:4]),
        lambda x, y: x.split([1, 3])[1].add_(y),
        lambda x, y: x.unfold(1, 2, 3).add_(y[:2]),
        lambda x, y: x.mT.unsqueeze(0).add_(y[:, None]),
        lambda x, y: x.t().reshape(-1).zero_(),
        lambda x, y: x.contiguous().masked_fill_(y > 0, 2),
        lambda x, y: x.__setitem__(x > 0, 1.5),
        lambda x, y: x.__setitem__((slice(None), y > 0), y[0]),
        lambda x, y: x.__setitem__(([0, 2], slice(1, 3)), y[:2]),
        lambda x, y: x.index_put_((torch.tensor([1, 1, -1]),), y, accumulate=True),
        lambda x, y: x.fill_(y[0]),
    ):
        yield changing(change), x, row
    # Which of several writes wins is undefined, so these write the same.
    twice, same = torch.tensor([2, 0, 2]), row.expand(3, 6).clone()
    yield torch.index_put, x, (twice,), same
    yield torch.index_copy, x, 0, twice, same
    yield torch.scatter, x, 0, twice[:, None].expand(3, 6).clone(), same
    yield torch.put, x, twice, torch.ones(3)


def numbers():
    """Python's operators, on numbers that depend on tensors."""

    def computed(x, whole):
        a, b, c = whole[0].item(), whole[1].item(), x[0].detach().item()
        torch._check(b > 0)
        torch.sym_constrain_range_for_size(b)
        wholes = a + b, a - b, a * b, a // b, a % b, -a, torch.sym_max(a, b), torch.sym_min(a, b)
        flags = a == b, a != b, a < b, a <= b, a > b, a >= b, torch.sym_not((a < b) & (a > 0))
        flags += (a < b) & (a > 0), (a < b) | (a > 0)
        results = [x * n for n in (*wholes, c / 3)]
        return results + [torch.scalar_tensor(flag, dtype=torch.bool) for flag in flags]

    for whole in ([7, 3], [-7, 3], [2, 2]):
        yield computed, floats(3), torch.tensor(whole)
    yield lambda x: (torch._assert_async((x == x).all(), "a NaN"), x * 2)[1], floats(3)


def spellings():
    x, image, whole, small = floats(4, 6), floats(2, 4, 5, 6), ids(50, 4, 6), ids(4, 4, 6)
    channels, labels = [floats(4).abs() for _ in range(4)], ids(4, 2, 5, 6)
    for name in ("__and__", "__or__", "__xor__", "__lshift__", "__rshift__"):
        yield getattr(aten, name), whole, small
    yield lambda a, b: aten.__iand__(a.clone(), b), whole, small
    for name in ("alias", "matrix_H", "numpy_T", "adjoint", "detach", "relu6"):
        yield getattr(aten, name), x
    for name in ("conj", "contiguous", "fix", "lift_fresh_copy"):
        yield getattr(aten, name), x.t()
    yield lambda x: torch.empty_like(x).copy_(x), x
    yield lambda x: x.new_empty(4, 6).copy_(x), x
    yield lambda x: x.new_empty_strided((4, 6), (1, 4)).copy_(x), x
    yield lambda x: torch.empty_strided((4, 6), (1, 4)).copy_(x), x
    yield aten._safe_softmax, x.masked_fill(small > 0, -torch.inf), 1
    yield functional.fold, floats(2, 12, 12), (4, 5), 2
    yield functional.fold, floats(12, 6), (4, 5), (2, 3), (2, 1), (1, 0), (2, 1)
    for size in ([2, 1, 4, 5], [2, 3, 1, 2], [2, 1, 3, 4, 2]):
        for aligns in (False, True):
            yield functional.affine_grid, floats(2, len(size) - 2, len(size) - 1), size, aligns
    yield lambda x: x.to(torch.promote_types(x.dtype, torch.int32)) * torch.tensor([2.0]), x
    yield lambda x, i: x.gather(1, i[:, :1].expand(4, 3)), x, small
    yield lambda x, i: x.gather(0, i[:, :1].expand(4, 6)), x, small
    yield lambda x, i: x.scatter_add(0, i[:, :1].expand(4, 6), x[:1].expand(4, 6)), x, small
    yield lambda x, i: x[i[:, :1].expand(4, 6), i[:1].expand(4, 6)], x, small
    yield lambda x, i: functional.embedding(i[:1].expand(4, 6), x), x, small
    yield aten.type_as, whole, x
    yield aten._unsafe_view, x, [3, 8]
    yield aten._unsafe_index, x, [None, small[0]]
    yield aten._unsafe_index_put, x, [small[0]], floats(6, 6), True
    yield aten._softmax, x, 0, False
    yield aten._log_softmax, x, 0, False
    yield lambda x: aten.log_sigmoid_forward(x)[0], x
    yield aten.norm, x, 3
    yield aten.frobenius_norm, x, [1]
    yield aten.copy, x, small[0]
    yield aten.fill, x, floats()
    yield aten.zero, x
    yield aten._weight_norm, image, floats(2, 1, 1, 1), 0
    yield aten._weight_norm, image, floats(), -1
    yield lambda *a: aten._weight_norm_interface(*a)[0], image, floats(1, 1, 1, 6), 3
    yield aten._cdist_forward, x, floats(3, 6), 2.0, None
    yield aten._pdist_forward, x, 1.5
    yield aten._adaptive_avg_pool2d, image, [2, 4]
    yield aten._adaptive_avg_pool3d, image, [3, 2, 4]
    yield aten.nll_loss, x, small[:, 0]
    yield aten.nll_loss2d, image, labels
    yield lambda *a: aten.nll_loss_forward(*a)[0], x, small[:, 0], None, 1, 2
    yield lambda *a: aten.nll_loss2d_forward(*a)[0], image, labels, channels[0], 2, -100
    yield lambda *a: aten._native_batch_norm_legit_no_training(*a)[0], image, *channels, 0.1, 1e-3
    for rank in (1, 2, 3):
        shaped = floats(2, 3, *[4] * rank)
        yield getattr(aten, f"reflection_pad{rank}d"), shaped, [1, 2] * rank
        yield getattr(aten, f"replication_pad{rank}d"), shaped, [3, -1] * rank
    for mode in ("bilinear", "bicubic"):
        yield (
            lambda x, mode=mode: functional.interpolate(x, (3, 8), mode=mode, antialias=True),
            image,
        )
    for name in ("_embedding_bag", "_embedding_bag_forward_only"):
        bags = getattr(aten, name)
        yield lambda w, *a, f=bags: f(w.detach(), *a)[0], x, small[0], torch.tensor([0, 2, 2])
    for window in (torch.hann_window, torch.hamming_window):
        yield from ((window, 7), (window, 8, False), (window, 1))
    counts = torch.tensor([2, 0, 3, 1])
    yield lambda x, n: x.repeat_interleave(n, 0, output_size=6), x, counts
    yield lambda n: torch.repeat_interleave(n, output_size=6), counts
    for exponent in (9, 40, -31, 20.3):
        yield lambda x, n=exponent: x**n, torch.rand(50) / 5 + 0.9


def integers():
    """Narrow ones wrap, and an int64 that passes 32 bits is refused."""
    small, everywhere = ids(3, 4, 6), ids(4, 4, 6)
    wide = ids(2**30, 4, 6) + 2**30 - 2048
    for x in (ids(256, 4, 6).byte(), (ids(256, 4, 6) - 128).char(), (wide >> 16).short(), wide):
        y, count = x.flip(0), small.to(x.dtype)
        for function in (torch.add, torch.sub, torch.mul, torch.maximum, torch.lt, torch.rsub):
            yield function, x, y
        for function in (torch.neg, torch.abs, torch.bitwise_not, torch.square, torch.diff):
            yield function, x
        for function in (torch.bitwise_left_shift, torch.bitwise_right_shift, torch.pow):
            yield function, x, count
        yield from ((torch.sum, x), (torch.cumsum, x, 1), (torch.trace, x), (torch.diff, x, 3))
        yield from ((torch.div, x, 255), (torch.remainder, x, 7), (torch.floor_divide, x, 7))
        yield from ((torch.matmul, x, y.t()), (torch.kron, x, y), (torch.clamp, x, 3, 100))
        yield torch.scatter_add, x, 0, everywhere, y
        yield torch.index_add, x, 0, everywhere[:, 0], y
        yield torch.index_put, x, (everywhere[:, 0],), y, True
        yield torch.index_put, x, (small > 0,), y[0, 0], True
        yield lambda x: (x.byte(), x.char(), x.short(), x.int(), x.bool(), x.float()), x


def statistics():
    """The running statistics that a norm leaves."""

    def updated(x, mean, variance, norm):
        mean, variance = mean.detach().clone(), variance.detach().clone()
        return norm(x, mean, variance, None, None, True, 0.3), mean, variance

    for norm in (functional.batch_norm, functional.instance_norm):
        yield updated, floats(3, 4, 5), floats(4), floats(4).abs(), norm


def random():
    x, shares = torch.rand(DRAWS) + 1, torch.rand(DRAWS) / 2
    yield from ((torch.rand, DRAWS), (torch.randn, DRAWS), (torch.randint, -3, 9, [DRAWS]))
    yield from ((torch.rand_like, x), (torch.randn_like, x), (torch.randint_like, x, 7))
    yield lambda x: x.clone().uniform_(-1, 4), x
    yield lambda x: x.clone().normal_(3, 0.5), x
    yield lambda x: x.clone().exponential_(2.5), x
    yield lambda x: x.clone().log_normal_(0.5, 0.25), x
    yield lambda x: x.clone().bernoulli_(0.2), x
    yield functional.rrelu, x - 1.75, 0.1, 0.9, True
    yield lambda x: x.clone().bernoulli_(), x
    yield aten.normal_functional, x, 2, 3
    yield torch.normal, x, shares
    yield torch.bernoulli, shares
    yield (lambda: (lambda order: (order.sort()[0], order.diff().abs()))(torch.randperm(DRAWS)),)
    weights = torch.tensor([0.1, 0, 2, 0.5, 1])
    yield torch.multinomial, weights, DRAWS, True
    yield lambda w: torch.multinomial(w.expand(DRAWS, 5), 3).unbind(1), weights
    yield aten.native_dropout, x, 0.3, True
    for dropout in (functional.dropout, functional.alpha_dropout):
        yield dropout, x, 0.3, True
    for dropout in (torch.feature_dropout, torch.feature_alpha_dropout):
        # A channel is kept or dropped as a whole.
        channels = torch.ones(100, DRAWS // 100, 2)
        yield lambda x, f=dropout: (lambda y: (y[..., 0], y.diff()))(f(x, 0.3, True)), channels


FAMILIES = recurrent, experts, views, numbers, spellings, integers, statistics, random
ENTRIES = {f"own.{family.__name__}": family for family in FAMILIES}


def samples_of(name):
    """Those that are exported as they are, and those that are also decomposed."""
    torch.manual_seed(0)
    compares = "moments" if ENTRIES[name] is random else "all"
    samples = [
        Sample(f"{i} {getattr(function, '__name__', '')}", function, tuple(args), {}, compares)
        for i, (function, *args) in enumerate(ENTRIES[name]())
    ]
    return samples, samples
