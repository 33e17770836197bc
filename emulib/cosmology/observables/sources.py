"""The redshifts of lensed galaxies, and the lensing efficiency that follows from them."""

from typing import Any

import numpy as np

from emulib.data.arguments import check_paired, in_units
from emulib.errors import DomainError, ParameterError, SettingError
from emulib.numerics.arrays import Array

_LENSES = (128, 2048)
_LENSES_BEFORE_A_BIN = 40
_CELLS_PER_LENS = 8
_MOST_BEYOND = 1e-3
"""The share of a bin that may lie past the model's last z. The error is about its square."""
_MOST_NEGATIVE = 0.1
"""How large the negative part of a bin may be, as a share of the positive part."""
_LAST_SCATTERING = 1100


def distributions(z: Any, nz: Any) -> tuple[Array, Array]:
    """Checked redshifts, and n(z) with z along its last axis, from arrays that may be labelled."""
    redshifts = in_units("z", z, "1")
    if redshifts.ndim != 1 or len(redshifts) < 2 or not (np.diff(redshifts) > 0).all():
        raise SettingError("z must be a flat array of at least two redshifts, in ascending order")
    for end in redshifts[[0, -1]]:
        if not 0 <= end <= _LAST_SCATTERING:
            raise DomainError(f"z={end:.6g} must be from 0 to {_LAST_SCATTERING}")

    if isinstance(nz, list | tuple) and any(np.ndim(row) for row in nz):
        nz = [_along_z(z, redshifts, row) for row in nz]
    counts = _along_z(z, redshifts, nz)
    if counts.ndim not in (1, 2) or counts.shape[-1] != len(redshifts) or not counts.size:
        raise SettingError(
            f"nz has the shape {counts.shape}; it needs a row for each bin, with "
            f"len(z)={len(redshifts)} values"
        )
    _check_counts(redshifts, np.atleast_2d(counts))
    return redshifts, counts


def _along_z(z: Any, redshifts: Array, nz: Any) -> Array:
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
                "nz is labelled with other redshifts than z, or the same in another order; pass "
                "its own as z, or its .values to pair them by position"
            )
    else:
        check_paired({"z": z, "nz": nz})
    return in_units("nz", nz, None)  # any unit will do, as each bin is normalised


def _check_counts(z: Array, nz: Array) -> None:
    if not np.isfinite(nz).all():
        raise DomainError(f"nz={nz[~np.isfinite(nz)][0]} must be finite")
    positive = np.trapezoid(np.maximum(nz, 0), z)
    negative = np.trapezoid(np.maximum(-nz, 0), z)
    for index, row in enumerate(nz):
        if negative[index] > _MOST_NEGATIVE * positive[index]:
            raise DomainError(
                f"nz={row.min():.6g} must be no more than noise: the negative part of bin {index} "
                f"is over {_MOST_NEGATIVE:.0%} of the positive; check the column, or clip it at 0"
            )
        if not positive[index]:
            raise SettingError(f"n(z) is zero everywhere in bin {index}")


class Sources:
    """Bins of sources, and the nodes `z` and weights `dz` of an integral over their lenses.

    `nz` is (bins, len(z)). It is linear between its samples and zero outside them. The spectrum
    ends at `last_z`, which `where` describes. `redshifts` are the lenses', and then the sources'.
    """

    def __init__(self, z: Array, nz: Array, last_z: float = np.inf, where: str = "") -> None:
        nz = nz / np.trapezoid(nz, z)[:, None]

        # Nodes even in the root of ln(1 + z) crowd near the observer, where k = ell / chi changes
        # fastest.
        top, count = _extent(z, nz, last_z)
        root = np.linspace(0, top, count * _CELLS_PER_LENS + 1)
        fine = np.expm1(root**2)
        lenses = slice(_CELLS_PER_LENS // 2, None, _CELLS_PER_LENS)
        self.z = fine[lenses]
        self.dz = 2 * root[lenses] * (1 + self.z) * top / count

        edges = np.union1d(fine, z)
        middles = (edges[1:] + edges[:-1]) / 2
        self._shares = np.array([np.interp(middles, z, row, 0, 0) for row in nz]) * np.diff(edges)
        self._first = np.searchsorted(edges, self.z)
        self.redshifts = np.append(self.z, middles)
        self._behind = self._sum_behind(self._shares)

        beyond = np.abs(self._shares[:, middles > last_z].sum(axis=1))
        if beyond.max() > _MOST_BEYOND:
            raise DomainError(
                f"{beyond.max():.2%} of n(z) in bin {beyond.argmax()} lies past z={last_z:g}, the "
                f"end of {where}; cut n(z) there, or use a model that reaches further"
            )

    def _sum_behind(self, cells: Array) -> Array:
        """For each lens, the sum of the cells behind it."""
        return _sum_from_the_end(np.add.reduceat(cells, self._first, axis=1))

    def efficiency(self, chi: Array, curvature: float) -> tuple[Array, Array]:
        """The lenses' transverse distances S(chi), and each bin's mean S(chi' - chi) / S(chi').

        `chi` has the radial distances of `redshifts`, in Mpc, and `curvature` is Omega_k (H0/c)^2.
        """
        root = np.sqrt(abs(curvature))
        sine, cosine = (np.sinh, np.cosh) if curvature > 0 else (np.sin, np.cos)
        size, slope = sine(root * chi) / root if root else chi, cosine(root * chi)
        if size.min() <= 0:
            raise DomainError("omk is so far below 0 that the sources lie past the antipode")
        lenses, sources = slice(len(self.z)), slice(len(self.z), None)
        nearness = self._sum_behind(self._shares * (slope[sources] / size[sources]))
        return size[lenses], slope[lenses] * self._behind - size[lenses] * nearness


def _sum_from_the_end(values: Array) -> Array:
    return np.cumsum(values[:, ::-1], axis=1)[:, ::-1]


def _extent(z: Array, nz: Array, last_z: float) -> tuple[float, int]:
    """The root of ln(1 + z) at the farthest lens, and enough lenses for the nearest bin."""
    cells = np.abs(nz[:, 1:] + nz[:, :-1]) / 2 * np.diff(z)
    remaining = _sum_from_the_end(cells)
    farthest = min(z[1:][remaining.max(axis=0) > 1e-5][-1], last_z)
    nearest_median = z[1:][remaining.min(axis=0) > 0.5][-1]
    top, nearest = np.sqrt(np.log1p([farthest, nearest_median]))
    return top, int(np.clip(_LENSES_BEFORE_A_BIN * top / nearest, *_LENSES))
