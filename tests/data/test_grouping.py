import numpy as np
import pytest

import emulib
from emulib.data.grouping import group_rows
from emulib.storage.datasets import as_table
from emulib_backends.learners import Polynomial
from toys import swings


def test_points_rounded_to_four_digits_are_still_the_same_runs(root):
    points = as_table(root / "datasets/sobol512.nc").points
    rounded = np.char.mod("%.4g", points).astype(float)
    groups = group_rows(np.vstack([points, rounded]), None)
    assert np.array_equal(groups[:512], groups[512:])
    assert len(np.unique(groups)) == 512


@pytest.mark.parametrize("values", [np.linspace(1, 2, 12_000), np.geomspace(1e-8, 1, 60)])
def test_close_runs_of_a_dense_or_logarithmic_design_stay_apart(values):
    assert len(np.unique(group_rows(values[:, None], None))) == len(values)


def test_the_draws_of_a_run_stay_one_run_across_datasets():
    points = np.column_stack(
        [np.repeat(np.linspace(1, 2, 10), 4), np.random.default_rng(0).uniform(0.1, 0.5, 40)]
    )
    data = swings(points=points).assign_coords(group=("sample", np.repeat(np.arange(10), 4)))
    even, odd = data.isel(sample=slice(0, None, 2)), data.isel(sample=slice(1, None, 2))
    emulator = emulib.ReducedBasis(Polynomial(2))
    assert emulator.fit(emulib.concatenate(even, odd)).card.runs == 10
    with pytest.raises(emulib.DatasetError, match="trained on"):
        emulib.validate(emulator.fit(even), odd)


def test_small_values_of_a_parameter_over_many_decades_stay_apart():
    masses = np.geomspace(1e-12, 1e3, 16)
    points = np.column_stack([np.tile(masses, 2), np.repeat([1.0, 2.0], 16)])
    points = np.vstack([points, [[1e-12, 3.0], [1e-10, 3.0]], points[-1:] * 1.0002])
    groups = group_rows(points, None)
    assert len(np.unique(groups)) == 34
    assert groups[-1] == groups[31]
