"""ResNet-18 in JAX, channels last. It is spared the running statistics, which no step reads."""

import math
from itertools import pairwise

import jax
from jax import Array
from jax import numpy as jnp

from jax_layers import Parameters, cross_entropy, in_f32, weight
from workloads import RESNET_WIDTHS, ResNetShape


def normed_convolution(layer: Parameters, x: Array, stride: int = 1) -> Array:
    padding = [(len(layer["weight"]) // 2,) * 2] * 2
    y = jax.lax.conv_general_dilated(
        x, layer["weight"], (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )

    def normalize(y: Array) -> Array:
        centred = y - y.mean((0, 1, 2))
        variance = (centred * centred).mean((0, 1, 2))
        return centred * (jax.lax.rsqrt(variance + 1e-5) * layer["gain"]) + layer["bias"]

    return in_f32(normalize, y)


class ResNet:
    def __init__(self, shape: ResNetShape) -> None:
        self.shape = shape

    def initial_parameters(self) -> Parameters:
        def layer(inputs: int, outputs: int, size: int) -> Parameters:
            std = math.sqrt(2 / (size * size * inputs))
            kernel = weight(size, size, inputs, outputs, std=std)
            return {"weight": kernel, "gain": jnp.ones(outputs), "bias": jnp.zeros(outputs)}

        def block(inputs: int, width: int) -> Parameters:
            return {
                "first": layer(inputs, width, 3),
                "second": layer(width, width, 3),
                "shortcut": layer(inputs, width, 1) if width != inputs else None,
            }

        widths = (RESNET_WIDTHS[0], *RESNET_WIDTHS)
        return {
            "stem": layer(3, widths[0], 7),
            "blocks": [block(*pair) for pair in pairwise(widths)],
            "head": weight(widths[-1], self.shape.classes),
            "bias": jnp.zeros(self.shape.classes),
        }

    def loss(self, parameters: Parameters, images: Array, labels: Array, _key: Array) -> Array:
        x = jax.nn.relu(normed_convolution(parameters["stem"], images, stride=2))
        padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
        for block in parameters["blocks"]:
            stride = 2 if block["shortcut"] else 1
            y = jax.nn.relu(normed_convolution(block["first"], x, stride))
            if block["shortcut"]:
                x = normed_convolution(block["shortcut"], x, stride)
            x = jax.nn.relu(x + normed_convolution(block["second"], y))
        return cross_entropy(x.mean((1, 2)) @ parameters["head"] + parameters["bias"], labels)
