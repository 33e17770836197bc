"""Tests a fitted model on a dataset in whichever way is honest, and looks for odd runs."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.multi_fidelity import MultiFidelity
from emulib.errors import DatasetError
from emulib.planning.failures import Failures
from emulib.report.outliers import FEWEST_RUNS, Outlier, find_outliers
from emulib.report.retesting import retested_outliers
from emulib.storage.atomic import PathLike
from emulib.storage.datasets import Data, as_table
from emulib.studies.learning_curves import learning_curve
from emulib.training import held_out
from emulib.training.splitting import testable_groups
from emulib.training.trial import Trial
from emulib.uncertainty.validation import Validation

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
        model.check_fitted()
        table = as_table(data)
        crossed = folds is not None or held_out.was_trained_on(model, table)
        if crossed and table.highest_fidelity().all() and _has_two_fidelities(model):
            raise DatasetError(
                f"{model.label} has two fidelities, and cross-validating it needs the runs of "
                "both: give LOW.nc --high HIGH.nc, as for train (in Python, "
                "emulib.stack_fidelities), or runs that it has not seen"
            )
        if crossed:
            result = held_out.cross_validate(model, table, folds)
        else:
            result = held_out.validate(model, table)
        prepared = held_out.usable(model, table)[0]
        conversion = [str(prepared.notes["conversion"])] if "conversion" in prepared.notes else []
        result = attrs.evolve(
            result,
            method=result.method + held_out.named(data, *files),
            notes=(*conversion, *result.notes),
            # A cross-validation knows only the dataset's space, which may be far smaller.
            cover=attrs.evolve(
                result.cover,
                space=model.space,
                outputs=model.outputs,
                points=model.points_of(result.truth),
            ),
        )
        return cls(model, prepared, crossed, result, Failures.of(model, table))

    @cached_property
    def outliers(self) -> list[Outlier]:
        """The runs that are far from their predictions. It can take more cross-validations."""
        result = self.validation
        if self.crossed and (self.untested or self._slow):
            return find_outliers(result, trained_on=True)
        if self.crossed:
            return retested_outliers(self.model, self.table, result)
        if not result.sigmas:
            # A model without error bars borrows some from these runs, to tell odd from hard.
            result = Trial.of(self.model, result.truth).validation("")
        return find_outliers(result)

    @property
    def suspects(self) -> list[Outlier]:
        """The outliers whose own values show them to be corrupt."""
        return [outlier for outlier in self.outliers if outlier.evidence]

    @property
    def untested(self) -> int:
        """How many runs a cross-validation that tried only one fold did not predict."""
        return len(testable_groups(self.table)[1]) - self.validation.runs if self.crossed else 0

    @property
    def independence(self) -> str:
        """What the runs given share with those that trained the model and set its error bars."""
        best = self.table.take(self.table.highest_fidelity())
        given = held_out.count_runs(best)
        seen = len(np.unique(best.groups()[held_out.seen_runs(self.model, best)]))
        if seen == given:
            text = f"The model was trained on all {given} runs given."
        elif seen:
            fate = "" if self.crossed else ", which are left out of the test"
            text = f"The model was trained on {seen} of the {given} runs given{fate}."
        else:
            text = f"The model was trained on none of the {given} runs given."
        if self.crossed:
            return (
                f"{text} Its settings were tested, not the model itself: each run was predicted by "
                "a copy trained without it, with error bars calibrated on other runs."
            )
        reused = self._runs_that_set_the_bars()
        if reused:
            return (
                f"{text} But {reused} of them calibrated its error bars, so the test of the bars "
                "is not independent."
            )
        return f"{text} The test is independent."

    @property
    def has_quick_curve(self) -> bool:
        """Whether the learning curve takes about as long as the test that was just made."""
        return self.crossed and not self._slow and len(self.table) <= _MOST_ROWS_FOR_A_QUICK_CURVE

    def curve(self) -> "xr.Dataset":
        """The learning curve on the dataset, without the suspects, which would set its shape.

        It stops at twice the model's own runs, so that its last step is the one that a user would
        take.
        """
        corrupt = np.isin(self.table.ids.astype(str), [suspect.run for suspect in self.suspects])
        groups = self.table.groups()
        best = self.table.highest_fidelity()
        sound = self.table.take(~(best & np.isin(groups, groups[corrupt & best])))
        return learning_curve(self.model, sound, most=max(2 * self.model.card.runs, FEWEST_RUNS))

    @property
    def _slow(self) -> bool:
        return any(learner.slow for learner in self.model.learners())

    def _runs_that_set_the_bars(self) -> int:
        """How many tested runs were in the card's first check, which calibrated the error bars."""
        result = self.validation
        if not result.sigmas or not self.model.card.checks:
            return 0
        check = self.model.card.checks[0]
        if "fingerprints" in check:
            reused = np.isin(result.cover.fingerprints(), check["fingerprints"].split())
            return len(np.unique(result.groups[reused]))
        # A card of version 0.1.0 has no fingerprints, but the same runs give the same figure.
        same = any(
            math.isclose(figures["rms"], result.figures[name]["rms"], rel_tol=1e-3)
            for name, figures in check["errors"].items()
            if name in result.figures
        )
        return result.runs if same else 0


def _has_two_fidelities(model: object) -> bool:
    """Whether a model is a `MultiFidelity`, or wraps one."""
    if isinstance(model, MultiFidelity):
        return True
    return hasattr(model, "emulator") and _has_two_fidelities(model.emulator)
