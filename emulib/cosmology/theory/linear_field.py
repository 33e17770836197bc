"""A linear spectrum on a grid, with the variances that Halofit and HMcode take from it."""

import functools
from collections.abc import Callable, Mapping

import attrs
import numpy as np

from emulib.arrays import Array, ArrayFunction
from emulib.cosmology.theory.linear_theory import log_no_wiggle
from emulib.jit import splines
from emulib.jit.namespace import xp

LN_R = np.arange(-8.8, 6.5, 0.2)
"""The radii of the variances, stretched as the wavenumbers are: 1.5e-4 to 600 Mpc."""
_PAST_THE_NODES = 0.3 * np.arange(1, 31)
_JEANS, _FADING_OF_THE_TILT = 2.85e-6, 0.7
"""How ln P goes on past the data, by a fit to CAMB from 50 to 100/Mpc. The first is in Mpc^2."""


@attrs.frozen(eq=False)
class LinearField:
    """The linear spectrum of n cosmologies at m redshifts. Each has its own wavenumbers.

    Parameters
    ----------
    cosmology : dict
        Flat arrays of length n or 1, in every spelling. `f_nu` is the neutrinos' share of the
        matter, and `massive` their number.
    z : (m,) array
    nodes : array
        ln of the wavenumbers in 1/Mpc, before each cosmology's `shift` is added.
    shift : (n, 1) array
    log_power : callable
        From k (n, j) in 1/Mpc, up to `last_k`, to ln P (n, m, j) in Mpc^3.
    last_k : float
    """

    cosmology: Mapping[str, Array]
    z: Array
    nodes: Array
    shift: Array
    log_power: ArrayFunction
    last_k: float

    def __getitem__(self, name: str) -> Array:
        """A parameter, (n or 1, 1, 1)."""
        return self.cosmology[name][:, None, None]

    @property
    def grid(self) -> Array:
        """The nodes, and more for the variances of the smallest spheres."""
        return np.append(self.nodes, self.nodes[-1] + _PAST_THE_NODES)

    @property
    def ln_h_shift(self) -> Array:
        """Add this, (n, 1, 1), to the grid for ln k in h/Mpc; subtract it from `LN_R` for Mpc/h."""
        return self.shift[:, None] - xp.log(self["h"])

    def no_wiggle(self, ln_k: Array) -> Array:
        """ln P without baryon wiggles, to within a constant, (n, 1, j)."""
        return log_no_wiggle({**self.cosmology, "nnu": np.full(1, 3.0)}, xp.exp(ln_k))[:, None]

    def log_delta2(self, end: Array, step: float) -> Array:
        """ln(k^3 P / 2 pi^2) on the grid, (n, m, grid).

        CAMB makes it a power law past ln k = `end`, (n or 1, 1), with the slope of the last `step`.
        Between `last_k` and there, it follows the spectrum without wiggles, less the baryons'
        pressure.
        """
        ln_k, last = self.grid + self.shift, np.log(self.last_k)
        end = xp.broadcast_to(end, self.shift.shape)
        ends = 0 * end + np.array([last - 1, last])
        at = xp.concatenate([xp.minimum(ln_k, end), end - step, ends], axis=1)
        held = xp.minimum(at, last)
        cooling = xp.maximum(1.03 - 0.03 * (1 + self.z[:, None]) ** 0.65, 0.0)
        pressure = _JEANS * self["ombh2"] / self["ommh2"] ** 2 * cooling

        def rough(ln_k: Array) -> Array:
            loss = pressure * xp.exp(2 * ln_k)[:, None]
            return self.no_wiggle(ln_k) - loss / (1 + 0.3 * loss)

        rest = self.log_power(xp.exp(held)) - rough(held)
        tilt = _FADING_OF_THE_TILT * (rest[:, :, -1:] - rest[:, :, -2:-1])
        logs = (rest + rough(at) + tilt * (at - held)[:, None])[:, :, :-2]
        slope = (logs[:, :, -2:-1] - logs[:, :, -1:]) / step
        logs = logs[:, :, :-1] + slope * xp.maximum(ln_k - end, 0.0)[:, None]
        return logs + (3 * ln_k - np.log(2 * np.pi**2))[:, None]

    def variances(self, delta2: Array, window: Callable[[Array], Array]) -> Array:
        """ln sigma^2 at `LN_R`, and its first two derivatives in ln R: (n, m, 3, radii).

        `window` is W^2 as a function of k R.
        """
        moments = (delta2 @ _weights(self.grid.tobytes(), window)).reshape(*delta2.shape[:2], 3, -1)
        variance, first = moments[:, :, 0], moments[:, :, 1] / moments[:, :, 0]
        return xp.stack([xp.log(variance), first, moments[:, :, 2] / variance - first**2], axis=2)


def at_radius(variances: Array, ln_r: Array) -> Array:
    """`LinearField.variances`, (n, m, 3), at one stretched ln R for each row, (n, m or 1, 1)."""
    n, m = variances.shape[:2]
    places = xp.broadcast_to(ln_r, (n, m, 1)).reshape(-1, 1)
    return splines.cubic(LN_R, variances.reshape(n * m, 3, -1), 2, places).reshape(n, m, 3)


def radius_of(variances: Array, level: Array | float) -> Array:
    """The stretched ln R, (n, m, 1), at which ln sigma^2 falls to `level`, held within `LN_R`."""
    excess = variances[:, :, 0] - level
    shares = xp.clip(excess[:, :, :-1] / (excess[:, :, :-1] - excess[:, :, 1:]), 0.0, 1.0)
    guess = LN_R[0] + shares @ np.diff(LN_R)[:, None]
    found = at_radius(variances, guess)
    return xp.clip(guess - (found[:, :, :1] - level) / found[:, :, 1:2], LN_R[0], LN_R[-1])


def gaussian(x: Array) -> Array:
    """The square of the Gaussian window."""
    return np.exp(-x * x)


def top_hat(x: Array) -> Array:
    """The square of the spherical top hat's window. Far out, it is the mean of its oscillation."""
    from scipy.special import spherical_jn

    near = 1 / (1 + (x / 60) ** 8)
    return near * (3 * spherical_jn(1, x) / x) ** 2 + (1 - near) * 4.5 / np.maximum(x, 1) ** 4


@functools.lru_cache(maxsize=8)
def _weights(grid: bytes, window: Callable[[Array], Array]) -> Array:
    """From values on a grid, their integrals over ln k with a window and two of its derivatives."""
    nodes, step, h = np.frombuffer(grid), 0.005, 1e-3
    fine = np.arange(nodes[0], nodes[-1], step)
    before, at, after = (window(np.exp(fine[:, None] + LN_R + d)) for d in (-h, 0, h))
    windows = np.hstack([at, (after - before) / (2 * h), (after - 2 * at + before) / h**2])
    weights = step * splines.cubic(nodes, np.eye(len(nodes))[None], 2, fine)[0] @ windows
    return weights.astype(np.float32)  # which the kernels multiply twice as fast
