"""A file made to mislead runs no code, and reads and writes nothing else."""

import os
import pickle
import socket
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import emulib
from emulib import registry
from emulib.generation.journal import Journal
from emulib.storage import checksum, load_check
from emulib_backends.learners import GaussianProcess, Polynomial, RandomForest
from faults.crafting import edited, import_matrix, point_elsewhere, predictions, settings_of
from faults.guard import guarded
from toys import swings

WAYS = {
    "link": "is a link",
    "soft link": "is a link",
    "storage": "other files",
    "virtual": "other files",
}


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture
def trap():
    """Another file. It is a pipe, so whatever opened it would hang, and the guard would say so."""
    os.mkfifo("trap")
    return str(Path("trap").absolute())


@pytest.mark.parametrize("way", WAYS)
def test_a_model_cannot_take_values_from_another_file(way, trap):
    with settings_of("model.nc") as part:
        part["fields"]["training_groups"] = {"variable": "/theirs", "dtype": "float64"}
    with edited("model.nc") as file:
        point_elsewhere(file, "theirs", way, trap)
    with pytest.raises(emulib.ModelFileError, match=WAYS[way]):
        guarded(emulib.load, "model.nc")


@pytest.mark.parametrize("name", ["x", "inner/x"])
@pytest.mark.parametrize("way", WAYS)
def test_a_dataset_cannot_take_values_from_another_file(way, name, trap):
    with h5py.File("data.nc", "r+") as file:
        file.create_group("inner")
        point_elsewhere(file, name, way, trap)
    with pytest.raises(emulib.DatasetError, match=WAYS[way]):
        guarded(emulib.open_dataset, "data.nc")


@pytest.mark.parametrize("source", ["m.h5", "m.h5:m"])
@pytest.mark.parametrize("way", WAYS)
def test_an_import_cannot_take_values_from_another_file(way, source, trap):
    with h5py.File("m.h5", "w") as file:
        point_elsewhere(file, "m", way, trap)
    with pytest.raises(emulib.DatasetError, match=WAYS[way]):
        guarded(import_matrix, source)


def test_an_import_passes_over_links_that_it_does_not_need(trap):
    with h5py.File("m.h5", "w") as file:
        file["m"], file["outside"] = [[1, 2], [3, 4]], h5py.ExternalLink(trap, "/")
    assert guarded(import_matrix, "m.h5:m").power.values.ravel().tolist() == [1, 2, 3, 4]
    with pytest.raises(emulib.DatasetError, match="outside is a link"):
        guarded(import_matrix, "m.h5:outside/values")


@pytest.mark.parametrize("read", [emulib.load, emulib.open_dataset, emulib.generate, import_matrix])
def test_a_pipe_is_not_waited_for(read, trap):
    with pytest.raises(emulib.EmulibError, match="not a file"):
        guarded(read, trap)


def test_a_path_that_looks_like_a_url_is_only_a_path():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/data"
        for read, ending in [
            (emulib.load, ".nc"),
            (emulib.open_dataset, ".nc#mode=bytes"),
            (emulib.generate, ".toml"),
            *((import_matrix, ending) for ending in (".txt", ".npy", ".h5")),
        ]:
            with pytest.raises(emulib.EmulibError, match=r"No such file|no file fits"):
                guarded(read, url + ending)
        guarded(emulib.save_dataset, swings(), url + ".nc#mode=zarr")
        assert guarded(emulib.open_dataset, url + ".nc#mode=zarr").equals(swings())
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_pickle_is_never_loaded():
    hostile = np.array([Payload()], object)
    np.save("m.npy", hostile)
    np.savez("m.npz", hostile)
    for name in ("m.npy", "m.npz"):
        with pytest.raises(emulib.DatasetError, match="pickles are never loaded"):
            import_matrix(name)
    np.savez("0.npz", hostile, names=["y"])
    checksum.append(Path("0.npz"))
    with pytest.raises(emulib.DatasetError, match="damaged"):
        list(Journal(Path(), Path()).results(1, {"y": (1,)}))
    for name, read in {
        "p.npy": import_matrix,
        "p.nc": emulib.load,
        "q.nc": emulib.open_dataset,
    }.items():
        Path(name).write_bytes(pickle.dumps(Payload()))
        checksum.append(Path(name))
        with pytest.raises(emulib.EmulibError):
            read(name)
    assert not Path("ran").exists()


