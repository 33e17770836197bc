"""How a fitted `ReducedBasis` predicts one output: the formula as it reads, and the fast paths beside it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulator import Axes
from emulib.emulators.features import Features
from emulib.emulators.weights import NodeWeights, SharedWeights
from emulib.numerics.arrays import Array, ArrayFunction, RowFunction
from emulib.numerics.blocks import in_blocks
from emulib.numerics.memo import Memo
from emulib.numerics.splines import Spline
from emulib.parts.part import Part

NO_AXIS = np.zeros(1)
_LARGEST_FOLDED_BASIS = 1 << 21


@attrs.frozen(eq=False)
class Basis(Part):
    """One output's model: baseline + mean + weights @ vectors.

    `mean` and each of `vectors` are B-spline coefficients. `truncation` is the mean square that the
    vectors leave out. `near` says that the values stay so near the mean that float32 holds them to
    1e-6, and `single` that the learner works in float32 too.
    """

    name = "basis"
    splines: list[Spline]
    mean: Array
    vectors: Array
    weights: SharedWeights | NodeWeights
    truncation: float
    has_baseline: bool
    near: bool
    single: bool

    @property
    def dtype(self) -> type:
        """What the fast paths keep the vectors in."""
        return np.float32 if self.single else np.float64

    def at(self, coefficients: Array, axes: Axes) -> Array:
        """Rows of coefficients, evaluated along those of the basis's axes that are in `axes`."""
        for dim, spline in enumerate(self.splines, 1):
            if spline.axis.name in axes:
                coefficients = spline.evaluate(coefficients, dim, axes[spline.axis.name])
        return coefficients


