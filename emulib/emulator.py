"""The abstract emulator: a fast stand-in for a simulator, which knows its limits and its error."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from emulib.data.outputs import Output, shared_axes
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.errors import (
    DatasetError,
    NotFittedError,
    ParameterError,
    UnsupportedError,
)
from emulib.learner import Learner
from emulib.numerics.arrays import Array, ArrayFunction, RowFunction, numbers
from emulib.numerics.blocks import in_blocks
from emulib.parts.part import Part, drop_bypasses, fresh, state_of
from emulib.storage.atomic import PathLike
from emulib.storage.model_file import write_model
from emulib.training.card import Card
from emulib.uncertainty.error_bars import ErrorBars

if TYPE_CHECKING:
    import xarray as xr

    from emulib.storage.datasets import Data

Axes = Mapping[str, Array]


@attrs.define(eq=False)
class Emulator(Part, ABC):
    """Predicts a dataset's outputs. A subclass writes `learn` and `function`.

    Names, domain checks, broadcasting, labels, error bars and saving are handled here. Once fitted,
    it has its domain in `space`, what it predicts in `outputs`, and its source and measured error
    in `card`, which `print` shows.

    A subclass that overrides `function` does not inherit its parent's quicker `point_function`,
    `moving_function` or `slope_function`, which would bypass it.
    """

    kind = "emulator"
    space: ParameterSpace = attrs.field(init=False, default=None, repr=False, eq=False)
    outputs: tuple[Output, ...] = attrs.field(init=False, default=None, repr=False, eq=False)
    card: Card = attrs.field(init=False, default=None, repr=False, eq=False)
    error_bars: dict[str, ErrorBars] = attrs.field(init=False, default=None, repr=False, eq=False)
    training_points: Array = attrs.field(init=False, default=None, repr=False, eq=False)
    training_groups: Array = attrs.field(init=False, default=None, repr=False, eq=False)
    failed_points: Array = attrs.field(init=False, default=None, repr=False, eq=False)
    failed_groups: Array = attrs.field(init=False, default=None, repr=False, eq=False)
    label: str = attrs.field(
        init=False, default="the model", repr=False, eq=False, metadata={"saved": False}
    )

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        drop_bypasses(
            cls, Emulator, "function", ("point_function", "moving_function", "slope_function")
        )

    @abstractmethod
    def learn(self, table: Table) -> None:
        """Learn every output of a checked table with ascending axes. `space` and `outputs` are already set."""

    @abstractmethod
    def function(self, output: Output, axes: Axes) -> ArrayFunction:
        """A function from points (n, len(space)) to values (n, *the lengths of `axes`), with no checks.

        `axes` has a flat array for each of the output's axes. Work out here all that depends only
        on them.
        """

    def point_function(self, output: Output, axes: Axes) -> RowFunction:
        """Like `function`, from one point as Python floats to its values, flattened. A subclass may be quicker."""
        function = self.function(output, axes)
        return lambda point: function(np.array((point,), float)).ravel()

    def moving_function(self, output: Output, axes: Axes) -> Callable[[Array, Array], Array]:
        """Like `function`, but the last axis is not in `axes`: its values come beside the points, (n, m)."""
        last = output.dims[-1]

        def evaluate(points: Array, rows: Array) -> Array:
            parts = [
                self.function(output, {**axes, last: row})(x[None])
                for x, row in zip(points, rows, strict=True)
            ]
            return np.concatenate(parts)

        return evaluate

    def slope_function(self, output: Output, axes: Axes) -> Callable[[Array, Array], Array]:
        """From points (n, d) and directions (n, t, d), the output's derivative along each, (n, t, *axes).

        It is that of the logarithm where the output has `log`. Central differences, unless a
        subclass knows better.
        """
        function = self.function(output, axes)
        return lambda points, directions: self.space.difference(
            lambda x: output.target(function(x)), points, directions, step=3e-3
        )

    def spread(self, output: Output, points: Array) -> Array | None:
        """How uncertain each point is, (n,), up to a common factor; None if the emulator can't tell."""
        return None

    def prepare(self, table: Table) -> Table:
        """The table as this emulator wants it, for training and for tests alike."""
        return table

    def learners(self) -> Iterator[Learner]:
        """The learners among the settings, at any depth."""
        for field in attrs.fields(type(self)):
            setting = getattr(self, field.name) if field.init else None
            if isinstance(setting, Emulator):
                yield from setting.learners()
            elif isinstance(setting, Learner):
                yield setting

    def fit(
        self,
        data: "Data",
        *,
        folds: int | None = None,
        test: "Data | Sequence[Data] | None" = None,
        empty_corners: bool = False,
    ) -> Self:
        """Train on a dataset, measure the error on runs held out, calibrate error bars, and return self.

        The error comes from cross-validation (`folds=0` skips it), and from `test`: one or more
        datasets of other runs, the first of which replaces the folds if it spans the domain. A
        corner of the box that has no runs is cut from the domain, unless `empty_corners` is true.
        """
        from emulib.training.fitting import trained

        for name, value in state_of(trained(self, data, folds, test, empty_corners)).items():
            setattr(self, name, value)
        return self

    def fitted_copy(self, table: Table) -> Self:
        """A new emulator with these settings that has learned a prepared table, with no card or error bars."""
        model = fresh(self)
        model.space, model.outputs, model.error_bars = table.space, table.outputs, {}
        model.learn(table)
        return model

    def single_fidelity(self, table: Table) -> None:
        """Refuse to blend cheap and expensive runs as if they were alike."""
        if not table.highest_fidelity().all():
            raise DatasetError(
                f"the runs differ in `fidelity`; {type(self).__name__} needs one: use MultiFidelity"
            )

    def adopt(self, other: "Emulator") -> None:
        """Take over the domain and card, but not the error bars, of a fitted emulator that this one wraps."""
        self.space, self.outputs, self.card = other.space, other.outputs, other.card
        self.training_points, self.training_groups = other.training_points, other.training_groups
        self.failed_points, self.failed_groups = other.failed_points, other.failed_groups
        self.error_bars = {}

    def check_fitted(self) -> None:
        """Raise `NotFittedError` if `fit` has not been called."""
        if self.space is None:
            raise NotFittedError(
                f"this {type(self).__name__} has not been fitted; call fit(dataset) first"
            )

    @property
    def trained_range(self) -> str:
        """How error messages refer to the domain."""
        return f"the range that {self.label} was trained on"

    def output(self, name: str) -> Output:
        """The output called `name`, with its axes and units."""
        self.check_fitted()
        for output in self.outputs:
            if output.name == name:
                return output
        raise UnsupportedError(
            f"{self.label} has no {name}; it has {', '.join(o.name for o in self.outputs)}"
        )

    def points(self, parameters: Mapping[str, Any]) -> tuple[Array, tuple[int, ...]]:
        """Checked points (n, len(space)) from values by name, and the shape that the values broadcast to."""
        return self.space.stack(parameters, self.label, self.trained_range)

    def points_of(self, table: Table) -> Array:
        """The runs of a table as points of this emulator's space. They may lie outside its ranges."""
        columns = table.space.columns(table.points)
        for name, value in columns.items():
            if name in self.space.fixed:
                self.space.check_fixed(name, value, self.label)
            elif name in table.space.ranges and name not in self.space:
                raise DatasetError(f"the dataset varies {name}, which {self.label} does not have")
        if missing := [name for name in self.space.names if name not in columns]:
            raise DatasetError(f"the dataset has no {', '.join(missing)}, which {self.label} needs")
        return np.column_stack(
            [np.broadcast_to(columns[name], len(table)) for name in self.space.names]
        )

    def sigma(self, output: Output, points: Array, axes: Axes) -> Array:
        """The calibrated 1-sigma error, shaped as by `function`: a fraction with `log`, and else in the units.

        The last axis may come as (n, m), a row for each point.
        """
        if output.name not in self.error_bars:
            raise UnsupportedError(
                f"{self.label} has no error bars: its error on held-out runs was not measured"
            )
        bars, shape = (
            self.error_bars[output.name],
            tuple(np.shape(axes[name])[-1] for name in output.dims),
        )
        moving = {name: axes[name] for name in output.dims[-1:] if np.ndim(axes[name]) == 2}

        def evaluate(block: Array, *rows: Array) -> Array:
            own = {**axes, **dict(zip(moving, rows, strict=True))}
            return bars.sigma(self.space.to_unit(block), self.spread(output, block), own)

        return in_blocks(evaluate, shape)(points, *moving.values())

    def predict(self, /, *, error: bool = False, **given: Any) -> "xr.Dataset":
        """Every output, labelled, for parameters and axes by name. An axis left out is the training grid.

        Parameters broadcast together, along `sample`. With `error`, each output has a standard
        deviation beside it, `NAME_error`, in its own units.
        """
        import xarray as xr

        self.check_fitted()
        axes, trained_axes = {}, shared_axes(self.outputs)
        for name, axis in trained_axes.items():
            axes[name] = np.array(numbers(name, given.pop(name, axis.values)))
            if axes[name].ndim > 1:
                raise ParameterError(
                    f"{name} must be a number or a flat array, not shaped {axes[name].shape}"
                )
            axis.check(axes[name].ravel(), self.trained_range)
        points, shape = self.points(given)
        dims = ("sample",) if len(shape) == 1 else tuple(f"sample_{i}" for i in range(len(shape)))
        coords: dict[str, Any] = {
            name: (dims, column.reshape(shape))
            for name, column in zip(self.space.names, points.T, strict=True)
        }
        for name, axis in trained_axes.items():
            coords[name] = (
                (name,) * axes[name].ndim,
                axes[name],
                {"units": axis.units} if axis.units else {},
            )
        variables = {}
        for output in self.outputs:
            flat = {name: axes[name].ravel() for name in output.dims}
            own = [name for name in output.dims if axes[name].ndim]
            full = (*shape, *(len(flat[name]) for name in own))
            values = self.function(output, flat)(points) if all(full) else np.empty(full)
            found = {output.name: values}
            if error:
                sigma = self.sigma(output, points, flat) if all(full) else values
                found[f"{output.name}_error"] = (
                    np.multiply(sigma, values, out=sigma) if output.log else sigma
                )
            for name, array in found.items():
                variables[name] = ((*dims, *own), array.reshape(full), {"units": output.units})
        return xr.Dataset(variables, coords)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file. An existing file is replaced only with `overwrite`."""
        self.check_fitted()
        write_model(self, path, overwrite)

    def __str__(self) -> str:
        return repr(self) if self.card is None else str(self.card)
