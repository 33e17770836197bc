import attrs
import numpy as np
import pytest

import emulib
from emulib import Consensus, ReducedBasis
from emulib_backends.learners import Polynomial
from toys import swings

AT = dict(omega=1.4, damping=0.3, t=[0.5, 1.0, 4.0])


def fitted(data, **options):
    return ReducedBasis(Polynomial(4)).fit(data, **{"folds": 3} | options)


@pytest.fixture(scope="module")
def codes():
    """Two codes that differ by 0.1, of which the second is noisy."""
    first = swings().assign_attrs(source="Code A", citations="Hooke 1678")
    second = swings(seed=1, noise=0.03)
    return [fitted(first), fitted(second.assign(x=(second.x + 0.1).assign_attrs(units="m")))]


@pytest.mark.parametrize("scatter", [0.0, 0.02, [0.5, 0.01]])
def test_the_mean_and_its_error_follow_from_the_models(codes, scatter):
    each = [code.predict(**AT, error=True) for code in codes]
    values = np.array([found.x.values.ravel() for found in each])
    sigmas = np.array([found.x_error.values.ravel() for found in each])
    weights = 1 / (sigmas**2 + np.reshape(scatter, (-1, 1)) ** 2)
    mean = np.average(values, 0, weights)
    variance = np.average((values - mean) ** 2, 0, weights) + 1 / weights.sum(axis=0)

    both = Consensus(codes, scatter)
    np.testing.assert_allclose(both.evaluate("x", **AT), mean, rtol=1e-10)
    np.testing.assert_allclose(both.predict(**AT, error=True).x_error.values.ravel() ** 2, variance)
    np.testing.assert_allclose(np.diag(both.covariance("x", **AT)), variance)


def test_it_is_saved_validated_and_differentiated_and_credits_its_models(codes, tmp_path):
    Consensus(codes, 0.05).save(tmp_path / "both.nc")
    both = emulib.load(tmp_path / "both.nc")
    assert "Code A" in both.card.source
    assert "Hooke 1678" in both.card.citations
    result = emulib.validate(both, swings(16, seed=5)).summary()
    assert 0.005 < result["rms"] < 0.04
    assert result["within_2_sigma"] > 0.95
    up, down = (both.evaluate("x", **AT | {"omega": 1.4 + step}) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(both.gradient("x", **AT)["omega"], (up - down) / 2e-6, atol=1e-5)
    with pytest.raises(emulib.UnsupportedError, match="can't be trained"):
        both.fit(swings())


def test_it_answers_only_where_every_model_does(codes):
    data = swings(96).isel(t=slice(20))
    data = data.isel(sample=data.omega.values < 1.5)
    data.omega.attrs["range"] = [1, 1.5]
    both = Consensus([codes[0], fitted(data)])
    assert both.contains(omega=[1.4, 1.6], damping=0.3).tolist() == [True, False]
    with pytest.raises(emulib.DomainError, match="t=4"):
        both.evaluate("x", **AT)


def test_models_that_do_not_match_are_refused(codes):
    data = swings()
    others = {
        "same parameters": data.rename(omega="pitch"),
        "share no output": data.rename(x="y"),
        "units": data.assign(x=data.x.assign_attrs(units="cm")),
    }
    for message, other in others.items():
        with pytest.raises(emulib.SettingError, match=message):
            Consensus([codes[0], fitted(other)])
    with pytest.raises(emulib.UnsupportedError, match="no error bars"):
        Consensus([codes[0], fitted(data, folds=0)])
    with pytest.raises(emulib.NotFittedError):
        Consensus([attrs.evolve(codes[0])])
    for scatter in (-1, np.nan, [1, 2, 3]):
        with pytest.raises(emulib.SettingError, match="scatter"):
            Consensus(codes, scatter)
