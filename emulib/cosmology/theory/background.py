"""The expansion of a flat universe with photons, massive neutrinos and w = w0 + wa (1 - a)."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from emulib.cosmology.parameters import LIGHTEST_HIERARCHY, STANDARD, neutrino_density
from emulib.numerics.arrays import Array

HUBBLE_DISTANCE = 2997.92458
"""c / (100 km/s/Mpc), in Mpc."""
_PHOTONS = 2.473e-5
"""Omega_gamma h^2 at 2.7255 K."""
_PER_NEUTRINO = 7 / 8 * (4 / 11) ** (4 / 3) * _PHOTONS
_NODES = 32


def hubble_rate(c: Mapping[str, Any], z: Array) -> Array:
    """H(z) / c in 1/Mpc, shaped as `z`.

    The cosmology has `h`, `ommh2`, `mnu`, `nnu`, `w0` and `wa`, and may have `mass_split`. The
    normal hierarchy counts as one massive neutrino at its lightest, and else as three equal ones.
    """
    split = c.get("mass_split", "equal")
    at_rest = neutrino_density(c["mnu"], c["nnu"], split)
    is_single = split == "single" or (split == "normal" and c["mnu"] <= LIGHTEST_HIERARCHY)
    massive = min(c["nnu"], STANDARD["nnu"] / 3 if is_single else STANDARD["nnu"])
    radiation = _PHOTONS + (c["nnu"] - massive) * _PER_NEUTRINO

    def matter_and_radiation(x: Array | float) -> Array:
        # This blend of the two limits is the fit of Komatsu et al. 2011 (ApJS 192, 18).
        neutrinos = (at_rest**1.83 + (massive * _PER_NEUTRINO * x) ** 1.83) ** (1 / 1.83)
        return np.asarray((c["ommh2"] - at_rest + neutrinos + radiation * x) * x**3)

    dark_energy = (1 + z) ** (3 * (1 + c["w0"] + c["wa"])) * np.exp(-3 * c["wa"] * z / (1 + z))
    dark_energy *= c["h"] ** 2 - matter_and_radiation(1.0)
    return np.sqrt(matter_and_radiation(1 + z) + dark_energy) / HUBBLE_DISTANCE


def distance_function(z: Array) -> Callable[[Mapping[str, Any]], Array]:
    """From a cosmology to the comoving distances in Mpc at `z`.

    It integrates a Chebyshev series in ln(1 + z), whose weights are worked out here, once.
    """
    half = np.log1p(z.max()) / 2
    x = chebyshev.chebpts1(_NODES)
    nodes = np.expm1(half * (x + 1))
    series = np.linalg.inv(chebyshev.chebvander(x, _NODES - 1))
    integral = chebyshev.chebint(series, lbnd=-1, scl=half)
    weights = chebyshev.chebvander(np.log1p(z) / half - 1, _NODES) @ integral * (1 + nodes)
    return lambda c: weights @ (1 / hubble_rate(c, nodes))
