"""What the JAX models share."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax import numpy as jnp

from workloads import INIT_STD

Parameters = dict[str, Any]
# Causal attention on q, k and v of [batch, seq, heads, head size]; k and v may have fewer heads.
Attention = Callable[[Array, Array, Array], Array]

GENERATOR = np.random.default_rng(0)


def weight(*size: int, std: float = INIT_STD) -> Array:
    return jnp.asarray(std * GENERATOR.standard_normal(size, np.float32))


def dropout(x: Array, rate: float, keys: Iterator[Array]) -> Array:
    if rate == 0:
        return x
    return jnp.where(jax.random.bernoulli(next(keys), 1 - rate, x.shape), x / (1 - rate), 0)


def cross_entropy(logits: Array, labels: Array) -> Array:
    chosen = jnp.take_along_axis(logits, labels.reshape(-1, 1), axis=1)[:, 0]
    return (jax.nn.logsumexp(logits, axis=1) - chosen).mean()


def library_attention(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def plain_attention(
    q: Array, k: Array, v: Array, drop: Callable[[Array], Array] = lambda weights: weights
) -> Array:
    _, seq, heads, size = q.shape
    q, k, v = (part.repeat(heads // part.shape[2], 2).swapaxes(1, 2) for part in (q, k, v))
    scores = (q / math.sqrt(size)) @ k.swapaxes(2, 3)
    weights = jax.nn.softmax(jnp.where(jnp.tri(seq, dtype=bool), scores, -jnp.inf))
    return (drop(weights) @ v).swapaxes(1, 2)


def faster_attention(batch: int, seq: int, heads: int, kv_heads: int, size: int) -> Attention:
    """Times both forms, forward and backward, at these sizes."""
    operands = tuple(weight(batch, seq, count, size) for count in (heads, kv_heads, kv_heads))

    def seconds(attention: Attention) -> float:
        gradient = jax.jit(jax.grad(lambda qkv: jnp.square(attention(*qkv)).sum()))
        times = []
        for _ in range(4):
            start = time.perf_counter()
            jax.block_until_ready(gradient(operands))
            times.append(time.perf_counter() - start)
        return min(times)

    forms: list[Attention] = [plain_attention, library_attention]
    return min(forms, key=seconds)
