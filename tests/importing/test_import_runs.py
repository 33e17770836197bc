from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from emulib.errors import DatasetError, EmulibError
from emulib.importing import import_runs

K = np.geomspace(0.01, 10, 40)
RUNS = (10, 2, 1)
PATTERN = "runs/{sample}/z{z}.txt"
UNITS = {"k_units": "h/Mpc", "units": "(Mpc/h)^3"}


def power(run, z=0, k=K):
    return 1e3 * run * k / (1 + (k / 0.1) ** 2) / (1 + z) ** 2


EXPECTED = np.array([[power(run, z) for z in (0, 0.5)] for run in RUNS])


def write_run(run, k=K, folder=None, change=lambda values: values, header=""):
    (path := Path(f"runs/{folder or run}")).mkdir(parents=True, exist_ok=True)
    for z in (0, 0.5):
        np.savetxt(path / f"z{z}.txt", np.c_[k, change(power(run, z, k))], header=header)


def write_table(text):
    Path("table.csv").write_text(text)


def files(pattern=PATTERN, **options):
    return import_runs("table.csv", pattern, **UNITS | options)


def matrix(source, **options):
    return files(source, **{"k": K, "z": 0, "scale": "linear"} | options)


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("sample,a,b\n10,0.1,5.5\n2,0.2,5.5\n1,0.3,6.5\n")
    for run in RUNS:
        write_run(run)


def test_runs_are_matched_by_identifier_and_not_by_listing():
    Path("runs/2").rename("runs/002")
    data = files()
    assert data["sample"].values.tolist() == ["10", "2", "1"]
    assert_allclose(data.power, EXPECTED)
    assert (data.k.units, data.k.log, data.power.log) == ("h/Mpc", 1, 1)


def test_columns_are_renamed_dropped_and_given_ranges_and_fixed_values():
    data = files(rename={"a": "x"}, drop=["b"], fix={"c": 3}, range={"x": (0, 1)})
    assert set(data.coords) == {"sample", "x", "c", "z", "k"}
    assert (data.x.attrs["range"], data.c) == ([0, 1], 3)


def test_fixing_a_column_keeps_the_rows_with_that_value():
    data = files(fix={"b": 5.5})
    assert_allclose(data.power, EXPECTED[:2])
    assert "because b is not 5.5: 1" in data.import_summary


def test_a_column_of_fractions_is_a_parameter_whatever_its_name():
    write_table("index,name\n0.96,10\n0.97,2\n0.98,1\n")
    assert_allclose(files()["index"], [0.96, 0.97, 0.98])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "sample,a\n1,0.1\n2,0.2\n01,0.3\n",
            "line 4: the identifier 1 is repeated, from table.csv, line 2",
        ),
        ("box,a\n10,0.1\n2,0.2\n1,0.3\n", "--id box"),
        ("a\n0.1\n0.2\n0.3\n", "the rows of table.csv are numbered 0 to 2"),
        (
            "sample,a\n1,0.1\n7,0.2\n",
            r"run 7 \(table.csv, line 3\).*no file runs/7/z0.txt.*--skip-missing",
        ),
        ("sample,a/b\n1,0.1\n", "--rename 'a/b=NAME'"),
    ],
)
def test_a_table_that_does_not_fit_the_files_is_refused(table, message):
    write_table(table)
    with pytest.raises(DatasetError, match=message):
        files()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": None}, "does not state its units; give --units"),
        ({"k_units": "Mpc"}, "'h/Mpc' or '1/Mpc'"),
        ({"range": {"a": (0, 0.25)}}, "line 4: a=0.3 is outside its stated range"),
        ({"rename": {"c": "d"}}, "--rename names 'c'"),
        ({"kmin": 20}, "none between --kmin and --kmax"),
        ({"pattern": "runs/{sample}/z0.txt"}, "nothing states the redshift"),
        ({"pattern": "runs/{sample}/z*.txt", "z": 0}, "both hold run 1 at z=0"),
        ({"pattern": "runs/{run}/z{z}.txt", "k": K, "scale": "ln"}, "has the field {run}"),
        ({"pattern": "other/{sample}.txt"}, "no file fits"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(EmulibError, match=message):
        files(**options)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("k [1/Mpc] P [Mpc^3]", "says 1/Mpc, but --k-units is h/Mpc"),
        ("P(k) at redshift z=1", "says that it is at z=1, not z=0"),
        ("k log(P)", "state logarithms with --scale"),
        ("k Delta^2", "not plainly k and power"),
    ],
)
def test_a_header_that_contradicts_the_options_is_refused(header, message):
    write_run(2, header=header)
    with pytest.raises(DatasetError, match=message):
        files()


