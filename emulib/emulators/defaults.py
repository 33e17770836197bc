"""The emulator that suits a dataset and a learner."""

from collections.abc import Callable

import numpy as np

from emulib.data.arguments import flag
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

_LEAST_FILLED = 0.5


def only_subsets(table: Table) -> bool:
    """Whether the runs hold scattered cells, as the paper's do: none is whole, and most is gaps."""
    table = table.take(~table.failed() & table.highest_fidelity())
    if not len(table):
        return False
    gaps = [np.isnan(values).reshape(len(table), -1) for values in table.trimmed().values.values()]
    return any(each.any(axis=1).all() and 1 - each.mean() < _LEAST_FILLED for each in gaps)


def basis_for(learner: Learner, table: Table) -> ReducedBasis:
    """A reduced basis around a learner. A parameter sampled in its logarithm is learned in it."""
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

    Two fidelities get `MultiFidelity`.

    Parameters
    ----------
    data : xarray.Dataset or path
    learner : Learner, optional
    pointwise : bool
        Whether to use `Pointwise`, whose default learner is the paper's boosting. Runs that each
        hold only scattered cells get it anyway.
    basis : callable
        Builds the reduced basis around a learner.
    """
    pointwise = flag("pointwise", pointwise)
    table = as_table(data)
    pointwise = pointwise or only_subsets(table)
    refuse_classifier(learner)
    learner = learner or lookup("learner", "gbm" if pointwise else "gp")()
    emulator = Pointwise(learner) if pointwise else basis(learner, table)
    if table.highest_fidelity().all():
        return emulator
    return MultiFidelity(emulator, lookup("learner", "gp")())
