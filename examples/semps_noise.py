"""How far the lensing integral and bin-smoothing average out the error of `semps`, boosted trees.

The SEMPS paper expects the integral to average out the trees' noise. It cuts the jitter in scale
sevenfold, from 2.6% rms in P to 0.36% in C_ell. But most of the error is smooth, and stays: the
total falls only from 4.3% to 2.6%.

`coyote` stands in for the truth: it follows the same source within 0.1%. The cosmologies come from
the set that `semps` was tested on. `--quick` takes two of them.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import emulib
from emulib.cosmology import ShearSpectrum

semps, truth = emulib.load("semps"), emulib.load("coyote")
held_out = emulib.open_dataset(Path(__file__).parent.parent / "datasets" / "r100.nc")
count = 2 if "--quick" in sys.argv else 12
cosmologies = {name: held_out[name].values[:count] for name in semps.space.names}
k, z = np.geomspace(0.01, 5, 300), np.linspace(0.1, 1, 10)
ell, sources = np.geomspace(30, 2000, 100), np.linspace(0, 3, 301)
nz = sources**2 * np.exp(-((sources / 0.64) ** 1.5))  # the median is z = 0.9


def power(model):
    return model.power(k, z, **cosmologies).reshape(-1, len(k))


def shear(model):
    return ShearSpectrum(model, sources, nz, ell, extrapolate=True)(**cosmologies)[:, 0, 0]


def smooth_part(error, x):
    """A polynomial with about one coefficient for each e-fold of scale. The rest is noise."""
    degree = round(np.log(x[-1] / x[0]))
    basis = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, len(x)), degree)
    return error @ np.linalg.pinv(basis).T @ basis.T


quantities = [(power, k, "P(k, z)", "k [1/Mpc]"), (shear, ell, "C_ell", "ell")]
models = {"semps": semps, "semps, 20 bins": semps.smoothed(20)}
figure = plt.figure(figsize=(9, 5.5), layout="constrained")
panels = figure.subplots(2, 2, sharex="col", sharey=True)

print(f"{'rms error':28}{'total':>8}{'smooth':>8}{'noise':>8}")
for column, (quantity, x, name, unit) in zip(panels.T, quantities, strict=True):
    true = quantity(truth)
    for panel, (label, model) in zip(column, models.items(), strict=True):
        title = f"{name} from {label}"
        error = 100 * (quantity(model) / true - 1)
        smooth = smooth_part(error, x)
        sizes = [np.sqrt(np.mean(part**2)) for part in (error, smooth, error - smooth)]
        print(f"{title:28}" + "".join(f"{size:7.2f}%" for size in sizes))
        panel.semilogx(x, error[:: max(1, len(error) // 6)][:6].T, linewidth=0.9)
        panel.set(title=title)
        panel.grid(alpha=0.25)
    column[-1].set_xlabel(unit)
figure.supylabel("error [%], for six cosmologies")
figure.savefig("semps_noise.png", dpi=130)
