"""The angular spectra of shear, of the density of galaxies and of the CMB's lensing.

The windows are those of Krause et al. 2021 (arXiv:2105.13548), in curved space. A cosmology `c` is
as in `background`, and `nuisance` has those of a survey's own parameters that were given.
"""

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from emulib.arrays import Array
from emulib.cosmology.integral import Spectra
from emulib.cosmology.observables import alignments
from emulib.cosmology.observables.beyond_limber import BeyondLimber
from emulib.cosmology.observables.line_of_sight import (
    CELLS,
    LineOfSight,
    growth_factor,
    node_by_node,
    wavenumbers,
)
from emulib.cosmology.observables.redshifts import Bins, Shifts
from emulib.cosmology.theory.background import HUBBLE_DISTANCE, comoving_distance, transverse
from emulib.errors import DomainError, SettingError
from emulib.jit import splines
from emulib.jit.guards import guard, with_nan_rows
from emulib.jit.namespace import xp

LAST_SCATTERING = 1090.0
_CRITICAL_DENSITY = 2.77536627e-2
"""Over h^2, in 1e13 solar masses per Mpc^3."""

_ROOM, _ROOM_FOR_SHIFTS = 1.03, 1.2
"""The grid reaches this multiple of the farthest galaxies' 1 + z."""
_MOST_BLUR = {"lenses": 3e-4, "sources": 2e-3}
"""The error allowed in the integral of n(z)^2. For sources, only alignments have that."""
_THIN, _THIN_FOR_FFTLOG, _MOST_UNRESOLVED = 0.01, 0.05, 0.03
"""About 20 of the finest cells, in z, and of FFTLog's, in ln z; and what the latter may miss."""
_STEP_IN_Z = 0.125
"""In ln(1 + z), between the redshifts at which a smooth model is asked."""
_DENSER = 4
"""How much more densely a spectrum is asked if it may have noise or kinks."""
_PAST = np.array([2.0, 4.0])
"""With two more nodes at each end, so many e-folds out, a cubic goes on as a power law."""


class Effects(NamedTuple):
    """Whether there are nuisance parameters, the CMB, an exact clustering, and redshift space."""

    nuisance: bool = False
    cmb: bool = False
    exact: bool = False
    rsd: bool = False


class Term(NamedTuple):
    """Part of a window, times the root of a cell's depth, (n, bins, cells).

    `loops` is 1 for the alignments beyond linear order, and 0 for what traces the matter.
    `magnified` is 1 for magnification, which has the factor ell (ell + 1) / (ell + 1/2)^2.
    """

    window: Array
    loops: int = 0
    magnified: int = 0


class Integrand(NamedTuple):
    """The `windows` of each tracer; and P / S^2 and `ln_k`, each (n, nodes, ell).

    `powers` goes by the sum of two terms' `loops`. `extra` is what a pair of tracers has beside
    Limber's integral, (n, pairs, ell).
    """

    windows: Mapping[str, list[Term]]
    powers: Mapping[int, Array]
    ln_k: Array
    extra: Mapping[tuple[str, str], Array]
    b_modes: Array | None = None

    def only(self, loops: int, power: Array) -> "Integrand":
        """The same windows, with nothing but one spectrum."""
        return Integrand(self.windows, {loops: power}, self.ln_k, {})


class Geometry(NamedTuple):
    """The transverse distance S, its slope in chi, and the depth, at the middles of the cells."""

    size: Array
    slope: Array
    depth: Array


