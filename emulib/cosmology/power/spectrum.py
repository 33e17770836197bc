"""A model's spectrum in the caller's units, with its tails and its error."""

from collections import Counter
from typing import Any

import numpy as np

from emulib.arrays import Array, show, slack
from emulib.calls.signature import Signature
from emulib.calls.validator import Values
from emulib.cosmology.power.layout import WEYL
from emulib.cosmology.theory.tails import Tails
from emulib.data.arguments import flag
from emulib.data.outputs import Output
from emulib.errors import DomainError, UnsupportedError
from emulib.jit.guards import guard, with_nan
from emulib.jit.namespace import xp

_POSITIVE = (1e-300, 1e300)


class Spectrum:
    """One of a model's outputs over (z, k), as the caller asked for it.

    `power` and `error` take checked points (n, len(space)), the parameters' `values` by name, and
    flat z and k. With `field`, another linear spectrum, the output is multiplied by the ratio of
    that to `power_linear`. `exponents` has that of each output in the product.
    """

    def __init__(
        self, model: Any, name: str, h_units: bool, extrapolate: bool, field: str | None = None
    ) -> None:
        self.model, self.output = model, model.output(name)
        self.exponents = Counter({name: 1})
        if field is not None:
            self.exponents.update({field: 1, "power_linear": -1})
        for factor in self.exponents:
            _check_alike(model.output(factor), self.output, model.label)
        self.h_units = flag("h_units", h_units)
        self.k_units = "h/Mpc" if self.h_units else "1/Mpc"
        self.z_axis, self.k_axis = self.output.axes
        # The dataset's k is the caller's times h^k_power, and the caller's P is the dataset's times
        # h^p_power.
        self.k_power = self.h_units - (self.k_axis.units == "h/Mpc")
        self.p_power = 3 * (self.h_units - (self.output.units == "(Mpc/h)^3"))
        if (self.k_power or self.p_power) and "h" not in model.space and "H0" not in model.space:
            raise UnsupportedError(
                f"{model.label} can't convert units, as its dataset did not state h; its k is in "
                f"{self.k_axis.units} and its P in {self.output.units}, so pass "
                f"h_units={not self.h_units}"
            )
        self.tails = None
        if flag("extrapolate", extrapolate):
            smooth = all(learner.smooth for learner in model._learners())
            self.tails = Tails(model.space, self.output, smooth)

    def signature(self, given: tuple[str, ...], error: bool = False) -> Signature:
        """The call signature of `power` or of `error`, for parameters with these names."""
        formula = self.error if error else self.power
        way_out = f"convert it, or pass h_units={not self.h_units} if that suits it"
        validator = self.model._validator(given, self.output.ignores)
        return Signature(validator, formula, {"z": "1", "k": self.k_units}, way_out)

    def power(self, points: Array, values: Values, z: Array, k: Array) -> Array:
        """P, (n, z, k)."""
        z, ln_k = self._stored_axes(values, z, k)
        # With tails, the model predicts inside its range of k, and they go on from there.
        inner = ln_k if self.tails is None else self.tails.inner(ln_k)
        axes = {"z": z, "k": xp.exp(inner)}
        log_power = self.model._sum_of_targets(self.exponents, points, axes, values)
        if self.tails is not None:
            log_power = self.tails.extend(log_power, ln_k, points)
        if self.p_power:
            log_power = log_power + self.p_power * xp.log(values["h"])[:, None, None]
        return _with_nan_outside(xp.exp(log_power), z, ln_k)

    def error(self, points: Array, values: Values, z: Array, k: Array) -> Array:
        """The 1-sigma error as a fraction of P, (n, z, k)."""
        z, ln_k = self._stored_axes(values, z, k)
        error = self.model._sigma(self.output, points, {"z": z, "k": xp.exp(ln_k)})
        if self.tails is not None:
            error = xp.sqrt(error**2 + self.tails.error(ln_k)[..., None, :] ** 2)
        return _with_nan_outside(error, z, ln_k)

    def _stored_axes(self, values: Values, z: Array, k: Array) -> tuple[Array, Array]:
        """Checked z, and ln k in the dataset's unit: (m,), or (n, m) where that depends on h."""
        z = self.z_axis.check(z, self.model._trained_range)
        with np.errstate(all="ignore"):
            ln_k = xp.log(k)
        if self.k_power:
            ln_k = ln_k + self.k_power * xp.log(values["h"])[:, None]
        ends = self.k_axis.values[[0, -1]]

        def refusal(ln_k: Array, inside: Array) -> DomainError:
            place = tuple(np.argwhere(~inside)[0])
            asked = k[place[-1]]
            if not _POSITIVE[0] < asked < _POSITIVE[1]:
                return DomainError(f"k={asked:.6g} is not a positive number", "k")
            factor = np.exp(ln_k[place]) / asked
            low, high = ends / factor
            at = f" at h={factor**self.k_power:.6g}" if self.k_power else ""
            return DomainError(
                f"k={show(asked, low, high)} is outside {low:.6g} to {high:.6g} {self.k_units}"
                f"{at}, {self.model._trained_range}; extrapolate=True adds tails",
                "k",
            )

        lowest, highest = np.log(_POSITIVE if self.tails else slack(*ends))
        return z, guard(ln_k, lowest, highest, refusal)


def _check_alike(factor: Output, spectrum: Output, owner: str) -> None:
    """Refuse an output that a dataset gave in a form that can't be combined with `spectrum`."""
    units = spectrum.units
    if factor.name == WEYL:
        units = "1/Mpc" if units == "Mpc^3" else "1/Mpc, beside spectra in Mpc^3"
    if (factor.dims, factor.log, factor.units) != (spectrum.dims, True, units):
        raise UnsupportedError(
            f"{owner} can't use its {factor.name}, which must run over z and k, have the "
            f"attribute log=1, and be in {units}; mend the dataset, or ask for it with evaluate"
        )


def _with_nan_outside(result: Array, z: Array, k: Array) -> Array:
    """NaN wherever z or k is: that is how their checks refuse a value that JAX is tracing."""
    return with_nan(with_nan(result, z[:, None]), k[..., None, :])