def numbers(values, dtype="float64"):
    return {"numbers": np.ravel(values).tolist(), "shape": np.shape(values), "dtype": dtype}


def part(kind, name, /, **fields):
    return {"kind": kind, "class": name, "fields": fields}


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        (
            "learner",
            part("simulator", "program", command={"list": ["mkdir", "ran"]}),
            "which no model has",
        ),
        ("learner", part("simulator", "table", table="trap"), "which no model has"),
        ("learner", part("learner", "antigravity"), "no learner called 'antigravity'"),
        ("learner", part("learner", "antigravity:fly"), "no learner called"),
        ("learner", part("learner", "sklearn", regressor="trap"), "does not save"),
        ("learner", part("features", "physical"), "must be an emulib learner"),
        ("learner", {"group": "."}, "levels of nesting|no array"),
        ("__class__", "str", "does not save"),
        ("label", "hmcode", "does not save"),
        ("components", -1, "at least 1"),
        ("outputs", {"tuple": []}, "no outputs"),
        ("outputs", {"tuple": [part("value", "Output", name="=1+1")]}, "can't be a name"),
        (
            "space",
            part("part", "space", ranges={"dict": {"@a": {"tuple": [0, 1]}}}),
            "can't be a name",
        ),
        ("space", part("part", "space", ranges={"dict": {"a": {"tuple": [1, 0]}}}), "low < high"),
        ("card", "text", "no model card"),
        ("bases", {"dict": {}}, "don't fit together"),
        ("training_points", numbers([[1.0]]), "don't have its parameters"),
        ("training_points", numbers([1], "object"), "which no model has"),
        ("training_points", numbers([1], "U1000000000"), "which no model has"),
    ],
)
def test_a_forged_model_with_wrong_contents_is_refused(field, value, message, trap):
    with settings_of("model.nc") as stored:
        stored["fields"][field] = value
    with pytest.raises(emulib.EmulibError, match=message):
        emulib.load("model.nc")
    assert not Path("ran").exists()
    assert "antigravity" not in sys.modules


@pytest.mark.parametrize("spoil", [lambda a: a[:-1], lambda a: a[:, :3], lambda a: a * np.nan])
def test_a_forged_model_with_a_wrong_array_is_refused_on_loading(spoil):
    with edited("model.nc") as file:
        name = next(name for name in file if name.startswith("vectors"))
        file[name] = spoil(file.pop(name)[...])
    with pytest.raises(emulib.ModelFileError, match="train it again"):
        emulib.load("model.nc")


@pytest.mark.parametrize(("field", "most_runs"), [("amplitude", 200), ("linear", 0)])
def test_a_gaussian_process_with_an_absurd_number_gives_our_error(field, most_runs, monkeypatch):
    monkeypatch.setattr(load_check, "_MOST_RUNS_FOR_SPREAD", most_runs)
    emulib.ReducedBasis(GaussianProcess()).fit(swings(16), folds=2).save("gp.nc")
    with h5py.File("gp.nc") as file:
        [group] = [name for name in file if "amplitude" in str(file[name].attrs.get("part"))]
    with settings_of("gp.nc", group) as stored:
        fields = stored["fields"]
        if field == "amplitude":
            fields[field] = numbers(np.full(fields[field]["shape"], 1e30))
        else:
            fields["tuned"]["list"][0]["fields"][field] = 1e30
    with pytest.raises(emulib.ModelFileError, match="train it again"):
        predictions("gp.nc")


