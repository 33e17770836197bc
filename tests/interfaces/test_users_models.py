"""Models of a user's suite: in h units, with few redshifts, and with parameters of their own."""

import attrs
import numpy as np
import pyccl
import pytest
import xarray as xr
from cobaya import LoggedError, get_model

import emulib
from emulib.cosmology import GalaxySpectrum, MatterPower, ShearSpectrum
from emulib.interfaces.camb import PowerInterpolator
from emulib.interfaces.ccl import PowerSpectrum
from emulib.interfaces.recipes import recipe
from emulib.interfaces.source import is_camb
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Sobol
from emulib_backends.simulators import CAMB
from extended_spectra import HELD, extended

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


def test_past_its_last_redshift_ccl_warns_and_follows_hmcodes_evolution(model):
    cosmo = pyccl.Cosmology(
        **CCL,
        matter_power_spectrum=PowerSpectrum(model, A_SN1=1),
        transfer_function="eisenstein_hu",
    )
    k, truth = np.geomspace(0.02, 5, 20), emulib.load("hmcode")
    with pytest.warns(UserWarning, match="ends at z=2"):
        cosmo.compute_nonlin_power()
    for z, limit in ((1.95, 0.005), (2.1, 0.005), (4, 0.005), (20, 0.005)):
        expected = truth.power(k, z, Omega_m=0.3, sigma8=0.8, **FIXED)
        np.testing.assert_allclose(cosmo.nonlin_matter_power(k, 1 / (1 + z)), expected, rtol=limit)


def test_the_evolution_past_the_last_redshift_holds_outside_hmcodes_domain():
    """The model is of CCL's Halofit, at a tilt that `hmcode` does not cover."""
    k, z, amplitudes = np.geomspace(0.01, 5, 60), np.linspace(0, 2, 9), np.linspace(0.75, 0.85, 5)
    given = CCL | {"n_s": 1.15, "transfer_function": "eisenstein_hu"}
    power = [
        pyccl.Cosmology(**given | {"sigma8": sigma8}).nonlin_matter_power(k, 1 / (1 + z))
        for sigma8 in amplitudes
    ]
    space = emulib.ParameterSpace(
        {"sigma8": (0.75, 0.85)}, fixed=FIXED | {"Omega_m": 0.3, "ns": 1.15}
    )
    output = emulib.Output("power", [emulib.Axis("z", z), emulib.Axis("k", k, "1/Mpc")], "Mpc^3")
    notes = {"physics": '{"halofit_version": "takahashi"}'}
    table = emulib.Table(
        space, amplitudes[:, None], (output,), {"power": np.array(power)}, notes=notes
    )
    model = MatterPower(emulib.ReducedBasis(Polynomial(2))).fit(table, folds=0)
    with pytest.warns(UserWarning, match="evolves as that of 'halofit'"):
        found = pyccl.Cosmology(
            **given, matter_power_spectrum=PowerSpectrum(model)
        ).nonlin_matter_power(k, 0.2)
    np.testing.assert_allclose(
        found, pyccl.Cosmology(**given).nonlin_matter_power(k, 0.2), rtol=0.04
    )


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
    curved, z = trained(omkh2=0.02), np.linspace(0, 1, 20)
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
    interpolator = PowerInterpolator(model, zmax=2, kmax=6, var1=7, var2=7, omk=0, **point)
    assert interpolator.P(1, 1.0) == pytest.approx(
        model.power(1.0, 1, h_units=True, **point), rel=1e-3
    )
    with pytest.raises(emulib.DomainError, match="zmax"):
        PowerInterpolator(model, zmax=3, **point)


@pytest.fixture(scope="module")
def wide():
    return extended("omk", "nnu", "A_baryon", "eta_baryon", "mass_split", "wind")


USUAL = {"omk": 0, "nnu": 3.044, "A_baryon": 3.13, "eta_baryon": 0.603, "wind": "on"}


def in_cobaya(model, params=None, extra=None, **options):
    needs = {"Pk_grid": {"z": [0], "k_max": 1}, "Hubble": {"z": [0]}}
    info = {
        "likelihood": {"flat": {"external": lambda _self: 0.0, "requires": needs}},
        "theory": {NAME: {"model": model, **options}, "camb": {"extra_args": extra or {}}},
        "params": HELD | {"sigma8_input": 0.8} | (params or {}),
    }
    cobaya = get_model(info)
    cobaya.logposterior({})
    return cobaya.provider.get_Pk_grid()


def in_ccl(spectrum, **changes):
    cosmo = pyccl.Cosmology(
        Omega_c=0.12 / 0.68**2,
        Omega_b=0.0224 / 0.68**2,
        h=0.68,
        n_s=0.965,
        **{"sigma8": 0.8, "m_nu": 0.1, "matter_power_spectrum": spectrum} | changes,
    )
    return spectrum.get_pk_at_a(cosmo, 1.0)


@pytest.mark.parametrize(
    ("params", "extra", "ours"),
    [
        ({}, {}, {"mass_split": "single"}),
        (
            {"omk": 0.03, "HMCode_A_baryon": 2.5},
            {"nnu": 4, "HMCode_eta_baryon": 0.7, "neutrino_hierarchy": "normal"},
            {"omk": 0.03, "A_baryon": 2.5, "nnu": 4, "eta_baryon": 0.7, "mass_split": "normal"},
        ),
        ({}, {"num_massive_neutrinos": 3, "halofit_version": "mead"}, {"mass_split": "equal"}),
    ],
)
def test_a_model_with_extensions_gets_cobayas_values(wide, params, extra, ours):
    k, z, power = in_cobaya(wide, params, extra, choices={"wind": "on"})
    np.testing.assert_allclose(power, wide.power(k, z, sigma8=0.8, **USUAL | ours))


