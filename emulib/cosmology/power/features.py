"""Inputs and a baseline from linear theory, with which few runs go much further."""

from collections.abc import Iterable, Mapping, Sequence

import attrs
import numpy as np

from emulib.arrays import Array, ArrayFunction
from emulib.cosmology.parameters import NEUTRINO_MASS_PER_DENSITY
from emulib.cosmology.power.layout import SPECTRA
from emulib.cosmology.theory import linear_theory
from emulib.cosmology.theory.growth import density_fractions
from emulib.cosmology.theory.linear_theory import cosmologies, has_linear_theory
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulators.features import Features
from emulib.errors import SettingError
from emulib.jit import splines
from emulib.jit.formulas import formula
from emulib.jit.namespace import xp

_STEP_IN_LN_K = 0.3
_EVOLVING = ("ln sigma8", "ln D/a", "f", "Omega_m", "w")
_NON_LINEAR_K = np.array([0.5])
"""In 1/Mpc: near where a spectrum turns non-linear."""


def _amplitude(c: Mapping[str, Array], z: Array, lean: bool) -> tuple[Array, Array, Array, Array]:
    """D and f at z; ln As; and ln of the variance in 8 Mpc/h for As D^2 = 1."""
    D, f = linear_theory.growth(c, xp.concatenate([z, np.zeros(1)]), lean)
    log_variance = xp.log(linear_theory.variance(c, 8 / c["h"], lean))
    log_As = xp.log(c["As"]) if "As" in c else 2 * xp.log(c["sigma8"] / D[:, -1]) - log_variance
    return D[:, :-1], f[:, :-1], log_As[:, None], log_variance[:, None]


def with_theory(
    plain: ArrayFunction,
    space: ParameterSpace,
    constant: Sequence[str],
    evolving: Sequence[str],
    z: Array,
    lean: bool = False,
) -> ArrayFunction:
    """The `plain` inputs, (n, m, inputs), followed by some quantities of linear theory, by name.

    The `evolving` ones are at redshifts `z`: one for each of the m rows, or all in a single row.
    """

    def inputs(points: Array) -> Array:
        c, first = cosmologies(space, points), plain(points)
        D, f, log_As, log_variance = _amplitude(c, z, lean)
        theory = {
            "(ln ommh2)": xp.log(c["ommh2"])[:, None],
            "f_baryon": (c["ombh2"] / c["ommh2"])[:, None],
            "f_nu": (c["mnu"] / NEUTRINO_MASS_PER_DENSITY / c["ommh2"])[:, None],
            "ln sigma8": 0.5 * (log_As + log_variance) + xp.log(D),
            "ln D/a": xp.log(D * (1 + z)),
            "f": f,
            "Omega_m": density_fractions(linear_theory.flat(c), 1 / (1 + z))[0],
            "w": c["w0"][:, None] + c["wa"][:, None] * z / (1 + z),
        }
        if "ln P_linear" in evolving:
            shape = linear_theory.log_no_wiggle(c, _NON_LINEAR_K)
            theory["ln P_linear"] = log_As + 2 * xp.log(D) + shape
        fixed = _stacked([theory[name] for name in constant], first.shape[:2])
        moving = _stacked([theory[name] for name in evolving], (len(points), len(z)))
        return xp.concatenate([first, fixed, moving.reshape(*first.shape[:2], -1)], axis=2)

    return inputs


def _constant(space: ParameterSpace) -> list[str]:
    return ["f_baryon", "f_nu"] + ([] if "ommh2" in space else ["(ln ommh2)"])


def _from_theory(output: Output) -> bool:
    """Whether linear theory gives an estimate of an output."""
    dims = {"As": (), "sigma8": (), "sigma8_z": ("z",), "fsigma8": ("z",)}
    dims |= dict.fromkeys(SPECTRA, ("z", "k"))
    return bool(output.log) and dims.get(output.name) == output.dims


def _as_redshifts(values: Iterable[float]) -> tuple[float, ...]:
    return tuple(map(float, values))


