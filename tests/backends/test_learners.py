import copy
import pickle

import attrs
import numpy as np
import pytest
from sklearn import ensemble, linear_model, neighbors, svm

import emulib
from emulib.testing import check_learner
from emulib_backends import learners
from emulib_backends.learners import (
    GaussianProcess,
    GradientBoosting,
    Polynomial,
    RandomForest,
    ScikitLearn,
)
from toys import swings

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1.7, 1.7, (300, 3)), RNG.uniform(-1.5, 1.5, (100, 3))


def wave(x):
    return np.column_stack([np.sin(2 * x[:, 0]) + 0.3 * x[:, 1] ** 2, x[:, 0] * x[:, 1]])


@pytest.mark.parametrize(
    "learner",
    [
        GaussianProcess(),
        GaussianProcess(centres=60),
        Polynomial(),
        RandomForest(10),
        GradientBoosting(40),
        learners.NearestNeighbours(),
        ScikitLearn(linear_model.Ridge()),
        ScikitLearn(ensemble.ExtraTreesRegressor(5, random_state=0)),
        ScikitLearn(ensemble.HistGradientBoostingRegressor(max_iter=30)),
    ],
    ids=repr,
)
def test_our_learners_keep_the_contract(learner):
    check_learner(learner)


def test_the_network_keeps_the_contract_and_learns_a_curved_function():
    check_learner(learners.NeuralNetwork((16, 16), steps=100))
    network = learners.NeuralNetwork((24, 24), steps=1500).fit(X, wave(X))
    assert np.std(network.predict(NEW) - wave(NEW)) < 0.01


@pytest.mark.parametrize(("scale", "offset"), [(1e12, 0), (1e-30, 0), (1, 1e6)])
def test_the_network_does_not_depend_on_the_units_of_its_inputs(scale, offset):
    x, y = X * [scale, 1, 1] + [offset, 0, 0], X @ [[1], [2], [3]]
    network = learners.NeuralNetwork((8,), steps=20).fit(x, y)
    np.testing.assert_allclose(network.predict(x), y, atol=1e-5)
    np.testing.assert_allclose(network.gradient(x[:1])[0, :, 0], [1 / scale, 2, 3], rtol=1e-4)


def test_the_defaults_are_the_papers():
    assert (
        RandomForest().trees,
        GradientBoosting().trees,
        learners.NearestNeighbours().neighbours,
    ) == (100, 1000, 5)


def test_the_forest_and_the_neighbours_predict_what_scikit_learn_does():
    for ours, theirs in (
        (RandomForest(8), ensemble.RandomForestRegressor(8, random_state=0)),
        (
            RandomForest(8, leaf=30),
            ensemble.RandomForestRegressor(8, min_samples_leaf=30, random_state=0),
        ),
        (learners.NearestNeighbours(), neighbors.KNeighborsRegressor()),
    ):
        np.testing.assert_allclose(
            ours.fit(X, wave(X)).predict(NEW), theirs.fit(X, wave(X)).predict(NEW), atol=1e-12
        )


def test_bit_masks_give_the_leaves_that_walking_the_trees_does():
    (trees,) = GradientBoosting(60).fit(X, wave(X)[:, :1]).ensembles
    on_thresholds = RNG.choice(trees.threshold, (50, 3))
    one_input_varies = np.column_stack([NEW[:, 0], np.tile(NEW[0, 1:], (100, 1))])
    for x in (NEW, on_thresholds, one_input_varies, np.tile(NEW[0], (3, 1))):
        np.testing.assert_allclose(trees.predict(x), trees.walk(x) + trees.offset, atol=1e-12)
    assert trees._tables["masks"] is not None


def test_a_polynomial_finds_its_degree():
    cubic = lambda x: x[:, :1] ** 3 - x[:, 1:2] * x[:, 2:] + 4  # noqa: E731
    np.testing.assert_allclose(Polynomial().fit(X, cubic(X)).predict(NEW), cubic(NEW), atol=1e-8)
    assert np.std(Polynomial(2).fit(X, cubic(X)).predict(NEW) - cubic(NEW)) > 0.1


