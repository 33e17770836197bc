"""A multilayer perceptron."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

import attrs
import numpy as np

from emulib import Learner, SettingError
from emulib.arrays import Array
from emulib.emulators.features import Scaling
from emulib.jit.blocks import one_blas_thread
from emulib.jit.formulas import formula
from emulib.jit.namespace import as_double, xp
from emulib.learner import checked_examples
from emulib.parts.settings import whole_number
from emulib_backends.learners.network_training import train

# These serve a network over parameters and axes, and were chosen on benchmarks/moving_features.py.
_POINTWISE_HIDDEN, _POINTWISE_KNEE = (32, 32, 32, 32), 0.1
_STEPS_PER_ROOT_OF_ROWS, _FEWEST_POINTWISE_STEPS = 22, 600
_PARAMETER_SCALE, _AXIS_SCALE = 0.3, 2.0
"""Of the first weights: the network starts smooth in the parameters, and sharp along the axes."""


def _widths(widths: Iterable[int]) -> tuple[int, ...]:
    widths = tuple(widths)
    if not widths or not all(isinstance(width, int) and width > 0 for width in widths):
        raise SettingError(
            f"hidden needs a positive width for each of one or more layers, not {widths}"
        )
    return widths


@attrs.define(eq=False)
class NeuralNetwork(Learner):
    """A linear least-squares fit, plus layers of `hidden` SiLU units that learn what it leaves.

    The loss is the mean length of a row's error vector, which outliers sway less than its square.
    Inside `Pointwise` it has no linear part, is deeper and narrower, and its loss is a square for
    small errors. That suits features that move along the axes.

    Parameters
    ----------
    hidden : sequence of int, optional
        The width of each layer. By default three, from 16 to 128 wide as the data allow.
    steps : int, optional
        By default one for every two rows, from 2,000 to 60,000.
    batch : int
        The rows in a step.
    learning_rate : float
        At its peak. It then falls linearly to 0.
    initial_scale : float
        Above 1, the units start more curved, which suits few layers and plenty of rows.
    seed : int
    penalty : float
        The weight decay, in rows' worth of loss. A few units suit noisy data, or many inputs of
        which few matter.
    axes : int, optional
        How many of the last inputs are an output's axes. `Pointwise` sets it.
    """

    name = "mlp"
    slow = True
    standardises = True
    hidden: tuple[int, ...] | None = attrs.field(
        default=None, converter=attrs.converters.optional(_widths)
    )
    steps: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(whole_number(1))
    )
    batch: int = attrs.field(default=512, validator=whole_number(1))
    learning_rate: float = attrs.field(
        default=0.01, converter=float, validator=attrs.validators.gt(0)
    )
    initial_scale: float = attrs.field(
        default=1.0, converter=float, validator=attrs.validators.ge(1)
    )
    seed: int = attrs.field(default=0, validator=whole_number(0))
    penalty: float = attrs.field(default=0.0, converter=float, validator=attrs.validators.ge(0))
    axes: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(whole_number(0))
    )
    layers: list[tuple[Array, Array]] = attrs.field(init=False, repr=False)
    """Weights and biases of minus each unit's input and output, which saves SiLU a negation."""
    linear: Array = attrs.field(init=False, repr=False)
    scaling: Scaling | None = attrs.field(init=False, default=None, repr=False)
    """None where float32 holds the raw inputs well, and the scaling is part of the first layer."""

    def fit(self, x: Array, y: Array) -> Self:
        x, y = checked_examples(x, y)
        scaling, sizes = Scaling.of(x), np.abs(x).max(axis=0)
        tame = ((sizes < 1e3) & (scaling.factor < 1e6) & (sizes * scaling.factor < 100)).all()
        self.scaling = None if tame else scaling
        terms = np.column_stack([scaling(x), np.ones(len(x))])
        if self.axes is None:
            hidden: Sequence[int] = [int(np.clip(np.sqrt(y.size) / 3, 16, 128))] * 3
            steps, knee = int(np.clip(len(x) // 2, 2000, 60_000)), 1e-6
            linear = np.linalg.lstsq(terms, y)[0]
        else:
            hidden, knee = _POINTWISE_HIDDEN, _POINTWISE_KNEE
            steps = max(_FEWEST_POINTWISE_STEPS, int(_STEPS_PER_ROOT_OF_ROWS * np.sqrt(len(x))))
            linear = np.zeros((terms.shape[1], y.shape[1]))
        rest = y - terms @ linear
        size = np.sqrt((rest**2).sum(axis=1).mean())
        rng = np.random.default_rng(self.seed)
        matrices = self._initial([x.shape[1], *(self.hidden or hidden), y.shape[1]], rng)
        schedule = self.steps or steps, self.batch, self.learning_rate, knee, self.penalty / len(x)
        with one_blas_thread():
            train(matrices, terms[:, :-1], rest / (size or 1), *schedule, rng)
        self._store([matrix.T.astype(float) for matrix in matrices], linear, size, scaling)
        return self

    def _initial(self, widths: Sequence[int], rng: np.random.Generator) -> list[Array]:
        """Each layer's matrix, with its bias as the last column. The last layer starts at zero."""
        scale = self.initial_scale
        matrices = [np.zeros((units, inputs + 1), np.float32) for inputs, units in pairwise(widths)]
        for matrix in matrices[:-1]:
            weights = matrix[:, :-1]
            weights[:] = scale * rng.normal(size=weights.shape) / np.sqrt(weights.shape[1])
            matrix[:, -1] = rng.uniform(1 - scale, scale - 1, len(matrix))
        if self.axes is not None:
            matrices[0][:, :-1] *= _PARAMETER_SCALE
        if self.axes:
            # Each unit warps at a random place along the axes, which reach +-sqrt(3).
            sharp = _AXIS_SCALE * rng.normal(size=(widths[1], self.axes)) / np.sqrt(self.axes)
            matrices[0][:, -1 - self.axes : -1] = sharp
            matrices[0][:, -1] = (sharp * np.sqrt(3) * rng.uniform(-1, 1, sharp.shape)).sum(axis=1)
        return matrices

    def _store(self, matrices: list[Array], linear: Array, size: float, scaling: Scaling) -> None:
        """Keep trained matrices in the form that `predict` uses, for targets of this `size`."""
        first, *middle, last = matrices

        def unscaled(matrix: Array) -> tuple[Array, Array]:
            if self.scaling:
                return matrix[:-1], matrix[-1]
            weights = scaling.factor[:, None] * matrix[:-1]
            return weights, matrix[-1] - scaling.mean @ weights

        self.linear, intercept = unscaled(linear)
        layers = [
            unscaled(-first),
            *((m[:-1], -m[-1]) for m in middle),
            (-size * last[:-1], size * last[-1] + intercept),
        ]
        self.linear = self.linear.astype(np.float32)
        self.layers = [(w.astype(np.float32, "C"), b.astype(np.float32)[None]) for w, b in layers]

    @formula
    def predict(self, x: Array) -> Array:
        units = inputs = self.scaling(x) if self.scaling else as_double(x)
        for weights, bias in self.layers[:-1]:
            units = units @ weights + bias
            units = units / (1 + xp.exp(units))
        weights, bias = self.layers[-1]
        return units @ weights + bias + inputs @ self.linear
