from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import emulib
from emulib.importing import import_runs
from emulib_backends.learners import Polynomial
from toys import swings

PLANCK = {"Omega_m": 0.3, "ombh2": 0.0224, "h": 0.68, "ns": 0.965, "sigma8": 0.81}
WORDS = [f"{name}={value}" for name, value in PLANCK.items()]


def test_list_and_info_show_shipped_and_own_models(cli):
    emulib.register(
        emulib.ReducedBasis(Polynomial()).fit(swings().assign_attrs(source="[red]a\x1b[2Jb")),
        "spring",
    )
    rows = [line.split()[:2] for line in cli("list")[1].splitlines()]
    assert ["coyote@1", "shipped"] in rows
    assert ["spring@1", "yours"] in rows
    assert r"[red]a\x1b[2Jb" in cli("info", "spring")[1]
    assert "sigma8 0.6 to 0.9" in cli("info", "coyote@1")[1]


def test_predict_prints_a_table_with_units(cli):
    status, out, _ = cli("predict", "coyote", *WORDS, "z=1,0", "k=0.01:1:3", "--h-units")
    assert status == 0
    assert out.splitlines()[0].split() == ["z", "k[h/Mpc]", "power[(Mpc/h)^3]"]
    expected = emulib.load("coyote").power([0.01, 0.1, 1], [1, 0], h_units=True, **PLANCK)
    assert_allclose(np.loadtxt(out.splitlines()[1:])[:, 2], expected.ravel(), rtol=1e-5)


def test_predict_writes_csv_netcdf_and_a_picture(cli, tmp_path):
    common = ["predict", "hmcode", *WORDS, "mnu=0.06", "logT_AGN=7.8", "z=0,1", "--error"]
    assert cli(*common, "-o", tmp_path / "p.csv", "--plot", tmp_path / "p.png")[0] == 0
    assert cli(*common, "-o", tmp_path / "p.nc")[0] == 0
    data = emulib.open_dataset(tmp_path / "p.nc")
    assert_allclose(
        data.power,
        emulib.load("hmcode").power(data.k.values, [0, 1], mnu=0.06, logT_AGN=7.8, **PLANCK),
    )
    assert_allclose(
        pd.read_csv(tmp_path / "p.csv")["power_error [Mpc^3]"], data.power_error.values.ravel()
    )
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("only", "method"),
    [
        ("power_linear", lambda m, **c: m.linear_power(0.1, 1, **c)),
        ("fsigma8", lambda m, **c: m.fsigma8(1, **c)),
    ],
)
def test_predict_gives_the_other_outputs(cli, only, method):
    out = cli("predict", "hmcode", *WORDS, "mnu=0.06", "z=1", "k=0.1", "--only", only)[1]
    assert float(out.split()[-1]) == pytest.approx(
        method(emulib.load("hmcode"), mnu=0.06, **PLANCK), rel=1e-5
    )


def test_predict_works_for_a_model_that_is_not_cosmology(cli, tmp_path):
    emulib.ReducedBasis(Polynomial()).fit(swings()).save(tmp_path / "m.nc")
    assert cli("predict", tmp_path / "m.nc", "omega=1.5", "damping=0.2", "t=0")[1].split() == [
        "t[s]",
        "x[m]",
        "0",
        "3",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["predict", "coyote", *WORDS, "mnu=0.06"], "holds mnu fixed"),
        (["predict", "coyote", *WORDS, "h=0.7"], "h is given twice"),
        (["predict", "coyote", "h=0,7"], "NAME=NUMBER"),
        (["predict", "coyote", *WORDS, "k=1:2"], "FIRST:LAST:COUNT"),
        (["predict", "coyote", *WORDS, "-o", "p.txt"], ".csv or .nc"),
        (["predict", "coyote", "--fast"], "--fast"),
        (["predict", "nobody"], "no model or file called 'nobody'"),
        (["info", "missing.nc"], "missing.nc can't be read"),
    ],
)
def test_a_mistake_is_one_line_and_a_failing_status(cli, words, message):
    status, out, err = cli(*words)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_no_file_is_overwritten_unless_asked(cli, tmp_path):
    (path := tmp_path / "p.csv").write_text("precious")
    assert "--overwrite" in cli("predict", "coyote", *WORDS, "-o", path)[2]
    assert path.read_text() == "precious"
    assert cli("predict", "coyote", *WORDS, "-o", path, "--overwrite")[0] == 0


def test_predict_takes_a_table_of_points_and_writes_one(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, wind = np.linspace(1, 2, 20), np.tile(["on", "off"], 10)
    runs = pd.DataFrame({"a [km]": a, "wind": wind, "y [m]": 2 * a + (wind == "on"), "w": a**2})
    emulib.ReducedBasis(Polynomial(2)).fit(import_runs(runs, outputs=["y", "w"])).save("m.nc")
    Path("points.csv").write_text("run;wind;a [m];y\np;on;1500,5;\nq;off;1250;7\n")
    for name in ("out.csv", "out.nc"):
        assert cli("predict", "m.nc", "--points", "points.csv", "--error", "-o", name)[0] == 0
    table, data = pd.read_csv("out.csv"), emulib.open_dataset("out.nc")
    assert list(table) == ["sample", "wind", "a [km]", "y [m]", "y_error [m]", "w", "w_error"]
    assert table["sample"].tolist() == data["sample"].values.tolist() == ["p", "q"]
    assert_allclose([table["y [m]"], data.y], [[4.001, 2.5]] * 2, rtol=1e-3)
    assert "a is given twice" in cli("predict", "m.nc", "--points", "points.csv", "a=1")[2]
    Path("points.csv").write_text("run,a\n=1+1,1.5\n")
    assert (
        "formula" in cli("predict", "m.nc", "--points", "points.csv", "wind=on", "-o", "f.csv")[2]
    )


def test_a_table_of_points_gets_a_row_for_each_point_and_node(cli, tmp_path):
    (path := tmp_path / "points.txt").write_text("sigma8\n0.7\n0.8\n")
    out = cli("predict", "coyote", *WORDS[:-1], "z=0,1", "k=0.1,1", "--points", path)[1]
    expected = emulib.load("coyote").power([0.1, 1], [0, 1], **PLANCK | {"sigma8": [0.7, 0.8]})
    rows = np.loadtxt(out.splitlines()[1:])
    assert rows[:, :3].tolist() == [[s, z, k] for s in (0.7, 0.8) for z in (0, 1) for k in (0.1, 1)]
    assert_allclose(rows[:, 3], expected.ravel(), rtol=1e-5)
