import functools
import runpy

import numpy as np
import pytest

import emulib

COSMOLOGY = {"Omega_m": 0.31, "ombh2": 0.0224, "h": 0.68, "ns": 0.965, "sigma8": 0.8, "mnu": 0.0}
Z = [0, 1, 4]
SPECTRA = [
    ("hmcode", "power", {}),
    ("hmcode", "power", {"logT_AGN": 7.3}),
    ("hmcode", "power", {"logT_AGN": 8.3, "sigma8": 1.2}),
    ("hmcode", "linear_power", {}),
    ("hmcode", "linear_power", {"cold": True, "mnu": 0.3}),
    ("coyote", "power", {}),
    ("semps", "power", {}),
]
load = functools.cache(emulib.load)


def spectrum(name, method, changes):
    """P(k) with tails, and the ends of the trained range."""
    model = load(name)
    function = functools.partial(
        getattr(model, method), z=Z, extrapolate=True, **COSMOLOGY | changes
    )
    return function, model.output("power").axes[1].values[[0, -1]]


def slopes(power, k):
    return np.diff(np.log(power(k))) / np.diff(np.log(k))


@pytest.mark.parametrize("which", SPECTRA)
def test_the_high_tail_keeps_falling(which):
    power, (_, high) = spectrum(*which)
    assert (slopes(power, np.geomspace(high, 1e12, 500)) < 0).all()


@pytest.mark.parametrize("which", SPECTRA)
def test_the_low_tail_reaches_the_primordial_slope(which):
    np.testing.assert_allclose(
        slopes(spectrum(*which)[0], [1e-7, 1e-6]), COSMOLOGY["ns"], atol=0.002
    )


@pytest.mark.parametrize("which", SPECTRA[:-1])
def test_the_high_tail_joins_without_a_step_or_a_kink(which):
    power, (_, high) = spectrum(*which)
    inside, outside = slopes(power, high * np.exp([-0.02, 0, 0.02])).T
    np.testing.assert_allclose(outside, inside, atol=0.1)


def test_tails_leave_the_trained_range_alone_and_are_the_same_in_h_units():
    model, k = load("hmcode"), np.array([1e-6, 0.01, 3, 50, 2000])
    tailed = model.power(k, Z, extrapolate=True, logT_AGN=8, **COSMOLOGY)
    np.testing.assert_allclose(
        tailed[:, 1:-1], model.power(k[1:-1], Z, logT_AGN=8, **COSMOLOGY), rtol=1e-5
    )
    in_h_units = model.power(k / 0.68, Z, h_units=True, extrapolate=True, logT_AGN=8, **COSMOLOGY)
    np.testing.assert_allclose(in_h_units / 0.68**3, tailed, rtol=1e-3)


@pytest.mark.parametrize("k", [9e-5, 51])
def test_tails_are_refused_unless_asked_for(k):
    with pytest.raises(emulib.DomainError, match="extrapolate=True"):
        load("hmcode").power(k, 0, **COSMOLOGY)


def test_tails_follow_camb_within_their_stated_error_at_a_cosmology_they_were_not_tuned_on(root):
    benchmark, model = runpy.run_path(root / "benchmarks" / "tails.py"), load("hmcode")
    cosmology = {"H0": 71, "ombh2": 0.021, "omch2": 0.135, "mnu": 0, "w0": -0.9, "wa": 0}
    errors = np.log(
        benchmark["from_model"](model, cosmology) / benchmark["from_camb"](cosmology, 300)
    )
    k = benchmark["K"]
    assert np.nanmax(np.abs(errors[..., k < 1e-4])) < 0.01
    tail = (k > 60) & (k < 300)
    for kind, error in zip(benchmark["KINDS"], np.moveaxis(errors[..., tail], 1, 0), strict=True):
        logT_AGN = None if kind == "linear" else kind
        stated = model.power_error(k[tail], 1, extrapolate=True, logT_AGN=logT_AGN, **COSMOLOGY)
        assert (np.sqrt(np.mean(error**2, axis=(0, 1))) < stated).all()
