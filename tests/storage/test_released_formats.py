"""Files written by a release, which every later one must open. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import emulib
from emulib.storage import migrations
from emulib.storage.datasets import as_table

FORMAT_1, FORMAT_2 = FORMATS = [Path(__file__).parent / f"format_{number}" for number in (1, 2)]
EXPECTED = {folder: json.loads((folder / "expected.json").read_text()) for folder in FORMATS}
MODELS = [(folder, name) for folder in FORMATS for name in EXPECTED[folder]["models"]]
CLASSES = FORMAT_2 / "classes"
"""With the registries above and the shipped models, these hold every class that format 2 had."""
SAMPLES = json.loads((CLASSES / "expected.json").read_text())


def assert_same(found, expected, tolerance=1e-9):
    floor = 1e-3 * tolerance * np.abs(expected).max()
    np.testing.assert_allclose(found, np.array(expected), tolerance, floor, strict=True)


@pytest.mark.parametrize("name", SAMPLES["emulators"])
@pytest.mark.parametrize("engine", ["numpy"], indirect=True)  # as the numbers were worked out
def test_each_class_of_emulator_keeps_its_values_errors_and_covariance(name, tmp_path, engine):
    sample = SAMPLES["emulators"][name]
    old = emulib.load(CLASSES / f"{name}.nc")
    old.save(tmp_path / "again.nc")
    first = {key: values[0] for key, values in sample["at"].items()}
    for model in (old, emulib.load(tmp_path / "again.nc")):
        found = model.predict(error=True, **sample["at"], **sample["axes"])
        for key, values in sample["values"].items():
            # A Gaussian process's variance is a small difference of large numbers.
            assert_same(found[key].values, values, 1e-5 if key.endswith("_error") else 1e-8)
        for key, matrix in sample["covariance"].items():
            axes = {dim: sample["axes"][dim] for dim in model.output(key).dims}
            assert_same(model.covariance(key, **first, **axes), matrix, 2e-5)
    assert str(old.card) == str(emulib.load_card(CLASSES / f"{name}.nc"))


@pytest.mark.parametrize("name", SAMPLES["learners"])
def test_a_learner_saved_alone_keeps_its_numbers(name):
    sample, learner = SAMPLES["learners"][name], emulib.Learner.load(CLASSES / f"{name}.nc")
    assert_same(learner.predict(np.array(sample["at"])), sample["values"], 1e-8)
    if sample["std"] is not None:
        assert_same(learner.std(np.array(sample["at"])), sample["std"], 1e-5)


def test_a_classifier_keeps_its_probabilities():
    sample, classifier = SAMPLES["classifier"], emulib.Classifier.load(CLASSES / "logistic.nc")
    assert_same(classifier.probability(sample["at"]), sample["probability"])


def test_a_migration_can_replace_a_part_by_another_tree(monkeypatch):
    def as_linear(part):
        fields = {"weights": np.zeros((2, 2)), "intercept": np.ones(2)}
        fitted = [migrations.Stored("part", "affine", fields)]
        return migrations.Stored("learner", "sklearn", {"fitted": fitted})

    monkeypatch.setitem(migrations._MIGRATIONS, ("learner", "gp"), [(1, None), (2, as_linear)])
    learner = emulib.Learner.load(CLASSES / "learner_gp.nc")
    assert learner.predict(np.zeros((1, 2))).tolist() == [[1, 1]]


@pytest.mark.parametrize(("folder", "name"), MODELS, ids=lambda value: Path(value).name)
def test_a_registry_gives_its_old_numbers(folder, name, monkeypatch):
    monkeypatch.setenv("EMULIB_REGISTRY", str(folder / "registry"))
    expected = EXPECTED[folder]["models"][name]
    found = emulib.load(name).predict(error=True, **expected["at"])
    assert {key: found[key].item() for key in found} == pytest.approx(expected["values"], rel=1e-4)
    assert "cross-validation" in str(emulib.load_card(name))


def test_a_packed_dataset_of_format_1_gives_its_old_numbers():
    data = emulib.open_dataset(FORMAT_1 / "packed.nc")
    assert data.x.values[-1].tolist() == pytest.approx(EXPECTED[FORMAT_1]["packed"], rel=1e-9)
    assert data.failure.values[0] == "diverged"
    assert data.x[0].isnull().all()


def test_a_plain_dataset_of_format_1_gives_its_old_runs():
    table = as_table(FORMAT_1 / "plain.nc")
    constraint = emulib.Constraint({"a": 1, "b": 1}, high=2.75)
    assert table.space == emulib.ParameterSpace({"a": (0, 1), "b": (1, 2)}, [constraint], {"c": 3})
    assert table.outputs == (
        emulib.Output("y", [emulib.Axis("t", [1, 2, 4], "s", log=True)], "m", log=True),
    )
    np.testing.assert_array_equal(table.values["y"], np.outer([1, np.nan, 2.5, 2.25], [1, 2, 4]))
    assert {name: labels.tolist() for name, labels in table.labels.items()} == {
        "sample": ["one", "two", "three", "four"],
        "group": [0, 1, 2, 2],
        "fidelity": [0, 0, 0, 1],
        "failure": ["", "diverged", "", ""],
    }


def test_a_packed_dataset_of_format_2_gives_its_old_numbers():
    data = emulib.open_dataset(FORMAT_2 / "packed.nc")
    for name, expected in EXPECTED[FORMAT_2]["packed"].items():
        assert data[name].values[-1, -1].tolist() == pytest.approx(expected, rel=1e-9)
        assert data[name][0].isnull().all()


def test_a_plain_dataset_of_format_2_keeps_its_kinds_units_and_noise():
    table = as_table(FORMAT_2 / "plain.nc")
    assert table.space.ranges == {
        "mass": emulib.Log(1, 100),
        "layers": emulib.Integer(1, 4),
        "wind": emulib.Choice(["off", "on"]),
    }
    assert (table.space.fixed, table.units) == ({"code": "sph"}, {"mass": "kg"})
    assert table.points.tolist() == [[1, 1, 0], [10, 2, 1], [100, 4, 0]]
    np.testing.assert_array_equal(table.values["y"], np.outer([2, 22, 104], [1, 2, 4]))
    np.testing.assert_array_equal(table.noise["y"], table.values["y"] / 100)
