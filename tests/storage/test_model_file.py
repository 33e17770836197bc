import hashlib
import subprocess
import sys

import attrs
import netCDF4
import numpy as np
import pytest

import emulib
from emulib_backends.learners import Polynomial
from toys import swings


@pytest.fixture
def saved(tmp_path):
    emulib.ReducedBasis(Polynomial(2)).fit(swings()).save(tmp_path / "model.nc")
    return tmp_path / "model.nc"


def rewrite(path, change):
    """Change a model with netCDF4, and give it a new checksum."""
    path.write_bytes(path.read_bytes().rpartition(b"\nemulib-sha256:")[0])
    with netCDF4.Dataset(path, "a") as file:
        change(file)
    body = path.read_bytes()
    path.write_bytes(body + b"\nemulib-sha256:" + hashlib.sha256(body).hexdigest().encode())


def test_a_model_is_plain_netcdf_with_a_readable_card(saved):
    with netCDF4.Dataset(saved) as file:
        assert file.emulib_model_format == 3
        assert "omega 1 to 2" in file.card


def test_an_unknown_class_is_named_and_never_imported(saved):
    rewrite(saved, lambda file: file.setncattr("part", file.part.replace("reduced_basis", "this")))
    with pytest.raises(
        emulib.BackendError, match="no emulator called 'this'; import the module that defines it"
    ):
        emulib.load(saved)
    assert "this" not in sys.modules
    assert emulib.load_card(saved).runs == 48


def test_a_newer_format_is_refused(saved):
    rewrite(saved, lambda file: file.setncattr("emulib_model_format", 4))
    with pytest.raises(emulib.ModelFileError, match=r"format 4.*upgrade"):
        emulib.load(saved)


def test_a_dataset_and_a_model_are_not_mistaken_for_each_other(saved, root):
    with pytest.raises(emulib.ModelFileError, match="if it is a dataset"):
        emulib.load(root / "datasets/r100.nc")
    with pytest.raises(emulib.DatasetError, match="is a model"):
        emulib.open_dataset(saved)


def test_a_class_cannot_be_saved_under_the_name_of_another(tmp_path):
    @attrs.define(eq=False)
    class Impostor(Polynomial):
        name = "polynomial"

    class Nameless(Polynomial):
        pass

    for learner, message in ((Impostor(1), "is Polynomial's"), (Nameless(1), "name = ")):
        with pytest.raises(emulib.ModelFileError, match=message):
            emulib.ReducedBasis(learner).fit(swings()).save(tmp_path / "model.nc")


@pytest.mark.parametrize("name", ["coyote", "semps", "hmcode"])
def test_a_spectrum_needs_no_training_framework(name):
    cosmology = {"ommh2": 0.14, "ombh2": 0.0224, "h": 0.7, "ns": 0.96, "sigma8": 0.8, "mnu": 0}
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['scipy', 'sklearn', 'xarray', 'jax', "
        f"'pandas'])); import emulib;print(float(emulib.load({name!r}).power(0.1, 0.5, "
        f"**{cosmology})))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert float(printed) == emulib.load(name).power(0.1, 0.5, **cosmology)


@pytest.mark.parametrize("name", ["coyote", "semps", "hmcode"])
def test_a_shipped_model_passes_the_trial_that_other_files_get(name, tmp_path):
    emulib.load(name).save(tmp_path / "copy.nc")
    assert str(emulib.load(tmp_path / "copy.nc")) == str(emulib.load_card(name))


@attrs.define(eq=False)
class Plane(emulib.Learner):
    name = "plane_to_edit"
    weights: np.ndarray = attrs.field(init=False)

    def fit(self, x, y):
        self.weights = np.linalg.lstsq(x, y)[0]
        return self

    def predict(self, x):
        return x @ self.weights


@pytest.mark.parametrize("keeps_predictions", [True, False])
def test_loading_notices_an_edited_plugin_if_the_file_kept_predictions(
    tmp_path, monkeypatch, keeps_predictions
):
    path = tmp_path / "model.nc"
    emulib.ReducedBasis(Plane()).fit(swings(), folds=0).save(path)
    monkeypatch.setattr(Plane, "predict", lambda self, x: np.float32(x @ self.weights))
    assert emulib.load(path).card.runs == 48  # the last digits may differ
    monkeypatch.setattr(Plane, "predict", lambda self, x: 1.001 * x @ self.weights)
    if keeps_predictions:
        with pytest.raises(emulib.ModelFileError, match="not what it was when it was saved"):
            emulib.load(path)
    else:
        rewrite(path, lambda file: file.delncattr("predictions"))
        assert emulib.load(path).card.runs == 48
