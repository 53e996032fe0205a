"""GPT-2 in JAX: its initial parameters and its loss."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax import numpy as jnp

from workloads import INIT_STD, GptShape

Parameters = dict[str, Any]


def initial_parameters(shape: GptShape) -> Parameters:
    generator = np.random.default_rng(0)
    width = shape.width
    residual_std = INIT_STD / math.sqrt(2 * shape.layers)

    def matrix(rows: int, columns: int, std: float = INIT_STD) -> Array:
        return jnp.asarray(std * generator.standard_normal((rows, columns), np.float32))

    def linear(inputs: int, outputs: int, std: float = INIT_STD) -> Parameters:
        return {"weight": matrix(inputs, outputs, std), "bias": jnp.zeros(outputs)}

    def norm() -> Parameters:
        return {"gain": jnp.ones(width), "bias": jnp.zeros(width)}

    def block() -> Parameters:
        return {
            "norm1": norm(),
            "qkv": linear(width, 3 * width),
            "out": linear(width, width, residual_std),
            "norm2": norm(),
            "up": linear(width, 4 * width),
            "down": linear(4 * width, width, residual_std),
        }

    return {
        "tokens": matrix(shape.vocab, width),
        "positions": matrix(shape.seq, width),
        "blocks": [block() for _ in range(shape.layers)],
        "norm": norm(),
    }


def linear(layer: Parameters, x: Array) -> Array:
    return x @ layer["weight"] + layer["bias"]


def layer_norm(layer: Parameters, x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + 1e-5) * layer["gain"] + layer["bias"]


def dropout(x: Array, rate: float, keys: Iterator[Array]) -> Array:
    if rate == 0:
        return x
    return jnp.where(jax.random.bernoulli(next(keys), 1 - rate, x.shape), x / (1 - rate), 0)


def attention(qkv: Array, shape: GptShape, form: str, keys: Iterator[Array]) -> Array:
    """Causal attention, by `form`: `library` (which has no dropout) or `matmul`."""
    q, k, v = (
        part.reshape(shape.batch, shape.seq, shape.heads, -1) for part in jnp.split(qkv, 3, -1)
    )
    if form == "library":
        y = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    else:
        q, k, v = (part.swapaxes(1, 2) for part in (q, k, v))  # [batch, heads, seq, head size]
        scores = (q / math.sqrt(q.shape[-1])) @ k.swapaxes(2, 3)
        weights = jax.nn.softmax(jnp.where(jnp.tri(shape.seq, dtype=bool), scores, -jnp.inf))
        y = (dropout(weights, shape.dropout, keys) @ v).swapaxes(1, 2)
    return y.reshape(-1, shape.width)


def gpt_loss(
    parameters: Parameters, ids: Array, labels: Array, key: Array, shape: GptShape, form: str
) -> Array:
    keys = iter(jax.random.split(key, 1 + 3 * shape.layers))
    # Activations stay [tokens, width], so that every linear is a plain matrix product.
    x = (parameters["tokens"][ids] + parameters["positions"]).reshape(-1, shape.width)
    x = dropout(x, shape.dropout, keys)
    for block in parameters["blocks"]:
        h = attention(linear(block["qkv"], layer_norm(block["norm1"], x)), shape, form, keys)
        x += dropout(linear(block["out"], h), shape.dropout, keys)
        h = jax.nn.gelu(linear(block["up"], layer_norm(block["norm2"], x)), approximate=True)
        x += dropout(linear(block["down"], h), shape.dropout, keys)
    logits = layer_norm(parameters["norm"], x) @ parameters["tokens"].T
    chosen = jnp.take_along_axis(logits, labels.reshape(-1, 1), axis=1)[:, 0]
    return (jax.nn.logsumexp(logits, axis=1) - chosen).mean()
