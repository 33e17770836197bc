"""Models trained on a user's suite: in h units, with few redshifts, and with parameters of their own."""

import numpy as np
import pyccl
import pytest
from cobaya import LoggedError, get_model

import emulib
from emulib.cosmology import MatterPower, ShearSpectrum
from emulib.interfaces.camb import PowerInterpolator
from emulib.interfaces.ccl import PowerSpectrum
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Sobol

FIXED = {"h": 0.6711, "Omega_b": 0.049, "ns": 0.9624, "mnu": 0.0}
CCL = {"Omega_c": 0.251, "Omega_b": 0.049, "h": 0.6711, "n_s": 0.9624, "sigma8": 0.8}
NAME = "emulib.interfaces.cobaya.MatterPowerTheory"


def trained(**fixed):
    space = emulib.ParameterSpace(
        {"Omega_m": (0.28, 0.32), "sigma8": (0.75, 0.85), "A_SN1": (1, 2)}, fixed=FIXED | fixed
    )
    points, k, z = Sobol().points(space, 24), np.geomspace(0.01, 10, 80), np.linspace(0, 2, 9)
    power = emulib.load("hmcode").power(
        k, z, h_units=True, Omega_m=points[:, 0], sigma8=points[:, 1], **FIXED
    )
    output = emulib.Output(
        "power", [emulib.Axis("z", z), emulib.Axis("k", k, "h/Mpc")], "(Mpc/h)^3"
    )
    table = emulib.Table(
        space, points, (output,), {"power": power * points[:, 2, None, None] ** 0.1}
    )
    return MatterPower(emulib.ReducedBasis(Polynomial(2))).fit(table, folds=0)


@pytest.fixture(scope="module")
def model():
    return trained()


def test_cobaya_passes_a_models_own_parameter_and_a_rounded_density(model):
    params = {
        "H0": 67.11,
        "ombh2": 0.022068,
        "omch2": 0.113,
        "ns": 0.9624,
        "S8": 0.8,
        "mnu": 0,
        "A_SN1": 1.5,
    }
    cobaya = get_model(
        {"likelihood": {"one": None}, "theory": {NAME: {"model": model}}, "params": params}
    )
    cobaya.add_requirements({"Pk_grid": {"z": [0], "k_max": 1}})
    cobaya.logposterior({})
    k, z, power = cobaya.provider.get_Pk_grid()
    np.testing.assert_allclose(power, model.power(k, z, **params), rtol=1e-5)


def test_cobaya_says_to_remove_a_camb_that_has_nothing_to_do():
    params = {"H0": 68, "ombh2": 0.0224, "omch2": 0.12, "ns": 0.96, "As": 2e-9, "mnu": 0}
    likelihood = {"growth": {"external": lambda _self: 0.0, "requires": {"fsigma8": {"z": [1]}}}}
    with pytest.raises(LoggedError, match="remove camb"):
        get_model(
            {"likelihood": likelihood, "theory": {NAME: None, "camb": None}, "params": params}
        )


def test_past_its_last_redshift_ccl_warns_and_continues_towards_linear_theory(model):
    cosmo = pyccl.Cosmology(
        **CCL,
        matter_power_spectrum=PowerSpectrum(model, A_SN1=1),
        transfer_function="eisenstein_hu",
    )
    k, truth = np.geomspace(0.02, 5, 20), emulib.load("hmcode")
    with pytest.warns(UserWarning, match="ends at z=2"):
        cosmo.compute_nonlin_power()
    for z, limit in ((1.95, 0.005), (4, 0.25)):
        expected = truth.power(k, z, Omega_m=0.3, sigma8=0.8, **FIXED)
        np.testing.assert_allclose(cosmo.nonlin_matter_power(k, 1 / (1 + z)), expected, rtol=limit)


def test_ccl_computes_the_lensing_of_the_cmb():
    found = []
    for spectrum in (PowerSpectrum("hmcode"), "halofit"):
        cosmo = pyccl.Cosmology(
            **CCL, matter_power_spectrum=spectrum, transfer_function="eisenstein_hu"
        )
        tracer = pyccl.CMBLensingTracer(cosmo, z_source=1100)
        found.append(pyccl.angular_cl(cosmo, tracer, tracer, [100, 1000]))
    np.testing.assert_allclose(*found, rtol=0.05)


def test_a_curved_model_is_never_taken_for_a_flat_one():
    curved, z = trained(Omega_k=0.05), np.linspace(0, 1, 20)
    for use in (PowerSpectrum, lambda model: ShearSpectrum(model, z, z, [100])):
        with pytest.raises(emulib.UnsupportedError, match="has curvature"):
            use(curved)


def test_a_model_with_one_massive_neutrino_is_not_taken_to_have_three():
    spectrum = PowerSpectrum(trained(N_ncdm=1, mnu=0.06), A_SN1=1)
    cosmo = pyccl.Cosmology(**CCL, m_nu=0.06, mass_split="equal", matter_power_spectrum=spectrum)
    with pytest.raises(emulib.UnsupportedError, match="N_ncdm = 1"):
        spectrum.get_pk_at_a(cosmo, 1.0)


def test_the_interpolator_takes_cambs_usual_keywords(model):
    point = {"Omega_m": 0.3, "sigma8": 0.8, "A_SN1": 1}
    interpolator = PowerInterpolator(model, zmax=2, kmax=10, var1=7, var2=7, omk=0, **point)
    assert interpolator.P(1, 1.0) == pytest.approx(
        model.power(1.0, 1, h_units=True, **point), rel=1e-3
    )
    with pytest.raises(emulib.DomainError, match="zmax"):
        PowerInterpolator(model, zmax=3, **point)
