"""Trains one workload in JAX, as one jitted step with donated state. Forms: `jit`, `jit-bf16`."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax import numpy as jnp
from jax.typing import DTypeLike

from jax_gpt import Gpt
from jax_layers import GENERATOR, Parameters
from jax_llama import Llama
from jax_lstm import Lstm
from jax_resnet import ResNet
from jax_vit import Vit
from peer_job import PeerJob
from workloads import (
    BETAS,
    CLIP,
    EPSILON,
    LEARNING_RATE,
    WEIGHT_DECAY,
    ExportedShape,
    GptShape,
    LstmShape,
    ResNetShape,
    VitShape,
)

Model = Gpt | Llama | Lstm | ResNet | Vit


class State(NamedTuple):
    parameters: Parameters
    means: Parameters
    variances: Parameters
    step: Array


def clip_and_update(state: State, gradients: Parameters) -> State:
    beta1, beta2 = BETAS
    step = state.step + 1
    norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradients)))
    gradients = jax.tree.map(lambda g: g * jnp.minimum(1, CLIP / (norm + 1e-6)), gradients)
    means = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, state.means, gradients)
    variances = jax.tree.map(
        lambda v, g: beta2 * v + (1 - beta2) * g * g, state.variances, gradients
    )

    def update(weight: Array, mean: Array, variance: Array) -> Array:
        direction = mean / (1 - beta1**step) / (jnp.sqrt(variance / (1 - beta2**step)) + EPSILON)
        if weight.ndim >= 2:
            direction += WEIGHT_DECAY * weight
        return weight - LEARNING_RATE * direction

    return State(jax.tree.map(update, state.parameters, means, variances), means, variances, step)


def train_step(
    model: Model, dtype: DTypeLike, state: State, inputs: Array, labels: Array
) -> tuple[State, Array]:
    def narrow(x: Array) -> Array:
        return x.astype(dtype) if x.dtype == jnp.float32 else x

    def loss_of(masters: Parameters) -> Array:
        key = jax.random.key(state.step)
        return model.loss(jax.tree.map(narrow, masters), narrow(inputs), labels, key)

    loss, gradients = jax.value_and_grad(loss_of)(state.parameters)
    return clip_and_update(state, gradients), loss


def model_and_data(job: PeerJob, dtype: DTypeLike) -> tuple[Model, Array, Array]:
    """The inputs and the labels have a first axis of steps."""
    shape = job.shape

    def reals(*size: int) -> Array:
        return GENERATOR.standard_normal((job.steps, *size), np.float32)

    def integers(limit: int, *size: int) -> Array:
        return GENERATOR.integers(limit, size=(job.steps, *size), dtype=np.int32)

    if isinstance(shape, ExportedShape):
        raise TypeError(f"{shape} is PyTorch's")
    if isinstance(shape, LstmShape):
        times = (shape.seq, shape.batch)
        return Lstm(shape), reals(*times, shape.features), integers(shape.classes, *times)
    if isinstance(shape, ResNetShape | VitShape):
        images = reals(shape.batch, shape.image, shape.image, 3)
        seeing = Vit(shape, dtype) if isinstance(shape, VitShape) else ResNet(shape)
        return seeing, images, integers(shape.classes, shape.batch)
    ids, labels = (integers(shape.vocab, shape.batch, shape.seq) for _ in range(2))
    return Gpt(shape, dtype) if isinstance(shape, GptShape) else Llama(shape, dtype), ids, labels


def main() -> None:
    # XLA sizes its thread pool from the CPU affinity, which the driver has set.
    job = PeerJob.from_command_line()
    dtype = jnp.bfloat16 if job.is_bf16 else jnp.float32
    model, inputs, labels = model_and_data(job, dtype)
    parameters = model.initial_parameters()
    means, variances = (jax.tree.map(jnp.zeros_like, parameters) for _ in range(2))
    state = State(parameters, means, variances, jnp.int32(0))
    compiled_step = jax.jit(partial(train_step, model, dtype), donate_argnums=0)

    def step(index: int) -> float:
        nonlocal state
        state, loss = jax.block_until_ready(compiled_step(state, inputs[index], labels[index]))
        return float(loss)

    job.run(step, sum(parameter.size for parameter in jax.tree.leaves(parameters)))


if __name__ == "__main__":
    main()
