"""hmcode's other kinds of call, its distance from the bare arithmetic, and semps beside scikit-learn."""

from timing import duration, near, race  # isort: split

import random
from pathlib import Path

import numpy as np
from codes import CENTRE, CosmoPower, Hmcode, K

import emulib
from emulib.storage.datasets import as_table


def report(seconds):
    """Each time, and its ratio to the first."""
    reference = next(iter(seconds.values()))
    for name, time in seconds.items():
        print(f"{name:>44}: {duration(time):>8} {reference / time:6.2f} times as fast")
    print(flush=True)


def kinds_of_call():
    model, peer, centre = emulib.load("hmcode"), CosmoPower(), Hmcode.centre

    def call(changes=None, without="", z=lambda: 0.5, **options):
        own = {name: value for name, value in centre.items() if name != without} | (changes or {})
        return lambda given: model.power(K, given[0], **options, **given[1]), lambda: (
            z(),
            near(own),
        )

    def differences(c):
        for name, value in c.items():
            model.power(K, 0.5, **c | {name: 1.005 * value})
            model.power(K, 0.5, **c | {name: 0.995 * value})

    contenders = {
        peer.name: (peer.call, lambda: peer.prepare([near(peer.centre)], 0.5)),
        "hmcode": call(),
        "given Omega_m": call({"Omega_m": 0.3}, "ommh2"),
        "with feedback": call({"logT_AGN": 7.8}),
        "given As": call({"As": 2.1e-9}, "sigma8"),
        "in h units": call(h_units=True),
        "at a new z each time": call(z=random.random),
    }
    report(race(contenders))
    gradient = (lambda c: model.power_gradient(K, 0.5, **c), lambda: near(centre))
    report(race({"central differences": (differences, gradient[1]), "power_gradient": gradient}))


def bare_arithmetic():
    """The same products and exponentials on made-up float32 numbers, with no checks, names or conversions."""
    code, rng = Hmcode(), np.random.default_rng(0)
    basis = code.model.inner.inner.bases["power"]
    shapes = [weights.shape for weights, _ in basis.weights.regression.learner.layers]
    first, *rest, vectors = (
        rng.normal(0, 0.05, shape).astype(np.float32)
        for shape in (*shapes, (shapes[-1][1], len(K)))
    )

    def arithmetic(x):
        units = x.dot(first)
        for matrix in rest:
            units = (units / (np.exp(units) + one)).dot(matrix)
        return np.exp(units.dot(vectors))

    one, row, rows = (
        np.ones((), np.float32),
        np.ones(len(first), np.float32),
        np.ones((250, len(first)), np.float32),
    )
    seconds = race(
        {
            "one call": (code.call, lambda: code.prepare([near(code.centre)], 0.5)),
            "its arithmetic in bare NumPy": (arithmetic, lambda: row),
            "a batch": (
                code.call,
                lambda: code.prepare([near(code.centre) for _ in range(1000)], 0.5),
            ),
            "bare batch": (lambda x: [arithmetic(x) for _ in range(4)], lambda: rows),
        }
    )
    batch, bare = seconds.pop("a batch") / 1000, seconds.pop("bare batch") / 1000
    report(
        seconds
        | {
            "each of a batch of 1,000": batch,
            "its arithmetic, with no cost for NumPy's calls": bare,
        }
    )


def beside_scikit_learn():
    """The test of Mohammed and Verma (2015), section 6.1: spectra of 100 k, each at its own redshift."""
    model, k = emulib.load("semps"), np.geomspace(1e-3, 8, 100)
    table = as_table(Path(__file__).parent.parent / "datasets/semps.nc")
    z_axis, k_axis = table.outputs[0].axes
    run, z, node = np.nonzero(~np.isnan(table.values["power"]))
    x = np.column_stack([table.points[run], z_axis.values[z], np.log(k_axis.values[node])])
    peer = (
        next(model.learners()).regressor(len(x)).fit(x, np.log(table.values["power"][run, z, node]))
    )

    def query():
        return near(CENTRE | {"z": 1.0})

    def rows():
        point = query()
        return np.column_stack(
            [np.tile([point[name] for name in (*table.space.names, "z")], (100, 1)), np.log(k)]
        )

    report(
        race(
            {
                "scikit-learn, 100 k": (peer.predict, rows),
                "semps": (lambda c: model.power(k, **c), query),
            }
        )
    )


if __name__ == "__main__":
    kinds_of_call()
    bare_arithmetic()
    beside_scikit_learn()
