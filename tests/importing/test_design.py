from pathlib import Path

import pytest

from emulib import DatasetError
from emulib.data.ranges import Choice, Integer, Log
from emulib.importing import read_points
from emulib.storage.datasets import as_table

WHOLE = [100000, 200000, 400000, 800000]


def table(**columns):
    columns = {"sample": [1, 2, 3, 4], "a": [0.1, 0.2, 0.3, 0.4]} | columns
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_text_that_varies_is_a_choice_and_text_that_names_runs_is_left_out(swings):
    text = table(wind=["on", "off", "off", "on"], folder=list("wxyz"), code=["gadget"] * 4)
    data = swings(text)
    assert data.wind.values.tolist() == ["on", "off", "off", "on"]
    assert as_table(data).space.names == ("a", "wind")
    assert data.code == "gadget"
    assert "folder only names the runs" in data.import_summary
    assert swings(text, fix={"wind": "off"})["sample"].values.tolist() == ["2", "3"]
    assert read_points("table.csv")["wind"].tolist() == ["on", "off", "off", "on"]


@pytest.mark.parametrize(
    "cells", [["1 eV", "2 eV", "3 eV", "4 eV"], ["5%", "6%", "7%", "8%"], [1, "x", "y", "z"]]
)
def test_numbers_with_a_slip_are_not_taken_for_names(swings, cells):
    with pytest.raises(DatasetError, match="is not a number"):
        swings(table(b=cells))


def test_kinds_are_stated_never_guessed_and_last_through_an_append(swings):
    text = table(m=WHOLE, n=[1, 2, 3, 5], level=[1, 2, 2, 7])
    assert as_table(swings(text)).space.ranges["n"] == (1, 5)
    old = swings(text, log="m", integer="n", choice="level", exclude=4)
    ranges = as_table(swings(text, append_to=old, exclude=[1, 2, 3])).space.ranges
    assert [ranges[name] for name in ("m", "n", "level")] == [
        Log(1e5, 8e5),
        Integer(1, 5),
        Choice(["1", "2", "7"]),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"integer": "a"}, "line 2: a=0.1 is not a whole number"),
        ({"log": "b"}, "b reaches 0"),
        ({"log": "c"}, "--log names 'c'"),
    ],
)
def test_a_kind_that_does_not_fit_is_refused(swings, options, message):
    with pytest.raises(DatasetError, match=message):
        swings(table(b=[0, 1, 2, 3]), **options)


def test_a_columns_units_stay_with_it_through_a_renaming_and_an_append(swings):
    old = swings(table(**{"m (kg)": [1, 2, 3, 4]}), rename={"m (kg)": "mass"}, exclude=4)
    data = swings("sample,a,mass [g]\n4,0.4,5000\n", append_to=old)
    assert (data.mass.units, data.mass.values.tolist()) == ("kg", [1, 2, 3, 5])


@pytest.mark.parametrize("name", ["M_seed", "BH_seed", "seed_mass", "SeedBlackHoleMass"])
def test_the_mass_of_a_seed_is_a_parameter(swings, name):
    assert swings(table(**{name: WHOLE}))[name].values.tolist() == WHOLE


@pytest.mark.parametrize("name", ["seed", "RandomSeed", "ic_seed", "iseed", "realization"])
def test_a_random_seed_is_left_out(swings, name):
    assert name not in swings(table(**{name: WHOLE})).coords


def test_a_doubtful_seed_is_asked_about_and_a_fraction_is_none(swings):
    with pytest.raises(DatasetError, match="may be a random seed"):
        swings(table(dust_seed=WHOLE))
    assert "dust_seed" in swings(table(dust_seed=WHOLE), rename={"dust_seed": "dust_seed"}).coords
    assert "seed" in swings(table(seed=[0.5, 1.5, 2.5, 3.5])).coords


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "index", "sample"])
@pytest.mark.parametrize("skip_missing", [False, True])
def test_rows_from_0_beside_runs_from_1_are_never_paired(swings, index, skip_missing):
    text = f"{index},a\n0,0.1\n1,0.2\n2,0.3\n3,0.4\n"
    with pytest.raises(DatasetError, match=r"an offset of 1.*--first-row 1") as error:
        swings(text, skip_missing=skip_missing)
    drop = [index] if f"--drop {index};" in str(error.value) else []
    data = swings(text, first_row=1, drop=drop)
    assert (data.a.values.tolist(), data.x[:, 0].values.tolist()) == (
        [0.1, 0.2, 0.3, 0.4],
        [1, 2, 3, 4],
    )


def test_the_offset_is_named_even_where_the_last_run_is_missing(swings):
    Path("4.txt").unlink()
    text = ",a\n0,0.1\n1,0.2\n2,0.3\n3,0.4\n"
    with pytest.raises(DatasetError, match="an offset of 1"):
        swings(text, skip_missing=True)
    assert swings(text, exclude=0).a.values.tolist() == [0.2, 0.3, 0.4]


def test_the_offset_is_named_beside_more_runs_than_rows_and_a_stated_column_is_believed(swings):
    text = "index,a\n0,0.1\n1,0.2\n2,0.3\n"
    with pytest.raises(DatasetError, match=r"an offset of 1.*--id 'index'"):
        swings(text, skip_missing=True)
    assert swings(text, id="index", skip_missing=True).a.values.tolist() == [0.2, 0.3]