@attrs.frozen
class PhysicalFeatures(Features):
    """Inputs and a baseline from linear theory, for spectra, As, sigma8 and f sigma8.

    Beside the parameters, the learner sees the baryon and neutrino fractions and, at each
    redshift, the linear amplitude, the growth factor and rate, Omega_m and w. The baseline is the
    linear spectrum without wiggles, or that spectrum's As, sigma8 or f sigma8. Other outputs get
    the plain parameters alone. The space must set an amplitude, the densities, h, ns, nrun, w0,
    wa, mnu and nnu.

    Parameters
    ----------
    log : sequence of str
        Parameters to take as their logarithms.
    redshifts : sequence of float
        Where one learner serves every z, the redshifts of its inputs; by default 0 alone. Giving
        them also works out the theory on fewer nodes, which is quicker and as useful.
    """

    name = "physical"
    redshifts: tuple[float, ...] = attrs.field(default=(), converter=_as_redshifts)

    @formula
    def inputs(
        self, space: ParameterSpace, output: Output, along: Axis | None, at: Array
    ) -> ArrayFunction:
        plain = Features.inputs(self, space, output, along, at)
        if not _from_theory(output):
            return plain
        if not has_linear_theory(space) or (along is not None and along.name != "z"):
            raise SettingError(
                "PhysicalFeatures needs along='z' or none, an amplitude, and "
                f"{', '.join(linear_theory.NEEDED)}"
            )
        z = np.array(self.redshifts) if along is None and self.redshifts else at
        return with_theory(plain, space, _constant(space), _EVOLVING, z, bool(self.redshifts))

    def names(self, space: ParameterSpace, output: Output, along: Axis | None) -> list[str]:
        names = Features.names(self, space, output, along)
        if not _from_theory(output):
            return names
        redshifts = [f"{z:.2g}" for z in self.redshifts or [0]] if along is None else ["z"]
        return (
            names + _constant(space) + [f"({name} at {z})" for z in redshifts for name in _EVOLVING]
        )

    @formula
    def baseline(
        self, space: ParameterSpace, output: Output, points: Array, axes: Mapping[str, Array]
    ) -> Array | None:
        if not _from_theory(output):
            return None
        c = cosmologies(space, points)
        z = axes.get("z", np.zeros(1))
        D, f, log_As, log_variance = _amplitude(c, z, bool(self.redshifts))
        if output.name not in SPECTRA:
            log_sigma8 = 0.5 * (log_As + log_variance) + xp.log(D)
            logs = {"As": log_As, "fsigma8": log_sigma8 + xp.log(f)}.get(output.name, log_sigma8)
            return logs if output.axes else logs[:, 0]
        h = c["h"][:, None]
        unit = h if output.axes[1].units == "h/Mpc" else 1.0
        if self.redshifts:
            shape = _sketched_shape(c, unit, output.axes[1], axes["k"])
        else:
            shape = linear_theory.log_no_wiggle(c, axes["k"] * unit)
        amplitude = log_As + 2 * xp.log(D) + (3 * xp.log(h) if output.units == "(Mpc/h)^3" else 0)
        return amplitude[:, :, None] + shape[:, None]


def _sketched_shape(c: Mapping[str, Array], unit: Array | float, axis: Axis, k: Array) -> Array:
    """A B-spline whose coefficients are `log_no_wiggle` at a few even steps in ln(k / unit).

    A baseline need only be smooth and near, and this one is cheap at many k.
    """
    low, high = np.log(axis.values[[0, -1]]) / _STEP_IN_LN_K
    knots = _STEP_IN_LN_K * np.arange(np.floor(low) - 1, np.floor(high) + 3)
    coefficients = linear_theory.log_no_wiggle(c, np.exp(knots) * unit)
    breaks, pieces = splines.even_cubic(knots[1:-1])
    return splines.along(breaks[:-1], pieces[:, :, :-1], coefficients, 1, xp.log(k))


def _stacked(columns: list[Array], shape: tuple[int, ...]) -> Array:
    return xp.stack([xp.broadcast_to(column, shape) for column in columns], axis=2)
