"""The adapter in the place of Cobaya's CAMB: only the theory's name differs between the runs."""

import sys

import numpy as np
import pytest
from cobaya import LoggedError, get_model
from cobaya.theory import Theory

import emulib
from emulib_backends.simulators import CAMB

NAME = "emulib.interfaces.cobaya.MatterPowerTheory"
BACKGROUND = {"H0": 68.0, "ombh2": 0.0224, "omch2": 0.12}
PRIMORDIAL = {"ns": 0.965, "As": 2.1e-9}
Z = [0.0, 0.5, 1.0, 2.0]
GRID = {"Pk_grid": {"z": Z, "k_max": 5}}
PPF = {"dark_energy_model": "ppf"}


def build(theory, needs, params=None, derived=(), **block):
    """A parameter that is None is left out. `needs` are requirements, or a likelihood's block."""
    likelihood = needs if "class" in needs else {"external": lambda _self: 0.0, "requires": needs}
    params = {name: v for name, v in (BACKGROUND | (params or {})).items() if v is not None}
    info = {"likelihood": {"like": likelihood}, "theory": {theory: block}}
    return get_model(info | {"params": params | dict.fromkeys(derived)}, stop_at_error=True)


def evaluated(*arguments, **keywords):
    model = build(*arguments, **keywords)
    assert model.loglike({}, return_derived=False) == 0
    return model.provider


def uniform(low, high):
    return {"prior": {"min": low, "max": high}}


@pytest.fixture
def no_camb(monkeypatch):
    monkeypatch.setitem(sys.modules, "camb", None)


@pytest.mark.parametrize(
    ("params", "extra"),
    [
        ({}, {}),
        ({"mnu": 0, "omegak": 0.08, "nnu": 3.8}, {}),
        ({"mnu": 0.5, "omk": -0.08, "w": -0.7, "wa": -0.9}, PPF | {"num_massive_neutrinos": 3}),
        ({"mnu": 0.1, "nnu": 2.7}, {"neutrino_hierarchy": "normal"}),
        ({}, {"mnu": 0.3, "num_massive_neutrinos": 3, "w": -1.2}),
        ({"H0": None, "cosmomc_theta": 0.0104, "w": -0.9}, {"theta_H0_range": [40, 100]}),
        ({"H0": None, "thetastar": 0.0104, "omk": 0.01}, {}),
        # The spectrum's physics is no obstacle, and CAMB computes what the formulae lack.
        ({"yhe": 0.3, "nrun": 0.02}, {"pivot_scalar": 0.002, "HMCode_A_baryon": 2.5}),
        ({"mnu": 0.12}, {"neutrino_hierarchy": "inverted"}),
        ({"H0": None, "cosmomc_theta": 0.0104, "TCMB": 2.9}, {"num_massive_neutrinos": 2}),
        ({"nnu": 3.4, "meffsterile": 0.3}, {"Recomb.RECFAST_fudge": 1.5}),
    ],
)
def test_the_background_and_its_parameters_are_cambs(params, extra):
    z, pairs = [1100, 0.0, 0.01, 0.5, 3.0], [(0.5, 2.0), (0.0, 1.0)]
    products = ("Hubble", "comoving_radial_distance", "angular_diameter_distance", "Omega_b")
    products += ("Omega_cdm",)
    needs = {name: {"z": z} for name in products} | {"Omega_nu_massive": {"z": z}}
    needs["angular_diameter_distance_2"] = {"z_pairs": pairs}
    derived = ["omegam", "omegab", "omegac", "omeganu", "omnuh2", "omegal", "age", "rdrag", "N_eff"]
    derived += ["zstar", "zrei", "H0" if "H0" in params else "thetastar"]
    derived += ["yheused", "YpBBN", "DH"] * ("yhe" not in params)

    def results(theory):
        model = build(
            theory, needs, params | {"tau": 0.06, "Alens": 1.1}, derived, extra_args=extra
        )
        found, provider = model.loglikes({}, as_dict=True)[1], model.provider
        found |= {name: getattr(provider, f"get_{name}")(z) for name in products}
        found["per Mpc"] = provider.get_Hubble(0.5, units="1/Mpc")
        found["pairs"] = provider.get_angular_diameter_distance_2([*pairs, (2.0, 0.5)])
        return found, provider.get_Omega_nu_massive(z)

    (ours, our_neutrinos), (theirs, their_neutrinos) = results(NAME), results("camb")
    for name, expected in theirs.items():
        assert np.shape(ours[name]) == np.shape(expected)
        np.testing.assert_allclose(ours[name], expected, rtol=2e-4, err_msg=name)
    np.testing.assert_allclose(our_neutrinos, their_neutrinos, rtol=1e-3)


