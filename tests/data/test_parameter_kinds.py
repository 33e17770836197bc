import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import emulib
from emulib import DatasetError
from emulib.data.ranges import Choice, Integer, Log
from emulib.storage.datasets import as_table

A = np.linspace(1, 2, 6)
WIND = ["on", "off", "on", "on", "off", "off"]


def runs(**columns):
    coords = {n: ("sample", c) if isinstance(c, list) else c for n, c in columns.items()}
    return xr.Dataset({"y": ("sample", A**2)}, {"a": ("sample", A), **coords})


def test_log_integer_and_text_parameters_survive_a_file(tmp_path):
    mass = ("sample", 10**A, {"scale": "log", "units": "kg"})
    data = runs(mass=mass, layers=[1, 2, 3, 1, 2, 5], wind=WIND, code="gadget")
    emulib.save_dataset(as_table(data).to_dataset(), tmp_path / "runs.nc")
    table = as_table(tmp_path / "runs.nc")
    assert table.space.ranges == {
        "a": (1, 2),
        "mass": Log(10, 100),
        "layers": Integer(1, 5),
        "wind": Choice(["off", "on"]),
    }
    assert (table.space.fixed, table.units) == ({"code": "gadget"}, {"mass": "kg"})
    assert table.space.stated(table.points)["wind"].tolist() == WIND


def test_text_is_a_parameter_as_a_variable_or_as_bytes_too():
    data = runs().assign(wind=("sample", np.array(WIND, "S")))
    assert as_table(data).space.ranges["wind"] == Choice(["off", "on"])


@pytest.mark.parametrize("columns", [{}, {"group": [0, 0, 1, 1, 2, 2]}])
def test_text_that_names_each_run_is_no_parameter_and_the_card_is_told(columns):
    table = as_table(runs(folder=list("aabbcc" if columns else "abcdef"), **columns))
    assert table.space.names == ("a",)
    assert "folder only names the runs" in table.assumptions[0]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (A.astype(str).tolist(), "numbers as text"),
        (list("abcdee"), "neither names each run"),
        (["", "", "", "", "redone", ""], "neither names each run"),
        (("sample", WIND, {"choices": '["on", "weak"]'}), "'off' is not among its choices"),
        (("sample", WIND, {"choices": "on off"}), "not a JSON list"),
        (("sample", A - 1, {"scale": "log"}), "must be positive"),
        (("sample", A, {"scale": "log10"}), "must be 'linear' or 'log'"),
    ],
)
def test_a_column_of_no_clear_kind_is_refused(column, message):
    with pytest.raises(DatasetError, match=message):
        as_table(runs(b=column))


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        ("on", "off", Choice(["on", "off"])),
        ("weak", WIND, Choice(["weak", "off", "on"])),
        ([1, 2, 3, 1, 2, 3], 7, Integer(1, 7)),
        ([1, 2, 3, 1, 2, 3], 3.5, (1, 3.5)),
        (("sample", A, {"scale": "log"}), 50, Log(1, 50)),
        (("sample", A, {"scale": "log"}), 0, (0, 2)),
    ],
)
def test_kinds_merge_and_every_run_keeps_its_value(first, second, joined):
    parts = runs(b=first), runs(b=second)
    data = emulib.concatenate(*parts)
    assert as_table(data).space.ranges["b"] == joined
    assert data.b.values.tolist() == [v for p in parts for v in np.broadcast_to(p.b, 6).tolist()]


def test_a_word_and_a_number_do_not_merge():
    with pytest.raises(DatasetError, match="b is text in one dataset"):
        emulib.concatenate(runs(b="on"), runs(b=1))


@pytest.mark.parametrize(("low", "high"), [(0.0, 0.06), ("on", "off"), (A.tolist(), 1.5)])
def test_fidelities_must_hold_the_same_values_fixed(low, high):
    with pytest.raises(DatasetError, match="can't be told from that of the fidelity"):
        emulib.stack_fidelities(runs(b=low), runs(b=high))


def test_joining_converts_a_parameters_units_and_its_constraints_or_refuses():
    grams = runs(mass=("sample", 3000 * A, {"units": "g"}))
    grams.attrs["constraints"] = '[{"terms": {"mass": 1}, "high": 7000}]'
    kilograms = runs(mass=("sample", A, {"units": "kg"}))
    table = as_table(emulib.concatenate(kilograms, grams))
    assert_allclose(table.points[:, 1], [*A, *3 * A])
    assert table.space.constraints[0].value({"mass": 7}) == pytest.approx(7000)
    with pytest.raises(DatasetError, match="mass is in s, which emulib can't convert to kg"):
        emulib.concatenate(kilograms, runs(mass=("sample", A, {"units": "s"})))


def test_an_output_without_units_is_not_scaled_to_per_cent():
    in_per_cent = runs().assign(y=("sample", A, {"units": "%"}))
    with pytest.raises(DatasetError, match="can't convert to %"):
        emulib.concatenate(in_per_cent, runs())
