"""The emulator that suits a dataset and a learner."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from emulib.data.space import logarithmic
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.features import Features
from emulib.emulators.multi_fidelity import MultiFidelity
from emulib.emulators.pointwise import Pointwise
from emulib.emulators.reduced_basis import ReducedBasis
from emulib.learner import Learner
from emulib.parts.lookup import lookup
from emulib.parts.settings import refuse_classifier
from emulib.storage.datasets import Data, as_table

if TYPE_CHECKING:
    pass


def only_subsets(table: Table) -> bool:
    """Whether every run of the best kind lacks some cells, as with the paper's random subsets."""
    table = table.take(~table.failed() & table.highest_fidelity())
    return bool(len(table)) and any(
        np.isnan(values).reshape(len(table), -1).any(axis=1).all()
        for values in table.trimmed().values.values()
    )


def basis_for(learner: Learner, table: Table) -> ReducedBasis:
    """A reduced basis around a learner. Parameters that were sampled in their logarithm are learned in it."""
    columns = zip(table.space.ranges.items(), logarithmic(table.points), strict=True)
    features = Features([name for (name, (low, _)), log in columns if log and low > 0])
    # Steps are too coarse to learn the small components, and each would cost an ensemble of trees.
    return ReducedBasis(learner, 64 if learner.smooth else 12, features=features)


def default_emulator(
    data: Data,
    learner: Learner | None = None,
    *,
    pointwise: bool = False,
    basis: Callable[[Learner, Table], Emulator] = basis_for,
) -> Emulator:
    """An unfitted emulator for a dataset: by default, principal components and a Gaussian process.

    Runs that lack cells need `Pointwise`, whose default learner is the paper's boosting. Two
    fidelities get `MultiFidelity`. `basis` builds the reduced basis around a learner.
    """
    table = as_table(data)
    pointwise = pointwise or only_subsets(table)
    refuse_classifier(learner)
    learner = learner or lookup("learner", "gbm" if pointwise else "gp")()
    emulator = Pointwise(learner) if pointwise else basis(learner, table)
    if table.highest_fidelity().all():
        return emulator
    return MultiFidelity(emulator, lookup("learner", "gp")())