@pytest.fixture
def bao(tmp_path, monkeypatch):
    folder = tmp_path / "data" / "bao_data"
    folder.mkdir(parents=True)
    (folder / "version.dat").write_text("v99")
    monkeypatch.setenv("COBAYA_PACKAGES_PATH", str(tmp_path))
    rows = ["0.3 7.9 0.15 DV_over_rs", "0.7 17.5 0.3 DM_over_rs", "0.7 20.1 0.5 DH_over_rs"]
    rows += ["2.3 39.2 0.9 DM_over_rs", "2.3 8.6 0.2 DH_over_rs"]
    (folder / "bao.txt").write_text("\n".join(rows))
    return {
        "class": "bao.generic",
        "measurements_file": "bao_data/bao.txt",
        "cov_file": None,
        "invcov_file": None,
    }


def test_bao_needs_no_amplitude_and_is_cambs_inside_the_domain_and_outside(bao, caplog):
    ours, theirs = (build(theory, bao, {"H0": uniform(20, 100)}) for theory in (NAME, "camb"))
    assert "CAMB will compute those points" in caplog.text
    for H0 in (60, 52):
        assert ours.loglike([H0])[0] == pytest.approx(theirs.loglike([H0])[0], rel=0.005)
    ours.close()
    assert "answered 1 of 2 points; outside its domain and computed by CAMB: 1 for h" in caplog.text


def test_the_expansion_has_no_domain_and_needs_no_camb(no_camb, caplog):
    model = build(NAME, {"Hubble": {"z": [0]}}, {"H0": uniform(20, 100)})
    model.loglike([25])
    assert model.provider.get_Hubble(0) == pytest.approx(25)
    assert "outside" not in caplog.text


def test_bao_theta_and_spectra_run_without_camb(no_camb, bao):
    model = build(NAME, bao, PRIMORDIAL | {"H0": None, "cosmomc_theta": 0.0104}, ["H0", "sigma8"])
    model.add_requirements(GRID)
    log_likelihood, (H0, sigma8, _) = model.loglike({})
    assert np.isfinite(log_likelihood)
    cosmology = BACKGROUND | PRIMORDIAL | {"H0": H0, "mnu": 0.06, "mass_split": "single"}
    hmcode = emulib.load("hmcode")
    assert sigma8 == pytest.approx(hmcode.derived(**cosmology)["sigma8"])
    k, z, power = model.provider.get_Pk_grid()
    np.testing.assert_allclose(power, hmcode.power(k, z, **cosmology), rtol=1e-6)


def test_an_angle_that_no_H0_gives_is_rejected_as_by_camb():
    params = {"H0": None, "cosmomc_theta": uniform(0.005, 0.1)}
    for theory in (NAME, "camb"):
        model = build(
            theory, {"Hubble": {"z": [0]}}, params, extra_args={"theta_H0_range": [60, 80]}
        )
        for component in model.components:
            component.stop_at_error = False
        assert [model.loglike([theta])[0] for theta in (0.0104, 0.01, 0.09)] == [
            0,
            -np.inf,
            -np.inf,
        ]


