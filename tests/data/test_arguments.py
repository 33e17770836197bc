"""A unit or a label on an argument is used or refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy import units
from astropy.table import Column, MaskedColumn
from numpy.testing import assert_allclose

import emulib
from emulib import ParameterError
from emulib_backends.learners import Polynomial
from emulib_backends.simulators import Emulated, StoredTable
from toys import swings

K = np.array([0.1, 1.0])
POINT = dict(ommh2=0.14, ombh2=0.022, H0=70.0, ns=0.96, sigma8=0.8, mnu=0.06)


@pytest.fixture(scope="module")
def model():
    return emulib.load("hmcode")


def labelled(values, unit, dim="k"):
    return xr.DataArray(values, dims=[dim] * np.ndim(values), attrs={"units": unit})


def test_a_unit_of_the_same_kind_is_converted(model, engine):
    expected = model.power(K, 0.5, **POINT)
    assert_allclose(model.power(labelled(K / 1000, "kpc^-1"), 0.5, **POINT), expected)
    assert_allclose(model.power(K, 0.5, **POINT | {"mnu": labelled(60, "meV")}), expected)
    listed = [labelled(k / 1000, "1/kpc") for k in K]
    assert_allclose(model.power(listed, 0.5, **POINT), expected)
    in_h = model.power(labelled(K / 0.7, "h Mpc$^{-1}$"), 0.5, h_units=True, **POINT)
    assert_allclose(in_h, expected * 0.343)
    spring = emulib.ReducedBasis(Polynomial(2)).fit(swings(), folds=0)
    found = spring.predict(omega=1.5, damping=0.2, t=labelled([500.0], "ms", "t"))
    assert found.equals(spring.predict(omega=1.5, damping=0.2, t=[0.5]))


@pytest.mark.parametrize("call", ["power", "linear_power", "power_error", "power_gradient"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": labelled(K, "h/Mpc")}, "k is labelled 'h/Mpc'.*h_units=True"),
        ({"k": [labelled(0.1, "h/Mpc")]}, "k is labelled 'h/Mpc'"),
        ({"k": xr.DataArray(K, attrs={"Units": "h/Mpc"})}, "k is labelled 'h/Mpc'"),
        ({"k": labelled(K, "1/Mpc"), "h_units": True}, "needed in h/Mpc"),
        ({"k": labelled(K, "per wibble")}, "the unit of k"),
        ({"z": labelled(K, "Gyr", "z")}, "z is labelled 'Gyr'.*pure number"),
        ({"mnu": labelled(0.06, "kg")}, "needed in eV"),
        ({"k": K / units.Mpc}, "carries a unit"),
        ({"k": [0.1 / units.Mpc]}, "carries a unit"),
        ({"k": Column(K, unit="1/Mpc")}, "carries a unit"),
        ({"h_units": "False"}, "h_units must be True or False"),
        ({"extrapolate": "no"}, "extrapolate must be True or False"),
        ({"h_units": [True]}, "h_units must be True or False"),
        ({"z": labelled(K, "", "run"), "ns": labelled([0.9, 1], "", "run")}, "both run along run"),
    ],
)
def test_what_cannot_be_used_is_refused(model, call, change, message):
    with pytest.raises(ParameterError, match=message):
        getattr(model, call)(**{"k": K, "z": 0.5} | POINT | change)


def test_a_column_without_a_unit_is_numbers_and_a_masked_cell_is_not(model):
    assert_allclose(model.power(Column(K), 0.5, **POINT), model.power(K, 0.5, **POINT))
    with pytest.raises(emulib.DomainError, match="k=nan"):
        model.power(MaskedColumn(K, mask=[False, True]), 0.5, **POINT)


GRID = xr.DataArray([[0.7, 0.8], [0.9, 1.0]], {"a": [1, 2], "b": [3, 4]})
SERIES = pd.Series([0.9, 1.0], ["one", "two"])


@pytest.mark.parametrize(
    ("sigma8", "ns"),
    [
        (GRID, GRID.T / 10 + 0.9),
        (GRID[:, 0], GRID[1]),
        (GRID[1], GRID[1, ::-1]),
        (SERIES, SERIES[::-1]),
        (SERIES, xr.DataArray(SERIES[::-1])),
        (GRID.to_pandas(), GRID.to_pandas().T / 10 + 0.9),
    ],
)
def test_labels_that_would_pair_otherwise_than_positions_are_refused(model, sigma8, ns):
    given = POINT | {"sigma8": sigma8, "ns": ns, "logT_AGN": 7.8}
    for call in (model.derived, model.contains, model.predict):
        with pytest.raises(ParameterError, match=r"ns .*sigma8"):
            call(**given)


def test_labels_that_agree_are_paired(model):
    found = model.power(K, 0.5, **POINT | {"sigma8": GRID, "ns": GRID[1]})
    assert_allclose(found[0, 1], model.power(K, 0.5, **POINT | {"sigma8": 0.8, "ns": 1.0}))


def test_a_parameters_unit_in_the_dataset_is_kept_for_arguments_and_test_sets(tmp_path):
    data, test = swings(), swings(seed=1)
    data.omega.attrs["units"] = "1/s"
    emulib.ReducedBasis(Polynomial(6)).fit(data, folds=0).save(tmp_path / "model.nc")
    model = emulib.load(tmp_path / "model.nc")
    found = model.evaluate("x", omega=labelled(90, "1/min"), damping=0.2)
    assert_allclose(found, model.evaluate("x", omega=1.5, damping=0.2))
    in_minutes = test.assign_coords(omega=("sample", 60 * test.omega.values, {"units": "1/min"}))
    expected = emulib.validate(model, test).summary()["rms"]
    assert emulib.validate(model, in_minutes).summary()["rms"] == pytest.approx(expected)


def test_an_axis_and_a_simulators_grid_use_their_labels():
    assert emulib.Axis("t", labelled([500, 1000], "ms"), "s") == emulib.Axis("t", [0.5, 1], "s")
    assert emulib.Axis("t", labelled([500, 1000], "ms")).units == "ms"
    with pytest.raises(ParameterError, match="k is labelled 'h/Mpc'"):
        Emulated(emulib.load("coyote"), {"k": labelled(K, "h/Mpc")})
    assert StoredTable(swings(), {"t": labelled([500.0], "ms")}).outputs[0].grid["t"] == 0.5


def test_text_is_never_taken_for_a_yes(tmp_path):
    model, path = emulib.ReducedBasis(Polynomial(2)).fit(swings(), folds=0), tmp_path / "kept.nc"
    path.write_text("mine")
    for call in (
        lambda: model.save(path, overwrite="False"),
        lambda: emulib.save_dataset(swings(), path, overwrite="no"),
        lambda: model.predict(omega=1.5, damping=0.2, error="False"),
        lambda: model.fit(swings(), empty_corners="False"),
        lambda: emulib.validate(model, swings(), in_sample="False"),
        lambda: emulib.suggest(model, 1, avoid_failures="False"),
        lambda: emulib.write_report(model, swings(), tmp_path / "report.html", curve="False"),
        lambda: emulib.load("hmcode").linear_power(1, 0, cold="False", **POINT),
    ):
        with pytest.raises(ParameterError, match="must be True or False"):
            call()
    assert path.read_text() == "mine"
