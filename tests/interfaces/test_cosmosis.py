"""`.ci/frameworks` runs these. Those with the standard library need a copy of it."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import emulib
from extended_spectra import extended

cosmosis = pytest.importorskip("cosmosis", reason="CosmoSIS comes from conda-forge")

SECTION = "cosmological_parameters"
VALUES = dict(h0=0.68, omega_m=0.31, omega_b=0.048, n_s=0.965, A_s=2.1e-9, mnu=0.06, w=-0.9)
VALUES |= dict(num_massive_neutrinos=3, omega_k=0.0, tau=0.06)
OURS = dict(h=0.68, Omega_m=0.31, Omega_b=0.048, ns=0.965, As=2.1e-9, mnu=0.06, w0=-0.9)

STAND_IN = """
import numpy as np

def setup(options):
    mode = options.get_string("module_options", "mode", "all")
    return mode, options.get_double("module_options", "zmin", 0.0)

def execute(block, config):
    mode, zmin = config
    block["cosmological_parameters", "A_s"]
    if mode != "background":
        block["growth_parameters", "z"] = np.array([zmin, 3.0])
        block["growth_parameters", "sigma_8"] = np.array([0.75 / (1 + zmin), 0.2])
        block["cosmological_parameters", "sigma_8"] = 0.75 / (1 + zmin)
        block["cosmological_parameters", "S_8"] = 0.76 / (1 + zmin)
    return 0
"""
"""Reads and writes the amplitude as the standard library's CAMB does."""


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


@pytest.fixture
def configuration(tmp_path):
    """Writes the files of a run, and returns its settings. A value of None is left out.

    `before` has the options of the earlier modules. One with a relative `file` is a stand-in.
    """

    sys.modules.pop("camb_interface", None)  # CosmoSIS imports a module by its bare name

    def write(values=None, halos=None, before=None, recfast=None, **options):
        before = {name: dict(entries) for name, entries in (before or {}).items()}
        for entries in before.values():
            entries["file"] = tmp_path / entries.get("file", "camb/camb_interface.py")
            if not entries["file"].exists():
                entries["file"].parent.mkdir(exist_ok=True)
                entries["file"].write_text(STAND_IN)
        module = tmp_path / "emulib_power.py"
        module.write_text("from emulib.interfaces.cosmosis import cleanup, execute, setup\n")
        sections = {SECTION: VALUES | (values or {}), "halo_model_parameters": halos or {}}
        sections["recfast"] = recfast or {}
        with (tmp_path / "values.ini").open("w") as file:
            for section, entries in sections.items():
                lines = [
                    f"{name} = {value}" for name, value in entries.items() if value is not None
                ]
                print(f"[{section}]", *lines, sep="\n", file=file)
        settings = {
            "runtime": {"sampler": "grid", "verbosity": "standard", "root": tmp_path},
            "grid": {"nsample_dimension": 5},
            "output": {"filename": tmp_path / "chain.txt", "format": "text"},
            "pipeline": {
                "modules": " ".join([*before, "emulib"]),
                "values": tmp_path / "values.ini",
                "likelihoods": "",
                "debug": "T",
            },
            "emulib": {"file": module, **options},
            **before,
        }
        return cosmosis.Inifile(
            {key: {k: str(v) for k, v in entries.items()} for key, entries in settings.items()}
        )

    return write


def camb(**options):
    return {"before": {"camb": options}}


def assert_spectrum(block, model, rtol=1e-5, **changes):
    ours = {name: value for name, value in (OURS | changes).items() if value is not None}
    z, k, power = block.get_grid("matter_power_nl", "z", "k_h", "p_k")
    np.testing.assert_allclose(power, model.power(k, z, h_units=True, **ours), rtol=rtol)


def run_once(configuration):
    return cosmosis.LikelihoodPipeline(configuration).run_parameters([])


