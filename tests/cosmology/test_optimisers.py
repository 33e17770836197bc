"""Predictions are smooth enough for differences with SciPy's default steps."""

import numpy as np
import pytest
from scipy import optimize

import emulib
from emulib.cosmology import default_emulator

K, REST = np.geomspace(0.02, 3, 40), dict(ombh2=0.0224, h=0.68, ns=0.96, mnu=0.0)
TRUTH, START = (0.308, 0.79), (0.29, 0.85)
BOUNDS = [(0.27, 0.33), (0.7, 0.89)]


@pytest.fixture(scope="module", params=["hmcode", "coyote", "own"])
def model(request, root):
    if request.param != "own":
        return emulib.load(request.param)
    data = emulib.open_dataset(root / "datasets/sobol512.nc").isel(sample=slice(150), z=[0, 4, 8])
    return default_emulator(data).fit(data, folds=0)


def test_scipys_optimisers_find_the_truth_with_their_default_settings(model, engine):
    def spectrum(k, Omega_m, sigma8):
        return np.log(model.power(k, 0.5, Omega_m=Omega_m, sigma8=sigma8, **REST))

    def residuals(point):
        return (spectrum(K, *point) - data) / 0.01

    data, box = spectrum(K, *TRUTH), np.transpose(BOUNDS)
    found = [
        optimize.minimize(lambda p: np.sum(residuals(p) ** 2), START, bounds=BOUNDS).x,
        optimize.least_squares(residuals, START, bounds=box).x,
        optimize.curve_fit(spectrum, K, data, START)[0],
    ]
    np.testing.assert_allclose(found, [TRUTH] * 3, atol=1e-4)


def test_a_large_batch_equals_its_single_calls(model, engine):
    sigma8 = np.linspace(0.61, 0.89, 200)
    batch = model.power(K, 0.3, Omega_m=0.3, sigma8=sigma8, **REST)
    singles = [model.power(K, 0.3, Omega_m=0.3, sigma8=each, **REST) for each in sigma8[::7]]
    np.testing.assert_allclose(batch[::7], singles, rtol=1e-8)


def test_a_networks_gradient_is_that_of_a_tiny_forward_step(engine):
    model = emulib.load("hmcode")
    point = REST | dict(Omega_m=0.3, As=2e-9, mnu=0.1, w0=-0.9, wa=0.2, logT_AGN=7.9)
    for name, slope in model.power_gradient(K, 0.5, **point).items():
        step = 1e-8 * point[name]
        moved = model.power(K, 0.5, **point | {name: point[name] + step})
        difference = (moved - model.power(K, 0.5, **point)) / step
        np.testing.assert_allclose(difference, slope, atol=1e-4 * abs(slope).max(), err_msg=name)
