"""Turns an array of smooth rows into small integers, and back.

The array is rotated to its principal components along every axis but the first (a Tucker
decomposition), and rounded to one step there. Most components then round to zero.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from emulib.arrays import Array

_DEAD_ZONE = 0.4
"""A fraction of a step rounds away from zero only from 1 minus this, as zeros cost the least."""
_MOST_ITERATIONS = 40


@attrs.frozen(eq=False)
class Code:
    """Rows that are `step` times `counts`, rotated back along each axis by one of `bases`.

    `counts` is (rows, components of each axis). A basis is (components, nodes of its axis). It
    holds whole numbers too, and only the direction of each of its vectors matters.
    """

    counts: Array
    step: float
    bases: Sequence[Array]

    def rows(self) -> Array:
        """The array that this stands for, (rows, nodes of each axis)."""
        return _rotated(self.step * self.counts, [_unit(basis) for basis in self.bases])


def encode(rows: Array, precision: float) -> Code | None:
    """About the coarsest code of logarithms whose rms relative error is within `precision`.

    No row has an rms of over twice that. Returns None if double precision allows no such code.
    """
    directions = _principal_directions(rows)
    components = _rotated(rows, [basis.T for basis in directions])
    step, best = 7 * precision, None
    for iteration in range(_MOST_ITERATIONS):
        code = _rounded(rows, components, directions, step)
        errors = np.expm1(code.rows() - rows).reshape(len(rows), -1)
        squares = np.mean(errors**2, axis=1)
        share = np.sqrt(max(squares.mean(), squares.max() / 4)) / precision
        if share <= 1 and (best is None or step > best.step):
            best = code
        if best is not None and (0.97 < share <= 1 or iteration >= 4):
            break
        step /= np.clip(share / 0.985, 0.5, 2)
    return best


def estimated_bits(rows: Array, precision: float) -> float:
    """Roughly how large the code of `rows` is, to compare one array with another."""
    components = _rotated(rows, [basis.T for basis in _principal_directions(rows)])
    return bits(np.rint(components / (4 * precision)))


def bits(counts: Array) -> float:
    """Roughly how many bits these whole numbers take."""
    return float(np.log2(1 + 2 * np.abs(counts)).sum())


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _rotated(rows: Array, matrices: Sequence[Array]) -> Array:
    """Multiply each axis after the first by its matrix."""
    for matrix in matrices:
        rows = np.tensordot(rows, matrix, (1, 0))  # the new axis goes last, so they come round
    return rows


def _principal_directions(rows: Array) -> list[Array]:
    """For each axis after the first, orthonormal vectors (components, nodes), strongest first."""
    directions = []
    for axis in range(1, rows.ndim):
        lines = np.moveaxis(rows, axis, -1).reshape(-1, rows.shape[axis])
        triangle = np.linalg.qr(lines, mode="r")
        directions.append(np.linalg.svd(triangle, full_matrices=False)[2])
    return directions


def _rounded(rows: Array, components: Array, directions: Sequence[Array], step: float) -> Code:
    """The code with this step, and with only the directions in use."""
    bases = []
    for axis, vectors in enumerate(directions, 1):
        strengths = np.moveaxis(components, axis, 0).reshape(len(vectors), -1) / step
        used = np.abs(strengths).max(axis=1) >= 1 - _DEAD_ZONE
        used[0] = True
        rms = np.sqrt(np.mean(strengths[used] ** 2, axis=1, keepdims=True))
        # A weak direction needs few digits. The floor keeps the vectors nearly orthogonal.
        lengths = np.clip(100 * rms, 3 * np.sqrt(vectors.shape[1]), 2.0**52)
        bases.append(np.rint(vectors[used] * lengths).astype(np.int64))
    # The pseudo-inverse makes up for the rounding of the bases.
    exact = _rotated(rows, [np.linalg.pinv(_unit(basis)) for basis in bases]) / step
    counts = np.trunc(exact + np.copysign(_DEAD_ZONE, exact))
    return Code(counts.astype(np.int64), step, bases)
