"""The few numbers on which the ratio of an N-body spectrum to a halo model's mostly depends.

With more, such as h, z and w, each suite's model fits its own source's quirks, and predicts the
other suites worse.
"""

import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.wide.inputs import Inputs
from emulib.cosmology.theory.growth import density_fractions
from emulib.data.space import ParameterSpace

K = np.geomspace(2e-3, 40, 100)
"""In 1/Mpc: where `features` needs the linear spectrum."""
_RADIUS, _NON_LINEAR_SIGMA, _SOFTNESS = 2.0, 0.7, 0.1
_RADII = np.geomspace(0.05, 40, 60)
"""In Mpc. Every window is a Gaussian."""
_SLOPES_AT = (3, 1, 1 / 3, 1 / 8)
"""As multiples of the non-linear radius."""
_SCALES = {
    "ln_sigma": 0.45,
    **{f"slope_{number}": 0.2 for number in range(len(_SLOPES_AT))},
    "Omega_m": 0.2,
    "ln_D_over_a": 0.1,
    "f_nu": 0.013,
}
"""Each is divided by about its spread over the domain, so that one prior serves every suite."""
SPACE = ParameterSpace(dict.fromkeys(_SCALES, (-1e3, 1e3)))


def features(inputs: Inputs, log_linear: Array) -> Array:
    """From ln of the linear spectrum in Mpc^3 at `K`, (n, z, k), the features, (n, z, 8)."""
    weighted = np.exp(log_linear) * K**3 * np.log(K[1] / K[0]) / (2 * np.pi**2)

    def log_sigma(radius: Array | float) -> Array:
        return np.log(weighted @ np.exp(-(np.multiply.outer(K, radius) ** 2))) / 2

    def slope(radius: Array) -> Array:
        """-d ln sigma^2 / d ln R: the spectrum's slope plus 3, without its wiggles."""
        squares = K**2 * (radius[:, :, None] ** 2 + _RADII[0] ** 2)
        windowed = weighted * np.exp(-np.minimum(squares, 60))
        return 2 * (windowed * squares).sum(axis=2) / windowed.sum(axis=2)

    # A soft count of the radii that are non-linear, so that the result has no kinks.
    collapsed = 1 / (1 + np.exp((np.log(_NON_LINEAR_SIGMA) - log_sigma(_RADII)) / _SOFTNESS))
    radius = _RADII[0] * (_RADII[1] / _RADII[0]) ** (collapsed.sum(axis=2) - 0.5)

    c, a = inputs.c, 1 / (1 + inputs.z)
    matter = density_fractions({name: column[:, 0] for name, column in c.items()}, a)[0]
    columns = [
        log_sigma(_RADIUS),
        *(slope(multiple * radius) for multiple in _SLOPES_AT),
        matter,
        inputs.growth - np.log(a),
        inputs.neutrinos / c["ommh2"],
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=2) / list(_SCALES.values())
