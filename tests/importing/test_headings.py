import pytest

from emulib import DatasetError
from emulib.importing import import_runs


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


def test_a_trailing_h_is_not_read_as_plain_units(imported):
    with pytest.raises(DatasetError, match="give --k-units"):
        imported("wavenumbers in Mpc^-1 h", z=[0], units="Mpc^3")


def test_a_titles_redshift_is_found_past_a_no_break_space(imported):
    assert imported("at redshift\xa0z=2", k_units="1/Mpc", units="Mpc**3").z.values.tolist() == [2]


def test_adding_an_output_twice_says_that_the_runs_are_there(imported):
    options = {"z": [0], "k_units": "1/Mpc", "units": "Mpc^3"}
    both = imported("", name="power_linear", append_to=imported("", **options), **options)
    with pytest.raises(DatasetError, match="already has the runs 1, 2"):
        imported("", name="power_linear", append_to=both, **options)
