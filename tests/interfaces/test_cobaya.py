import numpy as np
import pytest
from cobaya import LoggedError, get_model, run
from cobaya.bib import get_bib_info
from cobaya.likelihood import Likelihood
from cobaya.theory import Theory

import emulib

NAME = "emulib.interfaces.cobaya.MatterPowerTheory"
PARAMS = {"H0": 68.0, "ombh2": 0.0224, "omch2": 0.12, "ns": 0.965, "As": 2.1e-9, "mnu": 0.06}
THREE = {"num_massive_neutrinos": 3}
Z = [0.0, 0.5, 1.0]
GRID = {"Pk_grid": {"z": Z, "k_max": 5}}
DISTANCES = {"comoving_radial_distance": {"z": Z}}


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


def description(needs=GRID, params=None, camb=THREE, **options):
    """Cobaya's input. A parameter set to None is left out, and so is CAMB with `camb=None`."""

    class Flat(Likelihood):
        def get_requirements(self):
            return needs if camb is None else needs | DISTANCES

        def logp(self, **_):
            return 0.0

    theory = {NAME: options, "camb": {"extra_args": camb}}
    if camb is None:
        theory = {NAME: options | {"extra_args": THREE}}
    params = {name: value for name, value in (PARAMS | (params or {})).items() if value is not None}
    return {"likelihood": {"flat": Flat}, "theory": theory, "params": params}


def build(*arguments, **keywords):
    return get_model(description(*arguments, **keywords))


def evaluated(*arguments, **keywords):
    model = build(*arguments, **keywords)
    assert model.loglike({}, return_derived=False) == 0
    return model.provider


def uniform(low, high, **more):
    return {"prior": {"min": low, "max": high}, **more}


def test_spectra_come_from_emulib_and_camb_computes_only_the_background(hmcode):
    provider = evaluated(GRID | {"sigma8_z": {"z": Z}, "fsigma8": {"z": Z}, "sigma8": None})
    k, z, power = provider.get_Pk_grid()
    np.testing.assert_allclose(power, hmcode.power(k, z, **PARAMS), rtol=1e-5)
    assert provider.get_comoving_radial_distance(1.0) == pytest.approx(3390, rel=0.01)
    assert not provider.model.theory["camb"].needs_perts


def test_every_product_agrees_with_cobayas_camb():
    fields = [("delta_tot", "delta_tot"), ("delta_nonu", "delta_nonu")]
    needs = {
        "Pk_interpolator": {
            "z": [0, 0.3, 0.6, 1],
            "k_max": 2,
            "nonlinear": False,
            "vars_pairs": fields,
        }
    }
    needs |= {"sigma8_z": {"z": Z}, "fsigma8": {"z": Z}, "sigma8": None}
    needs |= {"sigma_R": {"z": Z[::-1], "R": [30, 2, 8], "k_max": 5, "vars_pairs": fields}}
    info = description(
        needs, {"mnu": 0.3, "w": -0.9, "wa": -0.3}, THREE | {"dark_energy_model": "ppf"}
    )
    ours, theirs = get_model(info), get_model(info | {"theory": {"camb": info["theory"]["camb"]}})

    def products(model):
        model.loglike({})
        provider, k = model.provider, np.geomspace(1e-3, 1, 30)
        spectra = [
            provider.get_Pk_interpolator(pair, nonlinear=False).P(Z, k).ravel() for pair in fields
        ]
        amplitudes = [
            provider.get_sigma8_z(Z),
            provider.get_fsigma8(Z),
            [provider.get_param("sigma8")],
        ]
        sigmas = [np.ravel(part) for pair in fields for part in provider.get_sigma_R(pair)]
        return np.concatenate([*spectra, *amplitudes, *sigmas])

    np.testing.assert_allclose(products(ours), products(theirs), rtol=0.005)
    assert not ours.theory["camb"].needs_perts


def test_requirements_for_sigma_R_are_merged(hmcode):
    model = build({"sigma_R": {"z": [1], "R": 8 / 0.68}}, camb=None)
    model.add_requirements({"sigma_R": {"z": [0], "R": [2]}})
    model.loglike({})
    z, radii, sigma = model.provider.get_sigma_R()
    assert (z.tolist(), radii.tolist()) == ([0, 1], [2, 8 / 0.68])
    np.testing.assert_allclose(sigma[:, 1], hmcode.sigma8(z, **PARAMS), rtol=2e-3)


