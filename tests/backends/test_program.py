import sys
from pathlib import Path

import numpy as np
import pytest

import emulib
from emulib.generation.runner import FailedRunsWarning
from emulib.testing import check_simulator
from emulib_backends.samplers import Sobol
from emulib_backends.simulators import Program, TextColumns
from troubled import alive, wait_for

SPACE = emulib.ParameterSpace({"a": (1, 2)})
Y = (emulib.Output("y"),)
CURVE = (emulib.Output("y", [emulib.Axis("t", [0, 1 / 3])]),)
RECIPE = """samples = 3
sampler.name = "sobol"
ranges.a = [1, 2]
fixed.c = 10
grid = {t = [1, 2, 3], u = [5, 4]}
[simulator]
name = "program"
command = ["./code.py", "{a}"]
inputs = {"in.txt" = "{c}\\n{t}\\n{u}"}
read = {file = "out.csv", columns = ["t", "u", "-", "y"], delimiter = ",", skip = 1}
outputs.y = {axes = [{name = "t", units = "s", log = true}, "u"], units = "m"}
"""
CODE = f"""#!{sys.executable}
import sys
[c], ts, us = ([float(word) for word in line.split()] for line in open("in.txt"))
with open("out.csv", "w") as out:
    print("t,u,zero,y", file=out)
    for t in ts:
        for u in us:
            print(t, u, 0, float(sys.argv[1]) * t + c * u, sep=",", file=out)
"""


def script(text, outputs=Y, columns=("y",)):
    """A program that has `a` as $1."""
    return Program(["sh", "-c", text, "script", "{a}"], SPACE, outputs, TextColumns(columns))


def test_it_keeps_the_contract_and_passes_every_digit():
    check_simulator(program := script("echo $1"))
    assert program.simulate(a=4 / 3)["y"] == 4 / 3


def test_each_run_has_a_folder_of_its_own_and_no_shell():
    folders, awkward = [], "$HOME; touch x > *"

    def read(folder):
        folders.append(folder)
        assert sorted(path.name for path in folder.iterdir()) == ["stderr.txt", "stdout.txt"]
        assert (folder / "stdout.txt").read_text() == f"{awkward} {{1.50}}\n"
        return {"y": 1}

    program = Program(["echo", awkward, "{{{a:.2f}}}"], SPACE, Y, read)
    for _ in range(2):
        program.simulate(a=1.5)
    assert folders[0] != folders[1]
    assert not any(folder.exists() for folder in folders)


def test_a_recipe_attaches_a_program_without_python_and_may_be_moved(tmp_path):
    (home := tmp_path / "first").mkdir()
    (home / "recipe.toml").write_text(RECIPE)
    (home / "code.py").write_text(CODE)
    (home / "code.py").chmod(0o755)
    emulib.generate(home / "recipe.toml", path=tmp_path / "data.nc", workers=1)
    moved = home.rename(tmp_path / "second place")
    data = emulib.generate(moved / "recipe.toml", n=4, path=tmp_path / "data.nc", workers=1)
    np.testing.assert_array_equal(data["y"], data["a"] * data["t"] + 10 * data["u"])
    assert (data["y"].units, data["t"].units, data["t"].log) == ("m", "s", 1)


def test_a_time_out_ends_the_program_and_its_children_and_removes_its_folder(tmp_path):
    note = tmp_path / "note"
    program = script(f'sleep 600 & echo $$ $! "$PWD" > "{note}"; wait')
    with pytest.warns(FailedRunsWarning, match="timed out"):
        emulib.generate(program, Sobol(), 1, timeout=2)
    *pids, folder = note.read_text().strip().split(maxsplit=2)
    wait_for(lambda: not any(alive(int(pid)) for pid in pids))
    assert not Path(folder).exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "echo 0 1; echo .33333 2; echo diverged >&2; exit 2",
            "sh ended with exit status 2: diverged",
        ),
        ("kill -SEGV $$", "signal 11"),
        ("true", "has 0 rows"),
        ("echo 0 1", "has 1 rows of 2 numbers, and should have 2 rows of 2"),
        ("echo 0 1; echo 0.333333 oops", "not a table of numbers"),
        ("echo 0.333333 1; echo 0 2", "row 1 of stdout.txt has t=0.333333, and the grid has 0"),
        ("echo 0 1; echo 0.333333 nan", "y holds NaN"),
    ],
)
def test_a_failure_or_a_wrong_table_gives_its_reason(text, message):
    with pytest.raises(emulib.SimulationError, match=message):
        script(text, CURVE, ["t", "y"]).simulate(a=1)


