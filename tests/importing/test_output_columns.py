import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import emulib
from emulib import Choice, EmulibError, Integer
from emulib.importing import import_runs
from emulib.storage.datasets import as_table

RUNS = """run,mass [kg],n,wind,seed,albedo,rain (mm),rain_error
a,1.5,10,on,7,0.3,2,0.1
b,2.5,70,off,8,0.4,NA,
c,3.5,30,on,9,,,
d,4.5,20,off,5,0.6,-5,0.4
"""
PARAMETERS = "sample,a\n1,0.1\n2,0.2\n3,0.3\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def imported(*texts, **options):
    paths = [Path(f"{i}.csv") for i in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return import_runs(*paths, **options)


def logs(data):
    return {output.name: output.log for output in as_table(data).outputs}


def test_one_table_gives_parameters_outputs_noise_and_failed_runs():
    table = as_table(data := imported(RUNS, outputs=["albedo", "rain"]))
    assert table.space.ranges == {"mass": (1.5, 4.5), "n": (10, 70), "wind": Choice(["off", "on"])}
    assert (data.mass.units, data.rain.units, data.rain.dims) == ("kg", "mm", ("sample",))
    assert table.ids.tolist() == list("abcd")
    assert_array_equal(data.albedo, [0.3, 0.4, np.nan, 0.6])
    assert_array_equal(data.rain, [2, np.nan, np.nan, -5])
    assert_array_equal(table.noise["rain"], [0.1, np.nan, np.nan, 0.4])
    assert "count as failed: c" in data.import_summary


def test_a_dataframe_reads_as_its_file_but_its_dtypes_count():
    from_file = imported(RUNS, outputs=["albedo", "rain"], integer="n")
    frame = pd.read_csv("0.csv")
    for form in (
        frame,
        frame.set_index("run"),
        frame.set_index(["run", "n"]),
        frame.convert_dtypes(),
    ):
        assert import_runs(form, outputs=["albedo", "rain"]).equals(from_file)
    frame = pd.DataFrame({"a": [1.0, 5, 3], "n": [4, 2, 9], "on": [True, False, True], "y": 1.5})
    frame["level"] = pd.Categorical([2, 2, 8])
    assert as_table(import_runs(pd.concat([frame, frame]), outputs="y")).space.ranges == {
        "a": (1, 5),
        "n": Integer(2, 9),
        "on": Integer(0, 1),
        "level": Choice(["2", "8"]),
    }


def test_two_dataframes_are_paired_by_their_index():
    x = pd.DataFrame({"name": list("pqr"), "a": [0.1, 0.2, 0.3]})
    y = (10 * x.a).rename("y")[::-1]
    assert import_runs(x, y).y.values.tolist() == [1, 2, 3]
    assert import_runs(x[["a"]][::-1], y[::-1]).y.values.tolist() == [3, 2, 1]


def test_a_transform_is_declared_only_on_the_users_word(swings):
    text = "a,x,y,w\n0.1,1,2,3\n0.2,4,5,6\n"
    data = imported(text, outputs="[xyw]", log=["a", "x"], no_log="y")
    assert logs(data) == {"x": True, "y": False, "w": None}
    assert [logs(swings(**o))["x"] for o in ({}, {"log": "x"}, {"no_log": "x"})] == [
        None,
        True,
        False,
    ]
    with pytest.raises(EmulibError, match="log=1 in one dataset and log=0 in another"):
        imported(text, outputs="[xyw]", log="y", append_to=data, prefix="new")


@pytest.mark.parametrize(
    ("results", "options"),
    [
        ("y\n1\n2\n3\n", {}),
        ("y\n1.0\n2.0\n3.0\n", {"outputs": "y"}),
        ("id,y,status\n3,3,ok\n1,1,ok\n2,2,ok\n", {}),
        (",y\n0,1\n1,2\n2,3\n", {}),
        ("a,y,seed\n0.10,1,5\n0.2,2,6\n0.3,3,7\n", {}),
        ("Y-1,w\n1,0\n2,0\n3,0\n", {"rename": {"Y-1": "y"}, "drop": "w"}),
        ("1\n2\n3\n", {"outputs": "y"}),
        ("1 2 3\n", {"name": "y"}),
    ],
)
def test_a_second_tables_columns_are_the_outputs(results, options):
    data = imported(PARAMETERS, results, **options)
    assert {name: data[name].values.tolist() for name in data.data_vars} == {"y": [1, 2, 3]}


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([RUNS], {}, "as in --outputs A,B"),
        ([RUNS], {"outputs": "snow"}, "--outputs names 'snow'"),
        (
            [RUNS],
            {"outputs": ["wind", "albedo", "rain"]},
            "line 2, column wind: 'on' is not a number",
        ),
        ([RUNS], {"outputs": "rain [m]", "drop": "albedo"}, "rain in mm, but it was given as m"),
        ([RUNS], {"outputs": ["albedo", "rain"], "log": "rain"}, "rain is negative"),
        ([RUNS], {"outputs": ["albedo", "rain"], "no_log": "n"}, "--no-log names 'n'"),
        ([RUNS], {"outputs": "albedo", "scale": "ln"}, "--scale doesn't apply"),
        (["a,y\n0.1,1\n0.2\n0.3,3\n"], {"outputs": "y"}, "line 3: the row is too short"),
        (["i,a,y\n1,0.1,1\n2,0.2,2\n"], {"outputs": "y"}, "--id i"),
        (["a,y\n1 kg,1\n2 kg,2\n"], {"outputs": "y"}, "'1 kg' is not a number"),
        (["a [g],y\nkg,-\n0.1,1\n0.2,2\n"], {"outputs": "y"}, "column 1 has two units"),
        (["id,a,y\np,1,1\nq,2,2\nTotal,3,3\n"], {"outputs": "y"}, "--exclude Total"),
        ([PARAMETERS, "y\n1\n2\n"], {}, "has 2 rows, but 0.csv has 3"),
        ([PARAMETERS, "sample,y\n1,1\n2,2\n"], {}, "no row for the runs 3"),
        ([PARAMETERS, "a,y\n0.3,3\n0.2,2\n0.1,1\n"], {}, "line 2 has a=0.3, but 0.csv, line 2"),
        ([PARAMETERS, "1,2\n3,4\n5,6\n"], {}, "--k FILE"),
        ([PARAMETERS, "1990,2000\n1,2\n3,4\n5,6\n"], {"name": "y"}, "--k header"),
    ],
)
def test_what_is_wrong_or_in_doubt_is_refused_with_its_cause(texts, options, message):
    with pytest.raises(EmulibError, match=message):
        imported(*texts, **options)


