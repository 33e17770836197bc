"""Cobaya's des_y1.shear with `hmcode` and with CAMB: the time of a step, and the difference.

    python benchmarks/likelihood.py DES_DATA

DES_DATA is a copy of CobayaSampler/des_data. Its covariance is not used. This takes about two
minutes on one core.
"""

import argparse
import logging
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from cobaya import get_model

COSMOLOGY = {"H0": 68.0, "ombh2": 0.0224, "omch2": 0.12, "ns": 0.965, "As": 2.1e-9, "mnu": 0.06}
NUISANCE = {f"DES_{name}{i}": 0.0 for name in ("DzS", "m") for i in (1, 2, 3, 4)}
NUISANCE |= {"DES_AIA": 0.5, "DES_alphaIA": 0.0}
CASES = {
    "LCDM": {},
    "w = -0.8, wa = -0.6": {"w": -0.8, "wa": -0.6},
    "w = -1.2, wa = 0.4, logT_AGN = 8": {"w": -1.2, "wa": 0.4, "HMCode_logT_AGN": 8.0},
}


def install(data, packages):
    """A packages folder for Cobaya, with a stand-in for the covariance."""
    folder = packages / "data" / "des_data"
    folder.mkdir(parents=True)
    for file in data.glob("DES*"):
        shutil.copyfile(file, folder / file.name)
    np.savetxt(folder / "DES_1YR_final_cov.dat", np.eye(900), fmt="%d")
    (folder / "version.dat").write_text("v1.0")
    return packages


def likelihood(packages, params, emulated, **extra_args):
    extra_args |= {"num_massive_neutrinos": 3, "dark_energy_model": "ppf"}
    if "HMCode_logT_AGN" in params:
        extra_args["halofit_version"] = "mead2020_feedback"
    theory = {"camb": {"path": "global", "extra_args": extra_args}}
    if emulated:
        theory["emulib.interfaces.cobaya.MatterPowerTheory"] = {"model": "hmcode"}
    info = {
        "likelihood": {"des_y1.shear": None},
        "theory": theory,
        "params": COSMOLOGY | NUISANCE | params,
    }
    return get_model(info, packages_path=str(packages), stop_at_error=True, debug=logging.WARNING)


def predictions(model):
    """The xi+ and xi- that the likelihood uses, and all 400 without its cuts on scale."""
    shear, found = model.likelihood["des_y1.shear"], []

    def keep(theory, **_):
        found.append(theory)
        return 0.0

    shear.chi_squared = keep
    model.loglike({})
    (theory,) = found
    every = [xi for pairs in theory[:2] for xi in pairs.ravel() if xi is not None]
    return shear.make_vector(theory), np.ravel(every)


def step_time(model, steps):
    """The median seconds of a step that changes the cosmology, after one to warm up."""
    times = []
    for omch2 in np.linspace(0.11, 0.13, steps + 1):
        start = time.perf_counter()
        assert np.isfinite(model.logpost([omch2]))
        times.append(time.perf_counter() - start)
    return np.median(times[1:])


def print_times(packages):
    sampled = {"omch2": {"prior": {"min": 0.1, "max": 0.14}}}
    slow = 1e3 * step_time(likelihood(packages, sampled, emulated=False), 3)
    fast = 1e3 * step_time(likelihood(packages, sampled, emulated=True), 40)
    print(f"one step: CAMB {slow:.0f} ms, hmcode {fast:.0f} ms, {slow / fast:.0f} times less\n")


def print_differences(packages):
    print("| against CAMB with kmax = 100/Mpc | the 227 values in use | all 400 |\n|---|---|---|")
    for case, params in CASES.items():
        truth = predictions(likelihood(packages, params, emulated=False, kmax=100))
        rows = {f"`hmcode`, {case}": True}
        if not params:
            rows[f"CAMB at the likelihood's 15/Mpc, {case}"] = False
        for row, emulated in rows.items():
            pairs = zip(predictions(likelihood(packages, params, emulated)), truth, strict=True)
            worst = [f"{np.abs(ours / theirs - 1).max():.2%}" for ours, theirs in pairs]
            print(f"| {row} | {' | '.join(worst)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        packages = install(parser.parse_args().data, Path(folder))
        print_times(packages)
        print_differences(packages)


if __name__ == "__main__":
    main()
