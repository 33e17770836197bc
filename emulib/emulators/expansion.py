"""How `ReducedBasis` chooses an output's transform, the weight of each node, and its components."""

import math
from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.emulators.gaps import filled
from emulib.emulators.transforms import Transform
from emulib.emulators.weights import principal_axes
from emulib.learner import Learner, PilotFit
from emulib.validation.between_nodes import BetweenNodes
from emulib.validation.residuals import mean_of_known

_FEWEST_ROWS_FOR_A_PILOT = 6
_UNEVEN = 6.0
"""Nodes are weighed if the largest error is so many times their lowest decile, and then again
for as long as that helps."""
_MOST_WEIGHINGS = 5
_EXACT = 2e-3
"""Nor are they weighed if no error is above this share of the output's spread."""
_SPARE_COMPONENTS = 6
"""They follow the last that a pilot fit has learned, since the full fit may do better."""
_SWAMPED = 5.0
"""A cell whose known noise is so many times that of its run and its node counts as missing."""
_UNLEARNED = 0.9
"""A component is noise if its leave-one-out error is this share of its variance."""
_UNSEEN = 1e-3
"""Components are dropped while they add less than this share to the error's variance."""
_COST_OF_A_TRANSFORM = 5.0
"""ln of the odds by which a scalar's transform must beat its plain form. Less can be chance."""
_FAR_BEHIND = 2.0
"""A form with so many times another's error, in the output's units, loses whatever its tails."""
_HIGHEST_FILL = np.log(100)
"""In a logarithm, a gap is filled no further than this above the largest value."""


@attrs.frozen(eq=False)
class Examples:
    """One output in one transform: inputs (rows, inputs), and values and noise (rows, *nodes).

    `jacobian` is |d output / d value| in each cell, or NaN in a gap.
    `axes` are those of the nodes.
    """

    x: Array
    values: Array
    noise: Array | None
    transform: Transform | None
    jacobian: Array
    axes: Sequence[Axis]
    logarithmic: bool

    @classmethod
    def of(
        cls,
        x: Array,
        target: Array,
        noise: Array | None,
        transform: Transform | None,
        axes: Sequence[Axis],
        logarithmic: bool = False,
    ) -> Self:
        """From inputs (runs, along, inputs), and a target and noise (runs, along, *nodes).

        The target may have gaps. `logarithmic` says that it is a logarithm already.
        """
        values, jacobian = target, np.where(np.isnan(target), np.nan, 1.0)
        if transform is not None:
            values, jacobian = transform.forward(target), transform.jacobian(target) * jacobian
            noise = None if noise is None else noise / jacobian
            logarithmic = not transform.power
        if noise is not None:
            values, noise = _without_swamped(values, noise)
        ceiling = np.nanmax(values) + _HIGHEST_FILL if logarithmic else np.inf
        values = np.minimum(filled(values, x[:, 0]), ceiling)
        shape = (-1, *values.shape[2:])
        noise = None if noise is None else noise.reshape(shape)
        rows = x.reshape(-1, x.shape[2])
        jacobian = jacobian.reshape(shape)
        return cls(rows, values.reshape(shape), noise, transform, jacobian, axes, logarithmic)

    def sizes(self) -> Array:
        """The first scale of each node: 1 in a logarithm, and else its spread over the runs.

        A node that hardly varies borrows from its own size and from its neighbours, or rounding
        would pass for a signal.
        """
        from scipy.ndimage import maximum_filter

        if self.logarithmic:
            return np.ones(self.values[0].size)
        spread, size = self.values.std(axis=0), np.sqrt(np.mean(self.values**2, axis=0)) + 1e-300
        sizes = np.atleast_1d(np.hypot(spread, 0.01 * size * np.max(spread / size)))
        floor = np.maximum(0.1 * maximum_filter(sizes, 3), 1e-8 * sizes.max() + 1e-300)
        return np.maximum(sizes, floor).ravel()

    def between_nodes(self) -> Array:
        """The variance that splines add beside each node. One form may be far smoother."""
        beside = {
            axis.name: axis.values
            + (not axis.is_index) * np.diff(axis.values, append=axis.values[-2:][0]) / 2
            for axis in self.axes
        }
        mean = self.values.mean(axis=0, keepdims=True)
        return np.ravel(BetweenNodes.estimate(Output("mean", self.axes), mean).variance(beside))


