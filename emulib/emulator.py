"""The abstract emulator: a fast stand-in for a simulator, which knows its limits and its error."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np

from emulib.calls import questions, subclasses
from emulib.calls.answers import Answers, Question
from emulib.calls.intake import Intake
from emulib.data.arguments import flag
from emulib.data.converting import with_parameter_units
from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.errors import DatasetError, NotFittedError, UnsupportedError
from emulib.learner import Learner
from emulib.numerics.arrays import Array, ArrayFunction, dimensions
from emulib.numerics.foreign import formula
from emulib.parts.part import Part, fresh, state_of
from emulib.storage.atomic import PathLike
from emulib.storage.model_file import write_model
from emulib.training.card import Card
from emulib.uncertainty.error_bars import ErrorBars

if TYPE_CHECKING:
    import xarray as xr

    from emulib.storage.datasets import Data

Axes = Mapping[str, Array]


_UNSAVED = {"saved": False}


@attrs.define(eq=False)
class Emulator(Part, ABC):
    """Predicts a dataset's outputs. A subclass writes `learn` and `function`.

    Names, domain checks, broadcasting, labels, error bars and saving are handled here.

    Attributes
    ----------
    space : ParameterSpace
        The domain, once it is fitted.
    outputs : tuple of Output
        What it predicts.
    card : Card
        Its source and measured error, which `print` shows.

    Examples
    --------
    >>> model = emulib.ReducedBasis(GaussianProcess()).fit("runs.nc")
    >>> model.evaluate("x", omega=1.5, damping=0.2, t=[0.5, 1.0])
    array([0.662, 0.058])
    """

    kind = "emulator"
    takes_partial_runs: ClassVar[bool] = False
    """Whether a run that lacks some outputs still counts for the others."""
    space: ParameterSpace = attrs.field(init=False, default=None, repr=False, eq=False)
    outputs: tuple[Output, ...] = attrs.field(init=False, default=None, repr=False, eq=False)
    card: Card = attrs.field(init=False, default=None, repr=False, eq=False)
    error_bars: dict[str, ErrorBars] = attrs.field(init=False, default=None, repr=False, eq=False)
    training_points: Array = attrs.field(init=False, default=None, repr=False, eq=False)
    training_groups: Array = attrs.field(init=False, default=None, repr=False, eq=False)
    failed_points: Array = attrs.field(init=False, default=None, repr=False, eq=False)
    failed_groups: Array = attrs.field(init=False, default=None, repr=False, eq=False)
    label: str = attrs.field(
        init=False, default="the model", repr=False, eq=False, metadata=_UNSAVED
    )
    _answers: Answers = attrs.field(
        init=False, factory=Answers, repr=False, eq=False, metadata=_UNSAVED
    )

    # What a subclass writes

    @abstractmethod
    def learn(self, table: Table) -> None:
        """Learn every output of a checked table with ascending axes.

        `space` and `outputs` are already set.
        """

    @abstractmethod
    def function(self, output: Output, axes: Axes) -> ArrayFunction:
        """The prediction of one output, with no checks.

        Parameters
        ----------
        output : Output
        axes : dict
            A flat array for each of the output's axes.

        Returns
        -------
        callable
            From points (n, len(space)) to values (n, *the lengths of the axes).
        """

    @formula
    def spread(self, output: Output, points: Array) -> Array | None:
        """How uncertain each point is, (n,), up to a common factor; None if it can't tell."""
        return None

    def prepare(self, table: Table) -> Table:
        """The table as this emulator wants it, for training and for tests alike."""
        return table

    def _for_test(self, table: Table) -> Table:
        """A test set, with its outputs named and in units as this fitted model has them."""
        return table

    # What users call

    def fit(
        self,
        data: "Data",
        *,
        folds: int | None = None,
        test: "Data | Sequence[Data] | None" = None,
        empty_corners: bool = False,
    ) -> Self:
        """Train on a dataset, measure the error on runs held out, and calibrate error bars.

        Parameters
        ----------
        data : xarray.Dataset or path
        folds : int, optional
            The folds of cross-validation. 0 skips it.
        test : dataset or list of datasets, optional
            Other runs to measure the error on. The first replaces the folds if it spans the domain.
        empty_corners : bool
            Whether the domain keeps a corner of the box that has no runs.

        Returns
        -------
        Emulator
            This one.
        """
        empty_corners = flag("empty_corners", empty_corners)
        from emulib.training.fitting import trained

        for name, value in state_of(trained(self, data, folds, test, empty_corners)).items():
            setattr(self, name, value)
        self._answers = Answers()
        return self

    def evaluate(self, output: str, /, **given: Any) -> Array:
        """One output, without labels: the quick call for a likelihood. JAX can trace it.

        Parameters
        ----------
        output : str
            The output's name.
        **given
            Parameters and axes, by name. Parameters broadcast together. An axis that is left out
            is the training grid.

        Returns
        -------
        array
            In the output's units, with the parameters' shape and then each axis's.

        Raises
        ------
        DomainError
            For a value outside the trained range. One that JAX traces gives NaN instead.
        """
        return self.ask((questions.values, output), given, *self.take_axes(output, given))

    def gradient(self, output: str, /, **given: Any) -> dict[str, Array]:
        """The derivative of `evaluate`, which takes the same arguments, in each given parameter.

        Returns
        -------
        dict
            By the parameter's name, an array shaped as by `evaluate`. A whole number, a choice and
            a value that the model holds fixed have no entry.
        """
        question = (questions.gradient, questions.values, output)
        return self.ask_each(question, given, *self.take_axes(output, given))

    def covariance(self, output: str, /, **given: Any) -> Array:
        """The covariance of the error of `evaluate`, which takes the same arguments.

        It is for a likelihood to add to its own. It is positive definite, and its diagonal is the
        square of the error that `predict` gives. JAX can trace it.

        Returns
        -------
        array
            In the output's units squared, with the parameters' shape, then each axis's, and then
            each axis's again.

        Examples
        --------
        >>> model.covariance("x", omega=1.5, damping=0.2, t=[0.5, 1.0]).shape
        (2, 2)
        """
        return self.ask((questions.covariance, output), given, *self.take_axes(output, given))

    def contains(self, /, **parameters: Any) -> Array:
        """Whether the model can answer at each point.

        Parameters
        ----------
        **parameters
            By name, in any spelling that the model takes. They broadcast together.

        Returns
        -------
        array of bool
            With the parameters' shape.
        """
        return self.ask((questions.containment,), parameters) > 0

    def predict(self, /, *, error: bool = False, **given: Any) -> "xr.Dataset":
        """Every output, labelled.

        Parameters
        ----------
        error : bool
            Whether each output gets `NAME_error` beside it: a standard deviation in its own units.
        **given
            Parameters and axes, as for `evaluate`.

        Returns
        -------
        xarray.Dataset
            With the parameters along `sample`.
        """
        from emulib.calls.labelling import labelled

        self.check_fitted()
        return labelled(self, given, error)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file.

        Parameters
        ----------
        path : path
        overwrite : bool
            Whether to replace a file that is there.
        """
        self.check_fitted()
        write_model(self, path, overwrite)

    def output(self, name: str) -> Output:
        """The output called `name`, with its axes and units."""
        self.check_fitted()
        for output in self.outputs:
            if output.name == name:
                return output
        known = ", ".join(output.name for output in self.outputs)
        raise UnsupportedError(f"{self.label} has no {name}; it has {known}")

    def __str__(self) -> str:
        return repr(self) if self.card is None else str(self.card)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        # The forms among the answers would go on asking the original, even once it is fitted anew.
        for name, value in (state_of(self) | {"_answers": Answers()}).items():
            setattr(twin, name, value)
        return twin

    # What other parts of emulib call

    def target_at(self, output: Output, points: Array, axes: Axes) -> Array:
        """`function`'s values, or their logarithm if the output has `log`, on any kind of array.

        The last axis may come as (n, m), with a row for each point.
        """
        return subclasses.target_at(self, output, points, axes)

    def sigma(self, output: Output, points: Array, axes: Axes) -> Array:
        """The 1-sigma error of `target_at`: a fraction with `log`, and else in the units."""
        bars, *arguments = self.bars_at(output, points, axes)
        return bars.sigma(*arguments)

    def bars_at(self, output: Output, points: Array, axes: Axes) -> tuple[Any, ...]:
        """An output's `ErrorBars`, and then the arguments of their `sigma` and `covariance`."""
        if output.name not in self.error_bars:
            raise UnsupportedError(
                f"{self.label} has no error bars: its error on held-out runs was not measured"
            )
        bars, spread = self.error_bars[output.name], subclasses.spread(self, output, points)
        predicted = self.target_at(output, points, axes) if bars.needs_prediction else None
        return bars, self.space.to_unit(points), spread, axes, predicted

    def intake(self, given: Collection[str], unused: Collection[str] = ()) -> Intake:
        """The checks for parameters with these names, of which `unused` may be left out."""
        return Intake(self.space, given, self.label, unused)

    def ask(self, question: Question, parameters: dict[str, Any], *axes: Any) -> Array:
        """The answer to one of the `questions`."""
        return self._answers.answer(self, question, parameters, *axes)

    def ask_each(
        self, question: Question, parameters: dict[str, Any], *axes: Any
    ) -> dict[str, Array]:
        """The answer to a question whose form has labels, by label."""
        answer = self.ask(question, parameters, *axes)
        labels = self._answers.form(self, question, parameters).labels or ()
        place = answer.ndim - 1 - sum(map(dimensions, axes))
        return dict(zip(labels, np.moveaxis(answer, place, 0) if place else answer, strict=True))

    def take_axes(self, output: str, given: dict[str, Any]) -> list[Any]:
        """Take an output's axes out of a call's keywords. One that is absent is its grid."""
        return [given.pop(axis.name, axis.values) for axis in self.output(output).axes]

    def drop_absent(self, parameters: dict[str, Any]) -> bool:
        """Take out of a call's keywords any that mean "left out", and say if there were some."""
        return False

    def points(self, parameters: Mapping[str, Any]) -> tuple[Array, tuple[int, ...]]:
        """Checked points (n, len(space)) from values by name, and the shape of those together."""
        points = self.ask((questions.points,), dict(parameters))
        return points.reshape(-1, len(self.space)), points.shape[:-1]

    def points_of(self, table: Table) -> Array:
        """The runs of a table as points of this emulator's space. They may lie outside it.

        A column of words that the model does not know only tags the runs.
        """
        table = with_parameter_units(table, self.space.units)
        columns = table.space.stated(table.points) | table.space.fixed
        for name in table.space.ranges:
            if name not in self.space and not table.space.options(name):
                raise DatasetError(f"the dataset varies {name}, which {self.label} does not have")
        missing = [name for name in self.space.names if name not in columns]
        if missing:
            raise DatasetError(f"the dataset has no {', '.join(missing)}, which {self.label} needs")
        known = {name: column for name, column in columns.items() if name in self.space}
        return self.intake(known).of_columns(known, len(table))

    def learners(self) -> Iterator[Learner]:
        """The learners among the settings, at any depth."""
        for field in attrs.fields(type(self)):
            setting = getattr(self, field.name) if field.init else None
            if isinstance(setting, Emulator):
                yield from setting.learners()
            elif isinstance(setting, Learner):
                yield setting

    def method(self) -> Iterator[str]:
        """Lines for the card on how this fitted emulator was made, such as what it chose."""
        for part in self._emulators():
            if part.space is not None:
                yield from part.method()

    def citations(self) -> Iterator[str]:
        """What its card cites beside the dataset's citations, such as those of a base model."""
        for part in self._emulators():
            yield from part.citations()

    def untested_error(self, name: str) -> ErrorBars | None:
        """An error of an output that holding out runs can't show, for the error bars to include."""
        found = (part.untested_error(name) for part in self._emulators() if part.space is not None)
        return next(filter(None, found), None)

    def _emulators(self) -> list["Emulator"]:
        return [part for part in state_of(self).values() if isinstance(part, Emulator)]

    def fitted_copy(self, table: Table) -> Self:
        """A new emulator with these settings that has learned a prepared table, and has no card."""
        model = fresh(self)
        model.space = attrs.evolve(table.space, units=table.space.units | table.units)
        model.outputs, model.error_bars = table.outputs, {}
        model.learn(table)
        return model

    def stripped(self, names: Collection[str]) -> Self:
        """A copy without runs and error bars, which need only predict the outputs `names`."""
        kept = copy.copy(self)
        kept.error_bars = {}
        for field in ("training_points", "training_groups", "failed_points", "failed_groups"):
            setattr(kept, field, None)
        return kept

    def adopt(self, other: "Emulator") -> None:
        """Take over the domain and card, but not the error bars, of an emulator that this wraps."""
        self.space, self.outputs, self.card = other.space, other.outputs, other.card
        self.training_points, self.training_groups = other.training_points, other.training_groups
        self.failed_points, self.failed_groups = other.failed_points, other.failed_groups
        self.error_bars = {}

    def single_fidelity(self, table: Table) -> None:
        """Refuse to blend cheap and expensive runs as if they were alike."""
        if not table.highest_fidelity().all():
            raise DatasetError(
                f"the runs differ in `fidelity`; {type(self).__name__} needs one: use MultiFidelity"
            )

    def check_fitted(self) -> None:
        """Raise `NotFittedError` if `fit` has not been called."""
        if self.space is None:
            raise NotFittedError(
                f"this {type(self).__name__} has not been fitted; call fit(dataset) first"
            )

    def check_smooth(self, otherwise: str) -> None:
        """Raise `UnsupportedError` if a learner gives steps. `otherwise` says what follows."""
        for learner in self.learners():
            if not learner.smooth:
                raise UnsupportedError(
                    f"{self.label} {otherwise}: its learner, {type(learner).__name__}, is not "
                    "smooth; use a Gaussian process, a polynomial or a network"
                )

    @property
    def trained_range(self) -> str:
        """How error messages refer to the domain."""
        return f"the range that {self.label} was trained on"
