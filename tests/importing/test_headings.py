import numpy as np
import pytest

from emulib import DatasetError
from emulib.importing import import_runs

UNITS = {"k_units": "h/Mpc", "units": "(Mpc/h)^3"}


@pytest.fixture
def imported(tmp_path):
    def read(title, **options):
        (tmp_path / "params.csv").write_text("sample,a\n1,0.1\n2,0.2\n")
        for run in (1, 2):
            (tmp_path / f"{run}.txt").write_text(
                f"# {title}\n0.1 30\n0.2 20\n0.4 10\n", encoding="utf-8"
            )
        return import_runs(tmp_path / "params.csv", f"{tmp_path}/{{sample}}.txt", **options)

    return read


@pytest.mark.parametrize("gap", [" ", "  ", "\xa0", "\t", r"\,", "~", " * ", "\xb7"])
def test_no_kind_of_gap_parts_h_from_its_unit(imported, gap):
    data = imported(f"wavenumbers in h{gap}Mpc^-1 and spectra in h^-3{gap}Mpc^3", z=[0])
    assert (data.k.units, data.power.units) == ("h/Mpc", "(Mpc/h)^3")


@pytest.mark.parametrize(
    "title",
    [
        "wavenumbers in Mpc^-1 h and spectra in Mpc^3 h^-3",
        "k [h Mpc\u207b\xb9]  P [h\u207b\xb3 Mpc\xb3]",
        "k in $h$ Mpc^-1, P in h^(-3) Mpc^3",
        "k (h/Mpc) P(k) (Mpc^3/(h^3))",
        "k h/Mpc P (Mpc/h)^3",
        "K [H/MPC] P [(MPC/H)^3]",
        "k/h [1/Mpc] P/(Mpc/h)^3",
        "k P\n# h/Mpc h^-3 Mpc^3",
        r"$k\,[h\,{\rm Mpc}^{-1}]$ $P(k)\,[h^{-3}\,\mathrm{Mpc}^{3}]$",
        "box = 1000 Mpc/h, volume 1e9 Mpc^3, h = 0.7\n# k[h/Mpc] P_nl[(Mpc/h)**3]",
        "source: runs/7\n# lengths are Mpc/h\n# k in h/Mpc\n# P in (Mpc/h)^3",
        "power spectrum\n# units: h/Mpc, [Mpc/h]^3",
    ],
)
def test_h_units_are_read_however_they_are_spelled(imported, title):
    data = imported(title, z=0)
    assert (data.k.units, data.power.units) == ("h/Mpc", "(Mpc/h)^3")
    assert data.power.values[0, 0].tolist() == [30, 20, 10]
    for wrong in ({"k_units": "1/Mpc"}, {"units": "Mpc^3"}):
        with pytest.raises(DatasetError, match="but --"):
            imported(title, z=0, **wrong)


@pytest.mark.parametrize(
    ("title", "options"),
    [("k [h/kpc] P [(Gpc/h)^3]", {}), ("", {"k_units": "h kpc^-1", "units": "Gpc3/h3"})],
)
def test_multiples_are_converted_and_cuts_are_in_the_files_units(imported, title, options):
    data = imported(title, z=0, kmax=0.3, **options)
    assert (data.k.units, data.k.values.tolist()) == ("h/Mpc", [100, 200])
    assert data.power.values[0, 0].tolist() == [30e9, 20e9]
    more = imported(title, z=0, append_to=data, prefix="new", **options)
    assert more.power.values[3, 0].tolist() == [30e9, 20e9]


