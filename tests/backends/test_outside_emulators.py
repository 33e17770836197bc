"""GokuNEmu and Dark Emulator 2. The tests that run them need their packages, and so torch."""

import sys

import numpy as np
import pytest

import emulib
from emulib.testing import check_simulator
from emulib_backends.simulators import DarkEmulator2, GokuNEmu

SHARED = dict(Omega_m=0.31, h=0.68, ns=0.965, w0=-0.9, wa=-0.2, mnu=0.1)
POINTS = {
    GokuNEmu: SHARED | dict(Omega_b=0.049, As=2.1e-9, nnu=3.2, nrun=0.0),
    DarkEmulator2: SHARED | dict(ombh2=0.0224, sigma8=0.8, omk=0.03),
}
each = pytest.mark.parametrize("code", POINTS)


@each
def test_it_keeps_the_contract_and_is_near_hmcode(code):
    pytest.importorskip(code.name, reason=f"{code.name} and torch are not installed")
    simulator = code(code.BOX, z=[1, 0, 0.5])
    check_simulator(simulator, POINTS[code])
    expected = emulib.load("hmcode").power(simulator.k, simulator.z, h_units=True, **POINTS[code])
    ratio = simulator.run(**POINTS[code])["power"] / expected
    np.testing.assert_allclose(ratio, 1, atol=0.07)
    np.testing.assert_allclose(ratio[:, simulator.k < 0.03], 1, atol=0.02)


@each
def test_what_the_package_would_ignore_or_extrapolate_is_refused(code):
    for axes in ({"z": [0, 3.5]}, {"k": [1, 200]}):
        with pytest.raises(emulib.SettingError, match=r"k runs from|is above"):
            code(code.BOX, **axes)
    single = emulib.ParameterSpace(code.BOX.ranges, fixed={"mass_split": "single"})
    with pytest.raises(emulib.SettingError, match="takes only mass_split"):
        code(single)
    wider = emulib.ParameterSpace(code.BOX.ranges | {"h": (0.3, 1)}, fixed=code.BOX.fixed)
    with pytest.raises(emulib.DomainError, match=f"h=0.4 .* the range of {code.name}"):
        code(wider).run(**POINTS[code] | {"h": 0.4})


@each
def test_a_missing_package_says_how_to_install_it(code, monkeypatch):
    monkeypatch.setitem(sys.modules, code.name, None)
    with pytest.raises(emulib.BackendError, match=f"pip install torch {code.name}"):
        code(code.BOX).provenance()
