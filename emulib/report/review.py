"""Tests a fitted model on a dataset: on the runs that it has not seen, or by cross-validation."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import attrs

from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.multi_fidelity import MultiFidelity
from emulib.errors import DatasetError
from emulib.generation.failure_regions import Failures
from emulib.report.outliers import (
    FEWEST_RUNS,
    Outlier,
    find_outliers,
    retested_outliers,
    robust_outliers,
    rows_of,
)
from emulib.storage.atomic import PathLike
from emulib.storage.datasets import Data, as_table
from emulib.studies.learning_curves import learning_curve
from emulib.studies.scoring import has_part
from emulib.validation.options import used_space, within_options
from emulib.validation.result import Validation
from emulib.validation.splitting import testable_groups
from emulib.validation.test_sets import cross_validate, named, seen_runs, usable
from emulib.validation.validating import describe_training_overlap, validate

if TYPE_CHECKING:
    import xarray as xr

_MOST_ROWS_FOR_A_QUICK_CURVE = 200


@attrs.frozen(eq=False)
class Review:
    """A model, the runs given, and what they show of it.

    `crossed` says whether the model's settings were cross-validated on `table`, or else the model
    itself was tested.
    """

    model: Emulator
    table: Table
    crossed: bool
    validation: Validation
    failures: Failures | None

    @classmethod
    def of(
        cls, model: Emulator, data: Data, folds: int | None = None, files: Sequence[PathLike] = ()
    ) -> Self:
        """Test on the runs that the model has not seen; with none, or `folds`, cross-validate.

        `files` are those that `data` was read from, if it is not a path itself.
        """
        # Folds train afresh, on whatever outputs and units the runs have.
        table = model._for_test(as_table(data)) if folds is None else as_table(data)
        prepared = usable(model, table)[0]
        used = within_options(prepared, used_space(prepared, model.space, model.outputs))
        crossed = folds is not None or bool(seen_runs(model, used).all())
        if crossed and table.highest_fidelity().all() and has_part(model, MultiFidelity):
            raise DatasetError(
                f"{model.label} has two fidelities, and cross-validating it needs the runs of "
                "both: give LOW.nc --high HIGH.nc, as for train (in Python, "
                "emulib.stack_fidelities), or runs that it has not seen"
            )
        if crossed:
            result = cross_validate(model, table, folds)
            tested = used_space(result.truth, model.space, model.outputs)
            points = model._points_of(within_options(result.truth, tested))
            # A cross-validation knows only the dataset's space, which may be far smaller.
            cover = attrs.evolve(
                result.cover, space=model.space, outputs=model.outputs, points=points
            )
            result = attrs.evolve(
                result,
                notes=(*str(table.notes.get("conversion", "")).splitlines(), *result.notes),
                cover=cover,
                independence=f"{describe_training_overlap(model, used)} Its settings were tested, "
                "not the model itself: each run was predicted by a copy trained without it, with "
                "error bars calibrated on other runs.",
            )
        else:
            result = validate(model, table)
        result = attrs.evolve(result, method=result.method + named(data, *files))
        return cls(model, prepared, crossed, result, Failures.of(model, table))

    @cached_property
    def outliers(self) -> list[Outlier]:
        """The runs that are far from their predictions. It can take one more fit."""
        if self.crossed and not (self.untested or self._slow):
            return retested_outliers(self.model, self.table, self.validation)
        if self.crossed or not self.validation.sigmas:
            return robust_outliers(self.validation)
        return find_outliers(self.validation)

    @property
    def searched(self) -> bool:
        """Whether there are error bars, or else enough runs, to tell an outlier by."""
        has_bars = bool(self.validation.sigmas) and not self.crossed
        return has_bars or self.validation.runs >= FEWEST_RUNS

    @property
    def untested(self) -> int:
        """How many runs a cross-validation that tried only one fold did not predict."""
        return len(testable_groups(self.table)[1]) - self.validation.runs if self.crossed else 0

    @property
    def has_quick_curve(self) -> bool:
        """Whether the learning curve takes about as long as the test that was just made."""
        return self.crossed and not self._slow and len(self.table) <= _MOST_ROWS_FOR_A_QUICK_CURVE

    def curve(self) -> "xr.Dataset":
        """The learning curve on the dataset, without the outliers, which would set its shape.

        It stops at twice the model's own runs, so that its last step is the one that a user would
        take.
        """
        others = self.table.take(~rows_of(self.table, self.outliers))
        most = max(2 * self.model.card.runs, FEWEST_RUNS)
        return learning_curve(self.model, others, most=most)

    @property
    def _slow(self) -> bool:
        return any(learner.slow for learner in self.model._learners())
