"""What `ReducedBasis` learns for one output."""

from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.spline import Spline
from emulib.emulators.expansion import Expansion
from emulib.emulators.transforms import Transform
from emulib.emulators.weights import NodeWeights, SharedWeights
from emulib.jit.namespace import is_concrete
from emulib.jit.tracer import value_of
from emulib.parts.part import Part

_ROWS_PER_VECTOR, _NODES_PER_VALUE, _MOST_VALUES_PER_NODE = 4, 40, 8
_MOST_NUMBERS_IN_DOUBLE = 30_000
"""Larger vectors keep only float32's digits, so that the kernels have half as much to read."""


@attrs.frozen(eq=False)
class Basis(Part):
    """One output's model: baseline + mean + weights @ vectors.

    Parameters
    ----------
    splines : list of Spline
        One for each axis. `mean` and each of `vectors` are their coefficients.
    weights : SharedWeights or NodeWeights
        Predicts the weight of each vector.
    truncation : float
        The mean square that the vectors leave out.
    has_baseline : bool
        Whether the features' baseline is added.
    transform : Transform, optional
        The sum is the output after this transform.
    spread_factor : float
        From the learner's uncertainty to one in the output's units.
    chosen : str
        What was chosen from the data, for the card.
    """

    name = "basis"
    splines: list[Spline]
    mean: Array
    vectors: Array
    weights: SharedWeights | NodeWeights
    truncation: float
    has_baseline: bool
    transform: Transform | None = None
    spread_factor: float = 1.0
    chosen: str = ""

    @classmethod
    def of(
        cls,
        expansion: Expansion,
        weights: SharedWeights | NodeWeights,
        has_baseline: bool,
        chosen: str,
    ) -> Self:
        """The model of an expansion whose `weights` have been learned."""
        splines = [Spline.on(axis) for axis in expansion.examples.axes]
        rows = np.vstack([expansion.mean, expansion.vectors * expansion.scales])
        coefficients = rows.reshape(-1, *(len(spline.axis) for spline in splines))
        for dim, spline in enumerate(splines, 1):
            coefficients = np.ascontiguousarray(spline.coefficients(coefficients, dim))
        mean, vectors = coefficients[:1], coefficients[1:]
        if vectors.size > _MOST_NUMBERS_IN_DOUBLE:
            fractions, exponents = np.frexp(vectors)
            vectors = np.ldexp(fractions.astype(np.float32).astype(float), exponents)
        transform, spread_factor = expansion.examples.transform, expansion.spread_factor()
        truncation = float(np.mean(expansion.left_out() ** 2))
        return cls(
            splines,
            mean,
            vectors,
            weights,
            truncation,
            has_baseline,
            transform,
            spread_factor,
            chosen,
        )

    def expand(self, weights: Array, axes: Mapping[str, Array]) -> Array:
        """mean + weights @ vectors at the axes, (n, nodes, *axes), for weights (n, nodes, :)."""
        mean, vectors, later = self.mean[None], self.vectors[None], []
        for dim, spline in enumerate(self.splines, 2):
            at = axes[spline.axis.name]
            if self._vectors_first(spline, at, weights):
                mean, vectors = spline.evaluate(mean, dim, at), spline.evaluate(vectors, dim, at)
            else:
                later.append((dim, spline))
        total = weights @ vectors[0].reshape(len(self.vectors), -1)
        total = total.reshape(*weights.shape[:2], *mean.shape[2:]) + mean
        for dim, spline in later:
            total = spline.evaluate(total, dim, axes[spline.axis.name])
        return total

    def _vectors_first(self, spline: Spline, at: Array, weights: Array) -> bool:
        """Whether it is quicker to interpolate the vectors than their sums. Either is right."""
        nodes = len(spline.axis)
        if at.ndim > 1 or len(at) > _MOST_VALUES_PER_NODE * nodes:
            return False
        if is_concrete(at) and not is_concrete(value_of(weights)):
            return True  # it is done once, when the formula is recorded or traced
        rows = weights.shape[0] * weights.shape[1]
        few_values = _NODES_PER_VALUE * len(at) < nodes * rows
        return few_values or rows > _ROWS_PER_VECTOR * len(self.vectors)
