import netCDF4
import numpy as np
import pytest

import emulib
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