def test_the_block_gets_spectra_in_h_units_and_growth(hmcode, configuration):
    sections = "matter_power_nl matter_power_lin cdm_baryon_power_lin growth_parameters"
    options = dict(sections=sections, power_spectra="delta_tot delta_nonu", zmax=3, nz=7)
    block = run_once(configuration(halos={"logT_AGN": 8.0}, **options))
    z, k, power = block.get_grid("matter_power_nl", "z", "k_h", "p_k")
    np.testing.assert_array_equal(z, np.linspace(0, 3, 7))
    np.testing.assert_allclose(
        power, hmcode.power(k * 0.68, z, logT_AGN=8.0, **OURS) * 0.68**3, rtol=1e-5
    )
    for section, cold in (("matter_power_lin", False), ("cdm_baryon_power_lin", True)):
        expected = hmcode.linear_power(k * 0.68, z, cold=cold, **OURS) * 0.68**3
        np.testing.assert_allclose(
            block.get_grid(section, "z", "k_h", "p_k")[2], expected, rtol=1e-5
        )
    np.testing.assert_allclose(
        block["growth_parameters", "sigma_8"], hmcode.sigma8(z, **OURS), rtol=1e-5
    )
    np.testing.assert_allclose(
        block["growth_parameters", "fsigma_8"], hmcode.fsigma8(z, **OURS), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("values", "ours"),
    [
        ({"sigma_8": 0.7}, {"As": None, "sigma8": 0.7}),
        ({"A_s": None, "S_8": 0.7}, {"As": None, "S8": 0.7}),
        ({"sigma8_input": 0.7}, {"As": None, "sigma8": 0.7}),
        ({"S_8_input": 0.7}, {"As": None, "S8": 0.7}),
        ({"A_s": None, "A_s_1e9": 1.9}, {"As": 1.9e-9}),
        ({"mnu": None, "omnuh2": 0.002}, {"mnu": 0.002 * 93.03}),
        ({"omega_m": None, "omega_lambda": 0.72}, {"Omega_m": 0.28}),
        ({"omega_b": None, "baryon_fraction": 0.15}, {"Omega_b": 0.15 * 0.31}),
        ({"A_s": None, "log1e10As": 3.0}, {"As": None, "logA": 3.0}),
        (
            {"h0": None, "hubble": 68.0, "omega_m": None, "omega_c": 0.25},
            {"Omega_m": None, "omch2": 0.25 * 0.68**2},
        ),
        ({"hubble": 68.0, "ombh2": 0.048 * 0.68**2, "ommh2": 0.31 * 0.68**2, "nnu": 3.044}, {}),
    ],
)
def test_every_spelling_is_read_and_sigma_8_is_todays(hmcode, configuration, values, ours):
    block = run_once(configuration(values, zmin=2, nz=4))
    ours = {name: value for name, value in (OURS | ours).items() if value is not None}
    z, k, power = block.get_grid("matter_power_nl", "z", "k_h", "p_k")
    np.testing.assert_allclose(power, hmcode.power(k, z, h_units=True, **ours), rtol=1e-5)
    assert block[SECTION, "sigma_8"] == pytest.approx(hmcode.sigma8(0, **ours))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"values": {"omega_k": "-0.1 0.0 0.1"}}, "set omega_k to 0"),
        ({"values": {"nnu": 3.2}}, "set nnu to 3.044"),
        ({"values": {"num_massive_neutrinos": None}}, "num_massive_neutrinos = 3"),
        ({"values": {"w": None, "w0": -0.9}}, "call it w"),
        ({"values": {"logT_AGN": 8.0}}, "move it to"),
        ({"halos": {"A": 2.5}}, "HMcode-2016"),
        ({"values": {"N_eff": 3.5}}, "call it nnu"),
        ({"values": {"N_ur": 1.0}}, "set nnu to 3.044"),
        ({"values": {"omega_k": None, "omega_lambda": 0.6}}, "has no curvature"),
        ({"halos": {"log10_T_AGN": 8.0}}, "set logt_agn"),
        (camb(use_tabulated_w="T"), "use_tabulated_w"),
        (camb(neutrino_hierarchy="normal"), "split as 'normal'"),
        (camb(halofit_version="takahashi"), "asks for takahashi"),
        (camb(halofit_version="mead2020") | {"halos": {"logT_AGN": 8.0}}, "has no feedback"),
        (camb(halofit_version="mead2020") | {"model": "coyote"}, "none of CAMB's"),
        (camb() | {"values": {"S_8": 0.8}}, "call it s_8_input"),
        (camb(file="class/class_interface.py") | {"values": {"sigma_8": 0.8}}, "sigma_8_input"),
        (camb(Min_kh_nonlinear=0.5), "min_kh_nonlinear"),
        ({"recfast": {"RECFAST_fudge": 2.0}}, "standard recombination"),
        ({"values": {"massless_nu": 0.046}}, "in its place, set nnu"),
        (camb(class_non_linear="halofit"), "asks for takahashi"),
        (camb(class_Omega_dcdmdr=0.1), "class_omega_dcdmdr may change"),
        (camb(file="isitgr/camb_interface.py"), "modified gravity"),
        (camb(file="owls/owls_interface.py"), "put it later"),
        ({"logT_AGN": 8.0}, "no option logt_agn"),
        ({"mode": "power", "modle": "nbody"}, "no option modle"),
        ({"kmax": 500}, "extrapolate = T"),
        ({"zmax": 6}, "outside 0 to 5"),
        ({"nz": 1}, "do not make a grid"),
        ({"sections": "cmb_cl"}, "can't have cmb_cl"),
        ({"mode": "cmb"}, "no spectra of the CMB"),
        ({"mode": "cmb", "sections": "distances"}, "no spectra of the CMB"),
        ({"mode": "background", "sections": "matter_power_nl"}, "mode = background asks for other"),
        ({"power_spectra": "delta_tot weyl", "sections": "matter_power_nl"}, "weyl asks for other"),
        ({"nonlinear": "none", "sections": "matter_power_nl"}, "nonlinear = none asks for other"),
        ({"mode": "power", "kmax": 500}, "extrapolate = T"),
        ({"mode": "power", "power_spectra": "delta_nu"}, "can't have delta_nu"),
        ({"mode": "power", "use_tabulated_w": "T"}, "use_tabulated_w"),
        ({"outside": "skip"}, "'compute' or 'reject'"),
        ({"model": "coyote", "sections": "matter_power_lin"}, "no linear spectrum"),
    ],
)
def test_what_the_model_cannot_follow_is_refused_at_start_up(configuration, changes, message):
    with pytest.raises(emulib.EmulibError, match=message):
        cosmosis.LikelihoodPipeline(configuration(**{"model": "hmcode@1"} | changes))


