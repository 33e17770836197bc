import shutil

import pytest

import emulib
from emulib_backends.learners import Polynomial
from toys import swings

RECIPE = """simulator = {name = "table", table = "data.nc"}
sampler = {name = "given", table = "data.nc"}
"""


@pytest.fixture(scope="session")
def good_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    emulib.save_dataset(
        data := swings(16).assign_coords(sample=list("abcdefghijklmnop")), folder / "data.nc"
    )
    emulib.ReducedBasis(Polynomial(2)).fit(data, folds=2).save(folder / "model.nc")
    (folder / "recipe.toml").write_text(RECIPE)
    (folder / "table.csv").write_text("sample,a\n1,0.1\n2,0.2\n")
    for run in (1, 2):
        (folder / f"run{run}.txt").write_text(f"0.1 {run}\n0.2 {run}\n")
    return folder


@pytest.fixture(autouse=True)
def in_a_folder_of_good_files(good_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(good_files, tmp_path / "work"))
