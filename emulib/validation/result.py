"""The errors of predictions on runs that a model has not seen, and their statistics."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.errors import UnsupportedError
from emulib.text import assignments, one_line
from emulib.validation import verdicts
from emulib.validation.domain_coverage import DomainCoverage
from emulib.validation.known_noise import target_noise
from emulib.validation.residuals import mean_of_known

if TYPE_CHECKING:
    import xarray as xr

PERCENTILES = (50, 68, 95, 99)
_ROUNDING = 1e-9
_ZERO = 1e-6
"""A node whose rms is this share of its neighbour's is zero in every run, but for rounding."""
_SHARE_KEPT = 0.9


def percent(fraction: Any) -> str:
    """A fraction as a percentage with three digits."""
    return f"{100 * fraction:.3g}%" if abs(fraction) < 9.995 else f"{100 * fraction:.0f}%"


def statistics(errors: Array, axis: int | tuple[int, ...] | None = None) -> dict[str, Any]:
    """The figures of `Validation.summary`, over some axes of `errors`. NaN counts as absent."""
    size = np.abs(errors)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a node that no held-out run has gives NaN
        percentiles = np.nanpercentile(size, PERCENTILES, axis)
        return {
            "mean": np.nanmean(errors, axis),
            "sigma": np.nanstd(errors, axis),
            "rms": np.sqrt(np.nanmean(size**2, axis)),
            "mean_abs": np.nanmean(size, axis),
            **{f"p{p}": value for p, value in zip(PERCENTILES, percentiles, strict=True)},
            "worst": np.nanmax(size, axis),
        }


def reaches_zero(values: Array) -> bool:
    """Whether values are zero somewhere or change sign, so that errors can't be shares of them."""
    return not (np.nanmin(values) > 0 or np.nanmax(values) < 0)


def node_sizes(values: Array) -> Array:
    """The rms over the runs at each node of values (runs, *axes).

    A node that is zero in every run takes the smallest rms of the others.
    """
    from scipy.ndimage import maximum_filter

    sizes = np.sqrt(np.atleast_1d(mean_of_known(np.square(values, dtype=float), 0)))
    sound = sizes > _ZERO * maximum_filter(sizes, 3)
    smallest = sizes[sound].min() if sound.any() else 1.0
    return np.where(sound, sizes, smallest).reshape(values.shape[1:])


def zero_note(name: str) -> str:
    """How the errors of an output that `reaches_zero` are scaled."""
    return f"{name} reaches zero, so its errors are shares of its rms over the runs, node by node"


