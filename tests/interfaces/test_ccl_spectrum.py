import pickle

import numpy as np
import pyccl
import pytest

import emulib
from emulib.interfaces.ccl import PowerSpectrum

THEIRS = {
    "Omega_c": 0.26,
    "Omega_b": 0.048,
    "h": 0.68,
    "n_s": 0.965,
    "m_nu": 0.3,
    "mass_split": "equal",
    "w0": -0.9,
}
OURS = {"omch2": 0.26 * 0.68**2, "Omega_b": 0.048, "h": 0.68, "ns": 0.965, "mnu": 0.3, "w0": -0.9}
K = np.geomspace(2e-5, 3000, 200)
Z = np.array([0, 0.37, 4.2])


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


def for_camb(**settings):
    return {"extra_parameters": {"camb": settings}}


def cosmology(model, logT_AGN=None, **changes):
    spectra = {
        "matter_power_spectrum": PowerSpectrum(model, logT_AGN=logT_AGN),
        "transfer_function": PowerSpectrum(model, linear=True),
    }
    return pyccl.Cosmology(
        **THEIRS | spectra | ({} if "A_s" in changes else {"sigma8": 0.8}) | changes
    )


@pytest.mark.parametrize("logT_AGN", [None, 8.0])
def test_ccl_returns_the_models_spectra_with_their_tails(hmcode, logT_AGN):
    cosmo = cosmology(hmcode, logT_AGN)
    expected = hmcode.power(K, Z, extrapolate=True, sigma8=0.8, logT_AGN=logT_AGN, **OURS)
    np.testing.assert_allclose(cosmo.nonlin_matter_power(K, 1 / (1 + Z)), expected, rtol=3e-4)
    expected = hmcode.linear_power(K, Z, extrapolate=True, sigma8=0.8, **OURS)
    np.testing.assert_allclose(cosmo.linear_matter_power(K, 1 / (1 + Z)), expected, rtol=3e-4)


def test_ccl_integrates_the_linear_spectrum_to_the_sigma8_that_was_given(hmcode):
    assert cosmology(hmcode).sigmaR(8 / 0.68) == pytest.approx(0.8, rel=0.002)


def test_shear_agrees_with_ccls_own_run_of_camb(hmcode):
    z, ell = np.linspace(0, 2, 100), np.geomspace(20, 2000, 8)
    settings = {
        "camb": {"halofit_version": "mead2020_feedback", "HMCode_logT_AGN": 7.9, "kmax": 25}
    }
    common = THEIRS | {"m_nu": 0, "A_s": 2e-9}

    def shear(cosmo):
        tracer = pyccl.WeakLensingTracer(cosmo, dndz=(z, z**2 * np.exp(-((z / 0.5) ** 1.5))))
        return cosmo.angular_cl(tracer, tracer, ell)

    theirs = shear(
        pyccl.Cosmology(**common, matter_power_spectrum="camb", extra_parameters=settings)
    )
    ours = shear(
        pyccl.Cosmology(**common, matter_power_spectrum=PowerSpectrum(hmcode, logT_AGN=7.9))
    )
    np.testing.assert_allclose(ours, theirs, rtol=0.005)


def test_As_stays_the_amplitude_after_ccl_has_filled_in_sigma8(hmcode):
    cosmo = cosmology(hmcode, A_s=2e-9)
    cosmo.sigma8()
    k, power = PowerSpectrum(hmcode).get_pk_at_a(cosmo, 0.5)
    np.testing.assert_allclose(power, hmcode.power(k, 1.0, As=2e-9, **OURS), rtol=1e-5)


def test_rows_follow_the_order_of_the_scale_factors(hmcode):
    k, power = PowerSpectrum(hmcode).get_pk_at_a(cosmology(hmcode), [0.2, 1, 0.5])
    np.testing.assert_allclose(power, hmcode.power(k, [4, 0, 1], sigma8=0.8, **OURS), rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Omega_k": 0.01}, "set Omega_k to 0"),
        ({"Neff": 3.2}, "set Neff to 3.044"),
        ({"T_CMB": 2.8}, "set T_CMB to 2.7255"),
        ({"T_ncdm": 0.7}, "remove T_ncdm"),
        ({"Omega_g": 0.0}, "remove Omega_g"),
        ({"mass_split": "normal"}, 'mass_split="equal"'),
        ({"mass_split": "single"}, "approximate_neutrinos=True"),
        ({"mg_parametrization": pyccl.modified_gravity.MuSigmaMG(mu_0=0.1)}, "modified gravity"),
        ({"logT_AGN": 7.8, "baryonic_effects": pyccl.BaryonsSchneider15()}, "twice"),
        (for_camb(HMCode_logT_AGN=8.0) | {"logT_AGN": 7.8}, "differs from 8.0"),
        (for_camb(HMCode_A_baryon=2.2), "HMcode-2016"),
        (for_camb(HMCode_eta_baryon=0.7), "HMcode-2016"),
        (for_camb(halofit_version="mead2016"), "asks for mead2016"),
        (for_camb(halofit_version="takahashi"), "asks for takahashi"),
        (for_camb(halofit_version="mead2020") | {"logT_AGN": 8}, "has no feedback"),
        (for_camb(nrun=0.02), "setting nrun"),
        ({"m_nu": [0.05, 0.1, 0.15], "mass_split": "list"}, "split as '0.05, 0.1, 0.15'"),
    ],
)
def test_what_the_model_cannot_follow_is_refused(changes, message):
    with pytest.raises(emulib.EmulibError, match=message):
        cosmology("hmcode@1", **changes).compute_nonlin_power()