class Limber:
    """The integral at multipoles `ell`, for `bins` of "sources" or "lenses", or of both.

    It takes ln P at `k` and at the redshifts `z`, which end at `last_z`. Those are few if the
    spectrum is `smooth`.
    """

    def __init__(
        self,
        bins: Mapping[str, Bins],
        ell: Array,
        last_z: float,
        smooth: bool,
        effects: Effects,
    ) -> None:
        self.bins, self.ell, self.effects = bins, ell, effects
        farthest = max(each.farthest for each in bins.values())
        top = (_ROOM_FOR_SHIFTS if effects.nuisance else _ROOM) * (1 + farthest) - 1
        end = min(last_z, (1 + top) / _ROOM - 1)
        self.shifts = {kind: Shifts(each, last_z, end) for kind, each in bins.items()}
        for cells in CELLS:
            self.grid = LineOfSight(bins.values(), LAST_SCATTERING if effects.cmb else top, cells)
            blur = {kind: self.grid.blur(each) / _MOST_BLUR[kind] for kind, each in bins.items()}
            if not effects.nuisance or max(map(max, blur.values())) < 1:
                break
        # A grid that is too coarse only smooths the noise out of a wide bin, but fails a thin one.
        widths = {kind: 1 / each.squares() for kind, each in bins.items()}
        self.too_narrow = {kind: (blur[kind] > 3) & (widths[kind] < _THIN) for kind in bins}
        self.beyond = None
        if "lenses" in bins and (effects.exact or effects.rsd):
            self.beyond = BeyondLimber(bins["lenses"], self.grid, ell)
            is_thin = widths["lenses"] < _THIN_FOR_FFTLOG * bins["lenses"].mean
            self.too_narrow["lenses"] |= is_thin & (self.beyond.unresolved > _MOST_UNRESOLVED)

        wanted = np.log1p(self.grid.nodes)
        held = np.minimum(wanted, np.log1p(last_z))
        asked = np.unique(held)
        if smooth:
            asked = np.linspace(0, held[-1], max(6, 1 + int(held[-1] / _STEP_IN_Z)))
        self.k = wavenumbers(1 if smooth else _DENSER)
        self.z = np.minimum(np.expm1(asked), last_z)
        self._onto_nodes = CubicSpline(asked, np.eye(len(asked)))(held)
        # The few galaxies past the spectrum's end get the growth of a universe of matter alone.
        self._fall = 2 * (held - wanted)[:, None]

    def check_resolved(self, kind: str) -> None:
        """Refuse what needs n(z)^2 of a bin that is too narrow: clustering, or alignments."""
        if self.too_narrow[kind].any():
            raise SettingError(
                f"n(z) in bin {self.too_narrow[kind].argmax()} of {kind} is too narrow for its "
                "correlation with itself; widen the bin, or leave the clustering or alignments out"
            )

    def integrand(
        self, spectra: Spectra, nuisance: Mapping[str, Array], pairs: Collection[tuple[str, str]]
    ) -> Integrand:
        """All that the spectra of these pairs of tracers need."""
        for kind in self.bins:
            if (kind, kind) in pairs and (kind == "lenses" or nuisance.keys() & {"A_IA", "A2_IA"}):
                self.check_resolved(kind)
        grid, log_power = self.grid, xp.log(spectra.power("nonlinear", self.z, self.k))
        c, cells = spectra.cosmology(), len(grid.middles)
        chi = comoving_distance(c, np.concatenate([grid.middles, grid.edges, grid.nodes]))
        size = guard(transverse(c, chi), 0.0, np.inf, _past_the_antipode)
        curvature = c.get("omk", np.zeros(1)) * (c["h"] / HUBBLE_DISTANCE) ** 2
        slope = 1 + 2 * curvature[:, None] * transverse(c, chi[:, : 2 * cells + 1] / 2) ** 2
        edges, ln_size = slice(cells, 2 * cells + 1), xp.log(size[:, 2 * cells + 1 :])[:, :, None]
        depth = chi[:, edges][:, 1:] - chi[:, edges][:, :-1]
        along = Geometry(size[:, :cells], slope[:, :cells], depth)

        ln_k = np.log(self.ell + 0.5) - ln_size
        powers = {0: xp.exp(self.along(log_power, ln_k) + (self._fall - 2 * ln_size))}
        root, tracers = xp.sqrt(depth)[:, None], {tracer for pair in pairs for tracer in pair}
        strength = (1.5 / HUBBLE_DISTANCE**2 * c["ommh2"])[:, None] * (1 + grid.middles)
        strength = (strength * along.size)[:, None] * root
        windows, extra, b_modes = {}, {}, None

        if "cmb" in tracers:
            efficiency = along.slope - along.size * (slope[:, -1:] / size[:, edges][:, -1:])
            windows["cmb"] = [Term(efficiency[:, None] * strength)]

        if "sources" in tracers:
            shares = self._shares("sources", nuisance)
            shares = shares * (1 + nuisance["m"])[:, :, None] if "m" in nuisance else shares
            convergence = shear = self._efficiency(shares, along) * strength
            aligned = shares * (nuisance.get("IA_factor", np.ones((1, 1)))[:, :, None] / root)
            if "A_IA" in nuisance:
                shear = (
                    shear + aligned * alignments.amplitudes(c, grid.middles, nuisance)[0][:, None]
                )
            windows["sources"] = [Term(shear)]
            if "A2_IA" in nuisance or nuisance.keys() >= {"A_IA", "bias_TA"}:
                windows["sources"].append(Term(aligned, loops=1))
                powers[1], powers[2], b_modes = alignments.one_loop_spectra(
                    spectra, nuisance, grid.nodes, ln_size, self.ell
                )

        if "lenses" in tracers:
            shares, bias = self._shares("lenses", nuisance), nuisance["bias"][:, :, None]
            windows["lenses"] = [Term(shares * (1 / root) * bias)]
            if "magnification" in nuisance:
                window = self._efficiency(shares * nuisance["magnification"][:, :, None], along)
                windows["lenses"].append(Term(window * strength, magnified=1))
            if "point_mass" in nuisance and ("lenses", "sources") in pairs:
                # A point mass adds its volume, M / rho, to the spectrum of galaxies with matter.
                volume = nuisance["point_mass"] / (_CRITICAL_DENSITY * c["ommh2"])[:, None]
                weights = grid.onto_nodes(shares * (volume[:, :, None] / root), convergence)
                extra["lenses", "sources"] = weights @ xp.exp(-2 * ln_size)
            if self.beyond is not None and ("lenses", "lenses") in pairs:
                if "stretch_lenses" in nuisance:
                    shares = with_nan_rows(shares, self.beyond.checked(nuisance["stretch_lenses"]))
                sizes = xp.log(size[:, edges]), ln_size
                extra["lenses", "lenses"] = self._correction(
                    spectra, log_power, shares, bias, along, *sizes
                )
        return Integrand(windows, powers, ln_k, extra, b_modes)

    def integral(
        self, integrand: Integrand, first: str, second: str, chosen: Array | None = None
    ) -> Array:
        """For each pair of bins, or for the `chosen` ones of those: (n, pairs, ell)."""
        count = integrand.windows[first][0].window.shape[1]
        count *= integrand.windows[second][0].window.shape[1]

        def pick(rows: Array) -> Array:
            return rows if chosen is None or len(chosen) == count else np.eye(count)[chosen] @ rows

        # Products that share a spectrum and a factor in ell are summed before the costly step.
        groups: dict[tuple[int, int], Array] = {}
        for a, b in itertools.product(integrand.windows[first], integrand.windows[second]):
            key = a.loops + b.loops, a.magnified + b.magnified
            if key[0] in integrand.powers:
                weights = self.grid.onto_nodes(a.window, b.window)
                groups[key] = groups[key] + weights if key in groups else weights
        parts = [
            (pick(weights) @ integrand.powers[loops])
            * (1 - 0.25 / (self.ell + 0.5) ** 2) ** magnified
            for (loops, magnified), weights in groups.items()
        ]
        if (first, second) in integrand.extra:
            parts.append(pick(integrand.extra[first, second]))
        return sum(parts[1:], parts[0])

    def along(self, table: Array, ln_k: Array) -> Array:
        """A table (n, z, k) of a logarithm, at each node's own ln k, (n or 1, nodes, ell)."""
        nodes, table = _continued(np.log(self.k), table)
        return node_by_node(nodes, (self._onto_nodes @ table)[:, :, None], ln_k)[:, :, 0]

    def _shares(self, kind: str, nuisance: Mapping[str, Array]) -> Array:
        moves = nuisance.get(f"dz_{kind}"), nuisance.get(f"stretch_{kind}")
        shares = self.grid.shares(self.bins[kind], *moves)
        return with_nan_rows(shares, self.shifts[kind].checked(*moves))

    def _efficiency(self, shares: Array, along: Geometry) -> Array:
        """The integral of dz' n(z') S(chi' - chi) / S(chi'), (n, bins, cells)."""
        size, slope, depth = (each[:, None] for each in along)
        # That ratio is S'(chi) - S(chi) S'(chi') / S(chi'). The last term is what the trapezoid
        # rule misses where it starts.
        nearness = self.grid.behind(shares * (slope / size))
        return slope * self.grid.behind(shares) - size * nearness + shares * (depth / (12 * size))

    def _correction(
        self,
        spectra: Spectra,
        log_power: Array,
        shares: Array,
        bias: Array,
        along: Geometry,
        ln_edges: Array,
        ln_nodes: Array,
    ) -> Array:
        """What the exact integral and redshift space add to the clustering, (n, pairs, ell)."""
        assert self.beyond is not None
        # Without a linear spectrum, the non-linear one is within 1% of it where this matters.
        row = int(np.abs(self.z - self.bins["lenses"].mean.mean()).argmin())
        z, log_power = self.z[row], log_power[:, row : row + 1]
        if spectra.has_linear:
            log_power = xp.log(spectra.power("linear", np.array([z]), self.k))
        nodes, table = _continued(np.log(self.k), log_power)
        d, f = growth_factor(spectra.cosmology(), self.grid.middles, z)
        shares = shares * (d * self.beyond.taper)[:, None]

        def power(ln_k: Array) -> Array:
            return xp.exp(splines.cubic(nodes, table[:, 0], 1, ln_k))

        radial = shares * xp.sqrt(along.slope)[:, None]
        density = self.grid.cumulative(radial * bias)
        velocity = self.grid.cumulative(radial * f[:, None]) if self.effects.rsd else None
        if self.effects.exact:
            window = shares * bias * (1 / xp.sqrt(along.depth))[:, None]
            ln_k = np.log(self.beyond.ell + 0.5) - ln_nodes
            limber = power(ln_k.reshape(len(ln_k), -1)).reshape(-1, *ln_k.shape[1:])
            known = self.grid.onto_nodes(window, window) @ (limber * xp.exp(-2 * ln_nodes))
        else:
            known = self.beyond.exact(ln_edges, density, None, power)
        return (self.beyond.exact(ln_edges, density, velocity, power) - known) @ self.beyond.onto


def _continued(x: Array, table: Array) -> tuple[Array, Array]:
    """Nodes and a table along them, with straight lines out to `_PAST` at both ends."""
    first, last = table[..., :1], table[..., -1:]
    before = first + (first - table[..., 1:2]) * (_PAST[::-1] / (x[1] - x[0]))
    after = last + (last - table[..., -2:-1]) * (_PAST / (x[-1] - x[-2]))
    nodes = np.concatenate([x[0] - _PAST[::-1], x, x[-1] + _PAST])
    return nodes, xp.concatenate([before, table, after], axis=2)


def _past_the_antipode(*_: Array) -> DomainError:
    return DomainError("omk is so far below 0 that the sources lie past the antipode", "omk")
