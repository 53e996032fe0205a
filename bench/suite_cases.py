"""PyTorch's twin of each case in bench/suite/cases/, as its users would write it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as fn

Twin = Callable[..., Tensor]


@dataclass(frozen=True)
class Step:
    """The twin of a case that times a whole step. `optimizer` gets the parameters."""

    forward: Twin
    optimizer: Callable[[list[Tensor]], Any]


def four_layers(x: Tensor, **weights: Tensor) -> Tensor:
    for layer in range(4):
        x = fn.linear(x, weights[f"{layer}_weight"], weights[f"{layer}_bias"]).tanh()
    return x


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor = None, causal: bool = False) -> Tensor:
    heads = (q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2))
    return fn.scaled_dot_product_attention(*heads, mask, is_causal=causal).transpose(1, 2)


def attend_capped(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * (q.size(3) ** -0.5 / 2)
    return torch.einsum("bhqk,bkhd->bqhd", (2 * scores.tanh()).softmax(-1), v)


@cache
def window_mask(length: int, window: int) -> Tensor:
    return torch.ones(length, length, dtype=torch.bool).tril().triu(1 - window)


def self_attention(x: Tensor, **w: Tensor) -> Tensor:
    q, k, v = fn.linear(x, w["qkv_weight"], w["qkv_bias"]).unflatten(-1, (3, 4, -1)).unbind(2)
    return fn.linear(attend(q, k, v, causal=True).flatten(2), w["out_weight"], w["out_bias"])


def one_token(x: Tensor, k: Tensor, v: Tensor, **w: Tensor) -> Tensor:
    def linear(name: str, x: Tensor) -> Tensor:
        return fn.linear(x, w[f"{name}_weight"], w[f"{name}_bias"])

    qkv = linear("qkv", fn.layer_norm(x, [768], w["norm_gain"], w["norm_bias"]))
    x = x + linear("out", attend(qkv[:, :768].view(1, 1, 12, 64), k, v).reshape(1, 768))
    return linear("down", fn.gelu(linear("up", x), approximate="tanh"))


@cache
def rotation(length: int, size: int) -> tuple[Tensor, Tensor]:
    angles = torch.arange(length)[:, None, None] * 1e4 ** (-torch.arange(0, size, 2) / size)
    return angles.cos(), angles.sin()


def rotary(x: Tensor) -> Tensor:
    (cos, sin), (low, high) = rotation(x.size(1), x.size(3)), x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def recurrent(x: Tensor, **w: Tensor) -> Tensor:
    """What `nn.LSTM` and `nn.GRU` call."""
    names = ("input_weight", "hidden_weight", "input_bias", "hidden_bias")
    weights = [w[f"0_forward_{name}"] for name in names]
    zeros = x.new_zeros(1, x.size(0), weights[1].size(1))
    is_lstm = weights[1].size(0) == 4 * weights[1].size(1)
    layer, state = (torch.lstm, (zeros, zeros)) if is_lstm else (torch.gru, zeros)
    return layer(x, state, weights, True, 1, 0.0, True, False, True)[0]


def graph_attention(
    x: Tensor, source: Tensor, target: Tensor, keys: Tensor, queries: Tensor
) -> Tensor:
    scores = (keys.index_select(0, source) + queries.index_select(0, target)).exp()
    totals = torch.zeros_like(keys).index_add_(0, target, scores)
    messages = (scores / totals.index_select(0, target))[..., None] * x.index_select(0, source)
    return torch.zeros_like(x).index_add_(0, target, messages)


def convolve(x: Tensor, weight: Tensor, bias: Tensor, **options: int) -> Tensor:
    return (fn.conv1d, fn.conv2d, fn.conv3d)[x.dim() - 3](x, weight, bias, **options)


def shared_by(twin: Twin, names: str) -> dict[str, Twin]:
    return dict.fromkeys(names.split(), twin)


ROWS: dict[str, Twin] = {
    "add": lambda x, y: x + y,
    "maximum": lambda x, y: torch.maximum(x, y),
    "where": lambda x, y: torch.where(x > 0, x, y),
    "divide": lambda x, y: y / x,
    **shared_by(lambda x, y: x * y, "scale_columns scale_rows scale_narrow scale_short"),
    "exp": lambda x: x.exp(),
    "log": lambda x: x.log(),
    "sin": lambda x: x.sin(),
    "tanh": lambda x: x.tanh(),
    "pow": lambda x: x.pow(1.7),
    "relu": lambda x: x.relu(),
    "sigmoid": lambda x: x.sigmoid(),
    "silu": lambda x: fn.silu(x),
    "softplus": lambda x: fn.softplus(x),
    "gelu": lambda x: fn.gelu(x, approximate="tanh"),
    "gelu_erf": lambda x: fn.gelu(x),
    "dropout": lambda x: fn.dropout(x, 0.1),
    "sum": lambda x: x.sum(),
    **shared_by(lambda x: x.sum(1), "sum_rows sum_middle sum_narrow_rows sum_short_rows"),
    **shared_by(lambda x: x.sum(0), "sum_columns sum_narrow_columns"),
    "sum_outer_and_last": lambda x: x.sum((0, 2)),
    "sum_transposed": lambda x, y: (x * y.t()).sum(1),
    "max_rows": lambda x: x.amax(1),
    "distances": lambda x, y: (x - y).square().sum(-1),
    **shared_by(lambda x: x.softmax(-1), "softmax softmax_narrow softmax_long_rows"),
    "softmax_middle": lambda x: x.softmax(1),
    "softmax_columns": lambda x: x.softmax(0),
    "log_softmax": lambda x: x.log_softmax(-1),
    "log_sum_exp": lambda x: x.logsumexp(1),
    **shared_by(
        lambda x, gain, bias: fn.layer_norm(x, gain.shape, gain, bias),
        "layer_norm layer_norm_narrow layer_norm_short",
    ),
    "rms_norm": lambda x, gain: fn.rms_norm(x, gain.shape, gain, 1e-5),
    "normalize_pairs": lambda x: x * (x * x).sum(-1, keepdim=True).rsqrt(),
    **shared_by(
        lambda x, labels: fn.cross_entropy(x, labels), "cross_entropy cross_entropy_narrow"
    ),
    "mse": lambda x, y: fn.mse_loss(x, y),
    "cumsum": lambda x: x.cumsum(-1),
    **shared_by(lambda x, k: x.topk(k).values, "top_k top_50 top_1000"),
}

PRODUCTS: dict[str, Twin | Step] = {
    **shared_by(
        lambda x, y: x @ y,
        """matmul batched_matmul small_products tiny_products products_of_2x2 batched_matrix_vector
        few_columns rotate_points matrix_vector few_rows shallow_product deep_product
        shared_left_matrix batched_dot_products""",
    ),
    **shared_by(lambda x, weight, bias: fn.linear(x, weight, bias), "linear narrow_linear"),
    "mlp": lambda x, up_weight, up_bias, down_weight, down_bias: fn.linear(
        fn.gelu(fn.linear(x, up_weight, up_bias), approximate="tanh"), down_weight, down_bias
    ),
    "swiglu": lambda x, gate_weight, up_weight, down_weight: fn.linear(
        fn.silu(fn.linear(x, gate_weight)) * fn.linear(x, up_weight), down_weight
    ),
    "linear_cross_entropy": lambda x, labels, weight, bias: fn.cross_entropy(
        fn.linear(x, weight, bias), labels
    ),
    **shared_by(four_layers, "four_layers_at_batch_1 four_layers_beside_busy"),
    "four_layers_backward_at_batch_1": four_layers,
    "four_layers_step": Step(
        four_layers, lambda weights: torch.optim.SGD(weights, 1e-4, fused=True)
    ),
    **shared_by(attend, "attention short_attention cross_attention"),
    "generate_one_token": one_token,
    "causal_attention": lambda q, k, v: attend(q, k, v, causal=True),
    **shared_by(
        lambda q, k, v, window: attend(q, k, v, window_mask(q.size(1), window)),
        "window_as_mask window_attention",
    ),
    "capped_attention": attend_capped,
    "self_attention": self_attention,
    "rotary": rotary,
    **shared_by(recurrent, "lstm gru lstm_at_batch_1"),
}

MOVEMENT: dict[str, Twin | Step] = {
    **shared_by(lambda x: x.t().contiguous(), "transpose transpose_1024"),
    "transpose_small_matrices": lambda x: x.mT.contiguous(),
    "reverse_axes": lambda x: x.permute(2, 1, 0).contiguous(),
    "narrow_slice": lambda x: x[:, 1:4].contiguous(),
    "add_transposed": lambda x, y: x + y.t(),
    **shared_by(lambda x: x.permute(0, 2, 3, 1).contiguous(), "channels_last three_channels_last"),
    "split_heads": lambda x: x.transpose(1, 2).contiguous(),
    "pixel_shuffle": lambda x: x.permute(0, 3, 1, 4, 2).contiguous(),
    **shared_by(lambda x, y: torch.cat([x, y], 1), "concat interleave"),
    "slice": lambda x: x[:, 3 : x.size(1) // 2].contiguous(),
    "pad": lambda x: fn.pad(x, (2, 3)),
    "embedding": lambda ids, weight: fn.embedding(ids, weight),
    "embedding_bag": lambda ids, weight: fn.embedding_bag(ids, weight),
    "take_elements": lambda x, ids: x.index_select(0, ids),
    "scatter_add": lambda x, ids, y: x.index_add(0, ids, y),
    "graph_attention": graph_attention,
    "sparse_step": Step(
        lambda ids, weight: fn.embedding(ids, weight, sparse=True),
        lambda weights: torch.optim.SGD(weights, 0.1),
    ),
}

VISION: dict[str, Twin] = {
    **shared_by(
        convolve,
        """conv_1x1 conv_3x3 conv_strided conv_3_inputs conv_3_outputs conv_groups_of_4
        conv_groups_of_8 conv_depthwise_3x3 conv_depthwise_7x7 conv_1d conv_1_input conv_patches
        conv_groups_of_2 conv_groups_of_16 conv_depthwise_strided conv_depthwise_1d
        conv_small_images""",
    ),
    "transposed_conv": lambda x, weight, bias: fn.conv_transpose2d(x, weight, bias, 2, 1),
    "max_pool": lambda x: fn.max_pool2d(x, 3, 2, 1),
    "max_pool_narrow": lambda x: fn.max_pool2d(x, 2),
    "average_pool": lambda x: fn.avg_pool2d(x, 2),
    "global_average_pool": lambda x: x.mean((2, 3)),
    "upsample_nearest": lambda x: fn.interpolate(x, scale_factor=2),
    "upsample_linear": lambda x: fn.interpolate(x, scale_factor=2, mode="bilinear"),
    **shared_by(
        lambda x, gain, bias: fn.batch_norm(x, None, None, gain, bias, True),
        "batch_norm batch_norm_narrow",
    ),
    "group_norm": lambda x, gain, bias: fn.group_norm(x, 4, gain, bias),
}

FUNCTIONAL: dict[str, Twin] = {
    **shared_by(lambda x: x.sort().values, "sort sort_long sort_narrow"),
    "sort_columns": lambda x: x.sort(0).values,
    "top_2_of_few": lambda x: x.topk(2).values,
    "top_half": lambda x: x.topk(x.size(1) // 2).values,
    "top_5_of_long": lambda x: x.topk(5).values,
    "argmax": lambda x: x.argmax(1),
    "max_along": lambda x: x.max(1).values,
    "cumsum_columns": lambda x: x.cumsum(0),
    "cumprod": lambda x: x.cumprod(1),
    "cummax": lambda x: x.cummax(1).values,
    "log_cumsum_exp": lambda x: x.logcumsumexp(1),
    "prod": lambda x: x.prod(1),
    "variance": lambda x: x.var(1),
    "gather": lambda x, at: x.gather(1, at),
    "gather_columns": lambda x, at: x.gather(0, at),
    "scatter_sum": lambda x, at, y: x.scatter_add(1, at, y),
    "scatter_max": lambda x, at, y: x.scatter_reduce(1, at, y, "amax"),
    "flip": lambda x: x.flip(1),
    "roll": lambda x: x.roll(5, 1),
    "tril": lambda x: x.tril(),
    "repeat": lambda x: x.repeat(2, 2),
    "pad_reflect": lambda x: fn.pad(x, (2, 2, 2, 2), "reflect"),
    "log1p": lambda x: x.log1p(),
    "expm1": lambda x: x.expm1(),
    "tan": lambda x: x.tan(),
    "asinh": lambda x: x.asinh(),
    "atan2": lambda x, y: x.atan2(y),
    "pow_of_tensors": lambda x, y: x.pow(y),
    "remainder": lambda x, y: x % y,
    "elu": lambda x: fn.elu(x),
    "mish": lambda x: fn.mish(x),
    "bce_with_logits": lambda x, y: fn.binary_cross_entropy_with_logits(x, y),
    "kl_divergence": lambda x, y: fn.kl_div(x, y, reduction="batchmean"),
    "categorical": lambda x: torch.multinomial(x.softmax(1), 1)[:, 0],
    "einsum": lambda q, k: torch.einsum("bqhd,bkhd->bhqk", q, k),
    "resize_bilinear": lambda x, size: fn.interpolate(x, size, mode="bilinear"),
    "resize_bicubic": lambda x, size: fn.interpolate(x, size, mode="bicubic"),
    "adaptive_average_pool": lambda x: fn.adaptive_avg_pool2d(x, 7),
    "adaptive_max_pool": lambda x: fn.adaptive_max_pool2d(x, 7),
    "max_pool_3d": lambda x: fn.max_pool3d(x, 2),
    "conv_3d": convolve,
}

TWINS: dict[str, Twin | Step] = {**ROWS, **PRODUCTS, **MOVEMENT, **VISION, **FUNCTIONAL}
