"""A measured data vector with its covariance, beside the survey that predicts it."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from emulib.cosmology.observable import finite_array, frozen
from emulib.cosmology.observables import layout, survey_files
from emulib.cosmology.observables.scales import REAL, STATISTICS
from emulib.cosmology.observables.survey_files import Contents, Point
from emulib.cosmology.observables.two_point import TwoPoint
from emulib.data.arguments import in_units
from emulib.errors import DatasetError, SettingError, reading
from emulib.numerics.arrays import Array
from emulib.storage.atomic import PathLike


def _data(values: Any) -> Array:
    return finite_array("data", values, -np.inf, np.inf, "1")


def _covariance(values: Any) -> Array | None:
    return None if values is None else frozen(in_units("covariance", values, "1"))


@attrs.frozen(eq=False)
class SurveyData:
    """Measurements of a survey's `vector`, and their Gaussian likelihood.

    Parameters
    ----------
    survey : TwoPoint
    data : (entries,) array_like
    covariance : (entries, entries) array_like, optional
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

    def __attrs_post_init__(self) -> None:
        count = len(self.survey.entries)
        for name, shape in (("data", (count,)), ("covariance", (count, count))):
            given = getattr(self, name)
            if given is not None and given.shape != shape:
                raise SettingError(
                    f"{name} has the shape {given.shape}, and the survey has {count} entries"
                )

    @classmethod
    def read(
        cls, path: PathLike, model: Any = "hmcode", *, skip: Collection[str] = (), **settings: Any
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
        **settings
            For `TwoPoint`, such as `extrapolate`.
        """
        with reading(path, DatasetError, "is not a sound SACC or two-point FITS file"):
            contents = survey_files.read(Path(path), [skip] if isinstance(skip, str) else skip)
            points = contents.points
            scales, indices = _scales(points)
            names = {kind: _names(contents, kind) for kind in ("sources", "lenses")}
            tables = _distributions(contents, names)

        def entry(point: Point, index: int) -> tuple[Any, ...]:
            statistic = STATISTICS[point.statistic]
            i = names[statistic.first].index(point.first)
            j = names[statistic.second].index(point.second)
            return point.statistic, i, j, index, point.scale

        entries = np.array(list(map(entry, points, indices)), layout.ENTRY)
        survey = TwoPoint(model, **tables, **scales, entries=entries, **settings)
        return cls(survey, [point.value for point in points], contents.covariance, **names)

    def cut(self, **limits: Any) -> Self:
        """Only the entries within limits on scale, which are as for `TwoPoint.within`."""
        kept = self.survey.within(**limits)
        covariance = None if self.covariance is None else self.covariance[np.ix_(kept, kept)]
        survey = self.survey.cut(**limits)
        return attrs.evolve(self, survey=survey, data=self.data[kept], covariance=covariance)

    @functools.cached_property
    def _whitening(self) -> Array:
        if self.covariance is None:
            raise SettingError("these data have no covariance; give one, as in SurveyData(...)")
        return layout.whitened(self.covariance, np.eye(len(self.data))).T

    def residuals(self, **parameters: Any) -> Array:
        """The prediction less the data, in directions with independent errors of 1.

        It is called as the survey is, and is for a least-squares fit.
        """
        return (self.survey.vector(**parameters) - self.data) @ self._whitening

    def log_likelihood(self, **parameters: Any) -> Array:
        """-chi^2 / 2, in the parameters' shape. It is called as the survey is, also by JAX."""
        return -0.5 * (self.residuals(**parameters) ** 2).sum(axis=-1)


def _names(contents: Contents, kind: str) -> tuple[str, ...]:
    """The tracers that some point uses as this kind, in the file's order."""
    used = {
        name
        for point in contents.points
        for name, own in zip(point[1:3], STATISTICS[point.statistic][:2], strict=True)
        if own == kind
    }
    if lacking := used - contents.tracers.keys():
        raise DatasetError(f"it has no n(z) for {min(lacking)}")
    return tuple(name for name in contents.tracers if name in used)


def _distributions(contents: Contents, names: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    """`z`, `sources` and `lenses`, on all the redshifts that any tracer has."""
    tracers = {name: contents.tracers[name] for own in names.values() for name in own}
    for name, (z, _) in tracers.items():
        if not (np.diff(z) > 0).all():
            raise DatasetError(f"the redshifts of {name} must ascend")
    z = np.unique(np.concatenate([z for z, _ in tracers.values()]).round(9))
    rows = {n: np.interp(z, np.round(own, 9), nz, 0, 0) for n, (own, nz) in tracers.items()}
    return {"z": z} | {kind: [rows[name] for name in own] for kind, own in names.items() if own}


def _scales(points: Sequence[Point]) -> tuple[dict[str, Any], list[int]]:
    """The keywords of `TwoPoint` for the distinct scales or windows, and each point's index."""
    if not points:
        raise DatasetError("no measurement is left")
    if len({(point.statistic in REAL, type(point.window)) for point in points}) > 1:
        raise DatasetError(
            "it mixes multipoles and angles, or kinds of window; leave one kind out with skip"
        )
    keys: list[Any] = [point.scale if point.window is None else point.window for point in points]
    index = {key: place for place, key in enumerate(sorted(set(keys)))}
    name, indices = "theta" if points[0].statistic in REAL else "ell", [index[k] for k in keys]
    if not isinstance(keys[0], bytes):
        return {name if points[0].window is None else f"{name}_edges": list(index)}, indices
    tables = [np.frombuffer(key).reshape(2, -1) for key in index]
    ell = np.unique(np.concatenate([table[0] for table in tables]))
    windows = np.zeros((len(tables), len(ell)))
    for row, (own, weights) in zip(windows, tables, strict=True):
        row[np.searchsorted(ell, own)] = weights
    return {"ell": ell, "windows": windows}, indices
