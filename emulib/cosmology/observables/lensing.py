"""Tomographic cosmic shear in the Limber approximation (Kilbinger et al. 2017, MNRAS 472, 2126).

There are no intrinsic alignments, shear calibration or reduced-shear terms. `TwoPoint` has the
first two.
"""

from abc import abstractmethod
from collections.abc import Sequence

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.integral import NEIGHBOURS, Integral
from emulib.cosmology.observable import SAME, frozen, grid
from emulib.cosmology.observables import transforms
from emulib.cosmology.observables.limber import Effects
from emulib.cosmology.observables.projection import Projection
from emulib.cosmology.observables.redshifts import Bins, distributions
from emulib.data.outputs import Axis, Output


@attrs.frozen
class Shear(Integral):
    """What the statistics of shear share: they are a `Projection` of sources alone."""

    z: Array = attrs.field(eq=SAME, hash=False)
    nz: Array = attrs.field(eq=SAME, hash=False)

    def integrator(self) -> Projection:
        # The labels of the one are read against those of the other, so no converter can do this.
        z, nz = distributions(self.z, self.nz)
        object.__setattr__(self, "z", frozen(z))
        object.__setattr__(self, "nz", frozen(nz))
        ell, found = self._transforms()
        return Projection(self, {"sources": Bins("nz", z, nz)}, ell, found, Effects(), {})

    @abstractmethod
    def _transforms(self) -> tuple[Array, transforms.Transforms]: ...

    @property
    def bins(self) -> int:
        """The number of bins of sources."""
        return len(np.atleast_2d(self.nz))

    @property
    def _pairs(self) -> list[Axis]:
        return [Axis(name, np.arange(self.bins)) for name in ("i", "j")]


@attrs.frozen
class ShearSpectrum(Shear):
    """The E-mode C_ell of each pair of bins, shaped `parameters.shape + (bins, bins) + ell.shape`.

    It has no unit. With P of all matter, and the transverse distance S(chi), which is chi itself
    without curvature::

        C_ell = (ell + 2)(ell + 1) ell (ell - 1) / (ell + 1/2)^4
                * integral of dchi W_i W_j / S^2 P((ell + 1/2) / S, z)
        W_i   = (3/2) Omega_m (H0 / c)^2 (1 + z) S * integral of dz' n_i(z') S(chi' - chi) / S(chi')

    Parameters
    ----------
    model : str, path, MatterPower or object
        The source of spectra, as for `Observable`.
    z : array_like
        Ascending redshifts at which `nz` is sampled.
    nz : array_like, (bins, len(z))
        The distribution of each bin's sources, in any normalisation. It is linear between its
        samples and zero outside them, so give a histogram at the centres of its bins. Small
        negative values, as in a noisy estimate, are used as they are.
    ell : array_like
        Multipoles from 2 to 1e6.
    extrapolate : bool
        See `Integral`.

    Examples
    --------
    >>> z = np.linspace(0, 3, 301)
    >>> shear = ShearSpectrum("hmcode", z, [z * np.exp(-3 * z)], ell=[100, 1000])
    >>> shear(Omega_m=0.31, ombh2=0.0224, h=0.68, ns=0.965, S8=0.8, mnu=0.06).shape
    (1, 1, 2)
    """

    name = "shear_spectrum"
    ell: Array = grid(2, 1e6)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bins, self.bins, *self.ell.shape

    @property
    def outputs(self) -> Sequence[Output]:
        ell = Axis("ell", self.ell.ravel(), log=True)
        return [Output("shear", [*self._pairs, ell], "1", log=True)]

    def _transforms(self) -> tuple[Array, transforms.Transforms]:
        return self.ell.ravel(), transforms.multipoles(self.ell.ravel(), ["sources"])


@attrs.frozen
class ShearCorrelation(Shear):
    """xi+ and xi-, shaped `parameters.shape + (2, bins, bins) + theta.shape`.

    They are the flat-sky Hankel transforms of `ShearSpectrum`, as in CCL's default, at each angle
    and not averaged over a bin. For sources at z near 1, they differ from the sum over the sphere
    by about 1% between 30 and 300 arcminutes.

    Parameters
    ----------
    model : str, path, MatterPower or object
        The source of spectra, as for `Observable`.
    z, nz : array_like
        The sources, as for `ShearSpectrum`.
    theta : array_like
        Angles from 0.1 to 600, in arcminutes.
    extrapolate : bool
        See `Integral`. Without it, a model that reaches k = 30 is also allowed an error below the
        shape noise of a survey such as LSST, which is 1.3e-6 arcminutes / theta.

    Examples
    --------
    >>> xi_plus, xi_minus = ShearCorrelation("hmcode", z, nz, theta=[1, 10, 100])(**cosmology)
    """

    name = "shear_correlation"
    theta: Array = grid(0.1, 600, "arcmin")

    @property
    def shape(self) -> tuple[int, ...]:
        return 2, self.bins, self.bins, *self.theta.shape

    @property
    def outputs(self) -> Sequence[Output]:
        axes = [*self._pairs, Axis("theta", self.theta.ravel(), "arcmin", log=True)]
        return [Output(name, axes, "1") for name in ("xi_plus", "xi_minus")]

    def _transforms(self) -> tuple[Array, transforms.Transforms]:
        at = transforms.nodes(least_angle=NEIGHBOURS.min() * self.theta.min())
        return at, transforms.angles(self.theta.ravel(), None, at, ["sources"], flat=True)
