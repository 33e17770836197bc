"""`nbody` in the adapters, where no CAMB may take its place."""

import numpy as np
import pyccl
import pytest
from cobaya import get_model

import emulib
from emulib.interfaces import recipes
from emulib.interfaces.ccl import PowerSpectrum
from emulib.interfaces.explorer.curves import curve
from emulib.interfaces.source import is_camb

PARAMS = {"H0": 68.0, "ombh2": 0.0224, "omch2": 0.12, "ns": 0.965, "As": 2.1e-9, "mnu": 0.06}


@pytest.fixture(scope="module")
def nbody():
    return emulib.load("nbody")


def provider(params=None, **extra_args):
    theory = {"model": "nbody", "extra_args": extra_args, "stop_at_error": True}
    model = get_model(
        {
            "theory": {"emulib.interfaces.cobaya.MatterPowerTheory": theory},
            "likelihood": {"one": None},
            "params": PARAMS | (params or {}),
        }
    )
    model.add_requirements({"Pk_grid": {"z": [0, 0.5, 1], "k_max": 5}})
    model.loglike({})
    return model.provider


def test_it_is_none_of_cambs_recipes(nbody):
    assert recipes.recipe(nbody) is None
    assert not is_camb(nbody)


@pytest.mark.parametrize("feedback", [None, 8.0])
def test_cobaya_serves_it(nbody, feedback):
    k, z, power = provider({"HMCode_logT_AGN": feedback} if feedback else {}).get_Pk_grid()
    expected = nbody.power(k, z, **PARAMS, mass_split="single", logT_AGN=feedback)
    np.testing.assert_allclose(power, expected, rtol=1e-5)


def test_cobaya_refuses_a_point_outside_it_and_a_recipe_of_cambs():
    with pytest.raises(Exception, match="not a code that emulib can run"):
        provider({"ns": 1.08})
    with pytest.raises(Exception, match="none of CAMB's"):
        provider(halofit_version="mead2020")


def test_ccl_serves_it_and_refuses_a_point_outside_it(nbody):
    def power(n_s):
        given = dict(Omega_c=0.26, Omega_b=0.048, h=0.68, n_s=n_s, sigma8=0.81)
        spectra = dict(
            matter_power_spectrum=PowerSpectrum(nbody),
            transfer_function=PowerSpectrum(nbody, linear=True),
        )
        return pyccl.Cosmology(**given, **spectra).nonlin_matter_power([0.1, 1.0], 0.5)

    ours = dict(Omega_m=0.308, Omega_b=0.048, h=0.68, ns=0.965, sigma8=0.81, mnu=0)
    np.testing.assert_allclose(power(0.965), nbody.power([0.1, 1.0], 1, **ours), rtol=1e-3)
    with pytest.raises(emulib.DomainError, match=r"ns=1\.08"):
        power(1.08)


def test_the_explorer_draws_it_with_its_error(nbody):
    middle = nbody.space.from_unit(np.full(len(nbody.space), 0.4))
    values = dict(zip(nbody.space.names, middle, strict=True)) | {"z": 0.5}
    line, error = curve(nbody, nbody.output("power"), values)
    assert 0.01 < (error / line)[np.searchsorted(nbody.output("power").grid["k"], 1)] < 0.04
