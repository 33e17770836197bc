import os
import threading

import attrs
import numpy as np
import pytest

import emulib
from emulib.generation.runner import FailedRunsWarning
from emulib.progress import listening
from emulib_backends.samplers import Sobol
from troubled import T, Troubled, truth


def test_each_result_is_beside_its_parameters_and_each_run_is_reported(simulator):
    steps = []
    with listening(lambda _, done, total: steps.append((done, total))):
        data = emulib.generate(simulator, Sobol(), 4, workers=2)
    np.testing.assert_array_equal(data["y"], truth(data))
    np.testing.assert_array_equal(data["a"], Sobol().points(simulator.space, 4)[:, 0])
    assert sorted(set(steps)) == [(done, 4) for done in range(5)]
    assert "failure" not in data.coords
    assert simulator.all_ended()


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("raise", "ValueError: no convergence"),
        ("segfault", "signal 11"),
        ("exit", "exit status 4: giving up"),
        ("kill", "signal 9"),
        ("hang", "timed out after 2 s"),
        ("nan", "y holds NaN"),
    ],
)
def test_a_failed_run_is_recorded_with_its_reason_and_costs_no_other(simulator, trouble, reason):
    simulator.cause(trouble, above=0.75)
    with pytest.warns(FailedRunsWarning, match="1 of 4 runs failed"):
        data = emulib.generate(
            simulator, Sobol(), 4, workers=1, timeout=2 if trouble == "hang" else None
        )
    bad = data["a"].values > 0.75
    assert [reason in text for text in data["failure"].values] == list(bad)
    assert np.isnan(data["y"][bad]).all()
    np.testing.assert_array_equal(data["y"][~bad], truth(data)[~bad])
    assert simulator.all_ended()


def test_draws_differ_only_in_cheap_parameters_and_form_groups(simulator):
    data = emulib.generate(simulator, Sobol(), 2, draws=3, workers=1)
    assert list(data["group"].values) == [0, 0, 0, 1, 1, 1]
    assert len(set(data["a"].values[:3])) == 1
    assert len(set(data["b"].values)) == 6
    np.testing.assert_array_equal(data["y"], truth(data))


def test_a_subset_keeps_other_nodes_for_each_run(simulator):
    data = emulib.generate(simulator, Sobol(), 4, subset={"t": 2}, workers=1)
    kept = ~np.isnan(data["y"].values)
    assert list(kept.sum(axis=1)) == [2] * 4
    assert len(np.unique(kept, axis=0)) > 1
    np.testing.assert_array_equal(data["y"].values[kept], truth(data)[kept])


def test_a_class_from_a_notebook_runs_with_the_threads_that_it_was_given():
    @attrs.frozen
    class Local(emulib.Simulator):
        space = emulib.ParameterSpace({"a": (0, 1)})
        outputs = (emulib.Output("threads"),)

        def run(self, a):
            return {"threads": int(os.environ["OMP_NUM_THREADS"])}

    assert emulib.generate(Local(), Sobol(), 1, threads=3)["threads"] == 3


def test_the_dataset_states_what_the_simulator_fixes_when_the_space_does_not():
    class Held(emulib.Simulator):
        space = emulib.ParameterSpace(
            {"a": (0, 1)}, [emulib.Constraint({"a": 1}, high=0.5)], {"c": 7}
        )
        outputs = (emulib.Output("y"),)

        def run(self, a, c):
            return {"y": a + c}

    data = emulib.generate(
        Held(), Sobol(), 4, space=emulib.ParameterSpace({"a": (0.2, 1)}), workers=1
    )
    assert data["c"] == 7
    assert data["a"].max() <= 0.5


def test_a_module_that_starts_runs_as_it_is_imported_is_refused(tmp_path, monkeypatch):
    (tmp_path / "eager.py").write_text(
        "import os, emulib\n"
        "class Line(emulib.Simulator):\n"
        "    space, outputs = emulib.ParameterSpace({'a': (0, 1)}), [emulib.Output('y')]\n"
        "    def run(self, a): return {'y': a}\n"
        "os.environ['DEPTH'] += '+'\n"
        "assert len(os.environ['DEPTH']) < 3\n"
        "emulib.generate(Line(), emulib.lookup('sampler', 'sobol')(), 2, workers=1)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("DEPTH", "")
    with pytest.raises(emulib.SimulationError, match="module starts runs; put that call"):
        __import__("eager")


def test_a_simulator_that_cannot_be_unpickled_stops_everything_and_records_nothing(tmp_path, path):
    class Poison:
        def __reduce__(self):
            return __import__, ("a_module_that_only_the_parent_has",)

    class Fragile(Troubled):
        poison = Poison()

    with pytest.raises(emulib.SimulationError, match=r"can't be set up.*only_the_parent_has"):
        emulib.generate(Fragile(tmp_path), Sobol(), 8, path=path, workers=1)
    assert not list(tmp_path.iterdir())


def test_a_simulator_that_cannot_be_pickled_is_refused(tmp_path):
    class Locked(Troubled):
        lock = threading.Lock()

    with pytest.raises(emulib.SettingError, match="can't be pickled"):
        emulib.generate(Locked(tmp_path), Sobol(), 2)


def test_a_worker_with_another_version_of_the_code_is_refused(tmp_path):
    parent = os.getpid()

    class Versioned(Troubled):
        def provenance(self):
            return {"source": "code 1" if os.getpid() == parent else "code 2"}

    with pytest.raises(emulib.SimulationError, match=r"'code 2'.*'code 1'"):
        emulib.generate(Versioned(tmp_path), Sobol(), 1)


def test_a_clash_of_names_is_reported_before_any_run(tmp_path):
    class Clashing(Troubled):
        outputs = (emulib.Output("y", [emulib.Axis("a", T)]),)

    with pytest.raises(emulib.DatasetError, match="a names more than one"):
        emulib.generate(Clashing(tmp_path), Sobol(), 2)
    assert not Troubled(tmp_path).started()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "samples must be a whole number"),
        ({"n": None}, "needs a sampler and a number of runs"),
        ({"sampler": Sobol}, "sampler must be an instance of Sampler"),
        ({"workers": 0}, "workers must be a whole number"),
        ({"threads": 1.5}, "threads must be a whole number"),
        ({"workers": 2, "scheduler": "unused"}, "give only one"),
        ({"executor": 4}, "get_executor"),
        ({"scheduler": ""}, "address is empty"),
        ({"timeout": -1}, "timeout must be a positive"),
        ({"precision": 3}, "relative error"),
        ({"subset": {"t": 7}}, r"t \(6 nodes\)"),
        ({"seed": 1}, "no option 'seed'"),
        ({"space": emulib.ParameterSpace({"a": (0, 1)})}, "a range or a value for b"),
        (
            {"space": emulib.ParameterSpace({"a": (0, 1)}, fixed={"b": 1}), "draws": 2},
            "cheap parameters",
        ),
    ],
)
def test_a_wrong_option_is_refused(simulator, options, message):
    with pytest.raises(emulib.SettingError, match=message):
        emulib.generate(simulator, **{"sampler": Sobol(), "n": 2} | options)


def test_a_secret_of_the_environment_is_cut_from_a_reason(tmp_path, monkeypatch):
    class Telling(Troubled):
        def run(self, a, b):
            raise ValueError(f"the server refused {os.environ['CODE_PASSWORD']}")

    monkeypatch.setenv("CODE_PASSWORD", "plum")
    with pytest.warns(FailedRunsWarning):
        data = emulib.generate(Telling(tmp_path), Sobol(), 1)
    assert data["failure"].item() == "ValueError: the server refused $CODE_PASSWORD"
