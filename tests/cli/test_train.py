import subprocess
import sys

import pytest

import emulib
from emulib.progress import listening
from emulib_backends.learners import GaussianProcess
from toys import swings


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    emulib.save_dataset(swings(), "data.nc")
    emulib.save_dataset(swings(10, seed=1), "other.nc")
    return "data.nc"


def test_train_needs_no_option_but_where_to_put_the_model(cli, data):
    status, out, _ = cli("train", data, "-o", "model.nc", "--name", "spring")
    assert status == 0
    assert "registered spring@1" in out
    assert emulib.load("model.nc").card == emulib.load("spring").card
    assert emulib.load("spring").card.errors["x"]["rms"] < 1e-3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--learner", "knn", "--pointwise"], "Pointwise(learner=NearestNeighbours(neighbours=5),"),
        (["--learner", "rf", "--set", "trees=5"], "RandomForest(trees=5,"),
        (["--high", "other.nc"], "10 runs are of high fidelity, and correct 48 others"),
        (["other.nc"], "58 runs"),
        (["--test", "other.nc", "--plot", "check.svg"], "on 10 held-out runs (other.nc)"),
    ],
)
def test_options_choose_the_model_and_its_test(cli, data, options, expected):
    assert cli("train", data, *options, "-o", "model.nc")[0] == 0
    assert expected in str(emulib.load("model.nc"))


def test_auto_shows_the_table_and_keeps_the_best_learner(cli, data):
    emulib.save_dataset(swings(24).isel(t=[10]), "short.nc")
    lines = cli("train", "short.nc", "--learner", "auto", "-o", "model.nc")[1].splitlines()
    ranked = [line.split()[0] for line in lines[2:7]]
    assert sorted(ranked) == ["gbm", "gp", "knn", "polynomial", "rf"]
    assert emulib.load("model.nc").learner.name == ranked[0] == "gp"


def test_a_plugin_brings_in_a_learner_for_training_and_for_prediction(data, root):
    def run(*words):
        return subprocess.run(
            [sys.executable, "-m", "emulib", *map(str, words)], capture_output=True, text=True
        )

    plugin = ["--plugin", root / "examples/custom_learner.py"]
    assert run("train", data, "--learner", "rbf", "-o", "model.nc", *plugin).returncode == 0
    predict = ["predict", "model.nc", "omega=1.5", "damping=0.2", "t=0"]
    assert "--plugin FILE.py" in run(*predict).stderr
    assert float(run(*predict, *plugin).stdout.split()[-1]) == pytest.approx(3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "-o MODEL.nc, or --name"),
        (["--name", "coyote"], "comes with emulib"),
        (["-o", "other.nc"], "other.nc exists"),
        (["-o", "data.nc", "--overwrite"], "one of the datasets"),
        (["-o", "m.nc", "--learner", "magic"], "no learner called 'magic'"),
        (["-o", "m.nc", "--learner", "gp", "--set", "trees=3"], "gp has no setting 'trees'"),
        (["-o", "m.nc", "--test", "data.nc"], "that the model was trained on"),
        (["-o", "m.nc", "--folds", "1"], "folds=1"),
    ],
)
def test_a_mistake_is_one_line(cli, data, options, message):
    status, _, err = cli("train", data, *options)
    assert (status, err.count("\n")) == (1, 1)
    assert message in err


def test_training_reports_its_progress():
    seen = []
    with listening(lambda *step: seen.append(step)):
        emulib.ReducedBasis(GaussianProcess()).fit(swings(), folds=3)
    assert ("cross-validating", 2, 3) in seen
