"""The limits of docs/formats.md refuse a file before it costs much memory or time."""

import os
import zipfile
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest

import emulib
from emulib.storage import limits
from faults.crafting import edited, import_files, import_matrix, settings_of
from faults.guard import guarded
from toys import swings

HUGE_ARRAYS = {
    "values": {"shape": (10**6, 10**6), "dtype": float},
    "values for its size": {"shape": (10**9,), "dtype": float},
    "an empty one's dimension": {"shape": (10**12, 0), "dtype": float},
    "wide values": {"shape": (10**4,), "dtype": "S1000000"},
    "chunk": {"shape": (1,), "dtype": float, "maxshape": (None,), "chunks": (5 * 10**8,)},
    "chunks": {"shape": (10**7,), "dtype": float, "chunks": (1,)},
}


def refused(read, *arguments, match="limit"):
    with pytest.raises(emulib.EmulibError, match=match):
        guarded(read, *arguments)


@pytest.mark.parametrize("kind", HUGE_ARRAYS)
def test_an_hdf5_array_may_not_declare_too_much(kind):
    with settings_of("model.nc") as part:
        part["fields"]["training_points"] = {"variable": "/huge", "dtype": "float64"}
    for name in ("model.nc", "data.nc"):
        with edited(name) as file:
            file.create_dataset("huge", **HUGE_ARRAYS[kind])
    refused(emulib.load, "model.nc")
    refused(emulib.open_dataset, "data.nc")
    refused(import_matrix, f"{Path('data.nc').rename('m.h5')}:huge")


@pytest.mark.parametrize(
    ("name", "read"),
    [("model.nc", emulib.load), ("data.nc", emulib.open_dataset), ("recipe.toml", emulib.generate)],
)
def test_a_file_may_not_be_too_long(name, read):
    os.truncate(name, limits.LARGEST_FILE + 1)  # a hole, which takes no space
    refused(read, name, match="bytes, and the limit")


def test_a_file_within_the_limits_but_beyond_the_memory_gets_our_error():
    os.truncate("data.nc", 4 * 10**9)
    refused(emulib.open_dataset, "data.nc", match="more memory than there is")


@pytest.mark.parametrize("depth", [70, 100_000])
def test_a_models_settings_may_not_be_nested_too_deeply(depth):
    with edited("model.nc") as file:
        file.attrs["part"] = np.bytes_('{"list": [' * depth + "]}" * depth)
    refused(emulib.load, "model.nc", match="levels of nesting")


def test_a_model_may_not_multiply_its_entries_by_using_a_group_again():
    with edited("model.nc") as file:
        group = file
        for _ in range(10):
            group.attrs["part"] = np.bytes_(
                '{"list": [' + "0, " * 10_000 + ", ".join(['{"group": "g"}'] * 10) + "]}"
            )
            group = group.create_group("g")
        group.attrs["part"] = np.bytes_("0")
    refused(emulib.load, "model.nc", match="entries or more, and the limit")


def test_a_model_may_not_multiply_its_values_by_using_an_array_again():
    with settings_of("model.nc") as part:
        part["fields"]["training_points"] = {
            "list": [{"variable": "/blank", "dtype": "uint8"}] * 1000
        }
    with edited("model.nc") as file:
        file.create_dataset("blank", (10**7,), np.uint8)
    refused(emulib.load, "model.nc")


def test_an_array_may_not_be_compressed_twice():
    (storage := h5py.h5p.create(h5py.h5p.DATASET_CREATE)).set_deflate(9)
    with h5py.File("m.h5", "w") as file:
        file.create_dataset("m", (2, 2), float, compression="lzf", dcpl=storage)
    refused(import_matrix, "m.h5", match="2 compressions")


def test_a_datasets_groups_may_not_form_a_cycle():
    with h5py.File("data.nc", "r+") as file:
        file.create_group("inner")["outer"] = file["/"]
    refused(emulib.open_dataset, "data.nc", match="levels of groups")


def test_a_classic_dataset_may_not_declare_too_much():
    with netCDF4.Dataset("mine.nc", "w", format="NETCDF3_64BIT") as file:
        file.createVariable(
            "x", float, [file.createDimension("sample", None), file.createDimension("t", 100)]
        )
    with Path("mine.nc").open("r+b") as file:
        file.write(b"CDF\x02" + (10**9).to_bytes(4))  # the number of records
        file.truncate(10_000)
    refused(emulib.open_dataset, "mine.nc")


