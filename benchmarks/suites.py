"""What `emulib train` reaches with no options on public N-body suites, and on a large made-up one.

    python benchmarks/suites.py FOLDER [goku mf_box goku_high large]

FOLDER holds goku_low.nc, goku_high.nc and mfbox_high.nc (cut at 6.4 h/Mpc), imported as
docs/importing.md shows. Each case is an outer test: the error bars come from `fit` on the training
part alone.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

import emulib
from emulib.cosmology import default_emulator
from emulib.storage.datasets import as_table
from emulib.training.splitting import fold_masks
from emulib.uncertainty.validation import percent


def held_out(name, table, masks):
    errors, pulls, seconds = [], [], []
    for held in masks:
        start = time.process_time()
        model = default_emulator(train := table.take(~held)).fit(train)
        seconds.append(time.process_time() - start)
        result = emulib.validate(model, table.take(held))
        errors.append(result.errors().ravel())
        pulls.append(result.pulls().ravel())
        for note in result.notes:
            print(note)
    errors, pulls = np.abs(np.concatenate(errors)), np.abs(np.concatenate(pulls))
    print(
        f"{name}: mean {percent(errors.mean())}, rms {percent(np.sqrt((errors**2).mean()))}, "
        f"within 1 and 2 sigma {percent((pulls <= 1).mean())} and {percent((pulls <= 2).mean())}; "
        f"{np.mean(seconds):.0f} s of CPU a fit",
        flush=True,
    )


def goku(folder):
    table = as_table(folder / "goku_low.nc")
    held_out("Goku wide, low resolution, every ninth run", table, [np.arange(len(table)) % 9 == 0])


def mf_box(folder):
    table = as_table(folder / "mfbox_high.nc")
    held_out("MF-Box, high resolution, leave one out", table, np.eye(len(table), dtype=bool))


def goku_high(folder):
    table = as_table(emulib.stack_fidelities(folder / "goku_low.nc", folder / "goku_high.nc"))
    held_out("Goku wide, both resolutions, three folds", table, fold_masks(table, 3))


def large(_):
    """20,000 runs of 10 parameters and 500 values, with 0.1% of noise."""
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 500)
    points = rng.random((20_500, 10))
    phase, rate, height = (points @ rng.normal(size=(10, 3))).T[:, :, None] / 2
    values = np.exp(
        0.3 * np.sin(phase + (6 + rate) * t)
        + 0.2 * height**2 * t
        + rng.normal(0, 1e-3, (20_500, 500))
    )
    space = emulib.ParameterSpace({f"p{i}": (0, 1) for i in range(10)})
    table = emulib.Table(
        space, points, (emulib.Output("y", [emulib.Axis("t", t)], log=True),), {"y": values}
    )
    held_out("20,000 runs", table, [np.arange(len(table)) >= 20_000])
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (goku, mf_box, goku_high, large)}
    for case in sys.argv[2:] or cases:
        cases[case](Path(sys.argv[1]))