@pytest.mark.parametrize(
    "results", ["x,y\n,\n2,2\n3,3\n", "x,y\nNA,NA\n2,2\n3,3\n", 'y\n""\n2\n3\n', "y\nNA\n2\n3\n"]
)
def test_a_first_run_that_failed_keeps_its_row(results):
    assert_array_equal(imported(PARAMETERS, results).y, [np.nan, 2, 3])


@pytest.mark.parametrize("header", ["a [kg] y (m/s)", "a y\n[kg] [m/s]", "a[kg] y\nkg m/s"])
def test_units_are_read_from_a_header_with_spaces(header):
    data = imported(f"{header}\n0.1 1.5\n0.2 2.5\n", outputs="y")
    assert (data.a.units, data.y.units) == ("kg", "m/s")


def test_columns_are_averaged_and_appended_together():
    old = imported("a,x,y\n0.1,1,2\n0.1,3,\n0.2,5,6\n", outputs=["x", "y"], average=True)
    data = imported("a,y,x\n0.3,8,7\n", outputs=["x", "y"], append_to=old, prefix="new")
    assert (data.x.values.tolist(), data.y.values.tolist()) == ([2, 5, 7], [2, 6, 8])


@pytest.mark.parametrize(
    ("matrix", "k"),
    [
        ("1,2\n3,nan\n5,6\n", [0, 9]),
        ("1,3,5\n2,,6\n", [0, 9]),
        ("0,1,3,5\n9,2,NA,6\n", "header"),
        ("t,r3,r2,r1\n0,5,3,1\n9,6,NaN,2\n", "header"),
    ],
)
def test_a_matrix_may_have_a_column_for_each_run(matrix, k):
    data = imported("name,a\nr1,0.1\nr2,0.2\nr3,0.3\n", matrix, k=k, name="x", axis="t")
    assert_array_equal(data.x, [[1, 2], [3, np.nan], [5, 6]])
    assert data.t.values.tolist() == [0, 9]


