"""Doubles a Sobol design of 32 runs, with suggested points or with more of the same sequence.

python benchmarks/suggest.py [SEEDS]
"""

import sys

import numpy as np
from inverse_problems import PROBLEMS, Problem

import emulib
from emulib_backends.learners import GaussianProcess
from emulib_backends.samplers import Given, Sobol


def ratios(problem, seed):
    """Of the rms and the worst error at 2,000 points: with suggestions, over that without."""

    def fitted(points):
        return emulib.ReducedBasis(GaussianProcess()).fit(
            problem.table(points), folds=0, empty_corners=True
        )

    space, errors = problem.space, []
    sobol, test = Sobol(seed=seed).points(space, 64), space.sample(2000, 99)
    suggested = Given(emulib.suggest(fitted(sobol[:32]), 32, seed=seed)).points(space, 32)
    for points in (np.vstack([sobol[:32], suggested]), sobol):
        residuals = fitted(points).evaluate("u", **space.stated(test)) - problem.at(test)
        errors.append([np.sqrt(np.mean(residuals**2)), np.abs(residuals).max()])
    return np.divide(*errors)


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    print("| problem | rms, by seed | worst, by seed |")
    for name in PROBLEMS:
        rms, worst = np.round([ratios(Problem(name), seed) for seed in range(seeds)], 2).T
        print(f"| {name} | {rms} | {worst} |", flush=True)
