"""Real measurements, beside the simulations that their authors made."""

import re

import numpy as np
import pandas as pd
import pytest

import emulib
from emulib_backends.learners import Polynomial

pytestmark = pytest.mark.filterwarnings("ignore::emulib.InferenceWarning")


def test_the_tutorial_fits_jetscapes_measurements(reference_data, root, tmp_path, monkeypatch):
    for path in (reference_data / "ensembles/jetscape").iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs/tutorial.md").read_text(), re.S)
    exec(blocks[-1], page := {})
    found = page["posterior"]
    assert found.converged
    assert found.chi_squared < found.data_points == 66
    assert found.samples.A_plus_C.std() < 0.5 * np.std(page["runs"].A_plus_C)


def test_flyer_plate_velocities_narrow_some_of_eleven_parameters(reference_data):
    folder, shots = reference_data / "ensembles/al-5083", ("104S", "105S", "106S")
    runs, measured = pd.read_csv(folder / "Al.trial5.design.txt", sep=r"\s+"), {}
    for shot in shots:
        for place in (4, 6, 8, 10):
            name = f"V{place}_{shot}"
            runs[name] = 1e4 * pd.read_csv(folder / f"features_cdf{shot}.csv").iloc[:, place - 1]
            measured[name] = pd.read_csv(folder / f"features_cdf_obs{shot}.csv").iloc[0, place - 1]
    model = emulib.train(runs[:300], outputs=list(measured), learner=Polynomial(), folds=3)
    # The runs were in cm/us, and are now in m/s. The files give no errors; 1% is assumed.
    seen = [emulib.Observation(name, value, 0.01 * value) for name, value in measured.items()]
    found = emulib.infer(model, seen, most_calls=30_000)
    assert found.chi_squared < 2 * found.data_points
    narrowing = found.summary().sd / runs[list(model.space.names)].std()
    assert (narrowing < 0.5).sum() >= 3
