import numpy as np
import pytest
import xarray as xr

import emulib
from emulib.cosmology import convert_units
from emulib.cosmology.power.layout import spectrum_layout
from emulib.storage.datasets import as_table

K, Z = np.geomspace(0.02, 5, 150), [0.0, 1.0]
HELD = {"ommh2": 0.14, "ombh2": 0.0224, "ns": 0.96}


def in_h_units(h):
    """Twelve runs of `coyote`, made by the model's own conversion."""
    varied = {"h": np.broadcast_to(h, 12), "sigma8": np.linspace(0.85, 0.7, 12)}
    power = emulib.load("coyote").power(K, Z, h_units=True, **varied, **HELD)
    coords = {name: ("sample", values) for name, values in varied.items()} | HELD
    coords |= {"z": Z, "k": ("k", K, {"units": "h/Mpc"})}
    return xr.Dataset({"power": (("sample", "z", "k"), power, {"units": "(Mpc/h)^3"})}, coords)


@pytest.fixture
def runs():
    return in_h_units(np.linspace(0.6, 0.8, 12))


def test_converted_runs_match_the_model_on_the_range_that_all_cover(runs):
    plain = convert_units(runs)
    assert (plain.k.units, plain.power.units) == ("1/Mpc", "Mpc^3")
    assert 0.02 * 0.8 <= plain.k.min() < plain.k.max() <= 5 * 0.6
    assert emulib.validate(emulib.load("coyote"), plain).summary()["worst"] < 1e-3
    back = convert_units(plain, "h/Mpc", "(Mpc/h)^3")
    np.testing.assert_allclose(back.power, runs.power.sel(k=back.k, method="nearest"), rtol=1e-3)


def test_with_one_h_the_conversion_is_exact_and_h0_serves():
    runs = in_h_units(0.7).drop_vars("h").assign_coords(H0=70.0)
    plain = convert_units(runs)
    np.testing.assert_allclose(plain.k, 0.7 * K)
    np.testing.assert_allclose(plain.power, runs.power / 0.7**3)
    assert "interpolated" not in plain.attrs["conversion"]
    assert set(plain.coords) - {"sample"} == set(runs.coords)


def test_a_failed_run_stays_failed(runs):
    runs.power[3] = np.nan
    assert np.isnan(convert_units(runs).power).any(["z", "k"]).values.tolist() == [
        i == 3 for i in range(12)
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda runs: runs.drop_vars("h"), "--fix h=VALUE"),
        (
            lambda runs: runs.where((runs.h > 0.6) | (runs.k != runs.k[20])),
            "run 0 lacks some nodes",
        ),
        (lambda runs: runs.isel(k=slice(10)), "share only"),
        (lambda runs: runs.assign(boost=runs.power), "units of boost"),
    ],
)
def test_what_cannot_be_converted_is_refused(runs, change, message):
    with pytest.raises(emulib.DatasetError, match=message):
        convert_units(change(runs))


def test_the_command_converts_a_test_set_and_says_so_in_the_report_too(cli, runs, tmp_path):
    emulib.save_dataset(runs, tmp_path / "h.nc")
    status, out, _ = cli(
        "validate", "coyote", tmp_path / "h.nc", "--report", tmp_path / "r.html", "--no-curve"
    )
    assert status == 0
    assert "converted to 1/Mpc and Mpc^3" in out
    assert "interpolated in k" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_python_converts_as_the_command_does(runs):
    model = emulib.load("coyote")
    assert (
        emulib.validate(model, runs).figures == emulib.validate(model, convert_units(runs)).figures
    )


def test_a_parameter_that_the_test_set_lacks_is_told_with_the_way_out(runs):
    with pytest.raises(emulib.ParameterError, match=r"needs: ombh2.*--fix"):
        emulib.validate(emulib.load("coyote"), convert_units(runs.drop_vars("ombh2")))


def test_the_standard_nnu_is_not_assumed_beside_a_count_of_massless_species(runs):
    assert "nnu" in spectrum_layout(as_table(runs)).space
    assert "nnu" not in spectrum_layout(as_table(runs.assign_coords(N_ur=runs.h * 3))).space
