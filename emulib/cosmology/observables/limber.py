"""Limber's integral for shear and for the density of galaxies, as one formula.

The windows are those of Krause et al. 2021 (arXiv:2105.13548), in curved space. A cosmology `c` is
as in `background`, and `nuisance` has those of `PER_BIN` and `ALIGNMENTS` that were given.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from emulib.cosmology.observables.sight import CELLS, Sight
from emulib.cosmology.observables.sources import Bins, Shifts
from emulib.cosmology.power.wide.growth import SCALE_FACTORS, growth
from emulib.cosmology.theory.background import HUBBLE_DISTANCE, comoving_distance, transverse
from emulib.errors import DomainError, SettingError
from emulib.numerics import splines
from emulib.numerics.arrays import Array
from emulib.numerics.guards import guard, spoiled_rows
from emulib.numerics.namespace import xp

PER_BIN = {"bias": "lenses", "magnification": "lenses", "dz_lenses": "lenses"}
PER_BIN |= {"m": "sources", "dz_sources": "sources"}
ALIGNMENTS = ("A_IA", "eta_IA")
_ALIGNMENT, _PIVOT = 0.013877, 1.62

_ROOM, _ROOM_FOR_SHIFTS = 1.03, 1.2
"""The grid reaches this multiple of the farthest galaxies' 1 + z."""
_MOST_BLUR = {"lenses": 3e-4, "sources": 2e-3}
"""The error allowed in the integral of n(z)^2. For sources, only alignments have that."""
_THINNEST = 0.01
"""In z."""
_STEP_IN_Z = 0.125
"""In ln(1 + z), between the redshifts at which a smooth model is asked."""
_STEPS_IN_K = {1e-3: 0.3, 0.01: 0.13, 0.07: 0.035, 0.4: 0.035, 2: 0.15, 100: 0.25}
"""In ln k, by k in 1/Mpc. They are short in the baryon wiggles."""
_DENSER = 4
"""How much more densely a spectrum is asked if it may have noise or kinks."""
_PAST = np.array([2.0, 4.0])
"""With two more nodes at each end, so many e-folds out, a cubic goes on as a power law."""


def wavenumbers(density: float) -> Array:
    """From 1e-4 to 1e4/Mpc, with `density` nodes for each of `_STEPS_IN_K`."""
    ln_k = np.linspace(np.log(1e-4), np.log(1e4), 2000)
    steps = np.interp(ln_k, np.log(list(_STEPS_IN_K)), list(_STEPS_IN_K.values())) / density
    counts = np.cumsum(np.diff(ln_k, prepend=ln_k[0]) / steps)
    return np.exp(np.interp(np.linspace(0, counts[-1], int(counts[-1])), counts, ln_k))


class Term(NamedTuple):
    """Part of a window, times the root of a cell's depth, (n, bins, cells); its factor in ell."""

    window: Array
    factor: Any = 1.0