def test_a_sigma_R_that_leans_on_the_tails_comes_only_on_request():
    needs = {"sigma_R": {"z": [0], "R": [0.002]}}
    with pytest.raises(LoggedError, match="leans on the tails"):
        evaluated(needs, camb=None).get_sigma_R()
    assert evaluated(needs, camb=None, extrapolate=True).get_sigma_R()[2] > 5


def test_what_provides_leaves_out_comes_from_camb():
    model = build(GRID | {"fsigma8": {"z": Z}}, provides=["Pk_grid"])
    assert model.provider.requirement_providers["fsigma8"] is model.theory["camb"]


@pytest.mark.parametrize(
    ("params", "extra", "feedback"),
    [
        ({"w": -0.8, "wa": -0.5, "HMCode_logT_AGN": 8.0}, {}, 8.0),
        (
            {"mnu": None, "ns": None},
            {"w": -0.8, "wa": -0.5, "mnu": 0.2, "ns": 0.9, "HMCode_logT_AGN": 7.6},
            7.6,
        ),
        ({"H0": None}, {"H0": 72.0, "halofit_version": "mead2020_feedback"}, 7.8),
        ({"H0": None, "cosmomc_theta": 0.0104, "w": -1.1}, {}, None),
        ({"ombh2": None, "omegabh2": 0.021, "mnu": None, "nnu": 3.046, "omk": 0}, {}, None),
        (
            {"omch2": "lambda om: om * 0.68**2 - 0.023", "om": {"value": 0.35, "drop": True}},
            {},
            None,
        ),
    ],
)
def test_distances_and_spectra_share_one_cosmology(hmcode, params, extra, feedback):
    provider = evaluated(
        GRID | {"CAMBdata": None}, params, THREE | {"dark_energy_model": "ppf"} | extra
    )
    used = provider.get_CAMBdata().Params
    cosmology = {
        "H0": used.H0,
        "ombh2": used.ombh2,
        "Omega_m": used.omegam,
        "nnu": used.N_eff,
        "mnu": used.omnuh2 * 93.03,
    }
    cosmology |= {
        "w0": used.DarkEnergy.w,
        "wa": used.DarkEnergy.wa,
        "ns": used.InitPower.ns,
        "As": used.InitPower.As,
    }
    k, z, power = provider.get_Pk_grid()
    np.testing.assert_allclose(power, hmcode.power(k, z, logT_AGN=feedback, **cosmology), rtol=1e-4)


def test_a_new_point_gives_a_new_spectrum_and_an_old_one_its_own(hmcode):
    model = build(params={"H0": None, "cosmomc_theta": uniform(0.0103, 0.0105)})
    for theta in (0.0103, 0.0105, 0.0103):
        model.loglike([theta])
        k, z, power = model.provider.get_Pk_grid()
        expected = hmcode.power(k, z, **PARAMS | {"H0": model.provider.get_param("H0")})
        np.testing.assert_allclose(power, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("params", "extra", "message"),
    [
        ({"omk": 0.01}, THREE, "set omk to 0"),
        ({"omegak": uniform(-0.1, 0.1)}, THREE, "set omegak to 0"),
        ({}, THREE | {"omk": 0.01}, "set omk to 0"),
        ({"nnu": 3.05}, THREE, "set nnu to 3.044"),
        ({"nnu": uniform(2, 4)}, THREE, "set nnu to 3.044"),
        ({}, THREE | {"nrun": 0.01}, "set nrun to 0"),
        ({}, THREE | {"pivot_scalar": 0.002}, "set pivot_scalar to 0.05"),
        ({"HMCode_A_baryon": 2.5}, THREE, "HMCode_A_baryon"),
        ({}, {}, "num_massive_neutrinos: 3"),
        ({"mnu": None}, {}, "num_massive_neutrinos: 3"),
        ({}, THREE | {"neutrino_hierarchy": "normal"}, "approximate_neutrinos"),
        ({}, THREE | {"dark_energy_model": "AxionEffectiveFluid"}, "dark_energy_model"),
        ({}, THREE | {"scalar_initial_condition": "initial_iso_CDM"}, "scalar_initial_condition"),
        (
            {"w0": -0.9, "other": {"derived": "lambda w0: w0"}, "wa": "lambda w0: w0 / 10"},
            THREE,
            "call it w,",
        ),
        ({"w": -0.9}, THREE | {"w": -1.0}, "both a parameter and in extra_args"),
        ({"S8": 0.8}, THREE, "set the same thing"),
        ({"ns": None}, THREE, "also needs: ns"),
        ({}, THREE | {"halofit_version": "takahashi"}, "asks for takahashi"),
        ({}, THREE | {"halofit_version": "mead"}, "is that of mead2020"),
        ({"HMCode_logT_AGN": 8}, THREE | {"halofit_version": "mead2020"}, "has no feedback"),
        ({}, THREE | {"HMCode_wiggle_max_fnu": 1.0}, "HMCode_wiggle_max_fnu"),
        ({"YHe": 0.3}, THREE, "set YHe to 0.245"),
        ({}, THREE | {"Do21cm": True}, "Do21cm"),
        ({}, THREE | {"Recomb.RECFAST_fudge": 2}, "RECFAST_fudge"),
        ({}, {"num_massive_neutrinos": 2}, "among 2"),
        ({"N_eff": 3.5, "ns": "lambda N_eff: N_eff / 3.6"}, THREE, "call it nnu"),
    ],
)
def test_a_cosmology_that_the_model_cannot_follow_is_refused_at_start_up(params, extra, message):
    with pytest.raises(LoggedError, match=message):
        build(params=params, camb=extra, model="hmcode@1")


