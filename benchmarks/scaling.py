"""Each job at its usual size and at ten times it: its time, and the memory that it adds.

    python benchmarks/scaling.py [JOB ...]

Each size runs in a new process, after a small run that does the imports. Memory is the peak that
tracemalloc sees, in a run of its own. `inference.py sizes` does the same for `infer` and `refine`.
"""

import multiprocessing
import sys
import tempfile
import timeit
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

import emulib
from emulib.cli import main
from emulib.cosmology import default_emulator
from emulib_backends.samplers import Sobol
from emulib_backends.simulators import Emulated

Z = np.array([0, 0.5, 1, 2])


def spectra(runs, count=200):
    model, k = emulib.load("coyote"), np.geomspace(0.01, 5, count)
    data = Sobol().sample(model.space, runs)
    return data.assign(
        model.predict(k=k, z=Z, **{name: data[name].values for name in model.space.names}).data_vars
    )


def importing(runs, folder):
    data, names = spectra(runs), list(emulib.load("coyote").space.names)
    data[names].to_dataframe()[names].to_csv(folder / "parameters.csv")
    for run, power in enumerate(data.power.values):
        for z, row in zip(Z, power, strict=True):
            np.savetxt(folder / f"{run}_{z}.txt", np.column_stack([data.k, row]))
    files = [str(folder / name) for name in ("parameters.csv", "{sample}_{z}.txt")]
    options = [
        "-o",
        str(folder / "suite.nc"),
        "--overwrite",
        "--k-units",
        "1/Mpc",
        "--units",
        "Mpc^3",
    ]
    return lambda: main(["import", *files, *options])


def generating(runs, folder):
    simulator = Emulated(emulib.load("coyote"))
    return lambda: emulib.generate(
        simulator, Sobol(), runs, path=Path(tempfile.mkdtemp(dir=folder)) / "data.nc"
    )


def training(runs, _, count=200):
    data = spectra(runs, count)
    return lambda: default_emulator(data).fit(data)


def contest(runs, _):
    """`emulib.train` with no options, on damped oscillations that move too much for one basis."""
    data = Sobol().sample(emulib.ParameterSpace({"omega": (1, 12), "damping": (0.1, 0.5)}), runs)
    t = xr.DataArray(np.linspace(0, 10, 250), dims="t")
    data = data.assign(x=np.exp(-data.damping * t) * np.cos(data.omega * t)).assign_coords(t=t)
    data.x.attrs["units"], data.t.attrs["units"] = "m", "s"
    return lambda: emulib.train(data)


def predicting(points, _, count=420):
    model, k = emulib.load("hmcode"), np.geomspace(1e-3, 8, count)
    cosmology = dict(
        Omega_m=np.linspace(0.25, 0.35, points), ombh2=0.022, h=0.7, ns=0.96, sigma8=0.8, mnu=0
    )
    return lambda: model.power(k, 0.5, **cosmology)


JOBS = {
    "import": (importing, 200, "runs of 4 files"),
    "generate": (generating, 200, "quick runs"),
    "train": (training, 200, "runs of 4 z and 200 k"),
    "train-k": (lambda count, folder: training(200, folder, count), 200, "k, for 200 runs"),
    "contest": (contest, 128, "runs of 250 values"),
    "predict": (predicting, 20_000, "cosmologies of 420 k"),
    "predict-k": (
        lambda count, folder: predicting(20_000, folder, count),
        420,
        "k, for 20,000 cosmologies",
    ),
}


def measure(name, size):
    sys.stdout = sys.stderr  # what a command says is not part of the table
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as folder:
        JOBS[name][0](24, Path(small))()
        job = JOBS[name][0](size, Path(folder))
        seconds = min(timeit.repeat(job, number=1, repeat=5 if name.startswith("predict") else 1))
        tracemalloc.start()
        job()
        return seconds, tracemalloc.get_traced_memory()[1] / 1e6


if __name__ == "__main__":
    rows = [
        "| job | usual size | time | ten times that | memory | ten times that |",
        "|---" * 6 + "|",
    ]
    for name in sys.argv[1:] or JOBS:
        _, size, unit = JOBS[name]
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
        ) as pool:
            (time_1, memory_1), (time_10, memory_10) = pool.map(
                measure, [name] * 2, [size, 10 * size]
            )
        rows.append(
            f"| {name.split('-')[0]} | {size:,} {unit} | {time_1:.2g} s | {time_10 / time_1:.1f}x "
            f"| {memory_1:.0f} MB | {memory_10 / memory_1:.1f}x |"
        )
    print("\n".join(rows))
    batch = predicting(100_000, None)
    shared = min(timeit.repeat(batch, number=1))
    with threadpool_limits(1):
        print(
            f"100,000 cosmologies: {min(timeit.repeat(batch, number=1)) / shared:.1f} times as "
            "fast as on one thread"
        )
