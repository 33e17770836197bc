"""Inputs and a baseline from linear theory, with which few runs go much further."""

from collections.abc import Mapping

import attrs
import numpy as np

from emulib.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY
from emulib.cosmology.power.layout import SPECTRA
from emulib.cosmology.theory import linear_theory
from emulib.cosmology.theory.linear_theory import cosmologies, has_linear_theory
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulators.features import Features
from emulib.errors import SettingError
from emulib.numerics.arrays import Array, ArrayFunction
from emulib.numerics.foreign import formula
from emulib.numerics.namespace import xp


def _amplitude(c: Mapping[str, Array], z: Array) -> tuple[Array, Array, Array, Array]:
    """D and f at z; ln As; and ln of the variance in 8 Mpc/h for As D^2 = 1."""
    D, f = linear_theory.growth(c, xp.concatenate([z, np.zeros(1)]))
    log_variance = xp.log(linear_theory.variance(c, 8 / c["h"]))
    log_As = xp.log(c["As"]) if "As" in c else 2 * xp.log(c["sigma8"] / D[:, -1]) - log_variance
    return D[:, :-1], f[:, :-1], log_As[:, None], log_variance[:, None]


def _from_theory(output: Output) -> bool:
    """Whether linear theory gives an estimate of an output."""
    dims = dict.fromkeys(SPECTRA, ("z", "k")) | {
        "As": (),
        "sigma8": (),
        "sigma8_z": ("z",),
        "fsigma8": ("z",),
    }
    return output.log and dims.get(output.name) == output.dims


@attrs.frozen
class PhysicalFeatures(Features):
    """Beside the parameters: the linear spectrum's shape and amplitude and the growth at each z.

    The baseline is the linear spectrum without wiggles, or that spectrum's As, sigma8 or f sigma8.
    Other outputs get the plain parameters alone. The space must set an amplitude, the densities, h,
    ns, nrun, w0, wa, mnu and nnu.
    """

    name = "physical"

    @formula
    def inputs(
        self, space: ParameterSpace, output: Output, along: Axis | None, at: Array
    ) -> ArrayFunction:
        if not _from_theory(output):
            return Features.inputs(self, space, output, along, at)
        if not has_linear_theory(space) or (along is not None and along.name != "z"):
            raise SettingError(
                "PhysicalFeatures needs along='z' or none, an amplitude, and "
                f"{', '.join(linear_theory.NEEDED)}"
            )
        plain = Features.inputs(self, space, output, along, at)

        def evaluate(points: Array) -> Array:
            c = cosmologies(space, points)
            D, f, log_As, log_variance = _amplitude(c, at)
            constant = [c["ombh2"] / c["ommh2"], c["mnu"] / NEUTRINO_MASS_PER_DENSITY / c["ommh2"]]
            constant += [] if "ommh2" in space else [xp.log(c["ommh2"])]
            evolving = [
                0.5 * (log_As + log_variance) + xp.log(D),
                xp.log(D * (1 + at)),
                f,
                linear_theory.matter_fraction(c, 1 / (1 + at)),
                c["w0"][:, None] + c["wa"][:, None] * at / (1 + at),
            ]
            shape = (len(points), len(at))
            derived = [*(column[:, None] for column in constant), *evolving]
            stacked = xp.stack([xp.broadcast_to(column, shape) for column in derived], axis=2)
            return xp.concatenate([plain(points), stacked], axis=2)

        return evaluate

    @formula
    def baseline(
        self, space: ParameterSpace, output: Output, points: Array, axes: Mapping[str, Array]
    ) -> Array | None:
        if not _from_theory(output):
            return None
        c = cosmologies(space, points)
        D, f, log_As, log_variance = _amplitude(c, axes.get("z", np.zeros(1)))
        if output.name not in SPECTRA:
            log_sigma8 = 0.5 * (log_As + log_variance) + xp.log(D)
            logs = {"As": log_As, "fsigma8": log_sigma8 + xp.log(f)}.get(output.name, log_sigma8)
            return logs if output.axes else logs[:, 0]
        h = c["h"][:, None]
        shape = linear_theory.log_no_wiggle(
            c, axes["k"] * h if output.axes[1].units == "h/Mpc" else axes["k"]
        )
        amplitude = log_As + 2 * xp.log(D) + (3 * xp.log(h) if output.units == "(Mpc/h)^3" else 0)
        return amplitude[:, :, None] + shape[:, None]
