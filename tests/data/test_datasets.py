import numpy as np
import pytest
import xarray as xr
from hypothesis import given

import emulib
from emulib import Constraint, DatasetError, ReducedBasis
from emulib.storage.datasets import as_table
from emulib.testing import strategies
from emulib_backends.learners import Polynomial
from toys import SPACE, swings


def fit(data):
    return ReducedBasis(Polynomial()).fit(data)


@given(strategies.datasets())
def test_a_dataset_round_trips_through_a_file_and_a_table(tmp_path, data):
    emulib.save_dataset(data, tmp_path / "data.nc", overwrite=True)
    assert as_table(tmp_path / "data.nc").to_dataset().identical(data)


def test_constraints_and_fixed_values_are_kept_as_data(tmp_path):
    space = SPACE.narrowed({}, {"damping": 0.2}, [Constraint({"omega": 1, "damping": 2}, high=2.2)])
    emulib.save_dataset(
        emulib.Table(space, np.array([[1.0], [1.5]])).to_dataset(), tmp_path / "design.nc"
    )
    with xr.open_dataset(tmp_path / "design.nc") as plain:
        assert as_table(plain).space == space


def test_the_order_of_dimensions_and_nodes_does_not_matter():
    shuffled = swings().transpose("t", "sample").isel(t=np.random.default_rng(0).permutation(40))
    xr.testing.assert_allclose(
        *(fit(data).predict(omega=1.5, damping=0.2) for data in (swings(), shuffled))
    )


def test_a_parameter_that_never_varies_is_held_fixed_and_the_card_says_so():
    model = fit(swings().assign_coords(mass=("sample", np.full(48, 2.0), {"range": [1, 3]})))
    assert "mass never varies" in str(model)
    assert model.predict(omega=1.5, damping=0.2, mass=2).identical(
        model.predict(omega=1.5, damping=0.2)
    )
    with pytest.raises(emulib.DomainError, match="holds mass fixed at 2"):
        model.predict(omega=1.5, damping=0.2, mass=2.5)


def test_a_failed_run_is_named_and_the_others_stay_paired_with_their_parameters():
    data = swings(20)
    data.x[7] = np.nan
    model = fit(data.assign_coords(failure=("sample", [""] * 7 + ["diverged"] + [""] * 12)))
    assert model.card.left_out == ("failed: 7 (diverged)",)
    assert model.predict(omega=1.5, damping=0.2).identical(
        fit(data.drop_isel(sample=7)).predict(omega=1.5, damping=0.2)
    )


def test_a_scalar_variable_is_a_fixed_parameter():
    assert fit(swings().assign(mass=2.0)).space.fixed == {"mass": 2}


def with_value(data, name, index, value):
    values = data[name].values.copy()
    values[index] = value
    return data.assign({name: (data[name].dims, values, data[name].attrs)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.isel(sample=[0]), "only one sample"),
        (lambda d: d.isel(sample=[]), "no samples"),
        (lambda d: d.rename(sample="run"), "needs a dimension `sample`"),
        (lambda d: d.drop_vars("x"), "no outputs"),
        (lambda d: d.reset_coords(["omega", "damping"]), "no parameter varies"),
        (lambda d: d.drop_vars("t"), "t, which has no coordinate"),
        (lambda d: d.assign(x=(d.x.dims, d.x.values)), "x has no attribute `units`"),
        (lambda d: with_value(d, "t", 1, 0), "repeats the value 0"),
        (lambda d: with_value(d, "x", (3, 0), np.inf), r"infinite \(inf\) in run 3, t=0"),
        (lambda d: with_value(d, "x", ..., np.nan), "every run"),
        (lambda d: with_value(d, "omega", 5, np.nan), "omega is nan in run 5"),
        (
            lambda d: with_value(d, "omega", 5, 3),
            "outside 1 to 2, the range that the dataset declares",
        ),
        (lambda d: d.assign_attrs(constraints="w0 < 1"), "not a JSON list"),
    ],
)
def test_a_dataset_that_cannot_be_trained_on_names_the_cause(spoil, message):
    with pytest.raises(DatasetError, match=message):
        fit(spoil(swings()))


def test_joined_datasets_match_parameters_by_name_and_refuse_other_grids():
    first, second = swings(5), swings(3, seed=1)
    reordered = second.drop_vars("omega").assign_coords(omega=second.omega)
    assert np.array_equal(emulib.concatenate(first, reordered).omega[5:], second.omega)
    with pytest.raises(DatasetError, match="different grids in t"):
        emulib.concatenate(first, second.isel(t=slice(1, None)))


@pytest.mark.parametrize("log", [None, False, True])
def test_what_is_stated_of_an_outputs_logarithm_survives_files_and_joins(tmp_path, log):
    points = np.linspace(1, 2, 12)[:, None]
    space, values = emulib.ParameterSpace({"a": (1, 2)}), {"y": points[:, 0] ** 2}
    table = emulib.Table(space, points, (emulib.Output("y", log=log),), values)
    emulib.save_dataset(table.to_dataset(), tmp_path / "data.nc")
    fit(tmp_path / "data.nc").save(tmp_path / "model.nc")
    assert emulib.load(tmp_path / "model.nc").outputs[0].log is log
    unstated = table.with_outputs([emulib.Output("y")])
    assert as_table(emulib.concatenate(unstated, table)).outputs[0].log is log


def test_a_join_keeps_the_physics_only_where_all_agree():
    first = swings(5).assign_attrs(physics='{"a": 1, "b": 2}')
    for physics, is_kept in (('{"b":2,"a":1}', True), ('{"a": 2}', False), (None, False)):
        second = swings(3, seed=1).assign_attrs({"physics": physics} if physics else {})
        joined = emulib.concatenate(first, second)
        assert joined.attrs.get("physics") == (first.physics if is_kept else None)