@attrs.frozen(eq=False, repr=False)
class Validation:
    """Held-out runs beside their predictions, as `validate` and `cross_validate` return them.

    Printing one shows the errors, the share of the domain tested, and whether the error bars hold.
    Where a method takes `output`, the default is the first.

    Parameters
    ----------
    truth : Table
        The runs tested.
    predicted, sigmas : dict of ndarray
        For each output, shaped (samples, *axes). The error bars are as `Emulator.sigma` gives them.
    method : str
        How the runs were held out.
    notes : tuple of str
        What was left out.
    cover : DomainCoverage
        Where the runs lie in the model's domain; `cover.share` is the share of it that they cover.
        By default, the domain is the space of `truth`.
    independence : str
        What the runs share with those that trained the model or calibrated its error bars.

    Examples
    --------
    >>> result = emulib.validate(emulib.load("coyote"), "datasets/er100.nc")
    >>> result.summary()["rms"], result.cover.share
    """

    truth: Table
    predicted: dict[str, Array]
    sigmas: dict[str, Array]
    method: str
    notes: tuple[str, ...] = ()
    cover: DomainCoverage = attrs.field()
    independence: str = ""

    @cover.default
    def _cover_of_its_own_space(self) -> DomainCoverage:
        return DomainCoverage(self.truth.space, self.truth.outputs, self.truth, self.truth.points)

    def output(self, output: str | None = None) -> Output:
        """The tested output with this name, on the nodes at which it was tested."""
        for candidate in self.truth.outputs:
            if output in (None, candidate.name):
                return candidate
        raise UnsupportedError(
            f"{output!r} was not tested; the outputs are {', '.join(self.predicted)}"
        )

    def errors(self, output: str | None = None) -> Array:
        """(true - predicted) / true (Mohammed and Verma 2015, equation 21), as (samples, *axes).

        For an output that reaches zero or changes sign, the divisor is its rms over the runs at
        each node.
        """
        name = self.output(output).name
        true = self.truth.values[name]
        return (true - self.predicted[name]) / (node_sizes(true) if reaches_zero(true) else true)

    def residuals(self, output: str | None = None) -> Array:
        """true - predicted, as (samples, *axes); of their logarithms for an output with `log`."""
        out = self.output(output)
        return out.target(self.truth.values[out.name]) - out.target(self.predicted[out.name])

    def pulls(self, output: str | None = None) -> Array:
        """The errors in units of the model's own error bars, as (samples, *axes).

        The runs' known noise is added to the bars, which leave it out.
        """
        out = self.output(output)
        if out.name not in self.sigmas:
            raise UnsupportedError(f"the model has no error bars for {out.name}")
        noise = target_noise(self.truth, out)
        sigma = np.hypot(self.sigmas[out.name], 0.0 if noise is None else noise)
        return self.residuals(output) / sigma

    def summary(self, output: str | None = None) -> dict[str, float]:
        """Statistics of all the relative errors, as fractions.

        Returns
        -------
        dict
            Their `mean`, `sigma` (Mohammed and Verma 2015, equation 22) and `rms`. Of their sizes,
            `mean_abs`, the percentiles `p50`, `p68`, `p95` and `p99`, and `worst`. With error bars,
            also the shares `within_1_sigma` and `within_2_sigma`.
        """
        figures = statistics(self.errors(output))
        if self.output(output).name in self.sigmas:
            figures |= _shares_within(self.pulls(output))
        return {name: float(value) for name, value in figures.items()}

    def along(self, dim: str, output: str | None = None) -> "xr.Dataset":
        """The errors' `summary` at each node of the axis `dim`, or for each "sample"."""
        import xarray as xr

        errors = self._labelled_errors[self.output(output).name]
        if dim not in errors.dims:
            raise UnsupportedError(
                f"{errors.name} has no axis {dim!r}; it has {', '.join(map(str, errors.dims))}"
            )
        rows = errors.transpose(dim, ...).values.reshape(errors.sizes[dim], -1)
        variables = {key: (dim, values) for key, values in statistics(rows, 1).items()}
        coords = {key: coord for key, coord in errors.coords.items() if coord.dims == (dim,)}
        return xr.Dataset(variables, coords)

    def worst_at(self, output: str | None = None) -> str:
        """The run, parameters and node of the largest error."""
        size = np.abs(self.errors(output))
        row, *cell = np.unravel_index(np.nanargmax(size), size.shape)
        stated = self.truth.space.stated(self.truth.points)
        place = {name: column[row] for name, column in stated.items()}
        for axis, node in zip(self.output(output).axes, cell, strict=True):
            place[axis.name] = axis.values[node]
        return f"run {one_line(self.truth.ids[row])}: {assignments(place)}"

    def to_dataset(self) -> "xr.Dataset":
        """The relative errors, labelled."""
        outputs = [attrs.evolve(output, units="1", log=False) for output in self.truth.outputs]
        errors = {name: self.errors(name) for name in self.predicted}
        table = self.truth.with_outputs(outputs, errors)
        return attrs.evolve(table, notes={"method": self.method}, noise={}).to_dataset()

    @cached_property
    def groups(self) -> Array:
        """For each sample, the number of its run. Draws and repeats of one simulation share it."""
        return self.truth.groups()

    @property
    def runs(self) -> int:
        """How many runs were tested."""
        return len(np.unique(self.groups))

    @cached_property
    def figures(self) -> dict[str, dict[str, Any]]:
        """For each output, its `summary` and all else that a card keeps and the verdicts need.

        `worst_part` is the rms at the worst node of an axis, which `worst_part_at` names.
        `explained` is the share of the variance between runs that the model predicts, averaged
        over the nodes. `worst_pull` and `beyond_4_sigma` test the tails of the error bars, and
        `outer` has their shares in the outer tenth of the domain.
        """
        return {
            name: {
                **self.summary(name),
                "worst_at": self.worst_at(name),
                "runs": self.runs,
                **self._worst_part(name),
                **self._explained(name),
                **self._tails_and_edges(name),
            }
            for name in self.predicted
        }

    @property
    def part(self) -> str | None:
        """What the runs cover, if that is too little to vouch for the whole domain."""
        return str(self.cover) if self.cover.partial else None

    @property
    def headline(self) -> str:
        """What was tested, and how much of the domain that is."""
        return one_line(f"Relative error {self.method}; the runs tested cover {self.cover}")

    @property
    def remarks(self) -> list[str]:
        """The `notes`, and how runs are counted and errors scaled where that is not plain."""
        remarks = list(self.notes)
        if self.runs < len(self.truth):
            remarks.append(
                f"the {self.runs} runs have {len(self.truth)} samples in all: the draws or repeats "
                "of one simulation count as one run, which goes by the name of its worst sample"
            )
        remarks += [zero_note(n) for n in self.predicted if reaches_zero(self.truth.values[n])]
        return [one_line(remark) for remark in remarks]

    def bars_verdict(self, output: str | None = None) -> verdicts.Verdict:
        """Whether the error bars hold, as far as these runs can tell."""
        return verdicts.error_bars(self.figures[self.output(output).name]).within(self.part)

    def unpredicted(self) -> dict[str, str]:
        """The outputs of which the model predicts nothing, each with a sentence that says so."""
        return {
            name: verdicts.describe_nothing(name, figures, self.part)
            for name, figures in self.figures.items()
            if verdicts.predicts_nothing(figures)
        }

    def findings(self) -> list[str]:
        """A line for each output that is not predicted, and for each output's error bars."""
        bars = [f"Do the error bars of {n} hold? {self.bars_verdict(n)}" for n in self.sigmas]
        return [one_line(line) for line in (*self.unpredicted().values(), *bars)]

    def for_card(self) -> dict[str, Any]:
        """One of the `checks` of a `Card`."""
        return {
            "method": self.method,
            "errors": self.figures,
            "notes": self.remarks,
            "cover": str(self.cover),
            "partial": self.cover.partial,
            "fingerprints": "" if self.cover.own else " ".join(self.cover.fingerprints()),
        }

    def __repr__(self) -> str:
        lines = [self.headline, *self.independence.splitlines(), *self.remarks]
        for name in self.predicted:
            figures = [f"{key} {percent(value)}" for key, value in self.summary(name).items()]
            lines.append(f"{name}: {', '.join(figures)}{describe_worst_part(self.figures[name])}")
        return "\n".join([*lines, *self.findings()])

    @cached_property
    def _labelled_errors(self) -> "xr.Dataset":
        return self.to_dataset()

    def _worst_part(self, name: str) -> dict[str, Any]:
        squares = self.errors(name) ** 2
        parts = []
        for dim, axis in enumerate(self.output(name).axes, 1):
            others = tuple(i for i in range(squares.ndim) if i != dim)
            rms = np.sqrt(mean_of_known(squares, others))
            parts.append((float(rms.max()), assignments({axis.name: axis.values[rms.argmax()]})))
        if not parts:
            return {}
        size, place = max(parts)
        return {"worst_part": size, "worst_part_at": place}

    def _explained(self, name: str) -> dict[str, float]:
        true = self.output(name).target(self.truth.values[name]).reshape(len(self.truth), -1)
        squares = self.residuals(name).reshape(true.shape) ** 2
        # One corrupt run can hold nearly all the variance, so the others are also judged alone.
        order = np.argsort(mean_of_known(squares, 1))
        better = order[: int(np.ceil(_SHARE_KEPT * len(order)))]
        shares = np.fmax(
            _explained_by_node(true, squares), _explained_by_node(true[better], squares[better])
        )
        shares = shares[~np.isnan(shares)]
        if not shares.size:
            return {}
        return {"explained": float(shares.mean()), "best_explained": float(shares.max())}

    def _tails_and_edges(self, name: str) -> dict[str, Any]:
        if name not in self.sigmas:
            return {}
        pulls = self.pulls(name)
        # Where a model is exact, its error bars are rounding errors too, and say nothing.
        sizes = np.where(np.abs(self.errors(name)) < _ROUNDING, 0, np.abs(pulls))
        sizes = sizes[~np.isnan(sizes)]
        outer: dict[str, Any] = {"runs": len(np.unique(self.groups[self.cover.outer]))}
        if outer["runs"]:
            outer |= _shares_within(pulls[self.cover.outer])
        return {
            "beyond_4_sigma": float(np.mean(sizes > 4)),
            "worst_pull": float(sizes.max()),
            "outer": outer,
        }


def describe_worst_part(figures: verdicts.Figures) -> str:
    """The end of a line of errors, for an output that has an axis."""
    if "worst_part" not in figures:
        return ""
    return f"; worst part: rms {percent(figures['worst_part'])} at {figures['worst_part_at']}"


def _shares_within(pulls: Array) -> dict[str, float]:
    sizes = np.abs(pulls[~np.isnan(pulls)])
    return {f"within_{n}_sigma": float(np.mean(sizes <= n)) for n in (1, 2)}


def _explained_by_node(true: Array, squares: Array) -> Array:
    """R squared, from 0 to 1, at each node of (samples, nodes); NaN where the runs don't differ."""
    variance = mean_of_known((true - mean_of_known(true, 0)) ** 2, 0)
    varies = variance > _ROUNDING**2 * mean_of_known(true**2, 0)
    varies &= np.sum(~np.isnan(true), axis=0) > 2
    return np.clip(1 - mean_of_known(squares, 0) / np.where(varies, variance, np.nan), 0, 1)
