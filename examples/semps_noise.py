"""How far the lensing integral and bin-smoothing average out the error of `semps`, the model of boosted trees.

`coyote` stands in for the truth: it follows the same source within 0.1%. The cosmologies come from
the set that `semps` was tested on.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import emulib
from emulib.cosmology import ShearSpectrum

semps, truth = emulib.load("semps"), emulib.load("coyote")
held_out = emulib.open_dataset(Path(__file__).parent.parent / "datasets" / "r100.nc")
cosmologies = {name: held_out[name].values[:12] for name in semps.space.names}
k, z = np.geomspace(0.01, 5, 300), np.linspace(0.1, 1, 10)
ell, sources = np.geomspace(30, 2000, 100), np.linspace(0, 3, 301)
nz = sources**2 * np.exp(-((sources / 0.64) ** 1.5))  # the median is z = 0.9


def power(model):
    return model.power(k, z, **cosmologies).reshape(-1, len(k))


def shear(model):
    return ShearSpectrum(model, sources, nz, ell, extrapolate=True)(**cosmologies)[:, 0, 0]


print(f"{'rms error':28}{'total':>8}{'smooth':>8}{'noise':>8}")
figure, panels = plt.subplots(
    2, 2, figsize=(9, 5.5), sharex="col", sharey=True, layout="constrained"
)
for column, (quantity, x, name, unit) in zip(
    panels.T, [(power, k, "P(k, z)", "k [1/Mpc]"), (shear, ell, "C_ell", "ell")], strict=True
):
    true = quantity(truth)
    for panel, (label, model) in zip(
        column, [("semps", semps), ("semps, 20 bins", semps.smoothed(20))], strict=True
    ):
        error = 100 * (quantity(model) / true - 1)
        # The smooth part is a polynomial with about one coefficient for each e-fold of scale, and
        # the noise the rest.
        basis = np.polynomial.chebyshev.chebvander(
            np.linspace(-1, 1, len(x)), round(np.log(x[-1] / x[0]))
        )
        smooth = error @ np.linalg.pinv(basis).T @ basis.T
        parts = "".join(
            f"{np.sqrt(np.mean(part**2)):7.2f}%" for part in (error, smooth, error - smooth)
        )
        print(f"{f'{name} from {label}':28}{parts}")
        panel.semilogx(x, error[:: len(error) // 6][:6].T, linewidth=0.9)
        panel.set(title=f"{name} from {label}")
        panel.grid(alpha=0.25)
    column[-1].set_xlabel(unit)
figure.supylabel("error [%], for six cosmologies")
figure.savefig("semps_noise.png", dpi=130)
