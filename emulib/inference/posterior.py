"""The result of inference, and the way to it from any likelihood."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd
import xarray as xr
from scipy import optimize, stats

from emulib.arrays import Array
from emulib.errors import ParameterError
from emulib.inference import figures, sampling
from emulib.inference.target import Target
from emulib.parts.settings import check_whole_number
from emulib.storage import netcdf
from emulib.storage.atomic import PathLike, writing
from emulib.text import one_line
from emulib.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CALLS = 1_000_000
_POOR_FIT = 1e-3
_NEAR_THE_EDGE, _SHARE_AT_THE_EDGE = 0.2, 0.02
"""In sigma, and of the samples. A normal posterior reaches this if it is cut at 1.7 sigma."""
_LIKE_THE_PRIOR = 0.25
"""Of the change in the mean and the width, in the prior's own sigma."""
_AT_THE_EDGE = (
    "the posterior presses on the domain's edge in {}, so the domain sets a limit there that the "
    "data do not",
    "the data hardly constrain {}: the posterior is the prior there, out to the domain's edge",
)


class InferenceWarning(UserWarning):
    """A posterior comes with a caveat, which is also among its `notes`."""


@attrs.frozen(eq=False, repr=False)
class Posterior:
    """What `infer` returns. Printing it gives a table, the best fit's chi-squared and the notes.

    Attributes
    ----------
    samples : xarray.Dataset
        Equally weighted, over (chain, draw): the free parameters, and then the derived ones.
    log_likelihood : xarray.DataArray
        -chi^2 / 2 of each sample.
    best : dict
        The parameters at the posterior's peak.
    chi_squared : float
        There. It allows for the emulator's error.
    data_points : int
    converged : bool
        Whether every free parameter has an R-hat under 1.01 and 2,000 effective samples.
    notes : tuple of str
        The caveats: a poor fit, a prior that was cut, the domain's edge, no convergence.
    emulator_share : dict
        For each parameter with numbers for values, the share of its interval's width that would
        go if the emulator were exact.
    fits : tuple of xarray.Dataset
        For each observation: the data, their errors, and quantiles of the predictions.
    model : Emulator
    runs : xarray.Dataset
        The simulator's runs, if one was given.
    """

    samples: xr.Dataset
    log_likelihood: xr.DataArray
    best: dict[str, Any]
    chi_squared: float
    data_points: int
    converged: bool
    notes: tuple[str, ...]
    emulator_share: dict[str, float] = attrs.field(factory=dict)
    fits: tuple[xr.Dataset, ...] = ()
    model: Any = None
    runs: xr.Dataset | None = None

    def summary(self) -> pd.DataFrame:
        """A row for each parameter with numbers for values: moments, quantiles and diagnostics."""
        rows, levels = {}, (0.025, 0.16, 0.84, 0.975)
        for name, values in numeric(self.samples).items():
            rhat, effective = sampling.diagnose(values)
            quantiles = {f"{level:.1%}": np.quantile(values, level) for level in levels}
            rows[name] = {"best": self.best[name], "mean": values.mean(), "sd": values.std()}
            rows[name] |= quantiles | {"R-hat": float(rhat), "ESS": float(effective)}
        table = pd.DataFrame(rows).T
        return table.assign(emulator=self.emulator_share) if self.emulator_share else table

    def __repr__(self) -> str:
        formats = {"R-hat": "{:.3f}".format, "ESS": "{:.0f}".format, "emulator": "{:.0%}".format}
        table = self.summary()
        ratio = np.max([abs(row.best) / row.sd for row in table.itertuples() if row.sd], initial=10)
        digits = min(int(np.log10(ratio)) + 3, 12)
        lines = [table.to_string(formatters=formats, float_format=f"{{:.{digits}g}}".format)]
        for name in sorted(self.best.keys() - set(table.index)):
            shares = self.samples[name].to_series().value_counts(normalize=True)
            lines.append(
                f"{name}: " + ", ".join(f"{one_line(w)} {s:.1%}" for w, s in shares.items())
            )
        lines.append(f"best fit: chi-squared {self.chi_squared:.1f} for {self.data_points} values")
        return "\n".join([*lines[not len(table) :], *(f"note: {note}" for note in self.notes)])

    def plot_corner(self, names: Sequence[str] | None = None) -> "Figure":
        """The 68% and 95% regions of each pair of `names`; by default, of all with numbers."""
        return figures.corner_plot(self.samples[list(names or numeric(self.samples))])

    def plot_fit(self) -> "Figure":
        """Each observation beside the 68% and 95% intervals of its predictions."""
        return figures.fit_plot(self.fits, self.model)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write netCDF in ArviZ's layout, for `arviz.from_netcdf` or `xarray.open_datatree`.

        ArviZ and GetDist take only numbers, so a word is saved as its place, from 0, in the JSON
        list that is its variable's attribute `choices`.

        Parameters
        ----------
        path : path
        overwrite : bool
            Whether to replace a file that is there.
        """
        about = {"inference_library": "emulib", "inference_library_version": __version__}
        about |= {"summary": str(self), "chi_squared": self.chi_squared}  # type: ignore[dict-item]
        samples = self.samples.assign_attrs(about)
        for name in samples.keys() - numeric(samples).keys():
            words, places = np.unique(samples[name].values, return_inverse=True)
            samples[name] = samples[name].dims, places, {"choices": json.dumps(words.tolist())}
        groups = {
            "posterior": samples,
            "sample_stats": self.log_likelihood.to_dataset(name="log_likelihood_total"),
        }
        with writing(path, overwrite) as temporary, netcdf.created(temporary) as file:
            for name, group in groups.items():
                group.dump_to_store(xr.backends.NetCDF4DataStore(file.createGroup(name)))

    def warn(self) -> "Posterior":
        """Give an `InferenceWarning` for each note, and return this posterior."""
        for note in self.notes:
            warnings.warn(note, InferenceWarning, stacklevel=3)
        return self


def numeric(samples: xr.Dataset) -> dict[str, Array]:
    """The variables that hold numbers and not words."""
    return {str(name): own.values for name, own in samples.items() if own.dtype.kind in "fi"}


def posterior_of(
    target: Target,
    derived: Callable[..., Mapping[str, Array]] = lambda **_: {},
    *,
    seed: int = 0,
    most_calls: int = MOST_CALLS,
    starts: int = 128,
) -> Posterior:
    """Sample a target. The notes are not yet given as warnings: `Posterior.warn` does that.

    Parameters
    ----------
    target : Target
    derived : callable
        With the likelihood's arguments, more parameters by name.
    seed : int
    most_calls : int
        The number of points at which the chains stop, even if they have not converged.
    starts : int
        Of the optimiser that looks for narrow modes. Each costs 25 calls for each parameter.
    """
    check_whole_number("the seed", seed, 0)
    rng = np.random.default_rng(seed)
    chains, values, converged = sampling.sample(target, rng, most_calls, starts)
    peak = _peak(target, points := np.concatenate(chains), values.ravel())
    free = target.prior(np.vstack([points, peak]))
    columns = dict(derived(**free))
    columns = columns if free.keys() <= columns.keys() else free | columns
    if {"chain", "draw"} & columns.keys():
        raise ParameterError("a posterior's parameter can't be called chain or draw; rename it")
    coords = {"chain": np.arange(len(values)), "draw": np.arange(values.shape[1])}
    about = {name: {"scale": "log"} for name in target.prior.logs}
    shaped = {
        n: (tuple(coords), c[:-1].reshape(values.shape), about.get(n)) for n, c in columns.items()
    }

    chi_squared, notes = -2 * float(target(peak)[0]), _cuts(target, rng)
    if not converged:
        rhat, effective = sampling.diagnose(chains.transpose(2, 0, 1))
        notes.append(
            f"the chains did not converge: R-hat is {rhat.max():.3f}, with "
            f"{effective.min():.0f} effective samples; raise most_calls, or narrow the priors"
        )
    if stats.chi2.sf(chi_squared, target.values) < _POOR_FIT:
        notes.append(
            f"nothing in the domain fits the data: the best chi-squared is {chi_squared:.1f} "
            f"for {target.values} values; check their errors and units, and the priors"
        )
    notes += _edges(target, rng.choice(points, 2000))
    return Posterior(
        xr.Dataset(shaped, coords),
        xr.DataArray(values, coords),
        {name: columns[name][-1].item() for name in shaped},
        chi_squared,
        target.values,
        converged,
        tuple(notes),
    )


def _peak(target: Target, points: Array, values: Array) -> Array:
    """The best sample, polished, (1, variables). In many dimensions none is near the peak."""
    start = points[np.argmax(values + target.prior.log_density(points))]
    steps = np.vstack([0 * start, 1e-4 * np.eye(len(start))])
    axes = np.linalg.cholesky(np.atleast_2d(np.cov(points.T)) + 1e-20 * np.eye(len(start))).T

    def cost(offset: Array) -> tuple[float, Array]:
        near = start + (offset + steps) @ axes
        found = -np.maximum(target(near) + target.prior.log_density(near), values.min() - 1e3)
        return found[0], (found[1:] - found[0]) / 1e-4

    options = {"maxfun": 100}
    best = optimize.minimize(cost, 0 * start, jac=True, method="L-BFGS-B", options=options)
    return (start + best.x @ axes)[None]


def _cuts(target: Target, rng: np.random.Generator) -> list[str]:
    """A note for each way in which the domain cuts the prior."""
    drawn = target.prior(rng.normal(size=(4000, len(target.prior.names))))
    shares = {f"the prior of {name}": kept for name, kept in target.prior.kept.items()}
    shares["the joint prior"] = float(np.mean(target.contains(**drawn)))
    return [
        f"{100 * (1 - kept):.3g}% of {what} lies outside the domain, and is cut"
        for what, kept in shares.items()
        if kept < 0.9999
    ]


def _edges(target: Target, points: Array) -> list[str]:
    """Notes on the parameters in which a small step takes many of some draws out of the domain."""
    draws, steps = target.prior(points), _NEAR_THE_EDGE * np.array([[-1], [1]])
    is_prior = np.hypot(points.mean(axis=0), points.std(axis=0) - 1) < _LIKE_THE_PRIOR
    edges = {
        name: unchanged and target.prior.kept.get(name, 0) > 0.9999
        for (name, values), unchanged in zip(draws.items(), is_prior, strict=True)
        if values.dtype.kind == "f"
        and any(
            np.mean(target.contains(**{**draws, name: moved})) < 1 - _SHARE_AT_THE_EDGE
            for moved in (
                values * np.exp(steps * np.log(values).std())
                if name in target.prior.logs
                else values + steps * values.std()
            )
        )
    }
    return [
        note.format(", ".join(names))
        for unchanged, note in enumerate(_AT_THE_EDGE)
        if (names := [name for name in edges if edges[name] == unchanged])
    ]
