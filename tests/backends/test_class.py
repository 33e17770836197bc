import sys

import numpy as np
import pytest

import emulib
from emulib.testing import check_simulator
from emulib_backends.simulators import CAMB, CLASS

pytest.importorskip("classy")

POINT = {
    "ommh2": 0.143,
    "ombh2": 0.0224,
    "h": 0.68,
    "ns": 0.965,
    "sigma8": 0.81,
    "w0": -1,
    "wa": 0,
    "mnu": 0,
}
GRID = {"k": np.geomspace(1e-4, 2, 60), "z": [1, 0, 0.5], "kmax": 2}


def assert_agreement(found, expected):
    for name in found.data_vars:
        np.testing.assert_allclose(found[name], expected[name], rtol=5e-3, err_msg=name)


def test_it_keeps_the_contract():
    check_simulator(CLASS(k=[0.1, 0.5], z=[0], kmax=1, nonlinear="none"), POINT)


@pytest.mark.parametrize(
    ("nonlinear", "change"),
    [
        ("hmcode", {"w0": -0.7, "wa": -1}),
        ("halofit", {}),
        ("none", {"mnu": 0.6, "w0": -1.2, "wa": 0.5}),
    ],
)
def test_it_agrees_with_camb(nonlinear, change):
    settings = GRID | {"nonlinear": nonlinear} | ({} if nonlinear == "none" else {"kmax": 5})
    assert_agreement(*(code(**settings).simulate(**POINT | change) for code in (CLASS, CAMB)))


def test_it_agrees_with_camb_given_as_running_extra_radiation_and_light_neutrinos():
    fixed = {
        "Omega_m": 0.3,
        "Omega_b": 0.05,
        "H0": 70,
        "ns": 0.96,
        "nrun": 0.02,
        "nnu": 3.6,
        "mnu": 0.06,
    }
    settings = GRID | {
        "space": emulib.ParameterSpace({"As": (1e-9, 3e-9)}, fixed=fixed),
        "nonlinear": "none",
    }
    found = CLASS(**settings, fluid_neutrinos=True).simulate(As=2.1e-9)
    assert_agreement(found, CAMB(**settings).simulate(As=2.1e-9))


def test_a_linear_spectrum_is_never_passed_off_as_non_linear():
    with pytest.raises(emulib.SimulationError, match="no non-linear scale at z=8"):
        CLASS(k=[1], z=[0, 8], kmax=2, nonlinear="halofit").simulate(**POINT)


def test_bad_input_is_refused():
    with pytest.raises(emulib.DomainError, match=r"mnu=-0\.1"):
        CLASS().run(**POINT | {"mnu": -0.1})
    with pytest.raises(emulib.SettingError, match="k runs from"):
        CLASS(k=[1, 3], kmax=2)


def test_a_missing_classy_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "classy", None)
    with pytest.raises(emulib.BackendError, match=r"pip install classy.*\[class\] extra"):
        CLASS().provenance()
