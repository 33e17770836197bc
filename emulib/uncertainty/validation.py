"""The errors of predictions on runs that a model has not seen, and their statistics."""

import warnings
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.errors import UnsupportedError
from emulib.numerics.arrays import Array

if TYPE_CHECKING:
    import xarray as xr

PERCENTILES = (50, 68, 95, 99)


def statistics(errors: Array, axis: int | tuple[int, ...] | None = None) -> dict[str, Any]:
    """`mean` and `sigma` (Mohammed and Verma 2015, equation 22) and `rms` of errors; and of their sizes,
    `mean_abs`, the percentiles `p50` to `p99`, and `worst`. NaN counts as absent."""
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


def divisor(values: Array) -> float | None:
    """What errors are relative to: None for each value itself, or the rms where values reach zero or change sign."""
    if np.nanmin(values) > 0 or np.nanmax(values) < 0:
        return None
    return float(np.sqrt(np.nanmean(values**2))) or 1.0


@attrs.frozen(eq=False, repr=False)
class Validation:
    """Held-out runs beside their predictions. Where a method takes `output`, the default is the first.

    `sigmas` are the model's error bars as `Emulator.sigma` gives them. `notes` say what was left
    out.
    """

    truth: Table
    predicted: dict[str, Array]
    sigmas: dict[str, Array]
    method: str
    notes: tuple[str, ...] = ()

    def output(self, output: str | None = None) -> Output:
        for candidate in self.truth.outputs:
            if output in (None, candidate.name):
                return candidate
        raise UnsupportedError(
            f"{output!r} was not tested; the outputs are {', '.join(self.predicted)}"
        )

    def errors(self, output: str | None = None) -> Array:
        """(true - predicted) / true (Mohammed and Verma 2015, equation 21), shaped (runs, *axes).

        For an output that reaches zero or changes sign, the divisor is its rms over all the runs.
        """
        name = self.output(output).name
        true = self.truth.values[name]
        return (true - self.predicted[name]) / (divisor(true) or true)

    def pulls(self, output: str | None = None) -> Array:
        """The errors in units of the model's own error bars."""
        out = self.output(output)
        if out.name not in self.sigmas:
            raise UnsupportedError(f"the model has no error bars for {out.name}")
        residuals = out.target(self.truth.values[out.name]) - out.target(self.predicted[out.name])
        return residuals / self.sigmas[out.name]

    def summary(self, output: str | None = None) -> dict[str, float]:
        """`statistics` of all values; with error bars, also the shares `within_1_sigma` and `within_2_sigma`."""
        figures = statistics(self.errors(output))
        if self.output(output).name in self.sigmas:
            pulls = np.abs(self.pulls(output))
            figures |= {f"within_{n}_sigma": (pulls[~np.isnan(pulls)] <= n).mean() for n in (1, 2)}
        return {name: float(value) for name, value in figures.items()}

    def along(self, dim: str, output: str | None = None) -> "xr.Dataset":
        """`statistics` at each node of an axis, or for each run if `dim` is "sample"."""
        import xarray as xr

        errors = self.to_dataset()[self.output(output).name]
        if dim not in errors.dims:
            raise UnsupportedError(
                f"{errors.name} has no axis {dim!r}; it has {', '.join(map(str, errors.dims))}"
            )
        figures = statistics(
            np.moveaxis(errors.values, errors.dims.index(dim), 0).reshape(errors.sizes[dim], -1), 1
        )
        coords = {
            name: coordinate
            for name, coordinate in errors.coords.items()
            if coordinate.dims == (dim,)
        }
        return xr.Dataset({name: (dim, values) for name, values in figures.items()}, coords)

    def worst_at(self, output: str | None = None) -> str:
        """Where the largest error is."""
        size = np.abs(self.errors(output))
        run, *cell = np.unravel_index(np.nanargmax(size), size.shape)
        place = dict(zip(self.truth.space.names, self.truth.points[run], strict=True))
        place |= {
            axis.name: axis.values[i]
            for axis, i in zip(self.output(output).axes, cell, strict=True)
        }
        return f"run {self.truth.ids[run]}: " + ", ".join(
            f"{name}={value:.4g}" for name, value in place.items()
        )

    def to_dataset(self) -> "xr.Dataset":
        """The relative errors, labelled."""
        outputs = [attrs.evolve(output, units="1", log=False) for output in self.truth.outputs]
        table = self.truth.with_outputs(
            outputs, {name: self.errors(name) for name in self.predicted}
        )
        return attrs.evolve(table, notes={"method": self.method}).to_dataset()

    def for_card(self) -> dict[str, Any]:
        errors = {
            name: self.summary(name) | {"worst_at": self.worst_at(name)} for name in self.predicted
        }
        signed = [name for name in self.predicted if divisor(self.truth.values[name])]
        notes = [
            *self.notes,
            *(f"{name} reaches zero, so its errors are shares of its rms" for name in signed),
        ]
        return {"method": self.method, "errors": errors, "notes": notes}

    def __repr__(self) -> str:
        lines = [f"Relative error {self.method}", *self.notes]
        for name in self.predicted:
            lines.append(
                f"{name}: "
                + ", ".join(f"{key} {percent(v)}" for key, v in self.summary(name).items())
            )
        return "\n".join(lines)


def percent(fraction: float) -> str:
    """A fraction as a percentage with three digits."""
    return f"{100 * fraction:.3g}%" if abs(fraction) < 10 else f"{100 * fraction:.0f}%"
