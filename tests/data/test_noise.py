import numpy as np
import pytest
from numpy.testing import assert_allclose

import emulib
from emulib import DatasetError
from emulib.storage.datasets import as_table
from toys import swings


def noisy(runs=5, seed=0):
    data = swings(runs, seed=seed)
    return data.assign(x_error=(data.x.dims, 0.1 * np.abs(data.x.values), {"units": "m"}))


def test_noise_is_no_output_and_follows_its_values(tmp_path):
    emulib.save_dataset(as_table(noisy().transpose()).to_dataset(), tmp_path / "noisy.nc")
    table = as_table(tmp_path / "noisy.nc").take([3, 1]).keep_nodes("t", [7, 2, 5]).trimmed()
    assert list(table.values) == ["x"]
    assert_allclose(table.with_outputs(table.outputs).noise["x"], 0.1 * np.abs(table.values["x"]))


def test_other_values_do_not_inherit_the_noise():
    table = as_table(noisy())
    assert not table.with_outputs(table.outputs, {"x": 2 * table.values["x"]}).noise


def test_one_number_is_the_noise_of_every_value():
    table = as_table(swings(5).assign(x_error=0.25))
    assert np.array_equal(table.noise["x"], np.full((5, 40), 0.25))
    assert not table.space.fixed


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (-0.1, "x_error is -0.1 in run 0, t=0"),
        (np.nan, "must be finite"),
        (((), 0.1, {"units": "%"}), "x_error is in %, and x in m"),
        (("u", [0.1, 0.2]), "must hold numbers along"),
    ],
)
def test_impossible_noise_is_refused(error, message):
    with pytest.raises(DatasetError, match=message):
        as_table(swings(5).assign(x_error=error))


def test_joining_converts_values_noise_and_nodes_to_the_first_units():
    first, second = noisy(), noisy(3, seed=1)
    first.t.attrs["units"] = "s"
    other = second.assign_coords(t=("t", 1000 * second.t.values, {"units": "ms"}))
    for name in ("x", "x_error"):
        other[name] = (second.x.dims, 100 * second[name].values, {"units": "cm"})
    joined = emulib.concatenate(first, other.transpose())
    assert_allclose(joined.x[5:], second.x)
    assert_allclose(joined.x_error, 0.1 * np.abs(joined.x))


def test_only_fidelities_may_differ_in_stating_their_noise():
    with pytest.raises(DatasetError, match="only one of the datasets has the known noise of x"):
        emulib.concatenate(noisy(), swings(3))
    stacked = emulib.stack_fidelities(noisy(), swings(3))
    assert_allclose(stacked.x_error[:5], noisy().x_error)
    assert not stacked.x_error[5:].any()
