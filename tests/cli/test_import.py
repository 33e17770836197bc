import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from emulib import importing, open_dataset
from emulib.cli import main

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
        ("s8,ns", (), "write sigma8 for the rms in 8 Mpc/h, or S8"),
        ("sum_mnu,ns", (), "add --rename sum_mnu=mnu"),
        ("H0,ns", (), "H0 is 0.7 to 0.8, and can only be 10 to 300"),
        ("h,ns", ("--fix", "mnu=0.06eV"), "one number or a word"),
        ("h,ns", ("--fix", "mnu=none"), "mnu is the text 'none'"),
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


def test_kinds_of_parameter_are_stated_by_options(run):
    options = ("--log", "mass", "--integer", "n", "--choice", "wind", "--fix", "mass_split=single")
    _, out, _ = run("mass,n,wind", *options, rows="a,1,1,on\nb,100,4,off\n")
    assert "mass 1 to 100 (log), n 1 to 4 (whole numbers), wind 'off' or 'on'" in out
    assert "mass_split=single" in out


def test_two_appends_at_once_keep_the_runs_of_both(run, monkeypatch):
    run("h,ns")
    Path("d.txt").write_text(Path("c.txt").read_text())
    both_have_read, read = threading.Barrier(2), importing.import_runs

    def read_and_wait(*arguments, **options):
        data = read(*arguments, **options)
        with contextlib.suppress(threading.BrokenBarrierError):
            both_have_read.wait(0.5)  # only the lock keeps them from meeting here
        return data

    def append(name):
        Path(f"{name}.csv").write_text(f"sample,h,ns\n{name},0.75,2\n")
        return main(["import", f"{name}.csv", *COMMAND[2:], "--append"])

    monkeypatch.setattr(importing, "import_runs", read_and_wait)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(append, "cd")) == [0, 0]
    assert sorted(open_dataset("data.nc")["sample"].values) == list("abcd")
