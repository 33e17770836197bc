from pathlib import Path

import pytest

from emulib import open_dataset

COMMAND = ("import", "table.csv", "{sample}.txt", "-o", "data.nc", "--z", "0")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for i, name in enumerate("abc"):
        Path(f"{name}.txt").write_text(f"# k [h/Mpc] P [(Mpc/h)^3]\n0.1 100\n1 10\n{10 + i} 1\n")

    def command(header, *options, rows="a,0.7,1.5\nb,0.8,2.5\n"):
        Path("table.csv").write_text(f"sample,{header}\n{rows}")
        return cli(*COMMAND, *options)

    return command


def test_the_summary_names_the_grid_the_ranges_and_unknown_parameters(run):
    status, out, _ = run(
        "sigma_8,A_SN1", "--rename", "sigma_8=sigma8", "--range", "sigma8=0.6:1", "--fix", "h=.7"
    )
    assert status == 0
    for text in (
        "2 runs",
        "k 0.1 to 10 h/Mpc",
        "sigma8 0.6 to 1",
        "h=0.7",
        "as they are: A_SN1",
        "common range",
    ):
        assert text in out
    assert open_dataset("data.nc").A_SN1.values.tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("sigma_8,n_s", (), "add --rename sigma_8=sigma8,n_s=ns"),
        ("omega_b,h", (), "ambiguous: write Omega_b for the fraction, or ombh2"),
        ("Sigma8,w_0", (), "add --rename Sigma8=sigma8,w_0=w0"),
        ("omegam,h", (), "ambiguous"),
        ("sigma8,As", (), "set the same thing"),
        ("h,ns", ("--range", "h=0.5"), "range of h must be two"),
        ("h,ns", ("--fix", "mnu"), "write --fix NAME=VALUE"),
        ("h,ns", ("--append",), "data.nc can't be read"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, header, options, message):
    status, _, err = run(header, *options)
    assert status == 1
    assert message in err
    assert err.count("\n") == 1
    assert not Path("data.nc").exists()


def test_a_dataset_is_changed_only_on_request(run):
    run("h,ns")
    before = Path("data.nc").read_bytes()
    assert "--overwrite" in run("h,mnu")[2]
    assert "already has the runs a, b" in run("h,ns", "--append")[2]
    assert Path("data.nc").read_bytes() == before
    assert "from 2 to 3 runs" in run("h,ns", "--append", rows="c,0.75,2\n")[1]
    assert open_dataset("data.nc")["sample"].values.tolist() == ["a", "b", "c"]
    assert run("h,mnu", "--overwrite")[0] == 0