def test_a_forged_model_with_a_huge_count_is_refused():
    emulib.BinSmoothed(emulib.load("model.nc"), "t").save("bins.nc")
    with settings_of("bins.nc") as stored:
        stored["fields"]["bins"] = 10**10
    with pytest.raises(emulib.ModelFileError, match="above the limit"):
        guarded(predictions, "bins.nc")


@pytest.mark.parametrize(
    ("learner", "field", "value", "message"),
    [
        (RandomForest(3), "right", 0, "children after it"),
        (Polynomial(5), "powers", 10**9, "can't have the power"),
    ],
    ids=["a cycle", "a huge power"],
)
def test_a_forged_learner_that_would_never_finish_is_refused(learner, field, value, message):
    emulib.ReducedBasis(learner).fit(swings(32), folds=0).save("forged.nc")
    with edited("forged.nc") as file:
        [array] = [
            a
            for g in file.values()
            if isinstance(g, h5py.Group)
            for n, a in g.items()
            if n.startswith(field)
        ]
        array[...] = value
    with pytest.raises(emulib.ModelFileError, match=message):
        guarded(emulib.load, "forged.nc")


def test_a_journal_with_a_run_of_another_shape_or_number_is_refused():
    journal = Journal(Path(), Path())
    journal.add(3, {"y": np.ones((1, 1))})
    assert [run for run, _ in journal.results(4, {"y": (1, 1)})] == [3]
    for runs, shape in [(4, (1, 5)), (3, (1, 1))]:
        with pytest.raises(emulib.DatasetError, match=r"3\.npz is damaged"):
            list(journal.results(runs, {"y": shape}))


@pytest.mark.parametrize("link", ["out.nc.runs", "out.nc.runs/lock", "out.nc.runs/recipe.json"])
def test_a_link_in_a_journal_is_not_written_through(link):
    Path("theirs").mkdir()
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(Path("theirs", *Path(link).parts[1:]).absolute())
    with pytest.raises(emulib.OverwriteError):
        emulib.generate("recipe.toml", path="out.nc")
    assert not list(Path("theirs").iterdir())


@pytest.mark.parametrize(
    "name", ["..", "../work", "a/../../b", "a\\..", "~", "a\0", "a" * 101, "\uff0e\uff0e"]
)
def test_a_name_cannot_leave_the_registry(name, tmp_path):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(emulib.RegistryError):
        emulib.register(emulib.load("model.nc"), name)
    assert set(tmp_path.rglob("*")) == before
    Path("1.nc").write_bytes(Path("model.nc").read_bytes())
    with pytest.raises(emulib.EmulibError):
        emulib.load(f"{name}@1")


@pytest.mark.parametrize(
    ("link", "target"),
    [("mine", "."), ("mine/1.nc", "model.nc"), (".mine.lock", "table.csv")],
)
def test_a_link_cannot_leave_the_registry(link, target, cli):
    model, path = (
        emulib.ReducedBasis(Polynomial(1)).fit(swings(8), folds=0),
        registry.user_folder() / link,
    )
    Path("1.nc").write_bytes(Path("model.nc").read_bytes())
    path.parent.mkdir(parents=True)
    path.symlink_to(Path(target).absolute())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    if link != "mine/1.nc":
        with pytest.raises(emulib.RegistryError, match="leaves the registry"):
            emulib.register(model, "mine")
    if link != ".mine.lock":
        with pytest.raises(emulib.RegistryError, match="leaves the registry"):
            emulib.load("mine")
        assert "can't be read" in cli("list")[1].splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_registry_itself_may_be_a_link():
    Path("elsewhere").mkdir()
    registry.user_folder().symlink_to(Path("elsewhere").absolute())
    assert emulib.load(emulib.register(emulib.load("model.nc"), "mine")).card.runs == 16
