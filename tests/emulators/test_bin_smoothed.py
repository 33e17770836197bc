import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emulib
from emulib import BinSmoothed, ReducedBasis
from emulib.testing import strategies
from emulib_backends.learners import Polynomial
from toys import swings

COSMOLOGY = {"ommh2": 0.14, "ombh2": 0.0224, "h": 0.7, "ns": 0.96, "sigma8": 0.8}


@given(
    strategies.datasets().filter(lambda data: "t" in data.dims),
    st.integers(1, 30),
    st.floats(0.1, 100),
)
def test_smoothing_keeps_a_constant(data, bins, constant):
    for variable in data.data_vars.values():
        variable.values[...] = constant
    model = BinSmoothed(ReducedBasis(Polynomial(1)), "t", bins).fit(data, folds=0)
    for values in model.predict(**model.space.stated(model.space.low[None])).values():
        np.testing.assert_allclose(values, constant, rtol=1e-6)


def test_at_the_centre_of_a_bin_it_gives_the_mean_of_the_bin():
    inner = ReducedBasis(Polynomial()).fit(swings())
    mean = (
        inner.predict(omega=1.5, damping=0.2, t=np.linspace(1.0005, 1.9995, 1000)).x.mean().item()
    )
    assert BinSmoothed(inner, "t", 5).predict(
        omega=1.5, damping=0.2, t=1.5
    ).x.item() == pytest.approx(mean, abs=1e-3)


def wiggles(model):
    k = np.geomspace(0.05, 0.25, 200)
    logs = np.log(model.power(k, 1.0, **COSMOLOGY))
    return np.std(logs - np.polynomial.Polynomial.fit(np.log(k), logs, 3)(np.log(k)))


def test_the_basis_keeps_the_baryon_wiggles_and_smoothing_erases_them():
    model = emulib.load("coyote")
    assert wiggles(model) > 0.015
    assert wiggles(model.smoothed(bins=15)) < wiggles(model) / 3


def test_more_points_in_a_bin_bring_a_staircase_nearer_its_exact_means():
    stairs = emulib.load("semps").emulator
    cosmology = COSMOLOGY | {"w0": -1.0, "z": 0.0}
    few, many, exact = (
        BinSmoothed(stairs, "k", 20, n).predict(**cosmology).power for n in (12, 48, 500)
    )
    assert (many / exact - 1).std() < 0.5 * (few / exact - 1).std()


def test_a_smoothed_model_saves_and_does_not_claim_the_error_of_the_original(tmp_path):
    emulib.load("semps").smoothed().save(tmp_path / "smooth.nc")
    model = emulib.load(tmp_path / "smooth.nc")
    assert "not measured" in str(model)
    assert model.power(0.5, 0, **COSMOLOGY) == pytest.approx(
        emulib.load("coyote").power(0.5, 0, **COSMOLOGY), rel=0.1
    )
    with pytest.raises(emulib.UnsupportedError, match="no error bars"):
        model.power_error(0.5, 0, **COSMOLOGY)


def test_an_unknown_axis_is_refused():
    with pytest.raises(emulib.SettingError, match="not among the axes"):
        BinSmoothed(ReducedBasis(Polynomial()), "k").fit(swings())
