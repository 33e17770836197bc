import attrs
import numpy as np
import pytest

import emulib
from emulib_backends.learners import Polynomial
from toy_suites import SPACE, T, design, runs

CONSTANT, SIGMA = emulib.ReducedBasis(Polynomial(0)), 0.3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def parabola(x, rng):
    return x, x**2 + SIGMA * rng.standard_normal(len(x))


def test_a_line_through_a_noisy_parabola_has_the_closed_form_of_least_squares(rng):
    # On a symmetric design the mean fit is the constant mean(x^2), and its variance sigma^2 (1/n +
    # x^2 / sum(x^2)).
    x, at = np.linspace(-1, 1, 11), np.linspace(-1.5, 1.5, 4001)
    sets = [parabola(x, rng) for _ in range(3000)]
    result = emulib.bias_variance(
        Polynomial(1), sets, parabola(at, rng), truth=at**2, along="sample"
    ).sel(output="y")
    bias, variance = (at**2 - np.mean(x**2)) ** 2, SIGMA**2 * (1 / len(x) + at**2 / np.sum(x**2))
    np.testing.assert_allclose(result.variance, variance, rtol=0.08)
    np.testing.assert_allclose(result.bias_squared, bias, rtol=0.02, atol=0.002)
    assert result.noise.mean() == pytest.approx(SIGMA**2, rel=0.06)
    assert result.held_out.mean() == pytest.approx(
        bias.mean() + variance.mean() + SIGMA**2, rel=0.03
    )
    assert result.in_sample == pytest.approx(np.var(x**2) + SIGMA**2 * (1 - 2 / len(x)), rel=0.02)


def test_a_few_training_sets_do_not_pass_their_variance_off_as_bias(rng):
    # Each of 2,000 outputs is an experiment of its own: the mean of 4 values of pure noise, over 3
    # sets.
    pool, test = (np.zeros(12), rng.standard_normal((12, 2000))), (np.ones(1), np.zeros((1, 2000)))
    for truth in (test[1], None):
        result = emulib.bias_variance(Polynomial(0), pool, test, truth=truth, sets=3).mean("output")
        assert result.variance == pytest.approx(1 / 4, rel=0.07)
        assert result.bias_squared == pytest.approx(0, abs=0.01)


def test_repeated_test_points_give_the_noise_and_without_them_it_counts_as_bias(rng):
    sets, at = [parabola(np.linspace(-1, 1, 20), rng) for _ in range(100)], np.linspace(-1, 1, 3000)
    repeated, single = (
        emulib.bias_variance(Polynomial(2), sets, parabola(x, rng)).sel(output="y")
        for x in (np.append(at, at[::2]), at)
    )
    assert [repeated.noise, repeated.bias_squared] == pytest.approx([SIGMA**2, 0], abs=0.006)
    assert [single.noise, single.bias_squared] == pytest.approx([0, SIGMA**2], abs=0.006)
    assert "counts as bias" in single.method
    for result in (repeated, single):
        assert result.bias_squared + result.variance + result.noise == pytest.approx(
            result.held_out.item()
        )


def ramps(n, rng, noise=SIGMA):
    """ln x = omega t, for omega uniform from 1 to 2; without noise, and with it."""
    exact = runs(SPACE.from_unit(rng.random((n, 2))))
    exact.values["x"] = np.exp(exact.points[:, :1] * T)
    return exact, attrs.evolve(
        exact, values={"x": exact.values["x"] * rng.lognormal(0, noise, (n, len(T)))}
    )


def test_an_emulator_that_predicts_the_mean_has_the_closed_form_along_its_axis(rng):
    truth, test = ramps(3000, rng)
    result = emulib.bias_variance(
        CONSTANT, ramps(1550, rng)[1], test, truth=truth, sets=300, along="t"
    ).sel(output="x")
    np.testing.assert_allclose(result.bias_squared, T**2 / 12, rtol=0.06, atol=5e-4)
    np.testing.assert_allclose(result.variance, (T**2 / 12 + SIGMA**2) / 5, rtol=0.25)
    np.testing.assert_allclose(result.noise, SIGMA**2, rtol=0.1)
    assert result.in_sample == pytest.approx(np.mean(T**2 / 12 + SIGMA**2) * 4 / 5, rel=0.06)
    assert "300 training sets of 5," in result.method
    assert (result.error_units, result.t.units) == ("(ln x)^2", "s")


def test_absent_cells_and_test_runs_of_any_training_set_are_left_out():
    points, emulator = design(40), emulib.Pointwise(Polynomial(1))
    sets, test = [runs(points[:10]), runs(points[10:20])], runs(points[18:])
    test.values["x"][:, 1::2] = test.values["x"][:, :4] = np.nan
    result = emulib.bias_variance(emulator, sets, test)
    unseen = (
        emulib.bias_variance(emulator, sets, runs(points[20:]), along="t")
        .isel(t=slice(4, None, 2))
        .mean("t")
    )
    for name in ("bias_squared", "variance", "held_out"):
        assert result[name].item() == pytest.approx(unseen[name].item())
    assert "2 runs that the model was trained on" in result.notes


PAIR, OTHER = (np.arange(8.0), np.arange(8.0)), (np.ones(3), np.ones(3))
NARROW = emulib.ParameterSpace({"omega": (1, 1.5), "damping": (0.1, 0.5)})


@pytest.mark.parametrize(
    ("model", "training", "test", "options", "message"),
    [
        (Polynomial, PAIR, OTHER, {}, "an emulator or a learner"),
        (Polynomial(1), PAIR, OTHER, {}, "half of the 8 training runs"),
        (Polynomial(1), [PAIR], OTHER, {}, "at least 2"),
        (Polynomial(1), list(PAIR), OTHER, {}, r"a tuple \(x, y\)"),
        (Polynomial(1), [PAIR, OTHER], OTHER, {}, "one of the training sets"),
        (Polynomial(1), PAIR, (np.ones((3, 2)), np.ones(3)), {"sets": 2}, "1 inputs"),
        (Polynomial(1), PAIR, (np.ones(3), [1, 2, np.nan]), {"sets": 2}, "NaN"),
        (Polynomial(1), PAIR, OTHER, {"sets": 2, "truth": [1, 2]}, "a row for each"),
        (Polynomial(1), PAIR, OTHER, {"sets": 2, "along": "k"}, "'sample' or an axis"),
        (CONSTANT, runs(design(20)), runs(design(20)), {}, "no run is left"),
        (
            CONSTANT,
            runs(design(20)),
            runs(design(5, 1)),
            {"truth": runs(design(5, 2))},
            "the test set's runs",
        ),
        (
            CONSTANT,
            [runs(design(9)), runs(design(9, 2, NARROW), space=NARROW)],
            runs(design(6, 1)),
            {},
            "covers less",
        ),
    ],
)
def test_what_cannot_be_done_is_named(model, training, test, options, message):
    with pytest.raises(emulib.EmulibError, match=message):
        emulib.bias_variance(model, training, test, **options)
