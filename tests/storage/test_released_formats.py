"""Files written by a release, which every later one must open. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import emulib
from emulib.storage.datasets import as_table

FORMAT_1 = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_registry_of_format_1_gives_its_old_numbers(name, monkeypatch):
    monkeypatch.setenv("EMULIB_REGISTRY", str(FORMAT_1 / "registry"))
    expected = EXPECTED["models"][name]
    found = emulib.load(name).predict(error=True, **expected["at"])
    assert {key: found[key].item() for key in found} == pytest.approx(expected["values"], rel=1e-4)
    assert "cross-validation" in str(emulib.load_card(name))


def test_a_packed_dataset_of_format_1_gives_its_old_numbers():
    data = emulib.open_dataset(FORMAT_1 / "packed.nc")
    assert data.x.values[-1].tolist() == pytest.approx(EXPECTED["packed"], rel=1e-9)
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
