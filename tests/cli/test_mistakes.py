"""Slips that any command, or its Python twin, must answer plainly."""

import shutil
import subprocess
import sys

import pytest

import emulib
from emulib.importing import read_points
from emulib.registry import locate

POINT = ("ommh2=0.14", "ombh2=0.0224", "h=0.68", "ns=0.96", "sigma8=0.8")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        ["suggest", "mine.csv", "-o", "./mine.csv"],
        ["suggest", "coyote", "mine.csv", "-o", "mine.csv"],
        ["suggest", "coyote", "--plugin", "mine.csv", "-o", "mine.csv"],
        ["validate", "mine.html", "--report", "mine.html"],
        ["validate", "coyote", "mine.html", "--report", "mine.html"],
        ["validate", "coyote", "other.nc", "--high", "mine.png", "--plot", "mine.png"],
    ],
)
def test_overwrite_cannot_hit_an_input(cli, tmp_path, arguments):
    shutil.copyfile(locate("coyote"), mine := tmp_path / arguments[-1])
    status, _, err = cli(*arguments, "--overwrite")
    assert status == 1
    assert "files that this command uses" in err
    assert mine.read_bytes() == locate("coyote").read_bytes()


@pytest.mark.parametrize(
    "use",
    [
        emulib.load,
        emulib.open_dataset,
        emulib.Recipe.read,
        read_points,
        lambda path: emulib.load("coyote").save(path),
    ],
)
def test_an_unknown_users_home_is_named(use, tmp_path):
    with pytest.raises(emulib.EmulibError, match="no home folder ~nosuchuser"):
        use("~nosuchuser/x")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "use",
    [
        lambda name: emulib.validate(name, "runs.nc"),
        lambda name: emulib.cross_validate(name, "runs.nc"),
        lambda name: emulib.learning_curve(name, "runs.nc"),
        lambda name: emulib.suggest(name, 3),
        lambda name: emulib.write_report(name, None, "r.html"),
        lambda name: emulib.register(name, "mine"),
    ],
)
def test_a_name_in_place_of_a_model_points_to_load(use):
    with pytest.raises(emulib.SettingError, match=r"emulib\.load"):
        use("coyote")


def test_predict_names_its_own_options_and_the_files_that_it_wrote(cli):
    assert "; --extrapolate adds" in cli("predict", "coyote", *POINT, "k=100")[2]
    assert cli("predict", "coyote", *POINT, "-o", "p.csv") == (0, "wrote p.csv\n", "")


def test_a_missing_recipe_is_called_so(cli):
    assert cli("generate", "no.toml", "-o", "a.nc")[2].startswith(
        "emulib: the recipe no.toml can't be read: No such"
    )


def test_the_version_is_shown(cli):
    assert cli("--version") == (0, f"emulib {emulib.__version__}\n", "")


def test_the_tutorials_script_run_again_gives_one_line_and_keeps_the_files(root, tmp_path):
    (tmp_path / "params.csv").write_text("mine")
    done = subprocess.run(
        [sys.executable, root / "examples/make_suite.py", "."], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert (tmp_path / "params.csv").read_text() == "mine"
