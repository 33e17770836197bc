"""Inputs in which the ratio of a simulated spectrum to a halo model's is simple."""

import attrs
import numpy as np

from emulib.arrays import Array, ArrayFunction
from emulib.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY, spellings
from emulib.cosmology.power.layout import SPECTRA
from emulib.cosmology.theory import linear_theory
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulators.features import Features
from emulib.jit.formulas import formula
from emulib.jit.namespace import xp

_K = np.array([0.5])
"""In 1/Mpc: near where a spectrum turns non-linear."""
_REPLACED = [name for group in ("ommh2", "ombh2", "As", "mnu") for name in spellings(group)]
_NAMES = ["(ln ommh2)", "f_baryon", "f_nu", "(ln P_linear)", "Omega_m(z)", "(ln D/a)", "w(z)"]


@attrs.frozen
class RatioFeatures(Features):
    """For a spectrum: linear theory at each z, in place of the densities and the amplitude.

    The inputs are the matter density, the baryon and neutrino fractions, the linear spectrum's
    height, Omega_m, the growth factor and w, beside the other parameters. The space must be one
    that `has_linear_theory`.
    """

    name = "ratio"

    def names(self, space: ParameterSpace, output: Output, along: Axis | None) -> list[str]:
        if output.name not in SPECTRA:
            return Features.names(self, space, output, along)
        return [*Features.names(self, space, _without_replaced(output, along), along), *_NAMES]

    @formula
    def inputs(
        self, space: ParameterSpace, output: Output, along: Axis | None, at: Array
    ) -> ArrayFunction:
        if output.name not in SPECTRA:
            return Features.inputs(self, space, output, along, at)
        others = Features.inputs(self, space, _without_replaced(output, along), along, at)

        def inputs(points: Array) -> Array:
            columns = _from_theory(linear_theory.cosmologies(space, points), at)
            shape = (len(points), len(at))
            stacked = xp.stack([xp.broadcast_to(column, shape) for column in columns], axis=2)
            return xp.concatenate([others(points), stacked], axis=2)

        return inputs


def _without_replaced(output: Output, along: Axis | None) -> Output:
    """The output, as if it ignored the parameters that linear theory stands for."""
    dark_energy = ["w0"] if along is None else ["w0", "wa"]
    return attrs.evolve(output, ignores=(*output.ignores, *_REPLACED, *dark_energy))


def _from_theory(c: dict[str, Array], z: Array) -> list[Array]:
    """The inputs of `_NAMES`, each (n or 1, len(z) or 1)."""
    growth, _ = linear_theory.growth(c, xp.concatenate([z, np.zeros(1)]))
    if "As" in c:
        amplitude = c["As"]
    else:
        amplitude = (c["sigma8"] / growth[:, -1]) ** 2 / linear_theory.variance(c, 8 / c["h"])
    growth = growth[:, :-1]
    return [
        xp.log(c["ommh2"])[:, None],
        (c["ombh2"] / c["ommh2"])[:, None],
        (c["mnu"] / NEUTRINO_MASS_PER_DENSITY / c["ommh2"])[:, None],
        xp.log(amplitude[:, None] * growth**2) + linear_theory.log_no_wiggle(c, _K),
        linear_theory.matter_fraction(c, 1 / (1 + z)),
        xp.log(growth * (1 + z)),
        c["w0"][:, None] + c["wa"][:, None] * z / (1 + z),
    ]
