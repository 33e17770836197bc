"""The covariance of a data vector: that of Gaussian fields, and that of the emulator's error."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.cosmology.observables.line_of_sight import wavenumbers
from emulib.cosmology.observables.projection import Projection
from emulib.cosmology.observables.transforms import (
    ARCMINUTE,
    HARMONIC,
    STATISTICS,
    among,
    bessel_integrals,
    onto_nodes,
)
from emulib.data.arguments import in_units
from emulib.errors import DomainError, ParameterError, UnsupportedError
from emulib.jit import splines
from emulib.jit.blocks import row_blocks

_LAST_WHOLE, _STEP, _LAST_PHASE = 300, 0.003, 300
"""A sum over ell takes every one to the first, then steps in ln ell, up to this ell theta."""
_REDSHIFTS, _VARIANCE_LEFT = 7, 0.003
"""The emulator's error is taken at so many redshifts, and its modes leave out this much."""


def noise(
    projection: Projection, source_density: Any, lens_density: Any, shape_noise: Any
) -> dict[str, Array]:
    """The white noise in each bin's C_ell, by kind of galaxy."""
    bins = projection.limber.bins

    def per_bin(name: str, value: Any, kind: str, units: str) -> Array:
        if (value is None) == (kind in bins):
            has = f"needs {name} for its" if value is None else f"takes no {name}, as it has no"
            raise ParameterError(f"the survey {has} {kind}")
        if value is None:
            return np.ones(0)
        found = in_units(name, value, units)
        if found.shape not in ((), (len(bins[kind]),)):
            raise ParameterError(
                f"{name} has the shape {found.shape}, for {len(bins[kind])} bins of {kind}"
            )
        if not ((found > 0) & (found < np.inf)).all():
            raise DomainError(f"{name}={found} must be positive and finite", name)
        return np.broadcast_to(found, len(bins[kind]))

    shot = ARCMINUTE**2 / per_bin("source_density", source_density, "sources", "arcmin^-2")
    return {
        "sources": shot * per_bin("shape_noise", shape_noise, "sources", "1") ** 2,
        "lenses": ARCMINUTE**2 / per_bin("lens_density", lens_density, "lenses", "arcmin^-2"),
    }


class Bands:
    """Sums over whole `ell`, with `windows` (bands, ell). `modes` counts those of each ell."""

    def __init__(self, ell: Array, windows: Array) -> None:
        if not np.array_equal(np.diff(np.sort(ell)), np.ones(len(ell) - 1)):
            raise UnsupportedError("a covariance needs windows at every whole ell in their range")
        self.ell, self.windows = ell[ell >= 1], windows[:, ell >= 1]
        self.modes = 2 * self.ell + 1

    def weights(self, name: str) -> Array:
        """Of C_ell in a statistic, (bins, ell)."""
        return self.windows

    def white(self, first: str, second: str) -> Array:
        """The sum of two statistics' weights over the modes, (bins, bins), for noise alone."""
        return (self.windows / self.modes) @ self.windows.T


class Annuli:
    """Like `Bands`, for bins of angle with `edges` (bins, 2). The weights are Bessel functions."""

    def __init__(self, edges: Array) -> None:
        self.edges = edges * ARCMINUTE
        steps = np.arange(0, np.log(_LAST_PHASE / self.edges.min() / _LAST_WHOLE), _STEP)
        borders = np.append(np.arange(1, _LAST_WHOLE), _LAST_WHOLE * np.exp(steps))
        self.ell = (borders[1:] + borders[:-1]) / 2 - 0.5
        self.modes = np.diff(borders**2)

    def weights(self, name: str) -> Array:
        integrals = bessel_integrals(STATISTICS[name], self.edges, self.ell + 0.5)
        return (
            integrals / (np.diff(self.edges**2) * (self.ell + 0.5) ** 2) * self.modes / (2 * np.pi)
        )

    def white(self, first: str, second: str) -> Array:
        """It counts pairs. The noise of shear has B modes too, which add in xi+ and in xi-."""
        low, high = (4 * np.pi * np.sin(self.edges / 2) ** 2).T
        shared = np.maximum(np.minimum.outer(high, high) - np.maximum.outer(low, low), 0)
        fields = (first == second) * (2 if STATISTICS[first].first == "sources" else 1)
        return fields * shared / np.outer(high - low, high - low) / (4 * np.pi)


