import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import emulib
from emulib import cosmology
from emulib_backends.samplers import Sobol

Z = np.linspace(0, 2, 101)
NZ = [Z * np.exp(-((Z / 0.7) ** 2)), Z**4 * np.exp(-((Z / 0.7) ** 2))]
SETTINGS = {
    "ShearSpectrum": (Z, NZ, [20, 100, 300]),
    "ShearCorrelation": (Z, NZ, [50, 200]),
    "CorrelationFunction": ([10, 30, 60], 0.5),
    "SigmaR": ([5, 20], [0, 1]),
    "GalaxySpectrum": ([0.01, 0.1], [0, 1]),
    "GalaxyMultipoles": ([0.01, 0.1], 1),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_each_observable_is_a_simulator_with_the_same_numbers(name):
    observable = getattr(cosmology, name)("hmcode", *SETTINGS[name])
    emulib.testing.check_simulator(observable)
    space = observable.space
    point = {key: own.item() for key, own in space.stated(Sobol().points(space, 1)).items()}
    labelled = pickle.loads(pickle.dumps(observable)).simulate(**point)
    np.testing.assert_allclose(labelled.to_dataarray().values.ravel(), observable(**point).ravel())


def test_a_dataset_can_be_generated_in_other_spellings():
    fixed = {"Omega_b": 0.048, "H0": 68, "ns": 0.96}
    space = emulib.ParameterSpace({"Omega_m": (0.28, 0.32), "S8": (0.7, 0.8)}, fixed=fixed)
    shear = cosmology.ShearSpectrum("coyote", *SETTINGS["ShearSpectrum"], space=space)
    data = emulib.generate(shear, Sobol(seed=0), 2, workers=1)
    assert data.shear.dims == ("sample", "i", "j", "ell")
    np.testing.assert_allclose(
        data.shear, shear(Omega_m=data.Omega_m.values, S8=data.S8.values, **fixed)
    )


def test_loading_a_spectrum_imports_no_observable():
    code = "import sys, emulib.cosmology; emulib.load('coyote'); "
    code += "print({'scipy', 'bokeh'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


POINT = dict(Omega_m=0.31, ombh2=0.0224, h=0.68, ns=0.965, S8=0.8, mnu=0.06)


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


def labelled(values, units):
    return xr.DataArray(np.array(values, float), attrs={"units": units})


def test_labelled_scales_are_converted(hmcode):
    theta = cosmology.ShearCorrelation(hmcode, Z, NZ, labelled([1, 2], "deg")).theta
    r = cosmology.CorrelationFunction(hmcode, labelled([5e3], "kpc/h"), 0, h_units=True).r
    k = cosmology.GalaxySpectrum(hmcode, labelled([20], "1/Gpc"), 0).k
    np.testing.assert_allclose([*theta, *r, *k], [60, 120, 5, 0.02])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("GalaxySpectrum", (labelled([0.1], "h/Mpc"), 0)),
        ("CorrelationFunction", (labelled([10], "Mpc/h"), 0)),
        ("SigmaR", (8, labelled([1], "Gyr"))),
        ("ShearSpectrum", (labelled(Z, "Mpc"), NZ, 100)),
        ("ShearSpectrum", (Z, NZ, labelled([100], "1/Mpc"))),
    ],
)
def test_a_label_that_no_factor_converts_is_refused(hmcode, name, arguments):
    with pytest.raises(emulib.ParameterError, match="is labelled"):
        getattr(cosmology, name)(hmcode, *arguments)


@pytest.mark.parametrize("option", ["extrapolate", "h_units"])
def test_text_is_not_taken_for_true(hmcode, option):
    with pytest.raises(emulib.ParameterError, match=f"{option} must be True or False"):
        cosmology.GalaxySpectrum(hmcode, 0.1, 0, **{option: "False"})


def test_the_units_and_labels_of_parameters_are_used_or_refused(hmcode):
    multipoles = cosmology.GalaxyMultipoles(hmcode, 0.1, 0)
    found = multipoles(bias=2, sigma_v=labelled(4e3, "kpc"), **POINT | {"mnu": labelled(60, "meV")})
    np.testing.assert_allclose(found, multipoles(bias=2, sigma_v=4, **POINT))
    with pytest.raises(emulib.ParameterError, match="needed in Mpc"):
        multipoles(bias=2, sigma_v=labelled(400, "km/s"), **POINT)
    with pytest.raises(emulib.ParameterError, match="another order"):
        multipoles(
            bias=pd.Series([1, 2], ["a", "b"]), sigma_v=pd.Series([1, 2], ["b", "a"]), **POINT
        )


@pytest.mark.parametrize(
    "nz",
    [
        xr.DataArray(np.transpose(NZ), {"z": Z}, ("z", "bin"), attrs={"units": "arcmin^-2"}),
        pd.DataFrame(np.transpose(NZ), index=Z),
        pd.DataFrame(np.transpose(NZ)),
        pd.DataFrame(NZ),
        [pd.Series(row, index=Z) for row in NZ],
    ],
)
def test_a_labelled_nz_is_read_along_its_redshifts(hmcode, nz):
    np.testing.assert_array_equal(cosmology.ShearSpectrum(hmcode, Z, nz, 100).nz, NZ)


@pytest.mark.parametrize(
    ("z", "nz"),
    [
        (Z, xr.DataArray(NZ, {"z": Z + 0.1}, ("bin", "z"))),
        (Z, [pd.Series(row, index=Z)[::-1] for row in NZ]),
        (pd.Series(Z), pd.Series(NZ[0])[::-1]),
    ],
)
def test_an_nz_with_other_labels_than_z_is_refused(hmcode, z, nz):
    with pytest.raises(emulib.ParameterError, match="in another order"):
        cosmology.ShearSpectrum(hmcode, z, nz, 100)
