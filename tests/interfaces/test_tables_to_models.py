import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import emulib
from emulib_backends.learners import GaussianProcess, NeuralNetwork, Polynomial

X = np.random.default_rng(0).uniform(1, 2, (56, 2))


def climate(x):
    return np.column_stack([0.3 * x[:, 0] ** 0.5 * x[:, 1], np.sin(2 * x[:, 0]) + x[:, 1]])


FRAME = pd.DataFrame(np.hstack([X, climate(X)]), columns=["cloud", "wind", "albedo", "rain"])


def test_a_frame_and_its_file_give_the_same_model(tmp_path):
    FRAME[:20].to_csv(tmp_path / "runs.csv", index=False)
    for data in (FRAME[:20], tmp_path / "runs.csv"):
        model = emulib.train(
            data, outputs=["albedo", "rain"], learner=Polynomial(4), test=FRAME[20:]
        )
        assert model.space.names == ("cloud", "wind")
        found = model.predict(cloud=1.5, wind=1.4)
        expected = climate(np.array([[1.5, 1.4]]))[0]
        np.testing.assert_allclose([found.albedo, found.rain], expected, rtol=1e-2)


def test_a_table_takes_the_options_of_an_import_and_a_dataset_refuses_them(root):
    box = {"cloud": (1, 2), "wind": (1, 2)}
    model = emulib.train(FRAME, outputs=["albedo", "rain"], learner=Polynomial(4), range=box)
    assert model.evaluate("albedo", cloud=1, wind=2) == pytest.approx(0.6, rel=1e-2)
    with pytest.raises(emulib.SettingError, match="takes no range"):
        emulib.train(root / "datasets/r100.nc", range=box)


def test_a_table_needs_its_outputs_named_and_a_dataset_does_not_take_them(root):
    with pytest.raises(emulib.DatasetError, match="name the columns to predict"):
        emulib.train(FRAME)
    with pytest.raises(emulib.DatasetError, match="outputs= is for a table"):
        emulib.train(emulib.open_dataset(root / "datasets/r100.nc"), outputs="power")


def test_the_regressor_gives_values_and_error_bars_in_the_shape_of_y():
    new = np.random.default_rng(1).uniform(1.05, 1.95, (100, 2))
    mean, std = emulib.Regressor().fit(X, climate(X)[:, 1]).predict(new, return_std=True)
    assert mean.shape == std.shape == (100,)
    assert np.abs(mean - climate(new)[:, 1]).max() < 1e-3
    assert np.mean(np.abs(mean - climate(new)[:, 1]) < 2 * std) > 0.88


def test_the_regressor_works_in_scikit_learns_tools_and_warns_far_from_its_samples():
    regressor = emulib.Regressor(Polynomial(3))
    assert cross_val_score(regressor, FRAME[["cloud", "wind"]], climate(X), cv=3).min() > 0.99
    with pytest.warns(UserWarning, match="1 samples lie well outside"):
        mean, std = regressor.fit(X, climate(X)).predict([[1.5, 1.5], [9, 1]], return_std=True)
    assert np.isfinite([mean, std]).all()


@pytest.mark.filterwarnings("ignore:.*lie well outside")
@parametrize_with_checks([emulib.Regressor(Polynomial(1))])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("learner", [GaussianProcess(), Polynomial(), NeuralNetwork()], ids=repr)
def test_a_learner_given_a_flat_y_names_the_call_that_takes_one(learner):
    with pytest.raises(emulib.EmulibError, match=r"emulib\.Regressor"):
        learner.fit(X, X[:, 0])


def test_one_cosmology_at_several_redshifts_is_one_run():
    space = emulib.ParameterSpace({"h": (1, 2), "z": (0, 2)})
    points = np.column_stack([np.repeat(X[:12, 0], 3), np.tile([0.0, 1.0, 2.0], 12)])
    power = emulib.Output("power", [emulib.Axis("k", [0.1, 1.0])])
    data = emulib.Table(space, points, (power,), {"power": np.outer(points.sum(axis=1), [2, 1])})
    assert emulib.train(data, learner=Polynomial(1)).card.runs == 12


def test_the_card_has_a_tables_units_and_what_its_import_left_out():
    runs = pd.DataFrame({"Wind speed [m/s]": np.linspace(1, 2, 12), "seed": range(12)})
    runs["y"] = 1 + runs["Wind speed [m/s]"]
    test = runs[:3].assign(**{"Wind speed [m/s]": [1.15, 1.35, 1.75]})
    model = emulib.train(runs, outputs="y", exclude=[1], test=test, learner=Polynomial(1))
    for text in ("Wind_speed [m/s] 1 to 2", "seed is not a parameter", "excluded: 1", "3 held-out"):
        assert text in str(model)