def gaussian(
    projection: Projection,
    point: dict[str, Any],
    entries: Array,
    bins: Bands | Annuli,
    noises: Mapping[str, Array],
    f_sky: Any,
) -> Array:
    """The sum over ell of the weights times (C_ac C_bd + C_ad C_bc) / ((2 ell + 1) f_sky)."""
    fraction = in_units("f_sky", f_sky, "1")
    if fraction.ndim or not 0 < fraction <= 1:
        raise DomainError(f"f_sky={f_sky} must be one number above 0, and at most 1", "f_sky")
    limber, signal = projection.limber, _all_spectra(projection, point)
    white = np.diag(np.append(noises["sources"], noises["lenses"]))
    offsets = {"sources": 0, "lenses": len(noises["sources"])}

    def pairs(name: str) -> tuple[Array, ...]:
        """A statistic's rows, its distinct pairs of fields, and each row's pair and bin."""
        rows, statistic = np.flatnonzero(entries["statistic"] == name), STATISTICS[name]
        own = entries[rows]
        fields = own["i"] + offsets[statistic.first], own["j"] + offsets[statistic.second]
        distinct, which = np.unique(fields, axis=1, return_inverse=True)
        return rows, *distinct, which.ravel(), own["index"]

    def wick(spectra: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
        a, b = a[:, None], b[:, None]
        return spectra[a, c] * spectra[b, d] + spectra[a, d] * spectra[b, c]

    weights = {name: bins.weights(name) for name in np.unique(entries["statistic"])}
    matrix = np.empty((len(entries), len(entries)))
    for first in weights:
        rows, a, b, row_pair, row_bin = pairs(first)
        for second in (name for name in weights if name >= first):
            columns, c, d, column_pair, column_bin = pairs(second)
            pure = wick(white, a, b, c, d)[:, :, None]
            mixed = wick(signal + white[:, :, None], a, b, c, d) - pure
            products = (weights[first] / bins.modes)[:, None] * weights[second]
            shape = products.shape[:2]
            at_nodes = onto_nodes(
                products.reshape(-1, len(bins.ell)), bins.ell + 0.5, limber.ell + 0.5
            )
            block = mixed @ at_nodes.T + pure * bins.white(first, second).ravel()
            block = block.reshape(*block.shape[:2], *shape)
            block = block[row_pair[:, None], column_pair, row_bin[:, None], column_bin]
            matrix[np.ix_(rows, columns)], matrix[np.ix_(columns, rows)] = block, block.T
    return (matrix + matrix.T) / (2 * fraction)


def _all_spectra(projection: Projection, point: dict[str, Any]) -> Array:
    """C_ell between all fields, sources first: (fields, fields, ell)."""
    limber, spectra = projection.limber, projection.at(point)
    pairs = {statistic[:2]: statistic for statistic in among(HARMONIC, limber.bins).values()}
    integrand = limber.integrand(spectra, projection.nuisance.gathered(spectra.values), pairs)

    def block(a: str, b: str) -> Array:
        if (a, b) not in pairs:
            return block(b, a).swapaxes(0, 1)
        integral = limber.integral(integrand, a, b)[0] * pairs[a, b].spin_factor(limber.ell)
        return integral.reshape(len(limber.bins[a]), len(limber.bins[b]), -1)

    return np.vstack([np.hstack([block(a, b) for b in limber.bins]) for a in limber.bins])


def emulator_modes(projection: Projection, point: dict[str, Any]) -> Array:
    """The change in the vector for each independent error of the model, (modes, entries)."""
    model, limber, selection = projection.model, projection.limber, projection.selections["vector"]
    if not projection.is_ours:
        raise projection.no_formula("states no error")
    spectra, spectrum = projection.at(point), projection.spectrum("nonlinear", point)
    cosmology = {name: value for name, value in point.items() if name not in projection.own}

    # The covariance of ln P, in the model's own unit of k, and its leading modes.
    to_own = spectra.cosmology()["h"] ** spectrum.k_power
    k = np.unique(np.clip(wavenumbers(0.5) * to_own, *spectrum.k_axis.values[[0, -1]]))
    z = np.minimum(np.geomspace(1, 1 + limber.z[-1], _REDSHIFTS) - 1, limber.z[-1])
    name = spectrum.output.name
    power = model.evaluate(name, z=z, k=k, **cosmology).ravel()
    matrix = model.covariance(name, z=z, k=k, **cosmology).reshape(len(power), -1)
    matrix = matrix / np.outer(power, power)
    sigma = np.sqrt(np.diag(matrix))
    variances, vectors = np.linalg.eigh(matrix / np.outer(sigma, sigma))
    kept = np.cumsum(variances) > _VARIANCE_LEFT * variances.sum()
    modes = (vectors[:, kept] * np.sqrt(variances[kept])).T * sigma
    modes = splines.linear(np.log1p(z), modes.reshape(-1, len(z), len(k)), 1, np.log1p(limber.z))
    modes = splines.linear(np.log(k), modes, 2, np.log(limber.k * to_own))

    nuisance = projection.nuisance.gathered(spectra.values)
    integrand = limber.integrand(spectra, nuisance, selection.pairs)
    power, ln_k = integrand.powers[0], integrand.ln_k
    errors = itertools.chain(
        [spectra.allowance(ln_k)],
        (limber.along(modes[rows], ln_k) for rows in row_blocks(len(modes), power.size)),
    )
    changes = [projection.flat(integrand.only(0, power * error), selection) for error in errors]
    return np.vstack(changes)[:, selection.places]