class Limber:
    """The integral at multipoles `ell`, for `bins` of "sources" or "lenses", or of both.

    It takes ln P at `k` and at the redshifts `z`, which end at `last_z`. Those are few if the
    spectrum is `smooth`. Without `nuisance` there are neither shifts nor alignments.
    """

    def __init__(
        self, bins: Mapping[str, Bins], ell: Array, last_z: float, smooth: bool, nuisance: bool
    ) -> None:
        self.bins, self.ell = bins, ell
        farthest = max(each.farthest for each in bins.values())
        top = (_ROOM_FOR_SHIFTS if nuisance else _ROOM) * (1 + farthest) - 1
        self.shifts = {
            kind: Shifts(each, last_z, (1 + top) / _ROOM - 1) for kind, each in bins.items()
        }
        for cells in CELLS:
            self.sight = Sight(bins.values(), top, cells)
            self.blur = {kind: self.sight.blur(each) for kind, each in bins.items()}
            if not nuisance or all(self.blur[kind].max() < _MOST_BLUR[kind] for kind in bins):
                break

        wanted = np.log1p(self.sight.nodes)
        held = np.minimum(wanted, np.log1p(last_z))
        asked = np.unique(held)
        if smooth:
            asked = np.linspace(0, held[-1], max(6, 1 + int(held[-1] / _STEP_IN_Z)))
        self.k = wavenumbers(1 if smooth else _DENSER)
        self.z = np.minimum(np.expm1(asked), last_z)
        self._onto_nodes = CubicSpline(asked, np.eye(len(asked)))(held)
        # The few galaxies past the spectrum's end get the growth of a universe of matter alone.
        self._fall = 2 * (held - wanted)[:, None]

    def too_narrow(self, kind: str) -> bool:
        """Whether the cells miss n(z)^2 of a thin bin. The noise in a wide one they smooth out."""
        if kind not in self.bins:
            return False
        thin = self.bins[kind].squares() > 1 / _THINNEST
        return bool((thin & (self.blur[kind] > 3 * _MOST_BLUR[kind])).any())

    def check_resolved(self, kind: str) -> None:
        """Refuse bins that are `too_narrow`."""
        if self.too_narrow(kind):
            raise SettingError(
                f"n(z) in bin {self.blur[kind].argmax()} of {kind} is too narrow for its "
                "correlation with itself; widen the bin, or cut the clustering out"
            )

    def integrand(
        self, c: Mapping[str, Any], log_power: Array, nuisance: Mapping[str, Array]
    ) -> tuple[dict[str, list[Term]], Array, Array]:
        """The windows of each kind of galaxy, and P / S^2 and ln k, (n, nodes, ell)."""
        sight = self.sight
        cells = len(sight.middles)
        chi = comoving_distance(c, np.concatenate([sight.middles, sight.nodes, sight.edges]))
        chi, edges = chi[:, : -cells - 1], chi[:, -cells - 1 :]
        size = guard(transverse(c, chi), 0.0, np.inf, _past_the_antipode)
        windows = self._windows(c, chi[:, :cells], size[:, :cells], edges, nuisance)

        ln_size = xp.log(size[:, cells:])[:, :, None]
        ln_k = np.log(self.ell + 0.5) - ln_size
        return windows, xp.exp(self.along(log_power, ln_k) + (self._fall - 2 * ln_size)), ln_k

    def along(self, table: Array, ln_k: Array) -> Array:
        """A table (n, z, k), at each node's own ln k, (n or 1, nodes, ell)."""
        nodes, table = _continued(np.log(self.k), table)
        rows = (self._onto_nodes @ table).reshape(-1, len(nodes))
        ln_k = xp.broadcast_to(ln_k, (len(table), *ln_k.shape[1:]))
        return splines.cubic(nodes, rows, 1, ln_k.reshape(len(rows), -1)).reshape(*ln_k.shape)

    def integral(self, first: list[Term], second: list[Term] | None, power: Array) -> Array:
        """For each pair of bins, (n, pairs, ell). Without `second`, for each bin with itself."""
        total: Any = 0.0
        for a in first:
            for b in first if second is None else second:
                if second is None:
                    weights = a.window * b.window
                else:
                    weights = a.window[:, :, None] * b.window[:, None]
                total = total + (self.sight.onto_nodes(weights) @ power) * (a.factor * b.factor)
        return total

    def _windows(
        self,
        c: Mapping[str, Any],
        chi: Array,
        size: Array,
        edges: Array,
        nuisance: Mapping[str, Array],
    ) -> dict[str, list[Term]]:
        z, depth = self.sight.middles, edges[:, 1:] - edges[:, :-1]
        root = xp.sqrt(depth)
        curvature = c.get("omk", np.zeros(1)) * (c["h"] / HUBBLE_DISTANCE) ** 2
        slope = 1 + 2 * curvature[:, None] * transverse(c, chi / 2) ** 2
        strength = (1.5 / HUBBLE_DISTANCE**2 * c["ommh2"])[:, None] * (1 + z) * size * root

        def convergence(shares: Array) -> Array:
            # S(chi' - chi) / S(chi') = S'(chi) - S(chi) S'(chi') / S(chi'). The last term is what
            # the trapezoid rule misses where that starts.
            nearness = self.sight.behind(shares * (slope / size)[:, None])
            efficiency = slope[:, None] * self.sight.behind(shares) - size[:, None] * nearness
            return (efficiency + shares * (depth / (12 * size))[:, None]) * strength[:, None]

        windows = {}
        if "sources" in self.bins:
            shares = self._shares("sources", nuisance)
            shear = convergence(shares)
            if "A_IA" in nuisance:
                shear = shear + shares * (_alignment(c, z, nuisance) / root)[:, None]
            if "m" in nuisance:
                shear = shear * (1 + nuisance["m"])[:, :, None]
            windows["sources"] = [Term(shear)]
        if "lenses" in self.bins:
            shares = self._shares("lenses", nuisance)
            windows["lenses"] = [Term(shares * (1 / root)[:, None] * nuisance["bias"][:, :, None])]
            if "magnification" in nuisance:
                window = convergence(shares) * nuisance["magnification"][:, :, None]
                windows["lenses"].append(Term(window, 1 - 0.25 / (self.ell + 0.5) ** 2))
        return windows

    def _shares(self, kind: str, nuisance: Mapping[str, Array]) -> Array:
        shifts = nuisance.get(f"dz_{kind}")
        if shifts is None:
            return self.sight.shares(self.bins[kind])
        checked = self.shifts[kind].checked(shifts)
        return spoiled_rows(self.sight.shares(self.bins[kind], shifts), checked)


def _continued(x: Array, table: Array) -> tuple[Array, Array]:
    """Nodes and a table along them, with straight lines out to `_PAST` at both ends."""
    first, last = table[..., :1], table[..., -1:]
    before = first + (first - table[..., 1:2]) * (_PAST[::-1] / (x[1] - x[0]))
    after = last + (last - table[..., -2:-1]) * (_PAST / (x[-1] - x[-2]))
    nodes = np.concatenate([x[0] - _PAST[::-1], x, x[-1] + _PAST])
    return nodes, xp.concatenate([before, table, after], axis=2)


def _alignment(c: Mapping[str, Any], z: Array, nuisance: Mapping[str, Array]) -> Array:
    """The amplitude of the non-linear alignment model (Bridle and King 2007), (n, len(z))."""
    a = SCALE_FACTORS
    matter, omk = (c["ommh2"] / c["h"] ** 2)[:, None], c.get("omk", np.zeros(1))[:, None]
    w0, wa = c["w0"][:, None], c["wa"][:, None]
    dark_energy = (1 - matter - omk) * xp.exp(-3 * ((w0 + wa) * np.log(a) + wa * (1 - a)))
    total = matter + omk * a + dark_energy
    pressure = ((w0 + wa * (1 - a)) * dark_energy - omk * (a / 3)) / total
    g, _ = growth(matter / total, pressure, np.append(1 / (1 + z), 1))

    amplitude = -_ALIGNMENT * nuisance["A_IA"] * matter * g[:, -1:] * (1 + z) / g[:, :-1]
    if "eta_IA" not in nuisance:
        return amplitude
    return amplitude * xp.exp(nuisance["eta_IA"] * np.log((1 + z) / _PIVOT))


def _past_the_antipode(*_: Array) -> DomainError:
    return DomainError("omk is so far below 0 that the sources lie past the antipode", "omk")