@pytest.mark.parametrize(
    ("options", "halos", "model", "own"),
    [
        (camb(mode="background", halofit_version="takahashi"), {}, "halofit", {}),
        ({"halofit_version": "mead"}, {"A": 2.5}, "hmcode2016", {"A_baryon": 2.5}),
        ({"halofit_version": "takahashi", "ignore": "A"}, {"A": 2.5}, "halofit", {}),
        ({"halofit_version": "takahashi"}, {"A": 2.5, "logT_AGN": 8.0}, "halofit", {}),
    ],
)
def test_the_recipe_chooses_the_model(configuration, options, halos, model, own):
    block = run_once(configuration(halos=halos, nz=4, **options))
    assert_spectrum(block, emulib.load(model), **own)


def test_with_a_mode_it_has_cambs_defaults_and_needs_no_camb(hmcode, configuration, monkeypatch):
    monkeypatch.setitem(sys.modules, "camb", None)
    values = {"mnu": None, "num_massive_neutrinos": None, "omega_k": 0.05}
    block = run_once(configuration(values, mode="power", lmax=2500, AccuracyBoost=1.1))
    ours = OURS | {"mass_split": "single", "omk": 0.05}
    z, k, power = block.get_grid("matter_power_nl", "z", "k_h", "p_k")
    assert (z[-1], k[-1], power.shape) == (3.01, 10, (150, 200))
    expected = hmcode.power(k, z, h_units=True, extrapolate=True, **ours)
    np.testing.assert_allclose(power, expected, rtol=1e-5)
    np.testing.assert_allclose(
        block["distances", "D_A"], hmcode.angular_diameter_distance(z, **ours)
    )
    assert block["distances", "rs_zdrag"] == pytest.approx(hmcode.derived(**ours)["rdrag"])
    last_scattering = hmcode.comoving_distance(1089.9, **ours)
    assert block["distances", "chistar"] == pytest.approx(last_scattering, rel=3e-4)
    with pytest.raises(emulib.BackendError, match="want_chistar = F"):
        run_once(configuration(mode="power", n_logz=100))


def test_tails_and_another_split_of_the_neutrinos_come_on_request(hmcode, configuration):
    options = {"kmin": 1e-5, "kmax": 500, "extrapolate": "T", "approximate_neutrinos": "T", "nz": 4}
    block = run_once(configuration({"num_massive_neutrinos": 2}, **options))
    z, k, power = block.get_grid("matter_power_nl", "z", "k_h", "p_k")
    np.testing.assert_allclose(
        power, hmcode.power(k, z, h_units=True, extrapolate=True, **OURS), rtol=1e-5
    )