def test_a_header_of_numbered_runs_is_not_taken_for_the_nodes():
    options = {"k": "header", "name": "x", "axis": "t", "skip_missing": True}
    data = imported(PARAMETERS, "t,3,2,1\n0,5,3,1\n1,6,4,2\n", **options)
    assert (data.t.values.tolist(), data.x.values.tolist()) == ([0, 1], [[1, 2], [3, 4], [5, 6]])
    data = imported(PARAMETERS, "run,1,2,3\n1,1,2,3\n2,4,5,6\n3,7,8,9\n", **options)
    assert data.x[0].values.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("matrix", "k"),
    [("r2,r1\n3,1\n4,2\n", [0, 1]), ("t,r2,r1\n0,3,1\n1,4,2\n2,6,5\n", "header")],
)
def test_a_square_matrix_whose_header_names_the_runs_is_read_by_columns(matrix, k):
    data = imported("name,a\nr1,0.1\nr2,0.2\n", matrix, k=k, name="x", axis="t")
    assert data.x.values[:, :2].tolist() == [[1, 2], [3, 4]]


def test_nan_within_a_curve_is_a_missing_cell():
    np.save("m.npy", [[1, 2, 3], [np.nan, 5, np.nan], [7, 8, 9], [1, 1, 1]])
    Path("p.csv").write_text(PARAMETERS)
    data = import_runs("p.csv", "m.npy", k=[0, 1, 2, 3], name="x", axis="t")
    assert_array_equal(data.x.T, np.load("m.npy"))


def plain(path):
    return pd.read_csv(path, float_precision="round_trip")


ENSEMBLES = {
    "humanity": (
        "train.csv --outputs day2,day3,day4,day5,day6",
        (120, 13, 5),
        lambda: ("day4", plain("train.csv").day4),
    ),
    "cam6": (
        "cam6_ppe_input.csv cam6_ppe_output.csv",
        (262, 45, 21),
        lambda: ("albedo", plain("cam6_ppe_output.csv").albedo),
    ),
    "al-5083": (
        "Al.trial5.design.txt features_cdf{output}.csv --outputs V2,V4,V6,V8,V10",
        (1000, 11, 15),
        lambda: ("V4_105S", plain("features_cdf105S.csv").V4),
    ),
    "sicopolis": (
        "parameters.csv mass.csv --name mass --units Gt --axis year --k header",
        (100, 5, 1),
        lambda: ("mass", plain("mass.csv")),
    ),
    "jetscape": (
        "Design.dat Prediction_{output}.dat --names A,C,B,D,Q --axis pT --k Data_{output}.dat:1",
        (70, 5, 6),
        lambda: (
            name := "CMS_PbPb5020_RAACharged_0to10_2017",
            np.loadtxt(f"Prediction_{name}.dat").T,
        ),
    ),
}


@pytest.mark.parametrize("name", ENSEMBLES)
def test_a_real_ensemble_is_imported_as_it_is(cli, reference_data, tmp_path, monkeypatch, name):
    command, sizes, read = ENSEMBLES[name]
    monkeypatch.chdir(reference_data / "ensembles" / name)
    status, _, error = cli("import", *command.split(), "-o", tmp_path / "data.nc")
    assert (status, error) == (0, "")
    table, (output, expected) = as_table(emulib.open_dataset(tmp_path / "data.nc")), read()
    assert (len(table), len(table.space), len(table.outputs)) == sizes
    assert_array_equal(table.values[output], expected)
    assert not table.space.discrete
    assert set(logs(table).values()) == {None}


