"""The redshifts of galaxies in bins: their checks, their shifts and their stretches."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from emulib.arrays import Array
from emulib.data.arguments import check_paired, in_units
from emulib.errors import DomainError, ParameterError, SettingError
from emulib.jit import splines
from emulib.jit.guards import guard
from emulib.jit.namespace import xp

_MOST_BEYOND = 1e-3
"""The share of a bin that may lie past the model's last z. The error is about its square."""
_MOST_NEGATIVE = 0.1
"""How large the negative part of a bin may be, as a share of the positive part."""
_LAST_SCATTERING = 1100
_TAIL = 0.05
"""The nearest galaxies of a bin, which a shift may push below z = 0."""
_NEGLIGIBLE = 1e-5


def distributions(z: Any, nz: Any, name: str = "nz") -> tuple[Array, Array]:
    """Checked redshifts, and n(z) with z along its last axis, from arrays that may be labelled."""
    redshifts = in_units("z", z, "1")
    if redshifts.ndim != 1 or len(redshifts) < 2 or not (np.diff(redshifts) > 0).all():
        raise SettingError("z must be a flat array of at least two redshifts, in ascending order")
    for end in redshifts[[0, -1]]:
        if not 0 <= end <= _LAST_SCATTERING:
            raise DomainError(f"z={end:.6g} must be from 0 to {_LAST_SCATTERING}")

    if isinstance(nz, list | tuple) and any(np.ndim(row) for row in nz):
        nz = [_along_z(z, redshifts, row, name) for row in nz]
    counts = _along_z(z, redshifts, nz, name)
    if counts.ndim not in (1, 2) or counts.shape[-1] != len(redshifts) or not counts.size:
        raise SettingError(
            f"{name} has the shape {counts.shape}; it needs a row for each bin, with "
            f"len(z)={len(redshifts)} values"
        )
    _check_counts(redshifts, np.atleast_2d(counts), name)
    return redshifts, counts


def _along_z(z: Any, redshifts: Array, nz: Any, name: str) -> Array:
    """`nz` as numbers, with its dimension of redshift last. Labels that disagree are refused."""
    if hasattr(nz, "dims") and hasattr(nz, "attrs"):
        names = [dim for dim in (*getattr(z, "dims", ()), "z", "redshift") if dim in nz.dims]
        nz = nz.transpose(..., *names[:1])
        labels = nz.indexes.get(nz.dims[-1]) if nz.ndim else None
    elif hasattr(nz, "iloc"):
        is_column_for_each_bin = len(nz.index) == len(redshifts) != nz.shape[-1]
        nz = nz.T if is_column_for_each_bin or nz.index.dtype.kind == "f" else nz
        labels = nz.axes[-1]
    else:
        labels = None

    if labels is not None and labels.dtype.kind == "f":
        if len(labels) != len(redshifts) or not np.allclose(labels, redshifts, rtol=1e-6):
            raise ParameterError(
                f"{name} is labelled with other redshifts than z, or the same in another order; "
                "pass its own as z, or its .values to pair them by position"
            )
    else:
        check_paired({"z": z, name: nz})
    return in_units(name, nz, None)  # any unit will do, as each bin is normalised


def _check_counts(z: Array, nz: Array, name: str) -> None:
    if not np.isfinite(nz).all():
        raise DomainError(f"{name}={nz[~np.isfinite(nz)][0]} must be finite")
    positive = np.trapezoid(np.maximum(nz, 0), z)
    negative = np.trapezoid(np.maximum(-nz, 0), z)
    for index, row in enumerate(nz):
        if negative[index] > _MOST_NEGATIVE * positive[index]:
            raise DomainError(
                f"{name}={row.min():.6g} must be no more than noise: the negative part of bin "
                f"{index} is over {_MOST_NEGATIVE:.0%} of the positive; check the column, or clip "
                "it at 0"
            )
        if not positive[index]:
            raise SettingError(f"n(z) is zero everywhere in bin {index} of {name}")