def test_it_replaces_an_earlier_spectrum_on_another_grid(configuration):
    pipeline = cosmosis.LikelihoodPipeline(configuration(nz=4, nk=30))
    block = pipeline.build_starting_block([])
    block.put_grid(
        "matter_power_nl", "k_h", np.arange(1.0, 4), "z", np.arange(2.0), "p_k", np.ones((3, 2))
    )
    assert pipeline.modules[0].execute(block) == 0
    assert block.get_grid("matter_power_nl", "z", "k_h", "p_k")[2].shape == (4, 30)


def test_a_run_rejects_points_on_request_and_counts_them(configuration, tmp_path, caplog):
    assert (
        cosmosis.run_cosmosis(configuration({"n_s": "0.92 1.0 1.24"}, nz=4, outside="reject")) == 0
    )
    assert "About 4" in caplog.text
    assert "answered 3 of 5 points; outside its domain and rejected: 2 for ns" in caplog.text
    is_kept = np.isfinite(np.loadtxt(tmp_path / "chain.txt")[:, -1])
    assert is_kept.tolist() == [True, True, True, False, False]


def test_without_camb_a_prior_that_exceeds_the_domain_is_refused(configuration, monkeypatch):
    monkeypatch.setitem(sys.modules, "camb", None)
    with pytest.raises(emulib.SettingError, match=r"(?s)About 4.*0\.84 to 1\.1.*outside = reject"):
        cosmosis.LikelihoodPipeline(configuration({"n_s": "0.92 1.0 1.24"}))


def test_a_point_outside_the_domain_is_computed_and_counted(hmcode, configuration, caplog):
    """Just outside, so that the model at its edge is a check."""
    values, fields = {"h0": 0.91001, "mnu": 0.0}, "delta_tot weyl"
    options = dict(mode="power", halofit_version="takahashi", power_spectra=fields, nz=8)
    pipeline = cosmosis.LikelihoodPipeline(configuration(values, **options))
    computed = pipeline.run_parameters([])
    pipeline.cleanup()
    assert "computed by CAMB: 1 for h" in caplog.text
    emulated = run_once(configuration(values | {"h0": 0.91}, **options))
    assert_same_blocks(computed, emulated, dict.fromkeys(emulated.sections(), 0.01))


def assert_same_blocks(ours, theirs, tolerances):
    """Each name in each of these sections, with a spectrum's compared at the same k."""
    for section, tolerance in tolerances.items():
        assert set(ours.keys(section)) == set(theirs.keys(section))
        for key in theirs.keys(section):
            found, expected = ours[key], theirs[key]
            assert type(found) is type(expected), key
            if key[1] in ("p_k", "t_k"):
                k, their_k = ours[section, "k_h"], theirs[section, "k_h"]
                used = (their_k > 1e-3) & (their_k < 5)
                found = CubicSpline(np.log(k), found, axis=-1)(np.log(their_k[used]))
                expected = expected[..., used]
            if isinstance(expected, str):
                assert found == expected
            elif key[1] != "k_h":
                np.testing.assert_allclose(found, expected, rtol=tolerance, err_msg=str(key))


def test_the_prior_is_checked_where_it_has_omnuh2(configuration, caplog):
    cosmosis.LikelihoodPipeline(configuration({"mnu": None, "omnuh2": "0.001 0.002 0.015"}))
    assert "of the prior lies outside the domain" in caplog.text
    assert "mnu=" in caplog.text


@pytest.mark.parametrize("zmin", [0.0, 0.3])
@pytest.mark.parametrize(
    ("values", "ours"), [({}, {}), ({"S_8_input": 0.7}, {"As": None, "S8": 0.7})]
)
def test_the_amplitude_is_the_users_and_not_cambs_result(hmcode, configuration, zmin, values, ours):
    assert_spectrum(run_once(configuration(values, **camb(zmin=zmin), nz=4)), hmcode, **ours)


def test_a_model_that_cannot_take_A_s_takes_cambs_sigma_8_only_if_it_is_todays(configuration):
    block = run_once(configuration({"mnu": 0.0}, **camb(), model="coyote", nz=4))
    assert_spectrum(block, emulib.load("coyote"), mnu=0, As=None, sigma8=0.75)
    with pytest.raises(emulib.SettingError, match="set CAMB's zmin to 0"):
        run_once(configuration({"mnu": 0.0}, **camb(zmin=0.3), model="coyote"))


def test_a_background_camb_needs_no_A_s_beside_an_amplitude_that_it_lacks(hmcode, configuration):
    values = {"A_s": None, "S_8_input": 0.7}
    block = run_once(configuration(values, **camb(mode="background"), nz=4))
    assert_spectrum(block, hmcode, As=None, S8=0.7)