def test_a_header_says_which_columns_to_read():
    np.savetxt("runs/2/z0.txt", np.c_[K * 0, power(2), K][::-1], delimiter=",", header="modes,Pk,k")
    assert_allclose(files().power, EXPECTED)


def test_a_run_that_lacks_a_redshift_is_left_out_only_on_request():
    Path("runs/2/z0.5.txt").unlink()
    with pytest.raises(DatasetError, match=r"no file runs/2/z0\.5\.txt"):
        files()
    assert_allclose(files(skip_missing=True).power, EXPECTED[[0, 2]])
    assert_allclose(files(z=[0]).power, EXPECTED[:, :1])


def test_different_grids_are_brought_to_their_common_range():
    write_run(2, np.geomspace(0.02, 30, 45))
    data = files()
    assert 0.02 <= data.k[0] < data.k[-1] <= 10
    assert_allclose(data.power[:, 0], [power(run, 0, data.k.values) for run in RUNS], rtol=1e-4)
    assert "runs/2/z0.txt starts at 0.02" in data.import_summary


def test_negative_power_is_named_and_the_cut_that_is_offered_works():
    write_run(2, change=lambda values: np.where(K > 8, -1, values))
    with pytest.raises(DatasetError, match=r"runs/2/z0\.txt, line 39: power is negative") as error:
        files()
    kmax = float(str(error.value).split("--kmax ")[1].split(",")[0])
    assert_allclose(files(kmin=K[1], kmax=kmax).power, EXPECTED[..., 1:-2])


def test_a_factor_and_shot_noise_come_from_a_number_a_column_or_a_file():
    write_table("sample,a,noise\n10,0.1,0.1\n2,0.2,0.2\n1,0.3,0.3\n")
    for run in RUNS:
        Path(f"runs/{run}/norm").write_text(f"{run}\n")
    data = files(factor="runs/{sample}/norm", shot_noise="noise")
    assert_allclose(data.power.T, EXPECTED.T * RUNS - [0.1, 0.2, 0.3])
    assert "noise" not in data.coords
    assert_allclose(files(shot_noise=0.25).power, EXPECTED - 0.25)
    with pytest.raises(DatasetError, match="once the shot noise is subtracted"):
        files(shot_noise=1)


def test_rows_with_the_same_parameters_share_a_group_or_are_averaged():
    write_table("sample,a,seed\n10,0.3,7\n2,0.2,8\n1,0.3,9\n")
    assert files().group.values.tolist() == [0, 1, 0]
    assert_allclose(files(average=True).power, [EXPECTED[[0, 2]].mean(axis=0), EXPECTED[1]])


def test_realisations_in_folders_are_averaged_under_the_name_of_their_row():
    write_table("sample,a\nlow,0.1\nhigh,0.2\n")
    for run, folder in ((1, "low/0"), (3, "low/1"), (50, "low/2"), (10, "high/0")):
        write_run(run, folder=folder)
    data = files("runs/{sample}/{realisation}/z{z}.txt", average=True, exclude=["low/2"])
    assert data["sample"].values.tolist() == ["low", "high"]
    assert_allclose(data.power, EXPECTED[[1, 0]])


def test_one_redshift_in_the_table_becomes_an_axis():
    write_table("sample,a,z\n10,0.1,0.5\n2,0.2,0.5\n1,0.3,0\n")
    assert_allclose(
        files("runs/{sample}/z0.5.txt", fix={"z": 0.5}).power.sel(z=0.5), EXPECTED[:2, 1]
    )


def test_a_signed_output_can_run_along_any_axis():
    t = np.linspace(0, 5, 9)
    for run in RUNS:
        np.savetxt(f"{run}.dat", np.c_[t, np.cos(run * t)])
    data = files("{sample}.dat", name="x", axis="t", units="m", k_units="s", signed=True)
    assert data.x.dims == ("sample", "t")
    assert_allclose(data.x[1], np.cos(2 * t))


