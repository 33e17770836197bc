import sys

import attrs
import camb
import numpy as np
import pyccl
import pytest
import xarray as xr

import emulib
from emulib.cosmology.power.simulator import DEFAULT_SPACE
from emulib.testing import check_simulator
from emulib_backends.simulators import CAMB, CCL

POINT = {
    "ommh2": 0.143,
    "ombh2": 0.0224,
    "h": 0.68,
    "ns": 0.965,
    "sigma8": 0.81,
    "w0": -1,
    "wa": 0,
    "mnu": 0,
    "logT_AGN": 7.8,
}
GRAVITY = {name: value for name, value in POINT.items() if name != "logT_AGN"}
SPACE = attrs.evolve(DEFAULT_SPACE, ranges=DEFAULT_SPACE.ranges | {"logT_AGN": (7.3, 8.3)})
K = np.union1d(np.geomspace(1e-4, 5, 300), [0.005, 1])
SIMULATOR = CAMB(SPACE, k=K, z=[1, 0, 0.5], kmax=5)


@pytest.fixture(scope="module")
def run():
    return SIMULATOR.simulate(**POINT)


@pytest.fixture(scope="module")
def halofit():
    return CAMB(k=K, z=np.linspace(1, 0, 6), kmax=5, nonlinear="halofit").simulate(**GRAVITY)


def in_ccl(**settings):
    h2 = POINT["h"] ** 2
    matter = {"Omega_c": (POINT["ommh2"] - POINT["ombh2"]) / h2, "Omega_b": POINT["ombh2"] / h2}
    return matter | {"h": POINT["h"], "n_s": POINT["ns"], "sigma8": POINT["sigma8"]} | settings


def test_it_keeps_the_contract():
    check_simulator(CAMB(SPACE, k=[0.1, 1], z=[0], kmax=2), POINT)


@pytest.mark.skipif(camb.__version__ < "2", reason="the reference is CAMB 2's, to the last digit")
def test_a_run_agrees_with_the_reference(reference_data):
    reference = xr.load_dataset(reference_data / "camb" / "hmcode-reference.nc").isel(sample=0)
    simulator = CAMB(SPACE, k=reference["k"].values, z=reference["z"].values)
    point = {name: float(reference[name]) for name in SPACE.names}
    # The reference's ommh2 counts CAMB's own neutrino density, which is 0.013% below mnu / 93.03.
    neutrinos = camb.set_params(H0=70, mnu=point["mnu"], num_massive_neutrinos=3).omnuh2
    found = simulator.simulate(
        **point | {"ommh2": point["ommh2"] - neutrinos + point["mnu"] / 93.03}
    )
    for name in ("power", "power_linear", "power_feedback", "As"):
        np.testing.assert_allclose(found[name], reference[name], rtol=1e-6)


def test_the_linear_spectrum_is_near_eisenstein_and_hus_fit_in_ccl(run):
    universe = pyccl.Cosmology(**in_ccl(transfer_function="eisenstein_hu"))
    k = K[K > 1e-3]
    fit = [universe.linear_matter_power(k, 1 / (1 + z)) for z in run["z"].values]
    np.testing.assert_allclose(
        run["power_linear"].sel(k=k), fit, rtol=0.05
    )  # the fit's own accuracy


def test_sigma8_and_its_growth_agree_with_ccl(run):
    universe, a = pyccl.Cosmology(**in_ccl(transfer_function="bbks")), 1 / (1 + run["z"].values)
    sigma8 = POINT["sigma8"] * universe.growth_factor(a)
    np.testing.assert_allclose(run["sigma8_z"], sigma8, rtol=1e-3)
    np.testing.assert_allclose(run["fsigma8"], universe.growth_rate(a) * sigma8, rtol=2e-3)


def test_halofit_and_sigma8_agree_with_ccls_on_the_same_linear_spectrum(halofit):
    a = 1 / (1 + halofit["z"].values)
    linear = {"a": a, "k": K, "delta_matter:delta_matter": halofit["power_linear"].values}
    universe = pyccl.CosmologyCalculator(**in_ccl(pk_linear=linear, nonlinear_model="halofit"))
    assert universe.sigma8() == pytest.approx(POINT["sigma8"], rel=1e-3)
    np.testing.assert_allclose(
        halofit["power"], [universe.nonlin_matter_power(K, x) for x in a], rtol=5e-3
    )


def test_hmcode_is_within_its_stated_error_of_mira_titan(run):
    universe = pyccl.Cosmology(**in_ccl(matter_power_spectrum=pyccl.CosmicemuMTIVPk("tot")))
    k = K[K > 0.01]
    nbody = [universe.nonlin_matter_power(k, 1 / (1 + z)) for z in run["z"].values]
    assert np.sqrt(np.mean((run["power"].sel(k=k).values / nbody - 1) ** 2)) < 0.025