def test_beside_camb_the_recipe_and_the_neutrinos_are_cambs_and_so_is_the_background():
    needs = GRID | {"rdrag": None, "omegam": None}
    provider = evaluated(needs, {"mnu": None, "omk": 0.02}, {"halofit_version": "takahashi"})
    k, z, power = provider.get_Pk_grid()
    expected = emulib.load("halofit").power(k, z, omk=0.02, mass_split="single", **PARAMS)
    np.testing.assert_allclose(power, expected, rtol=1e-5)
    for name in ("rdrag", "omegam", "comoving_radial_distance"):
        assert provider.requirement_providers[name] is provider.model.theory["camb"]
    with pytest.raises(LoggedError, match="move nnu to its extra_args"):
        build(extra_args={"nnu": 3.2})


@pytest.mark.parametrize(
    ("needs", "params", "message"),
    [
        ({"Pk_grid": {"z": Z, "k_max": 1, "nonlinear": False}}, {}, "has no linear spectrum"),
        ({"Pk_grid": {"z": Z, "k_max": 1, "vars_pairs": ("Weyl", "Weyl")}}, {}, "spectrum of Weyl"),
        ({"Pk_grid": {"z": [6], "k_max": 1}}, {}, "z=6 is outside 0 to 4"),
        ({"Pk_grid": {"z": Z, "k_max": 15}}, {}, "extrapolate: true"),
        ({"Pk_grid": {"z": Z}}, {}, "needs k_max"),
        ({"Pk_grid": {"z": Z, "k_max": 1, "k_hunit": True}}, {}, "remove k_hunit"),
        ({"fsigma8": {"z": Z}}, {}, "has no fsigma8"),
        (GRID | {"As": None}, {}, "can't derive As"),
        (GRID, {"mnu": 0.06}, "set mnu to 0"),
        (GRID, {"HMCode_logT_AGN": 7.8}, "remove HMCode_logT_AGN"),
    ],
)
def test_what_a_smaller_model_lacks_is_refused_at_start_up(needs, params, message):
    with pytest.raises(LoggedError, match=message):
        build(needs, {"As": None, "S8": 0.8, "mnu": 0} | params, model="coyote")


def test_a_smaller_model_serves_what_it_has_with_tails_on_request():
    cosmology = {"As": None, "S8": 0.8, "mnu": 0}
    provider = evaluated(
        {"Pk_grid": {"z": Z, "k_max": 15}}, cosmology, {}, model="coyote", extrapolate=True
    )
    k, z, power = provider.get_Pk_grid()
    assert k[0] <= 1e-5
    assert k[-1] >= 15
    given = {name: value for name, value in (PARAMS | cosmology).items() if value is not None}
    np.testing.assert_allclose(
        power, emulib.load("coyote").power(k, z, extrapolate=True, **given), rtol=1e-5
    )


def test_the_user_may_accept_another_split_of_the_neutrinos_or_an_unknown_setting():
    evaluated(camb={"neutrino_hierarchy": "inverted"}, approximate_neutrinos=True)
    evaluated(camb=THREE | {"Evolve_baryon_cs": True}, ignore=["Evolve_baryon_cs"])
    evaluated(camb=THREE | {"halofit_version": "takahashi"}, ignore="halofit_version")


