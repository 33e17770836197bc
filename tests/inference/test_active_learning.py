from pathlib import Path

import attrs
import numpy as np
import pytest

import emulib
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Sobol, Uniform

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
T = np.linspace(0, 6, 12)


def curve(omega, damping, size=1.0):
    return size * np.exp(-damping * T) * np.cos(omega * T)


@attrs.frozen
class Spring(emulib.Simulator):
    log: str
    space = emulib.ParameterSpace({"omega": (1, 2), "damping": (0.1, 0.5), "size": (0.5, 2)})
    outputs = (emulib.Output("x", [emulib.Axis("t", T)]),)

    def run(self, omega, damping, size):
        with Path(self.log).open("a") as file:
            print(omega, file=file)
        if damping > 0.45:
            raise RuntimeError("too stiff")
        return {"x": curve(omega, damping, size)}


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
    found = emulib.infer(spring, SEEN, **options)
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
    assert not calls(spring)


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
