import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emulib
from emulib import ParameterError
from emulib.cosmology import convert
from emulib.cosmology.parameters import SPELLINGS, misspelled
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Sobol

RANGES = {"ommh2": (0.07, 0.3), "ombh2": (0.01, 0.03), "h": (0.5, 1), "mnu": (0, 1)}
COSMOLOGIES = st.fixed_dictionaries({name: st.floats(*ends) for name, ends in RANGES.items()})
AMPLITUDES = st.sampled_from([({"sigma8": 0.8}, "S8"), ({"As": 2.1e-9}, "logA")])


@given(COSMOLOGIES, AMPLITUDES, st.tuples(*map(st.sampled_from, SPELLINGS[:3])))
def test_conversions_round_trip_through_any_spelling(cosmology, amplitude, spelling):
    everything = convert(**cosmology, **amplitude[0])
    again = convert(**{name: everything[name] for name in (*spelling, amplitude[1], "mnu")})
    assert again == pytest.approx(everything, rel=1e-12, abs=0)


def test_the_definitions():
    found = convert(omch2=0.12, ombh2=0.022, mnu=0.9303, H0=70, sigma8=0.8)
    assert found["ommh2"] == pytest.approx(0.152)
    assert found["S8"] == pytest.approx(0.8 * np.sqrt(0.152 / 0.49 / 0.3))
    assert convert(logA=3.044)["As"] == pytest.approx(2.0989e-9, rel=1e-4)


@pytest.mark.parametrize(
    ("given_names", "message"),
    [
        (["omega_m"], "ambiguous: write Omega_m for the fraction, or ommh2"),
        (["omega_b"], "ambiguous: write Omega_b for the fraction, or ombh2"),
        (["sigma_8"], "write sigma8"),
        (["tau"], "the names are ommh2 or omch2 or Omega_m"),
        (["h", "H0"], "h and H0 set the same thing"),
    ],
)
def test_a_wrong_name_is_refused_with_the_spellings_that_work(given_names, message):
    with pytest.raises(ParameterError, match=message):
        convert(**dict.fromkeys(given_names, 0.5))


@pytest.mark.parametrize(
    "name", ["s8", "omega_cdm", "OMEGA_M", "H", "H_0", "m_ncdm", "n_eff", "omega_k"]
)
def test_a_name_with_two_meanings_gets_no_plain_advice_to_rename(name):
    assert misspelled([name])[name].startswith("it is ambiguous")


def test_another_quantity_gets_no_advice():
    assert not misspelled(["Omega_cdm", "Omega_c", "OmegaCDM", "Omega_nu", "sigma12"])


def test_other_codes_names_are_recognised_and_unknown_ones_are_left_alone():
    assert misspelled(["w0_fld", "OmegaM", "A_SN1", "h"]) == {
        "w0_fld": "write w0",
        "OmegaM": "write Omega_m",
    }


@pytest.mark.parametrize("split", ["equal", "single", "normal"])
@pytest.mark.parametrize(("mnu", "nnu"), [(0.5, 2.6), (0.5, 3.8), (0.06, 2.6)])
def test_a_model_counts_the_neutrinos_density_as_camb_does(engine, split, mnu, nnu):
    camb = pytest.importorskip("camb")
    ranges = {"ommh2": (0.1, 0.2), "mnu": (0, 0.6), "nnu": (2.5, 4)}
    ranges["mass_split"] = emulib.Choice(["normal", "equal", "single"])
    space = emulib.ParameterSpace(ranges, fixed={"ombh2": 0.022})
    axes = emulib.Axis("z", [0, 1]), emulib.Axis("k", [0.1, 1], "1/Mpc")
    output, points = emulib.Output("power", axes, "Mpc^3"), Sobol().points(space, 16)
    table = emulib.Table(space, points, (output,), {"power": np.ones((16, 2, 2))})
    model = emulib.MatterPower(emulib.ReducedBasis(Polynomial(1))).fit(table, folds=0)

    theirs = camb.CAMBparams().set_cosmology(
        H0=70,
        mnu=mnu,
        nnu=nnu,
        num_massive_neutrinos=1 if split == "single" else 3,
        neutrino_hierarchy="normal" if split == "normal" else "degenerate",
    )
    found = model.derived(omch2=0.12, mnu=mnu, nnu=nnu, mass_split=split)
    assert found["ommh2"] - 0.142 == pytest.approx(theirs.omnuh2, rel=1e-3)
    assert found["mass_split"] == split
