import json
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
import xarray as xr

import emulib
from emulib.generation.journal import journal_for
from emulib.generation.runner import FailedRunsWarning
from emulib.progress import listening
from emulib_backends.samplers import LatinHypercube, Sobol
from troubled import truth


def interrupt(recipe, path, after):
    def listener(_, done, total):
        if done == after:
            raise KeyboardInterrupt

    with listening(listener), pytest.raises(KeyboardInterrupt):
        emulib.generate(recipe, path=path, workers=1)


def test_an_interrupted_generation_ends_with_the_same_dataset(simulator, path):
    recipe = emulib.Recipe(simulator, Sobol(), 6, draws=2, subset={"t": 3})
    interrupt(recipe, path, after=3)
    assert simulator.all_ended()
    assert not path.exists()
    data = emulib.generate(recipe, path=path, workers=1)
    runs = [a for _, a in simulator.started()]
    assert [runs.count(a) for a in data["a"].values[:6:2]] == [1, 1, 1]
    xr.testing.assert_identical(data, emulib.generate(recipe, workers=1))
    assert not path.with_name("data.nc.runs").exists()


def test_a_finished_dataset_is_left_as_it_is(simulator, path):
    emulib.generate(simulator, Sobol(), 2, path=path, workers=1)
    inode = path.stat().st_ino
    data = emulib.generate(simulator, Sobol(), 2, path=path, timeout=60)
    assert (len(simulator.started()), path.stat().st_ino) == (2, inode)
    assert json.loads(data.attrs["recipe"])["sampler"]["class"] == "sobol"


def test_an_extended_sobol_set_equals_one_made_at_once(simulator, path):
    emulib.generate(simulator, Sobol(), 3, draws=2, path=path, workers=1)
    data = emulib.generate(simulator, Sobol(), 7, draws=2, path=path, workers=1)
    assert len(simulator.started()) == 7
    xr.testing.assert_identical(data, emulib.generate(simulator, Sobol(), 7, draws=2, workers=1))


def test_an_extended_latin_hypercube_keeps_its_runs_and_repeats_none(simulator, path):
    first = emulib.generate(simulator, LatinHypercube(), 4, path=path, workers=1)
    longer = emulib.Recipe(simulator, LatinHypercube(), 9)
    expected = longer.design(emulib.Recipe(simulator, LatinHypercube(), 4).design())
    interrupt(longer, path, after=2)
    data = emulib.generate(longer, path=path, workers=1)
    xr.testing.assert_equal(data.isel(sample=slice(4)), first)
    np.testing.assert_array_equal(data["a"], expected[:, 0, 0])
    assert len(set(data["a"].values)) == 9
    np.testing.assert_array_equal(data["y"], truth(data))


def test_a_packed_dataset_is_extended_with_one_more_rounding(simulator, path):
    for roundings, n in enumerate((32, 64), 1):
        data = emulib.generate(simulator, Sobol(), n, precision=1e-3, path=path, workers=1)
        xr.testing.assert_identical(data, emulib.open_dataset(path))
        assert 1e-6 < np.std(np.log(data["y"] / truth(data))) < 1e-3 * np.sqrt(roundings)
    assert len(simulator.started()) == 64


def test_failed_runs_are_tried_again_only_when_asked(simulator, path):
    simulator.cause("raise", above=0.75)
    for _ in range(2):
        with pytest.warns(FailedRunsWarning):
            emulib.generate(simulator, Sobol(), 4, draws=2, path=path, workers=1)
    assert len(simulator.started()) == 4
    simulator.mend("raise")
    data = emulib.generate(simulator, Sobol(), 4, draws=2, path=path, workers=1, retry=True)
    assert len(simulator.started()) == 5
    assert "failure" not in data.coords
    np.testing.assert_array_equal(data["y"], truth(data))


@pytest.mark.parametrize("finished", [False, True])
def test_another_recipe_is_refused_and_nothing_is_lost(simulator, path, finished):
    recipe = emulib.Recipe(simulator, Sobol(), 4)
    if finished:
        emulib.generate(recipe, path=path, workers=1)
    else:
        interrupt(recipe, path, after=3)
    files = sorted(file for file in path.parent.rglob("*.n*"))
    for change, message in [
        ({"sampler": Sobol(seed=1)}, r"differs in: sampler\.seed"),
        ({"draws": 2}, "differs in: draws"),
        ({"space": simulator.space.narrowed({"a": (0, 0.5)})}, r"space\.ranges\.a"),
        ({"space": emulib.ParameterSpace({"b": (1, 2), "a": (0, 1)})}, "the order of the ranges"),
        ({"samples": 2}, "would lose some"),
    ]:
        with pytest.raises(emulib.OverwriteError, match=message):
            emulib.generate(attrs.evolve(recipe, **change), path=path)
    assert sorted(file for file in path.parent.rglob("*.n*")) == files