def test_every_spectrum_is_cambs_with_its_default_neutrinos():
    pairs = [(field, field) for field in ("delta_tot", "delta_nonu", "Weyl")]
    crossed = [*pairs, ("delta_nonu", "Weyl"), ("delta_tot", "delta_nonu")]
    z = np.linspace(0, 2, 9)
    needs = {"Pk_interpolator": {"z": z, "k_max": 15, "nonlinear": (False, True)}}
    needs["Pk_interpolator"]["vars_pairs"] = crossed
    needs |= {"fsigma8": {"z": Z}, "sigma_R": {"z": Z, "R": [2, 12], "vars_pairs": pairs[:2]}}

    def results(theory):
        provider, k = evaluated(theory, needs, PRIMORDIAL | {"mnu": 0.3}), np.geomspace(2e-3, 3, 40)
        found = [provider.get_Pk_interpolator().P(0, [5e-5, 0.68e-4])]
        found += [provider.get_fsigma8(Z), *(provider.get_sigma_R(pair)[2] for pair in pairs[:2])]
        for nonlinear in (False, True):
            found += [provider.get_Pk_interpolator(pair, nonlinear).P(Z, k) for pair in crossed]
        return found

    for ours, theirs in zip(results(NAME), results("camb"), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0.005)


@pytest.mark.parametrize(
    ("version", "params", "model", "own"),
    [
        ("takahashi", {}, "halofit", {}),
        ("mead", {}, "hmcode2016", {}),
        ("mead2016", {"HMCode_A_baryon": 2.5}, "hmcode2016", {"A_baryon": 2.5}),
        ("mead2020_feedback", {}, "hmcode", {"logT_AGN": 7.8}),
    ],
)
def test_the_recipe_chooses_the_model(version, params, model, own):
    provider = evaluated(NAME, GRID, PRIMORDIAL | params, extra_args={"halofit_version": version})
    k, z, power = provider.get_Pk_grid()
    cosmology = BACKGROUND | PRIMORDIAL | own | {"mnu": 0.06, "mass_split": "single"}
    np.testing.assert_allclose(power, emulib.load(model).power(k, z, **cosmology), rtol=1e-6)


def test_an_interpolator_reaches_the_redshift_that_was_requested():
    provider = evaluated(NAME, {"Pk_interpolator": {"z": [0, 1000], "k_max": 1}}, PRIMORDIAL)
    z, k = np.geomspace(0.01, 1000, 50), [0.01, 1.0]
    cosmology = BACKGROUND | PRIMORDIAL | {"mnu": 0.06, "mass_split": "single"}
    expected = emulib.load("hmcode").power(k, z, **cosmology)
    np.testing.assert_allclose(provider.get_Pk_interpolator().P(z, k), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("params", "block", "message"),
    [
        ({"omch2": None}, {}, "needs the parameter omch2"),
        ({"H0": None}, {}, "needs the parameter H0"),
        ({"cosmomc_theta": 0.0104}, {}, "set the same thing"),
        ({"As": None}, {}, "the amplitude is As"),
        ({"nrun": 0.01}, {}, "set nrun to 0"),
        ({"HMCode_A_baryon": 2.5}, {}, "'hmcode2016' has"),
        ({}, {"path": "/somewhere/camb"}, "unmodified"),
        ({}, {"external_primordial_pk": True}, "power-law"),
        ({}, {"use_non_linear_ratio": True}, "use_non_linear_ratio"),
        ({}, {"extra_args": {"mass_split": "equal"}}, "no setting mass_split"),
        ({}, {"outside": "ignore"}, "'compute' or 'reject'"),
        ({}, {"extra_args": {"Recomb.RECFAST_fudge": 2}}, "RECFAST_fudge"),
        ({}, {"extra_args": {"neutrino_hierarchy": "inverted"}}, "split as 'inverted'"),
        ({}, {"extra_args": {"halofit_version": "casarini"}}, "choose from mead2020"),
        ({}, {"extra_args": {"halofit_version": "mead"}, "model": "halofit"}, "'hmcode2016'"),
    ],
)
def test_what_it_cannot_follow_is_refused_at_start_up(params, block, message):
    with pytest.raises(LoggedError, match=message):
        build(NAME, GRID, PRIMORDIAL | params, **block)