@pytest.mark.parametrize(
    ("title", "message"),
    [
        ("k [h/kpc] P", "says h/kpc, but --k-units is h/Mpc"),
        ("wavenumbers are in h/kpc", "says h/kpc"),
        ("spectra are in units of 1000 (Mpc/h)^3", "says 1000"),
        ("k [Mpc/h] P", "has the units 'Mpc/h'"),
        ("k P [widgets]", "has the units 'widgets'"),
        ("k k^3P/2pi^2", "not plainly"),
        ("k k^3 P(k) / (2 pi^2)", "not plainly"),
        ("k k*P(k)", "not plainly"),
        ("k k P(k)", "not plainly"),
        ("k kP", "not plainly"),
        ("k \u0394\xb2(k)", "not plainly"),
        (r"$k$ $\Delta^2(k)$", "not plainly"),
        ("k P/P_lin", "not plainly"),
        ("r xi(r)", "not plainly"),
        ("k T(k)", "not plainly"),
        ("k sqrt(P)", "not plainly"),
        ("k Nmodes", "not plainly"),
        ("k P_err", "not plainly"),
        ("the dimensionless power spectrum", "not plainly"),
        ("k log P", "--scale log10 or ln"),
        ("the second column is log10 P(k)", "--scale log10 or ln"),
        ("Redshift: 1.0", "z=1, not z=0"),
        ("z = 2.0", "z=2, not z=0"),
        ("snapshot 33, z=0.5, h=0.7", "z=0.5, not z=0"),
        ("k P(k,z=3)", "z=3, not z=0"),
        ("scale factor = 0.5", "z=1, not z=0"),
        ("a = 0.25", "z=3, not z=0"),
        ("Z 2", "z=2, not z=0"),
        ('{"redshift": 0.5}', "z=0.5, not z=0"),
        ("Redshift\t1.5", "z=1.5, not z=0"),
    ],
)
@pytest.mark.parametrize("columns", [None, ["k", "power"]])
def test_what_a_header_states_is_never_passed_over(imported, title, message, columns):
    with pytest.raises(DatasetError, match=message):
        imported(title, z=0, columns=columns, **UNITS)
    assert imported(title, z=0, skip_lines=1, **UNITS).power[0, 0, 0] == 30


@pytest.mark.parametrize(
    "label", ["log10 P", "log10(P)", "log10P(k)", "lg_Pk", r"$\log_{10} P$", "log10(P [(Mpc/h)^3])"]
)
def test_a_logarithm_of_a_stated_base_is_undone(imported, label):
    assert imported(f"k {label}", z=0, **UNITS).power[0, 0, 2] == pytest.approx(1e10)
    with pytest.raises(DatasetError, match="--scale log10, not linear"):
        imported(f"k {label}", z=0, scale="linear", **UNITS)


def test_columns_may_not_contradict_a_header_that_names_them(imported):
    with pytest.raises(DatasetError, match="calls column 1 P, which --columns contradicts"):
        imported("P k", z=0, columns=["k", "power"], **UNITS)


def test_the_volume_of_the_box_does_not_give_the_spectrums_units(imported):
    for title in ("volume = 1e9 Mpc^3", "the box's volume, in (Gpc/h)^3, is 1"):
        with pytest.raises(DatasetError, match="give --units"):
            imported(title, z=0, k_units="h/Mpc")


def test_the_axis_may_be_a_logarithm_too(imported):
    assert imported("ln(k) P", z=0, **UNITS).k[2] == pytest.approx(np.exp(0.4))


def test_other_redshifts_in_a_title_are_not_the_files(imported):
    title = "initial redshift: 99, z_init = 99, sigma8(z=0) = 0.8, z = 1.5"
    assert imported(title, **UNITS).z.values.tolist() == [1.5]
    with pytest.raises(DatasetError, match="has z=1 and z=2"):
        imported("z = 1 and z = 2", **UNITS)


@pytest.mark.parametrize(
    "title", ["t [ms] x [km/s]", "t(ms) x(t) (km/s)", "t x\n# [ms] [km/s]", "t x\n# ms km/s"]
)
def test_any_outputs_units_come_from_its_header(imported, title):
    data = imported(title, name="x", axis="t")
    assert (data.t.units, data.x.units) == ("ms", "km/s")
    with pytest.raises(DatasetError, match="says ms, but --k-units is s"):
        imported(title, name="x", axis="t", k_units="s")


def test_the_logarithm_of_something_else_may_be_the_output(imported):
    options = {"name": "y", "axis": "t", "units": "1", "k_units": "s"}
    with pytest.raises(DatasetError, match="--scale log10 or linear"):
        imported("t log10(phi)", **options)
    assert imported("t log10(phi)", scale="linear", **options).y[0, 0] == 30
    assert imported("t longitude", **options).y[0, 0] == 30


def test_a_titles_redshift_is_found_past_a_no_break_space(imported):
    assert imported("at redshift\xa0z=2", k_units="1/Mpc", units="Mpc**3").z.values.tolist() == [2]


def test_adding_an_output_twice_says_that_the_runs_are_there(imported):
    options = {"z": [0], "k_units": "1/Mpc", "units": "Mpc^3"}
    both = imported("", name="power_linear", append_to=imported("", **options), **options)
    with pytest.raises(DatasetError, match="already has the runs 1, 2"):
        imported("", name="power_linear", append_to=both, **options)


def test_a_comment_between_the_labels_and_the_rows_counts_too(imported):
    assert imported("k P\n# z=1.5", **UNITS).z.values.tolist() == [1.5]