@pytest.mark.parametrize(
    "changes",
    [
        {"m_nu": 0.06} | for_camb(halofit_version="mead2020", kmax=20, lmax=500),
        {"m_nu": 0.2, "Omega_k": 0.05, "Neff": 3.6}
        | for_camb(halofit_version="takahashi", lmax=500),
    ],
)
def test_it_takes_the_place_of_camb_with_ccls_own_neutrinos(changes):
    common = {"Omega_c": 0.26, "Omega_b": 0.048, "h": 0.68, "n_s": 0.965, "A_s": 2e-9} | changes
    k, a = np.geomspace(1e-3, 3, 40), np.array([0.3, 0.6, 1])
    ours, theirs = (
        pyccl.Cosmology(**common, matter_power_spectrum=spectrum).nonlin_matter_power(k, a)
        for spectrum in (PowerSpectrum(), "camb")
    )
    np.testing.assert_allclose(ours, theirs, rtol=0.005)


@pytest.mark.parametrize(
    ("settings", "model", "own"),
    [
        ({"halofit_version": "takahashi"}, "halofit", {}),
        ({"HMCode_A_baryon": 2.5}, "hmcode2016", {"A_baryon": 2.5}),
        ({"halofit_version": "mead2020_feedback"}, "hmcode", {"logT_AGN": 7.8}),
        ({"halofit_version": "mead2020_feedback", "HMCode_logT_AGN": 8}, "hmcode", {"logT_AGN": 8}),
    ],
)
def test_the_recipe_chooses_the_model(settings, model, own):
    k, power = PowerSpectrum().get_pk_at_a(cosmology(None, **for_camb(**settings)), 0.5)
    expected = emulib.load(model).power(k, 1.0, sigma8=0.8, **OURS | own)
    np.testing.assert_allclose(power, expected, rtol=1e-5)


def test_a_cosmology_outside_the_domain_is_computed_unless_that_is_declined():
    spectrum, changes = PowerSpectrum(linear=True), {"n_s": 1.2, "m_nu": 0}
    cosmo = cosmology(None, transfer_function=spectrum, **changes)
    with pytest.warns(UserWarning, match=r"(?s)ns=1\.2 is outside.*CAMB computes"):
        assert cosmo.sigmaR(8 / 0.68) == pytest.approx(0.8, rel=0.001)
    large_scales = cosmo.linear_matter_power([1e-4, 2e-4], 0.5)
    assert np.log2(large_scales[1] / large_scales[0]) == pytest.approx(1.2, abs=0.03)
    assert "computed by CAMB: 1 for ns" in str(spectrum.coverage["'hmcode'"])
    with pytest.raises(emulib.DomainError, match=r"ns=1\.2 is outside"):
        PowerSpectrum(outside="reject").get_pk2d(cosmology(None, **changes))


def test_the_two_spectra_cannot_be_swapped(hmcode):
    with pytest.raises(emulib.SettingError, match="linear=True"):
        cosmology(hmcode, transfer_function=PowerSpectrum(hmcode)).compute_linear_power()
    with pytest.raises(emulib.SettingError, match="linear=False"):
        cosmology(
            hmcode, matter_power_spectrum=PowerSpectrum(hmcode, linear=True)
        ).compute_nonlin_power()


def test_the_user_may_accept_another_split_of_the_neutrinos(hmcode):
    spectrum = PowerSpectrum(hmcode, approximate_neutrinos=True)
    cosmo = cosmology(hmcode, mass_split="inverted", matter_power_spectrum=spectrum)
    assert cosmo.nonlin_matter_power(1.0, 1.0) == pytest.approx(
        hmcode.power(1.0, 0, sigma8=0.8, **OURS), rel=1e-4
    )


