"""Measures `emulib.infer`: its intervals, its sampler, and the runs that it needs beside GPry.

    python benchmarks/inference.py MEASURE [PROBLEM ...] [--seeds 10 11] [--by emulib NORA]

coverage: how often the 68% and 95% intervals hold 40 truths, and the emulator's rms error over the
noise. The model is a Gaussian process on 10 runs for each parameter; or with --contest, the
default one on 128 runs.
samplers: effective samples in a second of CPU, beside emcee's own differential evolution.
runs: the simulator's calls, and the worst errors of a mean and of a width. `--by` takes GPry's
acquisitions too, NORA and BatchOptimizer. GPry 4.1 needs Cobaya, NumPy under 2.4, and PolyChord,
without which its nested sampling stalls; and `python -O`, as an assertion in its classifier fails.
sizes: the time of `infer` and of `refine`, at a usual size and at ten times it.
"""

import argparse
import functools
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import emcee
import numpy as np
from inverse_problems import PROBLEMS, TIMES, Problem

import emulib
from emulib.inference import analysis
from emulib.inference.sampling import diagnose
from emulib_backends.learners import GaussianProcess
from emulib_backends.samplers import LatinHypercube

GPRY_SECONDS = 480


def mock(problem, seed):
    rng = np.random.default_rng(seed)
    return problem.mock(rng.uniform(0.2, 0.8, len(problem.space)), 0.02, rng)


def coverage(problem, seed, options):
    space, rng, ranks, errors = problem.space, np.random.default_rng(seed), [], []
    count, learner = (128, None) if options.contest else (10 * len(space), GaussianProcess())
    runs = problem.table(LatinHypercube(seed=seed).points(space, count))
    model = emulib.train(runs, learner=learner, empty_corners=True)
    analysis.INFLATION = options.inflation
    for truth in space.sample(40, seed):
        seen = problem.mock(truth, options.noise, rng)
        samples = emulib.infer(model, seen, most_calls=4096).samples
        ranks.append((samples.to_dataframe().values < truth).mean(axis=0))
        predicted = model.evaluate("u", **space.stated(truth[None]))
        errors.append((predicted - problem.at(truth[None])) / seen.error)
    inner, outer = (np.mean(abs(np.array(ranks) - 0.5) < half) for half in (0.34, 0.475))
    return f"{inner:.0%} and {outer:.0%} | {np.sqrt(np.mean(np.square(errors))):.1f}"


def sizes(problem, seed, options):
    """In seconds of CPU. The simulator is nearly free, so this is emulib's own time."""
    design, cells = LatinHypercube(seed=seed).points(problem.space, 40), []
    model = emulib.train(problem.table(design), learner=GaussianProcess(), empty_corners=True)
    seen = mock(problem, seed)
    for factor in (1, 10):
        values, start = np.repeat(seen.values, factor), time.process_time()
        times, error = np.repeat(TIMES, factor), seen.error * factor**0.5
        emulib.infer(model, emulib.Observation("u", values, error, t=times))
        middle = time.process_time()
        emulib.refine(problem, 1e-9, budget=40 * factor, executor=ThreadPoolExecutor(1))
        cells.append(f"infer, {len(values)} values: {middle - start:.1f} s")
        cells.append(f"refine, {40 * factor} runs: {time.process_time() - middle:.1f} s")
    return " | ".join(cells)


def samplers(problem, seed, options):
    seen, size = mock(problem, seed), len(problem.space)
    start = time.process_time()
    found = problem.exact(seen, seed)
    ours = found.summary().ESS.min() / (time.process_time() - start)

    def log_posterior(points):
        inside = problem.space.contains(points)
        return np.where(inside, problem.log_likelihood(seen, points.clip(0, 1)), -np.inf)

    # The peer is spared the search: it starts in the posterior, and has no warm-up.
    first = found.samples.to_dataframe().drop_duplicates().sample(64, random_state=seed).values
    moves = [(emcee.moves.DEMove(), 0.8), (emcee.moves.DESnookerMove(), 0.2)]
    peer = emcee.EnsembleSampler(64, size, log_posterior, moves=moves, vectorize=True)
    start = time.process_time()
    peer.run_mcmc(first, 1500)
    seconds = time.process_time() - start
    return f"{ours:.0f}, and the peer {diagnose(peer.get_chain().T)[1].min() / seconds:.0f}"


def by_emulib(problem, seen, seed):
    found = emulib.infer(problem, seen, budget=80, seed=seed, executor=ThreadPoolExecutor(1))
    return found.runs.sizes["sample"], *found.summary()[["mean", "sd"]].values.T


def by_gpry(problem, seen, seed, acquisition, box):
    """With its documented defaults, but room for the long search that a sharp likelihood needs."""
    import gpry

    names, start, calls = list(problem.space.names), time.process_time(), []

    def log_likelihood(x):
        if time.process_time() - start > GPRY_SECONDS:
            raise TimeoutError
        calls.append(x)
        return problem.log_likelihood(seen, np.array([x]))[0]

    runner = gpry.Runner(
        log_likelihood,
        box,
        params=names,
        gp_acquisition=acquisition,
        convergence_criterion=None if acquisition == "NORA" else "CorrectCounter",
        seed=seed,
        verbose=0,
        options={"max_initial": 1500, "max_total": 2000},
    )
    try:
        runner.run()
    except Exception as error:
        raise RuntimeError(f"stopped after {len(calls)} calls: {error!r:.90}") from error
    chain = runner.last_mc_samples(as_getdist=True)
    return len(calls), chain.mean(names), np.array([chain.std(name) for name in names])


def runs(problem, seed, options):
    exact, cells = problem.exact(seen := mock(problem, seed)).summary(), []
    box = np.clip(exact[["mean"]].values + exact[["sd"]].values * [-1, 1] * options.within, 0, 1)
    for name in options.by:
        method = functools.partial(by_gpry, acquisition=name, box=box)
        try:
            calls, mean, sigma = (by_emulib if name == "emulib" else method)(problem, seen, seed)
        except RuntimeError as error:
            cells.append(f"{name} {error}")
            continue
        shift, width = abs((mean - exact["mean"]) / exact.sd).max(), abs(sigma / exact.sd - 1).max()
        cells.append(f"{name}: {calls} calls, {shift:.2f} sigma, {width:.0%}")
    return " | ".join(cells)


if __name__ == "__main__":
    measures = {each.__name__: each for each in (coverage, samplers, runs, sizes)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", nargs="?", choices=measures, default="runs")
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11])
    parser.add_argument("--noise", type=float, default=0.002, help="for coverage")
    parser.add_argument("--contest", action="store_true")
    parser.add_argument("--inflation", type=float, default=analysis.INFLATION)
    parser.add_argument("--by", nargs="+", default=["emulib"], help="for runs")
    parser.add_argument("--within", type=float, default=np.inf, help="GPry's prior, in sigma")
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore", emulib.InferenceWarning)
    for name in options.problems:
        for seed in options.seeds:
            result = measures[options.measure](Problem(name), seed, options)
            print(f"| {name} | {seed} | {result} |", flush=True)
