import attrs
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import emulib
from emulib_backends.learners import GaussianProcess
from emulib_backends.learners.evidence import Evidence, Settings
from emulib_backends.learners.kernel import ANOVA, MATERN, ROUGH, SMOOTH, Kernel

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1.7, 1.7, (120, 3)), RNG.uniform(-1.5, 1.5, (100, 3))
LENGTHS, SHARES = np.array([0.8, 1.5, 3.0]), np.array([0.9, 0.3, 0.05])
FAMILIES = [SMOOTH, MATERN, ROUGH, ANOVA]


def wave(x):
    return np.column_stack([np.sin(2 * x[:, 0]) + 0.3 * x[:, 1] ** 2, x[:, 0] * x[:, 1]])


def miss(learner, function, x=NEW):
    return np.sqrt(np.mean((learner.predict(x) - function(x)) ** 2))


def in_scikit_learn(kernel):
    if kernel.family == ANOVA:
        correlation = kernels.ConstantKernel()
        for i, share in enumerate(kernel.shares):
            lengths = np.where(np.arange(3) == i, kernel.lengths, 1e9)
            correlation *= 1 - share + share * kernels.RBF(lengths)
    else:
        order = {SMOOTH: np.inf, MATERN: 2.5, ROUGH: 1.5}[kernel.family]
        correlation = kernels.Matern(kernel.lengths, nu=order)
    return correlation + kernel.linear * kernels.DotProduct(1) + kernels.WhiteKernel(kernel.noise)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_kernel_is_scikit_learns(family):
    kernel, weights = Kernel(LENGTHS, 0.2, 1e-3, family, shares=SHARES), wave(X)
    np.testing.assert_allclose(kernel.covariance(NEW, X), in_scikit_learn(kernel)(NEW, X))
    expected = kernel.correlation(NEW, X) @ weights
    np.testing.assert_allclose(kernel.weighted(NEW, X, weights), expected, atol=1e-11)


def test_the_mean_and_the_spread_are_scikit_learns_for_the_same_kernel():
    y = wave(X)[:, :1] + 0.05 * RNG.normal(size=(len(X), 1))
    ours = GaussianProcess().fit(X, y)
    mean, stds = y.mean(), []
    for kernel, (share,) in zip(ours.tuned, ours.mixing, strict=True):
        theirs = GaussianProcessRegressor(in_scikit_learn(kernel), optimizer=None)
        theirs.fit(kernel.warped(ours.scaling(X)), y - y.mean())
        own, std = theirs.predict(kernel.warped(ours.scaling(NEW)), return_std=True)
        mean, stds = mean + share * own, [*stds, std]
    np.testing.assert_allclose(ours.predict(NEW)[:, 0], mean, atol=1e-5)
    np.testing.assert_allclose(
        ours.std(NEW)[:, 0], stds[ours.variance_kernel] * ours.amplitude, rtol=1e-4
    )
    assert 0.04 < np.median(ours.std(NEW)) < 0.06


@pytest.mark.parametrize("family", FAMILIES)
def test_the_likelihoods_gradient_is_its_slope(family):
    evidence = Evidence(X[:25], wave(X[:25]), np.linspace(0, 0.02, 25), np.zeros(3))
    settings = Settings(-2, -4, 0.5, np.log(LENGTHS), [0.3, -0.2, 0.1], [1, 0, -2]).vector(3)

    def cost(vector):
        return evidence.likelihood(family, Settings.of(vector), True)

    slopes = approx_fprime(settings, lambda vector: cost(vector)[0], 1e-7)
    np.testing.assert_allclose(cost(settings)[1], slopes, atol=1e-4)


def test_leaving_one_out_is_fitting_without_it():
    kernel, x, y = Kernel(LENGTHS, 0.2, 1e-3, MATERN), X[:20], wave(X[:20])
    known = np.linspace(0.01, 0.1, 20)
    others = kernel.covariance(x[:1], x[1:]) @ kernel.solve(x[1:], y[1:], known[1:], 19)
    np.testing.assert_allclose(kernel.leave_one_out(x, y, known)[0], y[0] - others[0])


def test_an_idle_input_is_ignored():
    learner = GaussianProcess().fit(X[:60], wave(X[:60])[:, :1])
    slopes = np.abs(learner.gradient(NEW)).mean(axis=0)[:, 0]
    assert slopes[2] < 1e-3 * slopes[0]