def test_a_file_that_was_edited_or_is_not_ours_is_never_replaced(simulator, path):
    data = emulib.generate(simulator, Sobol(), 2, workers=1)
    for other, message in [
        (data.drop_attrs(deep=False), "not made from a recipe"),
        (data.isel(sample=[0]), "was changed"),
        (data.isel(t=[0, 1]), "different grids in t"),
        (data.assign(mine=data["y"] * 2), "has the output mine"),
    ]:
        emulib.save_dataset(other, path, overwrite=True)
        with pytest.raises(emulib.OverwriteError, match=message):
            emulib.generate(simulator, Sobol(), 4, path=path)


def test_a_damaged_journal_is_named_and_never_used(simulator, path):
    recipe, journal = emulib.Recipe(simulator, Sobol(), 4), path.with_name("data.nc.runs")
    interrupt(recipe, path, after=2)
    (journal / "1.npz").write_bytes((journal / "1.npz").read_bytes()[:100])
    with pytest.raises(emulib.DatasetError, match=r"1\.npz is damaged"):
        emulib.generate(recipe, path=path)
    (journal / "recipe.json").unlink()
    with pytest.raises(emulib.OverwriteError, match=r"recipe\.json is missing"):
        emulib.generate(recipe, path=path)


def test_two_generations_cannot_share_an_output(simulator, path):
    with (
        journal_for(path),
        pytest.raises(emulib.OverwriteError, match="another process is writing"),
    ):
        emulib.generate(simulator, Sobol(), 2, path=path)


def test_what_a_file_browser_leaves_in_the_journal_is_ignored(simulator, path):
    journal = path.with_name("data.nc.runs")
    journal.mkdir()
    (journal / ".DS_Store").write_text("view")
    interrupt(emulib.Recipe(simulator, Sobol(), 3), path, after=1)
    (journal / "._0.npz").write_text("fork")
    data = emulib.generate(simulator, Sobol(), 3, path=path, workers=1)
    np.testing.assert_array_equal(data["y"], truth(data))
    assert not journal.exists()


def test_a_killed_run_is_done_again_by_the_same_call_and_a_failed_one_is_not(simulator, path):
    *_, second, last = np.sort(Sobol().points(simulator.space, 4)[:, 0])
    simulator.cause("kill", above=second)
    simulator.cause("nan", above=second - 1e-9)
    with pytest.warns(FailedRunsWarning, match="2 of 4"):
        emulib.generate(simulator, Sobol(), 4, path=path, workers=1)
    simulator.mend("kill")
    simulator.mend("nan")
    with pytest.warns(FailedRunsWarning, match="1 of 4"):
        data = emulib.generate(simulator, Sobol(), 4, path=path, workers=1)
    assert data["a"][data["failure"] != ""] == second
    assert data["y"][data["a"] == last].notnull().all()


@pytest.mark.parametrize("after", [1, 3])
@pytest.mark.parametrize("rival_ends", [True, False])
def test_a_paused_generation_loses_no_run_of_one_that_took_over(simulator, path, after, rival_ends):
    larger = emulib.Recipe(simulator, Sobol(), 8)

    def pause(_, done, total):
        if done == after and not paused:
            paused.append(done)
            path.with_name(".data.nc.lock").unlink()  # as when its lease has run out
            with ThreadPoolExecutor(1) as rival:
                if rival_ends:
                    rival.submit(emulib.generate, larger, path=path, workers=1).result()
                else:
                    rival.submit(interrupt, larger, path, 8 - after).result()

    paused = []
    with listening(pause), pytest.raises(emulib.EmulibError, match=r"took over|something else"):
        emulib.generate(simulator, Sobol(), 3, path=path, workers=1)
    runs = len(simulator.started())
    data = emulib.generate(larger, path=path, workers=1)
    assert (data.sizes["sample"], len(simulator.started())) == (8, runs)
    np.testing.assert_array_equal(data["y"], truth(data))


def test_a_file_that_appears_while_runs_go_on_is_not_replaced(simulator, path):
    with (
        listening(lambda *_: path.write_text("precious")),
        pytest.raises(emulib.OverwriteError, match="something else wrote"),
    ):
        emulib.generate(simulator, Sobol(), 2, path=path, workers=1)
    assert path.read_text() == "precious"
    path.unlink()
    emulib.generate(simulator, Sobol(), 2, path=path, workers=1)
    assert len(simulator.started()) == 2