def test_settings_that_leave_the_spectrum_alone_pass(hmcode):
    act = {"kmax": 10, "k_per_logint": 130, "nonlinear": True, "lens_potential_accuracy": 8}
    act |= {"lAccuracyBoost": 1.2, "min_l_logl_sampling": 6000, "DoLateRadTruncation": False}
    usual = {"halofit_version": "mead2020", "scalar_initial_condition": "initial_adiabatic"}
    k, z, power = evaluated(params={"tau": 0.06}, camb=THREE | act | usual).get_Pk_grid()
    np.testing.assert_allclose(power, hmcode.power(k, z, **PARAMS), rtol=1e-5)


def test_a_later_requirement_can_turn_cambs_perturbations_on():
    model = build(params={"mnu": 0}, camb={"kmax": 1}, provides=["Pk_grid"])
    model.add_requirements({"sigma8_z": {"z": [0]}})
    model.loglike({})
    assert model.provider.get_sigma8_z(0) == pytest.approx(0.82, abs=0.02)


def test_another_recipe_is_refused_only_where_the_non_linear_spectrum_is_used():
    needs = {"Pk_interpolator": {"z": Z, "k_max": 1, "nonlinear": False}}
    provider = evaluated(needs, camb=THREE | {"halofit_version": "casarini"})
    assert provider.get_Pk_interpolator(nonlinear=False).P(0, 0.1) > 0
    with pytest.raises(LoggedError, match="asks for casarini"):
        provider.get_Pk_interpolator()


def test_a_non_linear_ratio_from_another_theory_is_not_missed():
    info = description()
    info["theory"]["camb"]["use_non_linear_ratio"] = True
    with pytest.raises(LoggedError, match="use_non_linear_ratio"):
        get_model(info)


def test_a_choice_that_the_model_lacks_is_refused():
    with pytest.raises(LoggedError, match="not the model's own"):
        build(choices={"wind": "on"})


def test_what_camb_gets_from_another_theory_is_not_missed():
    class Quintessence(Theory):
        def get_requirements(self):
            return ["ns"]

        def get_can_provide_params(self):
            return ["w"]

    info = description()
    info["theory"]["camb"]["requires"] = ["w"]
    info["theory"]["quintessence"] = Quintessence
    with pytest.raises(LoggedError, match="setting w may change"):
        get_model(info)


@pytest.mark.parametrize("option", ["extrapolate", "approximate_neutrinos"])
def test_text_is_not_taken_for_true(option):
    with pytest.raises(AttributeError, match="should be True or False"):
        build(**{option: "False"})


def test_cobaya_bib_gives_the_papers_of_the_chosen_model():
    descriptions, entries = get_bib_info({"theory": {NAME: {"model": "semps"}}})
    assert "Mohammed and Verma" in descriptions["theory"][NAME]
    assert "Mead" not in descriptions["theory"][NAME]
    for model in ("hmcode", "halofit", "hmcode2016", "coyote", "semps"):
        for paper in emulib.load_card(model).citations:
            assert paper.split()[0].strip(",") in entries["theory"][NAME]


def test_camb_is_not_left_with_another_amplitude():
    with pytest.raises(LoggedError, match="sample As or sigma8"):
        build(GRID | {"Cl": {"tt": 100}}, {"As": None, "S8": 0.8})


def test_class_is_refused_as_it_would_not_share_the_cosmology():
    pytest.importorskip("classy")
    info = description(camb=None)
    info["theory"]["classy"] = None
    with pytest.raises(LoggedError, match="use camb"):
        get_model(info)


