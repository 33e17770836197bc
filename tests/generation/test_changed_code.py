"""A resume never mixes the runs of two different codes."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import emulib
from emulib.generation.fingerprint import fingerprint
from emulib.generation.runner import FailedRunsWarning
from emulib.progress import listening
from emulib_backends.learners import Polynomial
from emulib_backends.simulators import Emulated
from toys import swings

PLUGIN = '''
import functools
from pathlib import Path

import attrs
import numpy as np
from scipy.interpolate import CubicSpline

import emulib
import my_physics

HERE = Path(__file__).parent
GAIN = {"level": 1.5}
CURVE = CubicSpline([0, 1, 2], [0, 1, 4])


@functools.cache
def helper(a):
    return a + 11


def make(factor):
    return lambda a, power=2, *, shift=7: factor * a**power + shift


class Offset:
    def __init__(self, size):
        self.size = size

    def __call__(self, a):
        return a - self.size


@attrs.frozen
class Mine(emulib.Simulator):
    """Words."""

    space = emulib.ParameterSpace({"a": (0, 1)})
    outputs = (emulib.Output("y"),)
    steps = 30
    functions: tuple

    def run(self, a):
        """Other words."""
        import my_late_physics

        assert HERE.is_absolute() and "x" in {"x", "y", "z"}
        a = helper(a) * GAIN["level"] + my_physics.force(a) + my_late_physics.DRAG + CURVE(a)
        return {"y": sum(function(a) for function in self.functions) + np.round(a, decimals=3)}


simulator = Mine((make(5), Offset(13), functools.partial(np.add, 17), np.sin))
'''
FILES = {
    "plugin.py": PLUGIN,
    "my_physics.py": "def force(a):\n    return 19 * a\n",
    "my_late_physics.py": "DRAG = 23\n",
}


@pytest.fixture
def digests(monkeypatch):
    def of(folder, old="", new=""):
        folder.mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        monkeypatch.syspath_prepend(folder)
        try:
            return fingerprint(runpy.run_path(str(folder / "plugin.py"))["simulator"])
        finally:
            del sys.modules["my_physics"]

    return of


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("factor * a", "factor / a"),
        ("make(5)", "make(6)"),
        ("power=2", "power=3"),
        ("shift=7", "shift=8"),
        ("Offset(13)", "Offset(14)"),
        ("a - self.size", "a + self.size"),
        ("np.add, 17", "np.add, 18"),
        ("np.sin", "np.cos"),
        ("np.round", "np.around"),
        ("a + 11", "a + 12"),
        ("1.5", "1.6"),
        ("[0, 1, 4]", "[0, 1, 5]"),
        ("steps = 30", "steps = 31"),
        ("19 * a", "20 * a"),
        ("DRAG = 23", "DRAG = 24"),
    ],
)
def test_any_edit_that_could_change_a_result_is_seen(digests, tmp_path, old, new):
    assert digests(tmp_path / "a") != digests(tmp_path / "b", old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [("", ""), ("ords.", "ords, and more."), ("GAIN = ", "# A remark.\n\nUNUSED = 1\nGAIN = ")],
)
def test_a_move_a_comment_or_unused_code_is_no_change(digests, tmp_path, old, new):
    assert digests(tmp_path / "a") == digests(tmp_path / "b", old, new)


def test_a_retrained_model_is_another_simulator_and_a_used_one_is_not():
    first, second = (
        Emulated(emulib.ReducedBasis(Polynomial(2)).fit(swings(seed=seed), folds=0))
        for seed in (0, 1)
    )
    before = fingerprint(first)
    first.simulate(omega=1.5, damping=0.2)
    assert fingerprint(first) == before != fingerprint(second)


RECIPE = """samples = 2
sampler.name = "sobol"
ranges.a = [1, 2]
[simulator]
name = "program"
command = ["sh", "{home}/code.sh", "{a}", "--settings={home}/in.dat", "{home}/calls.txt"]
read = {columns = ["y"]}
outputs.y = {}
"""


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (home / "recipe.toml").write_text(RECIPE)
    (home / "code.sh").write_text('echo run >> "$3"; echo $1')
    (home / "in.dat").write_text("1")
    (home / "calls.txt").write_text("begun\n")
    return home


def generate(home, n, **options):
    return emulib.generate(home / "recipe.toml", n=n, path=home / "data.nc", workers=1, **options)


@pytest.mark.parametrize("name", ["code.sh", "in.dat"])
def test_an_edited_script_or_input_is_refused_unless_trusted_and_a_log_may_grow(home, name):
    generate(home, 1)
    generate(home, 2)
    (home / name).write_text((home / name).read_text() + "\n")
    with pytest.raises(emulib.OverwriteError, match=f"differs in: the file {name}"):
        generate(home, 3)
    generate(home, 3, trust_code=True)
    assert generate(home, 4).sizes["sample"] == 4


def test_a_script_that_is_edited_while_runs_go_on_stops_them(home):
    def edit(_, done, total):
        if done == 1:
            (home / "code.sh").write_text("echo 0")

    with listening(edit), pytest.raises(emulib.SimulationError, match="has changed while"):
        generate(home, 3)
    with pytest.raises(emulib.OverwriteError, match="other code"):
        generate(home, 3)


def test_code_that_never_succeeded_may_be_mended(home):
    (home / "code.sh").write_text("exit 1")
    with pytest.warns(FailedRunsWarning):
        generate(home, 1)
    (home / "code.sh").write_text("echo $1")
    data = generate(home, 1)
    np.testing.assert_array_equal(data["y"], data["a"])


@pytest.mark.parametrize("name", ["program", "table"])
def test_what_the_first_release_began_is_resumed(tmp_path, name):
    home = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "home")
    journal = home / f"{name}.nc.runs"
    assert "code" not in json.loads((journal / "recipe.json").read_bytes()[:-79])["recipe"]
    steps = []
    with listening(lambda _, done, total: steps.append(total)):
        data = emulib.generate(home / f"{name}.toml", path=home / f"{name}.nc", workers=1)
    assert set(steps) == {1}
    np.testing.assert_allclose(data["y"], data["a"])
    assert "K3Y-0042-SECRET" not in str(data.attrs)


def test_what_the_second_release_began_is_resumed(tmp_path):
    home = shutil.copytree(Path(__file__).parent / "format_2", tmp_path / "home")
    steps = []
    with listening(lambda _, done, total: steps.append(total)):
        data = generate(home, 4)
    assert set(steps) == {1}
    np.testing.assert_allclose(data["y"], data["a"])
