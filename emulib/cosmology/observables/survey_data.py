"""A measured data vector with its covariance, beside the survey that predicts it."""

import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from emulib.cosmology.observable import by_settings, finite_array, frozen
from emulib.cosmology.observables import layout, survey_files
from emulib.cosmology.observables.scales import STATISTICS
from emulib.cosmology.observables.survey_files import Point
from emulib.cosmology.observables.survey_settings import (
    bins_of,
    check_angles_are_points,
    check_are_spectra,
    scales_of,
)
from emulib.cosmology.observables.two_point import TwoPoint
from emulib.data.arguments import flag
from emulib.errors import DatasetError, SettingError, reading
from emulib.numerics.arrays import Array
from emulib.storage.atomic import PathLike


def _data(values: Any) -> Array:
    return finite_array("data", values, -np.inf, np.inf, "1")


def _covariance(values: Any) -> Array | None:
    return None if values is None else frozen(layout.symmetric(values))


@attrs.frozen(eq=False)
class SurveyData:
    """Measurements of a survey's `vector`, and their Gaussian likelihood.

    Parameters
    ----------
    survey : TwoPoint
    data : (entries,) array_like
    covariance : (entries, entries) array_like, optional
        One that is slightly asymmetric is averaged with its transpose.
    sources, lenses : tuple of str
        The name that a file gave each bin.

    Examples
    --------
    >>> measured = SurveyData.read("2pt.fits").cut(gamma_t=(30, 250), w=(20, 250))
    >>> measured.log_likelihood(bias=[1.4, 1.6], **cosmology)
    """

    survey: TwoPoint
    data: Array = attrs.field(converter=_data, repr=False)
    covariance: Array | None = attrs.field(default=None, converter=_covariance, repr=False)
    sources: tuple[str, ...] = ()
    lenses: tuple[str, ...] = ()
    _whitening: list[Array] = attrs.field(init=False, factory=list, repr=False)
    """Worked out at the first call, as a covariance may be positive definite only after cuts."""
    _token: uuid.UUID = attrs.field(init=False, factory=uuid.uuid4, repr=False)

    def __attrs_post_init__(self) -> None:
        count = len(self.survey.entries)
        for name, shape in (("data", (count,)), ("covariance", (count, count))):
            given = getattr(self, name)
            if given is not None and given.shape != shape:
                raise SettingError(
                    f"{name} has the shape {given.shape}, and the survey has {count} entries"
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return by_settings(self, self._token)

    @classmethod
    def read(
        cls,
        path: PathLike,
        model: Any = "hmcode",
        *,
        skip: Collection[str] = (),
        covariance: str | None = None,
        points: bool = False,
        z: Any = None,
        sources: Any = None,
        lenses: Any = None,
        **settings: Any,
    ) -> Self:
        """The n(z), data and covariance of a SACC file, or of a FITS file in the layout of DES.

        The entries keep the file's order, and its angular bins and bandpower windows are used.
        SACC needs the extra `surveys`. Its angles are in arcminutes, and its bins go by name.

        Parameters
        ----------
        path : path
        model : str, path, MatterPower or object
            The source of spectra.
        skip : collection of str
            The tables, or SACC's data types and tracers, to leave out. Any other that `TwoPoint`
            can't predict, such as a B mode, is refused.
        covariance : str, optional
            The name of a FITS file's covariance. By default COVMAT, or the only one.
        points : bool
            Take angles without edges as points, however far apart they are.
        z, sources, lenses : array_like, optional
            n(z), as for `TwoPoint`, in the place of the file's. Give a row for each bin in use.
        **settings
            For `TwoPoint`, such as `extrapolate`; or `theta_edges` or `ell_edges`, for a file that
            does not state its bins.
        """
        edges = {n: settings.pop(n) for n in layout.EDGES if n in settings}
        edges = {name: value for name, value in edges.items() if value is not None}
        with reading(path, DatasetError, "is not a sound SACC or two-point FITS file"):
            skip = [skip] if isinstance(skip, str) else skip
            contents = survey_files.read(Path(path), skip, covariance)
            if not contents.points:
                raise DatasetError("no measurement is left")
            names, tables = bins_of(contents, z, {"sources": sources, "lenses": lenses})
            scales, indices = scales_of(contents.points, edges)
            check_are_spectra(contents.points)
            if flag("points", points) and not scales.keys() <= {"theta", "ell"}:
                raise DatasetError("its bins have edges or windows, so leave out points=True")
            if not (points or edges):
                check_angles_are_points(contents)

        def entry(point: Point, index: int) -> tuple[Any, ...]:
            statistic = STATISTICS[point.statistic]
            i = names[statistic.first].index(point.first)
            j = names[statistic.second].index(point.second)
            return point.statistic, i, j, index, point.scale

        entries = np.array(list(map(entry, contents.points, indices)), layout.ENTRY)
        survey = TwoPoint(model, **tables, **scales, entries=entries, **settings)
        data = [point.value for point in contents.points]
        return cls(survey, data, contents.covariance, names["sources"], names["lenses"])

    def cut(self, **limits: Any) -> Self:
        """Only the entries within limits on scale, which are as for `TwoPoint.within`."""
        kept = self.survey.within(**limits)
        covariance = None if self.covariance is None else self.covariance[np.ix_(kept, kept)]
        survey = self.survey.cut(**limits)
        return attrs.evolve(self, survey=survey, data=self.data[kept], covariance=covariance)

    def residuals(self, **parameters: Any) -> Array:
        """The prediction less the data, in directions with independent errors of 1.

        It is called as the survey is, and is for a least-squares fit.
        """
        if not self._whitening:
            if self.covariance is None:
                raise SettingError("these data have no covariance; give one, as in SurveyData(...)")
            self._whitening.append(layout.whitened(self.covariance, np.eye(len(self.data))).T)
        return (self.survey.vector(**parameters) - self.data) @ self._whitening[0]

    def log_likelihood(self, **parameters: Any) -> Array:
        """-chi^2 / 2, in the parameters' shape. It is called as the survey is, also by JAX."""
        return -0.5 * (self.residuals(**parameters) ** 2).sum(axis=-1)
