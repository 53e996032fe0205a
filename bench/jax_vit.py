"""The Vision Transformer in JAX."""

from jax import Array
from jax import numpy as jnp
from jax.typing import DTypeLike

from jax_gpt import Blocks
from jax_layers import Parameters, cross_entropy, dense, linear, weight
from workloads import VitShape


class Vit:
    def __init__(self, shape: VitShape, dtype: DTypeLike) -> None:
        self.shape = shape
        self.blocks = Blocks(shape, dtype)

    def initial_parameters(self) -> Parameters:
        shape = self.shape
        return {
            "patches": dense(3 * shape.patch**2, shape.width),
            "class_token": jnp.zeros(shape.width),
            "positions": weight(shape.seq, shape.width),
            **self.blocks.initial_parameters(),
            "head": dense(shape.width, shape.classes),
        }

    def loss(self, parameters: Parameters, images: Array, labels: Array, _key: Array) -> Array:
        shape, side = self.shape, self.shape.image // self.shape.patch
        grid = images.reshape(shape.batch, side, shape.patch, side, -1).swapaxes(2, 3)
        patches = linear(parameters["patches"], grid.reshape(shape.batch, side * side, -1))
        token = jnp.broadcast_to(parameters["class_token"], (shape.batch, 1, shape.width))
        x = jnp.concatenate([token, patches], 1) + parameters["positions"]
        x = self.blocks.apply(parameters, x.reshape(-1, shape.width))
        x = self.blocks.norm(parameters["norm"], x[:: shape.seq])
        return cross_entropy(linear(parameters["head"], x), labels)
