"""Observables that integrate over all k, and so lean on the spectrum's tails."""

from abc import abstractmethod
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.observable import FIELDS, Observable
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.theory.tails import Tails
from emulib.data.outputs import shared_axes
from emulib.errors import DomainError
from emulib.numerics.arrays import Array

TAIL_TOLERANCE = 0.005
NEIGHBOURS = np.array([1, 0.8, 1.25])
"""Multiples of a scale. Near a zero crossing, an error is compared with the largest value there."""
ALL_K = np.geomspace(1e-5, 1e4, 1081)
"""Wide enough for any integral, and dense enough for the baryon wiggles."""


@attrs.frozen
class Integral(Observable):
    """An observable that is refused where its `tail_error` is over 0.5%, unless `extrapolate`.

    A subclass gives `integrate` and `scale` in the place of `evaluate`.
    """

    @abstractmethod
    def integrate(self, cosmology: dict[str, Any]) -> tuple[Array, Array]:
        """The result and its `tail_error`, each with the scale as the last axis."""

    @property
    @abstractmethod
    def scale(self) -> tuple[str, Array]:
        """The name and the values of the last axis, such as ell or r."""

    def tail_error(self, **cosmology: Any) -> Array:
        """How far each value would move if the tails were off by what `power_error` allows them.

        Parameters
        ----------
        **cosmology
            As for a call.

        Returns
        -------
        ndarray
            Fractions of the result, in its shape.
        """
        return self.each(lambda one: self.integrate(one)[1], cosmology, self.shape)

    def evaluate(self, cosmology: dict[str, Any]) -> Array:
        values, error = self.integrate(cosmology)
        if self.extrapolate:
            return values
        if error.max() > TAIL_TOLERANCE:
            name, scales = self.scale
            worst = scales.flat[error.argmax() % scales.size]
            raise leaning(self.model, name, worst, error.max())
        return values

    def with_tails(
        self,
        k: Array,
        z: Array,
        cosmology: dict[str, Any],
        field: str = "nonlinear",
        h_units: bool = False,
    ) -> tuple[Array, Array]:
        """The spectrum, (z, k), at ascending k, and the fractional error of its tails, (k,)."""
        power = self.falling_spectrum(k, z, cosmology, field, h_units=h_units)
        if not isinstance(self.model, MatterPower):
            return power, np.zeros(len(k))

        name = FIELDS[field]
        if name == "power" and "logT_AGN" in cosmology and self.model.has("power_feedback"):
            name = "power_feedback"
        output = self.model.output(name)
        h_power = h_units - (output.axes[1].units == "h/Mpc")
        if h_power:
            k = k * self.model.derived(**cosmology)["h"] ** h_power
        return power, Tails(self.model.space, output, smooth=True).error(np.log(k))


def leaning(model: MatterPower, name: str, scale: float, error: float) -> DomainError:
    """The refusal of a result whose tails may be off by the fraction `error` at a scale."""
    return DomainError(
        f"at {name}={scale:.6g} the result leans on the tails outside "
        f"{shared_axes(model.outputs)['k']}, {model.trained_range}, and may be off by {error:.2%}, "
        f"which is over {TAIL_TOLERANCE:.1%}; leave such scales out, or accept that with "
        "extrapolate=True"
    )


def against_neighbours(values: Array, error: Array) -> tuple[Array, Array]:
    """A result and its fractional error, from both at each scale's `NEIGHBOURS`, (..., 3, n)."""
    return values[..., 0, :], np.abs(error[..., 0, :]) / np.abs(values).max(axis=-2)
