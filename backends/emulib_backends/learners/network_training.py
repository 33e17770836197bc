"""Trains `NeuralNetwork` in JAX, with SOAP (Vyas et al. 2024, arXiv:2409.11321).

SOAP is Adam in the eigenbasis of each weight matrix's gradient covariances. On smooth regression it
reaches about half of Adam's error in the same time.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from emulib.numerics.arrays import Array
from emulib.progress import track

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_PER_BASIS = 20
_WARM_UP = 100


class _Layer(NamedTuple):
    """A weight matrix with the bias as its last row, and the optimiser's running means for it."""

    matrix: Any
    mean: Any
    square: Any
    left: Any
    right: Any


def _loss(matrices: Sequence[Any], x: Any, y: Any) -> Any:
    for matrix in matrices[:-1]:
        x = jax.nn.silu(x @ matrix[:-1] + matrix[-1])
    error = x @ matrices[-1][:-1] + matrices[-1][-1] - y
    return jnp.sqrt((error**2).sum(axis=1) + 1e-12).mean()


@jax.jit
def _steps(layers: list[_Layer], x: Any, y: Any, schedule: tuple[Any, Any, Any]) -> list[_Layer]:
    """A step for each row of the schedule (batch, rate and number), all in the same eigenbases."""
    bases = [(jnp.linalg.eigh(layer.left)[1], jnp.linalg.eigh(layer.right)[1]) for layer in layers]

    def step(layers: list[_Layer], row: tuple[Any, Any, Any]) -> tuple[list[_Layer], None]:
        batch, rate, number = row
        gradients = jax.grad(_loss)([layer.matrix for layer in layers], x[batch], y[batch])
        updated = []
        for layer, g, (a, b) in zip(layers, gradients, bases, strict=True):
            mean = _MOMENTUM * layer.mean + (1 - _MOMENTUM) * g
            square, left, right = (
                _MEMORY * old + (1 - _MEMORY) * new
                for old, new in (
                    (layer.square, (a.T @ g @ b) ** 2),
                    (layer.left, g @ g.T),
                    (layer.right, g.T @ g),
                )
            )
            direction = (a.T @ mean @ b) / (jnp.sqrt(square / (1 - _MEMORY**number)) + 1e-12)
            matrix = layer.matrix - rate / (1 - _MOMENTUM**number) * a @ direction @ b.T
            updated.append(_Layer(matrix, mean, square, left, right))
        return updated, None

    return jax.lax.scan(step, layers, schedule)[0]


def initial_matrices(widths: Sequence[int], scale: float, rng: np.random.Generator) -> list[Array]:
    """The matrix of each layer, with its bias as the last row. The last layer starts at zero."""
    matrices = [np.zeros((rows + 1, columns), np.float32) for rows, columns in pairwise(widths)]
    for matrix in matrices[:-1]:
        matrix[:-1] = scale * rng.normal(size=matrix[:-1].shape) / np.sqrt(len(matrix) - 1)
        matrix[-1] = rng.uniform(1 - scale, scale - 1, matrix.shape[1])
    return matrices


def train(
    matrices: Sequence[Array],
    x: Array,
    y: Array,
    steps: int,
    batch: int,
    rate: float,
    rng: np.random.Generator,
) -> list[Array]:
    """The matrices after `steps` steps, at a rate that falls linearly to zero."""
    layers = [
        _Layer(m, 0 * m, 0 * m, *(np.zeros((size, size), np.float32) for size in m.shape))
        for m in matrices
    ]
    x, y = jnp.asarray(x, np.float32), jnp.asarray(y, np.float32)
    for start in track(range(0, steps, _STEPS_PER_BASIS), "training the network"):
        numbers = start + np.arange(1, _STEPS_PER_BASIS + 1, dtype=np.float32)
        rates = rate * np.minimum(numbers / _WARM_UP, 1) * np.maximum(1 - numbers / (steps + 1), 0)
        batches = rng.integers(len(x), size=(_STEPS_PER_BASIS, batch), dtype=np.int32)
        layers = jax.block_until_ready(_steps(layers, x, y, (batches, rates, numbers)))
    return [np.array(layer.matrix, float) for layer in layers]
