"""Users' names and notes stay text. The pages' own tests look at them in a browser."""

import csv
import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import emulib
from emulib_backends.learners import Polynomial
from emulib_backends.simulators import Program, TextColumns
from toys import swings

MARKUP = '"><script>ran()</script><img src=x onerror=ran()>'
MARKUP += "{{7*7}} $\\bad{$ \\(x\\) \\[x\\] $$x$$ \x1b[2J"
FORMULAS = '=1+1,+1;-1\t@A1\r=2\n=3|=4",=5'
pytestmark = pytest.mark.filterwarnings("ignore:Glyph 27")


def noted(text, runs=24):
    """A dataset with `text` wherever a user can put some, and a corrupt run to be named."""
    data = swings(runs).expand_dims(u=[0.0, 1.0], axis=1).copy(deep=True)
    data.x[3] *= 3
    for name in ("x", "t", "u"):
        data[name].attrs["units"] = text
    constraints = json.dumps([{"terms": {"omega": 1}, "high": 5, "label": text}])
    data = data.assign_coords(sample=[f"{text}{run}" for run in range(runs)])
    return data.assign_attrs(source=text, citations=text, constraints=constraints)


def fitted(data):
    return emulib.ReducedBasis(Polynomial(3)).fit(data, folds=2)


def test_the_report_holds_markup_only_as_text():
    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag != "script"
            assert not any(name.startswith("on") or value == "x" for name, value in attributes)

        def handle_data(self, data):
            texts.append(data)

    model, texts = fitted(data := noted(MARKUP)), []
    model.label = MARKUP
    emulib.write_report(model, data, "report.html", folds=2, curve=False)
    Parser().feed(Path("report.html").read_text())
    spelled_out = MARKUP.replace("\x1b", r"\x1b")
    assert f"Report on {spelled_out}" in texts
    assert any(text.startswith(f"{spelled_out}3") for text in texts)


def test_the_terminal_gets_no_control_characters_and_a_plot_no_tex(cli):
    fitted(noted(MARKUP)).save("noted.nc")
    for line in ("info noted.nc", "predict noted.nc omega=1.5 damping=0.2 --plot out.svg"):
        status, printed, _ = cli(*line.split())
        assert status == 0
        assert "<script>" in printed
        assert "\x1b" not in printed


@pytest.mark.parametrize(
    "line", ["predict noted.nc omega=1.5 damping=0.2 --error", "suggest noted.nc -n 3"]
)
def test_no_cell_of_a_csv_file_is_a_formula_whatever_the_spreadsheets_separator(cli, line):
    fitted(noted(FORMULAS)).save("noted.nc")
    assert cli(*line.split(), "-o", "out.csv")[0] == 0
    for separator in ",;\t|":
        with Path("out.csv").open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert len(cells) > 3
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize("name", ["=a", "+a", "-a", "@a", "a;b", "<b>", "$(a)"])
def test_a_parameter_an_axis_or_an_output_cannot_be_named_like_a_formula(name):
    for old in ("omega", "t", "x"):
        with pytest.raises(emulib.DatasetError, match="can't be a name"):
            fitted(swings().rename({old: name}))


def test_a_program_gets_each_argument_whole_and_no_shell_sees_it():
    (home := Path("a b; mkdir ran $(mkdir ran) {a} '\"\n*").absolute()).mkdir()
    (home / "code").symlink_to(sys.executable)
    script, found = "import json, sys; print(json.dumps(sys.argv[1:]))", []

    def read(folder):
        found.extend(
            [
                *json.loads((folder / "stdout.txt").read_text()),
                *sorted(path.name for path in folder.iterdir()),
            ]
        )
        return {"y": np.float64(1)}

    space, arguments = emulib.ParameterSpace({"a": (-2, 2)}), ["{home}/x", "{a}", "`mkdir ran`"]
    Program(
        ["./code", "-c", script, *arguments], space, [emulib.Output("y")], read, home=home
    ).simulate(a=-1)
    assert found == [f"{home}/x", "-1.0", "`mkdir ran`", "stderr.txt", "stdout.txt"]


@pytest.mark.parametrize("file", ["../table.csv", "/table.csv"])
def test_a_programs_results_are_read_only_from_its_own_folder(file):
    with pytest.raises(emulib.SettingError, match="outside the run's own folder"):
        TextColumns("y", file).check([emulib.Output("y")])