def test_a_smaller_model_serves_what_it_has_and_refuses_the_rest():
    common = THEIRS | {"sigma8": 0.8, "matter_power_spectrum": PowerSpectrum("coyote")}
    expected = emulib.load("coyote").power(1.0, 0, sigma8=0.8, **OURS | {"mnu": 0})
    assert pyccl.Cosmology(**common | {"m_nu": 0}).nonlin_matter_power(1.0, 1.0) == pytest.approx(
        expected, rel=1e-3
    )
    with pytest.raises(emulib.UnsupportedError, match="set m_nu to 0"):
        pyccl.Cosmology(**common).compute_nonlin_power()
    with pytest.raises(emulib.UnsupportedError, match="no linear spectrum"):
        PowerSpectrum("coyote", linear=True)


def test_a_cosmology_pickles_for_a_process_pool(hmcode):
    cosmo = cosmology(hmcode, 7.8)
    assert pickle.loads(pickle.dumps(cosmo)).nonlin_matter_power(
        1.0, 1.0
    ) == cosmo.nonlin_matter_power(1.0, 1.0)


def test_settings_that_leave_the_spectrum_alone_pass(hmcode):
    camb = for_camb(kmax=20, lmax=3000, dark_energy_model="ppf", halofit_version="mead2020")
    lensing = pyccl.modified_gravity.MuSigmaMG(sigma_0=0.1)
    cosmo = cosmology(hmcode, mg_parametrization=lensing, **camb)
    assert cosmo.nonlin_matter_power(1.0, 1.0) == cosmology(hmcode).nonlin_matter_power(1.0, 1.0)


def test_ccls_halofit_on_our_linear_spectrum_is_that_on_cambs(hmcode):
    common = THEIRS | {"m_nu": 0, "A_s": 2e-9}
    ours = pyccl.Cosmology(**common, transfer_function=PowerSpectrum(hmcode, linear=True))
    k, a = np.geomspace(1e-3, 5, 30), np.array([1 / 3, 0.5, 1])
    expected = pyccl.Cosmology(**common).nonlin_matter_power(k, a)
    np.testing.assert_allclose(ours.nonlin_matter_power(k, a), expected, rtol=0.005)


@pytest.mark.parametrize(
    "changes",
    [
        {"sigma8": 0.41, "n_s": 0.85, "Omega_c": 0.12, "m_nu": 0.59},
        {"sigma8": 1.29, "n_s": 1.09, "Omega_c": 0.5},
        {"w0": -0.8, "wa": -0.7},
    ],
)
def test_ccls_halofit_works_across_the_domain(hmcode, changes):
    cosmo = cosmology(hmcode, matter_power_spectrum="halofit", **changes)
    boost = cosmo.nonlin_matter_power([0.002, 5], 1) / cosmo.linear_matter_power([0.002, 5], 1)
    assert boost[0] == pytest.approx(1, abs=0.01)
    assert boost[1] > 2


def test_the_tables_of_a_calculator_are_not_ignored(hmcode):
    a = np.linspace(0.1, 1, 20)
    growth = {"a": a, "growth_factor": a, "growth_rate": np.ones(20)}
    cosmo = pyccl.CosmologyCalculator(**THEIRS, sigma8=0.8, growth=growth)
    with pytest.raises(emulib.UnsupportedError, match="CosmologyCalculator"):
        PowerSpectrum(hmcode).get_pk2d(cosmo)


@pytest.mark.parametrize("option", ["linear", "approximate_neutrinos", "logT_AGN"])
def test_text_is_not_taken_for_a_setting(hmcode, option):
    with pytest.raises(emulib.ParameterError, match=option):
        PowerSpectrum(hmcode, **{option: "False"})


def test_none_in_extra_parameters_is_a_setting_left_out():
    names = "halofit_version HMCode_A_baryon HMCode_eta_baryon HMCode_logT_AGN kmax lmax"
    unset = for_camb(**dict.fromkeys([*names.split(), "dark_energy_model"]))
    found, expected = (
        cosmology(None, **each).nonlin_matter_power(1.0, 1.0) for each in (unset, {})
    )
    assert found == expected


def test_feedback_for_camb_without_a_recipe_is_on_with_a_warning():
    with pytest.warns(UserWarning, match="CAMB would ignore it"):
        found = cosmology(None, **for_camb(HMCode_logT_AGN=8.0)).nonlin_matter_power(5.0, 1.0)
    assert found == cosmology(None, 8.0).nonlin_matter_power(5.0, 1.0)
