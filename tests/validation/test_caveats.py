import numpy as np
import pytest

import emulib
from emulib import Output, ParameterSpace, ReducedBasis, Table
from emulib.emulators.defaults import default_emulator
from emulib_backends.learners import GaussianProcess, Polynomial
from emulib_backends.samplers import Sobol
from toys import SPACE, swing, swings


def card(data, **options):
    return default_emulator(data, Polynomial()).fit(data, **options).card


def test_a_design_that_fills_its_domain_has_no_caveat():
    assert card(swings(64)).assumptions == ()
    assert "rest on only 24 held-out runs" in str(card(swings(24)))


def test_the_card_says_where_the_measured_error_does_not_reach():
    grid = np.array([(omega, damping) for omega in (1, 2) for damping in np.linspace(0.1, 0.5, 12)])
    assert "omega takes only 2 values" in str(card(swings(points=grid)))
    narrow = str(card(swings(points=Sobol(within={"omega": (1.4, 1.6)}).points(SPACE, 32))))
    assert "the runs cover only" in narrow
    assert "of the domain (omega 1.4" in narrow


def test_the_card_gives_the_span_of_the_high_fidelity_runs():
    high = swings(points=Sobol(seed=1, within={"omega": (1.4, 1.5)}).points(SPACE, 8))
    assert "the high-fidelity runs cover only" in str(card(emulib.stack_fidelities(swings(), high)))


def test_a_test_set_that_covers_little_is_marked_and_does_not_set_the_error_bars():
    model = ReducedBasis(Polynomial()).fit(swings(), test=swings(20, seed=1).isel(t=slice(3)))
    assert ["cross-validation" in check["method"] for check in model.card.checks] == [True, False]
    assert "they cover only t 0 to 0.25" in str(model)
    assert len(card(swings(), test=swings(20, seed=1)).checks) == 1


def test_parameters_sampled_in_their_logarithm_are_learned_in_it_and_have_no_empty_corner():
    points = 10 ** np.random.default_rng(0).uniform(0, 2, (300, 2))
    space = ParameterSpace({"a": (1, 100), "b": (1, 100)})
    found = card(
        Table(space, points, (Output("y", log=True),), {"y": points[:, 0] ** 2 / points[:, 1]})
    )
    assert not found.space.constraints
    assert found.errors["y"]["rms"] < 1e-4


def test_an_uneven_noisy_grid_gets_a_sane_error_between_its_nodes():
    t = emulib.Axis("t", np.append([0, 2, 2.7, 3], np.linspace(3.1, 5, 30)), units="s")
    data = swings(t=t)
    data.x.values += 0.02 * np.random.default_rng(0).normal(
        size=len(t)
    )  # the same in every run, like cosmic variance
    model, between = ReducedBasis(GaussianProcess(kernels=1)).fit(data, folds=4), np.array([1.0])
    found = model.predict(omega=1.5, damping=0.3, t=between, error=True)
    error = abs(found.x.item() - swing(np.array([[1.5, 0.3]]), between).item())
    assert error / 3 < found.x_error.item() < 3 * max(error, 0.1)


@pytest.mark.parametrize(
    ("curve", "nodes", "units", "widest"),
    [
        (lambda a, t: np.exp(0.01 * np.sin(t / 4) - a * t), 5, "s", 1e-3),
        (lambda a, t: np.exp(4 * a) * (0.05 + t), 9, "s", 1e-3),
        (lambda a, t: 2 + np.sin(t / 2 + a), 9, "", 0.01),
    ],
    ids=["smooth in its logarithm", "smooth in itself", "on nodes that might be an index"],
)
def test_bars_between_nodes_hold_and_follow_the_form_that_was_learned(curve, nodes, units, widest):
    t, a = np.linspace(0, 8, nodes), np.linspace(1, 2, 16)[:, None]
    output = Output("y", [emulib.Axis("t", t, units)])
    table = Table(ParameterSpace({"a": (1, 2)}), a, (output,), {"y": curve(a, t)})
    model, between = ReducedBasis(GaussianProcess(kernels=1)).fit(table, folds=3), t[1:] - t[1] / 2
    found, truth = model.predict(a=1.5, t=between, error=True), curve(1.5, between)
    assert (abs(found.y - truth) < 3 * found.y_error).all()
    assert (found.y_error < widest * truth).all()


def test_a_switch_in_a_table_does_not_make_the_coverage_partial():
    points = np.random.default_rng(0).random((60, 3))
    points[:, 0] = points[:, 0].round()
    space = ParameterSpace(dict.fromkeys("abc", (0, 1)))
    found = card(Table(space, points, (Output("y"),), {"y": points.sum(axis=1)}))
    assert not found.checks[0]["partial"]
    assert "a takes only 2 values" in str(found)


def test_the_card_says_when_small_values_dominate_the_relative_error():
    points = Sobol().points(SPACE, 40)
    values = 1e-4 + (points[:, 0] - 1) ** 6
    text = str(
        card(
            Table(SPACE, points, (Output("y"),), {"y": values + 1e-3 * np.cos(np.arange(40)) ** 2})
        )
    )
    assert "which small values dominate. The model explains at least" in text
    assert "dominate" not in str(card(swings(64)))
