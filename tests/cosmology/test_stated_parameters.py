import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from emulib import DatasetError
from emulib.cosmology import convert_units
from emulib.cosmology.power.layout import spectrum_layout
from emulib.data.ranges import Choice
from emulib.storage.datasets import as_table

K = np.geomspace(0.01, 1, 30)


def spectra(**columns):
    coords = {n: ("sample", c) if isinstance(c, list) else c for n, c in columns.items()}
    power = np.arange(1, 5)[:, None] / K
    return xr.Dataset(
        {"power": (("sample", "k"), power, {"units": "(Mpc/h)^3"})},
        {"ns": ("sample", [0.9, 0.93, 0.96, 1]), "z": 0, "k": ("k", K, {"units": "h/Mpc"})}
        | coords,
    )


def laid_out(**columns):
    return spectrum_layout(as_table(spectra(**columns)))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"h": [60, 65, 70, 80]}, "h is 60 to 80.*call it H0"),
        ({"H0": 0.7}, "H0 is 0.7, .*call it h"),
        ({"As": 2.1}, "about 2.1e-9"),
        ({"logA": -20.0}, r"ln\(1e10 As\)"),
        ({"ombh2": 2.2}, "not 100 times that"),
        ({"mnu": 60}, "in eV"),
        ({"w0": 1}, "-1 for a cosmological constant"),
        ({"omk": 5}, "omk is 5"),
        ({"Omega_m": 0.05, "Omega_b": 0.3}, "Omega_b is above Omega_m"),
        ({"Omega_m": 0.3, "Omega_Lambda": 0.6}, "would be taken for flat"),
        ({"Omega_k": 0.01}, "write omk"),
        ({"mass_split": "inverted"}, "must be among equal, single, normal"),
        ({"mass_split": 3}, "must be among"),
        ({"mnu": ((), 0.06, {"units": "kg/s"})}, "can't convert to eV"),
        ({"ombh2": ((), 0.02, {"units": "eV"})}, "ombh2 is in eV"),
        ({"z": ((), 3, {"units": "Gyr"})}, "z is in Gyr"),
    ],
)
def test_what_a_known_name_cannot_be_is_refused_with_its_likely_cause(columns, message):
    with pytest.raises(DatasetError, match=message):
        laid_out(**columns)


@pytest.mark.parametrize(
    ("name", "unclaimed"),
    [
        *(
            (name, "mnu")
            for name in ("neutrino_mass", "nu_mass", "Mnu_eV", "m_nu_1", "f_nu", "sum_m", "N_ncdm")
        ),
        *((name, "w0") for name in ("w_de", "w_0_DE", "eos", "dark_energy_w")),
        *((name, "wa") for name in ("w1", "wa_cpl")),
        *((name, "nnu") for name in ("Delta_Neff", "N_ur", "num_nu_massless")),
        *((name, "nrun") for name in ("running", "dns_dlnk")),
    ],
)
def test_nothing_is_assumed_that_an_unknown_name_may_set(name, unclaimed):
    assert unclaimed not in laid_out(**{name: [0.1, 0.2, 0.3, 0.4]}).space


def test_feedback_parameters_leave_the_standard_values_and_are_named_beside_them():
    table = laid_out(A_SN1=0.5, WindEnergy=2.0, v_w=300.0)
    assert {"mnu", "w0", "wa", "nnu", "nrun"} <= table.space.fixed.keys()
    assert "if A_SN1 or WindEnergy or v_w sets one of them" in table.assumptions[-1]


def test_stated_units_are_converted_and_whole_numbers_stay_real():
    table = laid_out(
        H0=[60, 65, 70, 80],
        mnu=("sample", [0, 60, 120, 300], {"units": "meV"}),
        As=((), 2.1, {"units": "1e-9"}),
        k=("k", K / 1000, {"units": "h kpc\u207b\xb9"}),
        mass_split=["single", "equal"] * 2,
        omk=0.01,
    )
    ranges, fixed = table.space.ranges, table.space.fixed
    assert (ranges["H0"], ranges["mnu"]) == ((60, 80), pytest.approx((0, 0.3)))
    assert (ranges["mass_split"], fixed["omk"]) == (Choice(["equal", "single"]), 0.01)
    assert_allclose(fixed["As"], 2.1e-9)
    assert_allclose(table.outputs[0].grid["k"], K)
    assert spectrum_layout(table).to_dataset().identical(table.to_dataset())


def test_noise_and_an_early_end_last_through_a_change_of_units():
    data = spectra(h=[0.6, 0.65, 0.7, 0.8])
    data.power[0, 20:] = np.nan
    plain = convert_units(data.assign(power_error=0.01 * data.power), "Mpc^-1", "Mpc3")
    expected = (np.arange(1, 5) / data.h.values**2)[:, None] / plain.k.values
    expected[0, plain.k > 0.6 * K[19]] = np.nan
    assert_allclose(plain.power[:, 0], expected)
    assert_allclose(plain.power_error[:, 0], 0.01 * expected)
