"""Compares suggested runs with as many random ones, by the worst error after training again.

python benchmarks/suggest.py [SEEDS]
"""

import sys
from collections.abc import Callable

import numpy as np

import emulib
from emulib.arrays import Array
from emulib.emulators.defaults import default_emulator
from emulib_backends.samplers import LatinHypercube, Uniform

ADDED, TESTED = 10, 1000
Source = tuple[emulib.ParameterSpace, emulib.Output, Callable[[Array], Array]]


def oscillator() -> Source:
    t = np.linspace(0, 5, 50)
    space = emulib.ParameterSpace({"omega": (1, 2), "damping": (0.1, 0.5), "phase": (0, 1)})
    output = emulib.Output("x", [emulib.Axis("t", t)])

    def simulate(points: Array) -> Array:
        omega, damping, phase = points.T[..., None]
        return np.exp(-damping * t) * np.cos(omega * t + phase)

    return space, output, simulate


def coyote() -> Source:
    model = emulib.load("coyote")
    grid = {"z": np.array([0.0, 1.0]), "k": np.geomspace(0.01, 5, 40)}
    axes = [emulib.Axis("z", grid["z"]), emulib.Axis("k", grid["k"], log=True)]
    output = emulib.Output("P", axes, log=True)
    return model.space, output, model.function(model.output("power"), grid)


def worst_errors(source: Source, learner: str, runs: int, seed: int) -> list[float]:
    """Before any runs are added, after random ones, and after suggested ones."""
    space, output, simulate = source

    def table(*parts: Array) -> emulib.Table:
        points = np.vstack(parts)
        return emulib.Table(space, points, (output,), {output.name: simulate(points)})

    def trained(*parts: Array, folds: int = 0) -> emulib.Emulator:
        data = table(*parts)
        return default_emulator(data, emulib.lookup("learner", learner)()).fit(data, folds=folds)

    start = LatinHypercube(seed=seed).points(space, runs)
    first = trained(start, folds=5)
    design = emulib.suggest(first, ADDED, seed=seed)
    suggested = np.column_stack([design[name] for name in space.names])
    random = Uniform(seed=1000 + seed).points(space, ADDED)
    test = table(Uniform(seed=2000 + seed).points(space, TESTED))
    models = first, trained(start, random), trained(start, suggested)
    return [emulib.validate(model, test).summary()["worst"] for model in models]


def print_rows(simulator: Callable[[], Source], runs: int, seeds: int) -> None:
    source = simulator()
    for learner in ("gp", "polynomial", "knn"):
        errors = np.array([worst_errors(source, learner, runs, seed) for seed in range(seeds)])
        figures = " | ".join(f"{100 * error:.3g}%" for error in np.median(errors, axis=0))
        won = np.sum(errors[:, 2] < errors[:, 1])
        print(f"| {simulator.__name__} | {learner} | {runs} | {figures} | {won} |", flush=True)


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 16
    print(f"Median over {seeds} seeds of the worst error on {TESTED} points; {ADDED} runs added")
    print("| simulator | learner | runs | before | random | suggested | seeds won |")
    print("|---" * 7 + "|")
    print_rows(oscillator, 30, seeds)
    print_rows(coyote, 60, seeds)
