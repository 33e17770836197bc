"""Tests a fitted model on a dataset in whichever way is honest, and looks for corrupt runs."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.multi_fidelity import MultiFidelity
from emulib.errors import DatasetError
from emulib.planning.failures import Failures
from emulib.report.retesting import retested_suspects
from emulib.report.suspects import FEWEST_RUNS, Suspect, find_suspects
from emulib.storage.datasets import Data, as_table
from emulib.studies.learning_curves import learning_curve
from emulib.training import held_out
from emulib.training.splitting import testable_groups
from emulib.uncertainty.validation import Validation

if TYPE_CHECKING:
    import xarray as xr


@attrs.frozen(eq=False)
class Review:
    """`crossed` says whether the model's settings were cross-validated on `table`, or the model itself tested."""

    model: Emulator
    table: Table
    crossed: bool
    validation: Validation
    failures: Failures | None

    @classmethod
    def of(cls, model: Emulator, data: Data, folds: int | None = None) -> Self:
        """Cross-validate if `folds` is given or the model has seen every run; else test on those it has not seen."""
        model.check_fitted()
        table = as_table(data)
        crossed = folds is not None or held_out.was_trained_on(model, table)
        if crossed and table.highest_fidelity().all() and _has_two_fidelities(model):
            raise DatasetError(
                f"{model.label} has two fidelities, and cross-validating it needs the runs of "
                "both: give LOW.nc --high HIGH.nc, as for train (in Python, "
                "emulib.stack_fidelities), or runs that it has not seen"
            )
        result = (
            held_out.cross_validate(model, table, folds)
            if crossed
            else held_out.validate(model, table)
        )
        return cls(
            model, held_out.usable(model, table)[0], crossed, result, Failures.of(model, table)
        )

    @cached_property
    def suspects(self) -> list[Suspect]:
        """The tested runs that look corrupt. After a cross-validation, finding them can take a few more."""
        result = self.validation
        if self.crossed:
            if self.untested or any(learner.slow for learner in self.model.learners()):
                return find_suspects(result, trained_on=True)
            return retested_suspects(self.model, self.table, result)
        # A model without error bars borrows some from these runs, to tell corrupt ones from hard
        # ones.
        return find_suspects(
            result if result.sigmas else held_out.Trial.of(self.model, result.truth).validation("")
        )

    @property
    def untested(self) -> int:
        """How many runs a cross-validation that tried only one fold did not predict."""
        return (
            len(testable_groups(self.table)[1]) - held_out.count_runs(self.validation.truth)
            if self.crossed
            else 0
        )

    def curve(self) -> "xr.Dataset":
        """The learning curve on the dataset, without the suspects, which would set its shape.

        It stops at twice the model's own runs, so that its last step is the one that a user would
        take.
        """
        corrupt = np.isin(self.table.ids.astype(str), [suspect.run for suspect in self.suspects])
        sound = self.table.take(~(corrupt & self.table.highest_fidelity()))
        return learning_curve(self.model, sound, most=max(2 * self.model.card.runs, FEWEST_RUNS))


def _has_two_fidelities(model: object) -> bool:
    """Whether a model is a `MultiFidelity`, or wraps one."""
    return isinstance(model, MultiFidelity) or (
        hasattr(model, "emulator") and _has_two_fidelities(model.emulator)
    )
