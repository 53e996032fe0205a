"""GPT-2 in JAX."""

import math
from functools import partial

import jax
from jax import Array
from jax import numpy as jnp

from jax_layers import Parameters, cross_entropy, dropout, faster_attention, plain_attention, weight
from workloads import INIT_STD, GptShape


def linear(layer: Parameters, x: Array) -> Array:
    return x @ layer["weight"] + layer["bias"]


def layer_norm(layer: Parameters, x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + 1e-5) * layer["gain"] + layer["bias"]


class Gpt:
    def __init__(self, shape: GptShape) -> None:
        self.shape = shape
        sizes = (shape.batch, shape.seq, shape.heads, shape.heads, shape.width // shape.heads)
        # The library's attention cannot drop probabilities, so it would do less work.
        self.attention = None if shape.dropout else faster_attention(*sizes)

    def initial_parameters(self) -> Parameters:
        shape, width = self.shape, self.shape.width
        residual_std = INIT_STD / math.sqrt(2 * shape.layers)

        def dense(inputs: int, outputs: int, std: float = INIT_STD) -> Parameters:
            return {"weight": weight(inputs, outputs, std=std), "bias": jnp.zeros(outputs)}

        def norm() -> Parameters:
            return {"gain": jnp.ones(width), "bias": jnp.zeros(width)}

        def block() -> Parameters:
            return {
                "norm1": norm(),
                "qkv": dense(width, 3 * width),
                "out": dense(width, width, residual_std),
                "norm2": norm(),
                "up": dense(width, 4 * width),
                "down": dense(4 * width, width, residual_std),
            }

        return {
            "tokens": weight(shape.vocab, width),
            "positions": weight(shape.seq, width),
            "blocks": [block() for _ in range(shape.layers)],
            "norm": norm(),
        }

    def loss(self, parameters: Parameters, ids: Array, labels: Array, key: Array) -> Array:
        shape = self.shape
        keys = iter(jax.random.split(key, 1 + 3 * shape.layers))
        drop = partial(dropout, rate=shape.dropout, keys=keys)
        attention = self.attention or partial(plain_attention, drop=drop)
        # Activations stay [tokens, width], so that every linear is a plain matrix product.
        x = drop((parameters["tokens"][ids] + parameters["positions"]).reshape(-1, shape.width))
        for block in parameters["blocks"]:
            qkv = linear(block["qkv"], layer_norm(block["norm1"], x))
            q, k, v = jnp.split(qkv.reshape(shape.batch, shape.seq, 3 * shape.heads, -1), 3, 2)
            x += drop(linear(block["out"], attention(q, k, v).reshape(x.shape)))
            h = jax.nn.gelu(linear(block["up"], layer_norm(block["norm2"], x)), approximate=True)
            x += drop(linear(block["down"], h))
        return cross_entropy(layer_norm(parameters["norm"], x) @ parameters["tokens"].T, labels)
