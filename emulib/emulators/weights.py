"""The part of `ReducedBasis` that predicts the weights of the basis vectors."""

from typing import Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis
from emulib.data.spline import Spline
from emulib.emulators.features import Scaling
from emulib.jit.namespace import xp
from emulib.jit.tracer import value_of
from emulib.learner import Learner, deviations, predictions
from emulib.parts.part import Part
from emulib.progress import track

NEGLIGIBLE = 1e-10
"""The share of the variance below which a component is rounding."""


def principal_axes(rows: Array, most: int) -> Array:
    """At most `most` orthonormal vectors, (components, columns), that hold the centred rows."""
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
    count = min(most, (variance > NEGLIGIBLE * variance[0]).sum())
    return np.ascontiguousarray(vectors[: max(1, count)])


def describe_noise(learner: Learner) -> str:
    """What the card says of a known noise."""
    if learner.takes_noise:
        return "weighted by its known noise"
    return f"{type(learner).__name__} can't weigh runs by their known noise, as GaussianProcess can"


@attrs.frozen(eq=False)
class Regression(Part):
    """A fitted learner with the scaling of its inputs."""

    name = "regression"
    scaling: Scaling | None
    learner: Learner
    scales: Array | None = None
    """The standard deviation of each input, where the learner gets them raw."""

    @classmethod
    def fit(cls, learner: Learner, x: Array, y: Array, noise: Array | None = None) -> Self:
        """From inputs (n, inputs), and values with their known noise, (n, outputs)."""
        scaling = Scaling.of(x)
        if learner.standardises:
            return cls(None, learner.fitted_copy(x, y, noise), x.std(axis=0))
        return cls(scaling, learner.fitted_copy(scaling(x), y, noise))

    def predict(self, x: Array) -> Array:
        """The learner's values, (n, outputs), on any kind of array."""
        if self.scaling:
            return predictions(self.learner, self.scaling(x))
        # Differences in raw inputs need their sizes. Format 1 does not hold those.
        scales = abs(value_of(x)) if self.scales is None else self.scales
        return predictions(self.learner, x, scales + (scales <= 0))

    def variance(self, x: Array) -> Array | None:
        """The learner's own variance, summed over its outputs."""
        std = deviations(self.learner, self.scaling(x) if self.scaling else x)
        return None if std is None else (std**2).sum(axis=1)


@attrs.frozen(eq=False)
class SharedWeights(Part):
    """One learner for everything. An axis that the basis leaves out is among its inputs."""

    name = "shared_weights"
    regression: Regression

    def inputs_at(self, at: Array) -> Array:
        """The values of the axis at which inputs are needed, to give weights at `at`."""
        return at

    def predict(self, x: Array, at: Array) -> Array:
        """From the inputs at `inputs_at(at)`, the weights at `at`: (n, len(at), components)."""
        return self.regression.predict(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1)

    def variance(self, x: Array) -> Array | None:
        """For inputs at every node, the mean over the nodes."""
        variance = self.regression.variance(x.reshape(-1, x.shape[-1]))
        return None if variance is None else variance.reshape(len(x), -1).mean(axis=1)


@attrs.frozen(eq=False)
class NodeWeights(Part):
    """A learner for each node of the axis that the basis leaves out, and a spline through them.

    Each learner sees the weights turned to their own principal axes at its node.
    """

    name = "node_weights"
    spline: Spline
    to_coefficients: Array
    """From values at the nodes to the spline's coefficients, (coefficients, nodes)."""
    means: Array
    turns: list[Array]
    regressions: list[Regression]

    @classmethod
    def fit(
        cls, learner: Learner, x: Array, weights: Array, noise: Array | None, along: Axis
    ) -> Self:
        """From inputs (n, nodes, inputs), and weights and their noise, (n * nodes, components)."""
        spline, weights = Spline.on(along), weights.reshape(*x.shape[:2], -1)
        noise = None if noise is None else noise.reshape(weights.shape)
        means = weights.mean(axis=0)
        turns, regressions = [], []
        for node in track(range(len(means)), f"fitting each {spline.axis.name}"):
            centred = weights[:, node] - means[node]
            turn = principal_axes(centred, centred.shape[1])
            own_noise = None if noise is None else np.sqrt(noise[:, node] ** 2 @ turn.T**2)
            turns.append(turn)
            regressions.append(Regression.fit(learner, x[:, node], centred @ turn.T, own_noise))
        return cls(spline, spline.coefficients(np.eye(len(means)), 0), means, turns, regressions)

    def inputs_at(self, at: Array) -> Array:
        """The nodes, whatever values the weights are wanted at."""
        return self.spline.axis.values

    def predict(self, x: Array, at: Array) -> Array:
        """From the inputs at the nodes, the weights at `at`: (n, len(at), components)."""
        each = [
            regression.predict(x[:, node]) @ self.turns[node]
            for node, regression in enumerate(self.regressions)
        ]
        shares = self.spline.evaluate(self.to_coefficients[None], 1, at)
        return shares @ (xp.stack(each, axis=1) + self.means)

    def variance(self, x: Array) -> Array | None:
        """For inputs at every node, the mean over the nodes."""
        each = [own.variance(x[:, node]) for node, own in enumerate(self.regressions)]
        return None if each[0] is None else xp.stack(each, axis=1).mean(axis=1)
