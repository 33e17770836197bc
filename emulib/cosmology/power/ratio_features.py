"""Inputs in which the ratio of a simulated spectrum to a halo model's is simple."""

import attrs
import numpy as np

from emulib.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY, spellings
from emulib.cosmology.power.layout import SPECTRA
from emulib.cosmology.theory import linear_theory
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulators.features import Features
from emulib.numerics.arrays import Array, ArrayFunction
from emulib.numerics.foreign import formula
from emulib.numerics.namespace import xp

_K = np.array([0.02, 0.1, 0.5, 3.0])
"""In 1/Mpc. The linear spectrum's slopes are taken between these, and its height at two."""
_REPLACED = [name for group in ("ommh2", "ombh2", "As", "mnu") for name in spellings(group)]
_NAMES = ["f_b", "f_nu", "slope 1", "slope 2", "slope 3"]
_NAMES += ["(ln P_L(0.1))", "(ln P_L(0.5))", "Omega_m(z)", "(ln D/a)"]


@attrs.frozen
class RatioFeatures(Features):
    """For a spectrum: linear theory at each z, in place of the densities and the amplitude.

    The inputs are the baryon and neutrino fractions, three slopes and two heights of the linear
    spectrum, Omega_m(z) and the growth factor, beside the other parameters. The space must be one
    that `has_linear_theory`.
    """

    name = "ratio"

    def names(self, space: ParameterSpace, output: Output, along: Axis | None) -> list[str]:
        if output.name not in SPECTRA:
            return Features.names(self, space, output, along)
        return [*Features.names(self, space, _without_replaced(output), along), *_NAMES]

    @formula
    def inputs(
        self, space: ParameterSpace, output: Output, along: Axis | None, at: Array
    ) -> ArrayFunction:
        if output.name not in SPECTRA:
            return Features.inputs(self, space, output, along, at)
        others = Features.inputs(self, space, _without_replaced(output), along, at)

        def inputs(points: Array) -> Array:
            columns = _from_theory(linear_theory.cosmologies(space, points), at)
            shape = (len(points), len(at))
            stacked = xp.stack([xp.broadcast_to(column, shape) for column in columns], axis=2)
            return xp.concatenate([others(points), stacked], axis=2)

        return inputs


def _without_replaced(output: Output) -> Output:
    return attrs.evolve(output, ignores=(*output.ignores, *_REPLACED))


def _from_theory(c: dict[str, Array], z: Array) -> list[Array]:
    """The inputs of `_NAMES`, each (n or 1, len(z) or 1)."""
    growth, _ = linear_theory.growth(c, xp.concatenate([z, np.zeros(1)]))
    if "As" in c:
        amplitude = c["As"]
    else:
        amplitude = (c["sigma8"] / growth[:, -1]) ** 2 / linear_theory.variance(c, 8 / c["h"])
    growth = growth[:, :-1]
    log_amplitude = xp.log(amplitude[:, None] * growth**2)
    shape = linear_theory.log_no_wiggle(c, _K)
    slopes = (shape[:, 1:] - shape[:, :-1]) / np.diff(np.log(_K))
    return [
        (c["ombh2"] / c["ommh2"])[:, None],
        (c["mnu"] / NEUTRINO_MASS_PER_DENSITY / c["ommh2"])[:, None],
        *(slopes[:, i : i + 1] for i in range(len(_K) - 1)),
        log_amplitude + shape[:, 1:2],
        log_amplitude + shape[:, 2:3],
        linear_theory.matter_fraction(c, 1 / (1 + z)),
        xp.log(growth * (1 + z)),
    ]
