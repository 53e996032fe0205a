"""What the JAX models share.

A model computes in the type of its parameters. Norms, softmaxes and the loss are always in f32.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax import numpy as jnp
from jax.typing import DTypeLike

from workloads import INIT_STD, BlockShape, LlamaShape

Parameters = dict[str, Any]
# Attention on q, k and v of [batch, seq, heads, head size]; k and v may have fewer heads.
Attention = Callable[[Array, Array, Array], Array]

GENERATOR = np.random.default_rng(0)


def weight(*size: int, std: float = INIT_STD) -> Array:
    return jnp.asarray(std * GENERATOR.standard_normal(size, np.float32))


def dense(inputs: int, outputs: int, std: float = INIT_STD) -> Parameters:
    return {"weight": weight(inputs, outputs, std=std), "bias": jnp.zeros(outputs)}


def linear(layer: Parameters, x: Array) -> Array:
    return x @ layer["weight"] + layer["bias"]


def in_f32(function: Callable[[Array], Array], x: Array) -> Array:
    return function(x.astype(jnp.float32)).astype(x.dtype)


def dropout(x: Array, rate: float, keys: Iterator[Array]) -> Array:
    if rate == 0:
        return x
    return jnp.where(jax.random.bernoulli(next(keys), 1 - rate, x.shape), x / (1 - rate), 0)


def cross_entropy(logits: Array, labels: Array) -> Array:
    logits = logits.astype(jnp.float32)
    chosen = jnp.take_along_axis(logits, labels.reshape(-1, 1), axis=1)[:, 0]
    return (jax.nn.logsumexp(logits, axis=1) - chosen).mean()


def plain_attention(
    q: Array,
    k: Array,
    v: Array,
    is_causal: bool,
    drop: Callable[[Array], Array] = lambda weights: weights,
) -> Array:
    _, seq, heads, size = q.shape
    q, k, v = (part.repeat(heads // part.shape[2], 2).swapaxes(1, 2) for part in (q, k, v))
    scores = (q / math.sqrt(size)) @ k.swapaxes(2, 3)
    if is_causal:
        scores = jnp.where(jnp.tri(seq, dtype=bool), scores, -jnp.inf)
    return (drop(in_f32(jax.nn.softmax, scores)) @ v).swapaxes(1, 2)


def faster_attention(
    shape: BlockShape | LlamaShape, kv_heads: int, dtype: DTypeLike, is_causal: bool
) -> Attention:
    """Times both forms, forward and backward, at the model's sizes."""
    operands = tuple(
        weight(shape.batch, shape.seq, count, shape.width // shape.heads).astype(dtype)
        for count in (shape.heads, kv_heads, kv_heads)
    )

    def seconds(attention: Attention) -> float:
        gradient = jax.jit(jax.grad(lambda qkv: jnp.square(attention(*qkv)).sum()))
        times = []
        for _ in range(4):
            start = time.perf_counter()
            jax.block_until_ready(gradient(operands))
            times.append(time.perf_counter() - start)
        return min(times)

    forms = [plain_attention, jax.nn.dot_product_attention]
    return min((partial(form, is_causal=is_causal) for form in forms), key=seconds)
