"""The default beside PCA with Gaussian processes and with a network, where features move.

    python benchmarks/moving_features.py [PROBLEM ...]

The error is the rms over 100 new runs and all nodes, in per cent of the output's spread over those
runs. The processes keep 24 components (6 among 40 parameters), and the network 32. A call is for
one point at every node, and its peer is the processes of only 8 components.
"""

import sys
import time
import timeit

import numpy as np
from problems import PROBLEMS, runs_of
from references import pca_with_network, pca_with_processes
from scipy.stats import gmean

import emulib


def seconds_for(call):
    timeit.timeit(call, number=500)  # the kernels take over
    return min(timeit.repeat(call, number=100, repeat=5)) / 100


def measure(name):
    """A row of the table, and the ratio of our error to the better peer's."""
    train, test = runs_of(name), runs_of(name, 100)
    y, truth = (table.values["u"].reshape(len(table), -1) for table in (train, test))
    start = time.process_time()
    model = emulib.train(train, empty_corners=True)
    seconds, result = time.process_time() - start, emulib.validate(model, test)
    peers = (
        pca_with_processes(train.points, y, 6 if name == "oblique" else 24),
        pca_with_network(train.points, y, 32),
    )
    predictions = [result.predicted["u"].reshape(truth.shape), *(p(test.points) for p in peers)]
    errors = [
        100 * np.sqrt(np.mean((p - truth) ** 2) / truth.var(axis=0).mean()) for p in predictions
    ]
    ratio, pulls = errors[0] / min(errors[1:]), np.abs(result.pulls())

    point = dict(zip(train.space.names, test.points[0].tolist(), strict=True))
    peer = pca_with_processes(train.points, y, 8)
    speed = seconds_for(lambda: peer(test.points[:1])) / seconds_for(
        lambda: model.evaluate("u", **point)
    )
    figures = [f"{error:.2g}" for error in errors] + [f"{ratio:.2f}"]
    figures += [f"{np.mean(pulls <= 1):.0%}, {np.mean(pulls <= 2):.0%}", f"{seconds:.0f}"]
    return f"| {name} | {' | '.join(figures)} | {speed:.1f} |", ratio


if __name__ == "__main__":
    print("| problem | emulib | PCA, GPs | PCA, network | ratio | bars | seconds | call's speed |")
    ratios = []
    for name in sys.argv[1:] or PROBLEMS:
        row, ratio = measure(name)
        print(row, flush=True)
        ratios.append(ratio)
    print(f"geometric mean {gmean(ratios):.2f}, worst {max(ratios):.2f}")