def test_a_matrix_reads_the_same_from_each_kind_of_file():
    np.savetxt("m.txt", np.log(EXPECTED[:, 0]))
    np.save("m.npy", EXPECTED.swapaxes(1, 2))
    np.savez("m.npz", p=EXPECTED[::-1], k=K, ids=RUNS[::-1])
    with h5py.File("m.h5", "w") as file:
        file["out/p"], file["z"] = EXPECTED[:, ::-1], [0.5, 0]
    assert_allclose(matrix("m.txt", scale="ln").power, EXPECTED[:, :1])
    assert_allclose(matrix("m.npy", z=[0, 0.5]).power, EXPECTED)
    assert_allclose(matrix("m.npz:p", k=":k", z=[0, 0.5], row_ids=":ids").power, EXPECTED)
    assert_allclose(matrix("m.h5:out/p", z=":z").power, EXPECTED)


def test_identifiers_are_not_taken_for_the_first_values_of_a_matrix():
    np.savetxt("m.txt", np.c_[RUNS, EXPECTED[:, 0, 1:]])
    with pytest.raises(DatasetError, match="holds the runs' identifiers"):
        matrix("m.txt")


@pytest.mark.parametrize("comment", ["", "# "])
def test_a_text_matrix_can_carry_its_identifiers_and_its_k(comment):
    header = "sample," + ",".join(map(str, K))
    np.savetxt(
        "m.csv", np.c_[RUNS, EXPECTED[:, 0]][::-1], delimiter=",", header=header, comments=comment
    )
    assert_allclose(matrix("m.csv", k="header").power, EXPECTED[:, :1])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (EXPECTED[:2, 0], {}, "has 2 rows, but table.csv has 3"),
        (EXPECTED, {}, r"has the shape \(3, 2, 40\)"),
        (EXPECTED[:, 0], {"scale": None}, "give --scale"),
        (EXPECTED[:, 0], {"k": np.log10(K)}, "--k-scale"),
        (EXPECTED[:, 0] * [[1], [np.nan], [1]], {}, "m.npy, row 1 holds only NaN"),
        (EXPECTED[:, 0].astype(object), {}, "pickles are never loaded"),
    ],
)
def test_a_matrix_that_does_not_fit_is_refused(values, options, message):
    np.save("m.npy", values)
    with pytest.raises(EmulibError, match=message):
        matrix("m.npy", **options)


def test_appended_runs_are_brought_to_the_grid_of_the_dataset():
    old = files(fix={"c": 1})
    write_table("sample,b,a\n5,6,0.5\n")
    write_run(5, np.geomspace(0.005, 20, 90))
    data = files(append_to=old)
    assert data["sample"].values.tolist() == ["10", "2", "1", "5"]
    assert_allclose(data.power, [*EXPECTED, [power(5), power(5, 0.5)]], rtol=1e-5)
    assert "no row" not in data.import_summary
    assert (data.a.attrs["range"], data.b[3], data.c) == ([0.1, 0.5], 6, 1)


def test_appending_refuses_repeats_other_units_and_another_grid_that_is_shorter():
    old = files()
    with pytest.raises(DatasetError, match="already has the runs 10, 2, 1"):
        files(append_to=old)
    with pytest.raises(DatasetError, match="can't convert to h/Mpc"):
        files(append_to=old, prefix="new", k_units="1/Mpc")
    assert files(append_to=old, prefix="new").sizes["sample"] == 6
    write_run(2, 0.99 * K)
    with pytest.raises(DatasetError, match="short of the dataset's"):
        files(append_to=old, prefix="new")


def test_another_output_is_added_to_the_same_runs_only():
    old = files()
    write_table("sample,a,b\n1,0.3,6.5\n10,0.1,5.5\n2,0.2,5.5\n")
    assert_allclose(files(append_to=old, name="power_linear", factor=2).power_linear, 2 * old.power)
    write_table("sample,a,b\n1,0.4,6.5\n10,0.1,5.5\n2,0.2,5.5\n")
    with pytest.raises(DatasetError, match="differ in a"):
        files(append_to=old, name="power_linear")
