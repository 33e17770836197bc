"""A photometric survey's whole data vector: shear, galaxy-galaxy lensing and clustering."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.observable import SAME, FromSpectra, by_settings, frozen
from emulib.cosmology.observables import covariance, layout, scales
from emulib.cosmology.observables.projection import Projection
from emulib.cosmology.observables.sources import Bins, distributions
from emulib.data.arguments import in_units
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.errors import ParameterError, SettingError
from emulib.numerics.arrays import Array

_KINDS = ("sources", "lenses")
_BIAS = (0.5, 4)


def _table(**options: Any) -> Any:
    return attrs.field(default=None, eq=SAME, hash=False, **options)


@attrs.frozen
class TwoPoint(FromSpectra):
    """The 3x2pt statistics of a survey, in Limber's approximation. JAX can trace its values.

    With the transverse distance S(chi), and P of all matter::

        C_ell   = integral of dchi W_i W_j / S^2 P((ell + 1/2) / S, z)
        shear:    W = (1 + m) s(ell) (kappa + A n(z) dz/dchi)
        density:  W = bias n(z) dz/dchi + magnification ell (ell + 1) / (ell + 1/2)^2 kappa
        kappa   = (3/2) Omega_m (H0 / c)^2 (1 + z) S * integral of dz' n(z') S(chi' - chi) / S(chi')
        A       = -A_IA ((1 + z) / 1.62)^eta_IA 0.013877 Omega_m / D(z)
        s(ell)  = ((ell + 2)(ell + 1) ell (ell - 1))^(1/2) / (ell + 1/2)^2

    D is the growth of all matter without free streaming, with D(0) = 1. The statistics at an angle
    are sums over the sphere, from the dipole up. There are no redshift-space distortions.

    Parameters
    ----------
    model : str, path, MatterPower or object
        The source of spectra, as for `Observable`.
    z : array_like
        Ascending redshifts at which the distributions are sampled.
    sources, lenses : array_like, (bins, len(z))
        n(z), as for `ShearSpectrum`. Either may be left out, and its statistics with it.
    ell : array_like
        Multipoles from 2 to 1e6. Give one of this and the next three.
    theta : array_like
        Angles from 0.1 to 600, in arcminutes.
    ell_edges, theta_edges : array_like, (bins + 1,) or (bins, 2)
        The edges of bins, for the mean over a band's modes, up to 1e5, or over an annulus's area.
    windows : array_like, (bands, len(ell))
        Beside `ell`, which may then start at 0: the bandpowers are `windows @ C_ell`.
    entries : structured array
        What `vector` holds, in order. Each has a `statistic`, the bins `i` and `j`, the `index` of
        its multipole or angle, and that `scale`. By default, all that differ.
    extrapolate : bool
        Accept a result that leans on the spectrum's tails. See `ShearCorrelation`.

    Examples
    --------
    >>> survey = TwoPoint("hmcode", z, sources=nz_sources, lenses=nz_lenses, ell=[100, 300])
    >>> survey(bias=[1.4, 1.6], A_IA=0.5, **cosmology)["galaxy"].shape
    (2, 2, 2)
    """

    name = "two_point"
    z: Array = attrs.field(eq=SAME, hash=False)
    sources: Any = _table()
    lenses: Any = _table()
    ell: Any = _table(kw_only=True, converter=layout.scale_array("ell", 0, 1e6, "1"))
    theta: Any = _table(kw_only=True, converter=layout.scale_array("theta", 0.1, 600, "arcmin"))
    ell_edges: Any = _table(kw_only=True, converter=layout.EDGES["ell_edges"])
    theta_edges: Any = _table(kw_only=True, converter=layout.EDGES["theta_edges"])
    windows: Any = _table(kw_only=True, repr=False)
    entries: Any = _table(kw_only=True, repr=False)
    space: ParameterSpace = attrs.field(default=None, kw_only=True)
    _projection: Projection = attrs.field(init=False, repr=False, eq=False)
    _places: Array = attrs.field(init=False, repr=False, eq=False)
    _parts: dict[str, Any] = attrs.field(init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        keep = functools.partial(object.__setattr__, self)
        given = {kind: getattr(self, kind) for kind in _KINDS if getattr(self, kind) is not None}
        if not given:
            raise SettingError("TwoPoint needs sources, lenses or both")
        labelled_z = self.z
        for kind, nz in given.items():
            z, nz = distributions(labelled_z, nz, kind)
            keep("z", frozen(z))
            keep(kind, frozen(np.atleast_2d(nz)))
        if self.windows is not None:
            keep("windows", frozen(in_units("windows", self.windows, "1")))
        bins = {kind: Bins(kind, self.z, getattr(self, kind)) for kind in given}
        options = {name: getattr(self, name) for name in layout.SCALES}
        projection = Projection(self, bins, layout.chosen_scales(options, self.windows))
        keep("_projection", projection)
        keep("entries", frozen(layout.entries(projection.shapes, self.scales, self.entries)))
        keep("_places", layout.places(projection.shapes, self.entries))
        keep("_parts", self._layout())
        if self.space is None:
            space, biases = self.default_space(), projection.nuisance.groups.get("bias", ())
            keep("space", attrs.evolve(space, ranges=space.ranges | dict.fromkeys(biases, _BIAS)))

    def __reduce__(self) -> tuple[Any, ...]:
        return by_settings(self, self._projection.token)

    def _layout(self) -> dict[str, tuple[slice, tuple[int, ...]]]:
        """Where each statistic lies in the flat array, and its shape."""
        points = self.theta if self.ell is None else self.ell
        along = self.scales.shape if points is None or self.windows is not None else points.shape
        starts, shapes = layout.starts(self._projection.shapes), self._projection.shapes
        return {
            name: (slice(starts[name], starts[name] + i * j * count), (i, j, *along))
            for name, (i, j, count) in shapes.items()
            if name not in self._projection.unresolved
        }

    @property
    def scales(self) -> Array:
        """The multipoles or the angles. That of a bin is its mean."""
        return self._projection.scales.centres

    def __call__(self, **parameters: Any) -> dict[str, Array]:
        """Every statistic, for every pair of bins.

        Parameters
        ----------
        **parameters
            The cosmology, as for `MatterPower.power`, and the survey's own. For each bin of lenses:
            `bias`, `magnification` (5 s - 2, or 2 alpha - 2) and `dz_lenses`. For each bin of
            sources: `m` and `dz_sources`. For all sources: `A_IA` and `eta_IA`. All but `bias`
            default to 0. A shift means n(z - dz), normalised again over z above 0.

            A parameter of a bin has the bin as its last axis, or is one number for all; or give
            `bias_0`, `bias_1` and so on. All other axes broadcast together.

        Returns
        -------
        dict
            For multipoles: `shear` (sources, sources, ell), `galaxy_shear` (lenses, sources, ell)
            and `galaxy` (lenses, lenses, ell). For angles: `xi_plus`, `xi_minus`, `gamma_t` and
            `w`, shaped alike. The parameters' shape comes first.
        """
        return self._by_name(self._projection.answer("values", parameters))

    def tail_error(self, **parameters: Any) -> dict[str, Array]:
        """As `Integral.tail_error`, with the arguments and the shapes of a call."""
        return self._by_name(self._projection.answer("tail_error", parameters))

    def _by_name(self, flat: Array) -> dict[str, Array]:
        batch = flat.shape[:-1]
        return {n: flat[..., at].reshape(batch + shape) for n, (at, shape) in self._parts.items()}

    def vector(self, **parameters: Any) -> Array:
        """The values of the `entries`, after the parameters' shape. The arguments are a call's."""
        self._projection.check_entries(self.entries)
        return self._projection.answer("values", parameters)[..., self._places]

    def gradient(self, **parameters: Any) -> dict[str, Array]:
        """The exact derivatives of `vector`, which takes the same arguments.

        Returns
        -------
        dict
            By the name of each parameter given, or of each bin's, as `bias_0`.
        """
        self._projection.check_entries(self.entries)
        slopes = self._projection.slopes(parameters)
        return {name: slope[..., self._places] for name, slope in slopes.items()}

    def within(self, **limits: Any) -> Array:
        """Whether each of the `entries` passes some cuts on scale.

        Parameters
        ----------
        **limits
            By a statistic's name: the least and the greatest multipole or angle, or None to drop
            it. Each limit is a number, one for each first bin, or one for each pair of bins.

        Examples
        --------
        >>> survey.within(xi_minus=(60, 250), gamma_t=([64, 40], 250), w=None)
        """
        units = "1" if self._projection.scales.name == "ell" else "arcmin"
        return layout.within(self._projection.shapes, self.entries, units, limits)

    def cut(self, **limits: Any) -> "TwoPoint":
        """This survey, with only the entries that are `within` these limits in its `vector`."""
        return attrs.evolve(self, entries=self.entries[self.within(**limits)])

    def gaussian_covariance(
        self,
        *,
        f_sky: float,
        source_density: Any = None,
        lens_density: Any = None,
        shape_noise: Any = None,
        **parameters: Any,
    ) -> Array:
        """The covariance of `vector` for Gaussian fields, at one point. It needs bins of scale.

        Parameters
        ----------
        f_sky : float
            The fraction of the sky. Its shape is taken to couple no modes.
        source_density, lens_density : array_like
            Galaxies per square arcminute, in each bin.
        shape_noise : array_like
            The rms of one component of the ellipticity, in each bin of sources.
        **parameters
            As for a call.

        Returns
        -------
        (entries, entries) array
        """
        noise = covariance.noise(self._projection, source_density, lens_density, shape_noise)
        bins: covariance.Annuli | covariance.Bands
        if self.theta_edges is not None:
            bins = covariance.Annuli(self.theta_edges)
        elif self.ell_edges is not None:
            bins = covariance.Bands(*scales.band_windows(self.ell_edges))
        elif self.windows is not None:
            bins = covariance.Bands(self.ell, self.windows)
        else:
            name = self._projection.scales.name
            raise SettingError(
                f"a covariance needs the widths of bins; give {name}_edges for {name}"
            )
        point = self._one_point(parameters)
        return covariance.gaussian(self._projection, point, self.entries, bins, noise, f_sky)

    def emulator_covariance(self, **parameters: Any) -> Array:
        """The covariance of the error that the model puts into `vector`, at one point.

        It holds the model's `covariance` and the allowance for its tails. Add it to the data's.

        Returns
        -------
        (entries, entries) array
        """
        changes = covariance.emulator_modes(self._projection, self._one_point(parameters))
        return changes[:, self._places].T @ changes[:, self._places]

    def fisher(self, covariance: Any, /, **parameters: Any) -> tuple[list[str], Array]:
        """The Fisher matrix at one point, for a fixed covariance of `vector`.

        Returns
        -------
        names : list of str
            Those of `gradient`. To hold a parameter fixed, drop its row and column.
        matrix : (names, names) array
        """
        gradient = self.gradient(**self._one_point(parameters))
        slopes = layout.whitened(covariance, np.transpose(list(gradient.values())))
        return list(gradient), slopes.T @ slopes

    def _one_point(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        point = self._projection.nuisance.spread(parameters)
        for name, value in point.items():
            if np.ndim(value):
                raise ParameterError(f"{name} has the shape {np.shape(value)}; give one point")
        return {name: v for name, v in point.items() if v is not None or name != "logT_AGN"}

    @property
    def outputs(self) -> Sequence[Output]:
        name = self._projection.scales.name
        scale = Axis(name, self.scales, "arcmin" if name == "theta" else "", log=True)
        outputs = []
        for statistic, (rows, columns, _) in self._projection.shapes.items():
            first, second = scales.STATISTICS[statistic][:2]
            pair = Axis(f"{first}_i", np.arange(rows)), Axis(f"{second}_j", np.arange(columns))
            outputs.append(Output(statistic, [*pair, scale], "1"))
        return outputs

    def run(self, **parameters: Any) -> Mapping[str, Any]:
        shapes = self._projection.shapes
        return {name: found.reshape(shapes[name]) for name, found in self(**parameters).items()}
