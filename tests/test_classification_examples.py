import re
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def rates(root):
    return runpy.run_path(str(root / "examples/top_quarks/rates.py"))


def passing(rates, **counts):
    return rates["Rates"](pd.Series(counts), pd.Series({"top": 0.01, "W": 1.0, "QCD": 100.0}))


def test_the_quartic_boundary_gives_the_papers_accuracies_within_the_scatter_of_200_points(root):
    example = runpy.run_path(str(root / "examples/quartic_boundary.py"))
    found = np.mean([example["experiment"](seed)[0] for seed in range(8)], axis=0)
    paper = np.array(list(example["PAPER"].values()))
    assert (abs(found - paper) < 2 * np.sqrt(paper * (100 - paper) / 200)).all()


def test_the_parts_share_no_event_and_each_stands_for_the_whole_cross_section(rates, root):
    samples, parts = rates["read"]()
    assert sorted(np.concatenate([part.events.index for part in parts])) == list(
        range(samples.triggered.sum())
    )
    after = samples.cross_section_pb * samples.triggered / samples.generated
    for part in parts:
        found = part.rates(np.ones(len(part.y), bool))
        assert found.signal == pytest.approx(after["top"], rel=0.05) == part.weights[part.y].sum()
        assert abs(found.background - after.drop("top").sum()) < 3 * found.background_error
        assert (part.x[:, :3].sum(axis=1) == 1).all()
    assert (root / "examples/top_quarks/events.csv.gz").stat().st_size < 1e6


def test_the_luminosity_gives_five_sigma(rates):
    found = passing(rates, top=1000, W=400, QCD=0)
    assert 10 * found.estimate / np.sqrt(400 * found.estimate) == pytest.approx(5)


@pytest.mark.parametrize("counts", [{"W": 0, "QCD": 0}, {"W": 5, "QCD": 0}, {"W": 50, "QCD": 1}])
def test_too_few_events_give_an_upper_limit_and_no_rate(rates, counts):
    found = passing(rates, top=1000, **counts)
    assert np.isnan(found.estimate)
    assert 25 * -np.log(0.05) * 100 / 10**2 < found.limit < np.inf


def test_the_top_quark_study_runs_tuning_helps_and_no_file_is_replaced(root, tmp_path):
    command = [sys.executable, root / "examples/top_quarks/run.py", "--quick"]
    out = subprocess.check_output(command, cwd=tmp_path, text=True)
    trigger, untuned, *tuned = map(
        float, re.findall(r"([\d.]+) \+- [\d.]+ +\d+\n", out.split("chosen on")[1])
    )
    assert trigger > 10 * untuned > 30 * max(tuned) > 0
    assert re.search(r"QCD 20-40 +0 events +under \d+", out)
    assert re.search(r"top +110 +24000 +10090 +42", out)
    assert (tmp_path / "top_quarks.png").read_bytes().startswith(b"\x89PNG")
    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (again.returncode, again.stderr.count("\n")) == (1, 1)
    assert "top_quarks.png exists" in again.stderr
