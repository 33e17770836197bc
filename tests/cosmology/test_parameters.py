import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulib import ParameterError
from emulib.cosmology import convert
from emulib.cosmology.parameters import SPELLINGS, misspelled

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
