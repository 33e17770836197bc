"""A flipped bit or a cut gives the old numbers or our error."""

from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import emulib
from emulib.generation.journal import Journal
from emulib.storage import checksum
from faults.crafting import import_files, import_matrix, outcomes, predictions
from faults.guard import guarded
from toys import swings


def damaged(path):
    """A flip and a cut at each byte of the header and the checksum, and at 300 others."""
    content, rng = Path(path).read_bytes(), np.random.default_rng(0)
    for place in [
        *range(48),
        *range(len(content) - checksum.LENGTH, len(content)),
        *rng.integers(len(content), size=300),
    ]:
        flipped = bytearray(content)
        flipped[place] ^= 1 << rng.integers(8)
        yield from (bytes(flipped), content[:place])


def test_a_damaged_model_is_always_refused():
    assert set(guarded(outcomes, predictions, "model.nc", list(damaged("model.nc")))) == {"refused"}


@pytest.mark.parametrize("precision", [None, 1e-4])
def test_a_damaged_dataset_is_refused_unless_it_lost_only_its_checksum(precision):
    data = emulib.open_dataset("data.nc").isel(t=slice(8))
    emulib.save_dataset(
        data.assign(x=data.x.assign_attrs(log=1)), "data.nc", overwrite=True, precision=precision
    )
    body, contents = Path("data.nc").read_bytes()[: -checksum.LENGTH], list(damaged("data.nc"))
    whole = [
        content.startswith(body) and len(content) < len(body) + checksum.LENGTH
        for content in contents
    ]
    assert guarded(outcomes, emulib.open_dataset, "data.nc", contents) == [
        "same" if w else "refused" for w in whole
    ]


def test_a_dataset_whose_last_block_was_zeroed_with_its_checksum_is_refused():
    Path("data.nc").write_bytes(Path("data.nc").read_bytes()[:-512] + bytes(512))
    with pytest.raises(emulib.DatasetError, match="checksum"):
        emulib.open_dataset("data.nc")


def test_every_committed_dataset_has_a_checksum(root):
    for path in [*root.glob("datasets/**/*.nc"), *root.glob("tests/storage/format_1/*.nc")]:
        checksum.check(path.read_bytes())


def test_a_dataset_that_xarray_changed_and_saved_still_opens():
    changed = xr.load_dataset("data.nc").isel(sample=[3, 1])
    assert "emulib_dataset_format" in changed.attrs
    changed.to_netcdf("mine.nc")
    xr.testing.assert_equal(emulib.open_dataset("mine.nc"), changed)


def test_a_dataset_that_was_edited_in_place_opens_with_the_edit():
    with netCDF4.Dataset("data.nc", "a") as file:
        file["x"][0, 0] = 7
    assert emulib.open_dataset("data.nc").x[0, 0] == 7


def test_a_packed_dataset_that_xarray_cut_opens_and_one_without_a_part_is_refused():
    data = swings(64)
    emulib.save_dataset(data.assign(x=data.x.assign_attrs(log=1)), "packed.nc", precision=1e-6)
    packed, part = xr.load_dataset("packed.nc"), {"sample": [5, 2], "t": [0, 7, 9]}
    packed.isel(part).transpose().to_netcdf("turned.nc")
    np.testing.assert_allclose(emulib.open_dataset("turned.nc").x, data.x.isel(part), rtol=1e-5)
    packed.drop_vars("t__position").to_netcdf("lacking.nc")
    with pytest.raises(emulib.DatasetError, match="needs the whole of t__position"):
        emulib.open_dataset("lacking.nc")


def test_a_users_dataset_with_the_damage_that_hangs_hdf5_is_refused():
    swings().to_netcdf("mine.nc")
    content = bytearray(Path("mine.nc").read_bytes())
    entry = content.index(b"GCOL") + 16
    content[entry : entry + 16] = bytes(16)
    Path("mine.nc").write_bytes(content)
    with pytest.raises(emulib.DatasetError, match="damaged"):
        guarded(emulib.open_dataset, "mine.nc")


def test_a_changed_digit_in_the_design_of_an_unfinished_generation_is_refused():
    Journal(Path(), Path()).begin({}, np.array([[[0.25]]]))
    Path("recipe.json").write_bytes(Path("recipe.json").read_bytes().replace(b"0.25", b"0.35"))
    with pytest.raises(emulib.DatasetError, match=r"recipe\.json is damaged"):
        Journal(Path(), Path()).plan()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(fidelity=("q", [0, 1])), "fidelity must run along `sample`"),
        (lambda d: d.assign(fidelity=d.omega * np.nan), "fidelity must hold numbers"),
        (
            lambda d: d.drop_vars("t").assign_coords(t=("q", [1.0, 2.0])),
            "t, which has no coordinate",
        ),
        (lambda d: d.assign_coords(t=d.t.assign_attrs(shift="one")), "can't be used"),
        (lambda d: d.assign_attrs(constraints="[" * 5000), "not a JSON list"),
        (
            lambda d: d.assign_attrs(
                constraints='[{"terms": {"omega": 1}, "high": 1%s}]' % ("0" * 400)
            ),
            "not a JSON",
        ),
    ],
)
def test_an_odd_dataset_gets_our_error(change, message):
    with pytest.raises(emulib.DatasetError, match=message):
        emulib.concatenate(change(swings()))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("table.csv", "seed\n1\n2\n", "numbered 0 to 1"),
        ("table.csv", f"sample,a\n1,1\n{'2' * 5000},2\n", "is missing"),
        ("table.csv", f"sample,a\n1,1\n2,{'2' * 200_000}\n", "line 3 can't be split"),
        ("run1.txt", "\x85\n6\n", "has 1 columns"),
    ],
    ids=["no parameter", "long identifier", "long cell", "odd space"],
)
def test_odd_text_gets_our_error(name, text, message):
    Path(name).write_text(text, encoding="utf-8")
    with pytest.raises(emulib.DatasetError, match=message):
        import_files()


@pytest.mark.parametrize("name", ["m.npy", "m.npz", "m.h5"])
@pytest.mark.parametrize(
    "content", [b"", b"\x93NUMPY\x01\x00\x02\x00{(", b"PK\x03\x04", b"\x89HDF\r\n\x1a\n"]
)
def test_the_stump_of_a_binary_file_gets_our_error(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(emulib.DatasetError, match="is damaged"):
        import_matrix(name)


@pytest.mark.parametrize(
    "setting",
    [
        'inputs = "text"',
        'inputs = {in = "{a:999999999999999}"}',
        'outputs.z.log = "yes"',
        "outputs.z.units = 1",
        f"[[constraints]]\nterms.a = 1\nhigh = 1{'0' * 400}",
    ],
    ids=lambda setting: setting[:20],
)
def test_an_odd_recipe_gets_our_error(setting):
    recipe = (
        'samples = 1\nsampler.name = "uniform"\nranges.a = [1, 2]\n[simulator]\nname = "program"\n'
        'command = ["echo", "{a}"]\nread.columns = ["z"]\noutputs.z.axes = []\n'
    )
    Path("recipe.toml").write_text(recipe)
    assert emulib.Recipe.read("recipe.toml").samples == 1
    Path("recipe.toml").write_text(recipe + setting)
    with pytest.raises(emulib.SettingError):
        emulib.Recipe.read("recipe.toml")
