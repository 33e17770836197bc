"""No write loses a user's file: not on a kill, not on a full disk, and not unasked."""

import os
import stat
from functools import partial
from pathlib import Path

import pytest
import xarray as xr

import emulib
from emulib.errors import WriteError
from faults.crafting import import_files
from faults.guard import Killed, command, guarded

PREDICT = "predict model.nc omega=1.5 damping=0.2"
TRAIN = "train data.nc --learner polynomial --folds 0"
IMPORT = "import table.csv run{sample}.txt --z 0 --k-units h/Mpc --units (Mpc/h)^3"
WRITES = [
    f"{PREDICT} -o out.csv",
    f"{PREDICT} -o out.nc",
    f"{PREDICT} --plot out.svg",
    f"{TRAIN} -o out.nc",
    f"{IMPORT} -o out.nc",
    "suggest model.nc -n 20 -o out.csv",
    "validate model.nc --report out.html",
]


def files():
    return {
        path: path.read_bytes()
        for path in Path().rglob("*")
        if path.is_file() and path.suffix != ".partial"
    }


@pytest.mark.parametrize(
    "line",
    [
        *WRITES,
        f"{TRAIN} --name mine --test data.nc --plot out.png",
        "validate model.nc data.nc --plot out.png",
        "generate recipe.toml -o out.nc",
    ],
)
@pytest.mark.parametrize("through_a_link", [False, True])
def test_no_command_overwrites_unless_told_to(cli, line, through_a_link):
    output = Path(line.split()[-1])
    Path("precious" if through_a_link else output).write_text("precious")
    if through_a_link:
        output.symlink_to("precious")
    before = files()
    status, _, error = cli(*line.split())
    assert (status, files()) == (1, before)
    assert output.name in error


@pytest.mark.parametrize(
    "line",
    [
        f"{PREDICT} -o model.nc",
        f"{TRAIN} -o ./data.nc",
        f"{TRAIN} --test data.nc -o out.png --plot out.png",
        f"{IMPORT} -o table.csv",
    ],
)
def test_overwrite_does_not_extend_to_a_commands_own_files(cli, line):
    before = files()
    assert "that this command uses" in cli(*line.split(), "--overwrite")[2]
    assert files() == before


def test_a_pipe_is_never_replaced_and_a_file_keeps_its_permissions():
    model = emulib.load("model.nc")
    os.mkfifo("pipe")
    with pytest.raises(emulib.OverwriteError, match="a pipe"):
        model.save("pipe", overwrite=True)
    Path("model.nc").chmod(0o600)
    model.save("model.nc", overwrite=True)
    assert stat.S_IMODE(Path("model.nc").stat().st_mode) == 0o600


@pytest.mark.parametrize("line", WRITES)
def test_a_full_disk_or_a_kill_in_a_commands_write_leaves_the_old_file(line):
    Path(line.split()[-1]).write_text("precious")
    before = files()
    status, error = guarded(command, *line.split(), "--overwrite", room=300)
    assert (status, files(), list(Path().glob(".*"))) == (1, before, [])
    assert "is left as it was" in error
    with pytest.raises(Killed, match="SIGXFSZ"):
        guarded(command, *line.split(), "--overwrite", room=300, kill=True)
    assert files() == before


@pytest.mark.parametrize(
    "missing", [1, 80, 3000, 10**9], ids=["the checksum's end", "the body's end", "some", "all"]
)
def test_a_full_disk_or_a_kill_at_any_stage_leaves_the_old_model_or_dataset(missing):
    model, data = emulib.load("model.nc"), emulib.open_dataset("data.nc")
    before = files()
    for name, save in {
        "model.nc": model.save,
        "data.nc": partial(emulib.save_dataset, data),
    }.items():
        save("whole.nc")
        room = max(0, Path("whole.nc").stat().st_size - missing)
        Path("whole.nc").unlink()
        with pytest.raises(WriteError, match="left as it was"):
            guarded(partial(save, name, overwrite=True), room=room)
        with pytest.raises(Killed):
            guarded(partial(save, name, overwrite=True), room=room, kill=True)
    assert files() == before


def test_a_full_disk_or_a_kill_leaves_the_registry_at_its_old_version():
    emulib.register(model := emulib.load("model.nc"), "mine")
    for kill, error in {False: WriteError, True: Killed}.items():
        with pytest.raises(error):
            guarded(emulib.register, model, "mine", room=3000, kill=kill)
    assert emulib.load("mine").card.runs == 16
    assert emulib.register(model, "mine") == "mine@2"


def test_a_full_disk_while_extending_a_dataset_loses_no_run_and_no_file_of_the_users():
    line = ["generate", "recipe.toml", "-o", "out.nc", "--workers", 1, "-n"]
    emulib.generate("recipe.toml", n=2, path="out.nc", workers=1)
    before = Path("out.nc").read_bytes()
    assert "left as it was" in guarded(command, *line, 4, room=5000)[1]
    assert Path("out.nc").read_bytes() == before
    assert len(list(Path("out.nc.runs").glob("*.npz"))) == 2
    Path("out.nc.runs/notes.txt").write_text("precious")
    assert command(*line, 4) == (0, "")
    assert (
        emulib.open_dataset("out.nc").x.values.tolist()
        == emulib.open_dataset("data.nc").x.values[:4].tolist()
    )
    assert [path.name for path in Path("out.nc.runs").iterdir()] == ["notes.txt"]


def test_a_generated_dataset_with_a_users_note_keeps_it_when_extended():
    emulib.generate("recipe.toml", n=1, path="out.nc", workers=1)
    xr.load_dataset("out.nc").assign_attrs(remark="precious").to_netcdf("out.nc")
    data = emulib.generate("recipe.toml", path="out.nc", workers=1)
    assert (data.sizes["sample"], data.attrs["remark"]) == (16, "precious")


def test_a_users_file_with_the_name_of_a_journals_is_not_removed():
    Path("out.nc.runs").mkdir()
    Path("out.nc.runs/recipe.json").write_text("precious")
    with pytest.raises(emulib.EmulibError):
        emulib.generate("recipe.toml", path="out.nc")
    assert Path("out.nc.runs/recipe.json").read_text() == "precious"


def test_appending_keeps_a_users_notes_and_refuses_to_lose_a_variable(cli):
    line, data = [*IMPORT.split(), "-o", "out.nc", "--append", "--prefix", "new"], import_files()
    data.assign(comment=("sample", ["good", "odd"])).to_netcdf("out.nc")
    assert "would lose the dataset's comment" in cli(*line)[2]
    data.assign_attrs(remark="precious").to_netcdf("out.nc")
    assert cli(*line)[0] == 0
    assert emulib.open_dataset("out.nc").attrs["remark"] == "precious"
