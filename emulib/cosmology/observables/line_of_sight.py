"""The quadrature of an integral along the line of sight, with its wavenumbers and growth.

A survey's n(z) is jagged, and the spectrum is smooth but costly. So windows are multiplied in many
fine cells, and the spectrum is a polynomial through a few Gauss's nodes in each panel of cells.
Panels are even in the root of ln(1 + z). Near the observer they shrink geometrically, since there
P / chi^2 may be any power of chi.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from emulib.arrays import Array
from emulib.cosmology.observables.redshifts import Bins
from emulib.cosmology.theory.growth import growth
from emulib.jit import splines
from emulib.jit.namespace import xp

_NODES = 6
_FIRST_Z = 2e-5
"""The integral leaves out the nearest 0.1 Mpc."""
_NARROW = 5e-4
"""In z. Narrower cells just count their galaxies: in single precision, a mean would be junk."""
_PANELS, _PANELS_BEFORE_A_BIN = (16, 256), 6
CELLS = (16, 24, 32, 48, 64, 96, 128, 192, 256)
"""The numbers of cells in a panel, from which the least that resolves n(z) is taken."""
_STEPS_IN_K = {1e-3: 0.3, 0.01: 0.13, 0.07: 0.035, 0.4: 0.035, 2: 0.15, 100: 0.25}
"""In ln k, by k in 1/Mpc. They are short in the baryon wiggles."""


def wavenumbers(density: float) -> Array:
    """From 1e-4 to 1e4/Mpc, with `density` nodes for each of `_STEPS_IN_K`."""
    ln_k = np.linspace(np.log(1e-4), np.log(1e4), 2000)
    steps = np.interp(ln_k, np.log(list(_STEPS_IN_K)), list(_STEPS_IN_K.values())) / density
    counts = np.cumsum(np.diff(ln_k, prepend=ln_k[0]) / steps)
    return np.exp(np.interp(np.linspace(0, counts[-1], int(counts[-1])), counts, ln_k))


class LineOfSight:
    """The redshifts of the cells' `edges` and `middles`, and of the `nodes`, up to `top`."""

    def __init__(self, bins: Collection[Bins], top: float, cells: int) -> None:
        nearest = min(each.quantile(0.5).min() for each in bins)
        end, root = np.sqrt(np.log1p([top, nearest]))
        step = end / np.clip(_PANELS_BEFORE_A_BIN * end / root, *_PANELS)
        first, last = np.log(np.expm1(np.array([np.sqrt(_FIRST_Z), end]) / step))
        self.panels, self.cells = int(last - first), cells

        def redshift(place: Array) -> Array:
            roots = step * np.logaddexp(0, first + place * (last - first) / self.panels)
            return np.expm1(roots**2)

        self.edges = redshift(np.arange(self.panels * cells + 1) / cells)
        middles = redshift((np.arange(self.panels * cells + 1) + 0.5) / cells)
        self.middles = middles[:-1]
        narrow = max(1, int(np.sum(np.diff(middles) < _NARROW)))
        self._narrow, self._wide = self.edges[:narrow], middles[narrow - 1 :]
        x = legendre.leggauss(_NODES)[0]
        self.nodes = redshift(np.arange(self.panels)[:, None] + (x + 1) / 2).ravel()
        in_cells = legendre.legvander((2 * np.arange(cells) + 1) / cells - 1, _NODES - 1)
        self._lagrange = in_cells @ np.linalg.inv(legendre.legvander(x, _NODES - 1))

    def shares(self, bins: Bins, *moves: Array | None) -> Array:
        """n(z) dz at the cells' middles, (n, bins, cells), normalised over z above 0.

        `moves` are the shifts and the stretches, as for `Bins`.

        Each galaxy is shared between the two nearest middles, which keeps the mean redshift of
        even a thin plane. A second difference then takes out the width that this adds.
        """
        parts = [bins.nearer_than(self._narrow, *moves), bins.mean_nearer(self._wide, *moves)]
        nearer = xp.concatenate(parts, axis=2)
        shared = nearer[..., 1:] - nearer[..., :-1]
        padded = xp.concatenate([shared[..., :1], shared, shared[..., -1:]], axis=2)
        sharpened = 14 * shared - (padded[..., 2:] + padded[..., :-2])
        return sharpened * (1 / (12 * (1 - nearer[..., :1])))

    def blur(self, bins: Bins) -> Array:
        """For each bin, the fraction by which the cells miss the integral of n(z)^2."""
        widths = np.diff(self.edges)
        shifts = np.outer(np.arange(4) / 4, np.interp(bins.quantile(0.5), self.middles, widths))
        squares = (self.shares(bins, shifts) ** 2 / widths).sum(axis=2)
        return np.abs(squares / bins.squares() - 1).max(axis=0)

    def behind(self, values: Any) -> Array:
        """The sums of values (..., cells) from each cell to the last."""
        within = values.reshape(*values.shape[:-1], self.panels, self.cells) @ np.tri(self.cells)
        later = within[..., 0] @ np.tri(self.panels, k=-1)
        return (within + later[..., None]).reshape(*values.shape)

    def cumulative(self, values: Array) -> Array:
        """The integral of `shares` (n, bins, cells) up to each edge, less its total."""
        # The differences are Euler and Maclaurin's correction to the midpoint rule.
        zero = 0 * values[:, :, :1]
        steps = values - xp.concatenate([zero, values[:, :, :-1]], axis=2)
        return xp.concatenate([steps * (1 / 24) - self.behind(values), zero], axis=2)

    def onto_nodes(self, first: Array, second: Array) -> Array:
        """The weights (n, pairs, nodes) of a smooth function, for two windows (n, bins, cells)."""
        products = first[:, :, None] * second[:, None]
        in_rows = products.reshape(-1, self.cells) @ self._lagrange
        return in_rows.reshape(len(products), -1, len(self.nodes))


def node_by_node(ln_k: Array, tables: Array, x: Array) -> Array:
    """Tables (n, nodes, count, ln_k), at each node's own x, (n or 1, nodes, ell)."""
    x = xp.broadcast_to(x, (len(tables), *x.shape[1:])).reshape(-1, x.shape[2])
    found = splines.cubic(ln_k, tables.reshape(len(x), -1, len(ln_k)), 2, x)
    return found.reshape(*tables.shape[:3], -1)


def growth_factor(c: Mapping[str, Any], z: Array, unit: float = 0.0) -> tuple[Array, Array]:
    """D, which is 1 at the redshift `unit`, and f, without free streaming: each (n, len(z))."""
    g, f = growth({**c, "Omega_m": c["ommh2"] / c["h"] ** 2}, 1 / (1 + np.append(z, unit)))
    return g[:, :-1] / g[:, -1:] * ((1 + unit) / (1 + z)), f[:, :-1]