@attrs.frozen(eq=False)
class Expansion:
    """An output's basis at given `axes`, of which the last may be left out for `moving`.

    `along` is the axis that the basis leaves out. The fast paths interpolate the vectors once,
    which `folds` keeps, so that a call is the learner and one matrix product.
    """

    basis: Basis
    features: Features
    space: ParameterSpace
    output: Output
    along: Axis | None
    axes: Axes
    folds: Memo
    threads: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.axes[name]) for name in self.output.dims if name in self.axes)

    @property
    def _at(self) -> Array:
        return NO_AXIS if self.along is None else self.axes[self.along.name]

    @property
    def foldable(self) -> bool:
        """Whether the interpolated vectors are small enough to keep."""
        # An axis that is left out is kept as the coefficients of its polynomials.
        lengths = (
            self.axes.get(spline.axis.name, spline.pieces[0]).size for spline in self.basis.splines
        )
        return len(self.basis.vectors) * math.prod(lengths) <= _LARGEST_FOLDED_BASIS

    @property
    def _fusable(self) -> bool:
        """Whether the values are just exp(mean) exp(weights @ vectors), in the order of the axes."""
        in_order = self.along is None or self.along is self.output.axes[0]
        return self.output.log and not self.basis.has_baseline and in_order and self.foldable

    def _inputs(self) -> ArrayFunction:
        return self.features.inputs(
            self.space, self.output, self.along, self.basis.weights.inputs_at(self._at)
        )

    def _weights(self) -> ArrayFunction:
        """From points to weights, a row for each point and value of `along`."""
        inputs, weights = self._inputs(), self.basis.weights.function(self._at)
        if (row := self._row_weights()) is None:
            return lambda points: weights(inputs(points))
        return lambda points: (
            row(points.tolist()[0])[None] if len(points) == 1 else weights(inputs(points))
        )

    def _row_weights(self) -> RowFunction | None:
        """From one point to its weights, where the learner is asked once and plain Python can give its inputs."""
        weights, plain_inputs = self.basis.weights, type(self.features).inputs is Features.inputs
        if not (plain_inputs and isinstance(weights, SharedWeights) and len(self._at) == 1):
            return None
        return self.features.for_row(
            weights.regression.row_function(), self.space, self.output, self.along, self._at
        )

    def _fold(
        self, dtype: type = np.float64, then: ArrayFunction | None = None
    ) -> tuple[Array, Array]:
        """The mean and the flattened vectors at the axes. Kept, since callers often change only `along`."""
        own = [
            self.axes[name].tobytes()
            for spline in self.basis.splines
            if (name := spline.axis.name) in self.axes
        ]
        if (folded := self.folds.get(key := (self.output.name, dtype, *own))) is None:
            rows = self.basis.at(np.concatenate([self.basis.mean, self.basis.vectors]), self.axes)
            rows = then(rows) if then else rows
            folded = self.folds.keep(
                key, (rows[:1].copy(), rows[1:].reshape(len(rows) - 1, -1).astype(dtype)), most=8
            )
        return folded

    def _finish(self, rows: Array, points: Array, axes: Axes) -> Array:
        """Values from rows of mean + weights @ vectors."""
        if self.along is not None:
            rows = rows.reshape(len(points), -1, *rows.shape[1:])
            if self.along is not self.output.axes[0]:
                rows = np.moveaxis(rows, 1, 1 + self.output.dims.index(self.along.name))
        if self.basis.has_baseline:
            rows = rows + self.features.baseline(self.space, self.output, points, axes)
        return self.output.from_target(rows)

    def plain(self) -> ArrayFunction:
        """The formula as it reads, in double precision: sum the vectors, then interpolate."""
        basis, inputs, weights = self.basis, self._inputs(), self.basis.weights.function(self._at)

        def evaluate(points: Array) -> Array:
            coefficients = basis.mean + np.tensordot(weights(inputs(points)), basis.vectors, 1)
            return self._finish(basis.at(coefficients, self.axes), points, self.axes)

        return in_blocks(evaluate, self.shape, len(self._at) * basis.mean.size, self.threads)

    def batch(self) -> ArrayFunction:
        """The fast path for an array of points."""
        if not self.foldable:
            return self.plain()
        weights = self._weights()
        if not self._fusable:
            mean, vectors = self._fold()

            def evaluate(points: Array) -> Array:
                rows = (weights(points) @ vectors).reshape(-1, *mean.shape[1:]) + mean
                return self._finish(rows, points, self.axes)

            return in_blocks(evaluate, self.shape, threads=self.threads)

        mean, vectors = self._fold(self.basis.dtype)
        batch_type = np.float32 if self.basis.near else None
        scale, full = np.exp(mean).reshape(1, -1), (-1, *self.shape)

        def evaluate_fused(points: Array) -> Array:
            logs = weights(points).dot(vectors)
            ratios = np.exp(logs, dtype=batch_type) if len(points) > 16 else np.exp(logs, logs)
            values = ratios.astype(float, copy=False)
            values *= scale
            return values.reshape(full)

        return in_blocks(evaluate_fused, self.shape, threads=self.threads)

    def point(self) -> RowFunction | None:
        """The fast path for one point, if there is one. Here a NumPy call costs more than its sums."""
        if not self._fusable or (predict := self._row_weights()) is None:
            return None
        mean, vectors = self._fold(self.basis.dtype)
        scale, exp, double = np.exp(mean).ravel(), np.exp, np.dtype(float)

        def evaluate(point: Sequence[float]) -> Array:
            values = exp(predict(point).dot(vectors)).astype(double)
            values *= scale
            return values

        return evaluate

    def moving(self) -> Callable[[Array, Array], Array]:
        """From points, and for each its own values of the last axis. That axis is interpolated after the product."""
        basis, spline, weights, folded = (
            self.basis,
            self.basis.splines[-1],
            self._weights(),
            self.foldable,
        )
        if folded:
            mean, vectors = self._fold(basis.dtype, spline.polynomials)

        def evaluate(points: Array, at: Array) -> Array:
            if folded:
                rows = weights(points).dot(vectors).reshape(-1, *mean.shape[1:]) + mean
            else:
                rows = basis.mean + np.tensordot(weights(points), basis.vectors, 1)
                rows = spline.polynomials(basis.at(rows, self.axes))
            values = spline.evaluate_rows(rows, at)
            return self._finish(values, points, {**self.axes, spline.axis.name: at})

        @functools.cache
        def blocks(count: int) -> Callable[..., Array]:
            width = math.prod(self.shape) * 4 * max(count, len(spline.axis))
            return in_blocks(evaluate, (*self.shape, count), width, self.threads)

        return lambda points, at: blocks(at.shape[1])(points, at)

    def slopes(self) -> Callable[[Array, Array], Array]:
        """From points and directions, the derivative of the output's target along each."""
        basis, space, at, inputs = self.basis, self.space, self._at, self._inputs()
        mean, vectors = self._fold()
        baseline: Any = functools.partial(
            self.features.baseline, space, self.output, axes=self.axes
        )

        def evaluate(points: Array, directions: Array) -> Array:
            # Features are cheap closed forms in double precision, so differences are exact enough
            # for them.
            weights = basis.weights.slopes(
                at, inputs(points), space.difference(inputs, points, directions, 1e-5)
            )
            slopes = (weights.reshape(-1, len(vectors)) @ vectors).reshape(
                *weights.shape[:3], *mean.shape[1:]
            )
            if self.along is None:
                slopes = slopes[:, :, 0]
            elif self.along is not self.output.axes[0]:
                slopes = np.moveaxis(slopes, 2, 2 + self.output.dims.index(self.along.name))
            if basis.has_baseline:
                slopes = slopes + space.difference(baseline, points, directions, 1e-5)
            return slopes

        shape = self.shape
        return lambda points, directions: in_blocks(evaluate, (directions.shape[1], *shape), 2048)(
            points, directions
        )
