"""How often `failure_region` finds a region, rightly and wrongly; and what that saves `suggest`.

python benchmarks/failure_regions.py
"""

import itertools
import sys
from pathlib import Path

import numpy as np

import emulib
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Given

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from failing_suites import SHAPES, probes, region, suite

SEEDS = 12
DIMENSIONS = (2, 4, 8)


def print_regions_found():
    print("| shape | parameters | runs | found | of it covered | of the rest covered |")
    print("|---" * 6 + "|")
    for shape, dimensions, n in itertools.product(SHAPES, DIMENSIONS, (60, 200)):
        fails = region(shape, dimensions)
        points = probes(dimensions)
        found = [emulib.failure_region(suite(dimensions, n, seed, fails)) for seed in range(SEEDS)]
        inside = np.array([each.contains(points) for each in found if each])
        shares = ["", ""]
        if len(inside):
            shares = [f"{inside[:, rows].mean():.0%}" for rows in (fails(points), ~fails(points))]
        cells = [shape, dimensions, n, f"{len(inside)} of {SEEDS}", *shares]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_false_alarms():
    cases = 40 * list(itertools.product(DIMENSIONS, (30, 60, 200), (0.02, 0.05, 0.1, 0.2, 0.5)))
    alarms = []
    for seed, (dimensions, n, rate) in enumerate(cases):
        if emulib.failure_region(suite(dimensions, n, seed, rate=rate)):
            alarms.append((dimensions, n, rate))
    print(f"random failures made a region in {len(alarms)} of {len(cases)} suites: {alarms}")


def failing_shares(fails, data):
    """Of 10 suggestions, without and with the region."""
    model = emulib.ReducedBasis(Polynomial()).fit(data, folds=3)
    shares = []
    for avoid in (False, True):
        design = emulib.suggest(model, data=data, avoid_failures=avoid)
        shares.append(fails(Given(design).points(model.space, 10)).mean())
    return shares


def print_suggestions_saved():
    for shape in SHAPES:
        fails = region(shape, 4)
        shares = [failing_shares(fails, suite(4, 200, seed, fails)) for seed in range(SEEDS)]
        before, after = np.mean(shares, axis=0)
        print(
            f"{shape}, 4 parameters, 200 runs: {before:.0%} of the suggestions fail, and "
            f"{after:.0%} with the region"
        )


if __name__ == "__main__":
    print_regions_found()
    print_false_alarms()
    print_suggestions_saved()
