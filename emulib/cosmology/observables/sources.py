"""The redshifts of lensed galaxies, and the lensing efficiency that follows from them."""

from collections.abc import Mapping

import numpy as np

from emulib.cosmology.theory.background import distance_function
from emulib.errors import DomainError, SettingError
from emulib.numerics.arrays import Array

_LENSES = (128, 2048)
_LENSES_BEFORE_A_BIN = 40
_CELLS_PER_LENS = 8
_MOST_BEYOND = 1e-3
"""The share of a bin that may lie past the model's last z. The lenses left out there enter as its square."""


class Sources:
    """Bins of sources, `nz` (bins, len(z)), and the nodes of an integral over the lenses in front of them.

    n(z) is linear between its samples and zero outside them. The spectrum ends at `last_z`, which
    `where` describes.
    """

    def __init__(self, z: Array, nz: Array, last_z: float = np.inf, where: str = "") -> None:
        if z.ndim != 1 or len(z) < 2 or (np.diff(z) <= 0).any():
            raise SettingError(
                "z must be a flat array of at least two redshifts, in ascending order"
            )
        if nz.ndim != 2 or nz.shape[1] != len(z):
            raise SettingError(
                f"nz has the shape {nz.shape}; it needs a row for each bin, with len(z)={len(z)} "
                "values"
            )
        if not (counts := np.trapezoid(nz, z)).all():
            raise SettingError(f"n(z) is zero everywhere in bin {counts.argmin()}")
        nz = nz / counts[:, None]

        # Nodes even in the root of ln(1 + z) crowd near the observer, where k = ell / chi changes
        # fastest.
        remaining = np.cumsum(((nz[:, 1:] + nz[:, :-1]) / 2 * np.diff(z))[:, ::-1], axis=1)[:, ::-1]
        farthest = min(z[1:][remaining.max(axis=0) > 1e-5][-1], last_z)
        top, nearest = np.sqrt(np.log1p([farthest, z[1:][remaining.min(axis=0) > 0.5][-1]]))
        count = int(np.clip(_LENSES_BEFORE_A_BIN * top / nearest, *_LENSES))
        root = np.linspace(0, top, count * _CELLS_PER_LENS + 1)
        fine, lenses = np.expm1(root**2), slice(_CELLS_PER_LENS // 2, None, _CELLS_PER_LENS)
        self.z = fine[lenses]
        self.dz = 2 * root[lenses] * (1 + self.z) * top / count

        edges = np.union1d(fine, z)
        middles = (edges[1:] + edges[:-1]) / 2
        self._shares = np.array([np.interp(middles, z, row, 0, 0) for row in nz]) * np.diff(edges)
        self._first = np.searchsorted(edges, self.z)
        self._distances = distance_function(np.append(self.z, middles))
        self._behind = self._sum_behind(self._shares)
        if (beyond := self._shares[:, middles > last_z].sum(axis=1)).max() > _MOST_BEYOND:
            raise DomainError(
                f"{beyond.max():.2%} of n(z) in bin {beyond.argmax()} lies past z={last_z:g}, the "
                f"end of {where}; cut n(z) there, or use a model that reaches further"
            )

    def _sum_behind(self, cells: Array) -> Array:
        return np.cumsum(np.add.reduceat(cells, self._first, axis=1)[:, ::-1], axis=1)[:, ::-1]

    def efficiency(self, c: Mapping[str, float]) -> tuple[Array, Array]:
        """The lenses' distances chi in Mpc, and the mean of 1 - chi / chi_source over each bin, (bins, lenses)."""
        chi, sources = np.split(self._distances(c), [len(self.z)])
        return chi, self._behind - chi * self._sum_behind(self._shares / sources)
