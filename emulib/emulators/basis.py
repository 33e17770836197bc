"""What `ReducedBasis` learns for one output."""

from collections.abc import Mapping

import attrs

from emulib.emulators.weights import NodeWeights, SharedWeights
from emulib.numerics.arrays import Array
from emulib.numerics.splines import Spline
from emulib.parts.part import Part

_ROWS_PER_VECTOR, _MOST_VALUES_PER_NODE = 4, 8


@attrs.frozen(eq=False)
class Basis(Part):
    """One output's model: baseline + mean + weights @ vectors.

    `mean` and each of `vectors` are coefficients of the `splines`. `truncation` is the mean square
    that the vectors leave out.
    """

    name = "basis"
    splines: list[Spline]
    mean: Array
    vectors: Array
    weights: SharedWeights | NodeWeights
    truncation: float
    has_baseline: bool

    def expand(self, weights: Array, axes: Mapping[str, Array]) -> Array:
        """mean + weights @ vectors at the axes, (n, nodes, *axes), for weights (n, nodes, :)."""
        mean, vectors, splines = (
            self.mean[None],
            self.vectors[None],
            list(enumerate(self.splines, 2)),
        )
        if splines:
            dim, last = splines[-1]
            at = axes[last.axis.name]
            # For a few values of a long axis, or for many rows, the vectors are interpolated first.
            few = len(last.pieces) * len(at) < len(last.axis)
            many = weights.shape[0] * weights.shape[1] > _ROWS_PER_VECTOR * len(self.vectors)
            if at.ndim == 1 and (
                few or (many and len(at) < _MOST_VALUES_PER_NODE * len(last.axis))
            ):
                mean, vectors = last.evaluate(mean, dim, at), last.evaluate(vectors, dim, at)
                splines.pop()
        total = weights @ vectors[0].reshape(len(self.vectors), -1)
        total = total.reshape(*weights.shape[:2], *mean.shape[2:]) + mean
        for dim, spline in splines:
            total = spline.evaluate(total, dim, axes[spline.axis.name])
        return total
