import numpy as np
import pytest

import emulib
from emulib import Axis, MultiFidelity, ReducedBasis
from emulib.storage.datasets import as_table
from emulib.testing import check_emulator
from emulib.validation.splitting import fold_masks
from emulib_backends.learners import GaussianProcess, Polynomial
from toys import swings

FINE = Axis("t", np.linspace(0.5, 5.1, 33), units="s")


def cheap(n=60):
    data = swings(n)
    data["x"] = (0.9 * data.x + 0.05 * data.t).assign_attrs(units="m")
    return data


def emulator():
    return MultiFidelity(ReducedBasis(GaussianProcess()), GaussianProcess())


def test_it_keeps_the_contract():
    check_emulator(emulator(), emulib.stack_fidelities(cheap(), swings(8, t=FINE)))


def test_it_beats_either_set_alone_where_points_and_grids_differ():
    high, test = swings(7, seed=1, t=FINE), swings(30, seed=2, t=FINE)
    both = emulator().fit(emulib.stack_fidelities(cheap(), high), folds=0)
    alone = [ReducedBasis(GaussianProcess()).fit(data, folds=0) for data in (cheap(), high)]
    errors = [emulib.validate(model, test).summary()["rms"] for model in (both, *alone)]
    assert errors[0] < min(errors[1:]) / 3
    np.testing.assert_allclose(both.outputs[0].axes[0].values, FINE.values)


def test_any_emulator_can_be_the_low_one():
    model = MultiFidelity(emulib.Pointwise(Polynomial(7)), Polynomial(1))
    assert (
        model.fit(emulib.stack_fidelities(cheap(), swings(10, seed=1))).card.errors["x"]["rms"]
        < 0.01
    )


def test_a_fold_leaves_a_point_out_of_both_fidelities_and_only_the_high_runs_are_scored():
    data = emulib.stack_fidelities(cheap(), swings(9, t=FINE))  # the same first nine points
    for held in fold_masks(as_table(data), 3):
        assert held.sum() == 6
        assert np.array_equal(held[:9], held[60:])
    assert emulib.cross_validate(emulator(), data, 3).errors().shape == (9, len(FINE))


def test_fidelities_are_never_blended_or_assumed():
    with pytest.raises(emulib.DatasetError, match="use MultiFidelity"):
        ReducedBasis(Polynomial()).fit(emulib.stack_fidelities(cheap(), swings(9)))
    with pytest.raises(emulib.DatasetError, match="stack_fidelities"):
        emulator().fit(cheap())