def test_what_only_camb_knows_is_refused_without_it(no_camb):
    with pytest.raises(LoggedError, match="zstar needs CAMB"):
        build(NAME, {"zstar": None})
    with pytest.raises(LoggedError, match="thetastar needs CAMB"):
        build(NAME, {"rdrag": None}, {"H0": None, "thetastar": 0.0104})


def test_another_theory_keeps_the_background_that_it_offers():
    class Tabulated(Theory):
        params = {"H0": None}  # noqa: RUF012

        def get_Hubble(self, z):
            return 42.0

    needs = {"Hubble": {"z": [0]}, "omegam": None}
    info = {"likelihood": {"like": {"external": lambda _self: 0.0, "requires": needs}}}
    model = get_model(info | {"theory": {NAME: None, "own": Tabulated}, "params": BACKGROUND})
    model.loglike({})
    assert model.provider.get_Hubble(0) == 42
    assert model.provider.get_param("omegam") == pytest.approx(0.3093, abs=1e-4)


def test_a_point_outside_the_domain_is_computed_as_camb_computes_it(caplog):
    needs = {"Pk_interpolator": {"z": Z, "k_max": 20}, "sigma_R": {"z": Z, "R": [8]}}
    needs |= {"fsigma8": {"z": Z}, "rdrag": None, "As": None}
    params = {"H0": uniform(40, 100), "mnu": 0, "ns": 0.965, "sigma8": 0.8}

    def results(theory):
        with build(theory, needs, params, extra_args={"halofit_version": "takahashi"}) as model:
            model.loglike([52])
            provider = model.provider
            power = provider.get_Pk_interpolator().P(Z, np.geomspace(1e-3, 5, 30))
            named = provider.get_param(["rdrag", "As"])
            return power, provider.get_sigma_R()[2], provider.get_fsigma8(Z), named

    for ours, theirs in zip(results(NAME), results("camb"), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0.002)
    assert "answered 0 of 1 points; outside its domain and computed by CAMB: 1 for h" in caplog.text


def test_a_point_that_camb_has_no_answer_for_is_rejected_and_counted(caplog):
    with build(NAME, GRID, PRIMORDIAL | {"w": uniform(-2, 1)}) as model:
        assert model.loglike([0.5])[0] == -np.inf
    assert "rejected: 1 for w0 + wa" in caplog.text


def test_without_camb_a_prior_is_cut_only_on_request(no_camb):
    params = PRIMORDIAL | {"H0": uniform(46, 91)}
    message = r"(?s)About [12]\d% of the prior.*0\.55 to 0\.91.*pip install camb.*outside: reject"
    with pytest.raises(LoggedError, match=message):
        build(NAME, GRID, params)
    assert build(NAME, GRID, params, outside="reject").loglike([50])[0] == -np.inf


def test_a_point_that_the_set_up_did_not_foresee_stops_the_run(no_camb):
    model = build(
        NAME, GRID, PRIMORDIAL | {"H0": {"prior": {"dist": "norm", "loc": 70, "scale": 1}}}
    )
    model.theory[NAME].stop_at_error = False
    with pytest.raises(LoggedError, match="Narrow the prior"):
        model.loglike([50])


def test_a_model_of_simulations_has_no_source_to_run():
    params = {"mnu": 0, "ns": uniform(0.8, 1.0), "S8": 0.8}
    with pytest.raises(LoggedError, match="not a code that emulib can run"):
        build(NAME, GRID, params, model="coyote")


def is_accepted(model):
    for component in model.components:
        component.stop_at_error = False
    return np.isfinite(model.loglike({}, return_derived=False))


