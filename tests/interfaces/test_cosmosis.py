import numpy as np
import pytest

import emulib

cosmosis = pytest.importorskip("cosmosis", reason="CosmoSIS comes from conda-forge")

SECTION = "cosmological_parameters"
VALUES = {
    "h0": 0.68,
    "omega_m": 0.31,
    "omega_b": 0.048,
    "n_s": 0.965,
    "A_s": 2.1e-9,
    "mnu": 0.06,
    "w": -0.9,
}
VALUES |= {"num_massive_neutrinos": 3, "omega_k": 0.0, "tau": 0.06}
OURS = {
    "h": 0.68,
    "Omega_m": 0.31,
    "Omega_b": 0.048,
    "ns": 0.965,
    "As": 2.1e-9,
    "mnu": 0.06,
    "w0": -0.9,
}


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


@pytest.fixture
def configuration(tmp_path):
    """Writes the files of a run, and returns the main one's settings. A value of None is left out."""

    def write(values=None, halos=None, **options):
        module = tmp_path / "emulib_power.py"
        module.write_text("from emulib.interfaces.cosmosis import cleanup, execute, setup\n")
        sections = {SECTION: VALUES | (values or {}), "halo_model_parameters": halos or {}}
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
                "modules": "emulib",
                "values": tmp_path / "values.ini",
                "likelihoods": "",
                "debug": "T",
            },
            "emulib": {"file": module, **options},
        }
        return cosmosis.Inifile(
            {key: {k: str(v) for k, v in entries.items()} for key, entries in settings.items()}
        )

    return write


def run_once(configuration):
    return cosmosis.LikelihoodPipeline(configuration).run_parameters([])


def test_the_block_gets_spectra_in_h_units_and_growth(hmcode, configuration):
    sections = "matter_power_nl matter_power_lin cdm_baryon_power_lin growth_parameters"
    block = run_once(configuration(halos={"logT_AGN": 8.0}, sections=sections, zmax=3, nz=7))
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
        ({"A_s": None, "log1e10As": 3.0}, {"As": None, "logA": 3.0}),
        (
            {"h0": None, "hubble": 68.0, "omega_m": None, "omega_c": 0.25},
            {"Omega_m": None, "omch2": 0.25 * 0.68**2},
        ),
        ({"hubble": 68.0, "ombh2": 0.048 * 0.68**2, "ommh2": 0.31 * 0.68**2, "nnu": 3.046}, {}),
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
        ({"use_tabulated_w": "T"}, "use_tabulated_w"),
        ({"kmax": 500}, "extrapolate = T"),
        ({"zmax": 6}, "outside 0 to 5"),
        ({"nz": 1}, "do not make a grid"),
        ({"sections": "cdm_baryon_power_nl"}, "can't have cdm_baryon_power_nl"),
        ({"model": "coyote", "sections": "matter_power_lin"}, "no linear spectrum"),
    ],
)
def test_what_the_model_cannot_follow_is_refused_at_start_up(configuration, changes, message):
    with pytest.raises(emulib.EmulibError, match=message):
        cosmosis.LikelihoodPipeline(configuration(**changes))


def test_tails_and_another_split_of_the_neutrinos_come_on_request(hmcode, configuration):
    options = {"kmin": 1e-5, "kmax": 500, "extrapolate": "T", "approximate_neutrinos": "T", "nz": 4}
    block = run_once(configuration({"num_massive_neutrinos": 1}, **options))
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


def test_a_run_warns_of_its_prior_rejects_points_and_counts_them(configuration, tmp_path, caplog):
    assert cosmosis.run_cosmosis(configuration({"n_s": "0.92 1.0 1.24"}, nz=4)) == 0
    assert "The prior exceeds the domain of 'hmcode': about 4" in caplog.text
    assert "rejected 2 of 5 points as outside the domain of 'hmcode': 2 for ns" in caplog.text
    assert np.isfinite(np.loadtxt(tmp_path / "chain.txt")[:, -1]).tolist() == [
        True,
        True,
        True,
        False,
        False,
    ]
