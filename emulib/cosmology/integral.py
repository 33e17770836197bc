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
"""A correlation function crosses zero, so an error is compared with its largest size at these multiples of a scale."""


@attrs.frozen
class Integral(Observable):
    """Refuses a result whose `tail_error` is over 0.5%, unless `extrapolate` is set."""

    @abstractmethod
    def integrate(self, cosmology: dict[str, float]) -> tuple[Array, Array]:
        """The result and its `tail_error`, each with the scale (ell, theta or r) as the last axis."""

    @property
    @abstractmethod
    def scale(self) -> tuple[str, Array]:
        """The name and the values of the last axis."""

    def tail_error(self, **cosmology: Any) -> Array:
        """The fraction by which each value would move if the tails were off by what `power_error` allows them."""
        return self.over(lambda one: self.integrate(one)[1], cosmology)

    def evaluate(self, cosmology: dict[str, float]) -> Array:
        values, error = self.integrate(cosmology)
        if not self.extrapolate and error.max() > TAIL_TOLERANCE:
            name, scales = self.scale
            worst = scales.flat[error.argmax() % scales.size]
            trained = shared_axes(self.model.outputs)["k"]
            raise DomainError(
                f"at {name}={worst:.6g} the result leans on the tails outside {trained}, "
                f"{self.model.trained_range}, and may be off by {error.max():.2%}, which is over "
                f"{TAIL_TOLERANCE:.1%}; leave such scales out, or accept that with "
                "extrapolate=True"
            )
        return values

    def with_tails(
        self,
        k: Array,
        z: Array,
        cosmology: dict[str, float],
        field: str = "nonlinear",
        h_units: bool = False,
    ) -> tuple[Array, Array]:
        """The spectrum, (z, k), at ascending k that reach far, and the fractional error of its tails, (k,)."""
        power = self.spectrum(k, z, cosmology, field, extrapolate=True, h_units=h_units)
        if isinstance(self.model, MatterPower):
            feedback = (
                field == "nonlinear"
                and "logT_AGN" in cosmology
                and self.model.has("power_feedback")
            )
            output = self.model.output("power_feedback" if feedback else FIELDS[field])
            if h_power := h_units - (output.axes[1].units == "h/Mpc"):
                k = k * self.spelled_out(cosmology, ["h"])["h"] ** h_power
            return power, Tails(self.model.space, output, smooth=True).error(k)
        if (power[:, -1] >= power[:, -2]).any():
            raise DomainError(
                f"the spectrum of the {type(self.model).__name__} must keep falling up to "
                f"k={k[-1]:g}, and does not; CAMB's interpolator needs extrap_kmax for that"
            )
        return power, np.zeros(len(k))


def against_neighbours(values: Array, error: Array) -> tuple[Array, Array]:
    """A result and its fractional error, from values and errors at the `NEIGHBOURS` of each scale, (..., 3, n)."""
    return values[..., 0, :], np.abs(error[..., 0, :]) / np.abs(values).max(axis=-2)
