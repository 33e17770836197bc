import sys

import numpy as np

import emulib
from troubled import Troubled

PLUGIN = """
import attrs, emulib

@attrs.frozen
class Scaled(emulib.Simulator):
    name = "scaled_in_a_plugin"
    space = emulib.ParameterSpace({"x": (0, 1)})
    outputs = (emulib.Output("y"),)
    factor: float = 1

    def run(self, x):
        return {"y": self.factor * x}
"""


def test_a_plugins_simulator_runs_and_more_samples_extend_the_set(cli, tmp_path):
    (plugin := tmp_path / "scaled.py").write_text(PLUGIN)
    (recipe := tmp_path / "scaled.toml").write_text(
        'samples = 2\nsampler.name = "sobol"\nsimulator = {name = "scaled_in_a_plugin", factor = 3}'
    )
    path = tmp_path / "new" / "data.nc"
    command = ["generate", recipe, "-o", path, "--plugin", plugin, "--workers", 1]
    assert cli(*command) == (0, f"{path}: 2 runs, 0 failed\n", "")
    assert cli(*command, "-n", 5) == (0, f"{path}: 5 runs, 0 failed\n", "")
    data = emulib.open_dataset(path)
    np.testing.assert_array_equal(data["y"], 3 * data["x"])


def test_the_summary_and_the_exit_status_tell_of_failed_runs_until_they_are_retried(cli, tmp_path):
    simulator = Troubled(tmp_path)
    command = [
        "generate",
        simulator.recipe_file(top="draws = 3"),
        "-o",
        tmp_path / "data.nc",
        "--workers",
        1,
    ]
    simulator.cause("raise", above=0.75)
    for _ in range(2):
        status, out, err = cli(*command)
        assert status == 3
        assert "4 runs, 1 failed, 12 rows" in out
        assert err.count("failed: ValueError: no convergence") == len(err.splitlines()) == 1
    simulator.mend("raise")
    assert cli(*command, "--retry")[0] == 0


def test_every_run_failing_still_gives_every_reason(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("emulib.cli.generate._MOST_LISTED", 1)
    simulator, path = Troubled(tmp_path), tmp_path / "data.nc"
    simulator.cause("nan", above=-1)
    status, out, err = cli("generate", simulator.recipe_file(3, top="precision = 1e-4"), "-o", path)
    assert status == 3
    assert "3 runs, 3 failed" in out
    assert "and 2 more" in err
    assert all("NaN" in reason for reason in emulib.open_dataset(path)["failure"].values)


def test_a_terminal_gets_a_bar_with_the_time_left(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    _, _, err = cli(
        "generate", Troubled(tmp_path).recipe_file(2), "-o", tmp_path / "data.nc", "--workers", 1
    )
    assert all(part in err for part in ("simulating", "-:--:--", "0/2"))


def test_a_missing_code_is_reported_before_anything_is_written(cli, tmp_path, root, monkeypatch):
    monkeypatch.setitem(sys.modules, "camb", None)
    status, _, err = cli("generate", root / "datasets" / "hmcode.toml", "-o", tmp_path / "data.nc")
    assert (status, len(err.splitlines())) == (1, 1)
    assert "pip install camb" in err
    assert not list(tmp_path.iterdir())


def test_a_missing_recipe_gets_one_line(cli, tmp_path):
    status, _, err = cli("generate", tmp_path / "absent.toml", "-o", tmp_path / "data.nc")
    assert (status, len(err.splitlines())) == (1, 1)
    assert "absent.toml" in err
