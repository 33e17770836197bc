"""Stands in for an N-body code: writes P(k) for each run and redshift, from `coyote` and noise.

    python make_suite.py suite              a design of 40 runs, suite/params.csv, and their files
    python make_suite.py suite next.csv     the files for the rows of another table

The first form spoils one file, as a job that was cut short might, so that the report has something
to find.
"""

import csv
import sys
import zlib
from pathlib import Path

import numpy as np

import emulib
from emulib_backends.samplers import LatinHypercube

SPACE = emulib.ParameterSpace(
    {"ommh2": (0.125, 0.15), "sigma8": (0.7, 0.9), "h": (0.62, 0.76), "ns": (0.9, 1.0)}
)
FIXED = {"ombh2": 0.0224}
K = np.geomspace(0.02, 5, 40)  # 1/Mpc
REDSHIFTS = (0, 0.5, 1)
NOISE = 0.001
RUNS, SPOILED = 40, "17"


def write_design(table: Path) -> None:
    """Write a table with a row of parameters for each run."""
    points = LatinHypercube(seed=1).points(SPACE, RUNS)
    rows = [[run, *np.round(point, 5)] for run, point in enumerate(points, 1)]
    with table.open("x", newline="") as file:
        csv.writer(file).writerows([["sample", *SPACE.names], *rows])


def simulate(table: Path, folder: Path) -> None:
    """Write a folder of spectra for each row of a table."""
    model = emulib.load("coyote")
    for row in csv.DictReader(table.read_text().splitlines()):
        run = row.pop("sample")
        cosmology = FIXED | {name: float(value) for name, value in row.items()}
        rng = np.random.default_rng(zlib.crc32(run.encode()))
        (folder / run).mkdir(parents=True)
        for z in REDSHIFTS:
            # The spoiled run's last snapshot was taken too early.
            reached = 0.15 if (run, z) == (SPOILED, 0) else z
            power = model.power(K, reached, **cosmology)
            power *= 1 + NOISE * rng.standard_normal(len(K))
            np.savetxt(folder / run / f"Pk_z={z}.txt", np.column_stack([K, power]), "%.6e")


if __name__ == "__main__":
    if len(sys.argv) > 3:
        sys.exit(__doc__)
    suite = Path(sys.argv[1] if len(sys.argv) > 1 else "suite")
    suite.mkdir(exist_ok=True)
    try:
        if len(sys.argv) < 3:
            write_design(suite / "params.csv")
        simulate(Path(sys.argv[2]) if len(sys.argv) == 3 else suite / "params.csv", suite / "runs")
    except FileExistsError as error:
        sys.exit(
            f"{error.filename} exists, and is left as it is; to start again, choose another "
            f"folder than {suite}"
        )
