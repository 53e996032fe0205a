"""The speech LSTM in JAX, as a scan over whole sequences."""

import jax
from jax import Array
from jax import numpy as jnp

from jax_layers import Parameters, cross_entropy, dense, linear
from workloads import LstmShape

State = tuple[Array, Array]  # the hidden state and the cell


def sweep(layer: Parameters, x: Array, reverse: bool) -> Array:
    """[seq, batch, any] -> [seq, batch, width]"""

    def step(state: State, from_input: Array) -> tuple[State, Array]:
        gates = from_input + linear(layer["hidden"], state[0])
        admit, forget, candidate, show = jnp.split(gates, 4, -1)
        cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((x.shape[1], len(layer["hidden"]["weight"])), x.dtype)
    return jax.lax.scan(step, (zeros, zeros), linear(layer["input"], x), reverse=reverse)[1]


class Lstm:
    def __init__(self, shape: LstmShape) -> None:
        self.shape = shape

    def initial_parameters(self) -> Parameters:
        shape, width = self.shape, self.shape.width

        def direction(inputs: int) -> Parameters:
            return {"input": dense(inputs, 4 * width), "hidden": dense(width, 4 * width)}

        sizes = [shape.features] + [2 * width] * (shape.layers - 1)
        return {
            "layers": [(direction(inputs), direction(inputs)) for inputs in sizes],
            "head": dense(2 * width, shape.classes),
        }

    def loss(self, parameters: Parameters, x: Array, labels: Array, _key: Array) -> Array:
        for forward, reverse in parameters["layers"]:
            x = jnp.concatenate([sweep(forward, x, False), sweep(reverse, x, True)], -1)
        return cross_entropy(linear(parameters["head"], x.reshape(-1, x.shape[-1])), labels)