def test_the_spectra_meet_on_large_scales_and_part_on_small_ones(run):
    for name in ("power", "power_feedback"):
        np.testing.assert_allclose(
            run[name].sel(k=0.005), run["power_linear"].sel(k=0.005), rtol=3e-3
        )
    today = run.sel(z=0, k=5)
    assert today["power"] > 10 * today["power_linear"]
    assert 0.7 < today["power_feedback"] / today["power"] < 0.9


def test_the_power_does_not_depend_on_the_rest_of_the_request(run):
    short = attrs.evolve(SIMULATOR, k=[0.1, 1], z=[1]).simulate(**POINT)
    for name in ("power", "power_linear"):
        assert short[name].sel(k=1, z=1) == pytest.approx(float(run[name].sel(k=1, z=1)), rel=1e-4)


def test_draws_equal_separate_runs(run):
    other = POINT | {"sigma8": 1.1, "ns": 0.9, "logT_AGN": 8.2}
    rows = np.array([[point[name] for name in SPACE.names] for point in (POINT, other, POINT)])
    separate = SIMULATOR.simulate(**other)
    for name, values in SIMULATOR.compute(rows).items():
        np.testing.assert_allclose(values, [run[name], separate[name], run[name]], rtol=1e-6)


def test_other_spellings_give_the_same_spectrum_and_report_sigma8(run):
    fixed = {"omch2": 0.143 - 0.0224, "Omega_b": 0.0224 / 0.68**2, "H0": 68, "ns": 0.965}
    space = emulib.ParameterSpace({"logA": (2, 4)}, fixed=fixed)
    found = attrs.evolve(SIMULATOR, space=space).simulate(logA=np.log(1e10 * float(run["As"])))
    np.testing.assert_allclose(found["power"], run["power"], rtol=1e-5)
    assert float(found["sigma8"]) == pytest.approx(0.81, rel=1e-6)


def test_linear_theory_alone_tells_cold_matter_from_all_matter():
    found = CAMB(k=[1e-4, 1], z=[0], kmax=2, nonlinear="none").simulate(**GRAVITY | {"mnu": 0.3})
    assert "power" not in found
    neutrinos = 0.3 / 93.03 / POINT["ommh2"]
    ratio = (found["power_linear"] / found["power_linear_cold"])[0]
    np.testing.assert_allclose(ratio, [1, (1 - neutrinos) ** 2], rtol=2e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ommh2": np.nan}, "ommh2=nan"),
        ({"mnu": np.nan}, "mnu=nan"),
        ({"mnu": -0.1}, "mnu=-0.1"),
        ({"ommh2": 0.022}, "omch2=-0.0004"),
        ({"w0": -0.5, "wa": 1}, r"w0 \+ wa=0.5"),
    ],
)
def test_what_camb_would_take_silently_is_refused(change, message):
    with pytest.raises(emulib.DomainError, match=message):
        SIMULATOR.run(**POINT | change)


def test_draws_that_need_separate_runs_are_refused():
    with pytest.raises(emulib.ParameterError, match="differ in h"):
        SIMULATOR.run_draws([POINT, POINT | {"h": 0.7}])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"nonlinear": "mead"}, "hmcode, halofit or none"),
        ({"nonlinear": "halofit", "space": SPACE}, "no feedback"),
        ({"k": [1, 20], "kmax": 10}, "k runs from 1 to 20"),
        ({"k": [0.01, 0.1], "kmax": 0.1}, "for sigma8 to be right"),
        ({"z": [-0.5, 0]}, "negative"),
    ],
)
def test_a_wrong_setting_is_refused(settings, message):
    with pytest.raises(emulib.SettingError, match=message):
        CAMB(**settings)


def test_simulators_with_different_grids_differ():
    assert CAMB(z=[0, 1]) == CAMB(z=[0, 1]) != CAMB(z=[0, 2])


def test_a_missing_camb_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "camb", None)
    with pytest.raises(emulib.BackendError, match=r"\[camb\] extra"):
        SIMULATOR.simulate(**POINT)


def test_more_redshifts_than_camb_takes_are_refused_before_any_work():
    assert len(CAMB(z=np.linspace(0, 3, 256)).z) == 256
    with pytest.raises(emulib.SettingError, match="at most 256"):
        CAMB(z=np.linspace(0.1, 3, 256))


def test_ccl_and_camb_leave_each_others_accuracy_alone(monkeypatch):
    monkeypatch.setattr(camb.config, "AccuracyTarget", 1, raising=False)
    simulator = CAMB(k=[0.1, 1], z=[0], kmax=2, nonlinear="none")
    alone = simulator.simulate(**GRAVITY)
    CCL(k=[0.1, 1], z=[0], nonlinear="none").simulate(**GRAVITY)
    assert camb.config.AccuracyTarget == 1
    camb.config.AccuracyTarget = 0  # as the user's own call of CCL leaves it
    xr.testing.assert_identical(simulator.simulate(**GRAVITY), alone)
    assert camb.config.AccuracyTarget == 0
