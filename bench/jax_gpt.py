"""GPT-2 in JAX, and its blocks, which the Vision Transformer shares."""

from collections.abc import Callable
from functools import partial

import jax
from jax import Array
from jax import numpy as jnp
from jax.typing import DTypeLike

from jax_layers import (
    Parameters,
    cross_entropy,
    dense,
    dropout,
    faster_attention,
    in_f32,
    linear,
    plain_attention,
    weight,
)
from workloads import BlockShape, GptShape


class Blocks:
    """Activations stay [tokens, width], so that every linear is a plain matrix product."""

    def __init__(self, shape: BlockShape, dtype: DTypeLike) -> None:
        self.shape = shape
        # The library's attention cannot drop probabilities, so it would do less work.
        self.attention = (
            None if shape.dropout else faster_attention(shape, shape.heads, dtype, shape.is_causal)
        )

    def initial_parameters(self) -> Parameters:
        """With those of the norm that follows them."""
        shape, width = self.shape, self.shape.width

        def norm() -> Parameters:
            return {"gain": jnp.ones(width), "bias": jnp.zeros(width)}

        def block() -> Parameters:
            return {
                "norm1": norm(),
                "qkv": dense(width, 3 * width),
                "out": dense(width, width, shape.residual_std),
                "norm2": norm(),
                "up": dense(width, 4 * width),
                "down": dense(4 * width, width, shape.residual_std),
            }

        return {"blocks": [block() for _ in range(shape.layers)], "norm": norm()}

    def norm(self, layer: Parameters, x: Array) -> Array:
        def normalize(x: Array) -> Array:
            centred = x - x.mean(-1, keepdims=True)
            variance = (centred * centred).mean(-1, keepdims=True)
            scale = jax.lax.rsqrt(variance + self.shape.norm_epsilon)
            return centred * scale * layer["gain"] + layer["bias"]

        return in_f32(normalize, x)

    def apply(
        self, parameters: Parameters, x: Array, drop: Callable[[Array], Array] = lambda x: x
    ) -> Array:
        shape = self.shape
        attention = self.attention or partial(plain_attention, is_causal=shape.is_causal, drop=drop)
        for block in parameters["blocks"]:
            qkv = linear(block["qkv"], self.norm(block["norm1"], x))
            q, k, v = jnp.split(qkv.reshape(shape.batch, shape.seq, 3 * shape.heads, -1), 3, 2)
            x += drop(linear(block["out"], attention(q, k, v).reshape(x.shape)))
            h = linear(block["up"], self.norm(block["norm2"], x))
            x += drop(linear(block["down"], jax.nn.gelu(h, approximate=shape.has_tanh_gelu)))
        return x


class Gpt:
    def __init__(self, shape: GptShape, dtype: DTypeLike) -> None:
        self.shape = shape
        self.blocks = Blocks(shape, dtype)

    def initial_parameters(self) -> Parameters:
        shape = self.shape
        return {
            "tokens": weight(shape.vocab, shape.width),
            "positions": weight(shape.seq, shape.width),
            **self.blocks.initial_parameters(),
        }

    def loss(self, parameters: Parameters, ids: Array, labels: Array, key: Array) -> Array:
        shape = self.shape
        keys = iter(jax.random.split(key, 1 + 3 * shape.layers))
        drop = partial(dropout, rate=shape.dropout, keys=keys)
        x = drop((parameters["tokens"][ids] + parameters["positions"]).reshape(-1, shape.width))
        x = self.blocks.norm(parameters["norm"], self.blocks.apply(parameters, x, drop))
        return cross_entropy(x @ parameters["tokens"].T, labels)
