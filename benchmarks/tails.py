"""The error of the tails of `hmcode`, against CAMB run far past the trained range.

    python benchmarks/tails.py [--keep FILE.npz]

CAMB takes about two minutes on one core. With --keep, its spectra are stored in that file, and read
from it later.
"""

import argparse
import itertools
from pathlib import Path

import camb
import numpy as np

import emulib

Z = np.array([0, 0.5, 1, 2, 4])
K = np.concatenate([np.geomspace(1e-5, 1e-4, 5), np.geomspace(10, 3000, 100)])
BANDS = ((1e-5, 1e-4), (50, 100), (100, 300), (300, 1000), (1000, 3000))
# Each with the k in 1/Mpc up to which CAMB runs. Its time grows in proportion, and threefold with a
# neutrino mass.
RUNS = (
    ({"H0": 68, "ombh2": 0.0224, "omch2": 0.12, "mnu": 0, "w0": -1, "wa": 0}, 3000),
    ({"H0": 75, "ombh2": 0.025, "omch2": 0.08, "mnu": 0, "w0": -0.8, "wa": -0.8}, 1000),
    ({"H0": 62, "ombh2": 0.02, "omch2": 0.17, "mnu": 0, "w0": -1.3, "wa": 0.3}, 1000),
    ({"H0": 68, "ombh2": 0.0224, "omch2": 0.12, "mnu": 0.3, "w0": -1, "wa": 0}, 300),
)
DRAWS = ({"sigma8": 0.8, "ns": 0.965}, {"sigma8": 0.6, "ns": 1.03}, {"sigma8": 1.0, "ns": 0.9})
KINDS = ("linear", None, 7.4, 7.8, 8.2)


def from_camb(cosmology, kmax):
    """P(draw, kind, z, k), with NaN past kmax."""
    names = {"w" if name == "w0" else name: value for name, value in cosmology.items()}
    settings = camb.set_params(
        **names, num_massive_neutrinos=3 * (names["mnu"] > 0), dark_energy_model="ppf"
    )
    settings.WantCls = False
    settings.set_matter_power(Z[::-1], kmax, nonlinear=True)
    settings.Transfer.high_precision = False  # twice as fast, for 0.1% in P
    results = camb.get_transfer_functions(settings)
    power = np.empty((len(DRAWS), len(KINDS), len(Z), len(K)))
    for i, draw in enumerate(DRAWS):
        results.Params.InitPower.set_params(As=2e-9, ns=draw["ns"])
        results.calc_power_spectra()
        results.Params.InitPower.As *= (draw["sigma8"] / results.get_sigma8_0()) ** 2
        for j, kind in enumerate(KINDS):
            feedback = isinstance(kind, float)
            version = "mead2020_feedback" if feedback else "mead2020"
            results.Params.NonLinearModel.set_params(
                version, HMCode_logT_AGN=kind if feedback else 7.8
            )
            results.calc_power_spectra()
            spline = results.get_matter_power_interpolator(
                kind != "linear", hubble_units=False, k_hunit=False
            )
            power[i, j] = np.where((kmax * 1.001 >= K) & (spline.kmin <= K), spline.P(Z, K), np.nan)
    return power


def from_model(model, cosmology):
    def spectrum(draw, kind):
        if kind == "linear":
            return model.linear_power(K, Z, extrapolate=True, **cosmology, **draw)
        return model.power(K, Z, extrapolate=True, logT_AGN=kind, **cosmology, **draw)

    return np.array([[spectrum(draw, kind) for kind in KINDS] for draw in DRAWS])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path)
    keep = parser.parse_args().keep
    if keep and keep.exists():
        truth = np.load(keep)["power"]
    else:
        truth = np.array(list(itertools.starmap(from_camb, RUNS)))
        if keep:
            np.savez(keep, power=truth)
    model = emulib.load("hmcode@1")
    errors = np.array([from_model(model, cosmology) for cosmology, _ in RUNS]) / truth - 1

    print("| k in 1/Mpc | linear | gravity only | with feedback |\n|---|---|---|---|")
    for low, high in BANDS:
        band = errors[..., (low <= K) & (high * 1.001 >= K)]
        parts = band[:, :, 0], band[:, :, 1], band[:, :, 2:]
        cells = [
            f"{np.sqrt(np.nanmean(part**2)):.1%} ({np.nanmax(abs(part)):.1%})" for part in parts
        ]
        print(f"| {low:g} to {high:g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
