"""A multilayer perceptron that JAX trains and NumPy alone evaluates."""

from collections.abc import Iterable
from typing import Self

import attrs
import numpy as np

from emulib import Learner, SettingError
from emulib.emulators.features import Scaling
from emulib.numerics.arrays import Array
from emulib.numerics.foreign import formula
from emulib.numerics.namespace import as_double, xp
from emulib.parts.lookup import optional_import
from emulib.parts.settings import whole_number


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
    Training needs the extra `mlp`.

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
    layers: list[tuple[Array, Array]] = attrs.field(init=False, repr=False)
    """Weights and biases of minus each unit's input and output, which saves SiLU a negation."""
    linear: Array = attrs.field(init=False, repr=False)
    scaling: Scaling | None = attrs.field(init=False, default=None, repr=False)
    """None where float32 holds the raw inputs well, and the scaling is part of the first layer."""

    def fit(self, x: Array, y: Array) -> Self:
        optional_import("jax", "mlp")
        from emulib_backends.learners.network_training import initial_matrices, train

        hidden = self.hidden or (int(np.clip(np.sqrt(y.size) / 3, 16, 128)),) * 3
        scaling, sizes = Scaling.of(x), np.abs(x).max(axis=0)
        tame = ((sizes < 1e3) & (scaling.factor < 1e6) & (sizes * scaling.factor < 100)).all()
        self.scaling = None if tame else scaling
        terms = np.column_stack([scaling(x), np.ones(len(x))])
        linear = np.linalg.lstsq(terms, y)[0]
        rest = y - terms @ linear
        size = np.sqrt((rest**2).sum(axis=1).mean())
        steps = self.steps or int(np.clip(len(x) // 2, 2000, 60_000))
        rng = np.random.default_rng(self.seed)
        start = initial_matrices([x.shape[1], *hidden, y.shape[1]], self.initial_scale, rng)
        batch, target = min(self.batch, len(x)), rest / (size or 1)
        matrices = train(start, terms[:, :-1], target, steps, batch, self.learning_rate, rng)
        self._store(matrices, linear, size, scaling)
        return self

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
        self.layers = [(w.astype(np.float32), b.astype(np.float32)[None]) for w, b in layers]

    @formula
    def predict(self, x: Array) -> Array:
        units = inputs = self.scaling(x) if self.scaling else as_double(x)
        for weights, bias in self.layers[:-1]:
            units = units @ weights + bias
            units = units / (1 + xp.exp(units))
        weights, bias = self.layers[-1]
        return units @ weights + bias + inputs @ self.linear
