"""The expansion of a flat universe with photons, three degenerate neutrinos and w = w0 + wa (1 - a)."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.polynomial import chebyshev

from emulib.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY
from emulib.numerics.arrays import Array

HUBBLE_DISTANCE = 2997.92458
"""c / (100 km/s/Mpc), in Mpc."""
_PHOTONS = 2.473e-5
"""Omega_gamma h^2 at 2.7255 K."""
_PER_NEUTRINO = 7 / 8 * (4 / 11) ** (4 / 3) * _PHOTONS
_NODES = 32


def hubble_rate(c: Mapping[str, float], z: Array) -> Array:
    """H(z) / c in 1/Mpc, for a cosmology with `h`, `ommh2`, `mnu`, `nnu`, `w0` and `wa`."""
    at_rest, massless = c["mnu"] / NEUTRINO_MASS_PER_DENSITY, c["nnu"] * _PER_NEUTRINO

    def matter_and_radiation(x: Array | float) -> Array:
        # This blend of the two limits is the fit of Komatsu et al. 2011 (ApJS 192, 18).
        neutrinos = (at_rest**1.83 + (massless * x) ** 1.83) ** (1 / 1.83)
        return np.asarray((c["ommh2"] - at_rest + neutrinos + _PHOTONS * x) * x**3)

    dark_energy = (1 + z) ** (3 * (1 + c["w0"] + c["wa"])) * np.exp(-3 * c["wa"] * z / (1 + z))
    dark_energy *= c["h"] ** 2 - matter_and_radiation(1.0)
    return np.sqrt(matter_and_radiation(1 + z) + dark_energy) / HUBBLE_DISTANCE


def distance_function(z: Array) -> Callable[[Mapping[str, float]], Array]:
    """From a cosmology to the comoving distances in Mpc at `z`, by a Chebyshev series in ln(1 + z)."""
    half, x = np.log1p(z.max()) / 2, chebyshev.chebpts1(_NODES)
    nodes = np.expm1(half * (x + 1))
    integral = chebyshev.chebint(
        np.linalg.inv(chebyshev.chebvander(x, _NODES - 1)), lbnd=-1, scl=half
    )
    weights = chebyshev.chebvander(np.log1p(z) / half - 1, _NODES) @ integral * (1 + nodes)
    return lambda c: weights @ (1 / hubble_rate(c, nodes))