def test_a_missing_program_is_reported_before_any_run(tmp_path):
    program = Program(["./absent", "{a}"], SPACE, Y, TextColumns("y"), home=tmp_path)
    with pytest.raises(emulib.BackendError, match="absent can't be found"):
        emulib.generate(program, Sobol(), 2, path=tmp_path / "data.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": "echo {a}"}, "must be a list"),
        ({"command": ["echo", "{b}"]}, "'b' is not among the fields"),
        ({"command": ["echo", "{a}", "{"]}, "write a plain brace twice"),
        ({"command": ["echo", "1"]}, "never told a"),
        ({"inputs": {"../in.txt": ""}}, "can't be the name of an input file"),
        ({"read": "out.txt"}, "read must be a function"),
        ({"read": TextColumns(["y", "x"])}, "columns can't have 'x'"),
        ({"read": TextColumns(["-"])}, "no column is named for the output y"),
        ({"outputs": []}, "at least one Output"),
    ],
)
def test_a_wrong_setting_is_refused(settings, message):
    with pytest.raises(emulib.SettingError, match=message):
        Program(
            **{"command": ["echo", "{a}"], "space": SPACE, "outputs": Y, "read": TextColumns("y")}
            | settings
        )


@pytest.mark.parametrize("end", ["exit 1", "exit 0"])
def test_secrets_reach_neither_the_dataset_nor_a_reason(monkeypatch, end):
    monkeypatch.setenv("CODE_TOKEN", "sesame")
    text = f'echo "$2,$3,$5,$CODE_TOKEN,$(cat in.ini)"; {end}'
    command = ["sh", "-c", text, "sh", "{a}", "--licence=ABCD-EFGH", "-kX7x7x7x7", "--pass", "plum"]
    program = Program(command, SPACE, Y, TextColumns("y"), {"in.ini": "serial=90210333"})
    with pytest.warns(FailedRunsWarning, match="licence") as caught:
        data = emulib.generate(program, Sobol(), 1)
    shared = f"{data.attrs} {data['failure'].values} {caught[0].message} {program}"
    for secret in ("ABCD", "X7x7", "plum", "sesame", "90210333"):
        assert secret not in shared


@pytest.mark.parametrize("death", ["kill -KILL $$", "exit 137"])
def test_a_killed_program_is_run_again_on_resuming(tmp_path, death):
    (tmp_path / "short").touch()
    program = script(f'if test -e "{tmp_path}/short"; then {death}; fi; echo $1')
    with pytest.warns(FailedRunsWarning):
        emulib.generate(program, Sobol(), 1, path=tmp_path / "data.nc")
    (tmp_path / "short").unlink()
    data = emulib.generate(program, Sobol(), 1, path=tmp_path / "data.nc")
    np.testing.assert_array_equal(data["y"], data["a"])


def test_its_files_are_its_script_that_scripts_modules_and_those_of_each_choice(tmp_path):
    for name in ("code.py", "near.py", "unused.py", "on.dat", "off.dat"):
        (tmp_path / name).write_text("import near, os")
    space = emulib.ParameterSpace({"a": (1, 2), "wind": emulib.Choice(["off", "on"])})
    command = [sys.executable, "{home}/code.py", "{home}/{wind}.dat", "{home}/out{a}.txt"]
    files = Program(command, space, Y, TextColumns("y"), home=tmp_path).files()
    found = {name for name, path in files.items() if path.is_file()}
    assert found == {"code.py", "near.py", "on.dat", "off.dat"}
