import itertools
import sys

import numpy as np
import pyccl
import pytest

import emulib
from emulib.testing import check_simulator
from emulib_backends.simulators import CAMB, CCL

POINT = {
    "ommh2": 0.143,
    "ombh2": 0.0224,
    "h": 0.68,
    "ns": 0.965,
    "sigma8": 0.81,
    "w0": -0.8,
    "wa": -0.6,
    "mnu": 0.2,
}
GRID = {"k": np.geomspace(1e-3, 5, 40), "z": [2.02, 0, 0.434]}
MASSLESS = CCL.MIRA_TITAN.narrowed({}, {"mnu": 0})
WITH_AS = emulib.ParameterSpace(
    {"As": (1e-9, 3e-9)}, fixed={"ommh2": 0.143, "ombh2": 0.0224, "h": 0.68, "ns": 0.965}
)


@pytest.mark.parametrize(
    "settings",
    [
        {"nonlinear": "mira_titan_iv"},
        {"nonlinear": "mira_titan_ii", "linear": "eisenstein_hu_nowiggles"},
        {"nonlinear": "halofit", "linear": "eisenstein_hu"},
        {"nonlinear": "none", "linear": "bbks"},
    ],
)
def test_each_model_keeps_the_contract(settings):
    check_simulator(CCL(MASSLESS, **GRID, **settings))


def test_mira_titan_gives_the_emulators_own_numbers_for_the_same_total_matter():
    emulator, h2 = pyccl.CosmicemuMTIVPk("tot"), 0.68**2
    others = {
        "Omega_b": 0.0224 / h2,
        "h": 0.68,
        "n_s": 0.965,
        "sigma8": 0.81,
        "w0": -0.8,
        "wa": -0.6,
        "m_nu": [0.2 / 3] * 3,
    }
    universe = pyccl.Cosmology(Omega_c=(0.143 - 0.0224 - 0.2 / 93.14) / h2, **others)
    k, expected = emulator.get_pk_at_a(universe, 1 / (1 + np.array(GRID["z"])))
    found = CCL(CCL.MIRA_TITAN, k, GRID["z"], nonlinear="mira_titan_iv").simulate(**POINT)
    assert list(found.data_vars) == ["power"]
    np.testing.assert_allclose(found["power"], expected, rtol=1e-5)


def test_mira_titan_answers_on_every_edge_of_its_space():
    simulator, space = (
        CCL(CCL.MIRA_TITAN, [1e-3, 5], [0, 2.02], nonlinear="mira_titan_iv"),
        CCL.MIRA_TITAN,
    )
    edges = [{name: end} for name, ends in space.ranges.items() if name != "wa" for end in ends]
    edges += [
        {"w0": w0, "wa": total - w0}
        for w0, total in itertools.product(space.ranges["w0"], space.constraints[0].bounds)
    ]
    for edge in edges:
        simulator.compute(np.array([[(POINT | edge)[name] for name in space.names]]))


def test_its_linear_spectrum_agrees_with_the_camb_simulator():
    found = CCL(**GRID, nonlinear="none").simulate(**POINT)
    expected = CAMB(**GRID, nonlinear="none", kmax=5).simulate(**POINT)
    np.testing.assert_allclose(found["power_linear"], expected["power_linear"], rtol=2e-3)


def test_halofit_and_sigma8_from_as_agree_with_the_camb_simulator():
    found = CCL(WITH_AS, **GRID).simulate(As=2.1e-9)
    expected = CAMB(WITH_AS, **GRID, nonlinear="halofit", kmax=10).simulate(As=2.1e-9)
    np.testing.assert_allclose(found["sigma8"], expected["sigma8"], rtol=1e-3)
    np.testing.assert_allclose(found["power"], expected["power"], rtol=5e-3)


def with_fixed(**values):
    return emulib.ParameterSpace(MASSLESS.ranges, MASSLESS.constraints, MASSLESS.fixed | values)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"nonlinear": "hmcode"}, "nonlinear must be halofit, mira_titan_iv"),
        ({"linear": "none"}, "needs a linear model"),
        ({"space": with_fixed(nrun=0.01)}, "CCL would ignore nrun"),
        ({"linear": "eisenstein_hu", "space": CCL.MIRA_TITAN}, "would ignore mnu"),
        ({"linear": "bbks", "space": WITH_AS}, "as sigma8 or S8"),
        ({"space": with_fixed(logT_AGN=7.8)}, "no feedback"),
        ({"k": [1, 11]}, "computes 0.0001 to 10 /Mpc"),
        ({"nonlinear": "mira_titan_iv", "space": with_fixed(nnu=3.5)}, "would ignore nnu"),
        ({"nonlinear": "mira_titan_iv", "space": WITH_AS}, "as sigma8 or S8"),
        ({"nonlinear": "mira_titan_iv", "k": [1, 5.1]}, "computes 0.001 to 5 /Mpc"),
        ({"nonlinear": "mira_titan_iv", "z": [0, 2.1]}, "z=2.1 is above 2.02"),
        ({"nonlinear": "mira_titan_iv", "space": with_fixed(mnu=1)}, "mnu=1 is outside 0 to 0.93"),
    ],
)
def test_what_a_model_would_ignore_or_extrapolate_is_refused(settings, message):
    with pytest.raises(emulib.SettingError, match=message):
        CCL(**{"space": MASSLESS} | settings)


@pytest.mark.parametrize(("module", "extra"), [("pyccl", "ccl"), ("camb", "camb")])
def test_a_missing_code_says_how_to_install_it(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(emulib.BackendError, match=rf"\[{extra}\] extra"):
        CCL().provenance()


def test_too_little_radiation_for_three_massive_neutrinos_is_refused():
    point = {"ommh2": 0.14, "ombh2": 0.022, "h": 0.7, "ns": 0.96, "sigma8": 0.8, "w0": -1, "wa": 0}
    with pytest.raises(emulib.DomainError, match="too low for three massive neutrinos"):
        CCL().run(**point, mnu=0.3, nnu=2.5)
