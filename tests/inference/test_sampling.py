import numpy as np
import pytest
from scipy import stats

import emulib
from emulib.inference.posterior import Target
from emulib.inference.priors import Prior


def posterior(function, size, **options):
    prior = Prior({f"p{i}": (-10, 10) for i in range(size)})
    target = Target(lambda **columns: function(np.column_stack([*columns.values()])), prior)
    return target.posterior(size, **options)


def test_two_modes_of_different_widths_get_their_shares():
    def two(x):
        narrow, wide = stats.norm(4, 0.05).logpdf(x), stats.norm(-3, 0.15).logpdf(x)
        return np.logaddexp(np.log(0.75) + narrow.sum(axis=1), np.log(0.25) + wide.sum(axis=1))

    found = posterior(two, 3)
    assert found.converged
    assert (found.samples.p0 > 0).mean() == pytest.approx(0.75, abs=0.03)


def test_thirty_correlated_parameters_are_right_within_a_tenth_of_a_sigma():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0]
    widths = np.geomspace(0.3, 2, 30)
    found = posterior(lambda x: -0.5 * ((x @ axes / widths) ** 2).sum(axis=1), 30)
    table, sigma = found.summary(), np.sqrt(axes**2 @ widths**2)
    assert table["R-hat"].max() < 1.01
    assert table.ESS.min() >= 2000
    assert (abs(table["mean"]) < 0.1 * sigma).all()
    np.testing.assert_allclose(table.sd, sigma, 0.06)
    assert found.chi_squared < 0.01


def test_chains_that_stop_early_say_so():
    found = posterior(lambda x: -0.5 * (x**2).sum(axis=1), 1, most_calls=500)
    assert not found.converged
    assert "did not converge" in str(found)


def test_each_kind_of_prior_is_drawn_as_stated():
    prior = Prior(
        {
            "old": stats.gamma(2),
            "new": stats.Normal(mu=3, sigma=2),
            "log": emulib.Log(1, 1e4),
            "count": stats.poisson(3),
            "word": {"a": 1, "b": 0, "c": 3},
            "cut": stats.norm(0, 1000),
            ("x", "y"): stats.multivariate_normal([1, 2], [[1, 1.6], [1.6, 4]]),
        },
        {"cut": (0.0, 1.0), "count": emulib.Integer(1, 50)},
    )
    drawn = prior(stats.norm.ppf(stats.qmc.Sobol(8, rng=0).random(2**14)))
    laws = dict(old=stats.gamma(2), new=stats.norm(3, 2), log=stats.loguniform(1, 1e4))
    for name, law in (laws | {"cut": stats.uniform()}).items():
        assert stats.kstest(drawn[name], law.cdf).statistic < 1e-3
    assert drawn["count"].mean() == pytest.approx(3 / (1 - np.exp(-3)), abs=0.01)
    assert set(drawn["word"]) == {"a", "c"}
    assert np.mean(drawn["word"] == "c") == pytest.approx(0.75, abs=0.003)
    np.testing.assert_allclose(np.cov(drawn["x"], drawn["y"]), [[1, 1.6], [1.6, 4]], 0.01)
    assert prior.kept["count"] == pytest.approx(1 - np.exp(-3))
