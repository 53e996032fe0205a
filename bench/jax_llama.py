"""Llama in JAX, with or without experts. Projections of one input are one matrix."""

import math

import jax
import numpy as np
from jax import Array
from jax import numpy as jnp
from jax.typing import DTypeLike

from jax_layers import Parameters, cross_entropy, faster_attention, in_f32, weight
from workloads import BALANCE_WEIGHT, INIT_STD, LlamaShape


def rms_norm(gain: Array, x: Array) -> Array:
    return in_f32(lambda x: x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain, x)


def swiglu(block: Parameters, x: Array) -> Array:
    gate, up = jnp.split(x @ block["gate_and_up"], 2, -1)
    return (jax.nn.silu(gate) * up) @ block["down"]


def mix(block: Parameters, x: Array, shape: LlamaShape) -> tuple[Array, Array]:
    """The experts' sum for each row of `x`, and the balancing loss."""
    experts, capacity = shape.experts, shape.capacity
    probabilities = jax.nn.softmax((x @ block["gate"]).astype(jnp.float32))
    shares, chosen = jax.lax.top_k(probabilities, shape.top_k)
    shares = (shares / shares.sum(-1, keepdims=True)).T.astype(x.dtype)
    # A row for each choice of each token; all first choices queue before any second one.
    joins = jax.nn.one_hot(chosen.T.ravel(), experts, dtype=jnp.int32)
    place = ((joins.cumsum(0) - 1) * joins).sum(1).reshape(shares.shape)
    slot = jnp.where(place < capacity, chosen.T * capacity + place, experts * capacity)
    queues = jnp.zeros((experts * capacity, shape.width), x.dtype).at[slot].add(x, mode="drop")
    y = swiglu(block, queues.reshape(experts, capacity, -1)).reshape(queues.shape)
    mixed = (y.at[slot].get(mode="fill", fill_value=0) * shares[..., None]).sum(0)
    balance = (probabilities.mean(0) * joins.sum(0)).sum() * experts / len(joins)
    return mixed, BALANCE_WEIGHT * balance


class Llama:
    def __init__(self, shape: LlamaShape, dtype: DTypeLike) -> None:
        self.shape = shape
        size = shape.head_size
        self.attention = faster_attention(shape, shape.kv_heads, dtype, is_causal=True)
        rates = shape.rope_base ** -(np.arange(0, size, 2) / size)
        angles = (np.arange(shape.seq)[:, None, None] * rates).astype(np.float32)
        self.cos, self.sin = np.cos(angles), np.sin(angles)

    def initial_parameters(self) -> Parameters:
        shape, width = self.shape, self.shape.width
        residual_std = INIT_STD / math.sqrt(2 * shape.layers)
        stack = [shape.experts] if shape.experts else []

        def block() -> Parameters:
            return {
                "norm1": jnp.ones(width),
                "qkv": weight(width, (shape.heads + 2 * shape.kv_heads) * shape.head_size),
                "out": weight(width, width, std=residual_std),
                "norm2": jnp.ones(width),
                "gate": weight(width, *stack, std=math.sqrt(0.1 / width)) if stack else None,
                "gate_and_up": weight(*stack, width, 2 * shape.hidden),
                "down": weight(*stack, shape.hidden, width, std=residual_std),
            }

        return {
            "tokens": weight(shape.vocab, width),
            "blocks": [block() for _ in range(shape.layers)],
            "norm": jnp.ones(width),
            "head": None if shape.tied_head else weight(shape.vocab, width),
        }

    def rotate(self, x: Array) -> Array:
        first, second = jnp.split(x, 2, -1)
        halves = [first * self.cos - second * self.sin, second * self.cos + first * self.sin]
        return jnp.concatenate(halves, -1).astype(x.dtype)

    def loss(self, parameters: Parameters, ids: Array, labels: Array, _key: Array) -> Array:
        shape = self.shape
        x, balances = parameters["tokens"][ids.ravel()], []
        for block in parameters["blocks"]:
            qkv = rms_norm(block["norm1"], x) @ block["qkv"]
            qkv = qkv.reshape(shape.batch, shape.seq, -1, shape.head_size)
            q, k, v = jnp.split(qkv, [shape.heads, shape.heads + shape.kv_heads], 2)
            x += self.attention(self.rotate(q), self.rotate(k), v).reshape(x.shape) @ block["out"]
            rows = rms_norm(block["norm2"], x)
            y, balance = mix(block, rows, shape) if shape.experts else (swiglu(block, rows), 0)
            x += y
            balances.append(balance)
        head = parameters["tokens" if shape.tied_head else "head"]
        return cross_entropy(rms_norm(parameters["norm"], x) @ head.T, labels) + sum(balances)