@pytest.mark.parametrize(
    ("changes", "ours"),
    [
        ({}, {"mass_split": "normal"}),
        ({"mass_split": "equal", "Neff": 4}, {"mass_split": "equal", "nnu": 4}),
        (
            {"mass_split": "single", "Omega_k": 0.03}
            | {"extra_parameters": {"camb": {"halofit_version": "mead", "HMCode_A_baryon": 2.5}}},
            {"mass_split": "single", "omk": 0.03, "A_baryon": 2.5},
        ),
    ],
)
def test_a_model_with_extensions_gets_ccls_values(wide, changes, ours):
    k, power = in_ccl(PowerSpectrum(wide, wind="on"), **changes)
    np.testing.assert_allclose(power, wide.power(k, 0, sigma8=0.8, **USUAL | ours))


def test_what_a_model_with_extensions_lacks_in_ccl_is_refused(wide):
    spectrum = PowerSpectrum(wide, wind="on", A_baryon=2.5)
    with pytest.raises(emulib.UnsupportedError, match="has only 'equal' or"):
        in_ccl(spectrum, m_nu=0.1, mass_split="inverted")
    with pytest.raises(emulib.SettingError, match="twice"):
        in_ccl(spectrum, baryonic_effects=pyccl.BaryonsSchneider15())
    with pytest.raises(emulib.SettingError, match="differs from 3"):
        in_ccl(spectrum, extra_parameters={"camb": {"HMCode_A_baryon": 3}})


@pytest.mark.parametrize(
    ("fixed", "message"),
    [({"w0": -0.9}, "set w to -0.9"), ({"omk": 0.02}, "set omk to 0.02"), ({}, "only 'normal'")],
)
def test_a_held_value_is_compared_with_cambs_default(fixed, message):
    with pytest.raises(LoggedError, match=message):
        in_cobaya(extended(**fixed or {"mass_split": "normal"}), extra={"num_massive_neutrinos": 3})


OF_CAMB = "CAMB 2.0.5, {}; PPF dark energy, pivot 0.05/Mpc, linear kmax 100/Mpc, default accuracy"
HMCODE = OF_CAMB.format("HMcode-2020, Halofit (Takahashi), HMcode-2016")


@pytest.mark.parametrize(
    ("notes", "expected", "can_run"),
    [
        ({"source": "my runs, checked against Takahashi 2012"}, None, False),
        ({"source": f"{HMCODE}, times my boost"}, None, False),
        ({"source": f"my suite\n{HMCODE}"}, None, False),
        ({"source": HMCODE}, "mead2020", True),
        ({"source": f"{HMCODE}\n{OF_CAMB.format('HMcode-2016')}"}, None, False),
        ({"source": f"an emulator trained on 9 runs of: {HMCODE}"}, "mead2020", False),
        (
            {"source": "CCL 3.3, Halofit (Takahashi) and CAMB 2; flat, three degenerate neutrinos"},
            "takahashi",
            False,
        ),
        ({"source": HMCODE, "physics": '{"halofit_version": "mead"}'}, "mead2016", False),
        (CAMB(nonlinear="halofit").provenance() | {"source": "mine"}, "takahashi", True),
    ],
)
def test_physics_comes_from_its_field_or_from_a_released_simulators_very_words(
    notes, expected, can_run, tmp_path
):
    extended(notes=notes).save(tmp_path / "model.nc")
    model = emulib.load(tmp_path / "model.nc")
    assert (recipe(model), is_camb(model)) == (expected, can_run)


def test_the_shipped_models_get_their_physics_by_migration():
    expected = {"hmcode@1": "mead2020", "halofit@1": "takahashi", "hmcode2016@1": "mead2016"}
    for name, version in expected.items():
        assert emulib.load_card(name).physics == {"halofit_version": version, "simulator": "camb"}
    assert emulib.load_card("coyote@1").physics == {}
    with pytest.raises(emulib.DatasetError, match="must be JSON"):
        extended(notes={"physics": "halofit"})


def test_shear_follows_the_split_of_the_neutrinos(wide):
    z = np.linspace(0, 1, 20)
    shear = ShearSpectrum(wide, z, z, [100], extrapolate=True)
    both = shear(sigma8=0.8, mass_split=["equal", "normal"], **USUAL)
    np.testing.assert_allclose(both[1], shear(sigma8=0.8, mass_split="normal", **USUAL))
    assert both[0] != pytest.approx(both[1], rel=0.01, abs=0)


def test_the_unit_of_a_models_own_parameter_is_used():
    model = trained()
    model.space = attrs.evolve(model.space, units={"A_SN1": "km/s"})
    point = {"Omega_m": 0.3, "sigma8": 0.8}
    labelled = xr.DataArray(1500.0, attrs={"units": "m/s"})
    expected = model.power(1.0, 0, h_units=True, A_SN1=1.5, **point)
    found = PowerInterpolator(model, A_SN1=labelled, **point).P(0, 1.0)
    assert found == pytest.approx(expected, rel=1e-3)
    galaxies = GalaxySpectrum(model, 1.0, 0, h_units=True)
    assert galaxies(bias=1, A_SN1=labelled, **point) == pytest.approx(expected)
