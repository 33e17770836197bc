import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import emulib
from emulib.generation.runner import FailedRunsWarning
from emulib.inference.campaign import campaign
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Given, Sobol, Uniform
from logged_spring import Spring, curve

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEN = emulib.Observation("x", curve(1.4, 0.3), error=0.01)


@pytest.fixture
def spring(tmp_path):
    (tmp_path / "calls").touch()
    return Spring(str(tmp_path / "calls"))


def calls(spring):
    return [float(line) for line in Path(spring.log).read_text().split()]


def test_it_goes_on_from_a_file_past_failed_runs_to_the_exact_posterior_and_stops(spring, tmp_path):
    options = dict(workers=1, runs=tmp_path / "runs.nc", fixed={"size": 1.0}, budget=60)
    first = emulib.generate(spring, Uniform(seed=1), 12, path=options["runs"], workers=1)
    assert first.x.isnull().any()
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = emulib.infer(spring, SEEN, **options)
    assert [each.category for each in caught].count(FailedRunsWarning) == 1
    assert len(calls(spring)) == found.runs.sizes["sample"] < 40
    assert found.notes == ()

    steps = np.array([curve(1.4 + 1e-6, 0.3), curve(1.4, 0.3 + 1e-6)])
    slopes = (steps - SEEN.values) / 1e-6 / 0.01
    sigma, table = np.sqrt(np.linalg.inv(slopes @ slopes.T).diagonal()), found.summary()
    assert (abs(table["mean"] - [1.4, 0.3]) < 0.15 * sigma).all()
    np.testing.assert_allclose(table.sd, sigma, 0.1)

    assert emulib.infer(spring, SEEN, **options).samples.equals(found.samples)
    assert len(calls(spring)) == found.runs.sizes["sample"]
    found.model.save(tmp_path / "model.nc")
    loaded = emulib.load(tmp_path / "model.nc").evaluate("x", size=1, omega=1.4, damping=0.3)
    np.testing.assert_allclose(loaded, SEEN.values, atol=0.002)


def test_a_budget_that_is_too_small_is_kept_and_reported(spring):
    found = emulib.infer(spring, SEEN, budget=10, fixed={"size": 1}, most_calls=1000, workers=1)
    assert len(calls(spring)) == 10
    assert "still matters" in found.notes[-1]
    with pytest.raises(emulib.SettingError, match="counts all the runs, and there are 12"):
        emulib.infer(emulib.Recipe(spring, Sobol(), 12), SEEN, budget=10)


def test_a_mistake_costs_no_run(spring):
    with pytest.raises(emulib.ParameterError, match="the simulator has no parameter 'mass'"):
        emulib.infer(spring, SEEN, priors={"mass": (0, 1)}, workers=1)
    with pytest.raises(emulib.DomainError, match="t=7"):
        emulib.infer(spring, emulib.Observation("x", 1, error=1, t=7), workers=1)
    for option in ("path", "prior", "draws"):
        with pytest.raises(emulib.SettingError, match=f"no option '{option}'"):
            emulib.infer(spring, SEEN, **{option: 2})
    assert not calls(spring)


def test_failed_runs_are_tried_again_if_all_failed_and_other_code_is_refused(spring, tmp_path):
    path, points = tmp_path / "runs.nc", Given(dict(omega=[1, 2], damping=[0.1, 0.2], size=[1, 2]))
    Path(spring.log).unlink()
    Path(spring.log).mkdir()
    assert emulib.generate(spring, points, path=path, workers=1).x.isnull().all()
    Path(spring.log).rmdir()
    with campaign(spring, path, 10, dict(workers=1)) as opened:
        opened.begin()
    assert (calls(spring), opened.table.failed().any()) == ([1, 2], False)

    record = json.loads(opened.dataset.recipe)
    record["code"] = dict.fromkeys(record["code"], "0")
    stale = opened.dataset.assign_attrs(recipe=json.dumps(record))
    with pytest.raises(emulib.OverwriteError, match="other code"), campaign(spring, stale, 10, {}):
        pass


def test_refine_extends_a_sobol_design_until_the_target_or_the_budget(spring, tmp_path):
    options = dict(workers=1, runs=tmp_path / "runs.nc", learner=Polynomial())
    with pytest.warns(emulib.InferenceWarning, match="budget is spent"):
        emulib.refine(spring, 0.1, budget=22, **options)
    assert len(calls(spring)) == 22
    model = emulib.refine(spring, 0.1, budget=300, **options)
    assert model.card.errors["x"]["rms"] <= 0.1
    assert len(calls(spring)) < 300
    np.testing.assert_array_equal(
        calls(spring), Sobol(seed=0).points(spring.space, len(calls(spring)))[:, 0]
    )


def test_refine_is_not_flattered_by_runs_that_crowd_into_a_corner(spring):
    points = spring.space.from_unit(0.05 * np.random.default_rng(0).random((30, 3)))
    values = {"x": curve(*points.T[:, :, None])}
    corner = emulib.Table(spring.space, points, spring.outputs, values).to_dataset()
    options = dict(runs=corner, workers=1, learner=Polynomial())
    with pytest.raises(emulib.SettingError, match="20 new runs must test the whole domain"):
        emulib.refine(spring, 0.01, budget=49, **options)
    with pytest.warns(emulib.InferenceWarning, match="budget is spent"):
        assert emulib.refine(spring, 0.01, budget=50, **options).card.errors["x"]["rms"] > 0.1