def test_options_that_leave_the_spectrum_alone_pass(hmcode, configuration):
    options = camb(mode="background", AccuracyBoost=1.1, use_ppf_w="T", class_l_max_scalars=3000)
    options["before"]["camb"]["halofit_version"] = "mead2020_feedback"
    block = run_once(configuration(halos={"logT_AGN": 8.0}, nz=4, kmax=10, **options))
    assert_spectrum(block, hmcode, logT_AGN=8.0)
    with pytest.raises(emulib.ParameterError, match="set logT_AGN"):
        run_once(configuration(nz=4, **options))


@pytest.mark.parametrize(
    "options", [{"ignore": "halofit_version"}, {"sections": "matter_power_lin"}]
)
def test_another_recipe_may_be_left_to_camb(configuration, options):
    block = run_once(configuration(**camb(halofit_version="takahashi"), nz=4, **options))
    assert block.has_section("matter_power_lin")


def test_a_model_with_extensions_gets_their_values(configuration, tmp_path):
    model = extended("omk", "A_baryon", "eta_baryon", "mass_split", "wind")
    model.save(tmp_path / "wide.nc")
    values = dict(ombh2=0.0224, omch2=0.12, omega_m=None, omega_b=None, mnu=0.1, w=None)
    values |= dict(sigma_8=0.8, omega_k=0.02, num_massive_neutrinos=1)
    options = dict(model=tmp_path / "wide.nc", wind="on", nz=4)
    options |= camb(mode="background", halofit_version="mead")
    block = run_once(configuration(values, {"A": 2.5, "eta": 0.7}, **options))
    ours = dict(sigma8=0.8, omk=0.02, A_baryon=2.5, eta_baryon=0.7, mass_split="single", wind="on")
    assert_spectrum(block, model, **dict.fromkeys(OURS) | ours)


def test_sigma_12_is_sigma8_where_h_is_two_thirds(configuration):
    block = run_once(configuration({"h0": 2 / 3}, zmin=1, nz=4))
    assert block[SECTION, "sigma_12"] == pytest.approx(block[SECTION, "sigma_8"], rel=2e-3)


def test_in_cambs_place_it_passes_over_what_camb_does_and_says_so(hmcode, configuration, caplog):
    options = dict(mode="power", halofit_version="mead2020", high_acc_default="T", nz=4, kmin=0.01)
    halos, values = {"A": 2.5, "logT_AGN": 8.0}, {"massless_nu": 0.046, "massive_nu": 3}
    assert_spectrum(run_once(configuration(values, halos, **options)), hmcode)
    assert "would ignore massive_nu, massless_nu, a, logt_agn, high_acc_default" in caplog.text


def test_feedback_is_on_without_a_recipe_and_set_up_says_so(hmcode, configuration, caplog):
    block = run_once(configuration(halos={"logT_AGN": 8.0}, mode="power", nz=4, kmin=0.01))
    assert_spectrum(block, hmcode, logT_AGN=8.0)
    assert "CAMB would ignore it" in caplog.text


@pytest.mark.parametrize(
    ("values", "ppf", "accepted"),
    [
        ({"wa": -0.5}, "F", False),
        ({"wa": -0.5}, "T", True),
        ({"wa": 1.0}, "T", False),
        ({"omega_m": 0.02, "omega_b": 0.015, "omega_k": -0.28, "w": -1.0}, "F", False),
    ],
)
def test_it_rejects_where_camb_does(configuration, values, ppf, accepted):
    block = run_once(configuration(values, mode="background", use_ppf_w=ppf))
    assert (block is not None) == accepted


@pytest.mark.parametrize("example", ["demos/demo1.ini", "examples/decam-13k.ini"])
def test_the_librarys_examples_run_with_one_line_changed(library, tmp_path, monkeypatch, example):
    monkeypatch.chdir(os.environ["COSMOSIS_STANDARD_LIBRARY"])
    module = tmp_path / "emulib_power.py"
    module.write_text("from emulib.interfaces.cosmosis import cleanup, execute, setup\n")
    changes = {("camb", "file"): str(module), ("pipeline", "modules"): "consistency camb"}
    changes |= {("runtime", "root"): ".", ("pipeline", "likelihoods"): ""}
    pipeline = cosmosis.LikelihoodPipeline(cosmosis.Inifile(example, override=changes))
    block = pipeline.run_parameters(pipeline.start_vector())
    assert 0.7 < block[SECTION, "sigma_8"] < 0.9
    assert 13_000 < block["distances", "chistar"] < 15_000