class Bins:
    """Galaxies in bins. `nz`, (bins, len(z)), is linear between its samples and zero outside them.

    `name` is the argument that they came in. `moves` are a shift and a stretch, each (n, bins) or
    None. A bin is stretched about its `mean`, and then shifted.
    """

    def __init__(self, name: str, z: Array, nz: Array) -> None:
        nz = np.atleast_2d(nz)
        self.name, self.z, self.nz = name, z, nz / np.trapezoid(nz, z)[:, None]
        self.mean = np.trapezoid(self.nz * z, z)
        line = make_interp_spline(z, self.nz.T, 1)
        self._once, self._twice = line.antiderivative(), line.antiderivative(2)
        self._pieces = {s.k: splines.pieces_of(s.t, s.k + 1) for s in (self._once, self._twice)}

        cells = np.abs(self.nz[:, 1:] + self.nz[:, :-1]) / 2 * np.diff(z)
        remaining = np.cumsum(cells[:, ::-1], axis=1)[:, ::-1]
        self.farthest = float(z[1:][remaining.max(axis=0) > _NEGLIGIBLE][-1])

    def __len__(self) -> int:
        return len(self.nz)

    def nearer_than(self, z: Array, *moves: Array | None) -> Array:
        """The share of each bin in front of each z, (n, bins, len(z))."""
        return self._evaluate(self._once, self._before(z, *moves))

    def mean_nearer(self, z: Array, shifts: Any = None, stretches: Any = None) -> Array:
        """The mean of `nearer_than` from each z to the next, (n, bins, len(z) - 1)."""
        at = self._before(z, shifts, stretches)
        integral = self._evaluate(self._twice, at) + xp.maximum(at - self.z[-1], 0.0)
        means = (integral[..., 1:] - integral[..., :-1]) * (1 / np.diff(z))
        return means if stretches is None else means * stretches[:, :, None]

    def _before(self, z: Array, shifts: Any = None, stretches: Any = None) -> Array:
        """Where the galaxies that are now at z were before the moves."""
        at, mean = (
            z - (np.zeros((1, len(self))) if shifts is None else shifts)[:, :, None],
            self.mean[:, None],
        )
        return at if stretches is None else mean + (at - mean) * (1 / stretches)[:, :, None]

    def _evaluate(self, spline: BSpline, at: Array) -> Array:
        """Each bin's own spline at its own redshifts, (n, bins, m), held past the ends."""
        rows = xp.clip(at, self.z[0], self.z[-1]).reshape(-1, at.shape[2])
        own = spline.c[: len(spline.t) - spline.k - 1].T[:, None]
        values = splines.piecewise(*self._pieces[spline.k], np.tile(own, (len(at), 1, 1)), rows)
        return values.reshape(*at.shape)

    def quantile(self, share: float) -> Array:
        """For each bin, the redshift with this share of it in front."""
        shares = np.maximum.accumulate(self.nearer_than(self.z)[0], axis=1)
        return np.array([np.interp(share, row, self.z) for row in shares])

    def squares(self) -> Array:
        """The integral of each bin's n(z)^2."""
        near, far = self.nz[:, :-1], self.nz[:, 1:]
        return (near * near + near * far + far * far) @ np.diff(self.z) / 3

    def check_reach(self, last_z: float, where: str) -> None:
        """Refuse bins that lie past `last_z`, the end of a spectrum that `where` describes."""
        beyond = np.abs(1 - self.nearer_than(np.array([last_z]))[0, :, 0])
        if beyond.max() > _MOST_BEYOND:
            raise DomainError(
                f"in {self.name}, {beyond.max():.2%} of n(z) in bin {beyond.argmax()} lies past "
                f"z={last_z:g}, the end of {where}; cut n(z) there, or use a model that reaches "
                "further"
            )


class Shifts:
    """How far each of some `Bins` may move: not past the spectrum's `last_z`, nor past `end`."""

    def __init__(self, bins: Bins, last_z: float, end: float) -> None:
        self.name, self.end = f"dz_{bins.name}", end
        near, far = bins.quantile(_TAIL), bins.quantile(1 - _MOST_BEYOND)
        self.reach = np.array([near, far]) - bins.mean
        self.limits = np.array([-near, np.clip(last_z - far, 0, max(0, end - bins.farthest))])

    def checked(self, shifts: Array | None, stretches: Array | None) -> Array:
        """The room that is left at the near and far ends of each bin, (n, 2, bins), if any is."""
        moved: Any = np.zeros((1, 1, 1)) if shifts is None else shifts[:, None]
        if stretches is not None:
            moved = moved + (stretches[:, None] - 1) * self.reach
        return guard((moved - self.limits) * np.array([[1], [-1]]), 0.0, np.inf, self._refusal)

    def _refusal(self, room: Array, inside: Array) -> DomainError:
        row, is_far, index = np.argwhere(~inside)[0]
        limit = self.limits[is_far, index]
        harm = (f"over {_TAIL:.0%} of bin {index} below z=0", f"bin {index} past z={self.end:.3g}")
        return DomainError(
            f"{self.name}={limit + room[row, is_far, index] * (1 - 2 * is_far):.6g} pushes "
            f"{harm[is_far]}, counting what any stretch adds; the limit is {limit:.3g}, so narrow "
            "the prior, or move n(z) itself",
            self.name,
        )
