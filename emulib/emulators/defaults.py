"""The emulator that suits a dataset and a learner."""

import math
from collections.abc import Callable

import numpy as np

from emulib.data.arguments import flag
from emulib.data.space import logarithmic
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.contest import Contest
from emulib.emulators.features import Features
from emulib.emulators.joint_basis import JointBasis
from emulib.emulators.multi_fidelity import MultiFidelity
from emulib.emulators.pointwise import Pointwise
from emulib.emulators.reduced_basis import ReducedBasis
from emulib.learner import Learner
from emulib.parts.lookup import lookup
from emulib.parts.settings import refuse_classifier
from emulib.storage.datasets import Data, as_table

PROCESS = "a basis with a Gaussian process"
MANY_RUNS = 6000
"""Three times the centres of a sparse Gaussian process."""
_LEAST_FILLED = 0.5
_FEWEST_NODES_TO_MOVE, _FEWEST_VALUES_FOR_A_NETWORK = 16, 100
_MOST_VALUES, _MOST_VALUES_OF_A_RUN = 1_000_000, 1300
"""More would only cost a network time and memory: it is short of runs, and not of nodes."""
_PENALTY = 4.0
"""Chosen on `sicopolis` in benchmarks/ensembles.py, and on oblique directions."""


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


def candidates_for(table: Table) -> dict[str, Emulator]:
    """The general methods that may suit a dataset, by what the card calls each."""
    network = lookup("learner", "mlp")
    basis = basis_for(lookup("learner", "gp")(), table)
    found: dict[str, Emulator] = {} if only_subsets(table) else {PROCESS: basis}
    alike = not table.noise and not any(output.ignores for output in table.outputs)
    if len(table.outputs) > 1 and alike and table.highest_fidelity().all():
        found["one basis for all outputs"] = JointBasis(basis.learner, features=basis.features)
    if len(table) > MANY_RUNS:
        found["a basis with a network"] = basis_for(network(), table)
    nodes = max(math.prod(output.shape) for output in table.outputs)
    most = min(_MOST_VALUES, _MOST_VALUES_OF_A_RUN * len(table))
    if nodes >= _FEWEST_NODES_TO_MOVE or not found:
        found["a network over parameters and axes"] = Pointwise(network(), False, most)
    if nodes * len(table) >= _FEWEST_VALUES_FOR_A_NETWORK:
        found["a regularised network"] = Pointwise(network(penalty=_PENALTY), True, most)
    return found


def default_emulator(
    data: Data,
    learner: Learner | None = None,
    *,
    pointwise: bool = False,
    basis: Callable[[Learner, Table], Emulator] = basis_for,
    around: Callable[[Emulator], Emulator] = lambda emulator: emulator,
) -> Emulator:
    """An unfitted emulator for a dataset: a `Contest`, unless a learner or a layout is stated.

    Two fidelities get `MultiFidelity`.

    Parameters
    ----------
    data : xarray.Dataset or path
    learner : Learner, optional
    pointwise : bool
        Whether to use `Pointwise`, whose default learner is the paper's boosting. A stated learner
        gets it anyway for runs that each hold only scattered cells.
    basis : callable
        Builds the reduced basis around a stated learner.
    around : callable
        Wraps each candidate, as in a base.
    """
    pointwise, table = flag("pointwise", pointwise), as_table(data)
    refuse_classifier(learner)

    def whole(emulator: Emulator) -> Emulator:
        single = table.highest_fidelity().all()
        return around(emulator if single else MultiFidelity(emulator, lookup("learner", "gp")()))

    if pointwise or (learner is not None and only_subsets(table)):
        return whole(Pointwise(learner or lookup("learner", "gbm")()))
    if learner is not None:
        return whole(basis(learner, table))
    candidates = {label: whole(each) for label, each in candidates_for(table).items()}
    # However well a sparse process does, more runs help it little, so the others must be tried.
    return Contest(candidates, enough=0.0) if len(table) > MANY_RUNS else Contest(candidates)
