"""The default beside PCA with Gaussian processes, on real ensembles from five fields.

    python benchmarks/ensembles.py FOLDER [--splits 3] [NAME ...]

FOLDER has a folder for each ensemble, with its files as their authors published them; the docs say
where they are from. The error is the rms on runs held out, in per cent of each node's spread. The
peer is 8 principal components of the standardised outputs, each with scikit-learn's Matern 5/2
process from the better of two starts.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from references import pca_with_processes
from scipy.stats import gmean

import emulib
from emulib.importing import import_runs
from emulib.storage.datasets import as_table

DAYS = [f"day{day}" for day in range(2, 7)]
VELOCITIES = ["V2", "V4", "V6", "V8", "V10"]
ENSEMBLES = {
    "jetscape": lambda at: import_runs(
        at / "Design.dat",
        at / "Prediction_{output}.dat",
        names=list("ACBDQ"),
        axis="pT",
        k=f"{at}/Data_{{output}}.dat:1",
    ),
    "humanity": lambda at: import_runs(
        at / "test.csv",
        outputs=DAYS,
        first_row=120,
        append_to=import_runs(at / "train.csv", outputs=DAYS),
    ),
    "al-5083": lambda at: import_runs(
        at / "Al.trial5.design.txt", at / "features_cdf{output}.csv", outputs=VELOCITIES
    ),
    "sicopolis": lambda at: import_runs(
        at / "parameters.csv", at / "mass.csv", name="mass", axis="year", k="header"
    ),
    "cam6": lambda at: import_runs(at / "cam6_ppe_input.csv", at / "cam6_ppe_output.csv"),
}


def split(name, table, number):
    """Training and test runs: every fourth run, but for two with tests of their own."""
    rows = np.arange(len(table))
    if name == "al-5083":
        return table.take(rows // 110 == number), table.take(rows >= 500)
    test = rows % 4 == number
    if name == "humanity":
        test = [rows >= 120, rows < 120, rows % 2 == 0][number]
    return table.take(~test), table.take(test)


def flat(arrays):
    return np.hstack([values.reshape(len(values), -1) for values in arrays])


def ours(train, test):
    """The predictions and their error bars."""
    found = emulib.validate(emulib.train(train, empty_corners=True), test)
    return flat(found.predicted.values()), flat(found.sigmas.values())


def peer(train, test):
    y = flat(train.values.values())
    mean, spread = y.mean(axis=0), y.std(axis=0) + 1e-300
    x, new = (train.space.to_unit(table.points) for table in (train, test))
    return pca_with_processes(x, (y - mean) / spread, 8, restarts=1)(new) * spread + mean


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(ENSEMBLES))
    parser.add_argument("--splits", type=int, default=3)
    options, ratios = parser.parse_intermixed_args(), []
    print("| ensemble | emulib | the peer | ratio | within 1 and 2 sigma | seconds |")
    for name in options.names:
        table, rows = as_table(ENSEMBLES[name](options.folder / name)), []
        spread = flat(table.values.values()).std(axis=0) + 1e-300
        for number in range(options.splits):
            (train, test), start = split(name, table, number), time.process_time()
            (predicted, sigma), truth = ours(train, test), flat(test.values.values())
            seconds, pulls = time.process_time() - start, np.abs(predicted - truth) / sigma
            both = predicted, peer(train, test)
            errors = [100 * np.sqrt(np.mean(((each - truth) / spread) ** 2)) for each in both]
            rows.append([*errors, np.mean(pulls <= 1), np.mean(pulls <= 2), seconds])
        own, theirs, *_, seconds = gmean(rows)
        one, two = np.array(rows)[:, 2:4].T
        ratios.append(own / theirs)
        print(
            f"| {name} | {own:.3g} | {theirs:.3g} | {ratios[-1]:.2f} | {one.min():.0%} to "
            f"{one.max():.0%}, {two.min():.0%} to {two.max():.0%} | {seconds:.0f} |",
            flush=True,
        )
    print(f"geometric mean {gmean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
