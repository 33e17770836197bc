import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import emulib
from emulib.testing import check_classifier, check_learner
from emulib_backends.learners import LogisticRegression

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-2, 2, (600, 2)), RNG.uniform(-2, 2, (2000, 2))


def disc(x):
    return np.hypot(*x.T) < 1.3


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), LogisticRegression(2, false_negative_cost=4)], ids=repr
)
def test_it_keeps_the_contract(classifier):
    check_classifier(classifier)
    check_learner(classifier)


def test_it_minimises_the_weighted_and_penalised_log_loss():
    y, weights = disc(X + 0.5), np.linspace(0.1, 3, len(X))
    stakes = weights * np.where(y, 1, 7)
    terms = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)])

    def loss(theta):
        return (
            stakes / stakes.mean() @ np.logaddexp(0, np.where(y, -1, 1) * (terms @ theta))
            + 10 * theta[1:] @ theta[1:]
        )

    expected = terms @ minimize(loss, np.zeros(3)).x + np.log(7)
    found = LogisticRegression(1, penalty=20, false_positive_cost=7).fit(X, y, weights).log_odds(X)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("cost", [0.2, 1, 9])
def test_costs_move_the_boundary_to_where_both_answers_cost_alike_and_leave_the_probability(cost):
    rng = np.random.default_rng(1)
    x, line = rng.normal(0, 2, (20_000, 1)), np.linspace(-4, 4, 801)
    model = LogisticRegression(1, false_positive_cost=cost).fit(
        x, rng.random(len(x)) < expit(x[:, 0])
    )
    np.testing.assert_allclose(model.probability(line[:, None]), expit(line), atol=0.02)
    assert line[model.predict(line[:, None]).argmax()] == pytest.approx(np.log(cost), abs=0.1)


@pytest.mark.parametrize(
    ("rule", "degree"),
    [(lambda x: x[:, 0] > 1, 1), (disc, 2), (lambda x: x[:, 1] > x[:, 0] ** 3 - 2 * x[:, 0], 3)],
)
def test_it_chooses_the_degree_that_the_boundary_needs(rule, degree):
    model = LogisticRegression(most_degree=max(degree, 2)).fit(X, rule(X))
    assert model.chosen_degree == degree
    assert np.mean(model.predict(NEW) == rule(NEW)) > 0.97
    np.testing.assert_array_equal(
        model.log_odds(NEW), LogisticRegression(degree).fit(X, rule(X)).log_odds(NEW)
    )


def test_the_users_validation_set_chooses_with_its_weights_and_is_not_learned():
    y = disc(X + 1)
    line, curve = (LogisticRegression(degree).fit(X, y) for degree in (1, 2))
    both = np.vstack([NEW, NEW]), np.append(line.predict(NEW), curve.predict(NEW))
    for weights, expected in (([5, 1], line), ([1, 5], curve)):
        model = LogisticRegression(most_degree=2).fit(
            X, y, validation=(*both, np.repeat(weights, len(NEW)))
        )
        np.testing.assert_array_equal(model.log_odds(NEW), expected.log_odds(NEW))


def test_units_idle_columns_and_rows_of_no_weight_change_nothing():
    expected = LogisticRegression(2).fit(X, disc(X)).log_odds(NEW)

    def rescaled(x):
        return np.column_stack([1e-9 * x[:, 0], 1e6 + x[:, 1], np.full(len(x), 7.0)])

    x, y = rescaled(np.vstack([X, 50 * X])), np.append(disc(X), ~disc(X))
    model = LogisticRegression(2).fit(x, y, np.repeat([1e-30, 0], len(X)))
    np.testing.assert_allclose(model.log_odds(rescaled(NEW)), expected, atol=1e-5)


def test_a_saved_classifier_predicts_with_numpy_alone(tmp_path):
    LogisticRegression(false_positive_cost=3).fit(X, disc(X)).save(path := tmp_path / "disc.nc")
    code = (
        "import sys, emulib; print(*emulib.Classifier.load(sys.argv[1]).predict([[0, 0], [2, 2]]),"
        "*{'scipy', 'sklearn', 'xarray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "True False\n"


@pytest.mark.parametrize(
    "setting",
    [
        {"degree": 0},
        {"penalty": 0},
        {"false_positive_cost": -1},
        {"false_negative_cost": np.nan},
        {"seed": 1.5},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(emulib.SettingError, match=next(iter(setting))):
        LogisticRegression(**setting)


def test_too_many_terms_and_too_few_rows_to_hold_out_are_refused():
    with pytest.raises(emulib.SettingError, match="1326 terms"):
        LogisticRegression(50).fit(X, disc(X))
    with pytest.raises(emulib.DatasetError, match="only one row is positive"):
        LogisticRegression().fit(X, np.arange(len(X)) == 3)
