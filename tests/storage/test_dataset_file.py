import netCDF4
import numpy as np
import pytest
import xarray as xr

import emulib
from emulib.storage import limits
from toys import swings


def test_packing_keeps_the_stated_precision_and_the_failed_runs_in_a_fraction_of_the_space(
    tmp_path,
):
    data = swings(3000)
    data.x.attrs["log"] = 1
    data.x[4] = np.nan
    emulib.save_dataset(data, tmp_path / "whole.nc")
    emulib.save_dataset(data, tmp_path / "packed.nc", precision=1e-5)
    back = emulib.open_dataset(tmp_path / "packed.nc")
    assert np.sqrt(np.nanmean((back.x / data.x - 1) ** 2)) <= 1e-5
    assert np.array_equal(back.x.isnull(), data.x.isnull())
    assert back.x.attrs == data.x.attrs
    assert (tmp_path / "packed.nc").stat().st_size < (tmp_path / "whole.nc").stat().st_size / 4


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT"])
def test_a_file_cut_short_is_refused(tmp_path, kind):
    swings().to_netcdf(path := tmp_path / "data.nc", format=kind)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(emulib.DatasetError, match="cut short"):
        emulib.open_dataset(path)


def test_cells_that_were_never_written_read_as_nan(tmp_path):
    with netCDF4.Dataset(tmp_path / "data.nc", "w") as file:
        file.createVariable("y", "f4", [file.createDimension("sample", 2)])[0] = 1
    np.testing.assert_array_equal(emulib.open_dataset(tmp_path / "data.nc").y, [1, np.nan])


def test_a_file_is_replaced_only_on_request(tmp_path):
    (path := tmp_path / "data.nc").write_text("precious")
    with pytest.raises(emulib.OverwriteError):
        emulib.save_dataset(swings(), path)
    assert path.read_text() == "precious"


def siblings(runs=40):
    """Three outputs over two axes, which differ by a smooth factor, and a failed run."""
    a, b = np.random.default_rng(0).random((2, runs, 1, 1))
    z, k = np.linspace(0, 2, 9), np.linspace(0, 6, 70)
    first = np.exp(np.sin((1 + a) * k) / (1 + b * z[:, None]))
    first[3] = np.nan
    values = {"second": first * np.exp(0.01 * a * k), "first": first, "third": 2 * first}
    variables = {name: (("sample", "z", "k"), rows, {"log": 1}) for name, rows in values.items()}
    return xr.Dataset(variables, {"z": z, "k": k, "a": ("sample", a.ravel())})


@pytest.mark.parametrize("precision", [1e-12, 5e-5, 0.1])
def test_each_packed_sibling_keeps_the_precision_and_no_run_has_twice_the_error(
    tmp_path, precision
):
    data = siblings()
    emulib.save_dataset(data, tmp_path / "packed.nc", precision=precision)
    back = emulib.open_dataset(tmp_path / "packed.nc")
    xr.testing.assert_identical(back.isnull(), data.isnull())
    assert list(back) == list(data)
    for squares in ((back / data - 1) ** 2).values():
        assert np.sqrt(squares.mean()) <= 1.001 * precision
        assert np.sqrt(squares.mean(["z", "k"]).max()) <= 2.002 * precision


def test_an_output_that_follows_from_its_sibling_takes_almost_no_space(tmp_path):
    emulib.save_dataset(siblings(400), tmp_path / "packed.nc", precision=1e-5)
    least, middle, most = sorted(
        xr.load_dataset(tmp_path / "packed.nc")[name].size for name in siblings()
    )
    assert least + middle < most / 4


def test_outputs_with_gaps_or_other_failed_runs_come_back_with_them(tmp_path):
    data = siblings()
    data.third[5] = np.nan
    data.second[0, 0, 0] = np.nan
    emulib.save_dataset(data, tmp_path / "packed.nc", precision=1e-6)
    back = emulib.open_dataset(tmp_path / "packed.nc")
    xr.testing.assert_allclose(back, data, rtol=1e-4)
    xr.testing.assert_identical(back.second, data.second)


def test_a_dataset_that_packs_better_than_readers_allow_still_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_VALUES_IN_ANY_FILE", 0)
    monkeypatch.setattr(limits, "_VALUES_PER_BYTE", 5)
    data = siblings(400)
    emulib.save_dataset(data, tmp_path / "packed.nc", precision=1e-3)
    xr.testing.assert_allclose(emulib.open_dataset(tmp_path / "packed.nc"), data, rtol=0.03)


def test_packed_files_that_xarray_joined_are_refused(tmp_path):
    emulib.save_dataset(siblings(), tmp_path / "packed.nc", precision=1e-3)
    packed = xr.load_dataset(tmp_path / "packed.nc")
    xr.concat([packed, packed], "sample", data_vars="all").to_netcdf(tmp_path / "joined.nc")
    with pytest.raises(emulib.DatasetError, match="is packed"):
        emulib.open_dataset(tmp_path / "joined.nc")


@pytest.mark.parametrize("precision", [0, -1e-3, 5, float("nan"), "1e-3"])
def test_an_impossible_precision_is_refused(tmp_path, precision):
    with pytest.raises(emulib.SettingError, match="relative error"):
        emulib.save_dataset(siblings(), tmp_path / "packed.nc", precision=precision)


def test_a_newer_format_is_refused(tmp_path):
    swings().assign_attrs(emulib_dataset_format=3).to_netcdf(tmp_path / "data.nc")
    with pytest.raises(emulib.DatasetError, match=r"format 3.*upgrade"):
        emulib.open_dataset(tmp_path / "data.nc")
