"""Inputs in which the ratio of a simulated spectrum to a halo model's is simple."""

import attrs

from emulib.arrays import Array, ArrayFunction
from emulib.cosmology.parameters import spellings
from emulib.cosmology.power.features import with_theory
from emulib.cosmology.power.layout import SPECTRA
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulators.features import Features
from emulib.jit.formulas import formula

_REPLACED = [name for group in ("ommh2", "ombh2", "As", "mnu") for name in spellings(group)]
_CONSTANT = ("(ln ommh2)", "f_baryon", "f_nu")
_EVOLVING = ("ln P_linear", "Omega_m", "ln D/a", "w")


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
        others = Features.names(self, space, _without_replaced(output, along), along)
        return [*others, *_CONSTANT, *(f"({name} at z)" for name in _EVOLVING)]

    @formula
    def inputs(
        self, space: ParameterSpace, output: Output, along: Axis | None, at: Array
    ) -> ArrayFunction:
        if output.name not in SPECTRA:
            return Features.inputs(self, space, output, along, at)
        others = Features.inputs(self, space, _without_replaced(output, along), along, at)
        return with_theory(others, space, _CONSTANT, _EVOLVING, at)


def _without_replaced(output: Output, along: Axis | None) -> Output:
    """The output, as if it ignored the parameters that linear theory stands for."""
    dark_energy = ["w0"] if along is None else ["w0", "wa"]
    return attrs.evolve(output, ignores=(*output.ignores, *_REPLACED, *dark_energy))