def test_a_regressor_that_is_not_arrays_works_in_memory_and_refuses_to_be_saved(tmp_path):
    model = emulib.ReducedBasis(ScikitLearn(svm.SVR(epsilon=0.001)), components=6).fit(
        swings(), folds=2
    )
    assert model.card.errors["x"]["rms"] < 0.1
    assert pickle.loads(pickle.dumps(model)).predict(omega=1.5, damping=0.2).x.shape == (40,)
    with pytest.raises(emulib.ModelFileError, match="holds a SVR, which can't be stored"):
        model.save(tmp_path / "model.nc")
    assert not list(tmp_path.iterdir())


def test_a_linear_model_with_a_link_function_is_not_mistaken_for_an_affine_one():
    y = np.exp(X[:, :1])
    regressor = linear_model.PoissonRegressor()
    np.testing.assert_allclose(
        ScikitLearn(regressor).fit(X, y).predict(NEW)[:, 0], regressor.fit(X, y[:, 0]).predict(NEW)
    )


def test_the_check_catches_a_learner_whose_state_would_not_be_saved():
    class Forgetful(emulib.Learner):
        name = "forgetful"

        def fit(self, x, y):
            self.weights = np.linalg.lstsq(x, y)[0]
            return self

        def predict(self, x):
            return x @ self.weights

    with pytest.raises(emulib.ModelFileError, match=r"Forgetful\.weights would be lost"):
        check_learner(Forgetful())


def test_a_learner_that_returns_the_wrong_shape_is_named():
    @attrs.define
    class Flat(emulib.Learner):
        def fit(self, x, y):
            return self

        def predict(self, x):
            return np.zeros(len(x))

    with pytest.raises(emulib.SettingError, match=r"Flat\.predict must return"):
        emulib.Pointwise(Flat()).fit(swings())


@attrs.define(eq=False)
class Doubled(GaussianProcess):
    name = "doubled"

    def fit(self, x, y):
        return super().fit(x, y / 2)

    def predict(self, x):
        return 2 * super().predict(x)


def test_a_subclass_that_overrides_predict_is_not_bypassed():
    check_learner(Doubled())
    model = emulib.ReducedBasis(Doubled()).fit(swings(), folds=0)
    one, batch = (model.predict(omega=omega, damping=0.2).x for omega in (1.2, [1.2, 1.3]))
    np.testing.assert_allclose(one, batch[0], rtol=1e-5)


def test_a_predict_that_comes_from_a_mixin_is_not_bypassed(engine):
    class Tripled:
        def predict(self, x):
            return 3 * super().predict(x)

    class Mixed(Tripled, Polynomial):
        pass

    plain, mixed = (
        emulib.ReducedBasis(cls(3)).fit(swings(), folds=0) for cls in (Polynomial, Mixed)
    )
    slopes = [model.gradient("x", omega=1.2, damping=0.2)["omega"] for model in (plain, mixed)]
    np.testing.assert_allclose(slopes[1], 3 * slopes[0], atol=1e-6)


def test_a_gradient_is_used_only_with_the_predict_that_it_was_written_for():
    class Claiming(Polynomial):
        def predict(self, x):
            return super().predict(x)

        def gradient(self, x):
            return np.zeros((*x.shape, self.weights.shape[1]))

    class Changed(Claiming):
        def predict(self, x):
            return super().predict(x)

    models = [
        emulib.ReducedBasis(c(3)).fit(swings(), folds=0) for c in (Claiming, Changed, Polynomial)
    ]
    claimed, changed, true = (m.gradient("x", omega=1.2, damping=0.2)["omega"] for m in models)
    assert not claimed.any()
    np.testing.assert_allclose(changed, true, atol=1e-6)


def test_a_polynomials_gradient_is_exact_for_inputs_of_any_size():
    sizes, (a, b, c) = np.array([1e-9, 1, 1e12]), NEW.T
    learner = Polynomial(3).fit(X * sizes, X[:, :1] ** 3 - X[:, 1:2] * X[:, 2:])
    found = learner.gradient(NEW * sizes)[:, :, 0] * sizes
    np.testing.assert_allclose(found, np.column_stack([3 * a**2, -c, -b]), atol=1e-9)


def test_fitting_a_shallow_copy_of_a_gaussian_process_shares_nothing_with_the_original():
    first = GaussianProcess().fit(X[:40], wave(X[:40]))
    before = first.predict(NEW)
    second = copy.copy(first).fit(X[40:80], -wave(X[40:80]))
    second.predict(NEW)
    np.testing.assert_array_equal(first.predict(NEW), before)
