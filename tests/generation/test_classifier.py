import attrs
import numpy as np
import pandas as pd
import pytest

import emulib
from emulib.testing import check_classifier
from emulib_backends.learners import LogisticRegression
from toy_suites import design, gp, runs, two_fidelities

X = np.random.default_rng(0).random((40, 2))
Y = X[:, 0] > 0.5


@attrs.define(eq=False)
class Discriminant(emulib.Classifier):
    """Two normal clouds of one shape."""

    name = "test_discriminant"
    slopes: np.ndarray = attrs.field(init=False)
    offset: float = attrs.field(init=False)

    def learn(self, training, validation):
        no, yes = training.take(~training.y), training.take(training.y)
        means = np.array([np.average(part.x, axis=0, weights=part.weights) for part in (no, yes)])
        covariance = np.cov(
            (training.x - means[training.y.astype(int)]).T, aweights=training.weights
        )
        self.slopes = np.linalg.solve(covariance, means[1] - means[0])
        self.offset = np.log(yes.weights.sum() / no.weights.sum()) - self.slopes @ means.mean(
            axis=0
        )

    def score(self, x):
        return x @ self.slopes + self.offset


class Unweighted(Discriminant):
    def learn(self, training, validation):
        super().learn(attrs.evolve(training, weights=np.ones(len(training.y))), validation)


class CostsTwice(Discriminant):
    def score(self, x):
        return super().score(x) - self.threshold


def test_a_users_classifier_needs_only_learn_and_score():
    check_classifier(Discriminant())


@pytest.mark.parametrize(
    ("broken", "message"), [(Unweighted, "heed the weights"), (CostsTwice, "depend on the costs")]
)
def test_the_contract_catches_a_broken_classifier(broken, message):
    with pytest.raises(AssertionError, match=message):
        check_classifier(broken())


def test_labels_and_inputs_may_be_lists_columns_or_tables():
    expected = Discriminant().fit(X, Y).log_odds(X)
    for x, y in ((X.tolist(), Y.tolist()), (X, Y[:, None] * 1.0), (pd.DataFrame(X), pd.Series(Y))):
        np.testing.assert_allclose(Discriminant().fit(x, y).log_odds(x), expected)
    assert Discriminant().fit(X, Y).predict(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X[:, 0]}, r"shaped \(rows, inputs\)"),
        ({"x": np.where(X[3, 1] == X, np.nan, X)}, "nan in row 3, column 1"),
        ({"x": [[1, 2], [3]]}, "not a regular array"),
        ({"y": Y[1:]}, "each of the 40 rows"),
        ({"y": 2 * Y - 1}, "y is -1 in row .* must be 0 or 1"),
        ({"y": np.where(Y, "yes", "no")}, "must be a real number"),
        ({"y": np.ma.masked_array(Y, np.arange(40) == 5)}, "nan in row 5"),
        ({"y": np.ones(40)}, "40 positive and 0 negative"),
        ({"weights": 1.0 * Y}, "needs both classes"),
        ({"weights": -np.ones(40)}, "weight of row 0 is -1"),
        ({"validation": X}, r"must be \(x, y\)"),
        ({"validation": (X[:, :1], Y)}, "validation x has 1 columns"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises(emulib.EmulibError, match=message):
        Discriminant().fit(**{"x": X, "y": Y} | change)


def test_a_prediction_needs_a_fit_and_finite_rows_of_the_same_width():
    with pytest.raises(emulib.NotFittedError):
        LogisticRegression().predict(X)
    model = LogisticRegression(3).fit(X, Y)
    for x, message in (
        (X[:, :1], "trained on 2"),
        ([[0, np.inf]], "inf in row 0"),
        ([[1e200, -1e200]], "no score"),
    ):
        with pytest.raises(emulib.EmulibError, match=message):
            model.predict(x)


@pytest.mark.parametrize("emulator", [emulib.ReducedBasis, emulib.Pointwise, emulib.MultiFidelity])
def test_an_emulator_refuses_a_classifier(emulator):
    if emulator is emulib.MultiFidelity:
        parts, data = [gp()], emulib.stack_fidelities(*two_fidelities(design(12), design(6, 1)))
    else:
        parts, data = [], runs(design(12))
    with pytest.raises(emulib.SettingError, match="is a classifier"):
        emulator(*parts, LogisticRegression()).fit(data)


def test_a_classifier_is_a_part_of_its_own():
    assert not isinstance(LogisticRegression(), emulib.Learner)
    assert emulib.lookup("classifier", "logistic") is LogisticRegression


def test_a_classifier_that_the_first_release_stored_as_a_learner_gives_its_old_numbers(root):
    stored = emulib.Classifier.load(root / "tests/generation/disc-0.1.0.nc")
    expected = [13.917889647122054, -0.22825054653379695]
    np.testing.assert_allclose(stored.log_odds([[0, 0], [0.5, 0.5]]), expected, rtol=1e-12)
    assert stored.false_positive_cost == 3


def test_train_refuses_a_classifier_in_one_line(cli, tmp_path):
    emulib.save_dataset(runs(design(12)).to_dataset(), data := tmp_path / "data.nc")
    status, out, err = cli("train", data, "-o", tmp_path / "model.nc", "--learner", "logistic")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "is a classifier" in err
    assert not (tmp_path / "model.nc").exists()
