"""Continues a spectrum past a model's last redshift, by the evolution of a shipped model's."""

import contextlib
import math
import warnings

import numpy as np

from emulib.arrays import Array
from emulib.errors import DomainError
from emulib.interfaces import grids, recipes
from emulib.interfaces.coverage import Universe

EARLIEST = 82.0
"""The last redshift of a table. CCL's own growth factor takes over there."""
_STEP = 0.08
"""In ln(1 + z)."""
_EARLY_ENOUGH = 4.0
"""Few galaxies lie past this redshift, and the lensing of the CMB from there is nearly linear."""
_CENTRE = {"Omega_m": 0.31, "Omega_b": 0.049, "h": 0.68, "ns": 0.965, "w0": -1.0, "wa": 0.0}
_CENTRE |= {"mnu": 0.06, "nnu": 3.044, "omk": 0.0, "logT_AGN": 7.8, "A_baryon": 3.13}
"""A cosmology well inside the domain of each shipped model."""


def continued(
    universe: Universe, kind: grids.Kind, k: Array, z: Array, power: Array
) -> tuple[Array, Array]:
    """The ascending redshifts `z` and the table P(z, k), both extended to `EARLIEST`.

    The last row is multiplied by the growth, at each k, of the shipped model with the same recipe,
    or else of `hmcode`. If that does not cover the cosmology, it takes the first that it does cover
    on the way to a standard one: so early, the growth hardly depends on it.
    """
    steps = math.ceil(math.log((1 + EARLIEST) / (1 + z[-1])) / _STEP - 0.5)
    if steps < 1:
        return z, power
    guide = grids.matter_power(recipes.model_for(recipes.recipe(universe.model)))
    if z[-1] < _EARLY_ENOUGH:
        warnings.warn(
            f"{universe.model.label} ends at z={z[-1]:g}, and CCL can't refuse a higher z; P there "
            f"evolves as that of {guide.label}",
            stacklevel=2,
        )
    early = np.geomspace(1 + z[-1], 1 + EARLIEST, steps + 1) - 1
    own = universe.background.cosmology
    amplitude = {"sigma8": 0.81} if "sigma8" in own else {"As": 2.1e-9}
    centre = {name: v for name, v in _CENTRE.items() if name in guide.space} | amplitude
    if "logT_AGN" not in own:
        centre.pop("logT_AGN", None)
    for share in np.linspace(0, 1, 11):
        cosmology = {name: share * v + (1 - share) * own.get(name, v) for name, v in centre.items()}
        with contextlib.suppress(DomainError):
            growth = grids.spectrum(guide, kind, k, early, cosmology, extrapolate=True)
            break
    return np.append(z, early[1:]), np.vstack([power, power[-1] * growth[1:] / growth[0]])
