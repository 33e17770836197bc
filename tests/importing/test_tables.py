import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulib.errors import DatasetError
from emulib.importing import read_points

CLEAN = "sample,h,As\na,0.7,2.1e-9\nb,-0.65,2e-9\nc,0.6,1.9e-9\n"
SAVED = {
    "clean": CLEAN,
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas beside exponents": CLEAN.replace(",", ";").replace("0.", "0,"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", "  ,  "),
    "spaces under a commented header": "# made by a script\n#" + CLEAN.replace(",", "   "),
    "title": "My suite of 2024,,\n,,\n" + CLEAN + ",,\n",
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "quoted": "".join(
        ",".join(f'"{c}"' for c in line.split(",")) + "\n" for line in CLEAN.splitlines()
    ),
    "fortran and a typeset minus": CLEAN.replace("e-9", "D-09").replace("-0.", "\u22120."),
    "pandas index": ",sample,h,As\n0,a,0.7,2.1e-9\n1,b,-0.65,2e-9\n2,c,0.6,1.9e-9\n",
    "remarks": CLEAN.replace(",", " ").replace("2e-9", "2e-9  # rerun, twice"),
}


@pytest.fixture
def read(tmp_path):
    def run(content):
        (path := tmp_path / "table.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return {name: values.tolist() for name, values in read_points(path).items()}

    return run


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    assert read(SAVED[form]) == {"h": [0.7, -0.65, 0.6], "As": [2.1e-9, 2e-9, 1.9e-9]}


def test_a_table_may_hold_only_words(read):
    assert read("sample,wind\na,on\nb,off\n") == {"wind": ["on", "off"]}
    assert read("wind\non\noff\n") == {"wind": ["on", "off"]}


def test_a_title_with_a_word_for_each_column_is_no_header(read):
    assert read("My suite\nh ns\n0.7 0.96\n") == {"h": [0.7], "ns": [0.96]}


@pytest.mark.parametrize("units", [",kg,", "#,kg,", "-,kg,-", "[-],[kg],[]"])
def test_a_row_of_units_below_the_header_is_used(swings, units):
    data = swings(f"sample,mass,b\n{units}\n1,0.1,1.5\n2,0.2,2.5\n3,0.3,2.5\n4,0.4,1.5\n")
    assert (data.mass.units, data.mass.values.tolist()) == ("kg", [0.1, 0.2, 0.3, 0.4])
    assert "units" not in data.b.attrs


def test_one_column_or_one_row_is_a_table(read):
    assert read("h\n0.7\n0.6\n") == {"h": [0.7, 0.6]}
    assert read("sample,h\n0,0.7") == {"h": [0.7]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("a,0.7,2.1e-9", "a"), "line 2: the row is too short"),
        (CLEAN.replace("b,-0.65", "b,-0,65"), "line 3: the row is too long"),
        (CLEAN.replace("-0.65", ""), "line 3, column h: the cell is empty"),
        (CLEAN.replace("-0.65", "nan"), "line 3, column h: nan is not a finite"),
        ("h,ns\n0.7,1\n#N/A,1\n", "line 3, column h: '#N/A' is not a number"),
        ("h;mass\n1;1,234\n2;5,678\n", "line 2, column mass: '1,234' is not one plain number"),
        ("h;mass\n0,7;1.234\n", "'0,7' is not one plain number"),
        ("h,wind\nTBD,on\n0.7,off\n0.6,on\n", "line 2, column h: 'TBD' is not a number"),
        ("sample,h\nfirst,TBD\nsecond,0.7\n", "line 2, column h: 'TBD' is not a number"),
        ("h,h\n1,2\n", "column 2 repeats the name h"),
        ("0.7 1\n0.6 2\n", "no header"),
        ("h,ns\n", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_damaged_or_ambiguous_table_is_refused_with_its_cause(read, content, message):
    with pytest.raises(DatasetError, match=message):
        read(content)


@given(
    st.lists(
        st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1, max_size=6
    ),
    st.sampled_from([",", ";", "\t", " ", " , ", "\t\t"]),
    st.sampled_from(["", "#", "# ", "% "]),
)
def test_any_numbers_survive_being_written_and_read(tmp_path, rows, delimiter, comment):
    path = tmp_path / "table.txt"
    np.savetxt(path, rows, "%.17g", delimiter, header=delimiter.join("abc"), comments=comment)
    assert np.array_equal(np.column_stack(list(read_points(path).values())), rows)