@pytest.mark.parametrize(
    "header",
    [
        "Job ID,Flow rate (l/s),Net cost (USD),y (kg)",
        "job_id,Flow.rate(l/s),Net-cost [USD],y(kg)",
        'Job ID,"Flow rate\n(l/s)","Net\ncost [USD]",y (kg)',
        "Job ID,Flow rate,Net cost,y\n,l/s,USD,kg",
    ],
)
def test_a_spreadsheet_keeps_its_names_and_units(header):
    data = imported(header + '\n17,"1,5",3,4\n12,"2,25",5,6\n', outputs="y")
    assert data["sample"].values.tolist() == ["17", "12"]
    assert_array_equal([data.Flow_rate, data.Net_cost, data.y], [[1.5, 2.25], [3, 5], [4, 6]])
    assert (data.Flow_rate.units, data.Net_cost.units, data.y.units) == ("l/s", "USD", "kg")


def test_stated_outputs_keep_their_names_and_units():
    text, outputs = "a,y1,y2,max_error_rate\n0.5,1,2,3\n0.7,4,5,6\n", ["y1", "w [g]", "max* [Hz]"]
    data = imported(text, outputs=outputs, rename={"y2": "w"})
    assert {n: data[n].units for n in data} == {"y1": "1", "w": "g", "max_error_rate": "Hz"}


LONG = """run,a,t [s],y [m],y_error,w
p,0.1,0,1,0.1,7
q,0.2,2,4,0.4,10
p,0.1,2,2,0.2,8
q,0.2,0,3,0.3,9
"""


@pytest.mark.parametrize(
    "texts", [[LONG], ["run,a\np,0.1\nq,0.2\n", LONG], [re.sub(r"(?m)^\w+,", "", LONG)]]
)
def test_a_long_table_gives_curves(texts):
    data = imported(*texts, outputs=["y", "w"], axis="t")
    assert (data.a.values.tolist(), data.t.values.tolist()) == ([0.1, 0.2], [0, 2])
    assert (data.t.units, data.y.units) == ("s", "m")
    assert_array_equal([data.y, data.w], [[[1, 2], [3, 4]], [[7, 8], [9, 10]]])
    assert_array_equal(data.y_error, [[0.1, 0.2], [0.3, 0.4]])


def test_a_long_table_of_spectra_has_its_redshifts_and_units():
    rows = [f"{h},{z},{k},{h / k / (1 + z)}\n" for h in (0.6, 0.8) for z in (1, 0) for k in (1, 2)]
    text = "h,z,k [h/kpc],power [(Mpc/h)^3]\n" + "".join(rows)
    data = imported(text, outputs="power", axis="k")
    assert (data.z.values.tolist(), data.k.values.tolist()) == ([0, 1], [1000, 2000])
    assert_array_equal(data.power[1], [[0.8, 0.4], [0.4, 0.2]])


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a,y,y_std\n0.1,1,0.1\n0.2,2,0.3\n"], {}, "y_std may be the noise of y"),
        (["run,a,y\n1,0.1,1\n2,0.3,2\nMax,0.3,2\n"], {}, "may sum up the runs"),
        ([",a,y\n0.5,0.1,1\n0.7,0.2,2\n"], {}, "column 1 has no name"),
        (["log(g),y\n0.1,1\n0.2,2\n"], {}, r"'log\(g\)' can't be a name"),
        ([PARAMETERS, "y,file\n5,run_03.h5\n6,run_01.h5\n7,run_02.h5\n"], {}, "in another order"),
        (["a,m,y\n0.1,Al,1\n0.2,al,2\n0.3,Al,2\n"], {}, "m has both 'Al' and 'al'"),
        ([LONG], {"axis": "t"}, "rows differ in a, run, w"),
        ([LONG], {"axis": "t", "drop": "w", "k_units": "ms"}, "says s, but --k-units is ms"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(texts, options, message):
    with pytest.raises(EmulibError, match=message):
        imported(*texts, outputs="y", **options)


def test_a_bad_cell_in_a_picked_column_has_its_own_number():
    Path("k.txt").write_text("1 1\n2 oops\n")
    with pytest.raises(EmulibError, match="line 2, column 2"):
        imported(PARAMETERS, "1,2\n3,4\n5,6\n", k="k.txt:2", axis="t", name="y")
