"""A spectrum at given k and z, in the caller's units: all that can be worked out before the cosmology."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from emulib.cosmology.theory.tails import Tails
from emulib.data.outputs import Output
from emulib.emulator import Emulator
from emulib.errors import DomainError, UnsupportedError
from emulib.numerics.arrays import Array, ArrayFunction, RowFunction, show, slack
from emulib.numerics.blocks import in_blocks


class Request:
    """Checks k and z once. `power` and `error` then take checked points, and the values that hold their h.

    Where the caller's unit of k is not the dataset's, each cosmology has its own k in the dataset's
    unit, and every call needs `check` first.
    """

    def __init__(
        self, model: Emulator, output: Output, k: Array, z: Array, h_units: bool, extrapolate: bool
    ) -> None:
        self.model, self.output, self.h_units = model, output, h_units
        self.shape, self.k, self.z = z.shape + k.shape, k.flatten(), z.flatten()
        z_axis, k_axis = output.axes
        # The dataset's k is the caller's times h^k_power, and the caller's P is the dataset's times
        # h^p_power.
        self.k_power = int(h_units) - (k_axis.units == "h/Mpc")
        self.p_power = 3 * (int(h_units) - (output.units == "(Mpc/h)^3"))
        self.limits = slack(k_axis.values[0], k_axis.values[-1])
        z_axis.check(self.z, model.trained_range)
        if (wrong := self.k[~((self.k > 0) & (self.k < np.inf))]).size:
            raise DomainError(f"k={wrong[0]:.6g} is not a positive number")
        if (self.k_power or self.p_power) and "h" not in model.space and "H0" not in model.space:
            raise UnsupportedError(
                f"{model.label} can't convert units, as its dataset did not state h; its k is in "
                f"{k_axis.units} and its P in {output.units}, so pass h_units={not h_units}"
            )
        self.tails = None
        if not self.k.size or not self.z.size:
            self.k_power = self.p_power = 0
        else:
            self.span = float(self.k.min()), float(self.k.max())
            if extrapolate and (
                self.k_power or self.span[0] < self.limits[0] or self.span[1] > self.limits[1]
            ):
                self.tails = Tails(
                    model.space, output, all(learner.smooth for learner in model.learners())
                )
            if not self.k_power and not self.tails:
                self._check_k(1.0, 1.0)
        self.as_stored = not (self.k_power or self.p_power or self.tails)

    @functools.cached_property
    def _function(self) -> ArrayFunction:
        return self.model.function(
            self.output, {"z": self.z, "k": self.tails.inner(self.k) if self.tails else self.k}
        )

    @functools.cached_property
    def point_function(self) -> RowFunction:
        return self.model.point_function(self.output, {"z": self.z, "k": self.k})

    @functools.cached_property
    def _moving(self) -> Callable[[Array, Array], Array]:
        return self.model.moving_function(self.output, {"z": self.z})

    @functools.cached_property
    def _converted_in_blocks(self) -> Callable[..., Array]:
        threads = all(learner.reentrant for learner in self.model.learners())
        return in_blocks(self._converted, (self.z.size, self.k.size), threads=threads)

    def _check_k(self, *factors: float) -> None:
        """Refuse, in the caller's unit, a k that the least or the greatest factor takes out of the dataset's range."""
        for k, factor in zip(self.span, factors, strict=True):
            if not self.limits[0] <= k * factor <= self.limits[1]:
                low, high = self.output.axes[1].values[[0, -1]] / factor
                at = f" at h={factor**self.k_power:.6g}" if self.k_power else ""
                raise DomainError(
                    f"k={show(k, low, high)} is outside {low:.6g} to {high:.6g} "
                    f"{'h/Mpc' if self.h_units else '1/Mpc'}{at}, {self.model.trained_range}; "
                    "extrapolate=True adds tails"
                )

    @functools.cached_property
    def slope_function(self) -> Callable[[Array, Array], Array]:
        return self.model.slope_function(self.output, {"z": self.z, "k": self.k})

    def _h(self, points: Array, values: Mapping[str, Any]) -> Array:
        return np.full(len(points), values.get("h", 1.0))

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse a k that the h of some cosmology takes out of range."""
        if self.k_power and not self.tails:
            factors = np.asarray(values["h"], float) ** self.k_power
            self._check_k(factors.min(), factors.max())

    def converted(self, point: Sequence[float], h: float) -> Array:
        """The spectrum of one cosmology, shaped `shape`, where it is not `as_stored`."""
        if self.k_power and not self.tails:
            self._check_k(h**self.k_power, h**self.k_power)
        return self._converted(np.array((point,), float), np.array((h,), float)).reshape(self.shape)

    def power(self, points: Array, values: Mapping[str, Any]) -> Array:
        """(n, z, k)."""
        if self.as_stored:
            return self._function(points)
        return self._converted_in_blocks(points, self._h(points, values))

    def _converted(self, points: Array, h: Array) -> Array:
        k = h[:, None] ** self.k_power * self.k if self.k_power else self.k
        power = (
            self._moving(points, self.tails.inner(k) if self.tails else k)
            if self.k_power
            else self._function(points)
        )
        if self.tails:
            power = self.tails.extend(power, k, points)
        return power * h[:, None, None] ** self.p_power if self.p_power else power

    def error(self, points: Array, values: Mapping[str, Any]) -> Array:
        """The 1-sigma error as a fraction of P, (n, z, k)."""
        return in_blocks(self._error, (self.z.size, self.k.size))(
            points, self._h(points, values) ** self.k_power
        )

    def _error(self, points: Array, factors: Array) -> Array:
        k = np.outer(factors, self.k) if self.k_power else self.k
        error = self.model.sigma(self.output, points, {"z": self.z, "k": k})
        return np.hypot(error, self.tails.error(k)[..., None, :]) if self.tails else error