def test_one_long_text_may_not_blow_up_many_short_ones():
    with netCDF4.Dataset("mine.nc", "w") as file:
        labels = file.createVariable("failure", str, [file.createDimension("sample", 10_000)])
        labels[0] = "x" * 10**6
    refused(emulib.open_dataset, "mine.nc")


def test_a_packed_dataset_may_not_unpack_to_too_much():
    with netCDF4.Dataset("mine.nc", "w") as file:
        runs, nodes, one = map(
            file.createDimension, ("sample", "t", "t__component"), (10**5, 10**5, 1)
        )
        file.createVariable("x", "i4", [one, runs]).packed_step = 1.0
        file.createVariable("x__basis", float, [one, nodes])
        file.createVariable("x__present", "i1", [runs])
    refused(emulib.open_dataset, "mine.nc")


def test_the_values_that_a_packed_dataset_stands_for_count_towards_its_limit(monkeypatch):
    data = swings(2000)
    emulib.save_dataset(data.assign(x=data.x.assign_attrs(log=1)), "packed.nc", precision=0.1)
    monkeypatch.setattr(limits, "MOST_VALUES", data.x.size - 1)
    with pytest.raises(emulib.DatasetError, match="with x, it declares"):
        emulib.open_dataset("packed.nc")


def test_what_could_not_be_read_back_is_not_saved(monkeypatch):
    model, before = emulib.load("model.nc"), {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(limits, "MOST_VALUES", 100)
    with pytest.raises(emulib.ModelFileError, match=r"was not saved.*limit"):
        model.save("model.nc", overwrite=True)
    with pytest.raises(emulib.DatasetError, match=r"was not saved.*limit"):
        emulib.save_dataset(swings(), "data.nc", overwrite=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("shape", [(10**6, 10**6), (10**12, 0)])
def test_a_numpy_file_may_not_declare_too_much(shape):
    with Path("m.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": shape}
        )
    with zipfile.ZipFile("m.npz", "w") as archive:
        archive.write("m.npy")
    refused(import_matrix, "m.npy")
    refused(import_matrix, "m.npz")


def test_a_text_file_may_not_be_too_long():
    os.truncate("run1.txt", 10**9 + 1)
    refused(import_files, match="bytes, and the limit")


@pytest.mark.parametrize(
    ("name", "pieces", "message"),
    [
        ("run1.txt", [("1\n", 10**7 + 1)], "lines, and the limit"),
        ("run1.txt", [("1 ", 10**7)], "in a line, and the limit"),
        ("run1.txt", [("1 " * 5000 + "\n" + "x\n" * 1999, 20)], "cells, and the limit"),
        ("table.csv", [("1,", 2001), ("\n", 1)], "columns of parameters, and the limit"),
        ("run1.txt", [("# ", 1), ("[", 10**6), ("\n1 x\n", 1)], "not a number"),
    ],
)
def test_text_may_not_have_too_many_lines_or_cells(name, pieces, message):
    Path(name).write_text("".join(piece * count for piece, count in pieces))
    refused(import_files, match=message)


def test_a_file_may_not_have_too_many_redshifts():
    Path("z1.txt").write_text("z k P\n" + "".join(f"{z} 1 1\n" for z in range(5001)))
    refused(import_files, "table.csv", "z{sample}.txt", match="redshifts, and the limit")


SPAN = "{from = 1, to = 2, n = 1000000}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samples = 100_000_000_000", "rows and .* values, and the limits"),
        (f"samples = 1_000_000\ngrid.t = {SPAN}", "rows and .* values, and the limits"),
        (f"grid.t = [{', '.join([SPAN] * 1000)}]", "nodes, which is the limit"),
        ("\n".join(f"grid.t{i} = {SPAN}" for i in range(1000)), "axes, and the limit"),
        ("fixed = " + "[" * 70 + "]" * 70, "levels of nesting"),
        ("fixed = " + "[" * 100_000, "levels of nesting"),
        ("a" + ".a" * 500_000 + " = 1", "levels of nesting"),
    ],
    ids=["rows", "values", "spans", "axes", "nested", "nested past the stack", "long key"],
)
def test_a_recipe_may_not_ask_for_too_much(text, message):
    Path("recipe.toml").write_text(Path("recipe.toml").read_text() + text)
    refused(emulib.generate, "recipe.toml", match=message)
