import runpy

import numpy as np
import pytest

import emulib
from emulib.importing import read_points

READ = (
    "suite/runs/{sample}/Pk_z={z}.txt",
    "--k-units",
    "1/Mpc",
    "--units",
    "Mpc^3",
    "--fix",
    "ombh2=0.0224",
)
QUICK = ("--learner", "polynomial", "--folds", "0")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_printed_table_and_the_file_hold_the_librarys_points_exactly(cli, tmp_path):
    status, out, err = cli("suggest", "coyote", "-n", 3)
    (tmp_path / "printed.txt").write_text(out)
    assert (status, cli("suggest", "coyote", "-n", 3, "-o", "next.csv")[0]) == (0, 0)
    assert "mnu = 0" in err
    assert (tmp_path / "next.csv").read_text().startswith("sample,ommh2,")
    design = emulib.suggest(emulib.load("coyote"), 3)
    for file in ("printed.txt", "next.csv"):
        assert {name: list(values) for name, values in read_points(file).items()} == {
            name: list(design[name].values) for name in emulib.load("coyote").space.names
        }


@pytest.mark.parametrize("count", [1, 3])
def test_a_users_script_runs_the_suggestions_and_they_join_the_suite(cli, root, tmp_path, count):
    script = runpy.run_path(str(root / "examples/make_suite.py"))
    script["write_design"](tmp_path / "params.csv")
    script["simulate"](tmp_path / "params.csv", tmp_path / "suite/runs")
    assert cli("import", "params.csv", *READ, "-o", "old.nc")[0] == 0
    assert cli("train", "old.nc", "-o", "old_model.nc", *QUICK)[0] == 0
    assert cli("suggest", "old_model.nc", "-n", count, "-o", "next.csv")[0] == 0
    script["simulate"](tmp_path / "next.csv", tmp_path / "suite/runs")

    assert cli("import", "next.csv", *READ, "-o", "new.nc")[::2] == (0, "")
    assert cli("train", "old.nc", "new.nc", "-o", "new_model.nc", *QUICK)[::2] == (0, "")
    assert emulib.load("new_model.nc").card.runs == 40 + count
    assert emulib.load("new_model.nc").space == emulib.load("old_model.nc").space
    assert cli("import", "next.csv", *READ, "-o", "old.nc", "--append")[::2] == (0, "")


def test_generate_runs_a_single_suggestion_and_it_joins_the_dataset(cli, root, tmp_path):
    (tmp_path / "next.toml").write_text(
        '[simulator]\nname = "emulated"\nmodel = "coyote"\n'
        '[sampler]\nname = "given"\ntable = "next.csv"\n'
    )
    old = root / "datasets/er100.nc"
    assert cli("train", old, "-o", "old_model.nc", *QUICK)[0] == 0
    assert cli("suggest", "old_model.nc", "-n", 1, "-o", "next.csv")[0] == 0
    assert cli("generate", "next.toml", "-o", "new.nc", "--workers", 1)[::2] == (0, "")
    assert cli("train", old, "new.nc", "-o", "new_model.nc", *QUICK)[::2] == (0, "")
    model, point = emulib.load("new_model.nc"), read_points("next.csv")
    np.testing.assert_allclose(
        model.training_points[-1], [point[name][0] for name in model.space.names], rtol=1e-12
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-n", "0"], "at least 1"),
        (["-o", "mine.csv"], "mine.csv exists"),
        (["-o", "next.nc"], "must end in .csv"),
    ],
)
def test_a_mistake_gets_one_line_and_no_file_is_lost(cli, tmp_path, arguments, message):
    (tmp_path / "mine.csv").write_text("mine")
    status, out, err = cli("suggest", "coyote", *arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert (tmp_path / "mine.csv").read_text() == "mine"


def test_it_avoids_where_the_spectra_of_a_dataset_failed_unless_told_not_to(cli, root):
    data = emulib.open_dataset(root / "datasets/er100.nc")
    emulib.save_dataset(
        data.assign(power=data.power.where(data.ommh2 < 0.145)).drop_vars("wa"), "runs.nc"
    )
    status, _, err = cli("suggest", "coyote", "runs.nc", "-n", 20, "-o", "safe.csv")
    assert status == 0
    assert "a region in ommh2 that" in err
    assert "the suggestions avoid it" in err
    assert max(read_points("safe.csv")["ommh2"]) < 0.146
    assert (
        "avoid"
        not in cli(
            "suggest", "coyote", "runs.nc", "-n", 20, "-o", "any.csv", "--no-avoid-failures"
        )[2]
    )
    assert max(read_points("any.csv")["ommh2"]) > 0.15
    assert "a region in ommh2 that" in cli("validate", "coyote", "runs.nc")[1]
