"""Log, integer and choice parameters, in all that plans, studies, reports and predicts."""

import numpy as np
import pandas as pd
import pytest

import emulib
from emulib import Axis, Choice, Integer, Log, Output, ParameterSpace, Table
from toy_suites import polynomial

WINDS = Choice(["off", "weak, slow", "strong"])
SPACE = ParameterSpace(
    {"mass": Log(1e-3, 1e5), "layers": Integer(1, 4), "wind": WINDS}, fixed={"code": "sph"}
)
Y = Output("y", [Axis("t", [0.0, 1.0, 2.0])])


def suite(n, seed=0, space=SPACE):
    points = space.sample(n, seed)
    level = 20 + np.log10(points[:, 0]) + points[:, 1] + 3 * (points[:, -1] == 1)
    return Table(space, points, (Y,), {"y": np.outer(level, [1, 2, 4])})


@pytest.fixture(scope="module")
def model():
    return polynomial().fit(suite(40))


def test_suggestions_are_whole_numbers_and_words_and_spread_over_the_decades(model):
    found = emulib.suggest(model, 30)
    assert set(found.layers.values) == {1, 2, 3, 4}
    assert found.layers.dtype.kind == "i"
    assert set(found.wind.values) == set(WINDS.options)
    assert 5 < np.sum(found.mass < 1) < 25


def test_a_space_of_few_points_gets_only_those_not_yet_run():
    space = ParameterSpace({"mass": Integer(1, 3), "wind": WINDS})
    every = np.array([(mass, wind) for mass in (1, 2, 3) for wind in (0, 1, 2)], float)
    runs = np.delete(every, [1, 5], axis=0)
    small = polynomial().fit(Table(space, runs, (Output("y"),), {"y": runs.sum(axis=1)}), folds=0)
    found = emulib.suggest(small, 2)
    expected = {(1, "weak, slow"), (2, "strong")}
    assert set(zip(found.mass.values, found.wind.values, strict=True)) == expected
    with pytest.raises(emulib.SettingError, match="only 2 points"):
        emulib.suggest(small, 3)


def test_a_failure_region_can_be_one_option_in_the_middle_and_the_low_decades(tmp_path):
    table = suite(200)
    table.values["y"][(table.points[:, 2] == 1) & (table.points[:, 0] < 10)] = np.nan
    region = emulib.failure_region(table)
    assert set(region.parameters) == {"wind", "mass"}
    chances = region.probability(mass=[0.1, 1e3, 0.1], layers=2, wind=["weak, slow"] * 2 + ["off"])
    assert chances.round().tolist() == [1, 0, 0]
    emulib.write_report(polynomial().fit(table), suite(20, 1), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "Where runs fail" in page
    assert "wind=strong" in page


def test_the_card_does_not_warn_of_the_error_between_the_options_of_a_choice(model):
    assert not any("between" in line for line in model.card.assumptions)


def test_the_studies_take_them():
    curve = emulib.learning_curve(polynomial(), suite(60), folds=1)
    assert curve.held_out[0, -1] < 1e-10  # the output is linear in each kind's own input
    matrix = emulib.cross_matrix(polynomial(), {"a": suite(30), "b": suite(30, 1)})
    assert matrix.shared.values.tolist() == [[30, 0], [0, 30]]


def test_the_commands_read_and_write_words(model, cli, tmp_path):
    model.save(path := tmp_path / "m.nc")
    point = ["mass=10", "layers=2", "wind=weak, slow", "code=sph"]
    _, out, _ = cli("predict", path, *point, "t=0", "--plot", tmp_path / "p.png")
    expected = model.predict(mass=10, layers=2, wind="weak, slow", t=0).y.item()
    assert float(out.split()[-1]) == pytest.approx(expected, rel=1e-6)
    assert cli("predict", path, *point, "-o", tmp_path / "p.nc")[0] == 0
    assert "not among its choices" in cli("predict", path, *point[:2], "wind=1")[2]
    assert "whole number" in cli("predict", path, "mass=10", "layers=2.5", "wind=off")[2]

    _, _, err = cli("suggest", path, "-n", "20", "-o", tmp_path / "next.csv")
    assert "code = sph" in err
    table = pd.read_csv(tmp_path / "next.csv")
    assert set(table.wind) == set(WINDS.options)
    assert table.layers.dtype.kind == "i"


def test_an_option_that_a_spreadsheet_would_run_is_not_written_to_one(cli, tmp_path):
    space = ParameterSpace({"mass": Log(1, 100), "wind": Choice(["off", "=1+1"])})
    polynomial().fit(suite(12, space=space), folds=0).save(path := tmp_path / "m.nc")
    assert "as a formula" in cli("suggest", path, "-o", tmp_path / "next.csv")[2]
    assert not (tmp_path / "next.csv").exists()