def _without_swamped(values: Array, noise: Array) -> tuple[Array, Array]:
    """The values, less the odd cell of great noise; and the noise, with its usual size in gaps."""
    cells = np.where(np.isnan(values), np.nan, noise).reshape(len(noise), -1)
    of_node = _lower_quartile(cells, axis=0)
    of_run = _lower_quartile(cells / np.where(of_node > 0, of_node, np.nan), axis=1)
    usual = np.outer(of_run, of_node)
    swamped = np.isnan(cells) | ((cells > _SWAMPED * usual) & (usual > 0))
    values = np.where(swamped.reshape(values.shape), np.nan, values)
    return values, np.where(swamped, usual, cells).reshape(values.shape)


def _lower_quartile(cells: Array, axis: int) -> Array:
    """Of the cells that are not NaN, and 0 if there are none."""
    empty = np.isnan(cells).all(axis=axis, keepdims=True)
    return np.nanquantile(np.where(empty, 0.0, cells), 0.25, axis=axis)


@attrs.frozen(eq=False)
class Expansion:
    """values = mean + scales (weights @ vectors), with the nodes flattened and scales of rms 1.

    `row_weights` are lower for rows of great known noise. A pilot fit is a quick one, whose
    leave-one-out errors make the choices here: see `Learner.pilot_fit`. After it, `errors`
    is the leave-one-out rms of each node, `needed` the number of components that are worth
    learning, `rms` the error in the output's own units, and `cost` the mean of its logarithm over
    the nodes.
    """

    examples: Examples
    mean: Array
    scales: Array
    vectors: Array
    weights: Array
    row_weights: Array
    errors: Array | None = None
    needed: int | None = None
    rms: float = math.inf
    cost: float = math.inf

    @classmethod
    def of(cls, examples: Examples, scales: Array, components: int) -> Self:
        """The principal components of values / scales, in which noisy runs count for less."""
        values = examples.values.reshape(len(examples.x), -1)
        scales = scales / scales.max()
        scales = scales / np.sqrt(np.mean(scales**2))
        row_weights = np.ones(len(values))
        if examples.noise is not None and examples.noise.any():
            variance = np.mean((examples.noise.reshape(values.shape) / scales) ** 2, axis=1)
            row_weights = 1 / (1 + variance / np.quantile(variance[variance > 0], 0.25))
        mean = np.average(values, axis=0, weights=row_weights)
        rows = (values - mean) / scales
        vectors = principal_axes(rows * np.sqrt(row_weights)[:, None], components)
        return cls(examples, mean, scales, vectors, rows @ vectors.T, row_weights)

    @property
    def noise(self) -> Array | None:
        """The known noise of the weights."""
        if self.examples.noise is None:
            return None
        variance = (self.examples.noise.reshape(len(self.weights), -1) / self.scales) ** 2
        return np.sqrt(variance @ self.vectors.T**2)

    def left_out(self, rows: Array | slice = slice(None)) -> Array:
        """What the components leave out of some rows, in units of the scales."""
        values = self.examples.values.reshape(len(self.weights), -1)[rows]
        return (values - self.mean) / self.scales - self.weights[rows] @ self.vectors

    def spread_factor(self) -> float:
        """From the rms error in units of the scales to a typical node's in the output's own.

        Folds may choose other transforms and scales than the whole, and their spreads must compare.
        """
        transform = self.examples.transform
        jacobian = 1.0 if transform is None else transform.jacobian(transform.back(self.mean))
        shares = np.ones(len(self.mean))
        if self.errors is not None and self.errors.any():
            shares = self.errors / self.scales
        sizes = (jacobian * self.scales * shares)[shares > 0] / np.sqrt(np.mean(shares**2))
        return float(np.exp(np.log(np.clip(sizes, *np.quantile(sizes, [0.1, 0.9]))).mean()))

    def piloted(self, learner: Learner) -> Self:
        """With the results of the learner's pilot fit, if it offers one."""
        found = learner.pilot_fit(self.examples.x, self.weights, self.noise)
        if found is None:
            return self
        row_weights = self.row_weights[found.rows, None] / self.row_weights[found.rows].mean()
        residuals = self.scales * (found.errors @ self.vectors + self.left_out(found.rows))
        errors = np.sqrt(np.mean(row_weights * residuals**2, axis=0))
        needed = _needed(row_weights * self.weights[found.rows] ** 2, row_weights * found.errors**2)
        rms, cost = self._scores(found, residuals, row_weights)
        return attrs.evolve(self, errors=errors, needed=needed, rms=rms, cost=cost)

    def _scores(self, pilot: PilotFit, residuals: Array, row_weights: Array) -> tuple[float, float]:
        """`rms` and `cost`, in the output's own units, so that its transforms compare.

        The cost is the mean of ln(rms) over the nodes: -ln(likelihood) of normal residuals with a
        variance for each node. A scalar's is averaged with the learner's own, which has the
        transform's Jacobian added (Box and Cox 1964).
        """
        transform, shape = self.examples.transform, (len(self.weights), -1)
        values = self.examples.values.reshape(shape)[pilot.rows]
        jacobian = self.examples.jacobian.reshape(shape)[pilot.rows]
        with np.errstate(over="ignore", invalid="ignore"):
            if transform is not None:
                residuals = transform.back(values) - transform.back(values - residuals)
            squares = row_weights * residuals**2 + self.examples.between_nodes() * jacobian**2
            varies = (np.ptp(values, axis=0) > 0) & ~np.isnan(jacobian).all(axis=0)
            variances = mean_of_known(squares, 0)[varies] + 1e-300
        if not varies.any():
            return math.inf, math.inf
        cost = 0.5 * np.log(variances).mean()
        if pilot.cost is not None and len(self.mean) == 1:
            # The likelihood rewards precision where a scalar is small, and the rms where large.
            likelihood = pilot.cost + np.log(jacobian[values != 0]).mean()
            nonlinear = transform is not None and transform.power != 1
            cost = (likelihood + cost) / 2 + nonlinear * _COST_OF_A_TRANSFORM / len(values)
        return math.sqrt(variances.mean()), float(cost)

    def reweighed(self, learner: Learner, components: int) -> "Expansion":
        """With each node scaled by its error, so that a noisy one does not spoil the others."""
        best = self
        for done in range(_MOST_WEIGHINGS):
            if best.errors is None:
                break
            errors = best.errors / best.scales
            if errors.max() <= _EXACT * np.sqrt(best.weights.var(axis=0).sum() / len(errors)):
                break
            # A node that hardly varies must not outweigh the rest.
            errors = np.maximum(errors, 0.03 * np.median(errors[errors > 0]))
            if not done and errors.max() < _UNEVEN * np.quantile(errors, 0.1):
                break
            other = Expansion.of(self.examples, errors * best.scales, components).piloted(learner)
            if other.cost >= best.cost:
                break
            best = other
        return best


