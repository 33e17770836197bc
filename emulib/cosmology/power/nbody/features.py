"""The 13 numbers on which the ratio of an N-body spectrum to a halo model's mostly depends."""

import numpy as np

from emulib.cosmology.power.wide.inputs import Inputs
from emulib.data.space import ParameterSpace
from emulib.numerics.arrays import Array

K = np.geomspace(2e-3, 20, 93)
"""In 1/Mpc: where `features` needs the linear spectrum."""
_TOP_HAT, _GAUSSIANS = 12.0, np.array([10.0, 2.0, 0.4])
"""In Mpc: the radius for the amplitude, and those for the slopes."""
_SCALES = {
    "ln_sigma12": 0.45,
    "slope_10": 0.1,
    "slope_2": 0.08,
    "slope_04": 0.07,
    "Omega_m": 0.2,
    "growth_rate": 0.15,
    "ln_D_over_a": 0.1,
    "f_nu": 0.013,
    "f_baryon": 0.03,
    "ln_1_plus_z": 0.4,
    "w": 0.3,
    "w_earlier": 0.45,
    "ln_h": 0.08,
}
"""Each is divided by about its spread over the domain, so that one prior serves every suite."""
SPACE = ParameterSpace(dict.fromkeys(_SCALES, (-1e3, 1e3)))


def features(inputs: Inputs, log_linear: Array) -> Array:
    """From ln of the linear spectrum in Mpc^3 at `K`, (n, z, k), the features, (n, z, 13)."""
    weighted = np.exp(log_linear) * K**3 * np.log(K[1] / K[0]) / (2 * np.pi**2)
    x, squares = K * _TOP_HAT, np.outer(K, _GAUSSIANS) ** 2
    variance = weighted @ (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
    # -d ln(variance) / d ln R, which is the spectrum's slope plus 3, without its wiggles.
    slopes = weighted @ (2 * squares * np.exp(-squares)) / (weighted @ np.exp(-squares))

    c, a = inputs.c, 1 / (1 + inputs.z)
    dark_energy = a ** (-3 * (c["w0"] + c["wa"])) * np.exp(-3 * c["wa"] * (1 - a))
    density = c["Omega_m"] + c["omk"] * a + (1 - c["Omega_m"] - c["omk"]) * dark_energy
    columns = [
        np.log(variance) / 2,
        *np.moveaxis(slopes, 2, 0),
        c["Omega_m"] / density,
        np.exp(inputs.log_rate),
        inputs.growth - np.log(a),
        inputs.neutrinos / c["ommh2"],
        c["ombh2"] / c["ommh2"],
        -np.log(a),
        c["w0"] + c["wa"] * (1 - a),
        c["w0"] + c["wa"] * (1 - a / 2),
        np.log(c["h"]),
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=2) / list(_SCALES.values())
