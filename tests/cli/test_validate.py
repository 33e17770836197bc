import numpy as np
import pandas as pd
import pytest

import emulib
from emulib.importing import import_runs
from emulib_backends.learners import Polynomial
from toy_suites import design, polynomial, runs


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, test = runs(design(20), noise=0.002), runs(design(15, 1), noise=0.002)
    test.values["x"][6] *= 3
    emulib.save_dataset(train.to_dataset(), "train.nc")
    emulib.save_dataset(test.to_dataset(), "test.nc")
    polynomial().fit(train).save("model.nc")


def test_training_runs_are_cross_validated_and_reported(cli, tmp_path):
    status, out, _ = cli("validate", "model.nc", "train.nc", "--report", "r.html", "--along", "t")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert status == 0
    assert "check this run" not in out
    assert out.startswith("Relative error by 10-fold cross-validation over 20 runs")
    for heading in (
        "Error against t",
        "each parameter",
        "worst runs",
        "Coverage",
        "Learning curve",
        "Model card",
    ):
        assert heading in page


def test_other_runs_test_the_model_itself_and_a_corrupt_one_is_named(cli):
    status, out, _ = cli("validate", "model.nc", "test.nc")
    assert status == 0
    assert "on 15 held-out runs" in out
    assert "Run 6: check this run" in out


def test_the_curve_can_be_left_out(cli, tmp_path):
    assert cli("validate", "model.nc", "train.nc", "--report", "r.html", "--no-curve")[0] == 0
    assert "more runs" not in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_without_runs_the_report_says_that_nothing_was_tested(cli, tmp_path):
    status, out, _ = cli("validate", "model.nc", "--report", "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert status == 0
    assert "add DATA.nc" in out
    assert "nothing was tested" in page
    assert "Error by 10-fold cross-validation over 20 runs" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give the runs to test on"),
        (["--report", "new.html", "--folds", "3"], "give the runs to test on"),
        (["test.nc", "--report", "mine.html"], "mine.html exists"),
        (["test.nc", "--report", "test.nc", "--overwrite"], "must end in .html"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work_and_no_file_is_lost(
    cli, tmp_path, arguments, message
):
    (tmp_path / "mine.html").write_text("mine")
    status, out, err = cli("validate", "model.nc", *arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_a_table_of_runs_needs_no_import(cli):
    a, level = np.linspace(1, 2, 20), np.tile([1, 5], 10)
    runs = pd.DataFrame({"a": a, "level": level, "y [m]": a + level})
    data = import_runs(runs, outputs="y", choice="level")
    emulib.ReducedBasis(Polynomial(1)).fit(data, folds=2).save("table.nc")
    pd.DataFrame({"a": [1.25, 1.5], "level": [1, 5], "y [km]": [2.25e-3, 6.5e-3]}).to_csv("new.csv")
    emulib.save_dataset(import_runs("new.csv", outputs="y", choice="level"), "new.nc")
    status, out, _ = cli("validate", "table.nc", "new.csv")
    assert status == 0
    assert out.replace("new.csv", "new.nc") == cli("validate", "table.nc", "new.nc")[1]


def test_a_long_table_serves_to_train_to_test_and_to_predict(cli):
    def table(rates):
        rows = [(rate, t, rate + t) for rate in rates for t in (0, 1, 2)]
        return pd.DataFrame(rows, columns=["Flow rate (l/s)", "t", "y"])

    table(np.linspace(1, 2, 8)).to_csv("runs.csv")
    table([1.2, 1.5]).to_csv("new.csv")
    pd.DataFrame({"Flow rate [ml/s]": [1250]}).to_csv("points.csv")
    assert cli("import", "runs.csv", "--outputs", "y", "--axis", "t", "-o", "long.nc")[0] == 0
    emulib.ReducedBasis(Polynomial(1)).fit("long.nc", folds=0).save("long_model.nc")
    assert "on 2 held-out runs" in cli("validate", "long_model.nc", "new.csv")[1]
    out = cli("predict", "long_model.nc", "t=2", "--points", "points.csv")[1]
    assert out.split()[-3:] == ["1.25", "2", "3.25"]