def _needed(squares: Array, square_errors: Array) -> int:
    """How many leading components are neither noise, nor too small to be seen beside the error."""
    variance = squares.mean(axis=0)
    learned = square_errors.mean(axis=0) < _UNLEARNED * variance
    unseen = _UNSEEN * np.median(square_errors.sum(axis=1))

    def seen(variance: Array) -> int:
        return int(np.sum(np.cumsum(variance[::-1]) > unseen))

    return max(1, min(seen(variance), seen(learned * variance) + _SPARE_COMPONENTS))


def best_expansion(
    options: Sequence[Examples], learner: Learner | None, components: int
) -> Expansion:
    """The expansion with which a learner does best at runs that it has not seen.

    Parameters
    ----------
    options : sequence of Examples
        The output in each of its forms. Without a pilot fit, the first is taken.
    learner : Learner or None
        None skips the pilot fits.
    components : int
        The most to keep.
    """
    first, *others = (Expansion.of(form, form.sizes(), components) for form in options)
    only_one = not others and len(first.mean) == 1
    if learner is None or only_one or len(first.weights) < _FEWEST_ROWS_FOR_A_PILOT:
        return first
    tried = [each.piloted(learner) for each in (first, *others)]
    limit = _FAR_BEHIND * min(each.rms for each in tried)
    best = min(tried, key=lambda each: each.cost if each.rms <= limit else math.inf)
    best = best.reweighed(learner, components)
    kept = slice(best.needed)
    return attrs.evolve(best, vectors=best.vectors[kept], weights=best.weights[:, kept])
