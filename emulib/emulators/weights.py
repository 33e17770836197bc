"""The part of `ReducedBasis` that predicts the weights of the basis vectors from the parameters."""

from typing import Self

import attrs
import numpy as np

from emulib.emulators.features import Scaling
from emulib.learner import Learner
from emulib.numerics.arrays import Array, ArrayFunction, RowFunction
from emulib.numerics.splines import Spline
from emulib.parts.part import Part
from emulib.progress import track

NEGLIGIBLE = 1e-10
"""The share of the variance below which a component is rounding."""


def principal_axes(rows: Array, most: int) -> Array:
    """At most `most` orthonormal vectors, (components, columns), that hold most of the centred rows."""
    if min(rows.shape) > 2000:
        from sklearn.utils.extmath import randomized_svd

        _, sizes, vectors = randomized_svd(rows, most, n_oversamples=30, random_state=0)
        variance = sizes**2
    elif len(rows) > rows.shape[1]:
        variance, vectors = np.linalg.eigh(rows.T @ rows)
        variance, vectors = variance[::-1], vectors.T[::-1]
    else:
        _, sizes, vectors = np.linalg.svd(rows, full_matrices=False)
        variance = sizes**2
    return np.ascontiguousarray(
        vectors[: max(1, min(most, (variance > NEGLIGIBLE * variance[0]).sum()))]
    )


@attrs.frozen(eq=False)
class Regression(Part):
    """A fitted learner with the scaling of its inputs."""

    name = "regression"
    scaling: Scaling | None
    learner: Learner

    @classmethod
    def fit(cls, learner: Learner, x: Array, y: Array) -> Self:
        scaling = None if learner.standardises else Scaling.of(x)
        return cls(scaling, learner.fitted_copy(scaling(x) if scaling else x, y))

    def predict(self, x: Array) -> Array:
        return self.learner.predict(self.scaling(x) if self.scaling else x)

    def row_function(self) -> RowFunction:
        if self.scaling is None:
            return self.learner.row_function()
        return lambda row: self.predict(np.array((row,), float))[0]

    def slopes(self, x: Array, directions: Array) -> Array:
        """For x (n, inputs), the derivatives along directions (n, t, inputs): (n, t, outputs)."""
        if self.scaling:
            x, directions = self.scaling(x), directions * self.scaling.factor
        return directions @ self.learner.gradient(x)

    def variance(self, x: Array) -> Array | None:
        """The learner's own variance, summed over its outputs."""
        std = self.learner.std(self.scaling(x) if self.scaling else x)
        return None if std is None else (std**2).sum(axis=1)


@attrs.frozen(eq=False)
class SharedWeights(Part):
    """One learner for everything. An axis that the basis leaves out is among its inputs."""

    name = "shared_weights"
    regression: Regression

    @classmethod
    def fit(cls, learner: Learner, x: Array, weights: Array) -> Self:
        """From inputs (n, nodes, inputs) and weights (n, nodes, components)."""
        return cls(
            Regression.fit(
                learner, x.reshape(-1, x.shape[-1]), weights.reshape(-1, weights.shape[-1])
            )
        )

    def inputs_at(self, at: Array) -> Array:
        """The values of the axis at which inputs are needed, to give weights at `at`."""
        return at

    def function(self, at: Array) -> ArrayFunction:
        """From inputs to weights, (n * len(at), components)."""
        predict = (self.regression if self.regression.scaling else self.regression.learner).predict
        return lambda x: predict(x.reshape(-1, x.shape[2]))

    def slopes(self, at: Array, x: Array, directions: Array) -> Array:
        """For inputs and their directions (n, t, nodes, inputs), those of the weights, (n, t, len(at), components)."""
        n, t, nodes, width = directions.shape
        slopes = self.regression.slopes(
            x.reshape(-1, width), directions.swapaxes(1, 2).reshape(-1, t, width)
        )
        return slopes.reshape(n, nodes, t, -1).swapaxes(1, 2)

    def variance(self, x: Array) -> Array | None:
        """For inputs at every node, the mean over the nodes."""
        variance = self.regression.variance(x.reshape(-1, x.shape[-1]))
        return None if variance is None else variance.reshape(len(x), -1).mean(axis=1)


@attrs.frozen(eq=False)
class NodeWeights(Part):
    """A learner for each node of the axis that the basis leaves out, and a spline through their answers.

    Each learner sees the weights turned to their own principal axes at its node.
    """

    name = "node_weights"
    spline: Spline
    to_coefficients: Array
    means: Array
    turns: list[Array]
    regressions: list[Regression]

    @classmethod
    def fit(cls, learner: Learner, x: Array, weights: Array, spline: Spline) -> Self:
        means = weights.mean(axis=0)
        turns, regressions = [], []
        for node in track(range(len(means)), f"fitting each {spline.axis.name}"):
            centred = weights[:, node] - means[node]
            turns.append(principal_axes(centred, centred.shape[1]))
            regressions.append(Regression.fit(learner, x[:, node], centred @ turns[-1].T))
        return cls(spline, spline.coefficients(np.eye(len(means)), 0), means, turns, regressions)

    def _mixing(self, at: Array) -> tuple[Array, Array]:
        """The nodes that count, and the weight of each at each of `at`. At a node, only that one counts."""
        mixing = self.spline.evaluate(self.to_coefficients, 0, at)
        nodes = np.flatnonzero(np.abs(mixing).max(axis=0) > 1e-10)
        return nodes, mixing[:, nodes]

    def inputs_at(self, at: Array) -> Array:
        return self.spline.axis.values[self._mixing(at)[0]]

    def function(self, at: Array) -> ArrayFunction:
        nodes, mixing = self._mixing(at)

        def evaluate(x: Array) -> Array:
            each = [
                self.regressions[j].predict(x[:, i]) @ self.turns[j] + self.means[j]
                for i, j in enumerate(nodes)
            ]
            return (mixing @ np.stack(each, axis=1)).reshape(-1, self.means.shape[1])

        return evaluate

    def slopes(self, at: Array, x: Array, directions: Array) -> Array:
        nodes, mixing = self._mixing(at)
        each = [
            self.regressions[j].slopes(x[:, i], directions[:, :, i]) @ self.turns[j]
            for i, j in enumerate(nodes)
        ]
        return mixing @ np.stack(each, axis=2)

    def variance(self, x: Array) -> Array | None:
        each = [regression.variance(x[:, node]) for node, regression in enumerate(self.regressions)]
        return (
            None if any(variance is None for variance in each) else np.mean(np.array(each), axis=0)
        )