@pytest.fixture
def library():
    """The standard library's consistency and CAMB modules, given the options of the second."""
    if not os.environ.get("COSMOSIS_STANDARD_LIBRARY"):
        pytest.skip("COSMOSIS_STANDARD_LIBRARY does not name a copy of the standard library")
    root = Path(os.environ["COSMOSIS_STANDARD_LIBRARY"]).resolve()
    consistency = {"file": root / "utility/consistency/consistency_interface.py"}
    camb = {"file": root / "boltzmann/camb/camb_interface.py", "kmax": 2.0, "nz": 8}
    return lambda **options: {"consistency": consistency, "camb": camb | options}


@pytest.mark.parametrize(
    ("values", "ours"),
    [
        ({"A_s": None, "S_8_input": 0.7}, {"As": None, "S8": 0.7}),
        ({"A_s": None, "S_8": 0.7}, {"As": None, "S8": 0.7}),
        ({"sigma8_input": 0.7}, {"As": None, "sigma8": 0.7}),
        ({"mnu": None, "omnuh2": 0.002}, {"mnu": 0.002 * 93.03}),
    ],
)
def test_the_librarys_background_can_go_first(hmcode, configuration, library, values, ours):
    block = run_once(configuration(values, before=library(mode="background"), nz=4))
    assert_spectrum(block, hmcode, rtol=1e-4, **ours)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (
            {"omega_k": 0.03, "mnu": 0.2, "nnu": 3.046},
            {"mode": "power", "halofit_version": "takahashi", "neutrino_hierarchy": "normal"}
            | {"power_spectra": "delta_tot delta_nonu weyl", "zmid": 1.0, "nz_mid": 4, "nk": 600},
        ),
        (
            {"h0": None, "omega_m": None, "omega_b": None, "num_massive_neutrinos": None}
            | {"cosmomc_theta": 1.04, "ombh2": 0.0224, "omch2": 0.12},
            {"mode": "thermal", "zmax_background": 2.0, "nz_background": 30, "n_logz": 10},
        ),
        ({"mnu": 0.12, "YHe": 0.3}, {"mode": "background", "neutrino_hierarchy": "inverted"}),
        ({"massive_nu": 3, "massless_nu": 0.046}, {"mode": "background", "accuracy_boost": 1.1}),
    ],
)
def test_in_the_place_of_the_librarys_camb_it_writes_all_the_same(
    configuration, library, values, options
):
    options = options | {"kmax": 10.0}
    modules = library(**options)
    first = "" if "cosmomc_theta" in values else "consistency"
    settings = configuration(values, before=modules, nz=8, **options)
    blocks = []
    for name in ("emulib", "camb"):
        settings.set("pipeline", "modules", f"{first} {name}")
        blocks.append(run_once(settings))
    ours, theirs = blocks
    if theirs.has_section("growth_parameters"):  # its d_z is that of a scale past the horizon
        sigma8 = theirs["growth_parameters", "sigma_8"]
        theirs["growth_parameters", "d_z"] = sigma8 / sigma8[0]
    assert set(ours.sections()) == set(theirs.sections()) - {"recfast"}
    tolerances = dict.fromkeys(ours.sections(), 0.005) | {"distances": 2e-4, SECTION: 0.001}
    assert_same_blocks(ours, theirs, tolerances)


@pytest.mark.parametrize(("values", "zmin"), [({}, 0.3), ({"A_s": None, "sigma_8": 0.7}, 0.0)])
def test_it_agrees_with_the_librarys_camb_before_it(configuration, library, values, zmin):
    modules = library(mode="power", nonlinear="none", zmin=zmin)
    options = dict(zmin=zmin, zmax=3.01, nz=8)
    pipeline = cosmosis.LikelihoodPipeline(configuration(values, before=modules, **options))
    block = pipeline.build_starting_block([])
    found = []
    for module in pipeline.modules:
        assert module.execute(block) == 0
        if module.name != "consistency":
            _, k, power = block.get_grid("matter_power_lin", "z", "k_h", "p_k")
            at_one_k = [np.interp(0.01, k, row) for row in power]
            found.append([*at_one_k, block[SECTION, "A_s"], block[SECTION, "sigma_12"]])
    last = None if zmin == 0 else -1  # CAMB's sigma_12 is at zmin too
    np.testing.assert_allclose(found[1][:last], found[0][:last], rtol=0.005)
