"""Trains `NeuralNetwork` with SOAP (Vyas et al. 2024, arXiv:2409.11321), in single precision.

SOAP is Adam in the eigenbasis of each weight matrix's gradient covariances. On smooth regression it
reaches about half of Adam's error in the same time.
"""

from collections.abc import Sequence

import numpy as np

from emulib.arrays import Array
from emulib.progress import track

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_PER_BASIS = 20
_WARM_UP = 100


class _Soap:
    """The optimiser of one matrix, which it changes in place."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.mean, self.square = matrix, 0 * matrix, 0 * matrix
        self.covariances = [np.zeros((size, size), np.float32) for size in matrix.shape]
        self.bases = [np.eye(size, dtype=np.float32) for size in matrix.shape]

    def turn(self) -> None:
        """Move to the eigenvectors of the covariances so far."""
        self.bases = [np.linalg.eigh(covariance)[1] for covariance in self.covariances]

    def step(self, gradient: Array, rate: float, number: int) -> None:
        left, right = self.bases
        averages = self.square, *self.covariances
        news = (left.T @ gradient @ right) ** 2, gradient @ gradient.T, gradient.T @ gradient
        for average, new in zip(averages, news, strict=True):
            average *= _MEMORY
            average += new
        self.mean *= _MOMENTUM
        self.mean += gradient
        # The averages are kept as sums, and these factors are Adam's corrections for their start.
        rate *= (1 - _MOMENTUM) / (1 - _MOMENTUM**number)
        rate *= ((1 - _MEMORY**number) / (1 - _MEMORY)) ** 0.5
        direction = (left.T @ self.mean @ right) / (np.sqrt(self.square) + 1e-12)
        self.matrix -= left @ (rate * direction) @ right.T


def gradients(matrices: Sequence[Array], x: Array, y: Array, knee: float) -> list[Array]:
    """The gradient of the mean of hypot(a row's error, knee) in each matrix, by backpropagation.

    A matrix has its bias as its last column, and x and y have a column for each example.
    """
    inputs, derivatives = [x], []
    for matrix in matrices[:-1]:
        half = (0.5 * matrix) @ inputs[-1]
        # With h = u / 2 and t = tanh h, SiLU is h (1 + t), and its slope (1 + t)(1 + h - h t) / 2.
        twice_sigmoid = np.tanh(half)
        twice_sigmoid += 1
        units = np.empty((len(half) + 1, x.shape[1]), np.float32)
        units[-1] = 1
        np.multiply(half, twice_sigmoid, out=units[:-1])
        half += half
        half -= units[:-1]
        half += 1
        half *= twice_sigmoid
        inputs.append(units)
        derivatives.append(half)
    error = matrices[-1] @ inputs[-1] - y
    error /= np.sqrt((error * error).sum(axis=0) + knee**2) * x.shape[1]
    found = [error @ inputs.pop().T]
    for matrix in matrices[:0:-1]:
        error = np.dot(0.5 * matrix[:, :-1].T, error)
        error *= derivatives.pop()
        found.append(error @ inputs.pop().T)
    return found[::-1]


def train(
    matrices: Sequence[Array],
    x: Array,
    y: Array,
    steps: int,
    batch: int,
    rate: float,
    knee: float,
    decay: float,
    rng: np.random.Generator,
) -> None:
    """Change the matrices by `steps` steps, at a rate that falls linearly to zero.

    The loss is that of `gradients`, plus `decay` times half the sum of the squared weights.
    """
    x, y = np.column_stack([x, np.ones(len(x))]).astype(np.float32), y.astype(np.float32)
    optimisers = [_Soap(matrix) for matrix in matrices]
    for start in track(range(0, steps, _STEPS_PER_BASIS), "training the network"):
        for number in range(start + 1, min(start + _STEPS_PER_BASIS, steps) + 1):
            rows = rng.integers(len(x), size=batch) if batch < len(x) else slice(None)
            size = rate * min(number / _WARM_UP, 1) * (1 - number / (steps + 1))
            found = gradients(matrices, x[rows].T, y[rows].T, knee)
            for optimiser, gradient in zip(optimisers, found, strict=True):
                gradient[:, :-1] += decay * optimiser.matrix[:, :-1]
                optimiser.step(gradient, size, number)
        for optimiser in optimisers:
            optimiser.turn()
