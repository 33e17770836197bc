import gzip
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

from emulib import DatasetError

T = np.arange(6) / 4
EXPECTED = np.arange(1, 5)[:, None] + T


def write_hdf5(path, t, x):
    with h5py.File(path, "w") as file:
        file["t"], file["x"] = t, x


WRITERS = {
    "rows.txt.gz": lambda path, t, x: np.savetxt(path, np.c_[t, x]),
    "rows.npy": lambda path, t, x: np.save(path, np.c_[t, x]),
    "columns.npy": lambda path, t, x: np.save(path, [t, x]),
    "named.npz": lambda path, t, x: np.savez(path, x=x, t=t),
    "named.h5": write_hdf5,
    "named.fits": lambda path, t, x: Table({"X": x, "T": t}).write(path),
    "named.xlsx": lambda path, t, x: pd.DataFrame({"x": x, "t": t}).to_excel(path, index=False),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_runs_file_reads_the_same_in_each_format(swings, ending):
    for run, x in enumerate(EXPECTED, 1):
        WRITERS[ending](f"{run}_{ending}", T, x)
    data = swings(pattern="{sample}_" + ending)
    assert np.array_equal(data.x, EXPECTED)
    assert np.array_equal(data.t, T)
    path = Path(f"2_{ending}")
    path.write_bytes(path.read_bytes()[: -2870 if "fits" in ending else -40])
    with pytest.raises(DatasetError, match=f"2_{ending}"):
        swings(pattern="{sample}_" + ending)


@pytest.mark.parametrize("name", ["table.csv.gz", "table.xlsx", "table.fits"])
def test_a_table_reads_the_same_in_each_format(swings, name):
    frame = pd.DataFrame({"sample": [2, 1], "a": [0.25, 1e-9], "code": ["x, y", "x, y"]})
    writers = {"gz": frame.to_csv, "xlsx": frame.to_excel, "fits": Table.from_pandas(frame).write}
    writers[name.split(".")[-1]](name)
    data = swings(name)
    assert (data.a.values.tolist(), data.code, data.x[0, 0]) == ([0.25, 1e-9], "x, y", 2)


def test_a_workbook_with_two_sheets_needs_one_named(swings):
    with pd.ExcelWriter("two.xlsx") as book:
        for run in (1, 2):
            pd.DataFrame({"sample": [run], "a": [0.5]}).to_excel(book, sheet_name=f"s{run}")
    with pytest.raises(DatasetError, match="name one"):
        swings("two.xlsx")
    assert swings("two.xlsx:s2").x[0, 0] == 2


def test_a_file_for_each_run_may_hold_only_values(swings):
    for run, x in enumerate(EXPECTED, 1):
        np.save(f"{run}.npy", [x, 2 * x])
    data = swings(pattern="{sample}.npy", k=T, z=[1, 0], scale="linear")
    assert_allclose(data.x.sel(z=0), 2 * EXPECTED)


def test_the_units_and_redshift_of_an_archive_are_used_or_refused(swings):
    write_hdf5("m.h5", T, EXPECTED)
    with h5py.File("m.h5", "a") as file:
        file["x"].attrs["Units"], file.attrs["Redshift"] = "km", 2.0
    fits.PrimaryHDU(EXPECTED, fits.Header({"BUNIT": "km", "REDSHIFT": 2.0})).writeto("m.fits")
    for source in ("m.h5:x", "m.fits"):
        matrix = {"pattern": source, "k": "m.h5:t", "scale": "linear"}
        data = swings(units=None, **matrix)
        assert (data.x.units, data.z.values.tolist()) == ("km", [2])
        assert_allclose(data.x[:, 0], EXPECTED)
        with pytest.raises(DatasetError, match="says km, but --units is m"):
            swings(**matrix)
        with pytest.raises(DatasetError, match="z=2, not z=0"):
            swings(units="km", z=0, **matrix)


def test_a_text_matrix_is_held_to_its_title(swings):
    np.savetxt("m.txt", EXPECTED + 0.1, header="k in 1/Mpc")
    spectrum = {"name": "power", "axis": "k", "k_units": "h/Mpc", "units": "Mpc^3", "z": 0}
    with pytest.raises(DatasetError, match="says 1/Mpc, but --k-units is h/Mpc"):
        swings(pattern="m.txt", k=1 + T, scale="linear", **spectrum)


def test_an_hdf5_file_with_a_damaged_heap_is_refused(swings):
    with h5py.File("table.h5", "w") as file:
        file["sample"], file["a"] = ["1", "2"], [0.1, 0.2]
    content = bytearray(Path("table.h5").read_bytes())
    first_entry = content.index(b"GCOL") + 16
    content[first_entry : first_entry + 16] = bytes(16)
    Path("table.h5").write_bytes(content)
    with pytest.raises(DatasetError, match="it is damaged; copy it"):
        swings("table.h5")


def test_lists_of_varying_length_in_an_hdf5_file_are_never_read(swings):
    with h5py.File("table.h5", "w") as file:
        file.create_dataset("a", (2,), h5py.vlen_dtype(np.uint8))
    with pytest.raises(DatasetError, match="neither numbers nor text"):
        swings("table.h5")


def test_compressed_text_is_held_to_the_limit_of_plain_text(swings, monkeypatch):
    monkeypatch.setattr("emulib.importing.lines._LARGEST_FILE", 1000)
    Path("big.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 1000))
    with pytest.raises(DatasetError, match="the limit is 1,000"):
        swings("big.csv.gz")


def test_fortran_leaves_out_the_e_of_a_long_exponent(swings):
    Path("1.txt").write_text("0.00000E+00 0.21075-100\n0.25000E+00 0.5+101\n")
    assert swings().x[0, :2].values.tolist() == [0.21075e-100, 0.5e101]


@pytest.mark.parametrize("line", ["6 0.5", "-1.0 6", "1000.0 0.5", "6"])
def test_a_first_line_of_other_numbers_is_refused_with_the_option_that_skips_it(swings, line):
    for run in range(1, 5):
        Path(f"{run}.txt").write_text(f"{line}\n" + Path(f"{run}.txt").read_text())
    with pytest.raises(DatasetError, match=r"1\.txt, line 1.*--skip-lines 1"):
        swings()
    assert_allclose(swings(skip_lines=1).x, EXPECTED)


@pytest.mark.parametrize("padded", [False, True])
def test_runs_that_end_at_different_nodes_keep_all_their_values(swings, padded):
    expected = EXPECTED.copy()
    expected[0, 3:] = expected[1, :1] = expected[2, 5:] = expected[3, 4:] = np.nan
    for run, x in enumerate(expected, 1):
        np.savetxt(f"{run}.txt", np.c_[T, x][padded | ~np.isnan(x)])
    data = swings()
    assert_allclose(data.x, expected)
    assert "4 runs lack some nodes" in data.import_summary
    assert_allclose(swings(append_to=data, prefix="new").x[4:], expected)


def test_a_run_on_every_second_node_is_interpolated(swings):
    np.savetxt("2.txt", np.c_[T, EXPECTED[1]][::2])
    assert_allclose(swings(signed=True).x, EXPECTED[:, :5])


def test_errors_become_noise_through_a_factor_and_an_average(swings):
    for run, x in enumerate(EXPECTED, 1):
        rows = np.c_[T, 0.1 * x, x][: 5 if run == 1 else 6]
        np.savetxt(f"{run}.txt", rows, header="t x_error x")
    assert_allclose(swings(factor=2).x_error[1:], 0.2 * EXPECTED[1:])
    mean = swings("sample,a\n1,0.1\n2,0.1\n3,0.3\n", columns=["t", "error", "x"], average=True)
    assert_allclose(mean.x[0], [*EXPECTED[:2, :5].mean(axis=0), EXPECTED[1, 5]])
    assert_allclose(mean.x_error[0, [0, 5]], [np.hypot(0.1, 0.2) / 2, 0.1 * EXPECTED[1, 5]])


@pytest.mark.parametrize(
    ("header", "error", "message"),
    [
        ("t x x_error", -1, "line 2: the error is -1"),
        ("t x x_error [%]", 1, "must be one sigma in m"),
        ("t log10(x) x_error", 1, "not logarithms"),
        ("t x modes", 1, "2.txt has no column of errors"),
    ],
)
def test_errors_that_are_no_sigma_of_the_values_are_refused(swings, header, error, message):
    for run, x in enumerate(EXPECTED, 1):
        rows = np.c_[T, x, np.full(6, error if run == 2 else 1)]
        np.savetxt(f"{run}.txt", rows, header=header if run == 2 else "t x x_error")
    with pytest.raises(DatasetError, match=message):
        swings()


def test_files_in_different_units_are_refused(swings):
    for run, x in enumerate(EXPECTED, 1):
        np.savetxt(f"{run}.txt", np.c_[T, x], header="t [ms] x" if run == 3 else "t [s] x")
    with pytest.raises(DatasetError, match=r"differ in their units.*3\.txt is in ms"):
        swings(k_units=None)


def test_a_column_of_redshifts_must_agree_with_the_files_name(swings):
    np.savetxt("1_z0.txt", np.c_[T * 0 + 2, T, EXPECTED[0]], header="z t x")
    with pytest.raises(DatasetError, match="z=2, not z=0"):
        swings("sample,a\n1,0.1\n", "{sample}_z{z}.txt")


def test_an_appended_run_that_spans_the_grid_on_other_nodes_is_interpolated(swings):
    old = swings(signed=True)
    t = np.array([-0.1, *T[1:-1], 1.3])
    np.savetxt("5.txt", np.c_[t, 5 + t])
    assert_allclose(swings("sample,a\n5,0.5\n", append_to=old, signed=True).x[4], 5 + T)


@pytest.mark.parametrize(
    ("first", "message"),
    [([1, 2, 3, 4], "an offset of 1"), ([0, 1, 2, 9], "is run 9, but the rows")],
)
def test_a_matrix_is_not_paired_with_rows_that_are_numbered_otherwise(swings, first, message):
    np.savetxt("m.txt", np.c_[first, EXPECTED])
    with pytest.raises(DatasetError, match=message):
        swings("a\n0.1\n0.2\n0.3\n0.4\n", "m.txt", k=T, scale="linear", skip_missing=True)
