"""How often `failure_region` finds a region that is there, and one that is not; and what that saves `suggest`."""

import itertools
import sys
from pathlib import Path

import numpy as np

import emulib
from emulib.planning.failures import failure_region
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Given

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from failing_suites import SHAPES, probes, region, suite

SEEDS = 12


def failing_share(fails, data):
    """Of 10 suggestions, without and with the region."""
    model = emulib.ReducedBasis(Polynomial()).fit(data, folds=3)
    return [fails(Given(emulib.suggest(model, data=data, avoid_failures=avoid)).points(model.space, 10)).mean()
            for avoid in (False, True)]  # fmt: skip


print(
    "| shape | parameters | runs | found | of it covered | of the rest covered "
    "|\n|---|---|---|---|---|---|"
)
for shape, dimensions, n in itertools.product(SHAPES, (2, 4, 8), (60, 200)):
    fails, points = region(shape, dimensions), probes(dimensions)
    found = [failure_region(suite(dimensions, n, seed, fails)) for seed in range(SEEDS)]
    inside = np.array([each.contains(points) for each in found if each])
    shares = [
        f"{inside[:, rows].mean():.0%}" if len(inside) else ""
        for rows in (fails(points), ~fails(points))
    ]
    print(
        f"| {shape} | {dimensions} | {n} | {len(inside)} of {SEEDS} | {' | '.join(shares)} |",
        flush=True,
    )

cases = list(itertools.product((2, 4, 8), (30, 60, 200), (0.02, 0.05, 0.1, 0.2, 0.5))) * 40
alarms = [
    (d, n, rate)
    for seed, (d, n, rate) in enumerate(cases)
    if failure_region(suite(d, n, seed, rate=rate))
]
print(
    f"random failures made a region in {len(alarms)} of {len(cases)} suites: {alarms}", flush=True
)

for shape in SHAPES:
    fails = region(shape, 4)
    before, after = np.mean(
        [failing_share(fails, suite(4, 200, seed, fails)) for seed in range(SEEDS)], axis=0
    )
    print(
        f"{shape}, 4 parameters, 200 runs: {before:.0%} of the suggestions fail, and {after:.0%} "
        "with the region"
    )
