"""The abstract emulator: a fast surrogate for a simulator, which knows its limits and its error."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs

from emulib.arrays import Array, ArrayFunction
from emulib.calls import quantities
from emulib.calls.dispatch import Dispatcher
from emulib.calls.predictor import Predictor
from emulib.data.arguments import flag
from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.errors import DatasetError, UnsupportedError
from emulib.jit.formulas import formula
from emulib.learner import Learner
from emulib.parts.part import Part, fresh, state_of
from emulib.storage.atomic import PathLike
from emulib.storage.model_file import write_model
from emulib.validation.card import Card
from emulib.validation.error_bars import ErrorBars

if TYPE_CHECKING:
    import xarray as xr

    from emulib.storage.datasets import Data

Axes = Mapping[str, Array]
_UNSAVED = {"saved": False}


@attrs.define(eq=False)
class Emulator(Predictor, Part, ABC):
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
    _dispatcher: Dispatcher = attrs.field(
        init=False, factory=Dispatcher, repr=False, eq=False, metadata=_UNSAVED
    )

    # What a subclass writes

    @abstractmethod
    def learn(self, table: Table) -> None:
        """Learn every output of a checked table with ascending axes.

        `space` and `outputs` are already set.
        """

    @abstractmethod
    def function(self, output: Output, axes: Axes) -> ArrayFunction:
        """The prediction of one output, with no checks. `emulib.formula` makes it quick.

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
        from emulib.validation.fitting import trained

        for name, value in state_of(trained(self, data, folds, test, empty_corners)).items():
            setattr(self, name, value)
        self._dispatcher = Dispatcher()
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
        return self._call((quantities.values, output), given, *self._take_axes(output, given))

    def gradient(self, output: str, /, **given: Any) -> dict[str, Array]:
        """The derivative of `evaluate`, which takes the same arguments, in each given parameter.

        Returns
        -------
        dict
            By the parameter's name, an array shaped as by `evaluate`. A whole number, a choice and
            a value that the model holds fixed have no entry.
        """
        quantity = (quantities.gradient, quantities.values, output)
        return self._call_each(quantity, given, *self._take_axes(output, given))

    def covariance(self, output: str, /, **given: Any) -> Array:
        """The covariance of the error of `evaluate`, which takes the same arguments.

        It is for a likelihood to add to its own. It is positive definite, and its diagonal is the
        square of the error that `predict` gives. JAX can trace it.

        Returns
        -------
        array
            In the output's units squared, with the parameters' shape, then each axis's, and then
            each axis's again. It may have up to 2^29 numbers, which is 23,170 values at one point.

        Examples
        --------
        >>> model.covariance("x", omega=1.5, damping=0.2, t=[0.5, 1.0]).shape
        (2, 2)
        """
        return self._call((quantities.covariance, output), given, *self._take_axes(output, given))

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
        return self._call((quantities.containment,), parameters) > 0

    def predict(self, points: Any = None, /, *, error: bool = False, **given: Any) -> "xr.Dataset":
        """Every output, labelled.

        Parameters
        ----------
        points : DataFrame or dict, optional
            More parameters, with a column for each.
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
        return labelled(self, points, given, error)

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
        # The cached calls would go on asking the original, even once it is fitted anew.
        for name, value in (state_of(self) | {"_dispatcher": Dispatcher()}).items():
            setattr(twin, name, value)
        return twin

    # What other parts of emulib call

    def _learners(self) -> Iterator[Learner]:
        """The learners among the settings, at any depth."""
        for field in attrs.fields(type(self)):
            setting = getattr(self, field.name) if field.init else None
            if isinstance(setting, Emulator):
                yield from setting._learners()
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

    def _untested_error(self, name: str) -> ErrorBars | None:
        """An error of an output that holding out runs can't show, for the error bars to include."""
        found = (part._untested_error(name) for part in self._emulators() if part.space is not None)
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

    def _stripped(self, names: Collection[str]) -> Self:
        """A copy without runs and error bars, which need only predict the outputs `names`."""
        kept = copy.copy(self)
        kept.error_bars = {}
        for field in ("training_points", "training_groups", "failed_points", "failed_groups"):
            setattr(kept, field, None)
        return kept

    def _adopt(self, other: "Emulator") -> None:
        """Take over the domain and card, but not the error bars, of an emulator that this wraps."""
        self.space, self.outputs, self.card = other.space, other.outputs, other.card
        self.training_points, self.training_groups = other.training_points, other.training_groups
        self.failed_points, self.failed_groups = other.failed_points, other.failed_groups
        self.error_bars = {}

    def _check_single_fidelity(self, table: Table) -> None:
        """Refuse to blend cheap and expensive runs as if they were alike."""
        if not table.highest_fidelity().all():
            raise DatasetError(
                f"the runs differ in `fidelity`; {type(self).__name__} needs one: use MultiFidelity"
            )