@pytest.mark.parametrize(
    ("amplitude", "ours"),
    [
        (
            {"As": "lambda logA: 1e-10 * np.exp(logA)", "logA": {"value": 3.0, "drop": True}},
            {"logA": 3.0},
        ),
        ({"As": None, "S8": 0.78}, {"S8": 0.78}),
        ({"As": None, "sigma8_input": 0.75}, {"sigma8": 0.75}),
    ],
)
def test_any_amplitude_can_be_sampled_and_the_others_derived(hmcode, amplitude, ours):
    info = description(params=amplitude)
    wanted = [name for name in ("As", "logA", "S8", "sigma8") if name not in info["params"]]
    info["params"] |= dict.fromkeys(wanted)
    found = get_model(info).loglikes({}, as_dict=True)[1]
    expected = hmcode.derived(**{name: PARAMS[name] for name in PARAMS if name != "As"}, **ours)
    assert {name: found[name] for name in wanted} == pytest.approx(
        {name: expected[name] for name in wanted}, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("z", [[4.0, 0.0, 1.0], [2.0]])
def test_histories_follow_the_callers_redshifts_and_a_derived_sigma8_is_todays(hmcode, z):
    needs = {
        "Pk_grid": {"z": z, "k_max": 1},
        "sigma8_z": {"z": z},
        "fsigma8": {"z": z},
        "sigma8": None,
    }
    provider = evaluated(needs)
    np.testing.assert_allclose(
        provider.get_sigma8_z(z), [hmcode.sigma8(at, **PARAMS) for at in z], rtol=1e-5
    )
    np.testing.assert_allclose(
        provider.get_fsigma8(z), [hmcode.fsigma8(at, **PARAMS) for at in z], rtol=1e-5
    )
    assert provider.get_param("sigma8") == pytest.approx(hmcode.sigma8(0, **PARAMS))
    k, nodes, power = provider.get_Pk_grid()
    assert nodes.tolist() == sorted(z)
    np.testing.assert_allclose(power, [hmcode.power(k, at, **PARAMS) for at in nodes], rtol=1e-5)


def test_an_interpolator_for_one_redshift_works_without_camb_and_has_our_tails(hmcode):
    provider = evaluated({"Pk_interpolator": {"z": 0.2, "k_max": 1}}, camb=None)
    k = np.geomspace(1e-6, 3000, 300)
    interpolator = provider.get_Pk_interpolator(extrap_kmin=1e-6, extrap_kmax=3000)
    np.testing.assert_allclose(
        interpolator.P(0.2, k), hmcode.power(k, 0.2, extrapolate=True, **PARAMS), rtol=3e-4
    )
    with pytest.raises(LoggedError, match="Not possible to extrapolate"):
        provider.get_Pk_interpolator().P(0.2, 100.0)


def test_the_spectrum_does_not_depend_on_where_the_request_ends():
    short, long = (
        evaluated({"Pk_interpolator": {"z": Z, "k_max": end}}, camb=None) for end in (1, 50)
    )
    assert short.get_Pk_interpolator().P(0, 1.0) == long.get_Pk_interpolator().P(0, 1.0)


def test_linear_and_non_linear_spectra_agree_on_large_scales():
    provider = evaluated(
        {"Pk_interpolator": {"z": Z, "k_max": 1, "nonlinear": (False, True)}}, camb=None
    )
    linear, nonlinear = (
        provider.get_Pk_interpolator(nonlinear=kind).P(0, [0.005, 1]) for kind in (False, True)
    )
    assert nonlinear[0] / linear[0] == pytest.approx(1, abs=0.01)
    assert nonlinear[1] / linear[1] > 3


def test_start_up_says_where_the_prior_exceeds_the_domain(caplog):
    build(params={"H0": uniform(46, 91), "ns": uniform(0.9, 1.1001)})
    assert "h=0." in caplog.text
    assert "ns=1.1001 is outside 0.84 to 1.1" in caplog.text
    assert int(caplog.text.split("About ")[1].split("%")[0]) == pytest.approx(20, abs=5)


def test_a_prior_inside_the_domain_gets_no_warning(caplog):
    info = description(params={"w": uniform(-1.2, -0.8), "wa": uniform(-0.5, 0.9)}, camb=None)
    get_model(info | {"prior": {"early": "lambda w, wa: 0 if w + wa < -0.7 else -np.inf"}})
    assert "outside" not in caplog.text


def test_points_outside_the_domain_are_rejected_on_request_and_counted(caplog):
    with build(params={"ns": uniform(0.5, 1.5)}, stop_at_error=True, outside="reject") as model:
        assert [model.loglike([ns], return_derived=False) for ns in (0.6, 0.96, 1.2)] == [
            -np.inf,
            0,
            -np.inf,
        ]
    assert "answered 1 of 3 points; outside its domain and rejected: 2 for ns" in caplog.text


def test_a_chain_stays_in_the_domain_reports_its_rejections_and_resumes(tmp_path, caplog):
    info = description(
        params={"ns": uniform(1.0, 1.2, ref=1.05, proposal=0.05), "sigma8": {"derived": True}},
        camb=None,
        outside="reject",
    )
    info["likelihood"] = {"one": None}
    info |= {"sampler": {"mcmc": {"max_samples": 30, "seed": 1}}, "output": str(tmp_path / "chain")}
    run(info)
    assert "for ns" in caplog.text
    info["sampler"]["mcmc"]["max_samples"] = 60
    chain = run(info, resume=True)[1].products()["sample"]
    assert len(chain) == 60
    assert chain["ns"].max() <= 1.1
