import pickle
import subprocess
import sys

import numpy as np
import pytest

import emulib
from emulib import cosmology
from emulib_backends.samplers import Sobol

Z = np.linspace(0, 2, 101)
NZ = [Z * np.exp(-((Z / 0.7) ** 2)), Z**4 * np.exp(-((Z / 0.7) ** 2))]
SETTINGS = {
    "ShearSpectrum": (Z, NZ, [20, 100, 300]),
    "ShearCorrelation": (Z, NZ, [50, 200]),
    "CorrelationFunction": ([10, 30, 60], 0.5),
    "GalaxySpectrum": ([0.01, 0.1], [0, 1]),
    "GalaxyMultipoles": ([0.01, 0.1], 1),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_each_observable_is_a_simulator_with_the_same_numbers(name):
    observable = getattr(cosmology, name)("hmcode", *SETTINGS[name])
    emulib.testing.check_simulator(observable)
    point = {key: sum(ends) / 2 for key, ends in observable.space.ranges.items()}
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
    code = "import sys, emulib.cosmology; emulib.load('coyote'); print({'scipy', 'bokeh'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