@pytest.mark.parametrize(
    ("params", "extra", "accepted"),
    [
        ({"w": -0.6, "wa": 0.7}, PPF, False),
        ({"w": -0.8, "wa": -0.5}, {}, False),
        ({"w": -1.2, "wa": -0.1}, {"dark_energy_model": "fluid"}, False),
        ({"w": -0.8, "wa": -0.5}, PPF, True),
        ({"w": -1.2}, {}, True),
        ({"omch2": 0.0, "ombh2": 0.009, "omk": -0.28}, {}, False),
        ({"omch2": 0.08, "omk": -0.28}, {}, True),
        ({"omch2": 0.09, "omk": -0.65}, {}, False),
        ({"omch2": 0.6, "w": 1.5, "wa": -1.8}, PPF, False),
        ({"omch2": -0.03}, {}, False),
        ({"ombh2": 1e-4}, {}, False),
        ({"nnu": -1}, {}, False),
    ],
)
def test_with_distances_alone_it_rejects_where_camb_does(params, extra, accepted):
    needs = {"angular_diameter_distance": {"z": [0.5, 2]}}
    for theory in (NAME, "camb"):
        assert is_accepted(build(theory, needs, params, extra_args=extra)) == accepted, theory


def test_set_up_says_how_much_of_the_prior_cambs_fluid_rejects(caplog):
    model = build(NAME, GRID, PRIMORDIAL | {"w": -0.9, "wa": uniform(-0.5, 0.3)})
    assert int(caplog.text.split("About ")[1].split("%")[0]) == pytest.approx(50, abs=8)
    assert "dark_energy_model: ppf" in caplog.text
    assert [model.loglike([wa])[0] for wa in (-0.3, 0.1)] == [-np.inf, 0]


def test_distances_take_what_the_model_holds_fixed_and_any_helium_without_camb(no_camb):
    params = {"omk": 0.05, "mnu": 0.2, "yhe": uniform(0.1, 0.4)}
    found = []
    for model in ("coyote", "hmcode"):
        cobaya = build(NAME, {"Hubble": {"z": [1]}}, params, model=model)
        cobaya.loglike([0.35])
        found.append(cobaya.provider.get_Hubble(1))
    cosmology = BACKGROUND | {"omk": 0.05, "mnu": 0.2, "mass_split": "single"}
    np.testing.assert_allclose(found, emulib.load("hmcode").hubble(1, **cosmology))
    with pytest.raises(LoggedError, match="needs CAMB"):
        build(NAME, {"rdrag": None}, params)


@pytest.mark.parametrize("version", [None, "mead2020_feedback"])
def test_feedback_is_on_without_a_recipe_and_set_up_says_that_camb_differs(version, caplog):
    params = PRIMORDIAL | {"HMCode_logT_AGN": 8.0}
    k, z, power = evaluated(
        NAME, GRID, params, extra_args={"halofit_version": version}
    ).get_Pk_grid()
    cosmology = BACKGROUND | PRIMORDIAL | {"mnu": 0.06, "mass_split": "single", "logT_AGN": 8.0}
    np.testing.assert_allclose(power, emulib.load("hmcode").power(k, z, **cosmology), rtol=1e-6)
    assert ("CAMB would ignore it" in caplog.text) == (version is None)


def test_outside_the_domain_camb_stops_at_the_users_kmax_and_keeps_its_transfers(monkeypatch):
    runs, original = [], CAMB.transfer_functions
    monkeypatch.setattr(
        CAMB, "transfer_functions", lambda *a: runs.append(a[0].kmax) or original(*a)
    )
    needs = {"Pk_interpolator": {"z": np.linspace(0, 1, 8), "k_max": 2}}
    params = {"H0": 51.0, "mnu": 0, "As": 2e-9, "ns": uniform(0.9, 1.1), "HMCode_logT_AGN": 7.9}
    extra = {"halofit_version": "mead2020_feedback"}
    ours, theirs = (build(theory, needs, params, extra_args=extra) for theory in (NAME, "camb"))
    k = [5e-5, 0.01, 0.3, 2]
    for ns in (0.92, 1.05):
        ours.loglike([ns]), theirs.loglike([ns])
        found, expected = (m.provider.get_Pk_interpolator().P([0, 0.5], k) for m in (ours, theirs))
        np.testing.assert_allclose(found[:, 1:], expected[:, 1:], rtol=0.002)
        np.testing.assert_allclose(found[:, 0], expected[:, 0], rtol=0.01)
    assert runs == [2]
    assert ours.provider.get_Pk_interpolator().kmax >= 50
