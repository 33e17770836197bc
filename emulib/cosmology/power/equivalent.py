"""For a base that holds `nnu` or `nrun` fixed: the nearest cosmology that it does know.

More radiation is nearly undone by raising every density with it, which changes all lengths by one
factor (Cyr-Racine, Ge and Knox 2022, PRL 128, 201301). A running is replaced by its tangent near
the scale where spectra turn non-linear.
"""

import math
from typing import Any

import numpy as np

from emulib.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY, neutrino_density, tolerance
from emulib.cosmology.power.layout import SPECTRA
from emulib.cosmology.theory.linear_theory import PIVOT, has_linear_theory
from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.emulator import Axes
from emulib.jit.namespace import xp

STRETCH, _RUNNING, _BOOST = "length ratio", "running left over", "ln As ratio"
"""Keys beside the parameters. No parameter's name has a space."""
_POWERS_OF_LENGTH = {"ommh2": -2, "omch2": -2, "ombh2": -2, "mnu": -2, "h": -1, "H0": -1}
_PER_NEUTRINO = 0.2271
"""The density of one relativistic neutrino, in that of the photons."""
_TANGENT = 0.22
"""In 1/Mpc: where the tangent to a running is taken."""
_NON_LINEAR_RESPONSE = 0.25
"""Collapse hands power down from larger scales, so only this share of a bend above them shows."""


def equivalent(
    values: dict[str, Any], stated: ParameterSpace, own: ParameterSpace
) -> dict[str, Any]:
    """A dataset's cosmology, in every spelling, as a model with the space `own` should take it."""
    changed = dict(values)
    if not has_linear_theory(own):
        return changed
    if _differs("nrun", stated, own):
        running, reach = values["nrun"] - own.fixed["nrun"], math.log(_TANGENT / PIVOT)
        changed["ns"] = values["ns"] + running * reach
        changed |= {_RUNNING: running, _BOOST: -0.5 * running * reach**2}
    if _differs("nnu", stated, own):
        radiation = (1 + _PER_NEUTRINO * values["nnu"]) / (1 + _PER_NEUTRINO * own.fixed["nnu"])
        stretch = changed[STRETCH] = xp.sqrt(radiation)
        changed |= {n: values[n] * stretch**p for n, p in _POWERS_OF_LENGTH.items() if n in values}
        changed[_BOOST] = changed.get(_BOOST, 0.0) + (changed["ns"] - 1) * xp.log(stretch)
    elif "nnu" in own.ranges and "mass_split" not in stated:
        # Its `mnu` stands for a density, which a low `nnu` would thin out in the model.
        kept = NEUTRINO_MASS_PER_DENSITY * neutrino_density(np.ones(1), values["nnu"], "equal")
        changed["mnu"] = values["mnu"] / kept
    if _BOOST in changed and "As" in values:
        changed["As"] = values["As"] * xp.exp(changed[_BOOST])
        changed["logA"] = values["logA"] + changed[_BOOST]
    return changed


def _differs(name: str, stated: ParameterSpace, own: ParameterSpace) -> bool:
    """Whether the model holds a parameter at a value that the dataset does not."""
    if name not in own.fixed or name not in stated:
        return False
    held = own.fixed[name]
    return name in stated.ranges or abs(stated.fixed[name] - held) > tolerance(name, held)


def remainder(values: dict[str, Any], output: Output, axes: Axes) -> Any:
    """What to add to the logarithm of an output of the `equivalent` cosmology."""
    if output.name == "As" and not output.axes:
        return -values.get(_BOOST, 0.0)
    if output.name not in SPECTRA or _RUNNING not in values or output.dims != ("z", "k"):
        return 0.0
    tangent = math.log(_TANGENT)
    if output.axes[1].units == "h/Mpc":
        tangent = tangent - xp.log(values["h"] * values.get(STRETCH, 1.0))[:, None]
    distance = xp.log(axes["k"]) - tangent
    if not output.name.startswith("power_linear"):
        distance = xp.minimum(distance, math.sqrt(_NON_LINEAR_RESPONSE) * distance)
    return (0.5 * values[_RUNNING][:, None] * distance**2)[:, None]