def test_a_sum_of_waves_gets_the_anova_kernel_and_needs_few_rows():
    def waves(x):
        return np.sin(2.5 * x + [0, 1, 2]).sum(axis=1, keepdims=True)

    learner = GaussianProcess().fit(X[:40], waves(X[:40]))
    assert learner.choices("abc").startswith("ANOVA")
    assert miss(learner, waves) < 0.01


def test_a_kink_in_one_of_several_outputs_gets_a_matern_kernel():
    learner = GaussianProcess().fit(X, np.column_stack([5 * abs(X.sum(axis=1)), X[:, 0]]))
    assert learner.choices("abc").startswith("Matern")


def test_it_finds_the_logarithm_and_the_power_of_an_input():
    def function(x):
        return np.sin(2 * np.log(x[:, :1]) + 2 * np.sqrt(x[:, 1:2]))

    x, new = (np.exp(points[:, :2]) for points in (X[:50], NEW))
    learner = GaussianProcess().fit(x, function(x))
    assert float(learner.choices("ab").split("inputs ln a, b^")[1]) == pytest.approx(0.5, abs=0.03)
    assert miss(learner, function, new) < 0.01


def test_an_input_taken_as_its_logarithm_may_still_reach_zero():
    x = np.linspace(1, 2, 12)[:, None]
    learner = GaussianProcess().fit(x, np.log(x))
    assert learner.floors.all()
    assert np.isfinite(learner.predict(np.array([[0.0], [-1.0]]))).all()


def test_rows_that_are_listed_twice_change_nothing():
    x, y = X[:30], wave(X[:30]) + 0.1 * RNG.normal(size=(30, 2))
    once, twice = (GaussianProcess().fit(np.vstack([x] * n), np.vstack([y] * n)) for n in (1, 2))
    np.testing.assert_array_equal(once.predict(NEW), twice.predict(NEW))


def test_outputs_that_share_a_kernel_keep_their_own_noise():
    y = np.column_stack([np.sin(X[:, 0]), np.cos(X[:, 0]) + 0.3 * RNG.normal(size=len(X))])
    found = GaussianProcess(kernels=1).fit(X, y).predict(NEW)
    assert np.std(found[:, 0] - np.sin(NEW[:, 0])) < 0.002
    assert np.std(found[:, 1] - np.cos(NEW[:, 0])) < 0.15


@pytest.mark.parametrize("centres", [2000, 60])
def test_rows_with_a_known_noise_count_for_less(centres):
    noise = np.where(np.arange(len(X)) % 3, 1e-3, 0.5)[:, None]
    y = wave(X)[:, :1] + noise * np.random.default_rng(1).normal(size=noise.shape)
    learner = GaussianProcess(centres=centres).fit(X, y, noise)
    assert miss(learner, lambda x: wave(x)[:, :1]) < 0.005


def test_on_few_centres_it_still_learns_from_every_row():
    x = RNG.uniform(-1.7, 1.7, (6000, 3))
    y = wave(x) + 0.1 * RNG.normal(size=(len(x), 2))
    few = GaussianProcess(kernels=1, centres=100)
    sparse = few.fitted_copy(x, y)
    assert len(sparse.points) == 100
    assert miss(sparse, wave) < miss(few.fitted_copy(x[:100], y[:100]), wave) / 3


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_one_formula_even_at_a_training_point(family, engine, monkeypatch):
    def only(evidence, alone):
        return [(evidence.tuned(family, evidence.starts(family, np.full(3, 0.1)), False, 0.1), 1.0)]

    monkeypatch.setattr("emulib_backends.learners.kernel_groups.best_kernels", only)
    x, space = np.exp(X[:30] / 2), emulib.ParameterSpace(dict.fromkeys("abc", (0.4, 2.4)))
    table = emulib.Table(space, x, (emulib.Output("y"),), {"y": np.exp(wave(x)[:, 0])})
    model = emulib.ReducedBasis(GaussianProcess()).fit(table, folds=0, empty_corners=True)
    a, b, c = x[0]
    behind, ahead = model.function(model.output("y"), {})(x[0] + [[-1e-5, 0, 0], [1e-5, 0, 0]])
    assert model.evaluate("y", a=a, b=b, c=c) == pytest.approx((ahead + behind) / 2, rel=1e-7)
    slope = model.gradient("y", a=a, b=b, c=c)["a"]
    assert slope == pytest.approx((ahead - behind) / 2e-5, rel=1e-4)


def test_a_kernel_of_an_unknown_family_is_refused():
    with pytest.raises(ValueError, match="family"):
        attrs.evolve(Kernel(LENGTHS, 0.2, 1e-3), family="periodic")
